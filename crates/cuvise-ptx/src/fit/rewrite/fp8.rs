//! Rules for conversions to and from pairs of 8-bit floats.

use super::site::{Rule, Site};
use crate::typed::Opcode::Cvt;
use crate::typed::Type::{self, *};
use crate::typed::{Flag, Operand, Rounding, Suffix};

pub(super) const RULES: &[Rule] = &[
    ("widened with integer arithmetic", widen),
    ("rounded by adding a power of two", narrow),
    ("converted through single precision, rounding once", through_single),
];

/// The bits of an `f32` that hold its fraction.
const F32_FRACTION_BITS: u32 = 23;

/// An 8-bit float.
struct Fp8 {
    fraction_bits: u32,
    smallest_normal: f32,
    largest: f32,
    /// The lowest magnitude that is NaN. All above it are too.
    first_nan: u32,
}

impl Fp8 {
    fn of_pair(ty: Type) -> Option<Self> {
        let (fraction_bits, smallest_normal, largest, first_nan) = match ty {
            E4m3x2 => (3, 1.0 / 64.0, 448.0, 0x7f),
            E5m2x2 => (2, 1.0 / 16384.0, 57344.0, 0x7d),
            _ => return None,
        };
        Some(Self { fraction_bits, smallest_normal, largest, first_nan })
    }
}

/// `Some` if it rounds to nearest, has no modifier but `.relu` and `.satfinite`, and has the latter
/// exactly if it `saturates`.
fn has_usual_modifiers(site: &Site<'_>, saturates: bool) -> Option<()> {
    site.only_among(&[Suffix::Rounding(Rounding::Rn), Flag::Relu.into(), Flag::Satfinite.into()])?;
    (site.has(Flag::Satfinite) == saturates).then_some(())
}

/// Both elements at once. An e5m2 is the upper byte of an `f16`. An e4m3 is too, once its exponent
/// is moved down a bit and the value is multiplied by 256, which is exact.
fn widen(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[F16x2, from], [d, a]) = site.parts() else { return None };
    let format = Fp8::of_pair(from)?;
    has_usual_modifiers(site, false)?;
    let rescale = match from {
        E4m3x2 => {
            "and.b32 %%v, %%v, 0x80008000; shr.b32 %%t, %%m, 1; or.b32 %%v, %%v, %%t; \
             mov.b32 %%t, 0x5c005c00; mul.rn.f16x2 %%v, %%v, %%t; "
        }
        _ => "",
    };
    // `prmt` with this selector fills each half with its top bit.
    let spread = |register| format!("prmt.b32 %%t, {register}, 0, 0xbb99;");
    let relu = match site.has(Flag::Relu) {
        true => format!("{} lop3.b32 %%v, %%v, %%t, 0, 0x30; ", spread("%%v")),
        false => String::new(),
    };
    // Adding this to a magnitude sets its top bit exactly if it is NaN.
    let to_overflow = (0x80 - format.first_nan) * 0x0100_0100;
    Some(format!(
        ".reg .b32 %%v, %%m, %%t; cvt.u32.u16 %%v, {a}; prmt.b32 %%v, %%v, 0, 0x1404; \
         and.b32 %%m, %%v, 0x7f007f00; {rescale}{relu}add.u32 %%m, %%m, {to_overflow:#x}; {} \
         lop3.b32 {d}, %%v, %%t, 0x7fff7fff, 0xb8;",
        spread("%%m"),
    ))
}

fn narrow(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[to, F32], [d, high, low]) = site.parts() else { return None };
    let format = Fp8::of_pair(to)?;
    has_usual_modifiers(site, true)?;
    let relu = site.has(Flag::Relu);
    Some(format!(
        ".reg .b32 %%x, %%v, %%e, %%k, %%high, %%low; .reg .pred %%p; {} {} \
         prmt.b32 %%v, %%low, %%high, 0x40; cvt.u16.u32 {d}, %%v;",
        narrow_one(&format, relu, high, "%%high"),
        narrow_one(&format, relu, low, "%%low"),
    ))
}

/// Adds to the magnitude the power of two whose last bit weighs as much as the result's. That rounds
/// it to nearest even, and leaves the count of such steps in the low bits of the sum.
fn narrow_one(format: &Fp8, relu: bool, from: &Operand<'_>, to: &str) -> String {
    let dropped = F32_FRACTION_BITS - format.fraction_bits;
    let largest = format.largest.to_bits();
    let smallest = format.smallest_normal.to_bits();
    let sign = match relu {
        true => format!("setp.lt.s32 %%p, %%x, 0; selp.b32 {to}, 0, {to}, %%p;"),
        false => format!("shr.u32 %%v, %%x, 31; mad.lo.u32 {to}, %%v, 0x80, {to};"),
    };
    format!(
        "mov.f32 %%x, {from}; and.b32 %%v, %%x, 0x7fffffff; min.u32 %%v, %%v, {largest:#x}; \
         and.b32 %%e, %%v, 0x7f800000; max.u32 %%e, %%e, {smallest:#x}; add.u32 %%k, %%e, {:#x}; \
         add.rn.f32 %%v, %%v, %%k; sub.u32 %%v, %%v, %%k; \
         sub.u32 %%e, %%e, {smallest:#x}; shr.u32 %%e, %%e, {dropped}; add.u32 {to}, %%v, %%e; \
         {sign} setp.nan.f32 %%p, %%x, %%x; selp.b32 {to}, 0x7f, {to}, %%p;",
        dropped << F32_FRACTION_BITS,
    )
}

/// Every 8-bit float is an `f16` and a `bf16`, and each of those is an `f32`.
fn through_single(site: &Site<'_>) -> Option<String> {
    let (Cvt, &[to, from], [d, a]) = site.parts() else { return None };
    let unpack = |half| {
        format!(
            ".reg .b16 %%h<2>; .reg .f32 %%f<2>; mov.b32 {{%%h0, %%h1}}, %%w; \
             cvt.f32.{half} %%f0, %%h0; cvt.f32.{half} %%f1, %%h1;"
        )
    };
    match (to, from) {
        (E4m3x2 | E5m2x2, F16x2 | Bf16x2) => {
            has_usual_modifiers(site, true)?;
            Some(format!(
                ".reg .b32 %%w; mov.b32 %%w, {a}; {} {} {d}, %%f1, %%f0;",
                unpack(from.half()?),
                site.mnemonic.replace(from, F32),
            ))
        }
        (Bf16x2, E4m3x2 | E5m2x2) => {
            has_usual_modifiers(site, false)?;
            Some(format!(
                ".reg .b32 %%w; {} %%w, {a}; {} cvt.rn.bf16x2.f32 {d}, %%f1, %%f0;",
                site.mnemonic.replace(Bf16x2, F16x2),
                unpack(F16),
            ))
        }
        _ => None,
    }
}
