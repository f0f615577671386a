//! The owner of typed memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::allocation::{Allocation, Memory};
use super::view::Region;
use super::{Ordinary, Plain, View, ViewMut, byte_size};
use crate::order::Sink;
use crate::{Pod, Result, Stream, process};

/// An array that the GPU can use.
///
/// Any stream of its context may use it, from any thread, and those uses happen in program order.
/// Dropping it does not block: the memory is freed after its last use.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().driver()?.device(0)?.primary_context()?.stream()?;
/// let mut numbers = stream.zeroed::<u32>(4)?;
/// stream.fill(numbers.slice_mut(2..)?, 7)?;
/// assert_eq!(stream.to_host(&numbers)?, [0, 0, 7, 7]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct Buffer<T, K = Ordinary> {
    /// `None` for zero bytes.
    pub(crate) allocation: Option<Arc<Allocation>>,
    pub(crate) address: u64,
    pub(crate) len: usize,
    marker: PhantomData<(T, K)>,
}

impl<T, K> Buffer<T, K> {
    /// A buffer of `len` elements, with memory from `allocate` unless they take no bytes.
    #[inline]
    pub(crate) fn new(
        len: usize,
        allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
    ) -> Result<Self> {
        let allocation = match byte_size::<T>(len)? {
            0 => None,
            bytes => Some(allocate(bytes)?),
        };
        let address = allocation.as_ref().map_or(0, |allocation| allocation.address);
        Ok(Self { allocation, address, len, marker: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU's address of the first element, or 0 if the buffer has no bytes.
    #[doc(alias = "CUdeviceptr")]
    pub fn address(&self) -> u64 {
        self.address
    }

    #[inline(always)]
    pub(crate) fn region(&self) -> Region<'_> {
        let bytes = self.len * size_of::<T>();
        Region {
            allocation: self.allocation.as_ref(),
            address: self.address,
            bytes,
            is_whole: true,
        }
    }

    /// A shared view of all of it.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View::new(self.region(), self.len)
    }

    /// A mutable view of all of it.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.view(), PhantomData)
    }

    /// A shared view of a range of it.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// A mutable view of a range of it.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().into_slice(range)
    }

    /// Mutable views of `..middle` and `middle..`. Work on one does not wait for work on the other.
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        self.view_mut().split_at(middle)
    }
}

impl Stream {
    /// A buffer whose elements are all zero.
    #[doc(alias = "cuMemAlloc", alias = "cuMemAllocAsync")]
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.filled(len, T::zeroed())
    }

    /// A buffer whose elements are all `value`.
    pub fn filled<T: Pod>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        let mut buffer = Buffer::new(len, |bytes| self.allocate(bytes))?;
        self.fill(&mut buffer, value).map(|()| buffer)
    }

    /// A buffer that is not initialised.
    ///
    /// # Safety
    ///
    /// No element may be read before it is written.
    #[inline]
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::new(len, |bytes| self.allocate(bytes))
    }

    /// A zeroed buffer from outside the pool, which another process can open.
    pub fn plain<T: Pod>(&self, len: usize) -> Result<Buffer<T, Plain>> {
        let allocate = |bytes| {
            self.context().retrying(bytes, || Allocation::plain(Sink::context(self), bytes))
        };
        let mut buffer = Buffer::new(len, |bytes| allocate(bytes).map(Arc::new))?;
        self.fill(&mut buffer, T::zeroed()).map(|()| buffer)
    }

    /// Wraps another library's memory. `owner` is dropped after the buffer's last use. A stream
    /// holds it until then, so it leaks if it holds a clone of that stream.
    ///
    /// # Safety
    ///
    /// `address` must point to `len` initialised, aligned elements in this stream's context, valid
    /// until `owner` is dropped. Other work on them must be ordered before this stream's present
    /// end, or go through [`external`](Self::external).
    pub unsafe fn adopt<T: Pod>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        let memory = Memory::Adopted(Arc::new(owner));
        let mut buffer = Buffer::new(len, |bytes| {
            Ok(Arc::new(Allocation::new(Sink::context(self), address, bytes, memory)))
        })?;
        self.submit(&[buffer.view_mut().access()], |_| Ok(())).map(|()| buffer)
    }
}

/// Offers a block that no graph shares, and that its home stream could use at once, to that
/// stream's cache.
#[inline(never)]
fn recycle(allocation: Arc<Allocation>) {
    let Some(home) = &allocation.home else { return };
    // There are no weak references, so a count of one cannot rise behind our back.
    if Arc::strong_count(&allocation) == 1
        && allocation.ledger.is_owned_by(home)
        && process::check().is_ok()
    {
        let home = Arc::clone(home);
        let evicted = home.state.lock().local.cache.put(allocation);
        drop(evicted);
    }
}

impl<T, K> Drop for Buffer<T, K> {
    #[inline]
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            recycle(allocation);
        }
    }
}

impl<T, K> fmt::Debug for Buffer<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("address", &format_args!("{:#x}", self.address))
            .field("len", &self.len)
            .finish()
    }
}
