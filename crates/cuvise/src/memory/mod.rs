//! Typed GPU memory: buffers, and views of them.
//!
//! A [`Buffer`]'s second type parameter says where its memory comes from. Every kind can be viewed,
//! copied and passed to kernels, and every kind is ordered and freed in the same way.

pub(crate) mod allocation;
mod buffer;
mod growable;
mod host;
mod ipc;
mod kind;
pub(crate) mod loan;
mod registered;
mod reservation;
mod span;
mod tensor;
mod view;

pub use buffer::Buffer;
pub(crate) use host::processor;
pub use host::{Advice, HostMut, HostRef};
pub use ipc::{IpcEvent, IpcMemory};
pub use kind::{Growable, HostVisible, Managed, Ordinary, Pinned, Plain};
pub use registered::ReadOnly;
pub(crate) use span::Span;
pub use tensor::{AsView, AsViewMut};
pub(crate) use view::Region;
pub use view::{View, ViewMut};

pub use crate::context::Usage;
use crate::{Error, Result};

/// The size of `len` elements, if a slice could be that long.
#[inline]
pub(crate) fn byte_size<T>(len: usize) -> Result<usize> {
    #[cold]
    fn overflow(len: usize, each: usize) -> Error {
        Error::argument(
            format!("{len} elements of {each} bytes overflow the address space"),
            "ask for fewer",
        )
    }
    const { assert!(align_of::<T>() <= 256, "GPU memory is aligned to 256 bytes") };
    let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| overflow(len, size_of::<T>()))
}
