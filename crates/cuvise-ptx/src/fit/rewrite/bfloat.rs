//! Rules for bfloat16, which is the upper half of an `f32`.

use super::site::{Rule, Site, after_commas, move_unless_sink};
use crate::typed::Opcode::*;
use crate::typed::Rounding::{self, *};
use crate::typed::Type::*;
use crate::typed::{Flag, Mnemonic, Operand, Suffix};

pub(super) const RULES: &[Rule] = &[
    ("used a fused multiply-add", through_fma),
    ("computed in single precision, rounding once", fma),
    ("changed the sign bit", sign),
    ("compared in single precision", compare),
    ("compared each half apart", compare_pair),
    ("selected the result of a comparison", select),
    ("widened by a shift", widen),
    ("rounded with integer arithmetic", narrow),
    ("converted through single precision, rounding once", convert_from),
    ("converted through single precision, rounding once", convert_to),
];

/// The bits of 1.0, -1.0 and -0.0.
const ONE: u32 = 0x3f80;
const MINUS_ONE: u32 = 0xbf80;
const MINUS_ZERO: u32 = 0x8000;

/// Computes `%%odd` as `opcode` rounded to odd: toward zero, with the last bit set if inexact.
/// Rounding that again to fewer bits gives what rounding the exact result would.
fn round_to_odd(opcode: &str, types: &str, inputs: &str) -> String {
    format!(
        ".reg .b32 %%odd, %%down, %%up; .reg .pred %%inexact; {opcode}.rz.{types} %%odd, {inputs}; \
         {opcode}.rm.{types} %%down, {inputs}; {opcode}.rp.{types} %%up, {inputs}; \
         setp.ne.f32 %%inexact, %%down, %%up; @%%inexact or.b32 %%odd, %%odd, 1;"
    )
}

/// Multiplying by 1 and adding -0 change nothing, not even the sign of a zero.
fn through_fma(site: &Site<'_>) -> Option<String> {
    let (opcode, [ty @ (Bf16 | Bf16x2)], [d, a, b]) = site.parts() else { return None };
    site.only_among(&[Rn])?;
    let (constant, inputs) = match opcode {
        Add => (ONE, format!("{a}, %%k, {b}")),
        Sub => (MINUS_ONE, format!("{b}, %%k, {a}")),
        Mul => (MINUS_ZERO, format!("{a}, {b}, %%k")),
        _ => return None,
    };
    let (bits, constant) = if *ty == Bf16 { (B16, constant) } else { (B32, constant * 0x1_0001) };
    Some(format!(".reg .{bits} %%k; mov.{bits} %%k, {constant:#x}; fma.rn.{ty} {d}, {inputs};"))
}

fn fma(site: &Site<'_>) -> Option<String> {
    let (Fma, [Bf16], [d, a, b, c]) = site.parts() else { return None };
    site.only_among(&[Rn])?;
    Some(format!(
        ".reg .f32 %%a, %%b, %%c; cvt.f32.bf16 %%a, {a}; cvt.f32.bf16 %%b, {b}; \
         cvt.f32.bf16 %%c, {c}; {} cvt.rn.bf16.f32 {d}, %%odd;",
        round_to_odd("fma", "f32", "%%a, %%b, %%c"),
    ))
}

fn sign(site: &Site<'_>) -> Option<String> {
    site.only_types()?;
    match site.parts() {
        (Neg, [Bf16], [d, a]) => Some(format!("xor.b16 {d}, {a}, 0x8000;")),
        (Abs, [Bf16], [d, a]) => Some(format!("and.b16 {d}, {a}, 0x7fff;")),
        _ => None,
    }
}

fn compare(site: &Site<'_>) -> Option<String> {
    let (Setp, [Bf16], [d, a, b, rest @ ..]) = site.parts() else { return None };
    Some(format!(
        ".reg .f32 %%a, %%b; cvt.f32.bf16 %%a, {a}; cvt.f32.bf16 %%b, {b}; {} {d}, %%a, %%b{};",
        site.mnemonic.replace(Bf16, F32),
        after_commas(rest),
    ))
}

fn compare_pair(site: &Site<'_>) -> Option<String> {
    let (Setp, [Bf16x2], [Operand::Pair(results), a, b, rest @ ..]) = site.parts() else {
        return None;
    };
    let one = site.mnemonic.replace(Bf16x2, Bf16);
    let rest = after_commas(rest);
    Some(format!(
        ".reg .b16 %%a<2>, %%b<2>; .reg .pred %%p<2>; mov.b32 {{%%a0, %%a1}}, {a}; \
         mov.b32 {{%%b0, %%b1}}, {b}; {one} %%p0, %%a0, %%b0{rest}; {one} %%p1, %%a1, %%b1{rest};{}{}",
        move_unless_sink("pred", &results[0], "%%p0"),
        move_unless_sink("pred", &results[1], "%%p1"),
    ))
}

/// `set` has other pairs of types than `setp` has, so it becomes `setp` and `selp`.
fn select(site: &Site<'_>) -> Option<String> {
    let (Set, &[to, from], [d, a, b, rest @ ..]) = site.parts() else { return None };
    let truth = match to {
        Bf16 | Bf16x2 => ONE,
        U16 | S16 | U32 | S32 if matches!(from, Bf16 | Bf16x2) => {
            u32::MAX >> (32 - from.bits().max(to.bits()))
        }
        _ => return None,
    };
    let untyped = site.mnemonic.map(|it| (!matches!(it, Suffix::Type(_))).then_some(it));
    let test = format!("{}.{from}", Mnemonic { opcode: Setp, ..untyped });
    let inputs = format!("{a}, {b}{}", after_commas(rest));
    Some(match from {
        Bf16x2 => format!(
            ".reg .pred %%p<2>; .reg .b16 %%h<2>; {test} %%p0|%%p1, {inputs}; \
             selp.b16 %%h0, {truth:#x}, 0, %%p0; selp.b16 %%h1, {truth:#x}, 0, %%p1; \
             mov.b32 {d}, {{%%h0, %%h1}};",
            truth = truth & 0xffff
        ),
        _ => format!(
            ".reg .pred %%p; {test} %%p, {inputs}; selp.b{} {d}, {truth:#x}, 0, %%p;",
            to.bits()
        ),
    })
}

fn widen(site: &Site<'_>) -> Option<String> {
    let (Cvt, [F32, Bf16], [d, a]) = site.parts() else { return None };
    site.only_types()?;
    Some(format!(".reg .b16 %%z; mov.b16 %%z, 0; mov.b32 {d}, {{%%z, {a}}};"))
}

/// Adds what carries into the upper half exactly if the magnitude must go up.
fn narrow(site: &Site<'_>) -> Option<String> {
    let (Cvt, [Bf16, F32], [d, a]) = site.parts() else { return None };
    site.only(|it| matches!(it, Suffix::Rounding(Rn | Rz | Rm | Rp) | Suffix::Flag(Flag::Ftz)))?;
    let load = if site.has(Flag::Ftz) { "cvt.ftz.f32.f32" } else { "mov.f32" };
    let increment = match site.mnemonic.get()? {
        Rn => "bfe.u32 %%e, %%v, 16, 1; add.u32 %%e, %%e, 0x7fff;",
        Rm => "slct.b32.s32 %%e, 0, 0xffff, %%v;",
        Rp => "slct.b32.s32 %%e, 0xffff, 0, %%v;",
        _ => "mov.b32 %%e, 0;",
    };
    Some(format!(
        ".reg .b32 %%v, %%e; .reg .b16 %%low; .reg .pred %%nan; {load} %%v, {a}; \
         setp.nan.f32 %%nan, %%v, %%v; {increment} add.u32 %%v, %%v, %%e; \
         selp.b32 %%v, 0x7fff0000, %%v, %%nan; mov.b32 {{%%low, {d}}}, %%v;"
    ))
}

fn is_rounding(suffix: Suffix<'_>) -> bool {
    matches!(suffix, Suffix::Rounding(_))
}

/// Widening to `f32` is exact, so the one rounding is that of the second step.
fn convert_from(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[to, Bf16], [d, a]) = site.parts() else { return None };
    site.only(|it| is_rounding(it) || matches!(it, Suffix::Flag(Flag::Ftz | Flag::Sat)))?;
    let wide = site.mnemonic.replace(Bf16, F32);
    let convert = match (to, site.mnemonic.get::<Rounding>()) {
        (Bf16 | F16, _) if site.only(is_rounding).is_none() => return None,
        (Bf16, Some(whole @ (Rni | Rzi | Rmi | Rpi))) => {
            format!("cvt.{whole}.f32.f32 %%v, %%v; cvt.rn.bf16.f32 {d}, %%v;")
        }
        (Bf16, _) => format!("cvt.rn.bf16.f32 {d}, %%v;"),
        (F16, mode) => format!("cvt.{}.f16.f32 {d}, %%v;", mode.unwrap_or(Rn)),
        // Nothing is lost on the way to these, and a rounding would be refused.
        (F32 | F64, _) => {
            site.only(|it| is_rounding(it) || to == F32)?;
            let exact = wide.map(|it| (!is_rounding(it)).then_some(it));
            format!("{exact} {d}, %%v;")
        }
        _ => format!("{} {d}, %%v;", wide),
    };
    let is_the_widening = to == F32 && site.only_types().is_some();
    (!is_the_widening).then(|| format!(".reg .f32 %%v; cvt.f32.bf16 %%v, {a}; {convert}"))
}

fn convert_to(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[Bf16, from], [d, a]) = site.parts() else { return None };
    site.only_among(&[Rn, Rz, Rm, Rp])?;
    let mode = site.mnemonic.get().unwrap_or(Rn);
    let to_single = match from {
        F16 => format!(".reg .f32 %%odd; cvt.f32.f16 %%odd, {a};"),
        _ if from == F64 || from.is_integer() => {
            round_to_odd("cvt", &format!("f32.{from}"), &a.to_string())
        }
        _ => return None,
    };
    Some(format!("{to_single} cvt.{mode}.bf16.f32 {d}, %%odd;"))
}
