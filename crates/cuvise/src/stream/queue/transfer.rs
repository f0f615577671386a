//! What uploads and downloads share.
//!
//! The driver may touch ordinary host memory after an asynchronous copy has returned, so data passes
//! through leased pinned memory, a piece at a time and several pieces at once. When other streams
//! hold all of that, the driver gets the caller's slice and the call waits for the copy. Either way
//! a transfer waits only for its own stream.

use std::thread;

use parking_lot::Mutex;

use super::Queue;
use crate::Result;
use crate::context::staging::Staged;
use crate::context::staging::{Lease, SMALL};
use crate::driver::api::Api;
use crate::memory::allocation::Access;
use crate::memory::{Region, Work};
use crate::stream::enqueue::Enqueue;
use crate::sys::CUstream;

/// A further thread pays for its start once it has this much to copy.
const BYTES_PER_THREAD: usize = 4 << 20;

impl Queue {
    /// Even a transfer that fits one chunk is cut up, so that the host and the GPU copy at once.
    pub(super) fn piece_size(&self, bytes: usize) -> usize {
        if bytes <= SMALL {
            return SMALL;
        }
        (bytes / 4).next_multiple_of(4096).max(256 << 10).min(self.settings.chunk_bytes)
    }

    /// Whether a transfer of `bytes` may pass through pinned memory.
    pub(super) fn stages(&self, bytes: usize) -> bool {
        self.settings.staging || bytes <= SMALL
    }

    /// Runs `work` on as many threads as `bytes` are worth, this one included.
    pub(super) fn in_parallel(
        &self,
        bytes: usize,
        work: impl Fn() -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.settings.copy_threads.min(bytes / BYTES_PER_THREAD);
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

    /// Queues a copy to or from `lease`, whose memory `copy` is given. The context must be current.
    pub(super) fn submit_staged(
        &self,
        work: Work<'_>,
        access: Option<Access<'_>>,
        lease: Lease,
        copy: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<Staged<'_>> {
        let accesses = [access];
        self.stager.submit(&accesses, self.admit(), lease, |memory, operation| {
            copy(memory).map(|()| work.note(self.timeline.log(), operation, &accesses))
        })
    }

    /// Queues a copy that uses the caller's own memory, and returns only once it is over. `work` says
    /// which way it goes.
    pub(super) fn copy_directly(
        &self,
        region: Region<'_>,
        work: Work<'_>,
        copy: impl FnOnce(&Api, CUstream) -> Result<()>,
    ) -> Result<()> {
        let is_upload = matches!(work, Work::Set);
        let accesses = [region.copy_access(is_upload)];
        // The driver may block in such a copy until the stream is idle, with our lock held.
        // Waiting first leaves it only the copy itself to block for.
        self.submit(if is_upload { Work::Order } else { work }, &accesses, |_| Ok(()))?;
        self.drain()?;
        if matches!(work, Work::Download(verdict) if verdict.is_bad()) {
            return Ok(());
        }
        let api = &self.raw_context().api;
        self.submit(work, &accesses, |stream| copy(api, stream))?;
        // The caller's memory must not be freed under the copy, so a failed wait is tried again.
        self.drain().or_else(|error| self.drain().and(Err(error))).map(drop)
    }
}

/// Takes an item without holding the lock while it is used.
pub(super) fn next<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    items.lock().next()
}
