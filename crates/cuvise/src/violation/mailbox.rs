//! The violations of one stream's checked kernels, from their arrival until a wait collects them.
//!
//! Each launch is *posted* with the number of its operation, and gets a record of its own. Each function
//! that reads takes the number of an operation that has finished, and looks no further.

use std::ops::{Range, RangeInclusive};

use parking_lot::Mutex;

use super::page::Page;
use super::{Launched, Recorded, Records, message};
use crate::memory::Span;
use crate::{Error, Result};

/// How many records a stream's first page has, and how many its pages grow to.
const FIRST_PAGE: usize = 64;
const FULL_PAGE: usize = 1024;

/// With this many records unread, a stream waits for its oldest page.
const MAX_UNREAD: usize = 1 << 16;

/// How many uncollected violations are kept apart. Later ones become one.
const MAX_PENDING: usize = 64;

#[derive(Default)]
pub(crate) struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first. There is none before the first checked launch, or after the stream has closed.
    pages: Vec<Page>,
    pending: Vec<Violation>,
}

/// What a stream that has found its mailbox full can do.
pub(crate) struct Room {
    /// Whether it can post now, as it has read what has finished.
    pub is_enough: bool,
    /// How many records a new page should have. `None` if it needs none, or has too many.
    pub next_page: Option<usize>,
    /// The last operation of the oldest page, if that has any which are unread.
    pub oldest: Option<u64>,
}

/// A launch that failed.
#[derive(Clone)]
pub(crate) struct Violation {
    /// Its number is the last of these. If several failures became one, the others may be among them.
    numbers: RangeInclusive<u64>,
    error: Error,
}

impl Mailbox {
    /// Gives the address of the launch's record, unless there is no room. `launched` is told where its
    /// views are.
    #[inline(always)]
    pub fn post_launch(
        &self,
        number: u64,
        views: &[Span],
        launched: impl FnOnce(Range<usize>) -> Launched<Range<usize>>,
    ) -> Option<u64> {
        Some(self.0.lock().page_for(1)?.post_launch(number, views, launched))
    }

    /// Gives the address of a record for each launch, unless there is no room.
    pub fn post_replay(&self, number: u64, launches: &Recorded, further: &[Span]) -> Option<u64> {
        Some(self.0.lock().page_for(launches.len())?.post_replay(number, launches, further))
    }

    /// How it stands for so many records, once it has read those up to `finished`.
    pub fn room(&self, records: usize, finished: u64) -> Room {
        self.after_reading(finished, |state| {
            let is_enough = state.page_for(records).is_some();
            let pages = &state.pages;
            let last = pages.last().map(Page::len);
            let grown = last.map_or(FIRST_PAGE, |last| FULL_PAGE.min(4 * last));
            let is_crowded =
                pages.len() > 1 && pages.iter().map(Page::len).sum::<usize>() > MAX_UNREAD;
            let wants_page = if is_enough { last < Some(FULL_PAGE) } else { !is_crowded };
            Room {
                is_enough,
                next_page: wants_page.then_some(grown.max(records)),
                oldest: pages.first().and_then(Page::last_unread),
            }
        })
    }

    pub fn add_page(&self, records: Records) {
        self.0.lock().pages.push(Page::new(records));
    }

    /// Whether a launch up to `finished` has failed, and nobody has been told.
    pub fn has(&self, finished: u64) -> bool {
        self.after_reading(finished, |state| state.pending.iter().any(|it| it.concerns(finished)))
    }

    /// Whether it is empty, and will stay so.
    pub fn is_spent(&self) -> bool {
        let state = self.0.lock();
        state.pages.is_empty() && state.pending.is_empty()
    }

    /// The violations of the launches up to `finished`, oldest first. They stay to be collected.
    pub fn peek(&self, finished: u64) -> Vec<Violation> {
        self.after_reading(finished, |state| state.up_to(finished))
    }

    /// Takes out the violations of the launches up to `finished`, oldest first.
    pub fn collect(&self, finished: u64) -> Vec<Violation> {
        self.after_reading(finished, |state| {
            let collected = state.up_to(finished);
            state.pending.retain(|violation| *violation.numbers.end() > finished);
            for Violation { numbers, .. } in &mut state.pending {
                *numbers = finished.saturating_add(1).max(*numbers.start())..=*numbers.end();
            }
            collected
        })
    }

    /// Gives back the memory, which no kernel may write any more, and traces what is uncollected.
    pub fn close(&self) {
        let (uncollected, _pages) = self.after_reading(u64::MAX, |state| {
            (state.up_to(u64::MAX), std::mem::take(&mut state.pages))
        });
        for violation in uncollected {
            violation.trace("a stream was dropped with a violation uncollected");
        }
    }

    /// Freeing a page can wait for the GPU, so that is done with no lock.
    fn after_reading<T>(&self, finished: u64, look: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let _spent = state.read(finished);
        let result = look(&mut state);
        drop(state);
        result
    }
}

impl State {
    #[inline(always)]
    fn page_for(&mut self, records: usize) -> Option<&mut Page> {
        self.pages.last_mut().filter(|page| page.has_room(records))
    }

    fn up_to(&self, finished: u64) -> Vec<Violation> {
        let mut found: Vec<_> =
            self.pending.iter().filter(|it| it.concerns(finished)).cloned().collect();
        found.sort_by_key(|violation| *violation.numbers.start());
        found
    }

    /// Gives the pages that are no longer needed.
    fn read(&mut self, finished: u64) -> Vec<Page> {
        let Self { pages, pending } = self;
        let mut spent = Vec::new();
        while let Some(page) = pages.first_mut() {
            page.read(finished, |number, error| add(pending, number..=number, error));
            // The last is used again.
            if page.last_unread().is_some() || pages.len() == 1 {
                break;
            }
            spent.push(pages.remove(0));
        }
        spent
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
