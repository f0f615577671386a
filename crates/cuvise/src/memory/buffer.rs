//! The owner of typed memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::allocation::Allocation;
use super::view::Region;
use super::{HostVisible, Ordinary, View, ViewMut, Work, byte_size};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::order::stamps;
use crate::{Context, Error, Pod, Result};

/// An array that the GPU can use. A [`Stream`](crate::Stream) makes, fills, copies and reads buffers,
/// and the [`memory`](crate::memory) module lists their kinds.
///
/// Any stream of its context may use it, from any thread, and those uses happen in program order.
/// Dropping it does not block: the memory is freed after its last use.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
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
    /// `None` if there is an allocation, which has it.
    context: Option<Context>,
    /// Elements are plain bits, so any thread may have them.
    marker: PhantomData<fn() -> (T, K)>,
}

impl<T, K> Buffer<T, K> {
    /// A buffer of `len` elements, with memory from `allocate` unless they take no bytes.
    #[inline(always)]
    pub(crate) fn new(
        context: &Context,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
    ) -> Result<Self> {
        let allocation = match byte_size::<T>(len)? {
            0 => return Ok(Self::without_memory(context, len)),
            bytes => allocate(bytes)?,
        };
        if stamps::are_wanted() {
            allocation.stamps.reset();
        }
        Ok(Self::at(allocation.address, len, allocation))
    }

    #[inline]
    fn at(address: u64, len: usize, allocation: Arc<Allocation>) -> Self {
        Self { allocation: Some(allocation), address, len, context: None, marker: PhantomData }
    }

    #[cold]
    fn without_memory(context: &Context, len: usize) -> Self {
        let context = Some(context.clone());
        Self { allocation: None, address: 0, len, context, marker: PhantomData }
    }

    /// Tells the graphs that are being recorded that its values have come from outside just now.
    pub(crate) fn stamped_as_set(self) -> Self {
        Work::Set.stamp(&[self.region().access(true)]);
        self
    }

    /// The context that it was made in.
    pub fn context(&self) -> &Context {
        let of_memory = self.allocation.as_ref().map(|allocation| &allocation.context);
        of_memory.or(self.context.as_ref()).expect("a buffer has memory or a context")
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
            is_alias: false,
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
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let numbers = stream.to_device(&[1u8, 2, 3, 4])?;
    /// assert_eq!(stream.to_host(numbers.slice(1..3)?)?, [2, 3]);
    /// assert!(numbers.slice(..5).is_err());
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the range is not within the buffer.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// A mutable view of a range of it.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut numbers = stream.zeroed::<u8>(4)?;
    /// stream.upload(&[8, 9], numbers.slice_mut(2..)?)?;
    /// assert_eq!(stream.to_host(&numbers)?, [0, 0, 8, 9]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the range is not within the buffer.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().into_slice(range)
    }

    /// Mutable views of `..middle` and `middle..`. Work on one does not wait for work on the other.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut numbers = stream.zeroed::<u8>(3)?;
    /// let (head, tail) = numbers.split_at_mut(1)?;
    /// stream.fill(head, 1)?;
    /// stream.fill(tail, 2)?;
    /// assert_eq!(stream.to_host(&numbers)?, [1, 2, 2]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if `middle` is past its end.
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        self.view_mut().split_at(middle)
    }

    /// The same bytes as elements of another type, with no copy.
    ///
    /// GPU memory is aligned for every type. So this also makes a typed buffer from bytes that are
    /// not aligned on the host, as those of a safetensors file may be:
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let file = [0xff, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40_u8];
    /// let weights = stream.to_device(&file[1..])?.cast::<f32>()?;
    /// assert_eq!(stream.to_host(&weights)?, [1.0, 2.0]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the bytes are not a whole number of
    /// `U`, or if a [split](Buffer::split_off) left them misaligned for it. The error
    /// [gives the buffer back](Error::take_back).
    pub fn cast<U: Pod>(mut self) -> Result<Buffer<U, K>>
    where
        Self: 'static,
    {
        let len = match self.view().cast::<U>() {
            Ok(view) => view.len(),
            Err(error) => return Err(error.giving_back(self)),
        };
        Ok(Buffer {
            len,
            address: self.address,
            allocation: self.allocation.take(),
            context: self.context.take(),
            marker: PhantomData,
        })
    }

    fn split(&mut self, at: usize) -> Result<Self> {
        let Some(tail_len) = self.len.checked_sub(at) else {
            let cause = format!("cannot split a buffer of {} elements at {at}", self.len);
            return Err(Error::argument(cause, "split it at its length or before"));
        };
        if at == 0 {
            let empty = Self::without_memory(self.context(), 0);
            return Ok(std::mem::replace(self, empty));
        }
        self.len = at;
        let Some(allocation) = self.allocation.as_mut().filter(|_| tail_len > 0) else {
            return Ok(Self::without_memory(self.context(), tail_len));
        };
        let middle = self.address + (at * size_of::<T>()) as u64;
        // A graph that uses the buffer knows only its present ledger, so both parts keep that one.
        let [head, tail] = allocation.split(middle).unwrap_or_else(|| {
            allocation.ledger.divide();
            [allocation.clone(), allocation.clone()]
        });
        *allocation = head;
        Ok(Self::at(middle, tail_len, tail))
    }
}

impl<T> Buffer<T> {
    /// Shortens this buffer to `at` elements and returns the rest, as [`Vec::split_off`] does, but
    /// with no copy. The memory is freed when both are gone.
    ///
    /// Work on one part does not wait for work on the other.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut keys = stream.to_device(&[1u32, 2, 3, 4, 5])?;
    /// let values = keys.split_off(2)?;
    /// assert_eq!(stream.to_host(&keys)?, [1, 2]);
    /// drop(keys);
    /// assert_eq!(stream.to_host(&values)?, [3, 4, 5]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`], with the buffer unchanged, if `at` is
    /// past its end.
    pub fn split_off(&mut self, at: usize) -> Result<Self> {
        self.split(at)
    }

    /// A mutable view that needs no `&mut`: to write through an `Arc`, or to pass one buffer as both
    /// input and output.
    ///
    /// The write is tracked like any other, so operations on the buffer still run one after another.
    /// Within one kernel, reads of an element that another thread writes may see either value. A long
    /// upload or download is several operations, and another thread's may come between them.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use cuvise::Launch;
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
    /// let x = Arc::new(stream.to_device(&[1.0f32, 2.0])?);
    /// stream.run(&saxpy, Launch::linear(2), (2.0f32, &x, x.alias_mut(), 2u32))?;
    /// assert_eq!(stream.to_host(&x)?, [3.0, 6.0]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// Two things are refused when they are queued: a copy between ranges that overlap in part, and a
    /// use that conflicts with another stream's [`external`](crate::Stream::external) while that lasts.
    #[inline]
    pub fn alias_mut(&self) -> ViewMut<'_, T> {
        let region = Region { is_alias: true, ..self.region() };
        ViewMut(View::new(region, self.len), PhantomData)
    }
}

impl<T, K: HostVisible> Buffer<T, K> {
    /// Like [`split_off`](Buffer::split_off) of an ordinary buffer. The host can borrow one part while
    /// the GPU works on the other.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`], with the buffer unchanged, if `at` is
    /// past its end.
    pub fn split_off(&mut self, at: usize) -> Result<Self> {
        self.split(at)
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
