//! One stream's steps, from its oldest checked launch that is not known to have finished.
//!
//! Each is *posted* under the stream's lock, with the number of its operation. A step is settled as soon as
//! all before it have been, unless it has a record, which only its end fills in.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::records::{Pages, Room};
use super::shelf::Shelf;
use super::step::{self, Occasion};
use super::{Description, Launched, Records, Script, Step, Touch, Touches, Untold};
use crate::clock;
use crate::driver::process;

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
    wants_checkpoint: AtomicBool,
    state: Mutex<Entries>,
    pub untold: Untold,
}

#[derive(Default)]
struct Entries {
    entries: Vec<Entry>,
    touches: Touches,
    kernels: Shelf<Description>,
    /// What the entries are that are neither settled nor checked launches.
    others: VecDeque<Other>,
    /// How many entries and touches have been settled. They are taken out once they are half.
    settled: usize,
    settled_touches: usize,
    /// How many entries with no record have come since `wants_checkpoint` was set.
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

#[derive(Clone, Copy)]
struct Entry {
    operation: u64,
    time: u64,
    touches: u32,
    /// The position of its kernel and its shape, if it is a checked launch.
    launch: Option<(u32, Launched)>,
}

enum Other {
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
            wants_checkpoint: AtomicBool::new(false),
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
        kernel: &Arc<Description>,
        shape: Launched,
        add_touches: impl FnOnce(&mut Touches),
    ) -> Option<u64> {
        let mut state = self.state.lock();
        let record = state.pages.claim(1)?;
        let kernel = state.kernels.keep(kernel);
        self.push(&mut state, operation, Some((kernel, shape)), add_touches);
        Some(record)
    }

    /// Gives the address of a record for each of the script's launches, unless there is no room.
    pub fn post_replay(
        &self,
        operation: u64,
        script: &Arc<Script>,
        further: &[Touch<'_>],
    ) -> Option<u64> {
        let mut state = self.state.lock();
        let records = state.pages.claim(script.records())?;
        let replay = Other::Replay(Arc::clone(script));
        self.push_other(&mut state, operation, replay, |all| all.extend(further.iter().copied()));
        Some(records)
    }

    /// Has the latest entry touch nothing, as the driver has refused its work. Its records stay empty.
    #[cold]
    pub fn withdraw(&self, operation: u64) {
        let state = &mut *self.state.lock();
        let last = state.entries[state.settled..].last_mut();
        let Some(entry) = last.filter(|entry| entry.operation == operation) else { return };
        state.touches.truncate(state.touches.len() - std::mem::take(&mut entry.touches) as usize);
        if let (None, Some(Other::Replay(script))) = (entry.launch, state.others.back_mut()) {
            *script = Arc::new(script.emptied());
        }
    }

    /// Posts a step that has no record.
    pub fn post(&self, operation: u64, step: Step, add_touches: impl FnOnce(&mut Touches)) {
        self.push_other(&mut self.state.lock(), operation, Other::Step(step), add_touches);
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
        self.push_other(
            &mut self.state.lock(),
            operation,
            Other::Follow { other, inherits },
            |_| {},
        );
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
        state: &mut Entries,
        operation: u64,
        launch: Option<(u32, Launched)>,
        add_touches: impl FnOnce(&mut Touches),
    ) {
        let before = state.touches.len();
        add_touches(&mut state.touches);
        let touches = (state.touches.len() - before) as u32;
        if state.entries.is_empty() {
            self.oldest.store(operation, Release);
        }
        state.entries.push(Entry { operation, time: clock::now(), touches, launch });
    }

    /// It is settled at once, unless something holds it up.
    fn push_other(
        &self,
        state: &mut Entries,
        operation: u64,
        other: Other,
        add_touches: impl FnOnce(&mut Touches),
    ) {
        state.others.push_back(other);
        self.push(state, operation, None, add_touches);
        self.settle(state, 0);
        state.unasked = if state.entries.is_empty() { 0 } else { state.unasked + 1 };
        if state.unasked == STRIDE {
            state.unasked = 0;
            self.wants_checkpoint.store(true, Relaxed);
        }
    }
}

/// # Making room
impl Log {
    /// Whether it has grown so much that its stream should find out what has finished. It says so once.
    #[inline(always)]
    pub fn wants_checkpoint(&self) -> bool {
        self.wants_checkpoint.load(Relaxed) && self.wants_checkpoint.swap(false, Relaxed)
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
        state.reserve(records.len().min(STRIDE));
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
    fn settle(&self, state: &mut Entries, finished: u64) -> Option<(Arc<Self>, u64)> {
        state.skip_right_launches(finished);
        let Entries { entries, touches, kernels, others, pages, followed, .. } = state;
        let mut reader = pages.reader();
        let mut obstacle = None;
        for &Entry { operation, time, launch, touches: count } in &entries[state.settled..] {
            let end = state.settled_touches + count as usize;
            let own = || touches.get(state.settled_touches..end);
            let occasion = Occasion { operation, time, untold: &self.untold, further: &[] };
            match (launch, others.front()) {
                (Some(_), _) if operation > finished => break,
                (Some((kernel, shape)), _) => {
                    let kernel = &kernels.all()[kernel as usize];
                    step::run(kernel, shape, &own(), reader.next(1).take(0), occasion);
                }
                (None, Some(Other::Step(step))) => step.settle(&own(), Ok(None), occasion),
                (None, Some(Other::Replay(it))) if it.records() > 0 && operation > finished => {
                    break;
                }
                (None, Some(Other::Replay(script))) => {
                    let records = reader.next(script.records());
                    let further = &own();
                    let is_poisoned =
                        script.is_poisoned() || further.iter().any(Touch::is_poisoned);
                    if is_poisoned || !records.are_empty() {
                        script
                            .settle(|index| records.take(index), Occasion { further, ..occasion });
                    }
                }
                (None, Some(Other::Follow { other, .. })) if !other.is_settled() => {
                    obstacle =
                        (operation <= finished).then(|| (other.log.clone(), other.operation));
                    break;
                }
                (None, Some(Other::Follow { other, inherits: true })) => {
                    self.inherit(operation, other, followed);
                }
                (None, Some(Other::Follow { .. }) | None) => {}
            }
            others.pop_front_if(|_| launch.is_none());
            state.settled_touches = end;
            state.settled += 1;
        }
        let oldest = entries.get(state.settled).map_or(NONE, |entry| entry.operation);
        state.forget_settled();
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

impl Entries {
    /// Launches that have not failed change nothing, unless poison is about. This is the usual case.
    fn skip_right_launches(&mut self, finished: u64) {
        let open = &self.entries[self.settled..];
        let done = &open[..open.partition_point(|entry| entry.operation <= finished)];
        if done.is_empty() || self.touches.are_poisoned() {
            return;
        }
        let launches = match self.others.is_empty() {
            true => done.len(),
            false => done.iter().take_while(|entry| entry.launch.is_some()).count(),
        };
        let right = &done[..self.pages.reader().skip_empty(launches)];
        self.settled += right.len();
        self.settled_touches += right.iter().map(|entry| entry.touches as usize).sum::<usize>();
    }

    fn forget_settled(&mut self) {
        if 2 * self.settled < self.entries.len() {
            return;
        }
        self.entries.drain(..std::mem::take(&mut self.settled));
        self.touches.forget(std::mem::take(&mut self.settled_touches));
        let launches = self.entries.iter_mut().filter_map(|entry| entry.launch.as_mut());
        self.kernels.retain(launches.map(|(kernel, _)| kernel));
        if self.entries.is_empty() && self.entries.capacity() > 4 * STRIDE {
            // A burst is over, and its room goes back.
            *self = Self { pages: std::mem::take(&mut self.pages), ..Self::default() };
            self.reserve(STRIDE);
        }
    }

    fn reserve(&mut self, entries: usize) {
        self.entries.reserve(entries);
        self.kernels.reserve(entries);
        self.touches.reserve(USUAL_TOUCHES * entries);
    }
}

impl Waiter {
    fn is_settled(&self) -> bool {
        self.log.has_settled(self.operation)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if !process::is_forked() {
            self.log.untold.forget_wait(self.operation);
        }
    }
}
