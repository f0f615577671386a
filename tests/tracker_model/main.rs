//! The tracker's own source under a model checker, on queues that only keep vector clocks.
//!
//! It uses no driver, and of cuvise only that one file.

mod model;
mod schedules;
mod sequences;
#[allow(dead_code)]
#[path = "../../crates/cuvise/src/order/tracker.rs"]
mod tracker;

/// What the tracker imports in place of the real locks.
mod sync {
    pub use shuttle::sync::MutexGuard;
    pub use shuttle::sync::atomic::AtomicU64;

    pub struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}
