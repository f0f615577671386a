//! Allocating and freeing outside pools.

use super::prelude::*;
use crate::gpu::access::{AccessMode, Intent};
use crate::heap::MemoryKind;
use crate::heap::clock::Point;
use crate::report::{self, Report};

impl Call<'_> {
    pub fn free_bytes(&self, device: usize) -> usize {
        let pooled: usize = self
            .pools
            .values()
            .filter(|pool| pool.device == device)
            .map(|pool| pool.reserved)
            .sum();
        self.config.board.memory.saturating_sub(pooled + self.used.get(&device).unwrap_or(&0))
    }

    pub fn charge(&mut self, device: usize, bytes: usize) -> Status {
        ensure(bytes <= self.free_bytes(device), OUT_OF_MEMORY)
            .map(|()| *self.used.entry(device).or_default() += bytes)
    }

    pub fn refund(&mut self, device: usize, bytes: usize) {
        self.used.entry(device).and_modify(|used| *used -= bytes);
    }

    pub fn allocate(&mut self, kind: MemoryKind, bytes: usize, origin: String) -> Status<u64> {
        let (context, device) = self.current()?;
        self.forbid_in_capture().and(ensure(bytes > 0, INVALID_VALUE))?;
        let charged =
            if matches!(kind, MemoryKind::Plain | MemoryKind::Variable) { bytes } else { 0 };
        ensure(bytes < 1 << 40, OUT_OF_MEMORY).and_then(|()| self.charge(device, charged))?;
        self.heap
            .allocate(kind, bytes, context, origin)
            .ok_or(OUT_OF_MEMORY)
            .inspect_err(|_| self.refund(device, charged))
    }

    /// Frees an allocation now.
    pub fn release(&mut self, start: u64) {
        let Some(allocation) = self.heap.remove(start) else { return };
        self.exported.remove(&start);
        match (
            allocation.kind,
            self.contexts.get(&allocation.context).map(|context| context.device),
        ) {
            (MemoryKind::Plain | MemoryKind::Variable, Some(device)) => {
                self.refund(device, allocation.len)
            }
            (MemoryKind::Pooled(pool), _) => self.return_to_pool(pool, start, allocation.len),
            _ => {}
        }
    }

    /// Frees with no wait first. Work that has not run yet finds the memory gone, and work that
    /// has run unseen by the host is reported here.
    pub fn free(&mut self, start: u64, accepts: impl Fn(MemoryKind) -> bool) -> Status {
        self.forbid_in_capture()?;
        let state = &mut *self.state;
        let allocation = state
            .heap
            .at(start)
            .filter(|allocation| accepts(allocation.kind))
            .ok_or(INVALID_VALUE)?;
        allocation.history.touch(0..allocation.len, AccessMode::WRITE);
        let race = allocation.history.commit(
            Point::default(),
            &state.host,
            &"the host's free".into(),
            |point| !state.queues.contains_key(&point.queue),
        );
        let context = allocation.context;
        let name = allocation.name(start);
        if let Some(race) =
            race.filter(|_| self.config.checks.races && self.healthy(context).is_ok())
        {
            self.fail(context, Report::new(report::Kind::HostRace, format!("{race} of {name}")));
        }
        self.release(start);
        Ok(())
    }

    /// The GPU of the context that an allocation belongs to.
    pub fn device_of(&mut self, start: u64) -> Status<usize> {
        let context = self.heap.at(start).ok_or(INVALID_VALUE)?.context;
        self.contexts.get(&context).map(|context| context.device).ok_or(INVALID_VALUE)
    }

    /// Programs rely on this waiting for the work that uses the memory, except for a pool's.
    fn free_device(&mut self, start: u64) -> Status {
        match self.heap.at(start).map(|allocation| allocation.kind) {
            Some(MemoryKind::Plain | MemoryKind::Managed) => {
                self.forbid_in_capture()?;
                let device = self.device_of(start)?;
                self.stall(device, "cuMemFree");
                self.release(start);
                Ok(())
            }
            _ => self.free(start, |kind| matches!(kind, MemoryKind::Pooled(_))),
        }
    }

    /// This may wait too, but that is not promised, so here the memory goes first.
    fn unpin(&mut self, start: u64) -> Status {
        let device = self.device_of(start)?;
        ensure(self.heap.at(start).is_some_and(|it| it.registered.is_none()), INVALID_VALUE)?;
        self.free(start, |kind| kind == MemoryKind::Pinned)?;
        self.stall(device, "cuMemFreeHost");
        Ok(())
    }

    unsafe fn pin(&mut self, out: *mut *mut c_void, bytes: usize) -> Status {
        let (_, device) = self.current()?;
        self.forbid_in_capture()?;
        self.stall(device, "pinning");
        put(
            out,
            std::ptr::with_exposed_provenance_mut(self.allocate(
                MemoryKind::Pinned,
                bytes,
                "cuMemHostAlloc".into(),
            )? as usize),
        )
    }

    fn managed(&mut self, address: u64, bytes: usize) -> Status {
        self.current()?;
        let is_managed = self
            .heap
            .find(address)
            .is_some_and(|(_, allocation)| allocation.kind == MemoryKind::Managed);
        ensure(
            is_managed && self.heap.pieces(address, bytes, Intent::Read).is_ok(),
            INVALID_VALUE,
        )?;
        ensure(self.config.concurrent_managed, CUresult::CUDA_ERROR_INVALID_DEVICE)
    }
}

unsafe extern "C" fn cuMemAlloc_v2(out: *mut CUdeviceptr, bytes: usize) -> CUresult {
    serve("cuMemAlloc_v2", CURRENT, |call| {
        put(out, call.allocate(MemoryKind::Plain, bytes, "cuMemAlloc".into())?)
    })
}

unsafe extern "C" fn cuMemAllocManaged(
    out: *mut CUdeviceptr,
    bytes: usize,
    flags: c_uint,
) -> CUresult {
    serve("cuMemAllocManaged", CURRENT, |call| {
        ensure(matches!(flags, 1 | 2), INVALID_VALUE)?;
        put(out, call.allocate(MemoryKind::Managed, bytes, "cuMemAllocManaged".into())?)
    })
}

unsafe extern "C" fn cuMemHostAlloc(
    out: *mut *mut c_void,
    bytes: usize,
    _flags: c_uint,
) -> CUresult {
    serve("cuMemHostAlloc", CURRENT, |call| call.pin(out, bytes))
}

unsafe extern "C" fn cuMemAllocHost_v2(out: *mut *mut c_void, bytes: usize) -> CUresult {
    serve("cuMemAllocHost_v2", CURRENT, |call| call.pin(out, bytes))
}

unsafe extern "C" fn cuMemHostGetDevicePointer_v2(
    out: *mut CUdeviceptr,
    host: *mut c_void,
    _flags: c_uint,
) -> CUresult {
    serve("cuMemHostGetDevicePointer_v2", CURRENT, |call| {
        let known = (!call.heap.is_pageable(host.id())).then_some(host.id());
        put(out, known.or_else(|| call.registered_at(host.id())).ok_or(INVALID_VALUE)?)
    })
}

unsafe extern "C" fn cuMemFree_v2(address: CUdeviceptr) -> CUresult {
    serve(
        "cuMemFree_v2",
        CURRENT,
        |call| {
            if address == 0 { Ok(()) } else { call.free_device(address) }
        },
    )
}

unsafe extern "C" fn cuMemFreeHost(host: *mut c_void) -> CUresult {
    serve("cuMemFreeHost", CURRENT, |call| call.unpin(host.id()))
}

unsafe extern "C" fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> CUresult {
    serve("cuMemGetInfo_v2", CURRENT, |call| {
        let (_, device) = call.current()?;
        put(free, call.free_bytes(device)).and(put(total, call.config.board.memory))
    })
}

unsafe extern "C" fn cuMemGetAddressRange_v2(
    base: *mut CUdeviceptr,
    size: *mut usize,
    address: CUdeviceptr,
) -> CUresult {
    serve("cuMemGetAddressRange_v2", CURRENT, |call| {
        call.heap
            .find(address)
            .map(|(start, allocation)| _ = (put(base, start), put(size, allocation.len)))
            .ok_or(CUresult::CUDA_ERROR_NOT_FOUND)
    })
}

unsafe extern "C" fn cuMemAdvise(
    address: CUdeviceptr,
    bytes: usize,
    _advice: CUmem_advise,
    _device: CUdevice,
) -> CUresult {
    serve("cuMemAdvise", CURRENT, |call| call.managed(address, bytes))
}

unsafe extern "C" fn cuMemAdvise_v2(
    address: CUdeviceptr,
    bytes: usize,
    _advice: CUmem_advise,
    _place: CUmemLocation,
) -> CUresult {
    serve("cuMemAdvise_v2", CURRENT, |call| call.managed(address, bytes))
}

unsafe extern "C" fn cuMemPrefetchAsync(
    address: CUdeviceptr,
    bytes: usize,
    _device: CUdevice,
    stream: CUstream,
) -> CUresult {
    serve("cuMemPrefetchAsync", stream, |call| {
        call.stream(stream).and_then(|_| call.managed(address, bytes))
    })
}

unsafe extern "C" fn cuMemPrefetchAsync_v2(
    address: CUdeviceptr,
    bytes: usize,
    _place: CUmemLocation,
    _flags: c_uint,
    stream: CUstream,
) -> CUresult {
    serve("cuMemPrefetchAsync_v2", stream, |call| {
        call.stream(stream).and_then(|_| call.managed(address, bytes))
    })
}

unsafe extern "C" fn cuStreamAttachMemAsync(
    stream: CUstream,
    address: CUdeviceptr,
    _bytes: usize,
    _flags: c_uint,
) -> CUresult {
    serve("cuStreamAttachMemAsync", stream, |call| {
        call.stream(stream).and(ensure(
            call.heap.at(address).is_some_and(|it| it.kind == MemoryKind::Managed),
            INVALID_VALUE,
        ))
    })
}

unsafe extern "C" fn cuMemAllocPitch_v2(
    out: *mut CUdeviceptr,
    pitch: *mut usize,
    width: usize,
    height: usize,
    element: c_uint,
) -> CUresult {
    serve("cuMemAllocPitch_v2", CURRENT, |call| {
        ensure(matches!(element, 4 | 8 | 16), INVALID_VALUE)?;
        let row = width.checked_next_multiple_of(512).ok_or(OUT_OF_MEMORY)?;
        put(pitch, row)?;
        put(
            out,
            call.allocate(MemoryKind::Plain, row.saturating_mul(height), "cuMemAllocPitch".into())?,
        )
    })
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuMemAlloc_v2 = Some(cuMemAlloc_v2);
    table.cuMemAllocManaged = Some(cuMemAllocManaged);
    table.cuMemHostAlloc = Some(cuMemHostAlloc);
    table.cuMemAllocHost_v2 = Some(cuMemAllocHost_v2);
    table.cuMemHostGetDevicePointer_v2 = Some(cuMemHostGetDevicePointer_v2);
    table.cuMemFree_v2 = Some(cuMemFree_v2);
    table.cuMemFreeHost = Some(cuMemFreeHost);
    table.cuMemGetInfo_v2 = Some(cuMemGetInfo_v2);
    table.cuMemGetAddressRange_v2 = Some(cuMemGetAddressRange_v2);
    table.cuMemAdvise = Some(cuMemAdvise);
    table.cuMemAdvise_v2 = Some(cuMemAdvise_v2);
    table.cuMemPrefetchAsync = Some(cuMemPrefetchAsync);
    table.cuMemPrefetchAsync_v2 = Some(cuMemPrefetchAsync_v2);
    table.cuStreamAttachMemAsync = Some(cuStreamAttachMemAsync);
    table.cuMemAllocPitch_v2 = Some(cuMemAllocPitch_v2);
}
