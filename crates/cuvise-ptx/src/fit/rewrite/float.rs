//! Rules for single and half precision.

use super::site::{Rule, Site};
use crate::syntax::joined;
use crate::typed::Opcode::*;
use crate::typed::Type::*;
use crate::typed::{Flag, Rounding};

pub(super) const RULES: &[Rule] = &[
    ("compared two inputs at a time", three_inputs),
    ("tested for NaN in a second step", propagate_nan),
    ("computed each half apart", packed_pair),
    ("converted each half apart", packed_conversion),
    ("widened the operands first", mixed_precision),
    ("compared in single precision", narrow_extremum),
    ("computed in single precision", half_arithmetic),
];

fn three_inputs(site: &Site<'_>) -> Option<String> {
    let (Min | Max, [F32], [d, a, b, c]) = site.parts() else { return None };
    site.only_among(&[Flag::Ftz, Flag::NaN, Flag::Abs])?;
    let pairwise = site.mnemonic.without(Flag::Abs);
    let load = if site.has(Flag::Abs) { "abs.f32" } else { "mov.f32" };
    Some(format!(
        ".reg .f32 %%a, %%b, %%c; {load} %%a, {a}; {load} %%b, {b}; {load} %%c, {c}; \
         {pairwise} %%a, %%a, %%b; {pairwise} {d}, %%a, %%c;"
    ))
}

fn propagate_nan(site: &Site<'_>) -> Option<String> {
    let (Min | Max, [F32], [d, a, b]) = site.parts() else { return None };
    site.only_among(&[Flag::Ftz, Flag::NaN]).filter(|()| site.has(Flag::NaN))?;
    let plain = site.mnemonic.without(Flag::NaN);
    Some(format!(
        ".reg .pred %%p; setp.nan.f32 %%p, {a}, {b}; {plain} {d}, {a}, {b}; \
         selp.f32 {d}, 0f7FFFFFFF, {d}, %%p;"
    ))
}

fn packed_pair(site: &Site<'_>) -> Option<String> {
    let (Add | Sub | Mul | Fma | Min | Max | Neg | Abs, &[pair], [d, inputs @ ..]) = site.parts()
    else {
        return None;
    };
    let (half, whole) = match pair {
        F32x2 => (B32, B64),
        F16x2 | Bf16x2 => (B16, B32),
        _ => return None,
    };
    let mnemonic = site.mnemonic.replace(pair, pair.half()?);
    let mut out = format!(".reg .{half} %%l<4>, %%h<4>; .reg .{whole} %%w;");
    for (index, input) in inputs.iter().enumerate() {
        out += &format!(" mov.{whole} %%w, {input}; mov.{whole} {{%%l{index}, %%h{index}}}, %%w;");
    }
    for side in ["l", "h"] {
        let halves = (0..inputs.len()).map(|index| format!("%%{side}{index}"));
        out += &format!(" {mnemonic} %%{side}3, {};", joined(halves));
    }
    Some(out + &format!(" mov.{whole} {d}, {{%%l3, %%h3}};"))
}

fn packed_conversion(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[pair @ (F16x2 | Bf16x2), F32], [d, high, low]) = site.parts() else { return None };
    // `cvt` may write a wider register, and `mov` may not.
    d.register().filter(|register| register.ty.bits() == 32)?;
    let one = site.mnemonic.replace(pair, pair.half()?);
    Some(format!(
        ".reg .b16 %%l, %%h; {one} %%h, {high}; {one} %%l, {low}; mov.b32 {d}, {{%%l, %%h}};"
    ))
}

fn mixed_precision(site: &Site<'_>) -> Option<String> {
    let (Add | Sub | Fma, &[F32, narrow @ (F16 | Bf16)], [d, inputs @ .., wide]) = site.parts()
    else {
        return None;
    };
    let widen = |(index, input)| format!("cvt.f32.{narrow} %%v{index}, {input}; ");
    Some(format!(
        ".reg .f32 %%v<2>; {}{} {d}, {}, {wide};",
        inputs.iter().enumerate().map(widen).collect::<String>(),
        site.mnemonic.without(narrow),
        joined((0..inputs.len()).map(|index| format!("%%v{index}"))),
    ))
}

/// The result is one of the inputs or NaN, so narrowing it again loses nothing.
fn narrow_extremum(site: &Site<'_>) -> Option<String> {
    let (Min | Max, [F16 | Bf16], _) = site.parts() else { return None };
    site.only_among(&[Flag::NaN])?;
    in_single_precision(site)
}

/// An `f32` has over twice the digits of an `f16`, so rounding twice gives what rounding once does.
fn half_arithmetic(site: &Site<'_>) -> Option<String> {
    let (Add | Sub | Mul, [F16], _) = site.parts() else { return None };
    site.only_among(&[Rounding::Rn])?;
    in_single_precision(site)
}

fn in_single_precision(site: &Site<'_>) -> Option<String> {
    let (_, &[ty], [d, a, b]) = site.parts() else { return None };
    let wide = site.mnemonic.replace(ty, F32);
    Some(format!(
        ".reg .f32 %%a, %%b; cvt.f32.{ty} %%a, {a}; cvt.f32.{ty} %%b, {b}; {wide} %%a, %%a, %%b; \
         cvt.rn.{ty}.f32 {d}, %%a;"
    ))
}
