//! The types that instructions compute with.

use cuvise_ptx::internal::typed::Type;

use super::format::{BF16, E2M1, E2M3, E3M2, E4M3, E5M2, F16, F32, F64, Format, TF32, UE8M0};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Unsigned,
    Signed,
    Float(Format),
}

/// A type: `count` elements of `bits` each, packed in one register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ty {
    pub class: Class,
    pub bits: u32,
    pub count: u32,
}

pub(crate) const U32: Ty = Ty { class: Class::Unsigned, bits: 32, count: 1 };
pub(crate) const U64: Ty = Ty { bits: 64, ..U32 };
pub(crate) const PRED: Ty = Ty { bits: 1, ..U32 };

impl Ty {
    /// `None` for a type that the simulator cannot compute with.
    pub fn of(ty: Type) -> Option<Self> {
        use Type::*;
        if let Some(half) = ty.half() {
            return Some(Self { count: 2, ..Self::of(half)? });
        }
        let class = match ty {
            U8x4 => return Some(Self { class: Class::Unsigned, bits: 8, count: 4 }),
            S8x4 => return Some(Self { class: Class::Signed, bits: 8, count: 4 }),
            Pred | B1 | B2 | B4 | B8 | B16 | B32 | B64 | B128 => Class::Unsigned,
            U2 | U4 | U8 | U16 | U32 | U64 => Class::Unsigned,
            S2 | S4 | S8 | S16 | S32 | S64 => Class::Signed,
            _ => Class::Float(format_of(ty)?),
        };
        Some(Self { class, bits: ty.bits(), count: 1 })
    }

    pub const fn float(format: Format, bits: u32) -> Self {
        Self { class: Class::Float(format), bits, count: 1 }
    }

    pub fn format(self) -> Option<Format> {
        if let Class::Float(format) = self.class { Some(format) } else { None }
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    /// Whether it is one `f32`.
    pub fn is_single(self) -> bool {
        self == Self::float(F32, 32)
    }

    pub fn bytes(self) -> usize {
        (self.bits * self.count).div_ceil(8) as usize
    }

    pub fn with_bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// The bits of one element.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits.min(64))
    }

    /// What widens the integer in the low bits of a register to all 64. It has no branch.
    pub fn extension(self) -> impl Fn(u64) -> u64 + Copy + Send + Sync + use<> {
        let mask = self.mask();
        let sign = if self.is_signed() { mask / 2 + 1 } else { 0 };
        move |register| (register & mask ^ sign).wrapping_sub(sign)
    }

    /// What maps the integers of this type to `i64`s in the same order. It has no branch.
    pub fn rank(self) -> impl Fn(u64) -> i64 + Copy + Send + Sync + use<> {
        let mask = self.mask();
        let flip = if self.is_signed() { mask / 2 + 1 } else { 0 } ^ 1 << 63;
        move |register| (register & mask ^ flip) as i64
    }

    /// The integer in the low bits of a register.
    #[inline]
    pub fn int(self, register: u64) -> i128 {
        let extended = self.extension()(register);
        if self.is_signed() { (extended as i64).into() } else { extended.into() }
    }

    /// The nearest value that this integer type has.
    pub fn clamp(self, value: i128) -> i128 {
        let max = i128::from(self.mask() >> u32::from(self.is_signed()));
        value.clamp(if self.is_signed() { -max - 1 } else { 0 }, max)
    }

    pub fn saturate(self, value: i128) -> u64 {
        self.clamp(value) as u64
    }

    /// Applies `f` to each packed element.
    #[inline]
    pub fn each<const N: usize>(self, inputs: [u64; N], f: impl Fn([u64; N]) -> u64) -> u64 {
        let element = |index: u32| {
            let shift = index * self.bits;
            (f(inputs.map(|input| input >> shift & self.mask())) & self.mask()) << shift
        };
        (0..self.count).map(element).fold(0, |packed, element| packed | element)
    }
}

fn format_of(ty: Type) -> Option<Format> {
    Some(match ty {
        Type::F16 => F16,
        Type::Bf16 => BF16,
        Type::Tf32 => TF32,
        Type::F32 => F32,
        Type::F64 => F64,
        Type::E5m2 => E5M2,
        Type::E4m3 | Type::Ue4m3 => E4M3,
        Type::E3m2 => E3M2,
        Type::E2m3 => E2M3,
        Type::E2m1 => E2M1,
        Type::Ue8m0 => UE8M0,
        _ => return None,
    })
}
