//! What a stream and a graph capture have in common.

use std::sync::Arc;

use crate::Result;
use crate::handle::RawContext;
use crate::memory::allocation::Access;
use crate::sys::CUstream;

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
}
