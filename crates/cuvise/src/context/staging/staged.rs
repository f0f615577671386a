//! Copies through leased memory, which goes back when the copy has finished and no sooner.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use super::{Lease, Stager};
use crate::Result;
use crate::driver::process;
use crate::order::tracker::Access;
use crate::order::{DriverStream, Mark, Timeline, Tracked};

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

impl Stager {
    /// Like [`Timeline::submit`], for a copy to or from `lease`. `enqueue` is given its memory, and the operation.
    pub fn submit<R: Tracked<DriverStream>>(
        &self,
        accesses: &[Option<Access<'_, R>>],
        admit: impl Fn(&Access<'_, R>) -> Result<bool>,
        lease: Lease,
        enqueue: impl FnOnce(*mut u8, u64) -> Result<()>,
    ) -> Result<Staged<'_>> {
        let memory = lease.start();
        let timeline = &self.timeline;
        let mut staged = Staged { timeline, operation: 0, lease: Some(lease), mark: None };
        let mark = timeline.submit(accesses, admit, |state| {
            staged.operation = state.operation();
            enqueue(memory, state.operation())?;
            timeline.mark_latest(state)
        })?;
        staged.mark = Some(mark);
        Ok(staged)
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
            self.timeline.hold(self.operation, lease.into_held(), self.mark.take());
        }
    }
}
