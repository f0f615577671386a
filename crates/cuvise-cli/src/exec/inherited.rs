//! What Rust changes in a process before `main`, and the program must get as our caller left it.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static ON_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
/// For standard input, output and error. Rust opens `/dev/null` in the place of one that is closed.
static IS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; _];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note;

extern "C" fn note() {
    // SAFETY: Rust is about to ignore the signal anyway.
    ON_SIGPIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Relaxed);
    for (descriptor, is_closed) in (0..).zip(&IS_CLOSED) {
        // SAFETY: this only asks.
        is_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == -1, Relaxed);
    }
}

/// To be called just before `exec`.
pub fn restore() -> io::Result<()> {
    // SAFETY: the signal gets its default or is ignored.
    unsafe { libc::signal(libc::SIGPIPE, ON_SIGPIPE.load(Relaxed)) };
    for (descriptor, _) in (0..).zip(&IS_CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
        // SAFETY: the descriptor stays open for as long as this program runs.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}
