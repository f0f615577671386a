//! What a thread may do with a stream that it holds no handle to.

use std::sync::Arc;

use super::backend::{DriverStream, State, Timeline, Tracked, Use};
use super::event::Mark;
use super::holdings::{Held, Retained};
use super::tracker::{Access, Order};
use crate::Result;
use crate::driver::handle::RawContext;
use crate::driver::release::{DropPolicy, Releaser};
use crate::sys::CUstream;

impl Timeline {
    /// An event after all work so far, other libraries' included. `None` if the stream has closed.
    pub(super) fn mark_end(&self) -> Result<Option<Mark>> {
        let mut state = self.state.lock();
        let end = state.last + 1;
        if self.is_done(end) || state.guarded.stream.is_none() {
            return Ok(None);
        }
        state.last = end;
        self.mark(&mut state, end).map(Some)
    }

    /// Makes later work wait for `mark`, unless there can be no later work. With `source`, which is the
    /// mark's timeline, that work is also settled after the mark.
    pub(super) fn hold_back_for(&self, mark: &Mark, source: Option<(&Self, Order)>) -> Result<()> {
        let mut state = self.state.lock();
        let Some(stream) = self.backend.open(&state.guarded) else { return Ok(()) };
        let current = stream.context.enter()?;
        // SAFETY: the stream is open, and the callers' events are of its context.
        unsafe { mark.event.hold_back(stream.get()) }?;
        drop(current);
        if let Some((source, why)) = source {
            state.last += 1;
            self.follow(state.last, source, mark.covers, why);
        }
        Ok(())
    }

    /// Keeps `resource` until all that has been queued so far has finished. It does not block.
    pub(super) fn retain_for_all(self: Arc<Self>, resource: &Retained, releaser: &Arc<Releaser>) {
        let held = Held::resource(resource);
        let latest = self.latest_soon();
        let retain = move || {
            let is_piling_up = self.backend.holdings.lock().uncovered().is_some();
            self.hold(latest.unwrap_or_else(|| self.latest()), held, None);
            // The stream may have nothing to do with it, so it gets an event only when it must.
            if is_piling_up { self.collect() } else { self.collect_passively() }
        };
        releaser.run(if latest.is_some() { DropPolicy::Quick } else { DropPolicy::Slow }, retain);
    }

    /// Has `free` queued here, if this stream is open, is of `context`, and is ordered after all of
    /// `uses` as it is. Says whether it was. A free is not worth making one stream wait for another.
    pub fn free_after(
        &self,
        uses: &[Use],
        context: &Arc<RawContext>,
        free: impl FnOnce(CUstream) -> Result<()>,
    ) -> bool {
        let Some(state) = self.lock_soon() else { return false };
        self.backend.open(&state.guarded).is_some_and(|stream| {
            Arc::ptr_eq(&stream.context, context)
                && uses.iter().all(|earlier| self.follows(&state, earlier))
                && free(stream.get()).is_ok()
        })
    }

    /// Makes an operation of `accesses` that queues nothing, and gives `note` its number. It comes after all
    /// that another library has queued on this stream.
    pub fn attribute<R: Tracked<DriverStream>>(
        self: &Arc<Self>,
        accesses: &[Option<Access<'_, R>>],
        note: impl FnOnce(u64),
    ) -> Result<()> {
        let context = self.state.lock().guarded.stream.as_ref().map(|it| Arc::clone(&it.context));
        let context = context.ok_or_else(|| self.backend.why_closed())?;
        let _current = context.enter()?;
        let enqueue = |state: &mut State| {
            note(state.last);
            Ok(())
        };
        self.submit(accesses, |_| Ok(false), enqueue)
    }
}
