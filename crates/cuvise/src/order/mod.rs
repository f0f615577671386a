//! The tracker bound to CUDA: a stream's state, host waits, and keeping things alive for work.

pub(crate) mod tracker;

mod sync {
    pub use std::sync::atomic::AtomicU64;

    pub use parking_lot::{Mutex, MutexGuard};
}

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crate::context::ContextCore;
use crate::event;
use crate::handle::{Owned, RawContext};
use crate::memory::allocation::Allocation;
use crate::memory::cache::BlockCache;
use crate::sys::{CUevent, CUevent_flags, CUstream};
use crate::transfer::Ring;
use crate::{Error, Result, Settings, Stream};

/// A stream, as its handles and the buffers that it has used share it.
pub(crate) type Lane = tracker::Timeline<Queue>;
pub(crate) type Ledger = tracker::Ledger<Queue>;
pub(crate) type Access<'a> = tracker::Access<'a, Queue>;

/// Something to drop once the GPU has finished with it.
pub(crate) type Keepsake = Arc<dyn Any + Send + Sync>;

pub(crate) struct Queue {
    pub raw: Owned<CUstream>,
    pub context: Arc<ContextCore>,
    pub settings: Settings,
    /// How many `Stream`s there are. The last one closes the lane, and nothing is queued after.
    pub handles: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Local {
    pub cache: BlockCache,
    pub ring: Ring,
    /// Each with the operation that must finish first.
    pub kept: VecDeque<(u64, Keepsake)>,
}

impl tracker::Queue for Queue {
    type Resource = Arc<Allocation>;
    type Event = Arc<Owned<CUevent>>;
    type Error = Error;
    type Local = Local;

    #[inline(always)]
    fn ledger(allocation: &Arc<Allocation>) -> &Ledger {
        &allocation.ledger
    }

    fn admit(&self, access: &Access<'_>) -> Result<bool> {
        self.context.admit(access)
    }

    fn record(&self, spare: Option<Self::Event>) -> Result<Self::Event> {
        let context = &self.raw.context;
        let event = match spare {
            Some(event) => event,
            None => Arc::new(event::create(context, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?),
        };
        let _current = context.enter()?;
        // SAFETY: both handles are alive, and of the current context.
        unsafe { call!(&context.api, cuEventRecord(event.get(), self.raw.get())) }.map(|()| event)
    }

    fn wait(&self, event: &Self::Event) -> Result<()> {
        // SAFETY: both handles are alive, and whoever submits has made our context current.
        unsafe { call!(&self.raw.context.api, cuStreamWaitEvent(self.raw.get(), event.get(), 0)) }
    }
}

impl ContextCore {
    /// Fails if work in this context may not make the access, else says whether the buffer is ours.
    pub fn admit(&self, access: &Access<'_>) -> Result<bool> {
        let theirs = &access.resource.context;
        if Arc::ptr_eq(&self.raw, theirs) {
            return Ok(true);
        }
        let is_portable = access.is_copy || access.resource.is_host_visible;
        let is_peer = || {
            access.resource.is_open_to_peers()
                && self.peers.lock().iter().any(|peer| Arc::ptr_eq(peer, theirs))
        };
        if Arc::ptr_eq(&self.raw.api, &theirs.api) && (is_portable || is_peer()) {
            return Ok(false);
        }
        let fix = "copy it over with `Stream::copy`, or call `Context::enable_peer_access`, \
                   which opens all but growable and adopted buffers";
        Err(Error::wrong_context("a buffer").with_fix(fix))
    }
}

impl Lane {
    /// An event that follows `operation`, unless that is known to have finished.
    pub fn event_after(&self, operation: u64) -> Result<Option<(u64, Arc<Owned<CUevent>>)>> {
        let mut state = self.state.lock();
        // Asked under the lock: a closed lane has finished everything, and takes no more events.
        if self.is_done(operation) { Ok(None) } else { self.mark(&mut state, operation).map(Some) }
    }

    /// Blocks until `operation` has finished.
    pub fn wait_for(&self, operation: u64) -> Result<()> {
        if let Some((covered, event)) = self.event_after(operation)? {
            event::synchronize(&event)?;
            self.finished(covered);
        }
        Ok(())
    }

    /// Notes that `operation` has finished, and drops what was kept for it.
    pub fn finished(&self, operation: u64) {
        let mut state = self.state.lock();
        self.set_done(operation);
        let mut released = Vec::new();
        while let Some(front) = state.local.kept.pop_front() {
            if !self.is_done(front.0) {
                state.local.kept.push_front(front);
                break;
            }
            released.push(front.1);
        }
        // Their destructors call the driver, and may take this lock.
        drop(state);
    }

    /// Keeps `keepsake` until `operation` has finished. It does not block.
    pub fn keep_until(&self, operation: u64, keepsake: &Keepsake) {
        let mut state = self.state.lock();
        if self.is_done(operation) {
            return;
        }
        state.local.kept.push_back((operation, Arc::clone(keepsake)));
        let oldest = state.local.kept[0].0;
        let _ = self.mark(&mut state, operation);
        drop(state);
        // A program that never waits must not pile keepsakes up.
        if let Ok(Some((covered, event))) = self.event_after(oldest)
            && event::is_done(&event).unwrap_or(false)
        {
            self.finished(covered);
        }
    }
}

/// Somewhere to queue work: a stream, or a graph being captured.
pub(crate) trait Sink {
    fn context(&self) -> &Arc<RawContext>;

    /// Calls `enqueue` with the context current, ordered by `accesses`.
    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()>;
}

impl Sink for Stream {
    #[inline(always)]
    fn context(&self) -> &Arc<RawContext> {
        &self.0.queue.raw.context
    }

    #[inline(always)]
    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        let _current = self.0.queue.raw.context.enter()?;
        self.0.submit(
            accesses,
            #[inline(always)]
            |_| enqueue(self.as_raw()),
        )
    }
}
