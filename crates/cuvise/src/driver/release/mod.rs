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
use std::time::Duration;

pub(crate) use self::releaser::Releaser;
pub use self::releaser::await_clean_ups;
use self::releaser::{Phase, phase};
use super::process;

/// What dropping a value may do, which decides the thread that it happens on.
#[derive(Clone, Copy)]
pub(crate) enum DropPolicy {
    /// It makes driver calls that return at once.
    Quick,
    /// It may wait for the GPU.
    Slow,
    /// Like `Slow`, after a `rest`. Until then it can be [withdrawn](Releaser::withdraw) by its `key`.
    Withdrawable { key: usize, rest: Duration },
    /// It waits for work that its owner knows to wait for.
    Blocking,
    /// It is another library's code, or another process waits for it. It may block or need a lock
    /// of the program's. The program's next wait does it, or waits briefly if it has begun.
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
    /// Drops `value` here if its policy allows that, and else on the releaser's thread.
    pub fn release<T: Send + 'static>(self: &Arc<Self>, policy: DropPolicy, value: T) {
        if process::is_forked() {
            return std::mem::forget(value);
        }
        let may_call = !process::is_in_callback();
        let is_releasing = phase() != Phase::Idle;
        let may_block = may_call && (is_releasing || !MUST_NOT_BLOCK.get());
        match policy {
            DropPolicy::Quick if may_call => drop(value),
            DropPolicy::Slow if is_releasing => drop(value),
            DropPolicy::Blocking if may_block => drop(value),
            DropPolicy::Foreign if may_block && phase() != Phase::Releasing => drop(value),
            DropPolicy::Foreign => self.defer_foreign(Box::new(value)),
            DropPolicy::Withdrawable { .. } if phase() == Phase::Flushing => drop(value),
            DropPolicy::Withdrawable { key, rest } => {
                self.postpone(Box::new(value), Some(key), rest)
            }
            DropPolicy::Last if may_block => self.close(|| drop(value)),
            DropPolicy::Last => {
                let releaser = Arc::clone(self);
                self.defer(Box::new(Job(Some(move || releaser.close(|| drop(value))))));
            }
            DropPolicy::Quick | DropPolicy::Slow | DropPolicy::Blocking => {
                self.defer(Box::new(value))
            }
        }
    }

    /// Like [`release`](Self::release), for a destructor's work.
    pub fn run(self: &Arc<Self>, policy: DropPolicy, work: impl FnOnce() + Send + 'static) {
        self.release(policy, Job(Some(work)));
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
    policy: DropPolicy,
}

impl<T: Send> Deferred<T> {
    pub fn new(value: T, releaser: Arc<Releaser>, policy: DropPolicy) -> Self {
        Self { value: ManuallyDrop::new(value), releaser, policy }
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
        self.releaser.release(self.policy, value);
    }
}
