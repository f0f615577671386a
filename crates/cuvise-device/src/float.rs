//! The maths that `core` lacks.

use libm::Libm;

use crate::{f16, single};

/// Calls `$then!` with the functions that come from `libm`, on the GPU as on the CPU.
macro_rules! in_software {
    ($then:ident) => {
        $then! {
            /// The nearest whole number, and away from zero if two are as near.
            round() = round;
            /// The cube root.
            cbrt() = cbrt;
            /// The length of the vector `(self, other)`.
            hypot(other) = hypot;
            /// `self` to the power of `exponent`.
            powf(exponent) = pow;
            /// `exp() - 1`, which is accurate near 0.
            exp_m1() = expm1;
            /// `(1 + self).ln()`, which is accurate near 0.
            ln_1p() = log1p;
            /// The logarithm to base 10.
            log10() = log10;
            /// The arcsine, in radians.
            asin() = asin;
            /// The arccosine.
            acos() = acos;
            /// The arctangent.
            atan() = atan;
            /// The angle of the point `(x, self)`.
            atan2(x) = atan2;
            /// The hyperbolic sine.
            sinh() = sinh;
            /// The hyperbolic cosine.
            cosh() = cosh;
            /// The hyperbolic tangent.
            tanh() = tanh;
            /// The error function.
            erf() = erf;
        }
    };
}

macro_rules! declare {
    ($($(#[$meta:meta])* $name:ident($($other:ident)?) = $function:ident;)*) => {$(
        $(#[$meta])*
        fn $name(self $(, $other: Self)?) -> Self;
    )*};
}

macro_rules! define {
    ($($(#[$meta:meta])* $name:ident($($other:ident)?) = $function:ident;)*) => {$(
        #[inline]
        fn $name(self $(, $other: Self)?) -> Self {
            Libm::<Self>::$function(self $(, $other)?)
        }
    )*};
}

/// The methods that `f32` and `f64` have only with `std`.
///
/// They give the same bits on the GPU and on the CPU, but for those of a NaN. On the CPU, though, `x.sin()` is
/// usually the method of `std`, whose last bit may differ. `Float::sin(x)` is always this one.
///
/// Those from `mul_add` to `rem_euclid` round once, and so have the bits of `std`'s. For an `f32`, `exp`, `exp2`,
/// `ln`, `log2`, `sin` and `cos` are within 2 units of the last place, and `tan` within 4. The other functions are
/// those of the crate `libm`. [`fast`](crate::fast) has the GPU's own approximations.
///
/// ```
/// use cuvise_device::{Float, f16};
///
/// fn norm<T: Float>(x: T, y: T) -> T {
///     x.mul_add(x, y.powi(2)).sqrt()
/// }
///
/// assert_eq!(norm(3.0, 4.0), 5.0);
/// assert_eq!(f32::from_f16(0.1.to_f16()), f16::from_f32(0.1).to_f32());
/// ```
pub trait Float: Copy + sealed::Sealed {
    /// `self * factor + addend`, rounded once. It is one instruction, where `*` and `+` are always two.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The greatest whole number that is not above it.
    fn floor(self) -> Self;
    /// The least whole number that is not below it.
    fn ceil(self) -> Self;
    /// Its whole part.
    fn trunc(self) -> Self;
    /// `self - self.trunc()`
    fn fract(self) -> Self;
    /// The nearest whole number, and the even one if two are as near.
    fn round_ties_even(self) -> Self;
    /// The remainder that is not negative.
    fn rem_euclid(self, divisor: Self) -> Self;
    /// `self` to a whole power, by multiplying.
    fn powi(self, exponent: i32) -> Self;
    /// `e` to this power.
    fn exp(self) -> Self;
    /// 2 to this power.
    fn exp2(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// The logarithm to base 2.
    fn log2(self) -> Self;
    /// The sine, of radians.
    fn sin(self) -> Self;
    /// The cosine.
    fn cos(self) -> Self;
    /// The tangent.
    fn tan(self) -> Self;
    /// The sine and the cosine.
    fn sin_cos(self) -> (Self, Self);
    /// The nearest `f16`. It is one instruction, where the conversions and operators of `f16` itself are dozens.
    fn to_f16(self) -> f16;
    /// The value of an `f16`, likewise.
    fn from_f16(value: f16) -> Self;

    in_software!(declare);
}

mod sealed {
    pub trait Sealed {}
}

/// Declares functions that are one exact instruction on the GPU.
macro_rules! exact {
    ($ty:ty; $($name:ident = $function:ident, $($mnemonic:literal)+;)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            let x = self;
            ptx_or!(Libm::<Self>::$function(x); $($mnemonic)+ " #0, #1;" (x: $ty) -> $ty)
        }
    )*};
}

macro_rules! float {
    ($ty:ty, $name:literal, $narrow:expr, $($own:ident -> $result:ty = $function:expr),*) => {
        impl sealed::Sealed for $ty {}

        impl Float for $ty {
            exact! { $ty;
                sqrt = sqrt, "sqrt.rn" $name;
                floor = floor, "cvt.rmi" $name $name;
                ceil = ceil, "cvt.rpi" $name $name;
                trunc = trunc, "cvt.rzi" $name $name;
                round_ties_even = roundeven, "cvt.rni" $name $name;
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                let x = self;
                ptx_or!(Libm::<Self>::fma(x, factor, addend);
                    "fma.rn" $name " #0, #1, #2, #3;" (x: $ty, factor: $ty, addend: $ty) -> $ty)
            }

            #[inline(always)]
            fn fract(self) -> Self {
                self - Float::trunc(self)
            }

            #[inline(always)]
            fn rem_euclid(self, divisor: Self) -> Self {
                let remainder = self % divisor;
                if remainder < 0.0 { remainder + divisor.abs() } else { remainder }
            }

            #[inline(always)]
            fn powi(self, exponent: i32) -> Self {
                let mut power = 1.0;
                let mut square = self;
                let mut bits = exponent.unsigned_abs();
                while bits != 0 {
                    power *= if bits & 1 == 1 { square } else { 1.0 };
                    square *= square;
                    bits >>= 1;
                }
                if exponent < 0 { power.recip() } else { power }
            }

            #[inline(always)]
            fn to_f16(self) -> f16 {
                let x = self;
                let bits = ptx_or!($narrow(x).to_bits().into();
                    "{ .reg .b16 h; cvt.rn.f16" $name " h, #1; cvt.u32.u16 #0, h; }" (x: $ty) -> u32);
                f16::from_bits(bits as u16)
            }

            #[inline(always)]
            fn from_f16(value: f16) -> Self {
                let bits = value.to_bits().into();
                ptx_or!(value.into();
                    "{ .reg .b16 h; cvt.u16.u32 h, #1; cvt" $name ".f16 #0, h; }" (bits: u32) -> $ty)
            }

            $(
                #[inline]
                fn $own(self) -> $result {
                    $function(self)
                }
            )*

            in_software!(define);
        }
    };
}

float! { f32, ".f32", f16::from_f32,
    exp -> f32 = single::exp,
    exp2 -> f32 = single::exp2,
    ln -> f32 = single::ln,
    log2 -> f32 = single::log2,
    sin -> f32 = single::sin,
    cos -> f32 = single::cos,
    tan -> f32 = single::tan,
    sin_cos -> (f32, f32) = single::sin_cos
}

float! { f64, ".f64", round_once,
    exp -> f64 = libm::exp,
    exp2 -> f64 = libm::exp2,
    ln -> f64 = libm::log,
    log2 -> f64 = libm::log2,
    sin -> f64 = libm::sin,
    cos -> f64 = libm::cos,
    tan -> f64 = libm::tan,
    sin_cos -> (f64, f64) = libm::sincos
}

/// `f16::from_f64` looks at only some of the bits that it drops. Rounding to an odd `f32` first loses nothing
/// that the second rounding needs.
fn round_once(x: f64) -> f16 {
    let nearest = x as f32;
    let error = x.abs() - f64::from(nearest).abs();
    let bits = nearest.to_bits();
    let odd = match error {
        ..0.0 => (bits - 1) | 1,
        _ if error > 0.0 => bits | 1,
        _ => bits,
    };
    f16::from_f32(f32::from_bits(odd))
}
