//! Binary floating-point formats, with every rounding mode.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Round {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// What a format does with its largest exponent.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Top {
    InfinityAndNan,
    /// Numbers, but for one NaN of each sign.
    OneNan,
    Numbers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    exponent: u32,
    mantissa: u32,
    top: Top,
}

pub(crate) const F16: Format = Format::new(5, 10, Top::InfinityAndNan);
pub(super) const BF16: Format = Format::new(8, 7, Top::InfinityAndNan);
/// Its 19 bits, which a register holds in its upper end.
pub(crate) const TF32: Format = Format::new(8, 10, Top::InfinityAndNan);
pub(crate) const F32: Format = Format::new(8, 23, Top::InfinityAndNan);
pub(crate) const F64: Format = Format::new(11, 52, Top::InfinityAndNan);
pub(super) const E5M2: Format = Format::new(5, 2, Top::InfinityAndNan);
pub(super) const E4M3: Format = Format::new(4, 3, Top::OneNan);
pub(super) const E3M2: Format = Format::new(3, 2, Top::Numbers);
pub(super) const E2M3: Format = Format::new(2, 3, Top::Numbers);
pub(super) const E2M1: Format = Format::new(2, 1, Top::Numbers);
/// A power of two, for scaling. It has no sign and no zero.
pub(super) const UE8M0: Format = Format::new(8, 0, Top::OneNan);

/// Two to the power `exponent`, which is that of a normal `f64`.
#[inline]
fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    const fn new(exponent: u32, mantissa: u32, top: Top) -> Self {
        Self { exponent, mantissa, top }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.mantissa)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    /// The NaN that instructions give. A format with none gets its largest number.
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    fn largest(self) -> u64 {
        match self.top {
            Top::InfinityAndNan => (((1 << self.exponent) - 1) << self.mantissa) - 1,
            Top::OneNan => self.nan() - 1,
            Top::Numbers => self.nan(),
        }
    }

    /// Turns a subnormal into a zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.nan() < 1 << self.mantissa { bits & self.sign() } else { bits }
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & self.nan();
        match self {
            F32 => return f32::from_bits(bits as u32).into(),
            F64 => return f64::from_bits(bits),
            UE8M0 if magnitude == self.nan() => return f64::NAN,
            UE8M0 => return power(magnitude as i32 - self.bias()),
            _ => {}
        }
        let exponent = (magnitude >> self.mantissa) as i32;
        let fraction = magnitude & ((1 << self.mantissa) - 1);
        let value = if magnitude <= self.largest() {
            let significand = fraction | u64::from(exponent > 0) << self.mantissa;
            significand as f64 * power(exponent.max(1) - self.bias() - self.mantissa as i32)
        } else if fraction == 0 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// Rounds `value` to this format. With `is_finite`, an overflow gives the largest number.
    #[inline]
    pub fn encode(self, value: f64, round: Round, is_finite: bool) -> u64 {
        match (self, round, is_finite) {
            (F64, ..) => return value.to_bits(),
            _ if value.is_nan() => return self.nan(),
            (F32, Round::Nearest, false) => return (value as f32).to_bits().into(),
            (UE8M0, ..) => return self.encode_scale(value.abs(), round, is_finite),
            _ => {}
        }
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let exponent = exponent_of(value).clamp(1 - self.bias(), self.bias() + 2);
        let steps = to_integer(value * power(self.mantissa as i32 - exponent), round).abs();
        let below = ((exponent + self.bias() - 1) as u64) << self.mantissa;
        let magnitude = below.saturating_add(steps as u64);
        if magnitude <= self.largest() {
            return sign | magnitude;
        }
        let inward = if sign == 0 { Round::Down } else { Round::Up };
        let is_inward = value.is_finite() && (round == Round::Zero || round == inward);
        let saturates = is_finite || is_inward || self.top == Top::Numbers;
        sign | (self.largest() + u64::from(!saturates))
    }

    fn encode_scale(self, magnitude: f64, round: Round, is_finite: bool) -> u64 {
        let exponent = exponent_of(magnitude).clamp(-self.bias(), self.bias() + 1);
        let goes_up = round == Round::Up && magnitude > power(exponent);
        let biased = (exponent + self.bias()) as u64 + u64::from(goes_up);
        biased.min(if is_finite { self.largest() } else { self.nan() })
    }
}

/// The exponent of a normal number. Zero has a smaller one than all of those, and infinity a larger.
fn exponent_of(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

#[inline]
pub(crate) fn to_integer(value: f64, round: Round) -> f64 {
    match round {
        Round::Nearest => value.round_ties_even(),
        Round::NearestAway => value.round(),
        Round::Zero => value.trunc(),
        Round::Down => value.floor(),
        Round::Up => value.ceil(),
    }
}

/// Given a rounded `value` and the sign of its error, the neighbour of the exact result whose last
/// bit is odd. Rounding that to a narrower format, in any mode, is rounding the exact result.
pub(crate) fn to_odd(value: f64, error: f64) -> f64 {
    match error {
        _ if value.to_bits() & 1 == 1 || !value.is_finite() => value,
        _ if error > 0.0 => value.next_up(),
        _ if error < 0.0 => value.next_down(),
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_of_a_narrow_format_survives_a_round_trip() {
        for format in [F16, BF16, E5M2, E4M3, E3M2, E2M3, E2M1] {
            for bits in (0..2 * format.sign()).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits), Round::Nearest, false), bits);
            }
        }
    }

    #[test]
    fn small_formats_have_their_published_ranges() {
        let largest = |format: Format| format.decode(format.encode(1e9, Round::Nearest, true));
        assert_eq!([E5M2, E4M3, E3M2, E2M3, E2M1].map(largest), [57344.0, 448.0, 28.0, 7.5, 6.0]);
        let four_bits: Vec<_> = (0..8).map(|bits| E2M1.decode(bits)).collect();
        assert_eq!(four_bits, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
        assert_eq!(E2M1.encode(f64::NAN, Round::Nearest, true), 7);
    }

    #[test]
    fn a_scale_is_the_power_of_two_on_the_side_that_is_asked_for() {
        let both = |value| [Round::Zero, Round::Up].map(|round| UE8M0.encode(value, round, true));
        assert_eq!([1.0, 3.0, 0.0].map(both), [[127, 127], [128, 129], [0, 0]]);
        assert_eq!(both(f64::INFINITY), [254, 254]);
        assert_eq!(UE8M0.encode(f32::MAX.into(), Round::Up, false), 255);
        assert_eq!(UE8M0.decode(0), 2_f64.powi(-127));
    }
}
