//! The tracker bound to a stream of the driver.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::event::RawEvent;
use super::holdings::Holdings;
pub(crate) use super::tracker::Tracked;
use super::tracker::{self, Order};
use super::violation::Log;
use crate::driver::handle::{Owned, RawContext};
use crate::sys::{CUresult, CUstream, CUstream_flags};
use crate::{Error, ErrorKind, Result};

/// A lock that is held for longer than this is held by a call that waits for the stream's work.
const BRIEF: Duration = Duration::from_millis(1);

const LONGEST_CAPTURE: Duration = Duration::from_secs(10);

pub(crate) type Timeline = tracker::Timeline<DriverStream>;
pub(crate) type Ledger = tracker::Ledger<DriverStream>;
pub(crate) type Use = tracker::Use<DriverStream>;
pub(crate) type State = tracker::State<DriverStream>;

#[derive(Default)]
pub(crate) struct DriverStream {
    /// Under a lock of its own, which is never held across a driver call.
    pub(super) holdings: Mutex<Holdings>,
    /// Whether the stream was borrowed and its owner may have destroyed it, before it has closed.
    pub(super) is_abandoned: AtomicBool,
    /// Why the stream closed without finishing its work. Whoever needs that work is told.
    pub(super) failure: OnceLock<Error>,
    /// Whether it is known that the unfinished work will never run, as after a fault.
    pub(super) has_stopped: AtomicBool,
    pub(super) log: Arc<Log>,
    /// Whether the host sleeps in a wait for it.
    pub(super) sleeps: bool,
}

pub(crate) struct Guarded {
    /// `None` once it has closed.
    pub(super) stream: Option<Owned<CUstream>>,
    /// Whether the last handle has gone. Visitors may then record events, and queue nothing else.
    pub(super) is_closing: bool,
}

/// Makes a stream that does not order itself against the legacy default stream.
pub(crate) fn create_stream(context: &Arc<RawContext>, priority: i32) -> Result<Owned<CUstream>> {
    let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
    context.own(
        // SAFETY: the driver clamps the priority.
        |api| unsafe { fetch!(api, cuStreamCreateWithPriority(flags, priority)) },
        // SAFETY: the stream is ours, and the driver lets its work finish.
        |api, raw| unsafe { call!(api, cuStreamDestroy_v2(raw)) },
    )
}

/// The only way to wait for a stream that may have been destroyed. The driver refuses it while any
/// stream of the context is capturing.
pub(crate) fn synchronize_context(context: &RawContext) -> Result<()> {
    let start = Instant::now();
    loop {
        // SAFETY: the context is current.
        match context.with(|api| unsafe { call!(api, cuCtxSynchronize()) }) {
            Err(error)
                if error.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                    && start.elapsed() < LONGEST_CAPTURE =>
            {
                std::thread::sleep(BRIEF)
            }
            result => return result,
        }
    }
}

impl tracker::Backend for DriverStream {
    type Event = Arc<RawEvent>;
    type Error = Error;
    type Guarded = Guarded;

    fn record(&self, guarded: &Guarded, spare: Option<Self::Event>) -> Result<Self::Event> {
        let stream = guarded.stream.as_ref().ok_or_else(|| self.why_closed())?;
        let context = &stream.context;
        let _current = context.enter()?;
        let flags = RawEvent::UNTIMED | RawEvent::sleeping(self.sleeps);
        let new = || RawEvent::new(context, flags).map(Arc::new);
        if self.is_abandoned.load(SeqCst) {
            // An event that was never recorded counts as complete.
            return synchronize_context(context).and_then(|()| new());
        }
        // Recording an event again would move it on for whoever else holds it.
        let event = spare.filter(|event| Arc::strong_count(event) == 1).map_or_else(new, Ok)?;
        // SAFETY: the stream has not closed, and its context is current.
        unsafe { event.record(stream.get()) }.map(|()| event)
    }

    fn wait(&self, guarded: &Guarded, event: &Self::Event) -> Result<()> {
        let stream = self.open(guarded).ok_or_else(|| self.why_closed())?;
        // SAFETY: the stream has not closed, and whoever submits has made its context current.
        unsafe { event.hold_back(stream.get()) }
    }

    fn follow(timeline: &Timeline, operation: u64, earlier: &Use, why: Order) {
        timeline.follow(operation, &earlier.timeline, earlier.operation, why);
    }
}

impl DriverStream {
    #[cold]
    pub(super) fn why_closed(&self) -> Error {
        let dropped = || {
            Error::new(ErrorKind::InvalidState, "the stream has been dropped", "keep it for longer")
        };
        self.failure.get().cloned().unwrap_or_else(dropped)
    }

    /// The stream, if more work may be queued on it.
    pub(super) fn open<'a>(&self, guarded: &'a Guarded) -> Option<&'a Owned<CUstream>> {
        guarded.stream.as_ref().filter(|_| !guarded.is_closing && !self.is_abandoned.load(SeqCst))
    }
}

impl Timeline {
    pub(super) fn of(stream: Owned<CUstream>, sleeps: bool) -> Arc<Self> {
        let guarded = Guarded { stream: Some(stream), is_closing: false };
        Self::new(DriverStream { sleeps, ..DriverStream::default() }, guarded)
    }

    /// Whether `operation` has finished or will never run, so that nothing need be kept for it.
    pub(super) fn is_over(&self, operation: u64) -> bool {
        self.is_done(operation) || self.backend.has_stopped.load(SeqCst)
    }

    /// The lock, unless a call that is waiting for the stream's work holds it.
    pub(super) fn lock_soon(&self) -> Option<MutexGuard<'_, State>> {
        self.state.try_lock_for(BRIEF)
    }

    /// The latest operation that has been queued.
    pub fn latest(&self) -> u64 {
        self.state.lock().last
    }

    /// Like [`latest`](Self::latest), unless a call that is waiting for the stream holds the lock.
    pub fn latest_soon(&self) -> Option<u64> {
        self.lock_soon().map(|state| state.last)
    }
}

impl State {
    /// The operation that is being queued.
    pub fn operation(&self) -> u64 {
        self.last
    }
}
