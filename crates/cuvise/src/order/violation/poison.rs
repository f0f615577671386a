//! Which bytes of an allocation hold the results of a failed launch.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::shelf::Hint;
use super::told::{Taint, tell};
use crate::Result;
use crate::ranges::RangeMap;

/// How many in the process have any.
static POISONED: AtomicUsize = AtomicUsize::new(0);

/// By address. Logs share it, since a buffer that has been dropped still passes its poison on.
#[derive(Default)]
pub(crate) struct Poison {
    is_any: AtomicBool,
    hint: Hint,
    taints: Mutex<RangeMap<Taint>>,
}

impl AsRef<Hint> for Poison {
    #[inline(always)]
    fn as_ref(&self) -> &Hint {
        &self.hint
    }
}

impl Poison {
    /// Whether the process has any. Usually it has none, and no allocation need be looked at.
    #[inline(always)]
    pub fn is_anywhere() -> bool {
        POISONED.load(Acquire) != 0
    }

    #[inline(always)]
    pub fn is_any(&self) -> bool {
        self.is_any.load(Acquire)
    }

    /// Fails if any of these bytes is poisoned. All steps that touch them must have been settled.
    pub fn check(&self, range: Range<u64>) -> Result<()> {
        let violations = self.within(range).into_iter().map(|(_, taint)| taint.violation);
        let violations: Vec<_> = violations.collect();
        let Some(first) = violations.iter().min_by_key(|it| it.found_at) else { return Ok(()) };
        let error = first.error.clone();
        tell(violations)?;
        let cause = "that launch was reported before, and this data still comes from it";
        let fix =
            format!("overwrite the data, or call `Buffer::clear_poison`; and {}", error.fix());
        Err(error.because(cause).with_fix(fix))
    }

    pub fn clear(&self, range: Range<u64>) {
        if self.is_any() {
            self.change(|taints| taints.remove(range));
        }
    }

    pub(super) fn within(&self, range: Range<u64>) -> Vec<(Range<u64>, Taint)> {
        if !self.is_any() {
            return Vec::new();
        }
        self.taints.lock().within(range).map(|(range, taint)| (range, taint.clone())).collect()
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut RangeMap<Taint>)) {
        let mut taints = self.taints.lock();
        change(&mut taints);
        match (self.is_any.swap(!taints.is_empty(), AcqRel), !taints.is_empty()) {
            (false, true) => _ = POISONED.fetch_add(1, Release),
            (true, false) => _ = POISONED.fetch_sub(1, Release),
            _ => {}
        }
    }
}

impl Drop for Poison {
    fn drop(&mut self) {
        if *self.is_any.get_mut() {
            POISONED.fetch_sub(1, Release);
        }
    }
}

/// The poison of what a download fetches, as it is at the download's own place in the order.
#[derive(Default)]
pub(crate) struct Verdict(OnceLock<Arc<Poison>>);

impl Verdict {
    /// What the download's steps copy to. Most downloads have no step, and so allocate nothing.
    pub fn poison(&self) -> &Arc<Poison> {
        self.0.get_or_init(Arc::default)
    }

    /// Whether the steps that have been settled have found poison.
    pub fn is_bad(&self) -> bool {
        self.0.get().is_some_and(|poison| poison.is_any())
    }

    /// Fails if any of the download was poisoned. It must have finished.
    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |poison| poison.check(0..u64::MAX))
    }
}
