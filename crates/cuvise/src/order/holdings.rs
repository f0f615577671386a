//! What a timeline keeps alive, each thing until some operation has finished.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::event::Mark;
use crate::staging::{Area, Lease};

/// Memory or a module that unfinished work may be using. The last clone to go releases it.
pub(crate) type Retained = Arc<dyn Any + Send + Sync>;

pub(super) enum Held {
    Lease(Lease),
    Resource { _value: Retained },
}

struct Entry {
    until: u64,
    held: Held,
}

/// The list of resources comes after one for each `Area`.
const RESOURCES: usize = 2;

#[derive(Default)]
pub(super) struct Holdings {
    /// Each in the order of the operations.
    lists: [VecDeque<Entry>; 3],
    /// Events that show when entries can go, oldest first. However far the host runs ahead, they
    /// stay where they were recorded.
    checkpoints: VecDeque<Mark>,
}

impl Holdings {
    pub fn insert(&mut self, until: u64, held: Held) {
        let list = match &held {
            Held::Lease(lease) => &mut self.lists[lease.area() as usize],
            Held::Resource { .. } => &mut self.lists[RESOURCES],
        };
        let index = list.partition_point(|entry| entry.until <= until);
        list.insert(index, Entry { until, held });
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

    /// The operation that frees the next lease of `area`.
    pub fn next_return(&self, area: Area) -> Option<u64> {
        self.lists[area as usize].front().map(|entry| entry.until)
    }

    pub fn leased_bytes(&self, area: Area) -> usize {
        let bytes = |entry: &Entry| match &entry.held {
            Held::Lease(lease) => lease.bytes(),
            Held::Resource { .. } => 0,
        };
        self.lists[area as usize].iter().map(bytes).sum()
    }

    /// Takes out one thing whose operation has finished. Drop it after unlocking.
    pub fn pop_finished(&mut self, is_done: impl Fn(u64) -> bool) -> Option<Held> {
        let pop = |list: &mut VecDeque<Entry>| list.pop_front_if(|entry| is_done(entry.until));
        self.lists.iter_mut().find_map(pop).map(|entry| entry.held)
    }

    /// Takes out one checkpoint that has been passed. Drop it after unlocking.
    pub fn pop_passed(&mut self, is_done: impl Fn(u64) -> bool) -> Option<Mark> {
        self.checkpoints.pop_front_if(|mark| is_done(mark.covers))
    }
}
