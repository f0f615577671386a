//! How much memory a context holds, and giving it back.

use crate::driver::process;
use crate::sys::CUmemPool_attribute;
use crate::{Context, CudaVersion, ErrorKind, Result};

/// How much memory is in use, in bytes. [`Context::memory_usage`] gives it.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let _weights = stream.zeroed::<u8>(4 << 20)?;
/// let usage = context.memory_usage()?;
/// assert!(usage.total - usage.free >= 4 << 20);
/// # Ok::<(), cuvise::Error>(())
/// ```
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

/// # Watching and limiting memory
impl Context {
    /// Runs `allocate`, and while memory has run out, gives back more and runs it again. It waits
    /// for other streams only if nothing else helps.
    pub(crate) fn retrying<T>(
        &self,
        bytes: usize,
        mut allocate: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.give_back_unused(),
            result => return result,
        }
        self.trimming(allocate).map_err(|error| match self.memory_usage() {
            Ok(Usage { free, total, .. }) if error.kind() == ErrorKind::OutOfMemory => error
                .during(format!(
                    "cannot allocate {bytes} bytes; the GPU has {free} of {total} free"
                )),
            _ => error,
        })
    }

    /// Runs `allocate`, and if memory has run out, trims and runs it again.
    pub(crate) fn trimming<T>(&self, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim().and_then(|()| allocate())
            }
            result => result,
        }
    }

    fn give_back_unused(&self) {
        self.0.caches.empty();
        self.0.timelines.collect();
    }

    /// Waits for every stream, and for other GPUs' work on buffers that were dropped here. Then it
    /// gives all memory that no buffer uses back to the system, but for the pinned memory that
    /// transfers use. An allocation that finds no memory does this by itself.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors). It leaves violations for the next wait.
    #[doc(alias = "cuMemPoolTrimTo")]
    pub fn trim(&self) -> Result<()> {
        process::check()?;
        // Callbacks that run during the first round may drop buffers, which the second gives back.
        for _ in 0..2 {
            self.give_back_unused();
            self.drain()?;
            self.0.timelines.wait_for_foreign();
            self.0.raw.releaser.flush();
        }
        self.0.pool.iter().try_for_each(|pool| pool.trim())
    }

    /// Limits how much memory the pool holds on to when buffers do not need it. By default it
    /// keeps everything until [`trim`](Self::trim). Without a pool, nothing is held.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD")]
    pub fn set_pool_limit(&self, bytes: usize) -> Result<()> {
        self.0.pool.iter().try_for_each(|pool| pool.keep_at_most(bytes as u64))
    }

    /// How much memory is free, pooled and cached.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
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
            cached: self.0.caches.bytes(),
        })
    }
}
