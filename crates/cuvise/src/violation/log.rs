//! One stream's steps, from its oldest checked launch that is not known to have finished.
//!
//! Each is *posted* under the stream's lock, with the number of its operation. A step is settled as soon as
//! all before it have been, unless it has a record, which only its end fills in.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::records::{Pages, Room};
use super::step::Occasion;
use super::{Launched, Records, Script, Step, Touch, Untold};
use crate::{clock, process};

/// Stands for the oldest operation of an empty log.
const NONE: u64 = u64::MAX;

/// After so many entries, a log asks its stream to find out what has finished.
const STRIDE: usize = 1024;

/// With this many, the stream should wait for the oldest.
const MAX_ENTRIES: usize = 1 << 16;

/// How many touches an entry is expected to have.
const USUAL_TOUCHES: usize = 6;

/// For how many other logs a log remembers how far it has taken their violations.
const FOLLOWED: usize = 16;

pub(crate) struct Log {
    id: u64,
    /// The operation of the first entry that has not been settled.
    oldest: AtomicU64,
    wants_news: AtomicBool,
    state: Mutex<State>,
    pub untold: Untold,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// Those of the entries, end to end.
    touches: Vec<Touch>,
    /// How many of each have been settled. They are taken out once they are half.
    settled: usize,
    settled_touches: usize,
    /// How many entries with no record have come since `wants_news` was set.
    unasked: usize,
    pages: Pages,
    /// By id modulo the length.
    followed: [Followed; FOLLOWED],
}

#[derive(Clone, Copy, Default)]
struct Followed {
    log: u64,
    operation: u64,
}

struct Entry {
    operation: u64,
    time: u64,
    touches: usize,
    kind: Kind,
}

enum Kind {
    Step(Step),
    /// Its touches are its further views.
    Replay(Arc<Script>),
    /// It comes after an operation of another stream, which must be settled first.
    Follow {
        other: Waiter,
        /// Whether its waits return what those for the other would.
        inherits: bool,
    },
}

/// An operation that somebody may wait for. Violations on either side of it are kept apart.
pub(crate) struct Waiter {
    log: Arc<Log>,
    operation: u64,
}

impl Default for Log {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Relaxed),
            oldest: AtomicU64::new(NONE),
            wants_news: AtomicBool::new(false),
            state: Mutex::default(),
            untold: Untold::default(),
        }
    }
}

/// # Posting
impl Log {
    /// Whether all has been settled. A step that touches no poison need then not be posted.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.oldest.load(Acquire) == NONE
    }

    /// Gives the address of the launch's record, unless there is no room.
    #[inline(always)]
    pub fn post_launch(
        &self,
        operation: u64,
        launched: impl FnOnce() -> Launched<u32>,
        add_touches: impl FnOnce(&mut Vec<Touch>),
    ) -> Option<u64> {
        let mut state = self.state.lock();
        let record = state.pages.claim(1)?;
        self.push(
            &mut state,
            operation,
            #[inline(always)]
            || Kind::Step(Step::Checked(launched())),
            add_touches,
        );
        Some(record)
    }

    /// Gives the address of a record for each of the script's launches, unless there is no room.
    pub fn post_replay(
        &self,
        operation: u64,
        script: &Arc<Script>,
        further: &[Touch],
    ) -> Option<u64> {
        let mut state = self.state.lock();
        let records = state.pages.claim(script.records())?;
        let kind = || Kind::Replay(Arc::clone(script));
        self.push(&mut state, operation, kind, |touches| touches.extend_from_slice(further));
        self.count_entry(&mut state);
        Some(records)
    }

    /// Has the latest entry touch nothing, as the driver has refused its work. Its records stay empty.
    #[cold]
    pub fn withdraw(&self, operation: u64) {
        let state = &mut *self.state.lock();
        let last = state.entries[state.settled..].last_mut();
        let Some(entry) = last.filter(|entry| entry.operation == operation) else { return };
        state.touches.truncate(state.touches.len() - std::mem::take(&mut entry.touches));
        if let Kind::Replay(script) = &mut entry.kind {
            *script = Arc::new(script.emptied());
        }
    }

    /// Posts a step that has no record.
    pub fn post(&self, operation: u64, step: Step, add_touches: impl FnOnce(&mut Vec<Touch>)) {
        let mut state = self.state.lock();
        self.push(&mut state, operation, || Kind::Step(step), add_touches);
        self.count_entry(&mut state);
    }

    /// Notes that the program has ordered `operation` after the operation `earlier` of `other`.
    pub fn follow(&self, operation: u64, other: &Arc<Self>, earlier: u64) {
        self.post_follow(operation, other.waiter(earlier), true);
    }

    /// The same for an order that the program has not asked for, and so must not be blamed by.
    pub fn settle_after(&self, operation: u64, other: &Arc<Self>, earlier: u64) {
        self.post_follow(operation, other.waiter(earlier), false);
    }

    fn post_follow(&self, operation: u64, other: Option<Waiter>, inherits: bool) {
        let Some(other) = other else { return };
        let mut state = self.state.lock();
        self.push(&mut state, operation, || Kind::Follow { other, inherits }, |_| {});
        self.count_entry(&mut state);
    }

    /// `None` if no violation can come before `operation`.
    pub fn waiter(self: &Arc<Self>, operation: u64) -> Option<Waiter> {
        if self.has_settled(operation) && !self.untold.is_any() {
            return None;
        }
        self.untold.expect_wait(operation);
        Some(Waiter { log: Arc::clone(self), operation })
    }

    #[inline(always)]
    fn push(
        &self,
        state: &mut State,
        operation: u64,
        kind: impl FnOnce() -> Kind,
        add_touches: impl FnOnce(&mut Vec<Touch>),
    ) {
        let before = state.touches.len();
        add_touches(&mut state.touches);
        let touches = state.touches.len() - before;
        if state.entries.is_empty() {
            self.oldest.store(operation, Release);
        }
        push_in_place(
            &mut state.entries,
            #[inline(always)]
            || Entry { operation, time: clock::now(), touches, kind: kind() },
        );
    }

    /// Settles the new entry if nothing holds it up.
    fn count_entry(&self, state: &mut State) {
        self.settle(state, 0);
        state.unasked = if state.entries.is_empty() { 0 } else { state.unasked + 1 };
        if state.unasked == STRIDE {
            state.unasked = 0;
            self.wants_news.store(true, Relaxed);
        }
    }
}

/// With `Vec::push`, a launch takes a tenth more instructions.
#[inline(always)]
pub(crate) fn push_in_place<T>(list: &mut Vec<T>, make: impl FnOnce() -> T) {
    list.reserve(1);
    list.spare_capacity_mut()[0].write(make());
    // SAFETY: that element was just written.
    unsafe { list.set_len(list.len() + 1) };
}

/// # Making room
impl Log {
    /// Whether it has grown so much that its stream should find out what has finished. It says so once.
    #[inline(always)]
    pub fn wants_news(&self) -> bool {
        self.wants_news.load(Relaxed) && self.wants_news.swap(false, Relaxed)
    }

    /// The operation to wait for, if it is too long.
    pub fn excess(&self) -> Option<u64> {
        let state = self.state.lock();
        let open = &state.entries[state.settled..];
        open.len().checked_sub(MAX_ENTRIES).map(|excess| open[excess].operation)
    }

    /// The oldest operation that has not been settled.
    pub fn oldest(&self) -> Option<u64> {
        Some(self.oldest.load(Acquire)).filter(|&oldest| oldest != NONE)
    }

    pub fn room(&self, records: usize) -> Room {
        self.state.lock().pages.room(records)
    }

    /// So that launches allocate nothing, this also makes room for an entry for each record.
    pub fn add_page(&self, records: Records) {
        let mut state = self.state.lock();
        let entries = records.len().min(STRIDE);
        state.entries.reserve(entries);
        state.touches.reserve(USUAL_TOUCHES * entries);
        let _spent = state.pages.add(records);
        drop(state);
    }

    /// Gives back the memory, which no kernel may write any more.
    pub fn close(self: &Arc<Self>) {
        self.catch_up(u64::MAX);
        let _state = std::mem::take(&mut *self.state.lock());
    }
}

/// # Settling
impl Log {
    /// Whether the poison is as the steps up to `operation` leave it, or as later ones do.
    #[inline]
    pub fn has_settled(&self, operation: u64) -> bool {
        let oldest = self.oldest.load(Acquire);
        oldest == NONE || oldest > operation
    }

    /// Settles all up to the operation `finished`, and all that those follow on other streams.
    #[inline]
    pub fn catch_up(self: &Arc<Self>, finished: u64) {
        if !self.is_empty() && !process::is_forked() {
            self.catch_up_with_others(finished);
        }
    }

    fn catch_up_with_others(self: &Arc<Self>, finished: u64) {
        let mut path: smallvec::SmallVec<[_; 4]> =
            smallvec::smallvec![(Arc::clone(self), finished)];
        while let Some((log, finished)) = path.last() {
            let mut state = log.state.lock();
            let obstacle = log.settle(&mut state, *finished);
            // Freeing a page can wait for the GPU, so that is done with no lock.
            let _spent = state.pages.take_spent();
            drop(state);
            match obstacle {
                Some(other) => path.push(other),
                None => _ = path.pop(),
            }
        }
    }

    /// Settles what it can. It gives an operation of another log, if that has finished and is in the way.
    fn settle(&self, state: &mut State, finished: u64) -> Option<(Arc<Self>, u64)> {
        let State { entries, touches, pages, followed, .. } = state;
        let mut rest = &touches[state.settled_touches..];
        let mut reader = pages.reader();
        let mut obstacle = None;
        for entry in &entries[state.settled..] {
            let Entry { operation, time, .. } = *entry;
            let (own, later) = rest.split_at(entry.touches);
            let occasion = |further| Occasion { operation, time, untold: &self.untold, further };
            let is_sound = || !own.iter().any(Touch::is_poisoned);
            match &entry.kind {
                Kind::Step(Step::Checked(_)) if operation > finished => break,
                Kind::Step(step @ Step::Checked(_)) => {
                    let records = reader.next(1);
                    if !records.are_empty() || !is_sound() {
                        step.settle(own, records.take(0), occasion(&[]));
                    }
                }
                Kind::Step(step) => step.settle(own, Ok(None), occasion(&[])),
                Kind::Replay(script) if script.records() > 0 && operation > finished => break,
                Kind::Replay(script) => {
                    let records = reader.next(script.records());
                    if !records.are_empty() || !is_sound() || script.is_poisoned() {
                        script.settle(|index| records.take(index), occasion(own));
                    }
                }
                Kind::Follow { other, .. } if !other.log.has_settled(other.operation) => {
                    obstacle =
                        (operation <= finished).then(|| (other.log.clone(), other.operation));
                    break;
                }
                Kind::Follow { other, inherits: true } => self.inherit(operation, other, followed),
                Kind::Follow { .. } => {}
            }
            rest = later;
            state.settled += 1;
        }
        state.settled_touches = touches.len() - rest.len();
        let oldest = entries.get(state.settled).map_or(NONE, |entry| entry.operation);
        state.drop_settled();
        self.oldest.store(oldest, Release);
        obstacle
    }

    /// Has a wait for `operation` return what a wait for `other` would.
    fn inherit(&self, operation: u64, other: &Waiter, followed: &mut [Followed; FOLLOWED]) {
        let known = &mut followed[other.log.id as usize % FOLLOWED];
        let start = if known.log == other.log.id { known.operation } else { 0 };
        *known = Followed { log: other.log.id, operation: other.operation.max(start) };
        for violation in other.log.untold.between(start, other.operation) {
            self.untold.meet(operation, &violation);
        }
    }
}

impl State {
    fn drop_settled(&mut self) {
        if 2 * self.settled < self.entries.len() {
            return;
        }
        self.entries.drain(..std::mem::take(&mut self.settled));
        self.touches.drain(..std::mem::take(&mut self.settled_touches));
        if self.entries.is_empty() && self.entries.capacity() > 4 * STRIDE {
            self.entries.shrink_to(STRIDE);
            self.touches.shrink_to(USUAL_TOUCHES * STRIDE);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if !process::is_forked() {
            self.log.untold.forget_wait(self.operation);
        }
    }
}
