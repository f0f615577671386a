//! The two places where no driver call may be made: a forked child, and a stream callback.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, ErrorKind, Result};

const FORKED: usize = 1;
const CALLBACK: usize = 2;

/// `FORKED`, plus `CALLBACK` for each that is running. Zero lets a call through on one load.
static ALERT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    // It has no destructor, so it can be read while the thread exits.
    static IN_CALLBACK: Cell<Option<usize>> = const { Cell::new(None) };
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

/// Whether this thread is running a stream callback.
#[inline]
pub(crate) fn is_in_callback() -> bool {
    callback_context().is_some()
}

/// The handle of that callback's context.
#[inline]
pub(crate) fn callback_context() -> Option<usize> {
    is_alert().then(|| IN_CALLBACK.get()).flatten()
}

/// Whether the process is a forked child, or some thread is in a callback.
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
    } else if is_in_callback() {
        ("a stream callback cannot use CUDA", "send the work to another thread")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidState, cause, fix))
}

/// Runs `callback`, which must not unwind, with driver calls barred on this thread.
pub(crate) fn as_callback(context: usize, callback: impl FnOnce()) {
    ALERT.fetch_add(CALLBACK, Relaxed);
    let outer = IN_CALLBACK.replace(Some(context));
    callback();
    IN_CALLBACK.set(outer);
    ALERT.fetch_sub(CALLBACK, Relaxed);
}
