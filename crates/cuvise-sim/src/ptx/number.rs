//! PTX's types, and floating-point formats with every rounding mode.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Round {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Format {
    exponent: u32,
    mantissa: u32,
}

pub(super) const F16: Format = Format { exponent: 5, mantissa: 10 };
pub(super) const BF16: Format = Format { exponent: 8, mantissa: 7 };
pub(super) const TF32: Format = Format { exponent: 8, mantissa: 10 };
pub(super) const F32: Format = Format { exponent: 8, mantissa: 23 };
pub(super) const F64: Format = Format { exponent: 11, mantissa: 52 };
const E5M2: Format = Format { exponent: 5, mantissa: 2 };
/// It has no infinity, and one NaN of each sign.
const E4M3: Format = Format { exponent: 4, mantissa: 3 };

impl Format {
    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.mantissa)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    fn largest(self) -> u64 {
        if self == E4M3 {
            self.nan() - 1
        } else {
            (((1 << self.exponent) - 1) << self.mantissa) - 1
        }
    }

    /// Turns a subnormal into a zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.nan() < 1 << self.mantissa { bits & self.sign() } else { bits }
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            F32 => return f32::from_bits(bits as u32).into(),
            F64 => return f64::from_bits(bits),
            _ => {}
        }
        let magnitude = bits & self.nan();
        let (exponent, fraction) =
            ((magnitude >> self.mantissa) as i32, magnitude & ((1 << self.mantissa) - 1));
        let value = if magnitude > self.largest() {
            if fraction == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let significand = fraction | u64::from(exponent > 0) << self.mantissa;
            libm::ldexp(significand as f64, exponent.max(1) - self.bias() - self.mantissa as i32)
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// Rounds `value` to this format. With `finite`, an overflow gives the largest number.
    #[inline]
    pub fn encode(self, value: f64, round: Round, finite: bool) -> u64 {
        match (self, round, finite) {
            (F64, ..) => return value.to_bits(),
            _ if value.is_nan() => return self.nan(),
            (F32, Round::Nearest, false) => return (value as f32).to_bits().into(),
            _ => {}
        }
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let exponent = libm::ilogb(value).clamp(1 - self.bias(), self.bias() + 2);
        let steps = to_integer(libm::ldexp(value, self.mantissa as i32 - exponent), round).abs();
        let magnitude =
            (((exponent + self.bias() - 1) as u64) << self.mantissa).saturating_add(steps as u64);
        if magnitude <= self.largest() {
            return sign | magnitude;
        }
        let is_inward =
            round == Round::Zero || round == if sign == 0 { Round::Down } else { Round::Up };
        sign | (self.largest() + u64::from(!(finite || is_inward && value.is_finite())))
    }
}

pub(super) fn to_integer(value: f64, round: Round) -> f64 {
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
pub(super) fn to_odd(value: f64, error: f64) -> f64 {
    match error {
        _ if value.to_bits() & 1 == 1 || !value.is_finite() => value,
        _ if error > 0.0 => value.next_up(),
        _ if error < 0.0 => value.next_down(),
        _ => value,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Unsigned,
    Signed,
    Float(Format),
}

/// A type: `count` elements of `bits` each, packed in one register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ty {
    pub class: Class,
    pub bits: u32,
    pub count: u32,
}

pub(super) const U32: Ty = Ty { class: Class::Unsigned, bits: 32, count: 1 };
pub(super) const U64: Ty = Ty { bits: 64, ..U32 };
pub(super) const PRED: Ty = Ty { bits: 1, ..U32 };

impl Ty {
    pub fn parse(name: &str) -> Option<Self> {
        let (name, count) = match name.rsplit_once('x') {
            Some((name, "2")) => (name, 2),
            Some((name, "4")) => (name, 4),
            _ => (name, 1),
        };
        let (class, bits) = match name {
            "pred" => return Some(PRED),
            "f16" => (Class::Float(F16), 16),
            "bf16" => (Class::Float(BF16), 16),
            "tf32" => (Class::Float(TF32), 32),
            "f32" => (Class::Float(F32), 32),
            "f64" => (Class::Float(F64), 64),
            "e4m3" => (Class::Float(E4M3), 8),
            "e5m2" => (Class::Float(E5M2), 8),
            _ => match name.split_at_checked(1)? {
                (
                    letter @ ("b" | "u" | "s"),
                    bits @ ("2" | "4" | "8" | "16" | "32" | "64" | "128"),
                ) => (
                    if letter == "s" { Class::Signed } else { Class::Unsigned },
                    bits.parse().ok()?,
                ),
                _ => return None,
            },
        };
        Some(Self { class, bits, count })
    }

    pub fn format(self) -> Option<Format> {
        if let Class::Float(format) = self.class { Some(format) } else { None }
    }

    pub fn bytes(self) -> usize {
        (self.bits * self.count).div_ceil(8) as usize
    }

    pub fn with_bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits.min(64))
    }

    /// The integer in the low bits of a register.
    #[inline]
    pub fn int(self, register: u64) -> i128 {
        let spare = 64 - self.bits.min(64);
        if self.class == Class::Signed {
            ((register << spare) as i64 >> spare).into()
        } else {
            (register & self.mask()).into()
        }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let max = i128::from(self.mask() >> u32::from(self.class == Class::Signed));
        value.clamp(if self.class == Class::Signed { -max - 1 } else { 0 }, max) as u64
    }

    /// Applies `f` to each packed element.
    #[inline]
    pub fn each<const N: usize>(self, inputs: [u64; N], f: impl Fn([u64; N]) -> u64) -> u64 {
        let element = |index| {
            (f(inputs.map(|input| input >> (index * self.bits) & self.mask())) & self.mask())
                << (index * self.bits)
        };
        (0..self.count).map(element).fold(0, |packed, element| packed | element)
    }
}
