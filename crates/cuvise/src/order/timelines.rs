//! All the streams of one context, and what is done to all of them at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::backend::{Position, Timeline, Use};
use super::event::Mark;
use super::holdings::Retained;
use crate::Result;
use crate::handle::Owned;
use crate::release::Releaser;
use crate::sys::CUstream;
use crate::violation::{Mailbox, Violation};

const MAX_ORPHANS: usize = 16;

#[derive(Default)]
pub(crate) struct Timelines {
    /// By id. One stays here until its work has finished, though its last handle has gone.
    open: Mutex<BTreeMap<u64, Arc<Timeline>>>,
    /// Streams of other contexts that hold dropped memory of this one, by id, and until when.
    foreign: Mutex<BTreeMap<u64, Position>>,
    /// The latest, which new streams wait for.
    barrier: Mutex<Option<Barrier>>,
    /// A barrier holds this alone, and work that must not overlap one shares it.
    apart: RwLock<()>,
    /// The latest streams to close with a violation uncollected.
    orphans: Mutex<VecDeque<Arc<Timeline>>>,
}

/// Where the work of a [`barrier`](Timelines::barrier) ends.
struct Barrier {
    timeline: Arc<Timeline>,
    end: Mark,
}

impl Timelines {
    pub fn add(&self, stream: Owned<CUstream>, sleeps: bool) -> Result<Arc<Timeline>> {
        let timeline = Timeline::of(stream, sleeps);
        let barrier = self.barrier.lock();
        if let Some(barrier) = &*barrier {
            timeline.hold_back_for(&barrier.timeline, &barrier.end)?;
        }
        self.open.lock().insert(timeline.id(), Arc::clone(&timeline));
        Ok(timeline)
    }

    /// Waits for a stream's work, and then forgets the stream.
    pub fn close(&self, timeline: &Arc<Timeline>) {
        timeline.close();
        // If the wait has failed, kernels may still write the mailbox, so nobody may read it to its end.
        if timeline.is_over(u64::MAX) && !timeline.backend.news.mailbox.is_spent() {
            let mut orphans = self.orphans.lock();
            let is_full = orphans.len() == MAX_ORPHANS;
            orphans.pop_front_if(|_| is_full);
            orphans.push_back(Arc::clone(timeline));
        }
        self.open.lock().remove(&timeline.id());
    }

    pub fn is_empty(&self) -> bool {
        self.open.lock().is_empty()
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
            reached.push(Position { timeline, operation });
        }
        Ok(reached)
    }

    /// Fails, once, for the violations of closed streams and those before `reached`.
    pub fn collect_violations(&self, reached: &[Position]) -> Result<()> {
        let orphans = std::mem::take(&mut *self.orphans.lock());
        let ends = orphans.iter().map(|timeline| (timeline, u64::MAX));
        let ends = ends.chain(reached.iter().map(|it| (&it.timeline, it.operation)));
        let all = ends.flat_map(|(timeline, end)| timeline.violations(end, Mailbox::collect));
        Violation::first_of(&all.collect::<Vec<_>>())
    }

    /// Orders what `work` queues on `own` after all work so far, and before all later work. `work`
    /// runs under a lock, so it must only queue.
    pub fn barrier(&self, own: &Arc<Timeline>, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _alone = self.apart.write();
        let mut barrier = self.barrier.lock();
        let mut others = self.open();
        others.retain(|other| !Arc::ptr_eq(other, own));
        for other in &others {
            if let Some(mark) = other.mark_end()? {
                own.hold_back_for(other, &mark)?;
            }
        }
        for orphan in self.orphans.lock().clone() {
            own.follow(own.latest() + 1, &orphan, u64::MAX);
        }
        let result = work();
        if let Some(end) = own.mark_end()? {
            let barrier = barrier.insert(Barrier { timeline: Arc::clone(own), end });
            others.iter().try_for_each(|other| other.hold_back_for(own, &barrier.end))?;
        }
        result
    }

    /// No barrier's work overlaps what is queued while the result is held.
    pub fn apart_from_barriers(&self) -> RwLockReadGuard<'_, ()> {
        self.apart.read()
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
        let new = || Position { timeline: Arc::clone(timeline), operation };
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
        for Position { timeline, operation } in self.foreign() {
            let _ = timeline.wait_for_release(operation);
        }
    }
}
