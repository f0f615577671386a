//! A count that puts an operation before or after a rare event, on any thread: a violation is returned,
//! or a graph records something.
//!
//! Only those events advance it, so an operation pays one load. The program's own synchronisation gives the
//! order, and where it has none, either order is right.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static NOW: AtomicU64 = AtomicU64::new(1);

/// The time of the latest event. It is never 0.
#[inline(always)]
pub(crate) fn now() -> u64 {
    NOW.load(Relaxed)
}

/// The time of a new event, which is later than all that [`now`] has given.
pub(crate) fn tick() -> u64 {
    NOW.fetch_add(1, Relaxed) + 1
}
