//! Where a value is dropped, when that cannot be where its last owner lets go of it.
//!
//! Unpinning, freeing and unloading can wait for every stream of the GPU, and a stream callback may
//! not call the driver at all. Such values go to their context's [`Releaser`], whose thread exists
//! only while it has work. In a forked child they leak, as no driver call can be made there.

mod releaser;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

pub use self::releaser::await_clean_ups;
use self::releaser::{Duty, duty};
pub(crate) use self::releaser::{Releaser, Spare};
use crate::process;

/// What dropping a value may do, which decides the thread that it happens on.
#[derive(Clone, Copy)]
pub(crate) enum Manner {
    /// It makes driver calls that return at once.
    Quick,
    /// It may wait for the GPU.
    Slow,
    /// Like `Slow`, and until it happens an allocation may take the value back.
    Reusable(Spare),
    /// It waits for work that its owner knows to wait for.
    Blocking,
    /// It is another library's code, or another process waits for it. It may block or need a lock
    /// of the program's, and must be over by the time that the program's next wait returns.
    Foreign,
    /// Like `Blocking`, for a context: all that its releaser still holds goes with it.
    Last,
}

thread_local! {
    // It has no destructor, so it can be read while the thread exits.
    static MUST_NOT_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and sends whatever it drops that might block to a releaser.
pub(crate) fn without_blocking(work: impl FnOnce()) {
    let outer = MUST_NOT_BLOCK.replace(true);
    work();
    MUST_NOT_BLOCK.set(outer);
}

impl Releaser {
    /// Drops `value` here if its manner allows that, and else on the releaser's thread.
    pub fn release<T: Send + 'static>(self: &Arc<Self>, manner: Manner, value: T) {
        if process::is_forked() {
            return std::mem::forget(value);
        }
        let may_call = !process::is_in_callback();
        let is_releasing = duty() != Duty::None;
        let may_block = may_call && (is_releasing || !MUST_NOT_BLOCK.get());
        match manner {
            Manner::Quick if may_call => drop(value),
            Manner::Slow if is_releasing => drop(value),
            Manner::Blocking if may_block => drop(value),
            Manner::Foreign if may_block && duty() != Duty::Releasing => drop(value),
            Manner::Foreign => self.defer_foreign(Box::new(value)),
            Manner::Reusable(_) if duty() == Duty::Flushing => drop(value),
            Manner::Reusable(spare) => self.offer(spare, Box::new(value)),
            Manner::Last if may_block => self.close(|| drop(value)),
            Manner::Last => {
                let releaser = Arc::clone(self);
                self.defer(Box::new(Job(Some(move || releaser.close(|| drop(value))))));
            }
            Manner::Quick | Manner::Slow | Manner::Blocking => self.defer(Box::new(value)),
        }
    }

    /// Like [`release`](Self::release), for a destructor's work.
    pub fn run(self: &Arc<Self>, manner: Manner, work: impl FnOnce() + Send + 'static) {
        self.release(manner, Job(Some(work)));
    }
}

/// Work that runs when it is dropped.
struct Job<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for Job<F> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            work();
        }
    }
}

/// A value that goes to [`Releaser::release`] when it is dropped.
pub(crate) struct Deferred<T: Send + 'static> {
    value: ManuallyDrop<T>,
    releaser: Arc<Releaser>,
    manner: Manner,
}

impl<T: Send> Deferred<T> {
    pub fn new(value: T, releaser: Arc<Releaser>, manner: Manner) -> Self {
        Self { value: ManuallyDrop::new(value), releaser, manner }
    }
}

impl<T: Send> Deref for Deferred<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Send> Drop for Deferred<T> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.value) };
        self.releaser.release(self.manner, value);
    }
}
