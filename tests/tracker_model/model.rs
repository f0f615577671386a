//! Streams and buffers that know which work is ordered after which, and panic at a race.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::tracker::{Access, Backend, Ledger, Means, State, Timeline, Tracked};

/// The range of an access to all of a buffer.
pub const WHOLE: Range<u64> = 0..u64::MAX;

/// More than a timeline remembers its waits for.
pub const MAX_STREAMS: usize = 20;

/// For each stream, the latest of its operations that a point comes after.
pub type Clock = [u64; MAX_STREAMS];

pub type Stream = Arc<Timeline<Queue>>;

pub struct Queue {
    pub index: usize,
    history: Mutex<History>,
}

#[derive(Default)]
pub struct History {
    pub clock: Clock,
    pub events: usize,
    pub waits: usize,
}

pub struct Buffer {
    pub ledger: Ledger<Queue>,
    pub past: Mutex<Vec<PastUse>>,
}

#[derive(Clone)]
pub struct PastUse {
    pub stream: Stream,
    pub operation: u64,
    pub range: Range<u64>,
    pub write: bool,
}

pub fn streams<const N: usize>() -> [Stream; N] {
    std::array::from_fn(|index| Timeline::new(Queue { index, history: Mutex::default() }, ()))
}

/// Queues one operation, which must come after each unfinished use that it conflicts with.
pub fn submit(stream: &Stream, accesses: &[Option<Access<'_, Buffer>>]) {
    let enqueue = |state: &mut State<Queue>| {
        let operation = state.last;
        let clock = &mut stream.backend.history().clock;
        clock[stream.backend.index] = operation;
        for Access { resource, range, write, .. } in accesses.iter().flatten() {
            let new = PastUse {
                stream: Arc::clone(stream),
                operation,
                range: range.clone(),
                write: *write,
            };
            let mut past = resource.past.lock().unwrap();
            for earlier in past.iter().filter(|earlier| earlier.conflicts_with(&new)) {
                assert!(clock[earlier.stream.backend.index] >= earlier.operation, "a race");
            }
            past.push(new);
        }
        Ok(())
    };
    stream.submit(accesses, |_| Ok(true), enqueue).unwrap();
}

impl Queue {
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }
}

impl Backend for Queue {
    type Event = Clock;
    type Error = ();
    type Guarded = ();

    fn record(&self, (): &(), _: Option<Clock>) -> Result<Clock, ()> {
        let mut history = self.history();
        history.events += 1;
        Ok(history.clock)
    }

    fn wait(&self, (): &(), event: &Clock) -> Result<(), ()> {
        let mut history = self.history();
        history.waits += 1;
        for (ours, theirs) in history.clock.iter_mut().zip(event) {
            *ours = (*ours).max(*theirs);
        }
        Ok(())
    }
}

impl Buffer {
    pub fn new(owner: &Stream) -> Self {
        Self { ledger: Ledger::new(Some(owner)), past: Mutex::default() }
    }

    pub fn access(&self, range: Range<u64>, write: bool) -> Option<Access<'_, Self>> {
        let is_whole = range == WHOLE;
        Some(Access { resource: self, range, is_whole, write, means: Means::Kernel })
    }
}

impl Tracked<Queue> for Buffer {
    fn ledger(&self) -> &Ledger<Queue> {
        &self.ledger
    }
}

impl PastUse {
    fn conflicts_with(&self, other: &Self) -> bool {
        let overlaps = self.range.start < other.range.end && other.range.start < self.range.end;
        overlaps && (self.write || other.write)
    }
}
