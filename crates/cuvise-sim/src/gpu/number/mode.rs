//! Floating-point arithmetic in any format and rounding mode.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert};

use super::format::{F64, Format, Round, to_odd};

/// What happens to an operation's inputs and result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mode {
    pub format: Format,
    pub round: Round,
    /// `.ftz`: subnormals count as zero.
    pub flushes: bool,
    /// `.sat`: the result lies between 0 and 1.
    pub saturates: bool,
    /// `.relu`: the result is not negative.
    pub rectifies: bool,
    /// `.satfinite`: an overflow gives the largest number.
    pub is_finite: bool,
}

impl Mode {
    /// What IEEE 754 does by default.
    pub const fn plain(format: Format) -> Self {
        Self {
            format,
            round: Round::Nearest,
            flushes: false,
            saturates: false,
            rectifies: false,
            is_finite: false,
        }
    }

    pub fn flushed(self, bits: u64) -> u64 {
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    #[inline]
    pub fn read(self, bits: u64) -> f64 {
        self.format.decode(self.flushed(bits))
    }

    #[inline]
    pub fn write(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturates && value > 0.0 => value.min(1.0),
            _ if self.saturates || self.rectifies && value <= 0.0 => 0.0,
            _ => value,
        };
        self.flushed(self.format.encode(value, self.round, self.is_finite))
    }

    /// `a * b + c`: rounded for `f64`, and otherwise rounded to odd, ready for `write`.
    pub fn fused(self, a: f64, b: f64, c: f64) -> f64 {
        if self.format == F64 {
            return match self.round {
                Round::Nearest => a.mul_add(b, c),
                round => native(soft(a).mul_add_r(soft(b), soft(c), direction(round)).value),
            };
        }
        // The product of two narrower numbers is exact, and this recovers the sum's error.
        let product = a * b;
        let sum = product + c;
        let rounded_c = sum - product;
        let error = (product - (sum - rounded_c)) + (c - rounded_c);
        if sum == 0.0 && self.round == Round::Down { -(-product - c) } else { to_odd(sum, error) }
    }

    /// The zero that leaves any product as it is when added to it.
    pub fn neutral(self) -> f64 {
        if self.round == Round::Down { 0.0 } else { -0.0 }
    }

    /// A narrower quotient or root is exact or far from any boundary, so `f64` can stand for it.
    pub fn quotient(self, a: f64, b: f64) -> f64 {
        if self.format == F64 && self.round != Round::Nearest {
            native(soft(a).div_r(soft(b), direction(self.round)).value)
        } else {
            a / b
        }
    }

    pub fn root(self, a: f64) -> f64 {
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

/// The lesser or greater of two, ignoring a NaN, with -0 below +0.
pub(crate) fn extremum(is_min: bool, a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_lt() == is_min { a } else { b }
}

pub(crate) fn integer_to_double(value: i128, round: Round) -> f64 {
    match round {
        Round::Nearest => value as f64,
        round => native(Double::from_i128_r(value, direction(round)).value),
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn native(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

fn direction(round: Round) -> rustc_apfloat::Round {
    match round {
        Round::Nearest => rustc_apfloat::Round::NearestTiesToEven,
        Round::NearestAway => rustc_apfloat::Round::NearestTiesToAway,
        Round::Zero => rustc_apfloat::Round::TowardZero,
        Round::Down => rustc_apfloat::Round::TowardNegative,
        Round::Up => rustc_apfloat::Round::TowardPositive,
    }
}
