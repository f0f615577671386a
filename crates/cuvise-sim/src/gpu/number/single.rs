//! The commonest `f32` arithmetic, written without branches or calls so that the host's compiler
//! turns a loop over lanes into vector instructions. Each function gives what [`Mode`](super::Mode)
//! would.

const NAN: u32 = 0x7fff_ffff;
const SIGN: u32 = 1 << 31;

#[inline(always)]
pub fn read(register: u64) -> f32 {
    f32::from_bits(register as u32)
}

#[inline(always)]
pub fn write(value: f32) -> u64 {
    u64::from(if value.is_nan() { NAN } else { value.to_bits() })
}

/// Turns a subnormal into a zero of its sign.
#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { f32::from_bits(value.to_bits() & SIGN) } else { value }
}

#[inline(always)]
pub fn saturate(value: f32) -> f32 {
    let positive = if value > 0.0 { value } else { 0.0 };
    if positive < 1.0 { positive } else { 1.0 }
}

/// The lesser or greater of two, ignoring a NaN, with -0 below +0.
#[inline(always)]
pub fn extremum(is_min: bool, a: f32, b: f32) -> f32 {
    let rank = |value: f32| {
        let bits = value.to_bits() as i32;
        bits ^ (bits >> 31 & i32::MAX)
    };
    if b.is_nan() | !a.is_nan() & ((rank(a) < rank(b)) == is_min) { a } else { b }
}

/// `a * b + c`, rounded down. NVIDIA's `expf` has one.
#[inline(always)]
pub fn fused_down(a: f32, b: f32, c: f32) -> f32 {
    // Negated, this rounds up, and an exact zero gets the sign that rounding down gives it.
    let product = -(f64::from(a) * f64::from(b));
    let addend = -f64::from(c);
    let sum = product + addend;
    let rounded_addend = sum - product;
    let error = (product - (sum - rounded_addend)) + (addend - rounded_addend);
    let nearest = sum as f32;
    let is_too_low = (f64::from(nearest) < sum) | (f64::from(nearest) == sum) & (error > 0.0);
    let upward = if nearest.is_sign_negative() { u32::MAX } else { 1 };
    -f32::from_bits(nearest.to_bits().wrapping_add(if is_too_low { upward } else { 0 }))
}

/// Two to the power `x`. The series is right to 2^-46 before it is rounded.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    /// Adding it rounds to a whole number, which is left in the low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    const FACTORIALS: [f64; 11] =
        [3_628_800.0, 362_880.0, 40_320.0, 5_040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0];
    let x = f64::from(x.clamp(-200.0, 200.0));
    let shifted = x + ROUNDER;
    let rest = (x - (shifted - ROUNDER)) * std::f64::consts::LN_2;
    let mut series = 1.0 / 39_916_800.0;
    for factorial in FACTORIALS {
        series = rest.mul_add(series, 1.0 / factorial);
    }
    (series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::number::{F32, Mode, Round};

    /// Edge values, numbers near 1, and any bits at all.
    fn samples() -> impl Iterator<Item = [f32; 3]> {
        const EDGES: [f32; 8] =
            [0.0, 1.0, 1e-45, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 0.5];
        let mut random = fastrand::Rng::with_seed(1);
        let mut one = move || {
            let sign = if random.bool() { 1.0 } else { -1.0 };
            sign * match random.u8(..3) {
                0 => EDGES[random.usize(..EDGES.len())],
                1 => random.f32() * 160.0,
                _ => f32::from_bits(random.u32(..)),
            }
        };
        (0..100_000).map(move |_| [one(), one(), one()])
    }

    #[test]
    fn each_shortcut_gives_what_the_general_arithmetic_does() {
        let plain = Mode::plain(F32);
        let down = Mode { round: Round::Down, ..plain };
        for sample @ [a, b, c] in samples() {
            let [x, y, z] = sample.map(f64::from);
            assert_eq!(write(fused_down(a, b, c)), down.write(down.fused(x, y, z)), "{sample:?}");
            assert_eq!(write(exp2(a)), plain.write(libm::exp2(x)), "{a}");
            assert_eq!(write(saturate(a)), Mode { saturates: true, ..plain }.write(x));
            assert_eq!(write(flush(a)), Mode { flushes: true, ..plain }.write(x));
            for is_min in [false, true] {
                let general = crate::gpu::number::extremum(is_min, x, y);
                assert_eq!(write(extremum(is_min, a, b)), plain.write(general));
            }
        }
    }
}
