//! Floating-point arithmetic. An approximate instruction gives the correctly rounded result, which
//! is within its stated error.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert};

use super::decode::{Decoded, Decoder, Reject};
use super::number::{F32, F64, Format, Round, Ty, to_odd};

/// What happens to an operation's inputs and result.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mode {
    pub format: Format,
    pub round: Round,
    pub flush: bool,
    pub saturate: bool,
    pub relu: bool,
    pub finite: bool,
}

impl Mode {
    /// What the host does by itself.
    const PLAIN: Self = Self {
        format: F32,
        round: Round::Nearest,
        flush: false,
        saturate: false,
        relu: false,
        finite: false,
    };

    pub fn take(d: &mut Decoder<'_, '_>, format: Format) -> Self {
        let round = d.round("").unwrap_or(Round::Nearest);
        Self {
            format,
            round,
            flush: d.has("ftz"),
            saturate: d.has("sat"),
            relu: d.has("relu"),
            finite: d.has("satfinite"),
        }
    }

    fn flushed(self, bits: u64) -> u64 {
        if self.flush { self.format.flush(bits) } else { bits }
    }

    pub fn read(self, bits: u64) -> f64 {
        self.format.decode(self.flushed(bits))
    }

    pub fn write(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturate => {
                if value > 0.0 {
                    value.min(1.0)
                } else {
                    0.0
                }
            }
            _ if self.relu && value <= 0.0 => 0.0,
            _ => value,
        };
        self.flushed(self.format.encode(value, self.round, self.finite))
    }

    /// `a * b + c`: rounded for `f64`, and otherwise rounded to odd, ready for `write`.
    fn fused(self, a: f64, b: f64, c: f64) -> f64 {
        if self.format == F64 {
            return match self.round {
                Round::Nearest => a.mul_add(b, c),
                round => native(soft(a).mul_add_r(soft(b), soft(c), direction(round)).value),
            };
        }
        // The product of two narrower numbers is exact, and this recovers the sum's error.
        let (product, sum) = (a * b, a * b + c);
        let rounded_c = sum - product;
        let error = (product - (sum - rounded_c)) + (c - rounded_c);
        if sum == 0.0 && self.round == Round::Down { -(-product - c) } else { to_odd(sum, error) }
    }

    /// The zero that leaves any product as it is when added to it.
    fn neutral(self) -> f64 {
        if self.round == Round::Down { 0.0 } else { -0.0 }
    }

    /// A narrower quotient or root is exact or far from any boundary, so `f64` can stand for it.
    fn quotient(self, a: f64, b: f64) -> f64 {
        if self.format == F64 {
            native(soft(a).div_r(soft(b), direction(self.round)).value)
        } else {
            a / b
        }
    }

    fn root(self, a: f64) -> f64 {
        let root = a.sqrt();
        if self.format != F64 || self.round == Round::Nearest {
            return root;
        }
        let wide = |value| FloatConvert::<Quad>::convert(soft(value), &mut false).value;
        let square = (wide(root) * wide(root)).value;
        match self.round {
            Round::Up if square < wide(a) => root.next_up(),
            Round::Down | Round::Zero if square > wide(a) => root.next_down(),
            _ => root,
        }
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

pub(super) fn native(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

pub(super) fn direction(round: Round) -> rustc_apfloat::Round {
    match round {
        Round::Nearest => rustc_apfloat::Round::NearestTiesToEven,
        Round::NearestAway => rustc_apfloat::Round::NearestTiesToAway,
        Round::Zero => rustc_apfloat::Round::TowardZero,
        Round::Down => rustc_apfloat::Round::TowardNegative,
        Round::Up => rustc_apfloat::Round::TowardPositive,
    }
}

/// The lesser or greater of two, ignoring a NaN, with -0 below +0.
pub(super) fn extremum(is_min: bool, a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_lt() == is_min { a } else { b }
}

fn compute<const N: usize>(
    d: &mut Decoder<'_, '_>,
    ty: Ty,
    mode: Mode,
    f: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
) -> Decoded {
    // In `add.f32.f16` and its kin, all inputs but the last are of the second type.
    let narrow = d.take_if(Ty::parse).and_then(Ty::format);
    let read = move |index, bits| {
        narrow
            .filter(|_| index + 1 < N)
            .map_or_else(|| mode.read(bits), |narrow| narrow.decode(bits))
    };
    d.map([ty; N], move |inputs| {
        ty.each(inputs, |bits| mode.write(f(std::array::from_fn(|index| read(index, bits[index])))))
    })
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let test = d.choice("finite infinite number notanumber normal subnormal");
    let ty = d.ty()?;
    let format = ty.format().ok_or(Reject::Unsupported)?;
    let (mode, is_approximate) = (Mode::take(d, format), d.has("approx"));
    let sign = format.sign();
    let function =
        |d: &mut Decoder<'_, '_>, f: fn(f64) -> f64| compute(d, ty, mode, move |[a]| f(a));
    match d.opcode {
        "add" => compute(d, ty, mode, move |[a, b]| mode.fused(a, 1.0, b)),
        "sub" => compute(d, ty, mode, move |[a, b]| mode.fused(a, 1.0, -b)),
        "mul" => compute(d, ty, mode, move |[a, b]| mode.fused(a, b, mode.neutral())),
        "fma" if ty.count == 1 && d.modifiers.is_empty() && mode == Mode::PLAIN => {
            d.map([ty; 3], |inputs| {
                let [a, b, c] = inputs.map(|bits| f32::from_bits(bits as u32));
                F32.encode(a.mul_add(b, c).into(), Round::Nearest, false)
            })
        }
        "fma" | "mad" => compute(d, ty, mode, move |[a, b, c]| mode.fused(a, b, c)),
        "div" if is_approximate => {
            // It multiplies by a reciprocal, which is zero for a divisor above 2^126.
            compute(d, ty, mode, |[a, b]| {
                if b.abs() > 2_f64.powi(126) { a * 0_f64.copysign(b) } else { a / b }
            })
        }
        "div" => {
            d.ignore("full");
            compute(d, ty, mode, move |[a, b]| mode.quotient(a, b))
        }
        "rcp" => compute(d, ty, mode, move |[a]| mode.quotient(1.0, a)),
        "sqrt" => compute(d, ty, mode, move |[a]| mode.root(a)),
        "rsqrt" => function(d, |a| 1.0 / a.sqrt()),
        "sin" => function(d, libm::sin),
        "cos" => function(d, libm::cos),
        "lg2" => function(d, libm::log2),
        "ex2" => function(d, libm::exp2),
        "tanh" => function(d, libm::tanh),
        "neg" => d.map([ty], move |inputs| ty.each(inputs, |[a]| mode.flushed(a) ^ sign)),
        "abs" => d.map([ty], move |inputs| ty.each(inputs, |[a]| mode.flushed(a) & !sign)),
        "copysign" => d.map([ty; 2], move |[a, b]| a & sign | b & !sign),
        "min" | "max" => {
            let (is_min, keeps_nan, xor_sign, absolute) =
                (d.opcode == "min", d.has("NaN"), d.has("xorsign"), d.has("abs"));
            let pick = move |a: f64, b: f64| {
                let best = if absolute {
                    extremum(is_min, a.abs(), b.abs())
                } else {
                    extremum(is_min, a, b)
                };
                match best {
                    _ if keeps_nan && (a.is_nan() || b.is_nan()) => f64::NAN,
                    _ if xor_sign && a.is_sign_negative() != b.is_sign_negative() => -best,
                    _ => best,
                }
            };
            match d.operands.len() {
                4 if format == F32 => compute(d, ty, mode, move |[a, b, c]| pick(pick(a, b), c)),
                _ => compute(d, ty, mode, move |[a, b]| pick(a, b)),
            }
        }
        "testp" => d.map([ty], move |[a]| {
            let (value, is_subnormal) = (format.decode(a), format.flush(a) != a);
            u64::from(match test {
                Some("finite") => value.is_finite(),
                Some("infinite") => value.is_infinite(),
                Some("number") => !value.is_nan(),
                Some("notanumber") => value.is_nan(),
                Some("normal") => value.is_finite() && !is_subnormal,
                _ => is_subnormal,
            })
        }),
        _ => Err(Reject::Unsupported),
    }
}
