//! One launch's failure, and whether the program has been told of it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use crate::{Error, Result, clock};

const NEVER: u64 = u64::MAX;

pub(crate) struct Violation {
    pub(super) error: Error,
    /// When it came to light, which puts a cause before its consequences.
    pub(super) found_at: u64,
    told_at: AtomicU64,
    is_shown: AtomicBool,
    taints: Weak<()>,
}

/// A violation as poisoned bytes hold it.
#[derive(Clone)]
pub(super) struct Taint {
    pub violation: Arc<Violation>,
    _count: Arc<()>,
}

impl Taint {
    pub fn new(error: Error) -> Self {
        let count = Arc::new(());
        let violation = Violation {
            error,
            found_at: clock::tick(),
            told_at: AtomicU64::new(NEVER),
            is_shown: AtomicBool::new(false),
            taints: Arc::downgrade(&count),
        };
        Self { violation: Arc::new(violation), _count: count }
    }
}

impl PartialEq for Taint {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.violation, &other.violation)
    }
}

impl Violation {
    pub(super) fn is_told(&self) -> bool {
        self.told_at.load(Relaxed) != NEVER
    }

    /// Says whether it is news to a callback. It then is to no other.
    pub(super) fn show(&self) -> bool {
        !self.is_told() && !self.is_shown.swap(true, Relaxed)
    }

    /// Whether the program knew of it when it queued work at `time`.
    pub(super) fn was_told_by(&self, time: u64) -> bool {
        self.told_at.load(Relaxed) <= time
    }

    /// Whether any bytes are poisoned by it. If not, only a wait can still tell of it.
    pub(super) fn is_in_data(&self) -> bool {
        self.taints.strong_count() > 0
    }

    pub(super) fn trace(&self, _why: &str) {
        #[cfg(feature = "tracing")]
        tracing::warn!(target: "cuvise", "{_why}: {}", self.error);
    }
}

/// Fails if the program has not been told of all of these, and counts them as told. The error is that of
/// the first, and mentions the others. Those are traced.
pub(crate) fn tell(all: impl IntoIterator<Item = Arc<Violation>>) -> Result<()> {
    let is_new = |it: &Arc<Violation>| {
        !it.is_told() && it.told_at.compare_exchange(NEVER, clock::tick(), Relaxed, Relaxed).is_ok()
    };
    let mut new: Vec<_> = all.into_iter().filter(is_new).collect();
    new.sort_by_key(|violation| violation.found_at);
    let Some((first, others)) = new.split_first() else { return Ok(()) };
    others.iter().for_each(|other| other.trace("a violation came after another"));
    let error = first.error.clone();
    let note = "later launches failed too, each at a check of its own; this is the first failure";
    Err(if others.is_empty() { error } else { error.because(note) })
}
