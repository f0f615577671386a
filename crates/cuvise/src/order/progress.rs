//! Learning how far a stream has got, and letting go of what it held until then.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::backend::{State, Timeline, synchronize_context};
use super::event::Mark;
use super::holdings::{Held, HeldKind, Retained};
use crate::driver::handle::RawContext;
use crate::driver::{process, release};
use crate::sys::CUstream;
use crate::{ErrorKind, Result};

/// How long a callback waits for a visitor's driver call to return. A call that takes longer is
/// waiting for that very callback, and has handed the stream to the driver long before.
const VISITOR_PATIENCE: Duration = Duration::from_secs(1);

impl Timeline {
    /// Notes that `operation` has finished, in a call that may block.
    pub fn finished(&self, operation: u64) {
        self.log().catch_up(operation);
        self.set_done(operation);
        let is_over = |operation| self.is_over(operation);
        let holdings = || self.backend.holdings.lock();
        // Destructors call the driver and may come back here, so each runs with no lock held.
        std::iter::from_fn(|| holdings().pop_passed(is_over)).for_each(drop);
        std::iter::from_fn(|| holdings().pop_finished(is_over)).for_each(drop);
    }

    /// Notes that `operation` has finished, in a call that must not block.
    pub fn noticed(&self, operation: u64) {
        if !process::is_forked() {
            release::without_blocking(|| self.finished(operation));
        }
    }

    /// Blocks until `operation` has finished.
    pub fn wait_for(&self, operation: u64) -> Result<()> {
        let mut state = self.state.lock();
        // Asked under the lock: a closed timeline has finished everything, and takes no events.
        if self.is_done(operation) {
            return Ok(());
        }
        let mark = self.mark(&mut state, operation)?;
        drop(state);
        self.wait_for_mark(&mark)
    }

    /// Blocks until all work so far has finished, other libraries' included. Unlike the driver's wait
    /// for a stream, it sleeps if the timeline's events do.
    pub fn wait_for_end(&self) -> Result<()> {
        self.mark_end()?.map_or(Ok(()), |mark| self.wait_for_mark(&mark))
    }

    /// Like [`wait_for`](Self::wait_for), for an operation that something is held for.
    pub fn wait_for_release(&self, operation: u64) -> Result<()> {
        let checkpoint = self.backend.holdings.lock().checkpoint_for(operation);
        match checkpoint {
            Some(mark) => self.wait_for_mark(&mark),
            None => self.wait_for(operation).map(|()| self.finished(operation)),
        }
    }

    pub fn wait_for_mark(&self, mark: &Mark) -> Result<()> {
        if !self.is_done(mark.covers) {
            mark.event.synchronize()?;
        }
        self.finished(mark.covers);
        Ok(())
    }

    /// Waits until this stream lets go of something of this kind. Returns `false` if it holds none.
    pub fn wait_for_next(&self, kind: HeldKind) -> Result<bool> {
        let next = self.backend.holdings.lock().next_return(kind);
        next.map_or(Ok(false), |operation| self.wait_for_release(operation).map(|()| true))
    }

    pub fn held_bytes(&self, kind: HeldKind) -> usize {
        self.backend.holdings.lock().bytes(kind)
    }

    /// An event after all that has been queued, under the lock that `state` shows.
    pub fn mark_latest(&self, state: &mut State) -> Result<Mark> {
        self.mark(state, state.last)
    }

    /// Keeps `resource` until `operation` has finished. It does not block.
    pub fn retain(&self, operation: u64, resource: &Retained) {
        self.hold(operation, Held::resource(resource), None);
        self.collect();
    }

    /// Keeps `held` until `operation`, which `mark` covers. It makes no driver call.
    pub fn hold(&self, operation: u64, held: Held, mark: Option<Mark>) {
        let mut holdings = self.backend.holdings.lock();
        // Asked under the lock, which `finished` takes after it has moved the timeline on.
        if self.is_over(operation) {
            return drop(holdings);
        }
        holdings.insert(operation, held);
        if let Some(mark) = mark {
            holdings.insert_checkpoint(mark);
        }
    }

    /// Like [`hold`](Self::hold), and records an event for it if need be. Without one, it is merely
    /// held for longer.
    pub fn hold_with_checkpoint(&self, operation: u64, held: Held) {
        let mark = self.mark_latest(&mut self.state.lock());
        self.hold(operation, held, mark.ok());
    }

    /// Sees to it that all holdings have a checkpoint, and lets go of what has finished.
    pub fn collect(&self) {
        let uncovered = self.backend.holdings.lock().uncovered();
        if let Some(operation) = uncovered
            && let Some(mut state) = self.lock_soon()
            && !self.is_over(operation)
            && !self.backend.is_abandoned.load(SeqCst)
            && let Ok(mark) = self.mark(&mut state, operation)
        {
            self.backend.holdings.lock().insert_checkpoint(mark);
        }
        self.pass_checkpoints();
    }

    /// Marks the end of the work so far, and learns which of the earlier marks have been passed. So a
    /// stream that nobody waits for still finds out what has finished.
    pub fn add_checkpoint(&self) -> Result<()> {
        let mut state = self.state.lock();
        let last = state.last;
        if !self.is_done(last) {
            let mark = self.mark(&mut state, last)?;
            self.backend.holdings.lock().insert_checkpoint(mark);
        }
        drop(state);
        self.pass_checkpoints();
        Ok(())
    }

    /// Like [`collect`](Self::collect), but it only asks. Queuing an event would block if the
    /// stream's queue were full, which another stream's call must not risk.
    pub fn collect_passively(&self) {
        self.pass_checkpoints();
        let uncovered = self.backend.holdings.lock().uncovered();
        if let Some(last) = uncovered.and_then(|_| self.last_if_idle()) {
            self.noticed(last);
        }
    }

    /// It does not block, and after an error things are merely held for longer.
    fn pass_checkpoints(&self) {
        let oldest = || self.backend.holdings.lock().checkpoint_for(0);
        while let Some(Mark { covers, event }) = oldest() {
            if !self.is_done(covers) && !event.is_done().unwrap_or(false) {
                break;
            }
            self.noticed(covers);
        }
    }

    fn last_if_idle(&self) -> Option<u64> {
        let state = self.lock_soon()?;
        let stream = self.backend.open(&state.guarded)?;
        // SAFETY: the stream is open.
        stream.context.with(|api| unsafe { call!(api, cuStreamQuery(stream.get())) }).ok()?;
        Some(state.last)
    }

    /// Keeps everyone off a borrowed stream whose last handle is dropped in a callback. Its owner
    /// may destroy it before [`close`](Self::close) can run.
    pub fn abandon(&self) {
        self.backend.is_abandoned.store(true, SeqCst);
        drop(self.state.try_lock_for(VISITOR_PATIENCE));
    }

    /// Waits for the stream's work, then lets go of the stream and of all that was held for it.
    pub(super) fn close(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.guarded.is_closing = true;
        let Some(stream) = &state.guarded.stream else { return };
        let context = Arc::clone(&stream.context);
        let raw = stream.get();
        drop(state);

        // After a fault or a reset no more work runs. Any other failure is worth a second try.
        let drain = || self.drain(&context, raw);
        match drain().or_else(|_| drain()) {
            Ok(()) => {
                self.log().close();
                self.set_done(u64::MAX);
            }
            Err(error) => {
                if error.kind() == ErrorKind::Fault || context.is_reset() {
                    self.log().close();
                    self.backend.has_stopped.store(true, SeqCst);
                } else {
                    // The GPU may still be using the holdings.
                    std::mem::forget(Arc::clone(self));
                }
                let _ = self.backend.failure.set(error);
            }
        }
        let mut state = self.state.lock();
        let _stream = state.guarded.stream.take();
        let _marks = std::mem::take(&mut state.marks);
        drop(state);
        self.finished(0);
    }

    fn drain(&self, context: &RawContext, stream: CUstream) -> Result<()> {
        if self.backend.is_abandoned.load(SeqCst) {
            return synchronize_context(context);
        }
        if self.backend.sleeps {
            // If this fails, the wait below says why.
            let _ = self.wait_for_end();
        }
        // SAFETY: `close` has not let go of the stream, and a borrowed one's handle is still being
        // dropped.
        context.with(|api| unsafe { call!(api, cuStreamSynchronize(stream)) })
    }
}
