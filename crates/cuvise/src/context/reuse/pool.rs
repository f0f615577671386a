//! The context's private memory pool.

use std::sync::Arc;

use crate::driver::api::Api;
use crate::driver::handle::{Owned, RawContext};
use crate::sys::{
    CUdeviceptr, CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationType, CUmemLocation,
    CUmemLocationType, CUmemPool_attribute, CUmemPoolProps, CUmemoryPool, CUresult, CUstream,
};
use crate::{Attribute, CudaVersion, Device, ErrorKind, Result};

/// The device's default pool is shared with other libraries, so we tune one of our own.
pub(crate) struct Pool(Arc<Owned<CUmemoryPool>>);

/// Memory of a pool. Dropping it frees it at once, which for such memory never waits.
pub(crate) struct PoolBlock {
    address: Owned<CUdeviceptr>,
    _pool: Arc<Owned<CUmemoryPool>>,
}

pub(crate) fn free(api: &Api, address: CUdeviceptr) -> Result<()> {
    // SAFETY: `Owned` calls this once, and an allocation holds it back until all uses have finished.
    unsafe { call!(api, cuMemFree_v2(address)) }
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
    /// `None` if this driver or GPU has no pools, or there are not enough addresses for one.
    pub fn new(device: &Device, context: &Arc<RawContext>) -> Result<Option<Self>> {
        // A driver before 11.2 answers a query of this attribute with an error.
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
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(None),
            pool => Self(Arc::new(pool?.surviving_reset())),
        };
        // By default a pool hands its free memory back at every wait.
        pool.keep_at_most(u64::MAX)?;
        if context.api.version < CudaVersion::new(11, 5) {
            pool.forbid_opportunistic_reuse()?;
        }
        Ok(Some(pool))
    }

    /// It would give one stream the memory that another has freed, once that free seems to have run. Other
    /// projects found that it corrupts memory before CUDA 11.5.
    fn forbid_opportunistic_reuse(&self) -> Result<()> {
        let reuse = CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC;
        let mut is_allowed: std::ffi::c_int = 0;
        // SAFETY: this attribute is an `int`.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolSetAttribute(self.0.get(), reuse, (&raw mut is_allowed).cast()))
        })
    }

    pub fn keep_at_most(&self, mut bytes: u64) -> Result<()> {
        let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: this attribute is a `u64`.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolSetAttribute(self.0.get(), threshold, (&raw mut bytes).cast()))
        })
    }

    pub fn statistic(&self, attribute: CUmemPool_attribute) -> Result<usize> {
        let mut bytes = 0_u64;
        // SAFETY: each statistic is a `u64`.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolGetAttribute(self.0.get(), attribute, (&raw mut bytes).cast()))
        })?;
        Ok(bytes as usize)
    }

    /// Gives the memory that no block uses back to the system.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: the pool is alive.
        self.0.context.with(|api| unsafe { call!(api, cuMemPoolTrimTo(self.0.get(), 0)) })
    }

    /// A block that exists once `stream` has done its work so far.
    ///
    /// # Safety
    ///
    /// `stream` must be alive, and of the pool's context.
    pub unsafe fn allocate(&self, bytes: usize, stream: CUstream) -> Result<PoolBlock> {
        let address = self.0.context.own(
            // SAFETY: the pool and the stream are alive.
            |api| unsafe { fetch!(api, cuMemAllocFromPoolAsync(bytes, self.0.get(), stream)) },
            free,
        )?;
        Ok(PoolBlock { address: address.surviving_reset(), _pool: Arc::clone(&self.0) })
    }

    /// Lets kernels on `device` use the pool's memory.
    pub fn open_to(&self, device: &Device) -> Result<()> {
        // SAFETY: one descriptor is given, as the count says.
        self.0.context.with(|api| unsafe {
            call!(api, cuMemPoolSetAccess(self.0.get(), &read_write(device), 1))
        })
    }
}

impl PoolBlock {
    pub fn address(&self) -> CUdeviceptr {
        self.address.get()
    }

    /// Frees it once `stream` has done its work so far.
    ///
    /// # Safety
    ///
    /// `stream` must be alive, of the pool's context, and ordered after every use. After a success
    /// the block may only be dropped.
    pub unsafe fn free_on(&mut self, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        let free = |api: &Api| unsafe { call!(api, cuMemFreeAsync(self.address.get(), stream)) };
        self.address.context.with(free)?;
        self.address.disown();
        Ok(())
    }
}
