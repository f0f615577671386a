//! Rules for loads, stores and copies.

use super::site::{Rule, Site, after_commas};
use crate::syntax::joined;
use crate::typed::Opcode::*;
use crate::typed::{Address, Cache, Operand, StateSpace, Suffix, Type};

pub(super) const RULES: &[Rule] = &[
    ("split a 256-bit access in two", wide_vector),
    ("gave a source size in place of the predicate", ignored_source),
    ("copied at once instead of asynchronously", synchronous_copy),
];

/// A vector access is one access per element, so two halves mean the same.
fn wide_vector(site: &Site<'_>) -> Option<String> {
    let (ty, values, address, policy) = match site.parts() {
        (Ld, [ty], [Operand::Vector(values), Operand::Address(address), policy @ ..])
        | (St, [ty], [Operand::Address(address), Operand::Vector(values), policy @ ..]) => {
            (ty, values, address, policy)
        }
        _ => return None,
    };
    let element = ty.bits() as usize / 8;
    if element * values.len() != 32 {
        return None;
    }
    // An element that is the sink is not accessed, which only a scalar access can say.
    let width = if values.contains(&Operand::Sink) { 1 } else { values.len() / 2 };
    let mnemonic = site.mnemonic.map(|suffix| match suffix {
        Suffix::Vector(_) => (width > 1).then_some(Suffix::Vector(width as u8)),
        Suffix::Cache(Cache::L2EvictFirst | Cache::L2EvictLast | Cache::L2EvictNormal) => None,
        other => Some(other),
    });

    let inputs: Vec<_> = policy.iter().flat_map(Operand::names).chain(address.base).collect();
    let mut accesses = Vec::new();
    // A load into a register that the others still need must come last.
    let mut last = Vec::new();
    for (index, part) in values.chunks(width).enumerate() {
        if part == [Operand::Sink] {
            continue;
        }
        let at = address.plus((index * width * element) as u64).to_string();
        let list = if width == 1 { joined(part) } else { format!("{{{}}}", joined(part)) };
        let pair = if site.opcode == Ld { [list, at] } else { [at, list] };
        let operands = joined(pair.into_iter().chain(policy.iter().map(Operand::to_string)));
        let is_needed = part.iter().flat_map(Operand::names).any(|name| inputs.contains(&name));
        let group = if site.opcode == Ld && is_needed { &mut last } else { &mut accesses };
        group.push(format!("{mnemonic} {operands};"));
    }
    (last.len() <= 1).then(|| [accesses, last].concat().join(" "))
}

/// Where the predicate is true, no byte is read and the destination is filled with zeros.
fn ignored_source(site: &Site<'_>) -> Option<String> {
    let (CpAsync, [to, from, size, ignores, policy @ ..]) = (site.opcode, site.operands) else {
        return None;
    };
    let choice = match ignores {
        Operand::Name(name) if name.register()?.ty == Type::Pred => format!("0, {size}, {name}"),
        Operand::Not(name) => format!("{size}, 0, {name}"),
        _ => return None,
    };
    let policy = after_commas(policy);
    Some(format!(
        ".reg .b32 %%n; selp.b32 %%n, {choice}; {} {to}, {from}, {size}, %%n{policy};",
        site.mnemonic
    ))
}

/// An asynchronous copy may finish at any time before its wait, so it may finish at once.
fn synchronous_copy(site: &Site<'_>) -> Option<String> {
    if !site.is_before(80) {
        return None;
    }
    let (to, from, size, source_size) = match (site.opcode, site.operands) {
        (CpAsyncCommitGroup | CpAsyncWaitGroup | CpAsyncWaitAll, _) => return Some(String::new()),
        (
            CpAsync,
            [Operand::Address(to), Operand::Address(from), Operand::Integer(size), rest @ ..],
        ) => (to, from, *size, rest),
        _ => return None,
    };
    let spaces = [StateSpace::Shared, StateSpace::Global].map(Suffix::Space);
    site.only(|it| spaces.contains(&it) || matches!(it, Suffix::Cache(Cache::Ca | Cache::Cg)))?;
    let (vector, words) = match size {
        4 => ("", "%%w0"),
        8 => (".v2", "{%%w0, %%w1}"),
        16 => (".v4", "{%%w0, %%w1, %%w2, %%w3}"),
        _ => return None,
    };
    let whole =
        format!("ld.global{vector}.b32 {words}, {from}; st.shared{vector}.b32 {to}, {words};");
    if source_size.is_empty() || source_size == [Operand::Integer(size)] {
        return Some(format!(".reg .b32 %%w<4>; {whole}"));
    }
    let given = match source_size {
        [given @ Operand::Integer(_)] => given,
        [given] if given.register()?.ty != Type::Pred => given,
        _ => return None,
    };
    Some(format!(
        ".reg .b32 %%w<4>, %%n; .reg .pred %%p; mov.b32 %%n, {given}; \
         setp.lt.u32 %%p, %%n, {size}; @%%p bra %%part; {whole} bra %%done; %%part:{} %%done:",
        byte_by_byte(to, from, size)
    ))
}

/// Copies `%%n` bytes, and fills the rest of `size` with zeros.
fn byte_by_byte(to: &Address<'_>, from: &Address<'_>, size: u64) -> String {
    let byte = |index| {
        format!(
            " mov.b32 %%w0, 0; setp.gt.u32 %%p, %%n, {index}; @%%p ld.global.u8 %%w0, {}; \
             st.shared.u8 {}, %%w0;",
            from.plus(index),
            to.plus(index)
        )
    };
    (0..size).map(byte).collect()
}
