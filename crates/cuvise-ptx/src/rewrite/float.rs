//! Rules for single and half precision.

use super::Rule;
use super::site::{Site, joined};

pub(super) const RULES: &[Rule] = &[
    ("compared two inputs at a time", three_inputs),
    ("tested for NaN in a second step", propagate_nan),
    ("computed each half apart", packed_pair),
    ("converted each half apart", packed_conversion),
    ("widened the operands first", mixed_precision),
    ("compared in single precision", narrow_extremum),
];

fn three_inputs(site: &Site<'_>) -> Option<String> {
    site.is("min max").filter(|()| site.ty() == "f32")?;
    let [d, a, b, c] = &site.operands[..] else { return None };
    let pairwise = site.mnemonic(|modifier| if modifier == "abs" { "" } else { modifier });
    let load = if site.has("abs") { "abs.f32" } else { "mov.f32" };
    Some(format!(
        ".reg .f32 %$a, %$b, %$c; {load} %$a, {a}; {load} %$b, {b}; {load} %$c, {c}; \
         {pairwise} %$a, %$a, %$b; {pairwise} {d}, %$a, %$c;"
    ))
}

fn propagate_nan(site: &Site<'_>) -> Option<String> {
    site.is("min max")
        .filter(|()| site.ty() == "f32" && site.has("NaN") && !site.has("xorsign"))?;
    let [d, a, b] = &site.operands[..] else { return None };
    let plain = site.mnemonic(|modifier| if modifier == "NaN" { "" } else { modifier });
    Some(format!(
        ".reg .pred %$p; setp.nan.f32 %$p, {a}, {b}; {plain} {d}, {a}, {b}; selp.f32 {d}, 0f7FFFFFFF, {d}, %$p;"
    ))
}

fn packed_pair(site: &Site<'_>) -> Option<String> {
    site.is("add sub mul fma min max neg abs")?;
    let (scalar, half, whole) = match site.ty() {
        "f32x2" => ("f32", "b32", "b64"),
        "f16x2" => ("f16", "b16", "b32"),
        "bf16x2" => ("bf16", "b16", "b32"),
        _ => return None,
    };
    let (d, inputs) = site.operands.split_first()?;
    let mnemonic = site.mnemonic(|modifier| if modifier == site.ty() { scalar } else { modifier });
    let mut out = format!(".reg .{half} %$l<4>, %$h<4>; .reg .{whole} %$w;");
    for (index, input) in inputs.iter().enumerate() {
        out += &format!(" mov.{whole} %$w, {input}; mov.{whole} {{%$l{index}, %$h{index}}}, %$w;");
    }
    for side in ["l", "h"] {
        out += &format!(
            " {mnemonic} %${side}3, {};",
            joined((0..inputs.len()).map(|index| format!("%${side}{index}")))
        );
    }
    Some(out + &format!(" mov.{whole} {d}, {{%$l3, %$h3}};"))
}

fn packed_conversion(site: &Site<'_>) -> Option<String> {
    site.is("cvt")?;
    let ([.., pair @ ("f16x2" | "bf16x2"), "f32"], [d, high, low]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let one =
        site.mnemonic(
            |modifier| if modifier == *pair { modifier.trim_end_matches("x2") } else { modifier },
        );
    Some(format!(
        ".reg .b16 %$l, %$h; {one} %$h, {high}; {one} %$l, {low}; mov.b32 {d}, {{%$l, %$h}};"
    ))
}

fn mixed_precision(site: &Site<'_>) -> Option<String> {
    site.is("add sub fma")?;
    let ([.., "f32", narrow @ ("f16" | "bf16")], [d, inputs @ .., wide]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let widen = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| format!("cvt.f32.{narrow} %$v{index}, {input}; "));
    Some(format!(
        ".reg .f32 %$v<2>; {}{} {d}, {}, {wide};",
        widen.collect::<String>(),
        site.mnemonic(|modifier| if modifier == *narrow { "" } else { modifier }),
        joined((0..inputs.len()).map(|index| format!("%$v{index}"))),
    ))
}

/// The result is one of the inputs or NaN, so narrowing it again loses nothing.
fn narrow_extremum(site: &Site<'_>) -> Option<String> {
    site.is("min max")?;
    let ([ty @ ("f16" | "bf16")] | ["NaN", ty @ ("f16" | "bf16")], [d, a, b]) =
        (&site.modifiers[..], &site.operands[..])
    else {
        return None;
    };
    let wide = site.mnemonic(|modifier| if modifier == *ty { "f32" } else { modifier });
    Some(format!(
        ".reg .f32 %$a, %$b; cvt.f32.{ty} %$a, {a}; cvt.f32.{ty} %$b, {b}; {wide} %$a, %$a, %$b; \
         cvt.rn.{ty}.f32 {d}, %$a;"
    ))
}
