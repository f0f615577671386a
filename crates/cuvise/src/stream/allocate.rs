//! Making buffers of each kind.

use std::sync::{Arc, OnceLock};

use super::enqueue::{Enqueue, fill};
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::context::reuse::pool;
use crate::driver::api::Api;
use crate::driver::process;
use crate::driver::release::{Deferred, DropPolicy};
use crate::memory::allocation::{Allocation, Memory, Place};
use crate::memory::{Growable, Managed, Plain, Region, Work, byte_size, processor};
use crate::sys::CUmemAttach_flags;
use crate::{Attribute, Buffer, Device, Error, Pod, Result};

/// The driver packs smaller allocations together, and sharing one would share its neighbours.
const SHARED_GRANULARITY: usize = 2 << 20;

/// # Making buffers
impl Stream {
    /// A buffer whose elements are all zero.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let sums = stream.zeroed::<f32>(3)?;
    /// assert_eq!(stream.to_host(&sums)?, [0.0; 3]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`] if the GPU has no room, even after all unused memory has been given back.
    /// [`InvalidArgument`] if the size overflows.
    #[doc(alias = "cuMemAlloc", alias = "cuMemAllocAsync")]
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.filled(len, T::zeroed())
    }

    /// A buffer whose elements are all `value`.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let pixels = stream.filled(2, [255u8, 0, 0])?;
    /// assert_eq!(stream.to_host(&pixels)?, [[255, 0, 0]; 2]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed).
    pub fn filled<T: Pod>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill(&mut buffer, value).map(|()| buffer)
    }

    /// A buffer that is not initialised.
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed).
    ///
    /// # Safety
    ///
    /// No element may be read before it is written.
    #[inline]
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        if let Mode::Running(queue) = &self.0 {
            queue.renew(buffer.region())?;
        }
        Ok(buffer)
    }

    /// A zeroed buffer from outside the pool, which another process can open.
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed), and [`InvalidState`] inside
    /// [`record`](crate::Context::record).
    pub fn plain<T: Pod>(&self, len: usize) -> Result<Buffer<T, Plain>> {
        let context = &self.queue("making a `Plain` buffer")?.context;
        let buffer = Buffer::new(context, len, |bytes| {
            let padded = bytes.next_multiple_of(SHARED_GRANULARITY);
            let mut allocation =
                context.retrying(padded, || Allocation::plain(context, padded, false))?;
            allocation.bytes = bytes;
            let allocation = Arc::new(allocation);
            let block = Region { bytes: padded, ..Region::of(&allocation) };
            fill::fill(self, block, &[0]).map(|()| allocation)
        })?;
        Ok(buffer.stamped_as_set())
    }

    /// Wraps another library's memory. `owner` is dropped after the buffer's last use, on any
    /// thread. A stream holds it until then, so it leaks if it holds a clone of that stream.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the size overflows, and [`InvalidState`] inside
    /// [`record`](crate::Context::record). The error [gives `owner` back](Error::take_back).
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
        // The buffer gets its owner last, so that an error can give that back.
        let slot = Arc::new(OnceLock::new());
        let wrap = || {
            let context = &self.queue("adopting memory")?.context;
            let releaser = Arc::clone(&context.0.raw.releaser);
            let kept = Deferred::new(Arc::clone(&slot), releaser, DropPolicy::Foreign);
            let memory = Memory::Other(Arc::new(kept));
            let mut buffer = Buffer::new(context, len, |bytes| {
                Ok(Arc::new(Allocation::new(context, address, bytes, Place::Private, memory)))
            })?;
            self.submit(Work::Set, &[buffer.view_mut().access()], |_| Ok(())).map(|()| buffer)
        };
        match wrap() {
            Ok(buffer) => {
                slot.get_or_init(|| owner);
                Ok(buffer)
            }
            Err(error) => Err(error.giving_back(owner)),
        }
    }

    /// Zeroed managed memory.
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed). [`Unsupported`] if the GPU has no managed memory, and
    /// [`InvalidState`] inside [`record`](crate::Context::record).
    #[doc(alias = "cuMemAllocManaged")]
    pub fn managed<T: Pod>(&self, len: usize) -> Result<Buffer<T, Managed>> {
        let context = &self.queue("making a `Managed` buffer")?.context;
        let flags = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0;
        let mut buffer = Buffer::new(context, len, |bytes| {
            let place = match context.device().attribute(Attribute::CONCURRENT_MANAGED_ACCESS)? {
                0 => Place::Device,
                _ => Place::Managed,
            };
            // SAFETY: the driver checks the size.
            let allocate = |api: &Api| unsafe { fetch!(api, cuMemAllocManaged(bytes, flags)) };
            let block = context.retrying(bytes, || context.0.raw.own(allocate, pool::free))?;
            let address = block.get();
            let memory = Memory::Other(Arc::new(block.deferred(DropPolicy::Slow)));
            Ok(Arc::new(Allocation::new(context, address, bytes, place, memory)))
        })?;
        self.fill(&mut buffer, T::zeroed()).map(|()| buffer)
    }

    /// Starts moving managed memory to `device`, or to the host for `None`. Where the driver
    /// cannot move it on request, this does nothing.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a buffer or a device of another driver, and [`InvalidState`] inside
    /// [`record`](crate::Context::record).
    #[doc(alias = "cuMemPrefetchAsync")]
    pub fn prefetch<T>(&self, buffer: &Buffer<T, Managed>, device: Option<&Device>) -> Result<()> {
        self.queue("a prefetch")?;
        let Some(allocation) =
            buffer.allocation.as_ref().filter(|allocation| allocation.is_host_visible())
        else {
            return Ok(());
        };
        let api = &self.raw_context().api;
        let target = processor(allocation, device)?;
        // SAFETY: the range is one managed allocation, kept alive as for any read.
        let prefetch = |raw| unsafe {
            call!(api, cuMemPrefetchAsync(allocation.address, allocation.bytes, target, raw))
        };
        // It changes no value, so a graph may write what it moves.
        self.submit(Work::Order, &[buffer.region().access(false)], prefetch)
    }

    /// Lengthens `buffer` to `len` with zeros. Its address and its elements stay as they are.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if `len` is below the buffer's length or above its `max_len`, and
    /// [`OutOfMemory`] if the GPU has no room. [`WrongContext`] for a buffer of another context, and
    /// [`InvalidState`] inside [`record`](crate::Context::record). The buffer then keeps its length.
    #[doc(alias = "cuMemMap")]
    pub fn grow<T: Pod>(&self, buffer: &mut Buffer<T, Growable>, len: usize) -> Result<()> {
        let context = &self.queue("growing a buffer")?.context;
        let old_len = buffer.len;
        let bytes = byte_size::<T>(len)?;
        let capacity = buffer.allocation.as_ref().map_or(0, |allocation| allocation.bytes);
        if len < old_len || bytes > capacity {
            let cause = format!(
                "cannot grow a buffer of {old_len} elements to {len}, with {capacity} bytes reserved"
            );
            return Err(Error::argument(
                cause,
                "stay between its length and the `max_len` that it was made with",
            ));
        }
        if let Some(allocation) = &buffer.allocation
            && let Some(Memory::Reserved(reservation)) = &allocation.memory
        {
            if allocation.context != *context {
                return Err(Error::wrong_context("the buffer"));
            }
            process::check()?;
            context.retrying(bytes, || reservation.back(bytes, context.device()))?;
        }
        buffer.len = len;
        let zeroed = buffer.slice_mut(old_len..).and_then(|tail| self.fill(tail, T::zeroed()));
        zeroed.inspect_err(|_| buffer.len = old_len)
    }

    /// A buffer that the caller writes before it reads it.
    #[inline(always)]
    pub(super) fn allocate<T>(&self, len: usize) -> Result<Buffer<T>> {
        match &self.0 {
            Mode::Running(queue) => Buffer::new(&queue.context, len, |bytes| queue.allocate(bytes)),
            Mode::Recording(recorder) => {
                Buffer::new(&recorder.context, len, |bytes| recorder.allocate(bytes))
            }
        }
    }
}
