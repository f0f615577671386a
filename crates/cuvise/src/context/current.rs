//! Keeping a context current for a scope.
//!
//! The driver has a stack for each thread, but guards need not be dropped in the order of a stack:
//! two tasks may share a thread, and a tuple drops its first field first.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Context;
use crate::Result;
use crate::driver::api::Api;
use crate::driver::{handle, process};
use crate::sys::CUcontext;

thread_local! {
    /// The ids of this thread's guards, oldest first.
    static GUARDS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a context current on this thread until it is dropped, or until a newer guard is made.
/// Guards may be dropped in any order: the newest that is left decides.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let mut counts = stream.zeroed::<u32>(16)?;
/// let _current = context.enter()?;
/// for round in 0..100 {
///     stream.fill(&mut counts, round)?; // need not switch contexts
/// }
/// # Ok::<(), cuvise::Error>(())
/// ```
#[must_use = "the context is current only while this is kept"]
#[derive(Debug)]
pub struct CurrentContext(Pushed, PhantomData<*const ()>);

/// What a guard has put on its thread's stack.
#[derive(Debug)]
struct Pushed {
    context: Context,
    id: u64,
}

/// # Making it current
impl Context {
    /// Keeps the context current on this thread for a scope. No cuvise call needs that, but each
    /// saves two driver calls by it, and libraries such as cuBLAS expect it.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuCtxPushCurrent")]
    pub fn enter(&self) -> Result<CurrentContext> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        process::check()?;
        self.0.raw.check_alive()?;
        self.0.raw.push()?;
        let id = NEXT.fetch_add(1, Relaxed);
        // While the thread exits there is no list, and each guard counts as the newest.
        let _ = GUARDS.try_with(|guards| guards.borrow_mut().push(id));
        Ok(CurrentContext(Pushed { context: self.clone(), id }, PhantomData))
    }
}

impl Pushed {
    /// Takes this entry off the list, and says how many newer ones there are.
    fn sign_off(&self) -> usize {
        let newer = GUARDS.try_with(|guards| {
            let mut guards = guards.borrow_mut();
            let index = guards.iter().rposition(|&id| id == self.id)?;
            guards.remove(index);
            Some(guards.len() - index)
        });
        newer.ok().flatten().unwrap_or(0)
    }
}

impl Drop for CurrentContext {
    fn drop(&mut self) {
        if process::is_forked() {
            return;
        }
        let context = &self.0.context;
        let api = &context.0.raw.api;
        match self.0.sign_off() {
            0 => handle::pop(api),
            newer => remove_beneath(api, context.as_raw(), newer),
        }
    }
}

/// Takes `context` out of the thread's stack, where it lies beneath `newer` entries of ours and any
/// number of other libraries'.
fn remove_beneath(api: &Api, context: CUcontext, newer: usize) {
    let mut popped = Vec::new();
    // SAFETY: the driver is initialised. The call fails once the stack is empty.
    while let Ok(top) = unsafe { fetch!(api, cuCtxPopCurrent_v2()) }
        && !top.is_null()
    {
        popped.push(top);
        if popped.len() > newer && top == context {
            break;
        }
    }
    // If it is not there, another library has replaced it, and the replacement goes in its stead.
    let found = popped.iter().skip(newer).position(|&entry| entry == context);
    let ours = newer + found.unwrap_or(0);
    for (_, &entry) in popped.iter().enumerate().rev().filter(|&(depth, _)| depth != ours) {
        // SAFETY: it was on the stack a moment ago. A failure leaves nothing to undo.
        let _ = unsafe { call!(api, cuCtxPushCurrent_v2(entry)) };
    }
}
