//! Rules for bfloat16, which is the upper half of an `f32`.

use super::Rule;
use super::site::{Site, joined};

pub(super) const RULES: &[Rule] = &[
    ("used a fused multiply-add", through_fma),
    ("computed in single precision, rounding once", fma),
    ("changed the sign bit", sign),
    ("compared in single precision", compare),
    ("widened by a shift", widen),
    ("rounded with integer arithmetic", narrow),
    ("converted through single precision, rounding once", convert),
];

/// Computes `%$odd` as `operation` rounded to odd: toward zero, with the last bit set if inexact.
/// Rounding that again to fewer bits gives what rounding the exact result would.
fn round_to_odd(opcode: &str, types: &str, inputs: &str) -> String {
    format!(
        ".reg .b32 %$odd, %$down, %$up; .reg .pred %$inexact; {opcode}.rz.{types} %$odd, {inputs}; \
         {opcode}.rm.{types} %$down, {inputs}; {opcode}.rp.{types} %$up, {inputs}; \
         setp.ne.f32 %$inexact, %$down, %$up; @%$inexact or.b32 %$odd, %$odd, 1;"
    )
}

/// Multiplying by 1 and adding -0 change nothing, not even the sign of a zero.
fn through_fma(site: &Site<'_>) -> Option<String> {
    let ([ty @ ("bf16" | "bf16x2")] | ["rn", ty @ ("bf16" | "bf16x2")], [d, a, b]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let (constant, inputs) = match site.opcode {
        "add" => (0x3f80_u32, format!("{a}, %$k, {b}")),
        "sub" => (0xbf80, format!("{b}, %$k, {a}")),
        "mul" => (0x8000, format!("{a}, {b}, %$k")),
        _ => return None,
    };
    let (bits, constant) =
        if *ty == "bf16" { ("b16", constant) } else { ("b32", constant * 0x1_0001) };
    Some(format!(".reg .{bits} %$k; mov.{bits} %$k, {constant:#x}; fma.rn.{ty} {d}, {inputs};"))
}

fn fma(site: &Site<'_>) -> Option<String> {
    let ("fma", ["rn", "bf16"], [d, a, b, c]) =
        (site.opcode, &site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    Some(format!(
        ".reg .f32 %$a, %$b, %$c; cvt.f32.bf16 %$a, {a}; cvt.f32.bf16 %$b, {b}; cvt.f32.bf16 %$c, {c}; \
         {} cvt.rn.bf16.f32 {d}, %$odd;",
        round_to_odd("fma", "f32", "%$a, %$b, %$c"),
    ))
}

fn sign(site: &Site<'_>) -> Option<String> {
    match (site.opcode, &site.modifiers[..], &site.operands[..]) {
        ("neg", ["bf16"], [d, a]) => Some(format!("xor.b16 {d}, {a}, 0x8000;")),
        ("abs", ["bf16"], [d, a]) => Some(format!("and.b16 {d}, {a}, 0x7fff;")),
        _ => None,
    }
}

fn compare(site: &Site<'_>) -> Option<String> {
    site.is("setp set").filter(|()| site.ty() == "bf16")?;
    let [d, a, b, rest @ ..] = &site.operands[..] else { return None };
    let wide = site.mnemonic(|modifier| if modifier == "bf16" { "f32" } else { modifier });
    // `set` with a bf16 result would change its type too.
    (site.modifiers.iter().filter(|&&modifier| modifier == "bf16").count() == 1).then(|| {
        let inputs = joined(["%$a".to_owned(), "%$b".to_owned()].into_iter().chain(rest.iter().map(ToString::to_string)));
        format!(".reg .f32 %$a, %$b; cvt.f32.bf16 %$a, {a}; cvt.f32.bf16 %$b, {b}; {wide} {d}, {inputs};")
    })
}

fn widen(site: &Site<'_>) -> Option<String> {
    let ("cvt", ["f32", "bf16"], [d, a]) = (site.opcode, &site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    Some(format!(".reg .b16 %$z; mov.b16 %$z, 0; mov.b32 {d}, {{%$z, {a}}};"))
}

fn narrow(site: &Site<'_>) -> Option<String> {
    let ("cvt", [mode @ ("rn" | "rz"), "bf16", "f32"], [d, a]) =
        (site.opcode, &site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let to_nearest_even = match *mode {
        "rn" => "bfe.u32 %$e, %$v, 16, 1; add.u32 %$e, %$e, 0x7fff; add.u32 %$v, %$v, %$e; ",
        _ => "",
    };
    Some(format!(
        ".reg .b32 %$v, %$e; .reg .b16 %$low; .reg .pred %$nan; mov.f32 %$v, {a}; \
         setp.nan.f32 %$nan, %$v, %$v; {to_nearest_even}selp.b32 %$v, 0x7fff0000, %$v, %$nan; \
         mov.b32 {{%$low, {d}}}, %$v;"
    ))
}

fn convert(site: &Site<'_>) -> Option<String> {
    site.is("cvt")?;
    let [d, a] = &site.operands[..] else { return None };
    let widen = |from| format!(".reg .f32 %$v; cvt.f32.{from} %$v, {a};");
    match site.modifiers[..] {
        ["f32", "bf16"] | [.., "bf16", "f32"] => None,
        [mode, "bf16", "bf16"] => Some(format!(
            "{} cvt.{mode}.f32.f32 %$v, %$v; cvt.rn.bf16.f32 {d}, %$v;",
            widen("bf16")
        )),
        ["f16", "bf16"] => Some(format!("{} cvt.rn.f16.f32 {d}, %$v;", widen("bf16"))),
        [.., "bf16"] => {
            let wide = site.mnemonic(|modifier| if modifier == "bf16" { "f32" } else { modifier });
            Some(format!("{} {wide} {d}, %$v;", widen("bf16")))
        }
        ["bf16", "f16"] | ["rn", "bf16", "f16"] => {
            Some(format!("{} cvt.rn.bf16.f32 {d}, %$v;", widen("f16")))
        }
        [mode @ ("rn" | "rz"), "bf16", from] => {
            let odd = round_to_odd("cvt", &format!("f32.{from}"), &a.to_string());
            Some(format!("{odd} cvt.{mode}.bf16.f32 {d}, %$odd;"))
        }
        _ => None,
    }
}
