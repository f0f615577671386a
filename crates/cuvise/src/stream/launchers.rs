//! The parts of `Embed`'s launchers that need `unsafe`.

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
