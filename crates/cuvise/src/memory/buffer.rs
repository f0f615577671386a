//! The owner of typed memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::allocation::Allocation;
use super::view::Region;
use super::{Ordinary, View, ViewMut, byte_size};
use crate::Result;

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

impl<'a, T, K> From<&'a Buffer<T, K>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T, K>) -> Self {
        buffer.view()
    }
}

impl<'a, T, K> From<&'a mut Buffer<T, K>> for ViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut Buffer<T, K>) -> Self {
        buffer.view_mut()
    }
}

impl<T, K> Drop for Buffer<T, K> {
    #[inline]
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            allocation.recycle();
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
