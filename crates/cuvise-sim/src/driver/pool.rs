//! Stream-ordered allocation.

use CUmemPool_attribute as A;

use super::prelude::*;
use crate::heap::{Allocation, MemoryKind};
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

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuMemPoolCreate, CURRENT, |call, out, properties| {
        let device = call.device_at(properties.as_ref().ok_or(INVALID_VALUE)?.location)?;
        put(out, call.add_pool(device, false)?)
    });

    serve!(table.cuDeviceGetDefaultMemPool, device, |call, out, device| {
        put(out, call.add_pool(call.device(device)?, true)?)
    });

    serve!(table.cuDeviceGetMemPool, device, |call, out, device| {
        put(out, call.add_pool(call.device(device)?, true)?)
    });

    serve!(table.cuMemPoolDestroy, handle, |call, handle| {
        let pool = call.pool(handle)?;
        ensure(!pool.is_default, INVALID_VALUE)?;
        pool.is_destroyed = true;
        call.return_to_pool(handle.id(), 0, 0);
        Ok(())
    });

    serve!(table.cuMemPoolSetAttribute, pool, |call, pool, attribute, value| {
        let pool = call.pool(pool)?;
        ensure(!value.is_null(), INVALID_VALUE)?;
        match attribute {
            A::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.threshold = *value.cast::<u64>(),
            A::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => {
                pool.is_cautious = *value.cast::<c_int>() == 0;
            }
            _ => return Err(NOT_SUPPORTED),
        }
        Ok(())
    });

    serve!(table.cuMemPoolGetAttribute, pool, |call, pool, attribute, out| {
        let has_statistics = call.config.is_at_least(11, 3);
        let pool = call.pool(pool)?;
        if attribute == A::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC {
            return put(out.cast(), c_int::from(!pool.is_cautious));
        }
        let value = match attribute {
            A::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.threshold,
            A::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT if has_statistics => pool.reserved as u64,
            A::CU_MEMPOOL_ATTR_USED_MEM_CURRENT if has_statistics => pool.used as u64,
            _ => return Err(INVALID_VALUE),
        };
        put(out.cast(), value)
    });

    serve!(table.cuMemPoolTrimTo, pool, |call, pool, keep| {
        call.pool(pool).map(|pool| pool.reserved = pool.reserved.min(keep).max(pool.used))
    });

    serve!(table.cuMemPoolSetAccess, pool, |call, pool, access, count| {
        call.pool(pool).map(drop).and(ensure(!access.is_null(), INVALID_VALUE))?;
        for access in std::slice::from_raw_parts(access, count) {
            let device = call.device_at(access.location)?;
            call.contexts
                .values_mut()
                .filter(|context| context.device == device)
                .for_each(|context| context.viewer.granted.push(pool.id()));
        }
        Ok(())
    });

    serve!(table.cuMemAllocAsync, stream, |call, out, bytes, stream| {
        let pool = call.current().and_then(|(_, device)| call.add_pool(device, true))?;
        put(out, call.allocate_from(pool, bytes, stream)?)
    });

    serve!(table.cuMemAllocFromPoolAsync, pool, |call, out, bytes, pool, stream| {
        put(out, call.allocate_from(pool, bytes, stream)?)
    });

    serve!(table.cuMemFreeAsync, stream, |call, address, stream| {
        call.outside_capture(stream)?;
        if address == 0 {
            return Ok(());
        }
        let &mut Allocation { kind, len, .. } = call.heap.at(address).ok_or(INVALID_VALUE)?;
        let MemoryKind::Pooled(pool) = kind else { return Err(INVALID_VALUE) };
        ensure(call.pools.get(&pool).is_some_and(|it| it.live.contains(&address)), INVALID_VALUE)?;
        call.submit(stream, Work::Free(address)).map(|()| call.return_to_pool(pool, address, len))
    });
}
