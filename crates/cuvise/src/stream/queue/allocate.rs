//! Taking memory from the stream's cache, the pool or the driver.

use std::sync::Arc;

use super::Queue;
use crate::driver::process;
use crate::memory::allocation::Allocation;
use crate::memory::work::is_beyond_doubt;
use crate::memory::{Region, Work};
use crate::stream::enqueue::Enqueue;
use crate::{Buffer, ErrorKind, Result};

impl Queue {
    /// Clears the poison of an earlier buffer from a new one that nothing is about to overwrite.
    pub fn renew(&self, region: Region<'_>) -> Result<()> {
        let accesses = [region.access(true)];
        if is_beyond_doubt(self.timeline.log(), &accesses) {
            return Ok(());
        }
        self.submit(Work::Clear, &accesses, |_| Ok(()))
    }

    /// Bytes that the caller overwrites before it reads them.
    pub fn scratch(&self, bytes: usize) -> Result<Buffer<u8>> {
        Buffer::new(&self.context, bytes, |bytes| self.allocate(bytes))
    }

    /// A block of `bytes`, which is not zero, that this stream may use at once.
    #[inline(always)]
    pub fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        process::check()?;
        let cached = self.cache.take(bytes).and_then(|block| block.downcast().ok());
        cached.map_or_else(|| self.allocate_anew(bytes), Ok)
    }

    #[inline(never)]
    fn allocate_anew(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let context = &self.context;
        let plain = || Allocation::plain(context, bytes, self.settings.block_cache);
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
        let allocation = Arc::new(allocation.at_home(&self.cache));
        // The memory exists only once the stream gets here, so others must wait as for a write.
        self.submit(Work::Order, &[Region::of(&allocation).access(true)], |_| Ok(()))?;
        Ok(allocation)
    }
}
