//! Which library each set of stand-ins serves.
//!
//! A C function pointer carries no data, and a process may load several drivers or nvJitLinks. So each
//! stand-in is compiled once for each slot, and finds its library by that number.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, PoisonError, RwLock};

const SLOTS: usize = 8;
const FREE: usize = 0;

/// Calls `$function::<SLOT>()` for a slot that is known only at run time.
macro_rules! for_slot {
    ($function:ident, $slot:expr) => {
        $crate::hooks::slots::for_slot!($function, $slot, 0 1 2 3 4 5 6 7)
    };
    ($function:ident, $slot:expr, $($number:literal)*) => {
        [$($function::<$number>),*][$slot]()
    };
}
pub(super) use for_slot;

pub(super) struct Slots<T> {
    /// Where each library is loaded. Freeing a slot takes no lock, as a forked child does so when it exits.
    bases: [AtomicUsize; SLOTS],
    /// A free slot keeps its library, since the loader reports all as gone while threads still run.
    libraries: [RwLock<Option<Arc<T>>>; SLOTS],
}

impl<T> Slots<T> {
    pub const fn new() -> Self {
        Self {
            bases: [const { AtomicUsize::new(FREE) }; _],
            libraries: [const { RwLock::new(None) }; _],
        }
    }

    pub fn claim(&self, base: usize, library: T) -> io::Result<usize> {
        let claim = |it: &AtomicUsize| it.compare_exchange(FREE, base, SeqCst, SeqCst).is_ok();
        let Some(slot) = self.bases.iter().position(claim) else {
            return Err(io::Error::other(format!(
                "the process has {SLOTS} such libraries already"
            )));
        };
        *self.libraries[slot].write().unwrap_or_else(PoisonError::into_inner) =
            Some(Arc::new(library));
        Ok(slot)
    }

    pub fn free(&self, is_gone: impl Fn(usize) -> bool) {
        for base in &self.bases {
            let _ = base.fetch_update(SeqCst, SeqCst, |base| is_gone(base).then_some(FREE));
        }
    }

    pub fn get(&self, slot: usize) -> Arc<T> {
        let library = self.libraries[slot].read().unwrap_or_else(PoisonError::into_inner).clone();
        library.expect("a stand-in is given out only once its slot is filled")
    }
}
