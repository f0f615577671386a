//! A range of addresses, with memory mapped into it as needed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::context::reuse::pool;
use crate::driver::handle::{Owned, RawContext};
use crate::sys::{
    CUdeviceptr, CUmemAllocationGranularity_flags, CUmemAllocationProp, CUmemAllocationType,
};
use crate::{Device, Result};

#[derive(Clone, Copy)]
struct Addresses {
    start: CUdeviceptr,
    size: usize,
}

pub(crate) struct Reservation {
    // Declared first, so that they are unmapped before the range is freed.
    mappings: Mutex<Vec<Owned<Addresses>>>,
    range: Owned<Addresses>,
    granularity: usize,
}

fn properties(device: &Device) -> CUmemAllocationProp {
    let type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    CUmemAllocationProp { type_, location: pool::location(device), ..Default::default() }
}

impl Reservation {
    /// Sets addresses aside for at least `bytes`.
    pub fn new(context: &Arc<RawContext>, device: &Device, bytes: usize) -> Result<Self> {
        let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the properties are valid.
        let granularity = context.with(|api| unsafe {
            fetch!(api, cuMemGetAllocationGranularity(&properties(device), minimum))
        })?;
        let granularity = granularity.max(1);
        let size = bytes.next_multiple_of(granularity);
        let range = context.own(
            // SAFETY: the size is a multiple of the granularity.
            |api| unsafe {
                fetch!(api, cuMemAddressReserve(size, 0, 0, 0))
                    .map(|start| Addresses { start, size })
            },
            // SAFETY: the range is ours, and unmapped by now.
            |api, Addresses { start, size }| unsafe { call!(api, cuMemAddressFree(start, size)) },
        )?;
        Ok(Self { mappings: Mutex::default(), range: range.surviving_reset(), granularity })
    }

    pub fn address(&self) -> CUdeviceptr {
        self.range.get().start
    }

    /// Maps memory behind the first `bytes`, which are within the range.
    pub fn back(&self, bytes: usize, device: &Device) -> Result<()> {
        let context = &self.range.context;
        let mut mappings = self.mappings.lock();
        let mapped: usize = mappings.iter().map(|mapping| mapping.get().size).sum();
        let Some(size @ 1..) = bytes.next_multiple_of(self.granularity).checked_sub(mapped) else {
            return Ok(());
        };
        let start = self.range.get().start + mapped as u64;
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
                    .map(|()| Addresses { start, size })
            },
            // SAFETY: the reservation is kept until every use has finished.
            |api, Addresses { start, size }| unsafe { call!(api, cuMemUnmap(start, size)) },
        )?;
        // SAFETY: the range was just mapped, and one descriptor is given.
        context.with(|api| unsafe {
            call!(api, cuMemSetAccess(start, size, &pool::read_write(device), 1))
        })?;
        mappings.push(mapping.surviving_reset());
        Ok(())
    }
}
