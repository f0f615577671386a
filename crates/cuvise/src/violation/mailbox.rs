//! The violations of one stream's checked kernels, from their arrival until a wait collects them.
//!
//! Each function takes the number of a launch that has finished, and looks no further.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Pinned, Registry, message};
use crate::ptx::internal::check::mailbox::SLOTS;
use crate::{Error, Result};

/// How many uncollected violations are kept apart. Later ones become one.
const MAX_PENDING: usize = 64;

#[derive(Default)]
pub(crate) struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` until the first checked launch, and after the stream has closed.
    open: Option<Open>,
    pending: Vec<Violation>,
    /// For each slot, the latest of its failures that has been noted.
    noted: [u64; SLOTS as usize],
}

/// What it takes to read reports.
struct Open {
    memory: Pinned,
    registry: Arc<Registry>,
}

/// A launch that failed.
#[derive(Clone)]
pub(crate) struct Violation {
    /// Its number is the last of these. If its record was lost, the others may have failed too.
    numbers: RangeInclusive<u64>,
    error: Error,
}

impl Mailbox {
    /// Gives it `memory`, unless it has some by now. Returns the address that kernels write to.
    pub fn open(&self, memory: Pinned, registry: &Arc<Registry>) -> u64 {
        let open = Open { memory, registry: Arc::clone(registry) };
        self.0.lock().open.get_or_insert(open).memory.address()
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
        state.open.is_none() && state.pending.is_empty()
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
        let _open = state.open.take();
        drop(state);
        uncollected
            .iter()
            .for_each(|it| it.trace("a stream was dropped with a violation uncollected"));
    }
}

impl State {
    fn up_to(&mut self, finished: u64) -> Vec<Violation> {
        self.read(finished);
        let mut found: Vec<_> =
            self.pending.iter().filter(|it| it.concerns(finished)).cloned().collect();
        found.sort_by_key(|violation| *violation.numbers.start());
        found
    }

    fn read(&mut self, finished: u64) {
        let Some(Open { memory, registry }) = &self.open else { return };
        for (slot, noted) in memory.slots().zip(&mut self.noted) {
            let record = slot.take(finished);
            if let Some(record) = &record {
                let numbers = record.number..=record.number;
                // It may have been noted as lost, before it found the record free after all.
                self.pending.retain(|known| known.numbers != numbers);
                add(
                    &mut self.pending,
                    numbers,
                    message::describe(record, registry.get(record.tag)),
                );
                *noted = record.number.max(*noted);
            }
            // These failed while the record was in use.
            let latest = slot.latest();
            if latest > *noted && (record.is_some() || latest <= finished) {
                add(&mut self.pending, (*noted + SLOTS).min(latest)..=latest, message::lost());
                *noted = latest;
            }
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
