//! The commonest functions of an `f32`, as a GPU likes them.
//!
//! Those of `libm` compute in `f64`, which most GPUs are slow at, and index tables, which no launch can prove. These
//! reduce the argument and take a polynomial, whose coefficients were fitted for the least relative error.

use core::f32::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use crate::Float;

/// What `LN_2` lacks, and what `FRAC_PI_2` does, in two parts.
const LN_2_REST: f32 = -1.904_654_2e-9;
const FRAC_PI_2_RESTS: [f32; 2] = [-4.371_139e-8, -1.715_124_5e-15];

/// The bits of 2/π, after 32 zeros.
const BITS_OF_2_OVER_PI: [u128; 2] =
    [0xa2f9836e_4e441529_fc2757d1, 0xf534ddc0_db629599_3c439041_fe5163ab];

/// Below this, three parts of π/2 are enough to take its multiples off.
const SMALL_ANGLE: f32 = 65536.0;

/// The coefficients come lowest first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let terms = coefficients.into_iter().rev();
    terms.reduce(|sum, coefficient| Float::mul_add(sum, x, coefficient)).unwrap_or(0.0)
}

#[inline]
pub fn exp(x: f32) -> f32 {
    let x = x.clamp(-104.0, 89.0);
    let twos = Float::round_ties_even(x * LOG2_E);
    exp_times(Float::mul_add(twos, -LN_2_REST, Float::mul_add(twos, -LN_2, x)), twos)
}

#[inline]
pub fn exp2(x: f32) -> f32 {
    let x = x.clamp(-151.0, 129.0);
    let twos = Float::round_ties_even(x);
    exp_times((x - twos) * LN_2, twos)
}

/// `e^x * 2^twos`, for an `x` within half of ln 2.
#[inline(always)]
fn exp_times(x: f32, twos: f32) -> f32 {
    let terms =
        [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_262, 0.008_368_672, 0.001_382_096_7];
    // In two steps, as the whole power may be no `f32`.
    let twos = twos as i32;
    let [first, second] =
        [twos >> 1, twos - (twos >> 1)].map(|it| ((it + 127) << 23).cast_unsigned());
    polynomial(x, terms) * f32::from_bits(first) * f32::from_bits(second)
}

#[inline]
pub fn ln(x: f32) -> f32 {
    logarithm(x, |twos, rest| Float::mul_add(twos, LN_2, rest))
}

#[inline]
pub fn log2(x: f32) -> f32 {
    logarithm(x, |twos, rest| Float::mul_add(rest, LOG2_E, twos))
}

/// `join` is given a power of two in `x`, and the natural logarithm of what is left.
#[inline(always)]
fn logarithm(x: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (normal, scaled_by) = if x < f32::MIN_POSITIVE { (x * 8_388_608.0, 23) } else { (x, 0) };
    let bits = normal.to_bits().cast_signed();
    let twos = bits.wrapping_sub((2.0_f32 / 3.0).to_bits().cast_signed()) >> 23;
    let near_zero = f32::from_bits(bits.wrapping_sub(twos << 23).cast_unsigned()) - 1.0;
    let terms = [
        -0.5,
        0.333_332_15,
        -0.249_998_03,
        0.200_104_37,
        -0.166_802_88,
        0.140_055_02,
        -0.121_865_49,
        0.139_858_56,
        -0.128_830_98,
    ];
    let rest = Float::mul_add(polynomial(near_zero, terms) * near_zero, near_zero, near_zero);
    match x {
        0.0 => f32::NEG_INFINITY,
        f32::INFINITY => x,
        0.0.. => join((twos - scaled_by) as f32, rest),
        _ => f32::NAN,
    }
}

#[inline]
pub fn sin(x: f32) -> f32 {
    sin_cos(x).0
}

#[inline]
pub fn cos(x: f32) -> f32 {
    sin_cos(x).1
}

#[inline]
pub fn tan(x: f32) -> f32 {
    let (sin, cos) = sin_cos(x);
    sin / cos
}

#[inline]
pub fn sin_cos(x: f32) -> (f32, f32) {
    let angle = x.abs();
    let (quarters, rest) =
        if angle < SMALL_ANGLE { reduce_small(angle) } else { reduce_large(angle) };
    let square = rest * rest;
    let odd = polynomial(square, [-0.166_666_54, 0.008_332_098, -0.000_195_060_23]);
    let sin = Float::mul_add(odd * square, rest, rest);
    let cos = polynomial(square, [1.0, -0.5, 0.041_666_64, -0.001_388_713, 2.441_208e-5]);
    let (sin, cos) = if quarters & 1 == 1 { (cos, -sin) } else { (sin, cos) };
    let (sin, cos) = if quarters & 2 == 2 { (-sin, -cos) } else { (sin, cos) };
    (if x.is_sign_negative() { -sin } else { sin }, cos)
}

/// The nearest count of quarter turns, and what is left of the angle.
#[inline(always)]
fn reduce_small(angle: f32) -> (u32, f32) {
    let quarters = Float::round_ties_even(angle * FRAC_2_PI);
    let parts = [FRAC_PI_2, FRAC_PI_2_RESTS[0], FRAC_PI_2_RESTS[1]];
    (
        quarters as u32,
        parts.into_iter().fold(angle, |rest, part| Float::mul_add(quarters, -part, rest)),
    )
}

/// The same in fixed point. The leading bits of 2/π would give only whole turns, so they are left out.
#[inline(always)]
fn reduce_large(angle: f32) -> (u32, f32) {
    if !angle.is_finite() {
        return (0, f32::NAN);
    }
    let [high, low] = BITS_OF_2_OVER_PI;
    let skipped = (angle.to_bits() >> 23) - 120;
    let factor = match skipped.checked_sub(128) {
        Some(of_low) => low << of_low,
        None => high << skipped | low >> (128 - skipped),
    };
    let mantissa = angle.to_bits() & 0x7f_ffff | 0x80_0000;
    // Its top two bits count quarter turns.
    let turns = (factor.wrapping_mul(mantissa.into()) >> 64) as u64;
    let unit = core::f64::consts::FRAC_PI_2 / (1_u128 << 64) as f64;
    ((turns.wrapping_add(1 << 61) >> 62) as u32, ((turns << 2).cast_signed() as f64 * unit) as f32)
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    /// It tries one `f32` in `CUVISE_STRIDE`.
    #[test]
    fn each_is_within_its_units_of_the_last_place() {
        type Case = (&'static str, fn(f32) -> f32, fn(f64) -> f64, f64);
        let cases: [Case; 7] = [
            ("exp", exp, f64::exp, 2.0),
            ("exp2", exp2, f64::exp2, 2.0),
            ("ln", ln, f64::ln, 2.0),
            ("log2", log2, f64::log2, 2.0),
            ("sin", sin, f64::sin, 2.0),
            ("cos", cos, f64::cos, 2.0),
            ("tan", tan, f64::tan, 4.0),
        ];
        let stride = std::env::var("CUVISE_STRIDE").map_or(40_009, |it| it.parse().unwrap());
        let edges = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 88.722_84, 128.0];
        for (name, ours, exact, limit) in cases {
            let mut worst = 0.0_f64;
            for x in (0..=u32::MAX).step_by(stride).map(f32::from_bits).chain(edges) {
                let exact = exact(x.into());
                let nearest = exact as f32;
                if nearest.is_nan() || nearest.is_infinite() || exact == 0.0 {
                    assert_eq!(
                        std::format!("{:?}", ours(x)),
                        std::format!("{nearest:?}"),
                        "{name} {x}"
                    );
                    continue;
                }
                let unit = nearest.abs() - nearest.abs().next_down();
                let error = (f64::from(ours(x)) - exact).abs() / f64::from(unit);
                assert!(error <= limit, "{name} {x} is off by {error}");
                worst = worst.max(error);
            }
            std::println!("{name}: {worst:.2}");
        }
    }
}
