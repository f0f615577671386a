//! All the streams of one context, and what is done to all of them at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Position;
use super::backend::{Timeline, Use};
use super::event::Mark;
use super::holdings::Retained;
use super::tracker::Order;
use super::violation::{Untold, tell};
use crate::Result;
use crate::driver::handle::Owned;
use crate::driver::release::Releaser;
use crate::sys::CUstream;

#[derive(Default)]
pub(crate) struct Timelines {
    /// By id. One stays here until its work has finished, though its last handle has gone.
    open: Mutex<BTreeMap<u64, Arc<Timeline>>>,
    /// Streams of other contexts that hold dropped memory of this one, by id, and until when.
    foreign: Mutex<HashMap<u64, Position>>,
    /// Where the work of the latest [`barrier`](Self::barrier) ends, which new streams wait for.
    barrier: Mutex<Option<Mark>>,
    /// The violations of the streams that have closed.
    orphans: Untold,
}

impl Timelines {
    pub fn add(&self, stream: Owned<CUstream>, sleeps: bool) -> Result<Arc<Timeline>> {
        let timeline = Timeline::of(stream, sleeps);
        let barrier = self.barrier.lock();
        if let Some(barrier) = &*barrier {
            timeline.hold_back_for(barrier, None)?;
        }
        self.open.lock().insert(timeline.id(), Arc::clone(&timeline));
        Ok(timeline)
    }

    /// Waits for a stream's work, and then forgets the stream.
    pub fn close(&self, timeline: &Arc<Timeline>) {
        timeline.close();
        self.orphans.adopt(&timeline.log().untold);
        self.open.lock().remove(&timeline.id());
    }

    pub(super) fn open(&self) -> Vec<Arc<Timeline>> {
        self.open.lock().values().cloned().collect()
    }

    /// Waits for all work that has been queued so far, and says where that ends.
    pub fn synchronize(&self) -> Result<Vec<Position>> {
        let timelines = self.open();
        let marks = timelines.iter().map(|it| it.mark_end()).collect::<Result<Vec<_>>>()?;
        let mut reached = Vec::new();
        for (timeline, mark) in timelines.into_iter().zip(marks) {
            if let Some(mark) = &mark {
                timeline.wait_for_mark(mark)?;
            }
            let operation = mark.map_or(timeline.done(), |it| it.covers);
            reached.push(Position::new(&timeline, operation));
        }
        Ok(reached)
    }

    /// Fails, once, for the violations of closed streams and those before `reached`.
    pub fn tell(&self, reached: &[Position]) -> Result<()> {
        let of_streams = reached.iter().flat_map(|it| it.timeline.log().untold.take(it.operation));
        tell(of_streams.chain(self.orphans.take(u64::MAX)))
    }

    /// Orders what `work` queues on `own` after all work so far, and before all later work. `work`
    /// runs under a lock, so it must only queue.
    ///
    /// The other streams have asked for none of this, so their waits do not return each other's violations.
    pub fn barrier(
        &self,
        own: &Arc<Timeline>,
        why: Order,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut barrier = self.barrier.lock();
        let mut others = self.open();
        others.retain(|other| !Arc::ptr_eq(other, own));
        for other in &others {
            if let Some(mark) = other.mark_end()? {
                own.hold_back_for(&mark, Some((other, why)))?;
            }
        }
        let result = work();
        if let Some(end) = own.mark_end()? {
            let end = barrier.insert(end);
            others.iter().try_for_each(|other| other.hold_back_for(end, None))?;
        }
        result
    }

    /// Keeps `resource`, which is of this context, until each of `uses` has finished.
    pub fn retain(&self, resource: &Retained, uses: &[Use]) {
        for Use { timeline, operation, .. } in uses {
            timeline.retain(*operation, resource);
            if !self.open.lock().contains_key(&timeline.id()) {
                self.note_foreign(timeline, *operation);
            }
        }
    }

    fn note_foreign(&self, timeline: &Arc<Timeline>, operation: u64) {
        let mut foreign = self.foreign.lock();
        foreign.retain(|_, it| !it.timeline.is_over(it.operation));
        let new = || Position::new(timeline, operation);
        let known = foreign.entry(timeline.id()).or_insert_with(new);
        known.operation = known.operation.max(operation);
    }

    fn foreign(&self) -> Vec<Position> {
        self.foreign.lock().values().cloned().collect()
    }

    /// Keeps `resource` until all work that has been queued so far has finished.
    pub fn retain_for_all(&self, resource: &Retained, releaser: &Arc<Releaser>) {
        for timeline in self.open() {
            timeline.retain_for_all(resource, releaser);
        }
    }

    /// Lets go of whatever any stream has finished with. It does not block.
    pub fn collect(&self) {
        let foreign = self.foreign().into_iter().map(|it| it.timeline);
        self.open().into_iter().chain(foreign).for_each(|timeline| timeline.collect_passively());
    }

    /// Waits until other contexts' streams have finished with the memory that was dropped here. One
    /// that has failed keeps it, which is no error of this context.
    pub fn wait_for_foreign(&self) {
        for Position { timeline, operation, .. } in self.foreign() {
            let _ = timeline.wait_for_release(operation);
        }
    }
}
