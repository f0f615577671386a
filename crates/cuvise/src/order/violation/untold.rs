//! The violations that the next wait on a stream returns, unless the program has been told by then.
//!
//! A program may never wait, so the list is thinned out. It always keeps enough for each wait to fail
//! that should, and is as long as the program has poisoned buffers and events.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;

use super::told::Violation;
use crate::Result;

/// No shorter list is thinned out.
const SHORT: usize = 64;

#[derive(Default)]
pub(crate) struct Untold {
    is_any: AtomicBool,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// In the order of their operations.
    items: VecDeque<Item>,
    /// How many were left when it was last thinned out.
    left: usize,
    /// The latest operation that a callback has come after.
    shown: u64,
    /// The operations that somebody may yet wait for, and how many for each.
    awaited: BTreeMap<u64, usize>,
}

struct Item {
    /// The first that comes after it.
    operation: u64,
    violation: Arc<Violation>,
    /// Whether no other list need have it.
    is_own: bool,
}

impl Untold {
    #[inline(always)]
    pub(super) fn is_any(&self) -> bool {
        self.is_any.load(Acquire)
    }

    /// Adds the violation of one of the stream's own launches.
    pub(super) fn add_own(&self, operation: u64, violation: &Arc<Violation>) {
        self.add(Item { operation, violation: Arc::clone(violation), is_own: true });
    }

    /// Notes that `operation` comes after `violation`.
    pub(super) fn meet(&self, operation: u64, violation: &Arc<Violation>) {
        if !violation.is_told() {
            self.add(Item { operation, violation: Arc::clone(violation), is_own: false });
        }
    }

    /// Takes over the violations of a stream that has closed.
    pub fn adopt(&self, closed: &Self) {
        let list = closed.list.lock();
        let own = list.items.iter().filter(|item| item.is_own && !item.violation.is_told());
        let own: Vec<_> = own.map(|item| Arc::clone(&item.violation)).collect();
        drop(list);
        for violation in own {
            violation.trace("a stream was dropped with a violation uncollected");
            self.add_own(0, &violation);
        }
    }

    fn add(&self, item: Item) {
        let mut list = self.list.lock();
        if list.items.back().is_some_and(|last| Arc::ptr_eq(&last.violation, &item.violation)) {
            return;
        }
        if list.items.len() >= SHORT.max(2 * list.left) {
            list.thin_out();
        }
        list.items.push_back(item);
        self.is_any.store(true, Release);
    }

    /// The violations of the operations after `start`, up to `end`. Of very many it gives the first and the
    /// last few, since the rest stay here for a wait.
    pub(super) fn between(&self, start: u64, end: u64) -> Vec<Arc<Violation>> {
        if !self.is_any() {
            return Vec::new();
        }
        let mut list = self.list.lock();
        while list.items.pop_front_if(|item| item.violation.is_told()).is_some() {}
        while list.items.pop_back_if(|item| item.violation.is_told()).is_some() {}
        let mut found = list.between(start, end);
        let mut ends: Vec<_> = found.by_ref().take(SHORT / 4).collect();
        ends.extend(found.rev().take(SHORT / 4).rev());
        ends.into_iter().filter(|it| !it.is_told()).cloned().collect()
    }

    /// Fails for the violations up to `operation` that no callback has been shown, and leaves them for a wait.
    pub fn show(&self, operation: u64) -> Result<()> {
        if !self.is_any() {
            return Ok(());
        }
        let mut list = self.list.lock();
        let start = list.shown;
        list.shown = start.max(operation);
        let new: Vec<_> = list.between(start, operation).filter(|it| it.show()).collect();
        new.first().map_or(Ok(()), |first| Err(first.error.clone()))
    }

    /// Takes out the violations up to `operation`, to [tell](super::tell) of them.
    #[inline]
    pub fn take(&self, operation: u64) -> Vec<Arc<Violation>> {
        if !self.is_any() {
            return Vec::new();
        }
        let mut list = self.list.lock();
        let count = list.items.partition_point(|item| item.operation <= operation);
        let taken = list.items.drain(..count).map(|item| item.violation).collect();
        list.left = list.left.min(list.items.len());
        self.is_any.store(!list.items.is_empty(), Release);
        taken
    }

    pub(super) fn expect_wait(&self, operation: u64) {
        *self.list.lock().awaited.entry(operation).or_default() += 1;
    }

    pub(super) fn forget_wait(&self, operation: u64) {
        let awaited = &mut self.list.lock().awaited;
        let is_last = |_: &u64, count: &mut usize| {
            *count -= 1;
            *count == 0
        };
        awaited.extract_if(operation..=operation, is_last).for_each(drop);
    }
}

impl List {
    fn between(
        &self,
        start: u64,
        end: u64,
    ) -> impl DoubleEndedIterator<Item = &Arc<Violation>> + ExactSizeIterator {
        let [first, last] =
            [start, end].map(|limit| self.items.partition_point(|item| item.operation <= limit));
        self.items.range(first..last.max(first)).map(|item| &item.violation)
    }

    /// Violations that are in no data, and that no wait can come between, are returned together. So the
    /// first of them and the last can stand for the rest. Another stream's wait may take one that is not
    /// our own, so the last of our own stays too.
    fn thin_out(&mut self) {
        let mut seen = HashSet::new();
        let is_news =
            |item: &Item| !item.violation.is_told() && seen.insert(Arc::as_ptr(&item.violation));
        let all: Vec<_> = std::mem::take(&mut self.items).into_iter().filter(is_news).collect();
        let are_together =
            |a: &Item, b: &Item| self.awaited.range(a.operation..b.operation).next().is_none();

        let mut is_kept = Vec::new();
        for run in all.chunk_by(are_together) {
            let is_in_data: Vec<_> = run.iter().map(|item| item.violation.is_in_data()).collect();
            let loose = || (0..run.len()).filter(|&index| !is_in_data[index]);
            let ends = [loose().next(), loose().next_back(), loose().rfind(|&it| run[it].is_own)];
            is_kept.extend((0..run.len()).map(|it| is_in_data[it] || ends.contains(&Some(it))));
        }
        for (item, is_kept) in all.into_iter().zip(is_kept) {
            if is_kept {
                self.items.push_back(item);
            } else if item.is_own {
                item.violation.trace("a violation came after another");
            }
        }
        self.left = self.items.len();
    }
}
