//! The GPU's own approximations, for `f32`. Each is one to five instructions, and is right to about six digits.
//!
//! Subnormal numbers count as zero. On the CPU these are the accurate functions, so the last bits differ.
//!
//! ```
//! use cuvise_device::fast;
//!
//! fn sigmoid(x: f32) -> f32 {
//!     fast::recip(1.0 + fast::exp(-x))
//! }
//!
//! assert_eq!(sigmoid(0.0), 0.5);
//! ```

use core::f32::consts::{LN_2, LOG2_E};

macro_rules! approximations {
    ($($(#[$meta:meta])* $name:ident($x:ident) = $opcode:literal or $cpu:expr;)*) => {$(
        $(#[$meta])*
        #[inline(always)]
        pub fn $name($x: f32) -> f32 {
            ptx_or!($cpu; $opcode ".approx.ftz.f32 #0, #1;" ($x: f32) -> f32)
        }
    )*};
}

approximations! {
    /// `1 / x`
    recip(x) = "rcp" or x.recip();
    /// The square root.
    sqrt(x) = "sqrt" or libm::sqrtf(x);
    /// `1 / sqrt(x)`
    rsqrt(x) = "rsqrt" or libm::sqrtf(x).recip();
    /// 2 to the power of `x`.
    exp2(x) = "ex2" or libm::exp2f(x);
    /// The logarithm to base 2. Near 1, six decimal places are right, which is fewer digits.
    log2(x) = "lg2" or libm::log2f(x);
    /// The sine. Between -π and π, six decimal places are right, and further out fewer are.
    #[doc(alias = "__sinf")]
    sin(x) = "sin" or libm::sinf(x);
    /// The cosine, likewise.
    #[doc(alias = "__cosf")]
    cos(x) = "cos" or libm::cosf(x);
}

/// `x / y`, as a product with the reciprocal.
#[doc(alias = "__fdividef")]
#[inline(always)]
pub fn div(x: f32, y: f32) -> f32 {
    x * recip(y)
}

/// `e` to the power of `x`. The error grows with `x`.
#[doc(alias = "__expf")]
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// The natural logarithm.
#[doc(alias = "__logf")]
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    log2(x) * LN_2
}

/// `x` to the power of `y`, for a positive `x`.
#[doc(alias = "__powf")]
#[inline(always)]
pub fn powf(x: f32, y: f32) -> f32 {
    exp2(y * log2(x))
}

/// The hyperbolic tangent, to six decimal places.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    1.0 - 2.0 * recip(1.0 + exp2(x * (2.0 * LOG2_E)))
}
