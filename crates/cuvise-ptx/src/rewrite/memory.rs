//! Rules for loads, stores and copies.

use super::Rule;
use super::site::{Site, joined};
use crate::syntax::Operand;

pub(super) const RULES: &[Rule] = &[
    ("split a 256-bit access in two", wide_vector),
    ("copied at once instead of asynchronously", synchronous_copy),
];

/// `address`, moved on by `bytes`.
fn offset(address: &Operand<'_>, bytes: u64) -> Option<String> {
    let Operand::Address(parts) = address else { return None };
    match parts[..] {
        [Operand::Name(base, at)] => {
            Some(format!("[{}]", Operand::Name(base, at.checked_add_unsigned(bytes)?)))
        }
        [Operand::Integer(at)] => Some(format!("[{}]", at.checked_add(bytes)?)),
        _ => None,
    }
}

/// A vector access is one access per element, so two halves mean the same.
fn wide_vector(site: &Site<'_>) -> Option<String> {
    let (values, address, rest) = match (site.opcode, &site.operands[..]) {
        ("ld", [Operand::Vector(values), address, rest @ ..])
        | ("st", [address, Operand::Vector(values), rest @ ..]) => (values, address, rest),
        _ => return None,
    };
    let element =
        crate::syntax::type_size(site.ty()).filter(|size| size * values.len() as u64 == 32)?;
    // An element that is the sink is not accessed, which only a scalar access can say.
    let has_sink = values.contains(&Operand::Name("_", 0));
    let (width, vector) = match (has_sink, element) {
        (true, _) => (1, ""),
        (_, 4) => (4, "v4"),
        _ => (2, "v2"),
    };
    let mnemonic = site.mnemonic(|modifier| match modifier {
        "v4" | "v8" => vector,
        _ if modifier.starts_with("L2::evict") => "",
        other => other,
    });

    let mut parts = Vec::new();
    for (index, part) in values.chunks(width).enumerate() {
        let at = offset(address, (index * width) as u64 * element)?;
        let list = if has_sink { joined(part) } else { format!("{{{}}}", joined(part)) };
        let pair = if site.opcode == "ld" { [list, at] } else { [at, list] };
        let operands = joined(pair.into_iter().chain(rest.iter().map(Operand::to_string)));
        let overwrites_input = part.iter().any(|value| {
            rest.contains(value)
                || matches!((value, address), (Operand::Name(name, _), Operand::Address(base))
                    if matches!(base[..], [Operand::Name(base, _)] if base == *name))
        });
        if part != [Operand::Name("_", 0)] {
            parts.push((overwrites_input, format!("{mnemonic} {operands};")));
        }
    }
    // A load into the address register must come last.
    parts.sort_by_key(|&(overwrites_input, _)| overwrites_input);
    Some(parts.into_iter().map(|(_, part)| part).collect::<Vec<_>>().join(" "))
}

/// An asynchronous copy may finish at any time before its wait, so it may finish at once.
fn synchronous_copy(site: &Site<'_>) -> Option<String> {
    site.is("cp").filter(|()| site.level.target.arch().number() < 80)?;
    if let ["async", "commit_group" | "wait_group" | "wait_all"] = site.modifiers[..] {
        return Some(String::new());
    }
    let ["async", "ca" | "cg", "shared", "global"] = site.modifiers[..] else { return None };
    let [to, from, Operand::Integer(size), source_size @ ..] = &site.operands[..] else {
        return None;
    };
    let (vector, words) = match size {
        4 => ("", "%$w0"),
        8 => (".v2", "{%$w0, %$w1}"),
        16 => (".v4", "{%$w0, %$w1, %$w2, %$w3}"),
        _ => return None,
    };
    let whole =
        format!("ld.global{vector}.b32 {words}, {from}; st.shared{vector}.b32 {to}, {words};");
    match source_size {
        [] => Some(format!(".reg .b32 %$w<4>; {whole}")),
        [Operand::Integer(given)] if given == size => Some(format!(".reg .b32 %$w<4>; {whole}")),
        // Bytes past the source size are zeros. A predicate here would mean something else, and
        // only its declaration tells it from a size, so compilers' names for sizes are required.
        [given] if matches!(given, Operand::Integer(_)) || given.to_string().starts_with("%r") => {
            let mut bytes = String::new();
            for index in 0..*size {
                let (to, from) = (offset(to, index)?, offset(from, index)?);
                bytes += &format!(
                    " mov.b32 %$w0, 0; setp.gt.u32 %$p, %$n, {index}; @%$p ld.global.u8 %$w0, {from}; \
                     st.shared.u8 {to}, %$w0;"
                );
            }
            Some(format!(
                ".reg .b32 %$w<4>, %$n; .reg .pred %$p; mov.u32 %$n, {given}; setp.lt.u32 %$p, %$n, {size}; \
                 @%$p bra %$part; {whole} bra %$done; %$part:{bytes} %$done:"
            ))
        }
        _ => None,
    }
}
