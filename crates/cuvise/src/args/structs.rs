//! Structs that are put together from arguments.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use smallvec::{SmallVec, smallvec};

use super::sealed::{self, Members};
use super::{Arg, Class, Value};

/// A struct that is passed by value, as a tuple of its fields. Each may be any [`Arg`], so a pointer is
/// given as a buffer or a view, and is checked and ordered like one that is an argument itself.
///
/// The fields are laid out as in C. A struct inside it is another `Struct`. For a field that C aligns
/// more than Rust does, such as a `float4`, use [`ByValue`](crate::ByValue) of a `#[repr(align)]` type.
///
/// ```
/// use cuvise::{Launch, Struct};
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// # let ptx = ".version 7.0 .target sm_70 .address_size 64
/// #     .visible .entry scale(.param .align 8 .b8 job[24]) { .reg .b64 x, y; .reg .f32 a, v;
/// #     ld.param.u64 x, [job]; ld.param.u64 y, [job+8]; ld.param.f32 a, [job+16];
/// #     ld.f32 v, [x]; mul.f32 v, v, a; st.f32 [y], v; }";
/// // struct Job { const float* x; float* y; float factor; };
/// // scale(Job job)
/// let scale = context.library(ptx)?.checked("scale")?;
/// let x = stream.to_device(&[4.0f32])?;
/// let mut y = stream.zeroed::<f32>(1)?;
/// stream.run(&scale, Launch::new(1, 1), (Struct((&x, &mut y, 0.5f32)),))?;
/// assert_eq!(stream.to_host(&y)?, [2.0]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Struct<T>(pub T);

/// A struct's bytes, with the fields that they were copied from.
// It is `pub` because the sealed traits of arguments mention it. Programs cannot name it.
#[allow(missing_debug_implementations)]
pub struct Packed<T> {
    bytes: SmallVec<[MaybeUninit<u128>; 4]>,
    fields: T,
}

/// Places one field after another.
#[derive(Clone, Copy)]
struct Offsets {
    end: u32,
    alignment: u32,
}

impl Offsets {
    const EMPTY: Self = Self { end: 0, alignment: 1 };

    /// Gives the offset of the next field.
    const fn place<V: Value>(&mut self) -> usize {
        let offset = self.end.next_multiple_of(V::ALIGNMENT);
        self.end = offset + V::SIZE;
        if V::ALIGNMENT > self.alignment {
            self.alignment = V::ALIGNMENT;
        }
        offset as usize
    }
}

macro_rules! structs {
    () => {};
    ($first:ident $($rest:ident)*) => {
        structs!(@of $first $($rest)*);
        structs!($($rest)*);
    };
    (@of $($name:ident)*) => {
        impl<$($name: Arg),*> sealed::Arg for Struct<($($name,)*)> {
            type Value = Packed<($($name::Value,)*)>;

            #[allow(non_snake_case)]
            fn into_value(self) -> Self::Value {
                let fields = sealed::Args::into_values(self.0);
                let ($($name,)*) = &fields;
                let cells = Self::Value::SIZE.div_ceil(16) as usize;
                let mut bytes: SmallVec<[_; 4]> = smallvec![MaybeUninit::zeroed(); cells];
                let mut layout = Offsets::EMPTY;
                // SAFETY: each field is read for its own size, and the cells hold them all.
                $(unsafe { copy($name, bytes.as_mut_ptr().cast(), &mut layout) };)*
                Packed { bytes, fields }
            }
        }

        impl<$($name: Value),*> Packed<($($name,)*)> {
            const LAYOUT: Offsets = {
                let mut layout = Offsets::EMPTY;
                $(layout.place::<$name>();)*
                layout
            };
        }

        impl<$($name: Value),*> Value for Packed<($($name,)*)> {
            const SIZE: u32 = Self::LAYOUT.end.next_multiple_of(Self::ALIGNMENT);
            const ALIGNMENT: u32 = Self::LAYOUT.alignment;
            const CLASS: Class = Class::Struct;

            fn value(&self) -> *const c_void {
                self.bytes.as_ptr().cast()
            }

            #[allow(non_snake_case)]
            fn list_members<'a>(&self, offset: usize, members: &mut Members<'a>)
            where
                Self: 'a,
            {
                let ($($name,)*) = &self.fields;
                let mut layout = Offsets::EMPTY;
                $(members.add($name, offset + layout.place::<$name>());)*
            }
        }
    };
}

structs!(A B C D E F G H I J K L M N O P Q R S T U V W X);

/// # Safety
///
/// The bytes at `start` must have room for `field` in its place.
unsafe fn copy<V: Value>(field: &V, start: *mut MaybeUninit<u8>, layout: &mut Offsets) {
    // SAFETY: the caller's promise, and a value has its type's size.
    unsafe {
        start
            .add(layout.place::<V>())
            .copy_from_nonoverlapping(field.value().cast(), V::SIZE as usize)
    }
}
