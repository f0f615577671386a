//! What a stream and a graph's recorder have in common.

use std::sync::Arc;

use crate::handle::RawContext;
use crate::memory::Region;
use crate::memory::allocation::Access;
use crate::sys::CUstream;
use crate::{Kernel, Result};

/// Somewhere to queue work.
pub(crate) trait Enqueue {
    fn raw_context(&self) -> &Arc<RawContext>;

    /// Calls `enqueue` with the context current, ordered by `accesses`. It may run under a lock, so
    /// it must only queue.
    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()>;

    /// Hears of a kernel before its launch is submitted, since a graph must keep its module.
    fn expect_launch(&self, kernel: &Kernel) -> Result<()>;

    /// Hears that the next operation sets all of `region`, and reads none of it.
    fn expect_overwrite(&self, region: Region<'_>);
}
