//! Rules for atomics, which a loop of compare-and-swap can stand in for.

use super::site::{Rule, Site, move_unless_sink};
use crate::syntax::Space;
use crate::typed::Opcode::*;
use crate::typed::Type::*;
use crate::typed::{Flag, Mnemonic, Operand, Operation, Scope, StateSpace, Suffix};

pub(super) const RULES: &[Rule] = &[
    ("updated each element in a loop of compare-and-swap", float_update),
    ("swapped within the 32-bit word", narrow_swap),
];

/// A vector atomic is atomic for each element alone. Orderings hold for each swap, so for the last.
fn float_update(site: &Site<'_>) -> Option<String> {
    let (ty, results, address, values) = match site.parts() {
        (Atom, &[ty], [d, Operand::Address(address), b]) => (ty, elements(d), address, elements(b)),
        (Red, &[ty], [Operand::Address(address), b]) => (ty, &[][..], address, elements(b)),
        _ => return None,
    };
    site.only(|suffix| match suffix {
        Suffix::Order(_) | Suffix::Scope(_) | Suffix::Space(_) | Suffix::Operation(_) => true,
        other => matches!(other, Suffix::Vector(_) | Suffix::Flag(Flag::Noftz)),
    })?;
    // A vector may also be given as one register.
    let count = usize::from(site.mnemonic.count());
    let discards = matches!(results, [] | [Operand::Sink]);
    if values.len() != count || results.len() != count && !discards {
        return None;
    }
    let operation = match (site.mnemonic.get()?, ty) {
        (Operation::Add, F16 | F16x2 | Bf16 | Bf16x2 | F64) => "add.rn",
        (Operation::Add, F32) if site.has(Flag::Noftz) => "add.rn",
        // Only vectors get here. They are in global memory, where subnormals are flushed.
        (Operation::Add, F32) if values.len() > 1 => "add.rn.ftz",
        (Operation::Min, F16 | F16x2 | Bf16 | Bf16x2) => "min",
        (Operation::Max, F16 | F16x2 | Bf16 | Bf16x2) => "max",
        _ => return None,
    };
    let bits = [B16, B32, B64].into_iter().find(|bits| bits.bits() == ty.bits())?;
    let swap = Mnemonic { opcode: Atom, ..site.mnemonic.clone() }.map(|suffix| match suffix {
        Suffix::Operation(_) => Some(Operation::Cas.into()),
        Suffix::Type(_) => Some(bits.into()),
        Suffix::Flag(_) | Suffix::Vector(_) => None,
        other => Some(other),
    });
    let scope = site.mnemonic.get().unwrap_or(Scope::Gpu);
    let space = dotted(site.mnemonic.get());

    let mut out =
        format!(".reg .{bits} %%old<{}>, %%b, %%new, %%seen; .reg .pred %%p;", values.len());
    for (index, value) in values.iter().enumerate() {
        let at = address.plus(index as u64 * u64::from(ty.bits() / 8));
        let mov = if matches!(value, Operand::Double(_) | Operand::Single(_)) { ty } else { bits };
        out += &format!(
            " mov.{mov} %%b, {value}; ld.relaxed.{scope}{space}.{bits} %%seen, {at}; \
             %%again{index}: mov.{bits} %%old{index}, %%seen; \
             {operation}.{ty} %%new, %%old{index}, %%b; {swap} %%seen, {at}, %%old{index}, %%new; \
             setp.ne.{bits} %%p, %%seen, %%old{index}; @%%p bra %%again{index};"
        );
    }
    for (index, result) in results.iter().enumerate() {
        out += &move_unless_sink(bits.as_str(), result, &format!("%%old{index}"));
    }
    Some(out)
}

/// The other half of the word is written back as it was, or the swap is tried again.
fn narrow_swap(site: &Site<'_>) -> Option<String> {
    let (Atom, [B16], [d, Operand::Address(address), expected, new]) = site.parts() else {
        return None;
    };
    let mut swap = site.mnemonic.replace(B16, B32);
    // A variable's name gives its address in its own space, even to a generic access.
    if swap.get::<StateSpace>().is_none() {
        match address.base.and_then(|base| base.space()) {
            Some(Space::Global) => swap.suffixes.insert(0, StateSpace::Global.into()),
            Some(Space::Shared) => swap.suffixes.insert(0, StateSpace::Shared.into()),
            _ => {}
        }
    }
    let base = address.base?;
    let is_narrow = base.register().is_some_and(|register| register.ty.bits() == 32);
    let load = if is_narrow { "cvt.u64.u32" } else { "mov.u64" };
    Some(format!(
        ".reg .b64 %%a; .reg .b32 %%s, %%w, %%new, %%seen; .reg .b16 %%old; .reg .pred %%p; \
         {load} %%a, {base}; add.s64 %%a, %%a, {}; \
         cvt.u32.u64 %%s, %%a; and.b32 %%s, %%s, 2; shl.b32 %%s, %%s, 3; and.b64 %%a, %%a, -4; \
         ld.volatile{}.b32 %%seen, [%%a]; \
         %%again: mov.b32 %%w, %%seen; shr.b32 %%new, %%w, %%s; cvt.u16.u32 %%old, %%new; \
         setp.ne.b16 %%p, %%old, {expected}; @%%p bra %%done; \
         mov.b16 %%old, {new}; cvt.u32.u16 %%new, %%old; bfi.b32 %%new, %%new, %%w, %%s, 16; \
         {swap} %%seen, [%%a], %%w, %%new; setp.ne.b32 %%p, %%seen, %%w; @%%p bra %%again; \
         mov.b16 %%old, {expected}; %%done:{}",
        address.offset,
        dotted(swap.get()),
        move_unless_sink("b16", d, "%%old"),
    ))
}

/// The elements of `{a, b}`, or the operand alone.
fn elements<'o, 'a>(operand: &'o Operand<'a>) -> &'o [Operand<'a>] {
    match operand {
        Operand::Vector(items) => items,
        _ => std::slice::from_ref(operand),
    }
}

fn dotted(space: Option<StateSpace>) -> String {
    space.map(|space| format!(".{space}")).unwrap_or_default()
}
