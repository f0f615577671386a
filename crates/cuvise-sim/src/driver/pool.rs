//! Stream-ordered allocation.

use super::prelude::*;
use crate::heap::MemoryKind;
use crate::report::{self, Report};
use crate::state::objects::Pool;
use crate::state::work::Work;

impl Call<'_> {
    fn pool(&mut self, pool: CUmemoryPool) -> Status<&mut Pool> {
        self.pools.get_mut(&pool.id()).filter(|pool| !pool.is_destroyed).ok_or(INVALID_VALUE)
    }

    fn add_pool(&mut self, device: usize, is_default: bool) -> Status<CUmemoryPool> {
        ensure(self.config.has_pools, NOT_SUPPORTED)?;
        let existing = self
            .pools
            .iter()
            .find(|(_, pool)| is_default && pool.is_default && pool.device == device);
        let id = existing.map_or_else(|| self.handle(), |(&id, _)| id);
        self.pools.entry(id).or_insert_with(|| Pool { device, is_default, ..Pool::default() });
        Ok(raw(id))
    }

    /// A destroyed pool lasts until its last allocation is freed.
    pub fn return_to_pool(&mut self, id: u64, address: u64, bytes: usize) {
        let Some(pool) = self.pools.get_mut(&id) else { return };
        pool.used -= if pool.live.remove(&address) { bytes } else { 0 };
        if pool.is_destroyed && pool.live.is_empty() {
            self.pools.remove(&id);
        }
    }

    /// Allocations inside a graph are not modelled.
    fn outside_capture(&mut self, stream: CUstream) -> Status {
        let id = self.stream(stream)?;
        match self.queues[&id].capture {
            Some(capture) => {
                Err(self.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED))
            }
            None => self.forbid_in_capture(),
        }
    }

    fn allocate_from(
        &mut self,
        handle: CUmemoryPool,
        bytes: usize,
        stream: CUstream,
    ) -> Status<u64> {
        let (context, _) = self.current()?;
        let device = self.pool(handle)?.device;
        self.outside_capture(stream)?;
        if bytes == 0 {
            return Ok(0);
        }
        if !self.config.is_at_least(11, 5) && !self.pool(handle)?.is_cautious {
            let message = "before CUDA 11.5, a pool's opportunistic reuse can give out memory that another \
                           stream still uses; set `CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC` to 0";
            self.fail(context, Report::new(report::Kind::StreamRace, message));
        }
        let free = self.free_bytes(device);
        let pool = self.pool(handle)?;
        ensure(bytes <= free + pool.reserved - pool.used, OUT_OF_MEMORY)?;
        let address = self
            .heap
            .allocate(MemoryKind::Pooled(handle.id()), bytes, context, "a pool".into())
            .ok_or(OUT_OF_MEMORY)?;
        let pool = self.pool(handle)?;
        pool.used += bytes;
        pool.reserved = pool.reserved.max(pool.used);
        pool.live.insert(address);
        self.submit(stream, Work::Allocate(address)).map(|()| address)
    }
}

unsafe extern "C" fn cuMemPoolCreate(
    out: *mut CUmemoryPool,
    properties: *const CUmemPoolProps,
) -> CUresult {
    serve("cuMemPoolCreate", CURRENT, |call| {
        let device =
            call.device(properties.as_ref().ok_or(INVALID_VALUE)?.location.__bindgen_anon_1.id)?;
        put(out, call.add_pool(device, false)?)
    })
}

unsafe extern "C" fn cuDeviceGetDefaultMemPool(
    out: *mut CUmemoryPool,
    device: CUdevice,
) -> CUresult {
    serve("cuDeviceGetDefaultMemPool", device, |call| {
        put(out, call.add_pool(call.device(device)?, true)?)
    })
}

unsafe extern "C" fn cuDeviceGetMemPool(out: *mut CUmemoryPool, device: CUdevice) -> CUresult {
    serve("cuDeviceGetMemPool", device, |call| put(out, call.add_pool(call.device(device)?, true)?))
}

unsafe extern "C" fn cuMemPoolDestroy(handle: CUmemoryPool) -> CUresult {
    serve("cuMemPoolDestroy", handle, |call| {
        let pool = call.pool(handle)?;
        ensure(!pool.is_default, INVALID_VALUE)?;
        pool.is_destroyed = true;
        call.return_to_pool(handle.id(), 0, 0);
        Ok(())
    })
}

unsafe extern "C" fn cuMemPoolSetAttribute(
    pool: CUmemoryPool,
    attribute: CUmemPool_attribute,
    value: *mut c_void,
) -> CUresult {
    serve("cuMemPoolSetAttribute", pool, |call| {
        let pool = call.pool(pool)?;
        ensure(!value.is_null(), INVALID_VALUE)?;
        match attribute {
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => {
                pool.threshold = *value.cast::<u64>();
            }
            CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => {
                pool.is_cautious = *value.cast::<c_int>() == 0;
            }
            _ => return Err(NOT_SUPPORTED),
        }
        Ok(())
    })
}

unsafe extern "C" fn cuMemPoolGetAttribute(
    pool: CUmemoryPool,
    attribute: CUmemPool_attribute,
    out: *mut c_void,
) -> CUresult {
    serve("cuMemPoolGetAttribute", pool, |call| {
        let has_statistics = call.config.is_at_least(11, 3);
        let pool = call.pool(pool)?;
        if attribute == CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC {
            return put(out.cast(), c_int::from(!pool.is_cautious));
        }
        put(
            out.cast(),
            match attribute {
                CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.threshold,
                CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT if has_statistics => {
                    pool.reserved as u64
                }
                CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT if has_statistics => {
                    pool.used as u64
                }
                _ => return Err(INVALID_VALUE),
            },
        )
    })
}

unsafe extern "C" fn cuMemPoolTrimTo(pool: CUmemoryPool, keep: usize) -> CUresult {
    serve("cuMemPoolTrimTo", pool, |call| {
        call.pool(pool).map(|pool| pool.reserved = pool.reserved.min(keep).max(pool.used))
    })
}

unsafe extern "C" fn cuMemPoolSetAccess(
    pool: CUmemoryPool,
    access: *const CUmemAccessDesc,
    count: usize,
) -> CUresult {
    serve("cuMemPoolSetAccess", pool, |call| {
        call.pool(pool).map(drop).and(ensure(!access.is_null(), INVALID_VALUE))?;
        for access in std::slice::from_raw_parts(access, count) {
            let device = call.device(access.location.__bindgen_anon_1.id)?;
            call.contexts
                .values_mut()
                .filter(|context| context.device == device)
                .for_each(|context| context.viewer.granted.push(pool.id()));
        }
        Ok(())
    })
}

unsafe extern "C" fn cuMemAllocAsync(
    out: *mut CUdeviceptr,
    bytes: usize,
    stream: CUstream,
) -> CUresult {
    serve("cuMemAllocAsync", stream, |call| {
        let pool = call.current().and_then(|(_, device)| call.add_pool(device, true))?;
        put(out, call.allocate_from(pool, bytes, stream)?)
    })
}

unsafe extern "C" fn cuMemAllocFromPoolAsync(
    out: *mut CUdeviceptr,
    bytes: usize,
    pool: CUmemoryPool,
    stream: CUstream,
) -> CUresult {
    serve("cuMemAllocFromPoolAsync", pool, |call| {
        put(out, call.allocate_from(pool, bytes, stream)?)
    })
}

unsafe extern "C" fn cuMemFreeAsync(address: CUdeviceptr, stream: CUstream) -> CUresult {
    serve("cuMemFreeAsync", stream, |call| {
        call.outside_capture(stream)?;
        if address == 0 {
            return Ok(());
        }
        let Some((MemoryKind::Pooled(pool), bytes)) =
            call.heap.at(address).map(|it| (it.kind, it.len))
        else {
            return Err(INVALID_VALUE);
        };
        ensure(
            call.pools.get(&pool).is_some_and(|pool| pool.live.contains(&address)),
            INVALID_VALUE,
        )?;
        call.submit(stream, Work::Free(address)).map(|()| call.return_to_pool(pool, address, bytes))
    })
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuMemPoolCreate = Some(cuMemPoolCreate);
    table.cuDeviceGetDefaultMemPool = Some(cuDeviceGetDefaultMemPool);
    table.cuDeviceGetMemPool = Some(cuDeviceGetMemPool);
    table.cuMemPoolDestroy = Some(cuMemPoolDestroy);
    table.cuMemPoolSetAttribute = Some(cuMemPoolSetAttribute);
    table.cuMemPoolGetAttribute = Some(cuMemPoolGetAttribute);
    table.cuMemPoolTrimTo = Some(cuMemPoolTrimTo);
    table.cuMemPoolSetAccess = Some(cuMemPoolSetAccess);
    table.cuMemAllocAsync = Some(cuMemAllocAsync);
    table.cuMemAllocFromPoolAsync = Some(cuMemAllocFromPoolAsync);
    table.cuMemFreeAsync = Some(cuMemFreeAsync);
}
