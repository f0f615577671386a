//! Rules for integer and bit instructions.

use super::site::{Rule, Site, move_unless_sink};
use crate::typed::Opcode::*;
use crate::typed::Type::*;
use crate::typed::{Flag, Operand, Operation};

pub(super) const RULES: &[Rule] = &[
    ("computed each 16-bit half apart", packed_halves),
    ("clamped at zero in a second step", relu),
    ("built the mask from shifts", bit_mask),
    ("extended with shifts", extend),
    ("tested the result in a second step", lookup_with_predicate),
    ("summed the products one by one", dot_product),
];

fn packed_halves(site: &Site<'_>) -> Option<String> {
    let (opcode @ (Add | Min | Max), [pair @ (U16x2 | S16x2)], [d, a, b]) = site.parts() else {
        return None;
    };
    site.only_among(&[Flag::Relu])?;
    let ty = pair.half()?;
    let relu = match site.has(Flag::Relu) {
        true => "max.s16 %%a0, %%a0, 0; max.s16 %%a1, %%a1, 0; ",
        false => "",
    };
    Some(format!(
        ".reg .b32 %%w; .reg .b16 %%a<2>, %%b<2>; mov.b32 %%w, {a}; mov.b32 {{%%a0, %%a1}}, %%w; \
         mov.b32 %%w, {b}; mov.b32 {{%%b0, %%b1}}, %%w; {opcode}.{ty} %%a0, %%a0, %%b0; \
         {opcode}.{ty} %%a1, %%a1, %%b1; {relu}mov.b32 {d}, {{%%a0, %%a1}};"
    ))
}

fn relu(site: &Site<'_>) -> Option<String> {
    let (opcode @ (Min | Max), [S32], [d, a, b]) = site.parts() else { return None };
    site.only_among(&[Flag::Relu]).filter(|()| site.has(Flag::Relu))?;
    Some(format!("{opcode}.s32 {d}, {a}, {b}; max.s32 {d}, {d}, 0;"))
}

/// Loads a bit position into `register`. Shifts clamp by themselves, so only `.wrap` needs work.
fn position(site: &Site<'_>, register: &str, value: &Operand<'_>) -> String {
    match site.has(Flag::Wrap) {
        true => format!("and.b32 {register}, {value}, 31;"),
        false => format!("mov.b32 {register}, {value};"),
    }
}

fn bit_mask(site: &Site<'_>) -> Option<String> {
    let (Bmsk, [B32], [d, start, width]) = site.parts() else { return None };
    site.only_among(&[Flag::Clamp, Flag::Wrap])?;
    Some(format!(
        ".reg .b32 %%s, %%w; {} {} shl.b32 %%w, -1, %%w; not.b32 %%w, %%w; shl.b32 {d}, %%w, %%s;",
        position(site, "%%s", start),
        position(site, "%%w", width),
    ))
}

fn extend(site: &Site<'_>) -> Option<String> {
    let (Szext, [ty @ (U32 | S32)], [d, a, width]) = site.parts() else { return None };
    site.only_among(&[Flag::Clamp, Flag::Wrap])?;
    Some(format!(
        ".reg .b32 %%n, %%v; {} min.u32 %%n, %%n, 32; sub.u32 %%n, 32, %%n; shl.b32 %%v, {a}, %%n; \
         shr.{ty} {d}, %%v, %%n;",
        position(site, "%%n", width),
    ))
}

fn lookup_with_predicate(site: &Site<'_>) -> Option<String> {
    let (Lop3, [B32], [Operand::Pair(results), a, b, c, table, q]) = site.parts() else {
        return None;
    };
    site.only_among(&[Operation::And, Operation::Or])?;
    let [d, p] = &**results;
    Some(format!(
        ".reg .b32 %%v; lop3.b32 %%v, {a}, {b}, {c}, {table}; setp.ne.{}.b32 {p}, %%v, 0, {q};{}",
        site.mnemonic.get::<Operation>()?,
        move_unless_sink("b32", d, "%%v"),
    ))
}

fn dot_product(site: &Site<'_>) -> Option<String> {
    let (opcode @ (Dp4a | Dp2a), [a_type, b_type], [d, a, b, c]) = site.parts() else {
        return None;
    };
    site.only_among(&[Flag::Lo, Flag::Hi])?;
    let terms = if opcode == Dp4a { 4 } else { 2 };
    let first_byte = if site.has(Flag::Hi) { 2 } else { 0 };
    let width = 32 / terms;
    let product = |term| {
        format!(
            "bfe.{a_type} %%a, {a}, {}, {width}; bfe.{b_type} %%b, {b}, {}, 8; \
             mad.lo.s32 %%s, %%a, %%b, %%s; ",
            term * width,
            (first_byte + term) * 8,
        )
    };
    let products: String = (0..terms).map(product).collect();
    Some(format!(".reg .b32 %%a, %%b, %%s; mov.b32 %%s, {c}; {products}mov.b32 {d}, %%s;"))
}
