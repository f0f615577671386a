//! When some memory was last used outside a graph, while one was being recorded.
//!
//! Work on an ordinary stream is *eager*: it runs once, and no replay repeats it. Nothing shows which
//! threads work for a graph's closure, so all of them stamp what they use with the [time](clock), and the
//! graph looks only at the memory that it uses itself. A whole buffer's stamp takes no lock.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::clock;
use crate::driver::handle::RawContext;
use crate::ranges::RangeMap;

/// How many [`Window`]s there are.
static OPEN: AtomicUsize = AtomicUsize::new(0);

/// No window that is open started before this.
static EARLIEST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How often this thread has stamped anything.
    static STAMPED: Cell<u64> = const { Cell::new(0) };
    /// The addresses of the contexts whose closures this thread is in.
    static CONTEXTS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// What an operation does to some bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    /// It may read them, and may leave some as they are.
    Change,
    /// It copies other memory over all of them.
    Replace,
    /// It gives all of them values from the host.
    Set,
}

const EFFECTS: [Effect; 4] = [Effect::Read, Effect::Change, Effect::Replace, Effect::Set];

/// The latest time of each effect on one allocation.
#[derive(Default)]
pub(crate) struct Stamps {
    whole: [AtomicU64; EFFECTS.len()],
    /// By address. The parts of a split share them.
    parts: Mutex<Option<Arc<Mutex<Parts>>>>,
}

#[derive(Default)]
struct Parts {
    times: [RangeMap<u64>; EFFECTS.len()],
    latest: u64,
}

/// The latest eager use of one kind.
pub(crate) struct Stamp {
    pub range: Range<u64>,
    pub effect: Effect,
    pub time: u64,
}

/// Whether a graph is being recorded. If not, nothing need be stamped.
#[inline(always)]
pub(crate) fn are_wanted() -> bool {
    OPEN.load(Relaxed) != 0
}

/// Whether this thread is in the closure of a graph of `context`.
pub(crate) fn is_in_closure(context: &Arc<RawContext>) -> bool {
    let is_listed = |all: &RefCell<Vec<_>>| all.borrow().contains(&Arc::as_ptr(context).addr());
    are_wanted() && CONTEXTS.try_with(is_listed).unwrap_or(false)
}

impl Stamps {
    #[inline(always)]
    pub fn stamp_whole(&self, effect: Effect) {
        STAMPED.set(STAMPED.get() + 1);
        let now = clock::now();
        let stamp = &self.whole[effect as usize];
        // Threads that only read a buffer then keep sharing its cache line.
        if stamp.load(Relaxed) < now {
            stamp.fetch_max(now, Relaxed);
        }
    }

    #[cold]
    pub fn stamp_part(&self, effect: Effect, range: Range<u64>) {
        STAMPED.set(STAMPED.get() + 1);
        let mut parts = self.parts.lock();
        parts.take_if(|parts| parts.lock().latest < EARLIEST.load(Relaxed));
        let parts = &mut *parts.get_or_insert_default().lock();
        parts.latest = clock::now();
        parts.times[effect as usize].insert(range, parts.latest);
    }

    /// Forgets all uses, as the memory has become a new buffer.
    #[cold]
    pub fn reset(&self) {
        self.whole.iter().for_each(|stamp| stamp.store(0, Relaxed));
        *self.parts.lock() = None;
    }

    /// The stamps from `start` on. `whole` is the allocation's range.
    pub fn since(&self, start: u64, whole: Range<u64>) -> Vec<Stamp> {
        let parts = self.parts.lock().clone();
        let parts = parts.as_ref().map(|parts| parts.lock());
        let mut all = Vec::new();
        for effect in EFFECTS {
            let time = self.whole[effect as usize].load(Relaxed);
            let recent = parts.iter().filter(|parts| parts.latest >= start);
            let of_parts = recent.flat_map(|it| it.times[effect as usize].within(whole.clone()));
            let times =
                of_parts.chain([(whole.clone(), &time)]).filter(|(_, time)| **time >= start);
            all.extend(times.map(|(range, &time)| Stamp { range, effect, time }));
        }
        all
    }
}

impl Clone for Stamps {
    fn clone(&self) -> Self {
        let whole = self.whole.each_ref().map(|stamp| AtomicU64::new(stamp.load(Relaxed)));
        Self { whole, parts: Mutex::new(self.parts.lock().clone()) }
    }
}

/// The time that a graph takes to record. All threads stamp while one lives, and it stays on its own.
pub(crate) struct Window {
    pub start: u64,
    stamped_before: u64,
}

impl Window {
    pub fn open(context: &Arc<RawContext>) -> Self {
        // While the thread exits there is no list, and it counts as outside the closure.
        let _ = CONTEXTS.try_with(|all| all.borrow_mut().push(Arc::as_ptr(context).addr()));
        let before = clock::now();
        if OPEN.fetch_add(1, Relaxed) == 0 {
            EARLIEST.store(before, Relaxed);
        }
        Self { start: clock::tick(), stamped_before: STAMPED.get() }
    }

    /// Whether this very thread has done eager work meanwhile.
    pub fn has_own_eager_work(&self) -> bool {
        STAMPED.get() != self.stamped_before
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
        let _ = CONTEXTS.try_with(|all| all.borrow_mut().pop());
    }
}
