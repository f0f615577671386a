//! The kinds of memory, which are the second type parameter of a buffer.

/// GPU memory that is allocated and freed in stream order. The usual kind.
///
/// ```
/// use cuvise::Buffer;
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let buffer: Buffer<f32> = stream.zeroed(4)?; // `Ordinary` is the default
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub enum Ordinary {}

/// GPU memory from outside the pool, which can be shared with other processes. It takes a multiple
/// of 2 MiB.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let buffer = stream.plain::<f32>(1024)?;
/// let message = buffer.share()?.to_bytes(); // for the other process
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub enum Plain {}

/// Page-locked host memory. Copies to and from it overlap with other work, and kernels can reach it.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let mut staged = context.pinned::<u8>(3)?;
/// staged.write()?.copy_from_slice(b"abc");
/// let mut on_gpu = stream.zeroed(3)?;
/// stream.copy(&staged, &mut on_gpu)?; // returns at once
/// assert_eq!(stream.to_host(&on_gpu)?, b"abc");
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub enum Pinned {}

/// Memory that the driver moves between host and GPU as it is used.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let mut shared = stream.managed::<u32>(2)?;
/// stream.fill(&mut shared, 7)?;
/// assert_eq!(*shared.read()?, [7, 7]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub enum Managed {}

/// GPU memory that can grow without moving.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let mut cache = context.growable::<f32>(1 << 20)?;
/// let address = cache.address();
/// stream.grow(&mut cache, 1000)?;
/// assert_eq!(cache.len(), 1000);
/// assert_eq!(cache.address(), address);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub enum Growable {}

/// The kinds of memory that the host can borrow: [`Pinned`] and [`Managed`].
///
/// ```
/// use cuvise::memory::HostVisible;
/// use cuvise::{Buffer, Result};
///
/// fn total(numbers: &Buffer<u32, impl HostVisible>) -> Result<u32> {
///     Ok(numbers.read()?.iter().sum())
/// }
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// assert_eq!(total(&context.register(vec![1, 2, 3])?)?, 6);
/// # Ok::<(), cuvise::Error>(())
/// ```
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
