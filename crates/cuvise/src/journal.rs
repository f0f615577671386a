//! What a thread does to memory while it records a graph, both in the graph and outside it.
//!
//! Work that the closure gives to an ordinary stream is *eager*: it runs once, at once, and no replay
//! repeats it. That is right for an input. For memory that the graph also writes, it gives answers
//! that the same code would not give directly, and this module finds such cases.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::handle::RawContext;
use crate::process::{self, Alert};

thread_local! {
    /// The journals of the closures that this thread is in, outermost first.
    static OPEN: RefCell<Vec<Arc<Journal>>> = const { RefCell::new(Vec::new()) };
}

/// Some bytes, by their addresses.
#[derive(Clone)]
pub(crate) struct Bytes {
    /// Tells drivers apart, as two can give out one address.
    driver: usize,
    range: Range<u64>,
}

/// What an operation does to some bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    /// It may read them, and may leave some as they are.
    Change,
    /// It sets all of them, and reads none.
    Overwrite,
}

/// The function that a graph is being made by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Capture,
    Record,
}

/// Eager work that replays would disagree with.
pub(crate) struct Conflict {
    pub range: Range<u64>,
    pub clash: Clash,
}

/// What else happens to the bytes of a [`Conflict`].
#[derive(Clone, Copy)]
pub(crate) enum Clash {
    WrittenByGraph,
    /// The graph has read them by the time that they change.
    AlreadyRead,
    /// The graph reads them, and would not compute them anew when their own inputs change.
    Computed,
}

pub(crate) struct Journal {
    style: Style,
    context: Arc<RawContext>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    recorded: Vec<Entry>,
    eager: Vec<Eager>,
    has_had_eager: bool,
}

struct Entry {
    bytes: Bytes,
    effect: Effect,
}

struct Eager {
    entry: Entry,
    /// How many recorded entries came before it.
    position: usize,
}

/// Has this thread's eager work noted until it is dropped.
struct Watch {
    _alert: Alert,
}

impl Bytes {
    pub fn new(context: &RawContext, range: Range<u64>) -> Self {
        Self { driver: Arc::as_ptr(&context.api).addr(), range }
    }

    fn overlap(&self, other: &Self) -> bool {
        self.driver == other.driver && !common(&self.range, &other.range).is_empty()
    }
}

fn common(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Effect {
    pub fn of(write: bool) -> Self {
        if write { Self::Change } else { Self::Read }
    }
}

impl Journal {
    pub fn new(style: Style, context: &Arc<RawContext>) -> Arc<Self> {
        Arc::new(Self { style, context: Arc::clone(context), entries: Mutex::default() })
    }

    pub fn style(&self) -> Style {
        self.style
    }

    /// Runs `closure`, and notes the eager work that it does on this thread.
    pub fn watch<T>(self: &Arc<Self>, closure: impl FnOnce() -> T) -> T {
        // While the thread exits there is no list, and nothing is noted.
        let _ = OPEN.try_with(|open| open.borrow_mut().push(Arc::clone(self)));
        let _watch = Watch { _alert: Alert::raise() };
        closure()
    }

    pub fn note_recorded(&self, bytes: Bytes, effect: Effect) {
        self.entries.lock().recorded.push(Entry { bytes, effect });
    }

    /// Whether the closure has written any of these bytes on an ordinary stream.
    pub fn has_eager_write(&self, bytes: &Bytes) -> bool {
        let writes = |it: &Eager| it.entry.effect != Effect::Read && it.entry.bytes.overlap(bytes);
        self.entries.lock().eager.iter().any(writes)
    }

    /// Whether the closure has used a buffer on an ordinary stream.
    pub fn has_had_eager_work(&self) -> bool {
        self.entries.lock().has_had_eager
    }

    pub fn conflict(&self) -> Option<Conflict> {
        let entries = self.entries.lock();
        entries.eager.iter().find_map(|eager| eager.conflict(&entries.recorded, self.style))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = OPEN.try_with(|open| open.borrow_mut().pop());
    }
}

impl Eager {
    fn conflict(&self, recorded: &[Entry], style: Style) -> Option<Conflict> {
        let Entry { bytes, effect } = &self.entry;
        let concerns = |entry: &&Entry| entry.bytes.overlap(bytes);
        let (before, after) = recorded.split_at(self.position);
        let is_used_before = before.iter().any(|entry| concerns(&entry));
        let is_used_after = after.iter().any(|entry| concerns(&entry));

        let at_stake = if *effect == Effect::Read || is_used_before {
            vec![bytes.range.clone()]
        } else {
            seen_by(after.iter().filter(concerns), &bytes.range)
        };
        let mut writes = recorded.iter().filter(concerns).filter(|it| it.effect != Effect::Read);
        let is_written_by_graph = writes.any(|write| {
            at_stake.iter().any(|range| !common(range, &write.bytes.range).is_empty())
        });
        // `record` stands for a direct run. In `capture`, work on a stream is known to run once, so
        // an input may be computed there, or set after the last operation that reads it.
        let is_strict = style == Style::Record;
        let clash = match effect {
            _ if is_written_by_graph => Clash::WrittenByGraph,
            Effect::Read => return None,
            _ if is_used_before && (is_used_after || is_strict) => Clash::AlreadyRead,
            Effect::Change if is_used_after && is_strict => Clash::Computed,
            _ => return None,
        };
        Some(Conflict { range: bytes.range.clone(), clash })
    }
}

/// The parts of `range` whose present values `entries` may see, as they are not overwritten first.
fn seen_by<'a>(entries: impl Iterator<Item = &'a Entry>, range: &Range<u64>) -> Vec<Range<u64>> {
    let mut seen = Vec::new();
    let mut untouched = vec![range.clone()];
    for Entry { bytes, effect } in entries {
        let touched = &bytes.range;
        if *effect != Effect::Overwrite {
            seen.extend(
                untouched.iter().map(|part| common(part, touched)).filter(|it| !it.is_empty()),
            );
        }
        let sides = [0..touched.start, touched.end..u64::MAX];
        let rest = untouched.iter().flat_map(|part| sides.iter().map(|side| common(part, side)));
        untouched = rest.filter(|part| !part.is_empty()).collect();
    }
    seen
}

fn each_open(visit: impl FnMut(&Arc<Journal>)) {
    if !process::is_forked() {
        let _ = OPEN.try_with(|open| open.borrow().iter().for_each(visit));
    }
}

/// Notes a use of memory that is not recorded, if this thread is making a graph.
#[cold]
pub(crate) fn note_eager(bytes: &Bytes, effect: Effect) {
    each_open(|journal| {
        let mut entries = journal.entries.lock();
        let position = entries.recorded.len();
        entries.eager.push(Eager { entry: Entry { bytes: bytes.clone(), effect }, position });
        entries.has_had_eager = true;
    });
}

/// Notes that the bytes are a new buffer, so that what was done to them before no longer counts.
pub(crate) fn note_new(bytes: &Bytes) {
    each_open(|journal| journal.entries.lock().eager.retain(|it| !it.entry.bytes.overlap(bytes)));
}

/// Whether this thread is in the closure of a [`record`](crate::Context::record) of `context`.
pub(crate) fn is_in_record(context: &Arc<RawContext>) -> bool {
    let mut is_in = false;
    if process::is_alert() {
        each_open(|it| is_in |= it.style == Style::Record && Arc::ptr_eq(&it.context, context));
    }
    is_in
}

/// Runs work that is cuvise's own, and no part of any closure.
pub(crate) fn unnoted<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Vec<Arc<Journal>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = OPEN.try_with(|open| open.replace(std::mem::take(&mut self.0)));
        }
    }

    let _restore = Restore(OPEN.try_with(RefCell::take).unwrap_or_default());
    work()
}
