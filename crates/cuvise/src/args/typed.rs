//! What the launchers that `Embed` writes are made of.

use crate::{Arg, AsView, AsViewMut, Buffer, View, ViewMut};

/// An argument for a `const T*`: a shared buffer, view or [`AsView`] of `T`, or an `Option` of one for
/// null.
///
/// The launchers that `Embed` writes are made with it, and so can be one of your own:
///
/// ```
/// use cuvise::{ArgMut, ArgRef, CheckedKernel, Launch, Result, Stream};
///
/// fn add(
///     stream: &Stream,
///     saxpy: &CheckedKernel,
///     x: impl ArgRef<f32>,
///     y: impl ArgMut<f32>,
///     n: u32,
/// ) -> Result<()> {
///     stream.run(saxpy, Launch::linear(n as usize), (1.0f32, x, y, n))
/// }
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
/// let x = stream.filled(4, 1.0)?;
/// let mut y = stream.filled(2, 5.0)?;
/// add(&stream, &saxpy, x.slice(2..)?, &mut y, 2)?;
/// assert_eq!(stream.to_host(&y)?, [6.0, 6.0]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "the kernel takes a `const {T}*` here, and `{Self}` is not one",
    note = "pass `&Buffer<{T}>` or `View<{T}>`, and check the order of the arguments"
)]
pub trait ArgRef<T>: Arg {}

/// An argument for a `T*`: a mutable buffer, view or [`AsViewMut`] of `T`, or an `Option` of one for
/// null.
///
/// ```
/// fn output(_: impl cuvise::ArgMut<f32>) {}
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let mut y = stream.zeroed::<f32>(4)?;
/// output(&mut y);
/// output(y.slice_mut(..2)?);
/// # Ok::<(), cuvise::Error>(())
/// ```
///
/// A shared buffer does not compile in its place:
///
/// ```compile_fail
/// # fn output(_: impl cuvise::ArgMut<f32>) {}
/// fn mistake(y: &cuvise::Buffer<f32>) {
///     output(y);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "the kernel takes a mutable `{T}*` here, and `{Self}` is not one",
    note = "pass `&mut Buffer<{T}>` or `ViewMut<{T}>`, and check the order of the arguments"
)]
pub trait ArgMut<T>: Arg {}

macro_rules! pointers {
    ($name:ident: $([$($generics:tt)*] $ty:ty,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $name<T> for $ty {}
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $name<T> for Option<$ty> {}
    )*};
}

pointers! { ArgRef: [T, K] &Buffer<T, K>, [T] View<'_, T>, [T] &View<'_, T>, [T] &ViewMut<'_, T>, }
pointers! { ArgMut: [T, K] &mut Buffer<T, K>, [T] ViewMut<'_, T>, [T] &mut ViewMut<'_, T>, }
pointers! { ArgRef: [T, V: AsView<Element = T> + ?Sized] &V, }
pointers! { ArgMut: [T, V: AsViewMut<Element = T> + ?Sized] &mut V, }

/// Declares a launcher's `launch`. As this is another crate's macro, a program that forbids
/// `unsafe` can include launchers, and only a call of `launch` counts against it.
#[doc(hidden)]
#[macro_export]
macro_rules! unchecked_launch {
    ([$($generics:tt)*] ($($parameters:tt)*) ($($arguments:tt)*)) => {
        /// Queues it with no checks.
        ///
        /// # Errors
        ///
        /// Those of `unchecked` and of `Stream::launch`.
        ///
        /// # Safety
        ///
        /// As for `Stream::launch`.
        #[inline]
        pub unsafe fn launch<$($generics)*>(
            &self,
            stream: &$crate::Stream,
            launch: $crate::Launch,
            $($parameters)*
        ) -> $crate::Result<()> {
            let kernel = self.unchecked()?;
            let args = Self::args($($arguments)*);
            // SAFETY: the contract is the caller's.
            unsafe { stream.launch(kernel, launch, args) }
        }
    };
}

/// Declares the Rust type of a C++ struct, from its alignment, its size and the offset of each field.
/// It compiles only if Rust lays it out in just that way, with no padding but what the fields spell out.
#[doc(hidden)]
#[macro_export]
macro_rules! plain_struct {
    ($doc:literal $name:ident, $repr:ident($alignment:tt), $size:tt, $($offset:literal $field:ident: $ty:ty,)*) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(C, $repr($alignment))]
        pub struct $name {
            $(#[doc = ::core::concat!("At byte ", $offset, ".")] pub $field: $ty,)*
        }

        const _: () = {
            use ::core::mem::{align_of, offset_of, size_of};
            ::core::assert!(size_of::<$name>() == $size && align_of::<$name>() == $alignment);
            ::core::assert!(size_of::<$name>() == 0 $(+ size_of::<$ty>())*);
            $(::core::assert!(offset_of!($name, $field) == $offset);)*
        };

        // SAFETY: each field may be zero.
        unsafe impl $crate::bytemuck::Zeroable for $name where $($ty: $crate::Pod,)* {}
        // SAFETY: each field is `Pod`, and their sizes add up to the struct's.
        unsafe impl $crate::Pod for $name where $($ty: $crate::Pod,)* {}

        impl ::core::default::Default for $name {
            fn default() -> Self {
                $crate::bytemuck::Zeroable::zeroed()
            }
        }
    };
}
