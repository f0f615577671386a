//! Rules for integer and bit instructions.

use super::Rule;
use super::site::Site;
use crate::syntax::Operand;

pub(super) const RULES: &[Rule] = &[
    ("computed each 16-bit half apart", packed_halves),
    ("clamped at zero in a second step", relu),
    ("built the mask from shifts", bit_mask),
    ("extended with shifts", extend),
    ("tested the result in a second step", lookup_with_predicate),
    ("summed the products one by one", dot_product),
    ("reduced with shuffles", warp_reduction),
];

fn packed_halves(site: &Site<'_>) -> Option<String> {
    site.is("add min max")?;
    let ([d, a, b], ["u16x2" | "s16x2"] | ["relu", "s16x2"] | ["s16x2", "relu"]) =
        (&site.operands[..], &site.modifiers[..])
    else {
        return None;
    };
    let (opcode, ty) = (site.opcode, if site.has("u16x2") { "u16" } else { "s16" });
    let relu = if site.has("relu") { "max.s16 %$a0, %$a0, 0; max.s16 %$a1, %$a1, 0; " } else { "" };
    Some(format!(
        ".reg .b32 %$w; .reg .b16 %$a<2>, %$b<2>; mov.b32 %$w, {a}; mov.b32 {{%$a0, %$a1}}, %$w; \
         mov.b32 %$w, {b}; mov.b32 {{%$b0, %$b1}}, %$w; {opcode}.{ty} %$a0, %$a0, %$b0; \
         {opcode}.{ty} %$a1, %$a1, %$b1; {relu}mov.b32 {d}, {{%$a0, %$a1}};"
    ))
}

fn relu(site: &Site<'_>) -> Option<String> {
    site.is("min max").filter(|()| site.has("relu") && site.has("s32"))?;
    let [d, a, b] = &site.operands[..] else { return None };
    Some(format!("{}.s32 {d}, {a}, {b}; max.s32 {d}, {d}, 0;", site.opcode))
}

/// Loads a bit position into `register`. Shifts clamp by themselves, so only `.wrap` needs work.
fn position(site: &Site<'_>, register: &str, value: &Operand<'_>) -> String {
    let wrap = if site.has("wrap") {
        format!(" and.b32 {register}, {register}, 31;")
    } else {
        String::new()
    };
    format!("mov.b32 {register}, {value};{wrap}")
}

fn bit_mask(site: &Site<'_>) -> Option<String> {
    site.is("bmsk")?;
    let [d, start, width] = &site.operands[..] else { return None };
    Some(format!(
        ".reg .b32 %$s, %$w; {} {} shl.b32 %$w, -1, %$w; not.b32 %$w, %$w; shl.b32 {d}, %$w, %$s;",
        position(site, "%$s", start),
        position(site, "%$w", width),
    ))
}

fn extend(site: &Site<'_>) -> Option<String> {
    site.is("szext")?;
    let [d, a, width] = &site.operands[..] else { return None };
    Some(format!(
        ".reg .b32 %$n, %$v; {} min.u32 %$n, %$n, 32; sub.u32 %$n, 32, %$n; shl.b32 %$v, {a}, %$n; \
         shr.{} {d}, %$v, %$n;",
        position(site, "%$n", width),
        site.ty(),
    ))
}

fn lookup_with_predicate(site: &Site<'_>) -> Option<String> {
    site.is("lop3")?;
    let ([combine, "b32"], [Operand::Pair(d, p), a, b, c, table, q]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let keep = if *d == "_" { String::new() } else { format!(" mov.b32 {d}, %$v;") };
    Some(format!(
        ".reg .b32 %$v; lop3.b32 %$v, {a}, {b}, {c}, {table}; setp.ne.{combine}.b32 {p}, %$v, 0, {q};{keep}"
    ))
}

fn dot_product(site: &Site<'_>) -> Option<String> {
    let (terms, first_byte, a_type, b_type) = match (site.opcode, &site.modifiers[..]) {
        ("dp4a", [a, b]) => (4, 0, a, b),
        ("dp2a", [half, a, b]) => (2, if *half == "hi" { 2 } else { 0 }, a, b),
        _ => return None,
    };
    let [d, a, b, c] = &site.operands[..] else { return None };
    let width = 32 / terms;
    let products = (0..terms).map(|term| {
        format!(
            "bfe.{a_type} %$a, {a}, {}, {width}; bfe.{b_type} %$b, {b}, {}, 8; mad.lo.s32 %$s, %$a, %$b, %$s; ",
            term * width,
            (first_byte + term) * 8,
        )
    });
    Some(format!(
        ".reg .b32 %$a, %$b, %$s; mov.b32 %$s, {c}; {}mov.b32 {d}, %$s;",
        products.collect::<String>()
    ))
}

/// Visits each lane that takes part. The ballot leaves out those that have exited.
fn warp_reduction(site: &Site<'_>) -> Option<String> {
    site.is("redux")?;
    let (["sync", operation, ty @ ("u32" | "s32" | "b32")], [d, a, members]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    // Only for these two would counting the lane's own value twice matter.
    let start = if matches!(*operation, "add" | "xor") { "0" } else { "%$a" };
    Some(format!(
        ".reg .b32 %$a, %$s, %$left, %$lane, %$v; .reg .pred %$p; mov.b32 %$a, {a}; mov.b32 %$s, {start}; \
         setp.eq.u32 %$p, %$a, %$a; vote.sync.ballot.b32 %$left, %$p, {members}; \
         %$next: bfind.u32 %$lane, %$left; shfl.sync.idx.b32 %$v, %$a, %$lane, 31, {members}; \
         {operation}.{ty} %$s, %$s, %$v; shl.b32 %$v, 1, %$lane; xor.b32 %$left, %$left, %$v; \
         setp.ne.u32 %$p, %$left, 0; @%$p bra %$next; mov.b32 {d}, %$s;"
    ))
}
