//! Buffers that grow in place: a range of addresses, with memory mapped into it as needed.

use std::sync::Arc;

use parking_lot::Mutex;

use super::allocation::{Allocation, Memory};
use super::{Buffer, Growable, byte_size, pool};
use crate::handle::Owned;
use crate::order::Sink;
use crate::sys::{
    CUdeviceptr, CUmemAllocationGranularity_flags, CUmemAllocationProp, CUmemAllocationType,
};
use crate::{Context, Device, Error, Pod, Result, Stream};

/// An address and a length.
type Span = (CUdeviceptr, usize);

pub(crate) struct Reservation {
    // Declared first, so that they are unmapped before the range is freed.
    mappings: Mutex<Vec<Owned<Span>>>,
    range: Owned<Span>,
    granularity: usize,
}

fn properties(device: &Device) -> CUmemAllocationProp {
    let type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    CUmemAllocationProp { type_, location: pool::location(device), ..Default::default() }
}

impl Reservation {
    /// Maps memory behind the first `bytes`, which are within the range.
    fn back(&self, bytes: usize, device: &Device) -> Result<()> {
        let (context, mut mappings) = (&self.range.context, self.mappings.lock());
        let mapped: usize = mappings.iter().map(|mapping| mapping.get().1).sum();
        let Some(size @ 1..) = bytes.next_multiple_of(self.granularity).checked_sub(mapped) else {
            return Ok(());
        };
        let start = self.range.get().0 + mapped as u64;
        // The mapping keeps the memory alive after this handle is released.
        let memory = context.own(
            // SAFETY: the properties are valid, and the size is a multiple of the granularity.
            |api| unsafe { fetch!(api, cuMemCreate(size, &properties(device), 0)) },
            // SAFETY: the handle is ours.
            |api, raw| unsafe { call!(api, cuMemRelease(raw)) },
        )?;
        let mapping = context.own(
            |api| {
                // SAFETY: this part of our range is not mapped yet.
                unsafe { call!(api, cuMemMap(start, size, 0, memory.get(), 0)) }
                    .map(|()| (start, size))
            },
            // SAFETY: the reservation is kept until every use has finished.
            |api, (start, size)| unsafe { call!(api, cuMemUnmap(start, size)) },
        )?;
        // SAFETY: the range was just mapped, and one descriptor is given.
        context.with(|api| unsafe {
            call!(api, cuMemSetAccess(start, size, &pool::read_write(device), 1))
        })?;
        mappings.push(mapping);
        Ok(())
    }
}

impl Context {
    /// An empty buffer that [`Stream::grow`] can lengthen up to `max_len` without moving it. Only
    /// addresses are set aside now.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn growable<T: Pod>(&self, max_len: usize) -> Result<Buffer<T, Growable>> {
        let context = &self.0.raw;
        let mut buffer = Buffer::new(max_len, |bytes| {
            let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
            // SAFETY: the properties are valid.
            let granularity = context
                .with(|api| unsafe {
                    fetch!(api, cuMemGetAllocationGranularity(&properties(self.device()), minimum))
                })?
                .max(1);
            let size = bytes.next_multiple_of(granularity);
            let range = context.own(
                |api| {
                    // SAFETY: the size is a multiple of the granularity.
                    unsafe { fetch!(api, cuMemAddressReserve(size, 0, 0, 0)) }
                        .map(|start| (start, size))
                },
                // SAFETY: the range is ours, and unmapped by now.
                |api, (start, size)| unsafe { call!(api, cuMemAddressFree(start, size)) },
            )?;
            let address = range.get().0;
            let reservation = Reservation { mappings: Mutex::default(), range, granularity };
            Ok(Arc::new(Allocation::new(
                context,
                address,
                bytes,
                Memory::Reserved(Arc::new(reservation)),
            )))
        })?;
        buffer.len = 0;
        Ok(buffer)
    }
}

impl Stream {
    /// Lengthens `buffer` to `len` with zeros. Its address and its elements stay as they are.
    #[doc(alias = "cuMemMap")]
    pub fn grow<T: Pod>(&self, buffer: &mut Buffer<T, Growable>, len: usize) -> Result<()> {
        let (old_len, bytes) = (buffer.len, byte_size::<T>(len)?);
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
            if !Arc::ptr_eq(&allocation.context, Sink::context(self)) {
                return Err(Error::wrong_context("the buffer"));
            }
            crate::process::check()?;
            let context = self.context();
            context.retrying(bytes, || reservation.back(bytes, context.device()))?;
        }
        buffer.len = len;
        let zeroed = buffer.slice_mut(old_len..).and_then(|tail| self.fill(tail, T::zeroed()));
        zeroed.inspect_err(|_| buffer.len = old_len)
    }
}
