//! One context's backlog of values to drop, and the thread that drops them.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::driver::process;

/// How long the thread waits for more work, so that a burst of drops starts it only once.
const LINGER: Duration = Duration::from_millis(50);

/// How many of the newest values are looked through for one to withdraw.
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

/// What a thread is doing for a releaser.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Idle,
    /// Dropping a value that was due.
    Releasing,
    /// Dropping all that there is, so that nothing is kept for reuse.
    Flushing,
}

thread_local! {
    // It has no destructor, so it can be read while the thread exits.
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Idle) };
}

pub(super) fn phase() -> Phase {
    PHASE.get()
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
    due: VecDeque<Pending>,
    /// Oldest first.
    resting: VecDeque<Pending>,
    has_thread: bool,
    /// Whether the context has gone, so that nothing can be used again.
    is_closed: bool,
}

struct Pending {
    value: Value,
    /// What it can be withdrawn by.
    key: Option<usize>,
    due: Instant,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        !self.has_work() && self.resting.is_empty()
    }

    fn has_work(&self) -> bool {
        !self.foreign.is_empty() || !self.due.is_empty()
    }

    fn end_rests(&mut self) {
        while let Some(item) = self.resting.pop_front_if(|item| item.due <= Instant::now()) {
            self.due.push_back(item);
        }
    }
}

impl Releaser {
    pub(super) fn defer(self: &Arc<Self>, value: Value) {
        self.postpone(value, None, Duration::ZERO);
    }

    pub(super) fn defer_foreign(self: &Arc<Self>, value: Value) {
        let mut backlog = self.backlog.lock();
        backlog.foreign.push_back(value);
        self.see_to(backlog);
    }

    pub(super) fn postpone(self: &Arc<Self>, value: Value, key: Option<usize>, rest: Duration) {
        let item = Pending { value, key, due: Instant::now() + rest };
        let mut backlog = self.backlog.lock();
        if rest.is_zero() || backlog.is_closed {
            backlog.due.push_back(item);
        } else {
            backlog.resting.push_back(item);
        }
        self.see_to(backlog);
    }

    /// Takes back a `T` that was given this key, and has not been dropped yet.
    pub fn withdraw<T: 'static>(&self, key: usize) -> Option<T> {
        let take = |items: &mut VecDeque<Pending>| {
            let mut newest = items.iter().enumerate().rev().take(SEARCH_DEPTH);
            let (index, _) =
                newest.find(|(_, item)| item.key == Some(key) && item.value.is::<T>())?;
            items.remove(index)
        };
        let mut backlog = self.backlog.lock();
        let item = take(&mut backlog.resting).or_else(|| take(&mut backlog.due))?;
        drop(backlog);
        item.value.downcast().ok().map(|value| *value)
    }

    /// Ends the rest of the oldest value, if more than `most` are resting.
    pub fn limit_resting(&self, most: usize) {
        let backlog = &mut *self.backlog.lock();
        if backlog.resting.len() > most {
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
        in_phase(Phase::Flushing, last);
        self.drop_all();
        drop(turn);
    }

    /// A thread that is releasing holds a turn already, and waiting for a second could deadlock.
    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        (phase() == Phase::Idle).then(|| self.turn.lock())
    }

    fn drop_all(&self) {
        let mut backlog = self.backlog.lock();
        let mut items = std::mem::take(&mut backlog.due);
        items.append(&mut backlog.resting);
        drop(backlog);
        self.grew.notify_one();
        for item in items {
            in_phase(Phase::Flushing, || drop(item));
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
                in_phase(Phase::Idle, || drop(value));
            } else {
                let item = self.backlog.lock().due.pop_front();
                in_phase(Phase::Releasing, || drop(item));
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
                Some(oldest) => oldest.due,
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

fn in_phase(phase: Phase, work: impl FnOnce()) {
    let outer = PHASE.replace(phase);
    // An adopted buffer's owner may panic. The hook has reported that, and the payload could panic
    // again if it were dropped.
    std::mem::forget(catch_unwind(AssertUnwindSafe(work)));
    PHASE.set(outer);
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
            in_phase(Phase::Releasing, || drop(item));
            drop(turn);
        }
        releaser.drop_foreign();
    }
}

/// Keeps the threads out of the driver while it takes itself apart. Exit handlers run newest first,
/// so this one runs before the driver's own.
fn stop_at_exit() {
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
    ONCE.call_once(|| _ = unsafe { libc::atexit(stop) });
}
