//! The context's private memory pool, and giving memory back.

use std::sync::Arc;

use super::allocation::{self, Allocation, Memory};
use crate::handle::{Owned, RawContext};
use crate::order::tracker::WHOLE;
use crate::order::{Access, Ledger, Sink};
use crate::sys::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationType, CUmemLocation, CUmemLocationType,
    CUmemPool_attribute, CUmemPoolProps, CUmemoryPool, CUresult,
};
use crate::{Attribute, Context, CudaVersion, Device, ErrorKind, Result, Stream};

/// The device's default pool is shared with other libraries, so we tune one of our own.
pub(crate) struct Pool(Arc<Owned<CUmemoryPool>>);

/// How much memory is in use, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// What the GPU has.
    pub total: usize,
    /// What no process has taken.
    pub free: usize,
    /// What the context's pool has taken. `None` without a pool, or before CUDA 11.3.
    pub pool_reserved: Option<usize>,
    /// The part of that which is in buffers or in streams' caches.
    pub pool_used: Option<usize>,
    /// What streams keep for reuse.
    pub cached: usize,
}

pub(crate) fn location(device: &Device) -> CUmemLocation {
    let mut location = CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        ..Default::default()
    };
    location.__bindgen_anon_1.id = device.ordinal() as i32;
    location
}

pub(crate) fn read_write(device: &Device) -> CUmemAccessDesc {
    CUmemAccessDesc {
        location: location(device),
        flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}

impl Pool {
    /// `None` if this driver or GPU has no pools.
    pub fn new(device: &Device, context: &Arc<RawContext>) -> Result<Option<Self>> {
        // An older driver takes the question itself for an error.
        if context.api.version < CudaVersion::new(11, 2)
            || device.attribute(Attribute::MEMORY_POOLS)? == 0
        {
            return Ok(None);
        }
        let allocation_type = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        let properties = CUmemPoolProps {
            allocType: allocation_type,
            location: location(device),
            ..Default::default()
        };
        let pool = context.own(
            // SAFETY: the properties are valid, with every reserved byte zero.
            |api| unsafe { fetch!(api, cuMemPoolCreate(&properties)) },
            // SAFETY: the pool is ours, and the driver lets pending frees finish.
            |api, raw| unsafe { call!(api, cuMemPoolDestroy(raw)) },
        );
        let pool = match pool {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_SUPPORTED) => return Ok(None),
            pool => Self(Arc::new(pool?)),
        };
        // By default a pool hands its free memory back at every wait.
        pool.keep_at_most(u64::MAX)?;
        Ok(Some(pool))
    }

    fn keep_at_most(&self, mut bytes: u64) -> Result<()> {
        let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: this attribute is a `u64`.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolSetAttribute(self.0.get(), threshold, (&raw mut bytes).cast()))
        })
    }

    fn statistic(&self, attribute: CUmemPool_attribute) -> Result<usize> {
        let mut bytes = 0_u64;
        // SAFETY: each statistic is a `u64`.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolGetAttribute(self.0.get(), attribute, (&raw mut bytes).cast()))
        })?;
        Ok(bytes as usize)
    }

    /// Lets kernels on `device` use the pool's memory.
    pub fn open_to(&self, device: &Device) -> Result<()> {
        // SAFETY: one descriptor is given, as the count says.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolSetAccess(self.0.get(), &read_write(device), 1))
        })
    }
}

impl Stream {
    /// A block of `bytes`, which is not zero, that this stream may use at once.
    #[inline]
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        crate::process::check()?;
        let cached = self.0.state.lock().local.cache.take(bytes);
        cached.map_or_else(|| self.context().retrying(bytes, || self.allocate_anew(bytes)), Ok)
    }

    #[inline(never)]
    fn allocate_anew(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let context = Sink::context(self);
        let mut allocation = match &self.0.queue.context.pool {
            None => Allocation::plain(context, bytes)?,
            Some(Pool(pool)) => {
                // SAFETY: the pool and the stream are alive.
                let allocate = |api: &_| unsafe {
                    fetch!(api, cuMemAllocFromPoolAsync(bytes, pool.get(), self.as_raw()))
                };
                let block = context.own(allocate, allocation::free)?;
                Allocation::new(
                    context,
                    block.get(),
                    bytes,
                    Memory::Pooled(block, Arc::clone(pool) as _),
                )
            }
        };
        allocation.ledger = Ledger::new(Some(&self.0));
        allocation.home = Some(Arc::clone(&self.0));
        let allocation = Arc::new(allocation);
        // The memory exists only once the stream gets here, so others must wait as for a write.
        let creation = Access { resource: &allocation, range: WHOLE, write: true, is_copy: false };
        self.0.submit(&[Some(creation)], |_| Ok(()))?;
        Ok(allocation)
    }
}

impl Context {
    /// Runs `allocate`, and if memory has run out, gives back all that can be and runs it again.
    pub(crate) fn retrying<T>(
        &self,
        bytes: usize,
        mut allocate: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.trim()?,
            result => return result,
        }
        allocate().map_err(|error| match self.memory_usage() {
            Ok(Usage { free, total, .. }) => error.during(format!(
                "cannot allocate {bytes} bytes; the GPU has {free} of {total} free"
            )),
            Err(_) => error,
        })
    }

    /// Waits for every stream, then gives cached and pooled memory that no buffer uses back to the
    /// system. An allocation that finds no memory does this by itself.
    #[doc(alias = "cuMemPoolTrimTo")]
    pub fn trim(&self) -> Result<()> {
        for stream in self.streams()? {
            let evicted = stream.0.state.lock().local.cache.evict(0, 0);
            drop(evicted);
        }
        self.synchronize()?;
        self.0.pool.iter().try_for_each(|pool| {
            // SAFETY: the pool is alive.
            self.0.raw.with(|api| unsafe { call!(api, cuMemPoolTrimTo(pool.0.get(), 0)) })
        })
    }

    /// Limits how much memory the pool holds on to when buffers do not need it. By default it
    /// keeps everything until [`trim`](Self::trim). Without a pool, nothing is held.
    #[doc(alias = "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD")]
    pub fn set_pool_limit(&self, bytes: usize) -> Result<()> {
        self.0.pool.iter().try_for_each(|pool| pool.keep_at_most(bytes as u64))
    }

    /// How much memory is free, pooled and cached.
    #[doc(alias = "cuMemGetInfo")]
    pub fn memory_usage(&self) -> Result<Usage> {
        let mut total = 0;
        // SAFETY: both pointers are valid for a write.
        let free = self.0.raw.with(|api| unsafe { fetch!(api, cuMemGetInfo_v2(&mut total)) })?;
        let pool =
            self.0.pool.as_ref().filter(|_| self.0.raw.api.version >= CudaVersion::new(11, 3));
        let statistic = |attribute| pool.map(|pool| pool.statistic(attribute)).transpose();
        Ok(Usage {
            total,
            free,
            pool_reserved: statistic(CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            pool_used: statistic(CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            cached: self
                .streams()?
                .iter()
                .map(|stream| stream.0.state.lock().local.cache.bytes())
                .sum(),
        })
    }
}
