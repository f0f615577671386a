//! What a timeline keeps alive, each thing until some operation has finished.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::event::Mark;

/// Memory or a module that unfinished work may be using. The last clone to go releases it.
pub(crate) type Retained = Arc<dyn Any + Send + Sync>;

/// Each kind has a list of its own, so that a stream can wait for the next thing of one kind.
#[derive(Clone, Copy)]
pub(crate) enum HeldKind {
    Resource,
    SmallLease,
    LargeLease,
}

pub(crate) struct Held {
    pub kind: HeldKind,
    /// What it counts for in [`Holdings::bytes`].
    pub bytes: usize,
    pub _value: Retained,
}

impl Held {
    pub(super) fn resource(value: &Retained) -> Self {
        Self { kind: HeldKind::Resource, bytes: 0, _value: Arc::clone(value) }
    }
}

struct Holding {
    until: u64,
    held: Held,
}

#[derive(Default)]
pub(super) struct Holdings {
    /// Each in the order of the operations.
    lists: [VecDeque<Holding>; 3],
    /// Events that show when entries can go, oldest first. However far the host runs ahead, they
    /// stay where they were recorded.
    checkpoints: VecDeque<Mark>,
}

impl Holdings {
    pub fn insert(&mut self, until: u64, held: Held) {
        let list = &mut self.lists[held.kind as usize];
        let index = list.partition_point(|entry| entry.until <= until);
        list.insert(index, Holding { until, held });
    }

    pub fn insert_checkpoint(&mut self, mark: Mark) {
        let position = self.checkpoints.binary_search_by_key(&mark.covers, |it| it.covers);
        if let Err(index) = position {
            self.checkpoints.insert(index, mark);
        }
    }

    /// The earliest checkpoint that covers `operation`.
    pub fn checkpoint_for(&self, operation: u64) -> Option<Mark> {
        let index = self.checkpoints.partition_point(|mark| mark.covers < operation);
        self.checkpoints.get(index).cloned()
    }

    /// The latest operation that something waits for, if no checkpoint covers it.
    pub fn uncovered(&self) -> Option<u64> {
        let latest = self.lists.iter().filter_map(|list| Some(list.back()?.until)).max()?;
        self.checkpoints.back().is_none_or(|mark| mark.covers < latest).then_some(latest)
    }

    /// The operation that frees the next thing of this kind.
    pub fn next_return(&self, kind: HeldKind) -> Option<u64> {
        self.lists[kind as usize].front().map(|entry| entry.until)
    }

    pub fn bytes(&self, kind: HeldKind) -> usize {
        self.lists[kind as usize].iter().map(|entry| entry.held.bytes).sum()
    }

    /// Takes out one thing whose operation has finished. Drop it after unlocking.
    pub fn pop_finished(&mut self, is_done: impl Fn(u64) -> bool) -> Option<Held> {
        let pop = |list: &mut VecDeque<Holding>| list.pop_front_if(|entry| is_done(entry.until));
        self.lists.iter_mut().find_map(pop).map(|entry| entry.held)
    }

    /// Takes out one checkpoint that has been passed. Drop it after unlocking.
    pub fn pop_passed(&mut self, is_done: impl Fn(u64) -> bool) -> Option<Mark> {
        self.checkpoints.pop_front_if(|mark| is_done(mark.covers))
    }
}
