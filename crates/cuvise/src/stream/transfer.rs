//! What uploads and downloads share.
//!
//! The driver may touch ordinary host memory after an asynchronous copy has returned, so data passes
//! through leased pinned memory, a piece at a time and several pieces at once. When other streams
//! hold all of that, the driver gets the caller's slice and the call waits for the copy. Either way
//! a transfer waits only for its own stream.

use std::thread;

use parking_lot::Mutex;

use super::Stream;
use crate::Result;
use crate::api::Api;
use crate::enqueue::Enqueue;
use crate::memory::Region;
use crate::staging::{Area, Lease, SMALL};
use crate::sys::CUstream;

/// A further thread pays for its start once it has this much to copy.
const BYTES_PER_THREAD: usize = 4 << 20;

impl Stream {
    /// Even a transfer that fits one chunk is cut up, so that the host and the GPU copy at once.
    pub(super) fn piece_size(&self, bytes: usize) -> usize {
        if bytes <= SMALL {
            return SMALL;
        }
        (bytes / 4).next_multiple_of(4096).max(256 << 10).min(self.0.settings.chunk_bytes)
    }

    /// Whether a transfer of `bytes` may pass through pinned memory.
    pub(super) fn stages(&self, bytes: usize) -> bool {
        self.0.settings.staging || bytes <= SMALL
    }

    pub(super) fn try_lease(&self, area: Area, bytes: usize) -> Option<Lease> {
        self.0.timeline.try_lease(&self.0.staging, &self.0.context.0.timelines, area, bytes)
    }

    /// Like [`try_lease`](Self::try_lease), and also waits for this stream's own earlier copies.
    pub(super) fn lease(&self, area: Area, bytes: usize) -> Result<Option<Lease>> {
        self.0.timeline.lease(&self.0.staging, &self.0.context.0.timelines, area, bytes)
    }

    /// Runs `work` on as many threads as `bytes` are worth, this one included.
    pub(super) fn in_parallel(
        &self,
        bytes: usize,
        work: impl Fn() -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.0.settings.copy_threads.min(bytes / BYTES_PER_THREAD);
        let _current = self.raw_context().enter()?;
        if threads <= 1 {
            return work();
        }
        let help = || self.raw_context().enter().and_then(|_current| work());
        thread::scope(|scope| {
            // If a thread cannot start, the others do its share.
            let spawn = |_| {
                thread::Builder::new().name("cuvise-copy".into()).spawn_scoped(scope, help).ok()
            };
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let join = |helper: thread::ScopedJoinHandle<'_, _>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().fold(work(), |result, helper| result.and(join(helper)))
        })
    }

    /// Queues a copy that uses the caller's own memory, and returns only once it is over.
    pub(super) fn copy_directly(
        &self,
        region: Region<'_>,
        write: bool,
        copy: impl FnOnce(&Api, CUstream) -> Result<()>,
    ) -> Result<()> {
        // The driver may block in such a copy until the stream is idle, with our lock held.
        // Waiting first leaves it only the copy itself to block for.
        self.submit(&[region.copy_access(write)], |_| Ok(()))?;
        self.drain()?;
        let api = &self.raw_context().api;
        let operation =
            self.submit_numbered(&[region.copy_access(write)], |stream| copy(api, stream))?;
        // The caller's memory must not be freed under the copy, so a failed wait is tried again.
        self.drain().or_else(|error| self.drain().and(Err(error)))?;
        if write { Ok(()) } else { self.0.timeline.collect_violations(operation) }
    }
}

/// Takes an item without holding the lock while it is used.
pub(super) fn next<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    items.lock().next()
}
