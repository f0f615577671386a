//! The kinds of memory, which are the second type parameter of a buffer.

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

/// The kinds of memory that the host can borrow: [`Pinned`] and [`Managed`].
pub trait HostVisible: sealed::Sealed {}
impl HostVisible for Pinned {}
impl HostVisible for Managed {}

mod sealed {
    pub trait Sealed {
        const IS_MANAGED: bool;
    }
    impl Sealed for super::Pinned {
        const IS_MANAGED: bool = false;
    }
    impl Sealed for super::Managed {
        const IS_MANAGED: bool = true;
    }
}
