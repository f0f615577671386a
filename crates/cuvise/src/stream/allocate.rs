//! Making buffers of each kind.

use std::sync::Arc;

use super::Stream;
use crate::api::Api;
use crate::context::pool;
use crate::enqueue::{Enqueue, fill};
use crate::memory::allocation::{Allocation, Memory, Place, note_eager};
use crate::memory::{Growable, Managed, Plain, Region, byte_size, processor};
use crate::release::{Deferred, Manner};
use crate::sys::CUmemAttach_flags;
use crate::{Attribute, Buffer, Device, Error, ErrorKind, Pod, Result, journal, process};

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
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`OutOfMemory`]: crate::ErrorKind::OutOfMemory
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
        let mut buffer = Buffer::new(&self.0.context, len, |bytes| self.allocate(bytes))?;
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
        Buffer::new(&self.0.context, len, |bytes| self.allocate(bytes))
    }

    /// A zeroed buffer from outside the pool, which another process can open.
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed), and [`InvalidState`] inside
    /// [`record`](crate::Context::record).
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    pub fn plain<T: Pod>(&self, len: usize) -> Result<Buffer<T, Plain>> {
        self.refuse_to_record("making a `Plain` buffer")?;
        let context = &self.0.context;
        let buffer = Buffer::new(context, len, |bytes| {
            let padded = bytes.next_multiple_of(SHARED_GRANULARITY);
            let mut allocation =
                context.retrying(padded, || Allocation::plain(context, padded, false))?;
            allocation.bytes = bytes;
            let allocation = Arc::new(allocation);
            let block = Region { bytes: padded, ..Region::of(&allocation) };
            fill::fill(self, block, &[0]).map(|()| allocation)
        })?;
        note_eager(&[buffer.region().copy_access(true)]);
        Ok(buffer)
    }

    /// Wraps another library's memory. `owner` is dropped after the buffer's last use, on any
    /// thread. A stream holds it until then, so it leaks if it holds a clone of that stream.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the size overflows, and [`InvalidState`] inside
    /// [`record`](crate::Context::record). `owner` is then dropped.
    ///
    /// # Safety
    ///
    /// `address` must point to `len` initialised, aligned elements in this stream's context, valid
    /// until `owner` is dropped. Other work on them must be ordered before this stream's present
    /// end, or go through [`external`](Self::external).
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    pub unsafe fn adopt<T: Pod>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        self.refuse_to_record("adopting memory")?;
        let context = &self.0.context;
        let owner = Deferred::new(owner, Arc::clone(&context.0.raw.releaser), Manner::Foreign);
        let memory = Memory::Other(Arc::new(owner));
        let mut buffer = Buffer::new(context, len, |bytes| {
            Ok(Arc::new(Allocation::new(context, address, bytes, Place::Private, memory)))
        })?;
        journal::unnoted(|| self.submit(&[buffer.view_mut().access()], |_| Ok(())))?;
        Ok(buffer)
    }

    /// Zeroed managed memory.
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed). [`Unsupported`] if the GPU has no managed memory, and
    /// [`InvalidState`] inside [`record`](crate::Context::record).
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`Unsupported`]: crate::ErrorKind::Unsupported
    #[doc(alias = "cuMemAllocManaged")]
    pub fn managed<T: Pod>(&self, len: usize) -> Result<Buffer<T, Managed>> {
        self.refuse_to_record("making a `Managed` buffer")?;
        let context = &self.0.context;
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
            let memory = Memory::Other(Arc::new(block.deferred(Manner::Slow)));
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
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemPrefetchAsync")]
    pub fn prefetch<T>(&self, buffer: &Buffer<T, Managed>, device: Option<&Device>) -> Result<()> {
        self.refuse_to_record("a prefetch")?;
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
        journal::unnoted(|| self.submit(&[buffer.region().access(false)], prefetch))
    }

    /// Lengthens `buffer` to `len` with zeros. Its address and its elements stay as they are.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if `len` is below the buffer's length or above its `max_len`, and
    /// [`OutOfMemory`] if the GPU has no room. [`WrongContext`] for a buffer of another context, and
    /// [`InvalidState`] inside [`record`](crate::Context::record). The buffer then keeps its length.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`OutOfMemory`]: crate::ErrorKind::OutOfMemory
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemMap")]
    pub fn grow<T: Pod>(&self, buffer: &mut Buffer<T, Growable>, len: usize) -> Result<()> {
        self.refuse_to_record("growing a buffer")?;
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
            let context = &self.0.context;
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

    /// Bytes that the caller writes before it reads them.
    pub(super) fn scratch(&self, bytes: usize) -> Result<Buffer<u8>> {
        Buffer::new(&self.0.context, bytes, |bytes| self.allocate(bytes))
    }

    /// A block of `bytes`, which is not zero, that this stream may use at once.
    #[inline(always)]
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        process::check()?;
        self.0.cache.take(bytes).map_or_else(|| self.allocate_anew(bytes), Ok)
    }

    #[inline(never)]
    fn allocate_anew(&self, bytes: usize) -> Result<Arc<Allocation>> {
        if let Some(recorder) = &self.0.recorder {
            return recorder.allocate(bytes);
        }
        let context = &self.0.context;
        let plain = || Allocation::plain(context, bytes, self.0.settings.block_cache);
        let pooled = context.0.pool.as_ref().map(|pool| {
            // SAFETY: the stream is alive, and of the pool's context.
            context.retrying(bytes, || unsafe { pool.allocate(bytes, self.as_raw()) })
        });
        let allocation = match pooled {
            None => context.retrying(bytes, plain)?,
            Some(Ok(block)) => Allocation::pooled(context, block, bytes),
            // A pool can run out of addresses while the GPU still has memory.
            Some(Err(error)) if error.kind() == ErrorKind::OutOfMemory => plain().or(Err(error))?,
            Some(Err(error)) => return Err(error),
        };
        let allocation = Arc::new(allocation.at_home(&self.0.cache));
        // The memory exists only once the stream gets here, so others must wait as for a write.
        self.submit(&[Region::of(&allocation).access(true)], |_| Ok(()))?;
        Ok(allocation)
    }
}
