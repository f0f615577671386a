//! Typed GPU memory: buffers, and views of them.
//!
//! A [`Buffer`]'s second type parameter says where its memory comes from. Every kind can be viewed,
//! copied and passed to kernels, and every kind is ordered and freed in the same way.

pub(crate) mod allocation;
mod buffer;
mod growable;
mod host;
mod ipc;
pub(crate) mod loan;
mod registered;
mod reservation;
mod tensor;
mod view;

pub use buffer::Buffer;
pub(crate) use host::processor;
pub use host::{Advice, HostMut, HostRef, HostVisible};
pub use ipc::{IpcEvent, IpcMemory};
pub use registered::ReadOnly;
pub use tensor::{AsView, AsViewMut};
pub(crate) use view::Region;
pub use view::{View, ViewMut};

pub use crate::context::Usage;
use crate::{Error, Result};

/// GPU memory that is allocated and freed in stream order. The usual kind.
#[derive(Debug)]
pub enum Ordinary {}

/// GPU memory from outside the pool, which can be shared with other processes. It takes a multiple
/// of 2 MiB.
#[derive(Debug)]
pub enum Plain {}

/// Page-locked host memory. Copies to and from it overlap with other work, and kernels can reach it.
#[derive(Debug)]
pub enum Pinned {}

/// Memory that the driver moves between host and GPU as it is used.
#[derive(Debug)]
pub enum Managed {}

/// GPU memory that can grow without moving.
#[derive(Debug)]
pub enum Growable {}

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
