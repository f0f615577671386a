//! The violations of one stream's checked kernels, from their arrival until a wait collects them.
//!
//! Each launch is *posted* with the number of its operation, and gets a record of its own. Each function
//! that reads takes the number of an operation that has finished, and looks no further.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use parking_lot::Mutex;

use super::page::Page;
use super::{Launched, Recorded, Records, message};
use crate::memory::Span;
use crate::{Error, Result};

/// How many records a stream's first page has, and how many its pages grow to.
const FIRST_PAGE: usize = 64;
const FULL_PAGE: usize = 1024;

/// With this many records unread, a stream waits for its oldest page. A driver's queue is far shorter.
const MAX_UNREAD: usize = 1 << 16;

/// How many uncollected violations are kept apart. Later ones become one.
const MAX_PENDING: usize = 64;

#[derive(Default)]
pub(crate) struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first. There is none before the first checked launch, or after the stream has closed.
    pages: VecDeque<Page>,
    pending: Vec<Violation>,
}

/// What must happen before more can be posted.
pub(crate) enum Shortage {
    /// It needs a page with this many records.
    Page(usize),
    /// This operation must finish.
    Operation(u64),
}

/// A launch that failed.
#[derive(Clone)]
pub(crate) struct Violation {
    /// Its number is the last of these. If several failures became one, the others may be among them.
    numbers: RangeInclusive<u64>,
    error: Error,
}

impl Mailbox {
    /// Gives the address of the launch's record, unless there is no room.
    #[inline(always)]
    pub fn post_launch(&self, number: u64, launched: Launched<&[Span]>) -> Option<u64> {
        Some(self.0.lock().page_for(1)?.post_launch(number, launched))
    }

    /// Gives the address of a record for each launch, unless there is no room.
    pub fn post_replay(&self, number: u64, launches: &Recorded, further: &[Span]) -> Option<u64> {
        Some(self.0.lock().page_for(launches.len())?.post_replay(number, launches, further))
    }

    /// What it lacks for so many records, once it has read those up to `finished`.
    pub fn shortage(&self, records: usize, finished: u64) -> Option<Shortage> {
        let mut state = self.0.lock();
        state.read(finished);
        if state.page_for(records).is_some() {
            return None;
        }
        let is_crowded =
            state.pages.len() > 1 && state.pages.iter().map(Page::len).sum::<usize>() > MAX_UNREAD;
        Some(match state.pages.front().and_then(Page::last_unread) {
            Some(oldest) if is_crowded => Shortage::Operation(oldest),
            _ => {
                let grown =
                    state.pages.back().map_or(FIRST_PAGE, |last| FULL_PAGE.min(4 * last.len()));
                Shortage::Page(grown.max(records))
            }
        })
    }

    pub fn add_page(&self, records: Records) {
        self.0.lock().pages.push_back(Page::new(records));
    }

    /// Whether a launch up to `finished` has failed, and nobody has been told.
    pub fn has(&self, finished: u64) -> bool {
        let mut state = self.0.lock();
        state.read(finished);
        state.pending.iter().any(|violation| violation.concerns(finished))
    }

    /// Whether it is empty, and will stay so.
    pub fn is_spent(&self) -> bool {
        let state = self.0.lock();
        state.pages.is_empty() && state.pending.is_empty()
    }

    /// The violations of the launches up to `finished`, oldest first. They stay to be collected.
    pub fn peek(&self, finished: u64) -> Vec<Violation> {
        self.0.lock().up_to(finished)
    }

    /// Takes out the violations of the launches up to `finished`, oldest first.
    pub fn collect(&self, finished: u64) -> Vec<Violation> {
        let mut state = self.0.lock();
        let collected = state.up_to(finished);
        state.pending.retain(|violation| *violation.numbers.end() > finished);
        for Violation { numbers, .. } in &mut state.pending {
            *numbers = finished.saturating_add(1).max(*numbers.start())..=*numbers.end();
        }
        collected
    }

    /// Gives back the memory, which no kernel may write any more, and traces what is uncollected.
    pub fn close(&self) {
        let mut state = self.0.lock();
        let uncollected = state.up_to(u64::MAX);
        let _pages = std::mem::take(&mut state.pages);
        drop(state);
        uncollected
            .iter()
            .for_each(|it| it.trace("a stream was dropped with a violation uncollected"));
    }
}

impl State {
    #[inline(always)]
    fn page_for(&mut self, records: usize) -> Option<&mut Page> {
        self.pages.back_mut().filter(|page| page.has_room(records))
    }

    fn up_to(&mut self, finished: u64) -> Vec<Violation> {
        self.read(finished);
        let mut found: Vec<_> =
            self.pending.iter().filter(|it| it.concerns(finished)).cloned().collect();
        found.sort_by_key(|violation| *violation.numbers.start());
        found
    }

    fn read(&mut self, finished: u64) {
        let Self { pages, pending } = self;
        while let Some(page) = pages.front_mut() {
            page.read(finished, |number, error| add(pending, number..=number, error));
            // The last is used again.
            if page.last_unread().is_some() || pages.len() == 1 {
                break;
            }
            pages.pop_front();
        }
    }
}

fn add(pending: &mut Vec<Violation>, numbers: RangeInclusive<u64>, error: Error) {
    let is_full = pending.len() >= MAX_PENDING;
    let violation = match pending.pop_if(|_| is_full) {
        None => Violation { numbers, error },
        Some(last) => {
            let first = *numbers.start().min(last.numbers.start());
            Violation {
                numbers: first..=*numbers.end().max(last.numbers.end()),
                error: message::lost(),
            }
        }
    };
    pending.push(violation);
}

impl Violation {
    /// The error of the first, which mentions the others. Those are traced.
    pub fn first_of(all: &[Self]) -> Result<()> {
        let Some((first, others)) = all.split_first() else { return Ok(()) };
        others.iter().for_each(|other| other.trace("a violation came after another"));
        let error = first.error.clone();
        let note =
            "later launches failed too, each at a check of its own; this is the first failure";
        Err(if others.is_empty() { error } else { error.because(note) })
    }

    fn concerns(&self, finished: u64) -> bool {
        *self.numbers.start() <= finished
    }

    fn trace(&self, _why: &str) {
        #[cfg(feature = "tracing")]
        tracing::warn!(target: "cuvise", "{_why}: {}", self.error);
    }
}
