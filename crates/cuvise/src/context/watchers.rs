//! Private streams that wait for an event and then run a callback.
//!
//! The event's own stream will not do, as more work may have been queued on it. Nor will one stream
//! for all events, where each would wait for the ones before it.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::driver::callback;
use crate::driver::handle::{Owned, RawContext};
use crate::order::{Position, RawEvent, create_stream};
use crate::sys::CUstream;

const MAX_IDLE: usize = 32;

/// Far fewer than fill a stream's queue, which would make the next call block.
const MAX_PENDING: usize = 128;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<Vec<Watcher>>);

struct Watcher {
    stream: Owned<CUstream>,
    /// Each callback that has yet to run holds a clone.
    token: Arc<()>,
    /// What it was last given to wait for, if that is known.
    latest: Option<Position>,
}

impl Watcher {
    fn pending(&self) -> usize {
        Arc::strong_count(&self.token) - 1
    }

    /// Whether all that it waits for will have finished before `position` has.
    fn is_free_by(&self, position: Option<&Position>) -> bool {
        let precedes = |(latest, position): (&Position, &Position)| {
            Arc::ptr_eq(&latest.timeline, &position.timeline)
                && latest.operation <= position.operation
        };
        match self.pending() {
            0 => true,
            MAX_PENDING.. => false,
            _ => self.latest.as_ref().zip(position).is_some_and(precedes),
        }
    }
}

impl Watchers {
    /// Runs `wake` once `event` has completed. `position` is where it was recorded.
    pub fn watch(
        &self,
        event: &RawEvent,
        position: Option<&Position>,
        wake: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        let context = event.context();
        let mut watcher = self.take(context, position)?;
        let token = Arc::clone(&watcher.token);
        // The context must outlive the callback, or that would never run.
        let keep = Arc::clone(context);
        let wake = Box::new(move |outcome| {
            drop((token, keep));
            wake(outcome);
        });
        // SAFETY: the stream is ours, and `with` makes its context current.
        context.with(|_| unsafe {
            event.hold_back(watcher.stream.get())?;
            callback::add(context, watcher.stream.get(), &mut Some(wake))
        })?;
        watcher.latest = position.cloned();
        self.0.lock().push(watcher);
        Ok(())
    }

    fn take(&self, context: &Arc<RawContext>, position: Option<&Position>) -> Result<Watcher> {
        let mut watchers = self.0.lock();
        let suitable = watchers.iter().rposition(|watcher| watcher.is_free_by(position));
        let taken = suitable.map(|index| watchers.remove(index));
        let mut idle = 0;
        let is_surplus = |watcher: &mut Watcher| {
            idle += usize::from(watcher.pending() == 0);
            watcher.pending() == 0 && idle > MAX_IDLE
        };
        let _surplus: Vec<_> = watchers.extract_if(.., is_surplus).collect();
        drop(watchers);
        match taken {
            Some(watcher) => Ok(watcher),
            None => {
                let stream = create_stream(context, 0)?;
                Ok(Watcher { stream, token: Arc::default(), latest: None })
            }
        }
    }
}
