//! What a stream that runs its work and a graph's recorder have in common.

use std::sync::Arc;

use super::run::Run;
use crate::driver::handle::RawContext;
use crate::memory::Work;
use crate::memory::allocation::Access;
use crate::sys::CUstream;
use crate::{Buffer, Kernel, Launch, Result};

/// Somewhere to queue work.
pub(crate) trait Enqueue {
    fn raw_context(&self) -> &Arc<RawContext>;

    /// Calls `enqueue` with the context current, ordered by `accesses`. It may run under a lock, so
    /// it must only queue.
    fn submit(
        &self,
        work: Work<'_>,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()>;

    /// The same for a kernel with no checks. `accesses` lack its variables.
    fn submit_launch(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()>;

    /// Gives a checked launch its record, and queues it.
    fn submit_checked(&self, run: &Run<'_>) -> Result<()>;

    /// Puts what is too long for a kernel's parameters on the GPU.
    fn upload_words(&self, words: &[u64]) -> Result<Buffer<u64>>;

    /// The address of a graph's [cell](crate::ptx::internal::check::Plan), or 0.
    fn cell(&self) -> Result<u64>;
}
