//! Copies through leased memory, which goes back when the copy has finished and no sooner.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::{DriverStream, Timeline, Tracked};
use super::event::Mark;
use super::holdings::Held;
use super::timelines::Timelines;
use super::tracker::Access;
use crate::staging::{Area, Lease, SMALL, Staging};
use crate::{Result, process};

/// How many bytes of small uploads a stream may have waiting before it waits for the oldest.
const MAX_SMALL_IN_FLIGHT: usize = 1 << 20;

/// About what a small copy takes on an idle stream, and less than a callback would add.
const SPIN: Duration = Duration::from_micros(15);

/// A copy that has been queued, with its lease. It may be dropped at any time.
pub(crate) struct Staged<'a> {
    timeline: &'a Timeline,
    operation: u64,
    /// Both are `Some` from a successful start until the drop.
    lease: Option<Lease>,
    mark: Option<Mark>,
}

impl Timeline {
    /// Like `submit`, for a copy to or from `lease`. `enqueue` is given its memory, and the operation.
    pub fn submit_staged<R: Tracked<DriverStream>>(
        self: &Arc<Self>,
        accesses: &[Option<Access<'_, R>>],
        admit: impl Fn(&Access<'_, R>) -> Result<bool>,
        lease: Lease,
        enqueue: impl FnOnce(*mut u8, u64) -> Result<()>,
    ) -> Result<Staged<'_>> {
        let memory = lease.start();
        let mut staged = Staged { timeline: self, operation: 0, lease: Some(lease), mark: None };
        let mark = self.submit(accesses, admit, |state| {
            staged.operation = state.last;
            enqueue(memory, state.last)?;
            self.mark(state, state.last)
        })?;
        staged.mark = Some(mark);
        Ok(staged)
    }

    /// A lease that is free now, or that some stream has finished with.
    pub fn try_lease(
        &self,
        staging: &Arc<Staging>,
        all: &Timelines,
        area: Area,
        bytes: usize,
    ) -> Option<Lease> {
        self.collect();
        staging.lease(area, bytes).or_else(|| {
            for timeline in all.next_few() {
                if area == Area::Small {
                    timeline.give_up_segment();
                }
                timeline.collect_passively();
            }
            staging.lease(area, bytes)
        })
    }

    /// Like [`try_lease`](Self::try_lease), and also waits for this stream's own earlier copies.
    pub fn lease(
        &self,
        staging: &Arc<Staging>,
        all: &Timelines,
        area: Area,
        bytes: usize,
    ) -> Result<Option<Lease>> {
        loop {
            let lease = self.try_lease(staging, all, area, bytes);
            if lease.is_some() || !self.wait_for_lease(area)? {
                return Ok(lease);
            }
        }
    }

    /// Gives the ring room for `bytes`, though another thread may take that first.
    #[cold]
    pub fn extend_ring(&self, staging: &Arc<Staging>, all: &Timelines, bytes: usize) -> Result<()> {
        let modest = || self.state.lock().guarded.ring.modest_size(bytes);
        let size = if staging.has_plenty() { SMALL } else { modest() };
        let in_flight = || self.backend.holdings.lock().leased_bytes(Area::Small);
        while in_flight() > MAX_SMALL_IN_FLIGHT && self.wait_for_lease(Area::Small)? {}

        let pinned = self.try_lease(staging, all, Area::Small, size);
        let segment = pinned.unwrap_or_else(|| Lease::pageable(size));
        let mut state = self.state.lock();
        if state.guarded.ring.has_room(bytes) {
            return Ok(());
        }
        if let Some(full) = state.guarded.ring.replace(Some(segment)) {
            let last = state.last;
            let mark = self.mark(&mut state, last);
            self.hold(last, Held::Lease(full), mark.ok());
        }
        Ok(())
    }

    /// Lets the ring's segment go back once it has been read. An idle stream would keep it for ever.
    fn give_up_segment(&self) {
        let Some(mut state) = self.state.try_lock() else { return };
        let segment = state.guarded.ring.replace(None);
        let last = state.last;
        drop(state);
        if let Some(segment) = segment {
            self.hold(last, Held::Lease(segment), None);
        }
    }
}

impl Staged<'_> {
    /// Whether the copy finishes within a few microseconds.
    pub fn ends_soon(&self) -> Result<bool> {
        let Some(mark) = &self.mark else { return Ok(false) };
        let mut start = None;
        while !mark.event.is_done()? {
            match start {
                None => start = Some(Instant::now()),
                Some(start) if start.elapsed() > SPIN => return Ok(false),
                Some(_) => std::hint::spin_loop(),
            }
        }
        self.timeline.noticed(self.operation);
        Ok(true)
    }

    /// Waits for the copy, and then fills `to` from the lease if that `is_wanted`. It does not block if the
    /// copy is known to have finished.
    pub fn read_into(
        self,
        to: &mut [MaybeUninit<u8>],
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<()> {
        let (Some(lease), Some(mark)) = (&self.lease, &self.mark) else {
            unreachable!("only a copy that has started is handed out")
        };
        assert!(to.len() <= lease.bytes());
        if !self.timeline.is_done(self.operation) {
            self.timeline.wait_for_mark(mark)?;
        }
        mark.event.context().check_alive()?;
        if is_wanted() {
            // SAFETY: the GPU has finished with the lease, which is at least this long.
            unsafe { to.as_mut_ptr().copy_from_nonoverlapping(lease.start().cast(), to.len()) };
        }
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take()
            && !self.timeline.is_done(self.operation)
            && !process::is_forked()
        {
            self.timeline.hold(self.operation, Held::Lease(lease), self.mark.take());
        }
    }
}
