//! The two places where no driver call may be made: a forked child, and a stream callback.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::{Error, ErrorKind, Result};

const FORKED: usize = 1;
const CALLBACK: usize = 2;

/// `FORKED`, plus `CALLBACK` for each callback now running. Zero lets a call through on one load.
static ALERT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    // It has no destructor, so it can be read while the thread exits.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Arranges for a forked child to know that it is one. Call it before initialising a driver.
pub(crate) fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            ALERT.fetch_or(FORKED, Relaxed);
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

/// In a forked child, locks may be held by threads that no longer exist. Ask before taking one.
#[inline]
pub(crate) fn is_forked() -> bool {
    ALERT.load(Relaxed) & FORKED != 0
}

/// Whether [`check`] has anything to look into.
#[inline]
pub(crate) fn is_alert() -> bool {
    ALERT.load(Relaxed) != 0
}

/// Fails if this thread may not call the driver.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_alert() { check_closely() } else { Ok(()) }
}

#[cold]
#[inline(never)]
fn check_closely() -> Result<()> {
    let (cause, fix) = if is_forked() {
        (
            "CUDA cannot be used in a process forked after it started",
            "fork first, or start the child with `Command`",
        )
    } else if IN_CALLBACK.get() {
        ("a stream callback cannot use CUDA", "send the work to another thread")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidState, cause, fix))
}

/// Runs `callback`, which must not unwind, with driver calls barred on this thread.
pub(crate) fn as_callback(callback: impl FnOnce()) {
    ALERT.fetch_add(CALLBACK, Relaxed);
    let outer = IN_CALLBACK.replace(true);
    callback();
    IN_CALLBACK.set(outer);
    ALERT.fetch_sub(CALLBACK, Relaxed);
}

static DEFERRED: AtomicUsize = AtomicUsize::new(0);

/// Counts one clean-up that has gone to a thread.
struct Deferred;

impl Deferred {
    fn new() -> Self {
        DEFERRED.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        DEFERRED.fetch_sub(1, SeqCst);
    }
}

/// Waits until all that callbacks have dropped is released. A leak check calls this first.
pub fn await_clean_ups() {
    while DEFERRED.load(SeqCst) > 0 && !is_forked() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Runs a destructor's work where the driver may be called: here, on a new thread if this one is
/// in a callback, or never in a forked child. Work that cannot run leaks what it holds.
pub(crate) fn clean_up(work: impl FnOnce() + Send + 'static) {
    if is_forked() {
        std::mem::forget(work);
    } else if IN_CALLBACK.get() {
        let work = std::mem::ManuallyDrop::new(work);
        let deferred = Deferred::new();
        let run = move || {
            std::mem::ManuallyDrop::into_inner(work)();
            drop(deferred);
        };
        let _ = std::thread::Builder::new().name("cuvise-drop".into()).spawn(run);
    } else {
        work();
    }
}
