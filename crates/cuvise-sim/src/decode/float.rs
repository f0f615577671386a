//! Floating-point arithmetic. An approximate instruction gives the correctly rounded result, which
//! is within its stated error.

use cuvise_ptx::internal::typed::Opcode::*;
use cuvise_ptx::internal::typed::{Flag, Type};

use super::decoder::{Decoded, Decoder, Reject};
use crate::gpu::number::{F32, F64, Mode, Round, Ty, extremum, single};

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    let mode = d.mode(ty.format().ok_or(Reject::Unsupported)?);
    let is_approximate = d.has(Flag::Approx);
    d.ignore(&[Flag::Full]);
    if d.opcode == Div && is_approximate {
        // It multiplies by a reciprocal, which is zero for a divisor above 2^126.
        let is_huge = |divisor: f64| divisor.abs() > 2_f64.powi(126);
        let divide = move |[a, b]: [f64; 2]| if is_huge(b) { a * 0_f64.copysign(b) } else { a / b };
        return general(d, ty, mode, divide);
    }
    if d.suffixes.is_empty()
        && ty.count == 1
        && let Some(decoded) = common(d, ty, mode)
    {
        return decoded;
    }

    let sign = mode.format.sign();
    let function =
        |d: &mut Decoder<'_, '_>, f: fn(f64) -> f64| general(d, ty, mode, move |[a]| f(a));
    match d.opcode {
        Add => general(d, ty, mode, move |[a, b]| mode.fused(a, 1.0, b)),
        Sub => general(d, ty, mode, move |[a, b]| mode.fused(a, 1.0, -b)),
        Mul => general(d, ty, mode, move |[a, b]| mode.fused(a, b, mode.neutral())),
        Fma | Mad => general(d, ty, mode, move |[a, b, c]| mode.fused(a, b, c)),
        Div => general(d, ty, mode, move |[a, b]| mode.quotient(a, b)),
        Rcp => general(d, ty, mode, move |[a]| mode.quotient(1.0, a)),
        Sqrt => general(d, ty, mode, move |[a]| mode.root(a)),
        Rsqrt => function(d, |a| 1.0 / a.sqrt()),
        Sin => function(d, libm::sin),
        Cos => function(d, libm::cos),
        Lg2 => function(d, libm::log2),
        Ex2 => function(d, libm::exp2),
        Tanh => function(d, libm::tanh),
        Neg => d.map([ty], move |inputs| ty.each(inputs, |[a]| mode.flushed(a) ^ sign)),
        Abs => d.map([ty], move |inputs| ty.each(inputs, |[a]| mode.flushed(a) & !sign)),
        Copysign => d.map_fast([ty; 2], move |[a, b]| a & sign | b & !sign),
        _ => min_or_max(d, ty, mode),
    }
}

fn general<const N: usize>(
    d: &mut Decoder<'_, '_>,
    ty: Ty,
    mode: Mode,
    f: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
) -> Decoded {
    // In `add.f32.f16` and its kin, all inputs but the last are of the second type.
    let narrow = d.take::<Type>().and_then(Ty::of).and_then(Ty::format);
    let read = move |index: usize, bits| match narrow {
        Some(narrow) if index + 1 < N => narrow.decode(bits),
        _ => mode.read(bits),
    };
    d.map([ty; N], move |inputs| {
        ty.each(inputs, |bits| mode.write(f(std::array::from_fn(|index| read(index, bits[index])))))
    })
}

/// The forms that the host has instructions for.
fn common(d: &mut Decoder<'_, '_>, ty: Ty, mode: Mode) -> Option<Decoded> {
    if mode == Mode::plain(F64) {
        return common_double(d, ty);
    }
    let flushes = mode.flushes;
    let plain = Mode { flushes, ..Mode::plain(F32) };
    if d.opcode == Fma && mode == (Mode { round: Round::Down, ..plain }) {
        return Some(singles(d, ty, flushes, |[a, b, c]| single::fused_down(a, b, c)));
    }
    if mode != plain {
        return None;
    }
    let is_binary = d.operands.len() == 3;
    Some(match d.opcode {
        Add => singles(d, ty, flushes, |[a, b]| a + b),
        Sub => singles(d, ty, flushes, |[a, b]| a - b),
        Mul => singles(d, ty, flushes, |[a, b]| a * b),
        Div => singles(d, ty, flushes, |[a, b]| a / b),
        Fma | Mad => singles(d, ty, flushes, |[a, b, c]| a.mul_add(b, c)),
        Rcp => singles(d, ty, flushes, |[a]| 1.0 / a),
        Sqrt => singles(d, ty, flushes, |[a]| a.sqrt()),
        Ex2 => singles(d, ty, flushes, |[a]| single::exp2(a)),
        Min if is_binary => singles(d, ty, flushes, |[a, b]| single::extremum(true, a, b)),
        Max if is_binary => singles(d, ty, flushes, |[a, b]| single::extremum(false, a, b)),
        Neg if !flushes => d.map_fast([ty], |[a]| a ^ 1 << 31),
        Abs if !flushes => d.map_fast([ty], |[a]| a & !(1 << 31)),
        _ => return None,
    })
}

fn singles<const N: usize>(
    d: &mut Decoder<'_, '_>,
    ty: Ty,
    flushes: bool,
    f: impl Fn([f32; N]) -> f32 + Copy + Send + Sync + 'static,
) -> Decoded {
    if flushes {
        let read = |bits| single::flush(single::read(bits));
        d.map_fast(
            [ty; N],
            #[inline(always)]
            move |inputs| single::write(single::flush(f(inputs.map(read)))),
        )
    } else {
        d.map_fast(
            [ty; N],
            #[inline(always)]
            move |inputs| single::write(f(inputs.map(single::read))),
        )
    }
}

fn common_double(d: &mut Decoder<'_, '_>, ty: Ty) -> Option<Decoded> {
    let read = f64::from_bits;
    Some(match d.opcode {
        Add => d.map_fast([ty; 2], move |[a, b]| (read(a) + read(b)).to_bits()),
        Sub => d.map_fast([ty; 2], move |[a, b]| (read(a) - read(b)).to_bits()),
        Mul => d.map_fast([ty; 2], move |[a, b]| (read(a) * read(b)).to_bits()),
        Div => d.map_fast([ty; 2], move |[a, b]| (read(a) / read(b)).to_bits()),
        Fma => d.map_fast([ty; 3], move |[a, b, c]| read(a).mul_add(read(b), read(c)).to_bits()),
        _ => return None,
    })
}

fn min_or_max(d: &mut Decoder<'_, '_>, ty: Ty, mode: Mode) -> Decoded {
    let is_min = d.opcode == Min;
    let keeps_nan = d.has(Flag::NaN);
    let combines_signs = d.has(Flag::Xorsign);
    let is_absolute = d.has(Flag::Abs);
    let pick = move |a: f64, b: f64| {
        let magnitude = |value: f64| if is_absolute { value.abs() } else { value };
        match extremum(is_min, magnitude(a), magnitude(b)) {
            _ if keeps_nan && (a.is_nan() || b.is_nan()) => f64::NAN,
            best if combines_signs && a.is_sign_negative() != b.is_sign_negative() => -best,
            best => best,
        }
    };
    match d.operands.len() {
        4 if ty.is_single() => general(d, ty, mode, move |[a, b, c]| pick(pick(a, b), c)),
        _ => general(d, ty, mode, move |[a, b]| pick(a, b)),
    }
}

/// `testp`
pub(super) fn classify(d: &mut Decoder<'_, '_>) -> Decoded {
    let class = d.need::<Flag>()?;
    let ty = d.ty()?;
    let format = ty.format().ok_or(Reject::Unsupported)?;
    let test: fn(f64, bool) -> bool = match class {
        Flag::Finite => |value, _| value.is_finite(),
        Flag::Infinite => |value, _| value.is_infinite(),
        Flag::Number => |value, _| !value.is_nan(),
        Flag::Notanumber => |value, _| value.is_nan(),
        Flag::Normal => |value, is_subnormal| value.is_finite() && !is_subnormal,
        Flag::Subnormal => |_, is_subnormal| is_subnormal,
        _ => return Err(Reject::Unsupported),
    };
    d.map([ty], move |[a]| test(format.decode(a), format.flush(a) != a).into())
}
