//! Keeping a timeline's [`Log`] short, and in step with its work.
//!
//! An operation counts as done only once its steps have been settled. So a use that is done can be
//! forgotten, and one that is not makes the log of whoever waits for it follow its own.

use std::sync::Arc;

use super::backend::Timeline;
use super::tracker::Order;
use super::violation::{Log, Waiter, tell};
use crate::Result;
use crate::driver::process;

/// An operation that somebody may wait for.
#[derive(Clone)]
pub(crate) struct Position {
    pub timeline: Arc<Timeline>,
    pub operation: u64,
    _waiter: Option<Arc<Waiter>>,
}

impl Position {
    pub fn new(timeline: &Arc<Timeline>, operation: u64) -> Self {
        let waiter = timeline.log().waiter(operation).map(Arc::new);
        Self { timeline: Arc::clone(timeline), operation, _waiter: waiter }
    }

    /// Fails, once, for the violations before it that nobody has been given. It must be done.
    pub fn tell(&self) -> Result<()> {
        if process::is_forked() {
            return Ok(());
        }
        tell(self.timeline.log().untold.take(self.operation))
    }

    /// Like [`tell`](Self::tell) for a callback, and leaves them for a wait. It need only have finished.
    pub fn show(&self) -> Result<()> {
        let log = self.timeline.log();
        log.catch_up(self.operation);
        log.untold.show(self.operation)
    }
}

impl Timeline {
    #[inline(always)]
    pub fn log(&self) -> &Arc<Log> {
        &self.backend.log
    }

    /// Notes that `operation` comes after the operation `earlier` of `other`.
    pub(super) fn follow(&self, operation: u64, other: &Self, earlier: u64, why: Order) {
        match why {
            Order::Asked => self.log().follow(operation, other.log(), earlier),
            Order::Incidental => self.log().settle_after(operation, other.log(), earlier),
        }
    }

    /// Finds out what has finished, and waits if the log is still too long. An error comes again at the
    /// next wait.
    #[cold]
    pub fn shorten_log(&self) {
        if self.add_checkpoint().is_ok()
            && let Some(operation) = self.log().excess()
        {
            let _ = self.wait_for_release(operation);
        }
    }
}
