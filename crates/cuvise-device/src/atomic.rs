//! Updates that many threads can make to one element.

use crate::Cells;

/// An element that has the atomic methods of [`Cells`]: a float or an integer of 32 or 64 bits.
///
/// ```
/// use cuvise_device::{Atomic, Cells};
///
/// fn widen<T: Atomic>(range: &Cells<T>, value: T) {
///     range.fetch_min(0, value);
///     range.fetch_max(1, value);
/// }
/// ```
pub trait Atomic: sealed::Number {}

/// An integer among those, which has the methods for bits too.
///
/// ```
/// use cuvise_device::{AtomicBits, Cells};
///
/// fn mark<T: AtomicBits>(flags: &Cells<T>, bits: T) {
///     flags.fetch_or(0, bits);
/// }
/// ```
pub trait AtomicBits: Atomic + sealed::Integer {}

mod sealed {
    /// Each function needs an address that is aligned, and in global or shared memory.
    #[allow(clippy::missing_safety_doc)]
    pub trait Number: crate::Pod {
        unsafe fn load(at: *mut Self) -> Self;
        unsafe fn store(at: *mut Self, value: Self);
        unsafe fn swap(at: *mut Self, value: Self) -> Self;
        unsafe fn compare_and_swap(at: *mut Self, expected: Self, value: Self) -> Self;
        unsafe fn add(at: *mut Self, value: Self) -> Self;
        unsafe fn min(at: *mut Self, value: Self) -> Self;
        unsafe fn max(at: *mut Self, value: Self) -> Self;
        fn has_bits_of(self, other: Self) -> bool;
    }

    /// The same goes for these.
    #[allow(clippy::missing_safety_doc)]
    pub trait Integer: Sized {
        unsafe fn and(at: *mut Self, value: Self) -> Self;
        unsafe fn or(at: *mut Self, value: Self) -> Self;
        unsafe fn xor(at: *mut Self, value: Self) -> Self;
    }
}

/// Declares a function of a sealed trait that is one `atom`.
macro_rules! atom {
    ($name:ident: $ty:ty, $($suffixes:literal)+) => {
        #[inline(always)]
        unsafe fn $name(at: *mut $ty, value: $ty) -> $ty {
            let value = bytemuck::cast(value);
            // SAFETY: the caller's promise.
            bytemuck::cast(unsafe {
                ptx!("atom." $($suffixes)+ " #0, [#1], #2;" (at: *mut $ty, value: Bits) -> Bits)
            })
        }
    };
}

/// The same for one that no `atom` does to a float.
macro_rules! retried {
    ($name:ident: $ty:ty) => {
        #[inline(always)]
        unsafe fn $name(at: *mut $ty, value: $ty) -> $ty {
            // SAFETY: the caller's promise.
            unsafe { update(at, |old| old.$name(value)) }
        }
    };
}

macro_rules! number {
    ($ty:ty, $bits:ty, $width:literal, $($others:tt)*) => {
        type Bits = $bits;

        impl Atomic for $ty {}

        impl sealed::Number for $ty {
            #[inline(always)]
            unsafe fn load(at: *mut $ty) -> $ty {
                // SAFETY: the caller's promise.
                bytemuck::cast(unsafe {
                    ptx!("ld.relaxed.gpu.b" $width " #0, [#1];" (at: *mut $ty) -> Bits)
                })
            }

            #[inline(always)]
            unsafe fn store(at: *mut $ty, value: $ty) {
                let value = bytemuck::cast(value);
                // SAFETY: the caller's promise.
                unsafe { ptx!("st.relaxed.gpu.b" $width " [#1], #2;" (at: *mut $ty, value: Bits)) }
            }

            #[inline(always)]
            unsafe fn compare_and_swap(at: *mut $ty, expected: $ty, value: $ty) -> $ty {
                let [expected, value] = [expected, value].map(bytemuck::cast);
                // SAFETY: the caller's promise.
                bytemuck::cast(unsafe {
                    ptx!("atom.cas.b" $width " #0, [#1], #2, #3;"
                        (at: *mut $ty, expected: Bits, value: Bits) -> Bits)
                })
            }

            #[inline(always)]
            fn has_bits_of(self, other: $ty) -> bool {
                bytemuck::cast::<_, Bits>(self) == bytemuck::cast(other)
            }

            atom!(swap: $ty, "exch.b" $width);
            $($others)*
        }
    };
}

macro_rules! integers {
    ($($ty:ty: $bits:ty, $sign:literal $width:literal;)*) => {$(
        const _: () = {
            number! { $ty, $bits, $width,
                atom!(add: $ty, "add.u" $width);
                atom!(min: $ty, "min." $sign $width);
                atom!(max: $ty, "max." $sign $width);
            }

            impl AtomicBits for $ty {}

            impl sealed::Integer for $ty {
                atom!(and: $ty, "and.b" $width);
                atom!(or: $ty, "or.b" $width);
                atom!(xor: $ty, "xor.b" $width);
            }
        };
    )*};
}

macro_rules! floats {
    ($($ty:ty: $bits:ty, $width:literal;)*) => {$(
        const _: () = {
            number! { $ty, $bits, $width,
                atom!(add: $ty, "add.f" $width);
                retried!(min: $ty);
                retried!(max: $ty);
            }
        };
    )*};
}

integers! {
    u32: u32, "u" "32";
    i32: u32, "s" "32";
    u64: u64, "u" "64";
    i64: u64, "s" "64";
    usize: u64, "u" "64";
}

floats! {
    f32: u32, "32";
    f64: u64, "64";
}

/// # Safety
///
/// As for the functions of [`sealed::Number`].
#[inline(always)]
unsafe fn update<T: Atomic>(at: *mut T, mut change: impl FnMut(T) -> T) -> T {
    // SAFETY: the caller's promise.
    let mut old = unsafe { T::load(at) };
    loop {
        let new = change(old);
        // SAFETY: the same.
        let seen = unsafe { T::compare_and_swap(at, old, new) };
        if seen.has_bits_of(old) {
            return old;
        }
        old = seen;
    }
}

macro_rules! methods {
    ($($(#[$meta:meta])* $name:ident => $function:ident;)*) => {$(
        $(#[$meta])*
        #[inline(always)]
        #[track_caller]
        pub fn $name(&self, index: usize, value: T) -> T {
            // SAFETY: the element is inside.
            unsafe { T::$function(self.address_of(index), value) }
        }
    )*};
}

/// These are atomic among the threads of one GPU, and order no other access. [`fence`] does that. They are for
/// an output and for shared memory, and not for [cells of a thread's own](Self::from_mut).
///
/// ```
/// use cuvise_device::prelude::*;
///
/// #[kernel]
/// pub fn count(bytes: &[u8], counts: Output<u32>) {
///     for i in grid_stride(bytes.len()) {
///         counts.fetch_add(bytes[i].into(), 1);
///     }
/// }
/// # fn main() {}
/// ```
impl<T: Atomic> Cells<T> {
    methods! {
        /// Adds to an element, and gives what it was. Integers wrap. In an output, an `f32` that is subnormal
        /// counts as zero.
        #[doc(alias = "atomicAdd")]
        fetch_add => add;
        /// Lowers an element to `value` if it is greater, and gives what it was.
        #[doc(alias = "atomicMin")]
        fetch_min => min;
        /// Raises an element to `value` if it is less, and gives what it was.
        #[doc(alias = "atomicMax")]
        fetch_max => max;
        /// Replaces an element, and gives what it was.
        #[doc(alias = "atomicExch")]
        swap => swap;
    }

    /// Replaces an element if it has the bits of `expected`, and gives what it was.
    ///
    /// # Errors
    ///
    /// What it is, if it has other bits.
    #[doc(alias = "atomicCAS")]
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange(&self, index: usize, expected: T, value: T) -> Result<T, T> {
        // SAFETY: the element is inside.
        let old = unsafe { T::compare_and_swap(self.address_of(index), expected, value) };
        if old.has_bits_of(expected) { Ok(old) } else { Err(old) }
    }

    /// Replaces an element by what `change` makes of it, and gives what it was. It calls that again if another
    /// thread comes between.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_update(&self, index: usize, change: impl FnMut(T) -> T) -> T {
        // SAFETY: the element is inside.
        unsafe { update(self.address_of(index), change) }
    }

    /// Reads an element that other threads may be changing.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self, index: usize) -> T {
        // SAFETY: the element is inside.
        unsafe { T::load(self.address_of(index)) }
    }

    /// Writes an element that other threads may be using.
    #[inline(always)]
    #[track_caller]
    pub fn store(&self, index: usize, value: T) {
        // SAFETY: the element is inside.
        unsafe { T::store(self.address_of(index), value) }
    }
}

impl<T: AtomicBits> Cells<T> {
    methods! {
        /// Clears the bits of an element that `value` lacks, and gives what it was.
        #[doc(alias = "atomicAnd")]
        fetch_and => and;
        /// Sets the bits of an element that `value` has, and gives what it was.
        #[doc(alias = "atomicOr")]
        fetch_or => or;
        /// Flips the bits of an element that `value` has, and gives what it was.
        #[doc(alias = "atomicXor")]
        fetch_xor => xor;
    }
}

/// Has all threads of the GPU see this thread's earlier accesses before its later ones. To hand data over, one
/// thread writes it, calls this and sets a flag atomically. The other sees the flag, calls this and reads.
#[doc(alias = "__threadfence")]
#[inline(always)]
pub fn fence() {
    safe_ptx!("membar.gl;"());
}
