//! One context's backlog of values to drop, and the thread that drops them.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::process;

/// How long the thread waits for more work, so that a burst of drops starts it only once.
const LINGER: Duration = Duration::from_millis(50);

/// How long a pinned block waits to be used again before it is unpinned.
const REST: Duration = Duration::from_millis(500);

/// How many blocks may rest while allocations ask for other sizes.
const MAX_UNWANTED: usize = 8;

/// How many of the newest values an allocation looks through for one to take back.
const SEARCH_DEPTH: usize = 1024;

/// How long a wait is prolonged for a foreign value that the thread is dropping.
const FOREIGN_PATIENCE: Duration = Duration::from_millis(200);

/// How long the process's exit waits for a release that has begun.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Every releaser that has a thread, or work and no thread.
static BUSY: Mutex<Vec<Arc<Releaser>>> = Mutex::new(Vec::new());

/// Whether some releaser's thread could not start.
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

static IS_EXITING: AtomicBool = AtomicBool::new(false);

type Value = Box<dyn Any + Send>;

/// A block that another allocation could use, by its size in bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spare {
    /// Pinning can wait for the GPU, so such a block rests for a while before it is unpinned.
    Pinned(usize),
    /// Others may need the GPU's memory, so such a block is freed as soon as its turn comes.
    Device(usize),
}

/// What a thread is doing for a releaser.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    None,
    /// Dropping a value that was due.
    Releasing,
    /// Dropping all that there is, so that nothing is kept for reuse.
    Flushing,
}

thread_local! {
    // It has no destructor, so it can be read while the thread exits.
    static DUTY: Cell<Duty> = const { Cell::new(Duty::None) };
}

pub(super) fn duty() -> Duty {
    DUTY.get()
}

#[derive(Default)]
pub(crate) struct Releaser {
    backlog: Mutex<Backlog>,
    grew: Condvar,
    /// Held from taking a value out of the backlog until it has been dropped.
    turn: Mutex<()>,
    /// The same for a foreign value. Nobody waits long for this one, as the value may be waiting for
    /// a lock that they hold, such as Python's.
    foreign_turn: Mutex<()>,
}

#[derive(Default)]
struct Backlog {
    foreign: VecDeque<Value>,
    due: VecDeque<Item>,
    /// Oldest first.
    resting: VecDeque<Item>,
    has_thread: bool,
    /// Whether the context has gone, so that nothing can be used again.
    is_closed: bool,
}

struct Item {
    value: Value,
    spare: Option<Spare>,
    since: Instant,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        !self.has_work() && self.resting.is_empty()
    }

    fn has_work(&self) -> bool {
        !self.foreign.is_empty() || !self.due.is_empty()
    }

    fn end_rests(&mut self) {
        while let Some(item) = self.resting.pop_front_if(|item| item.since.elapsed() >= REST) {
            self.due.push_back(item);
        }
    }
}

impl Releaser {
    pub(super) fn defer(self: &Arc<Self>, value: Value) {
        self.add(Item { value, spare: None, since: Instant::now() });
    }

    pub(super) fn defer_foreign(self: &Arc<Self>, value: Value) {
        let mut backlog = self.backlog.lock();
        backlog.foreign.push_back(value);
        self.see_to(backlog);
    }

    pub(super) fn offer(self: &Arc<Self>, spare: Spare, value: Value) {
        self.add(Item { value, spare: Some(spare), since: Instant::now() });
    }

    fn add(self: &Arc<Self>, item: Item) {
        let mut backlog = self.backlog.lock();
        match item.spare {
            Some(Spare::Pinned(_)) if !backlog.is_closed => backlog.resting.push_back(item),
            _ => backlog.due.push_back(item),
        }
        self.see_to(backlog);
    }

    /// Takes back a block that has not been released yet.
    pub fn take_back<T: 'static>(&self, wanted: Spare) -> Option<T> {
        let take = |items: &mut VecDeque<Item>| {
            let mut newest = items.iter().enumerate().rev().take(SEARCH_DEPTH);
            let (index, _) = newest.find(|(_, item)| item.spare == Some(wanted))?;
            items.remove(index)
        };
        let mut backlog = self.backlog.lock();
        let item = take(&mut backlog.resting).or_else(|| take(&mut backlog.due))?;
        drop(backlog);
        item.value.downcast().ok().map(|block| *block)
    }

    /// Ends the rest of the oldest pinned block, as a new one is pinned because none was its size.
    pub fn make_way(&self) {
        let backlog = &mut *self.backlog.lock();
        if backlog.resting.len() > MAX_UNWANTED {
            backlog.due.extend(backlog.resting.pop_front());
            self.grew.notify_one();
        }
    }

    /// What each of the program's waits ends with.
    pub fn catch_up(&self) {
        if process::check().is_ok() {
            adopt_orphans();
            self.drop_foreign();
        }
    }

    fn drop_foreign(&self) {
        std::iter::from_fn(|| self.backlog.lock().foreign.pop_front()).for_each(drop);
        drop(self.foreign_turn.try_lock_for(FOREIGN_PATIENCE));
    }

    /// Drops all that is waiting, on this thread, and returns when it has all gone.
    pub fn flush(&self) {
        let turn = self.take_turn();
        self.drop_all();
        drop(turn);
        self.drop_foreign();
    }

    /// Runs `last`, which drops the context, and flushes.
    pub(super) fn close(&self, last: impl FnOnce()) {
        let turn = self.take_turn();
        self.backlog.lock().is_closed = true;
        on_duty(Duty::Flushing, last);
        self.drop_all();
        drop(turn);
    }

    /// A thread on duty holds a turn already, and waiting for a second could deadlock.
    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        (duty() == Duty::None).then(|| self.turn.lock())
    }

    fn drop_all(&self) {
        let mut backlog = self.backlog.lock();
        let mut items = std::mem::take(&mut backlog.due);
        items.append(&mut backlog.resting);
        drop(backlog);
        self.grew.notify_one();
        for item in items {
            on_duty(Duty::Flushing, || drop(item));
        }
    }

    /// Has the thread work on the backlog. If it cannot start, the caller does the work. A callback
    /// may not, and leaves it to [`adopt_orphans`].
    fn see_to(self: &Arc<Self>, mut backlog: MutexGuard<'_, Backlog>) {
        if backlog.has_thread {
            self.grew.notify_one();
            return;
        }
        self.enlist();
        backlog.has_thread = self.start_thread();
        if backlog.has_thread {
            return;
        }
        drop(backlog);
        if process::is_in_callback() {
            HAS_ORPHANS.store(true, SeqCst);
        } else {
            self.flush();
            self.retire(&self.backlog.lock());
        }
    }

    fn start_thread(self: &Arc<Self>) -> bool {
        stop_at_exit();
        let releaser = Arc::clone(self);
        let builder = thread::Builder::new().name("cuvise-release".into());
        builder.spawn(move || releaser.work()).is_ok()
    }

    fn work(self: &Arc<Self>) {
        while self.wait_for_work() {
            let is_foreign = !self.backlog.lock().foreign.is_empty();
            let turn = if is_foreign { self.foreign_turn.lock() } else { self.turn.lock() };
            if IS_EXITING.load(SeqCst) {
                return;
            }
            if is_foreign {
                let value = self.backlog.lock().foreign.pop_front();
                on_duty(Duty::None, || drop(value));
            } else {
                let item = self.backlog.lock().due.pop_front();
                on_duty(Duty::Releasing, || drop(item));
            }
            MutexGuard::unlock_fair(turn);
        }
    }

    /// Returns when a value is due, or with `false` when the thread is no longer needed.
    fn wait_for_work(self: &Arc<Self>) -> bool {
        let mut backlog = self.backlog.lock();
        let idle_until = Instant::now() + LINGER;
        loop {
            backlog.end_rests();
            if backlog.has_work() {
                return true;
            }
            let deadline = match backlog.resting.front() {
                Some(oldest) => oldest.since + REST,
                None if backlog.is_closed || Instant::now() >= idle_until => break,
                None => idle_until,
            };
            self.grew.wait_until(&mut backlog, deadline);
        }
        backlog.has_thread = false;
        self.retire(&backlog);
        false
    }

    fn enlist(self: &Arc<Self>) {
        let mut busy = BUSY.lock();
        if !busy.iter().any(|other| Arc::ptr_eq(other, self)) {
            busy.push(Arc::clone(self));
        }
    }

    fn retire(self: &Arc<Self>, backlog: &Backlog) {
        if backlog.is_empty() && !backlog.has_thread {
            BUSY.lock().retain(|other| !Arc::ptr_eq(other, self));
        }
    }
}

fn on_duty(duty: Duty, work: impl FnOnce()) {
    let outer = DUTY.replace(duty);
    // An adopted buffer's owner may panic. The hook has reported that, and the payload could panic
    // again if it were dropped.
    std::mem::forget(catch_unwind(AssertUnwindSafe(work)));
    DUTY.set(outer);
}

fn busy() -> Vec<Arc<Releaser>> {
    BUSY.lock().clone()
}

/// Sees to what callbacks dropped while no thread could start.
fn adopt_orphans() {
    if !HAS_ORPHANS.load(SeqCst) {
        return;
    }
    HAS_ORPHANS.store(false, SeqCst);
    for releaser in busy() {
        releaser.see_to(releaser.backlog.lock());
    }
}

/// Waits until all that is due for release has gone. A leak check calls this first.
pub fn await_clean_ups() {
    if process::check().is_err() {
        return;
    }
    adopt_orphans();
    for releaser in busy() {
        loop {
            let turn = releaser.take_turn();
            let Some(item) = releaser.backlog.lock().due.pop_front() else { break };
            on_duty(Duty::Releasing, || drop(item));
            drop(turn);
        }
        releaser.drop_foreign();
    }
}

/// Keeps the threads out of the driver while it takes itself apart. Exit handlers run newest first,
/// so this one runs before the driver's own.
fn stop_at_exit() {
    unsafe extern "C" {
        fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn stop() {
        if process::is_forked() {
            return;
        }
        IS_EXITING.store(true, SeqCst);
        for releaser in busy() {
            drop(releaser.turn.try_lock_for(EXIT_PATIENCE));
            drop(releaser.foreign_turn.try_lock_for(FOREIGN_PATIENCE));
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler is an ordinary function that does not unwind.
    ONCE.call_once(|| _ = unsafe { atexit(stop) });
}
