//! Launching kernels, with checks or without.
//!
//! Each kind has a fast path, for an ordinary launch whose buffers this stream owns. Nothing on it takes the
//! address of the lists, so they dissolve into registers.

use std::ffi::c_void;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Queue;
use crate::args::shape::Shape;
use crate::driver::contract::count_general_launch;
use crate::driver::process;
use crate::memory::Work;
use crate::memory::allocation::Access;
use crate::memory::work::is_beyond_doubt;
use crate::order::violation::Log;
use crate::stream::enqueue::Enqueue;
use crate::stream::enqueue::launch::{enqueue, explain};
use crate::stream::enqueue::run::Run;
use crate::sys::CUstream;
use crate::{Kernel, Launch, Result};

impl Queue {
    /// The fast path of a kernel with no checks. `None` if it does not apply, as when poison is about.
    ///
    /// # Safety
    ///
    /// As for [`launch_owned`](Self::launch_owned).
    #[inline(always)]
    pub unsafe fn launch_unchecked(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        accesses: &[Option<Access<'_>>],
        pointers: &[*const c_void],
    ) -> Option<Result<()>> {
        // SAFETY: the caller's promise.
        unsafe {
            self.launch_owned(
                kernel,
                launch,
                accesses,
                pointers,
                #[inline(always)]
                |log, _, _| is_beyond_doubt(log, accesses).then_some(()),
            )
        }
    }

    /// The general path of a kernel with no checks.
    pub(super) fn launch_in_order(
        &self,
        kernel: &Kernel,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        count_general_launch();
        let variables = &kernel.0.function.variables;
        if !variables.can_change {
            return self.submit(Work::Compute, accesses, enqueue);
        }
        let all: SmallVec<[_; 16]> =
            accesses.iter().cloned().chain(variables.accesses(false)).collect();
        self.submit(Work::Compute, &all, enqueue)
    }

    /// The fast path of a checked kernel. `None` if it does not apply, as when the log has no record.
    #[inline(always)]
    pub fn run_owned(&self, run: &Run<'_>) -> Option<Result<()>> {
        // SAFETY: the arguments have the parameters' sizes, and a proof or the block holds the kernel to the
        // views among them.
        let result = unsafe {
            self.launch_owned(
                &run.compiled.kernel,
                &run.launch,
                run.accesses,
                run.pointers,
                #[inline(always)]
                |log, operation, shape| Some(run.report_to(run.post(log, operation, shape)?)),
            )
        };
        match result? {
            Ok(()) => Some(Ok(())),
            Err(error) => Some(Err(run.explain(error))),
        }
    }

    /// The general path of a checked kernel.
    #[inline(never)]
    pub(super) fn run_in_order(&self, run: &Run<'_>) -> Result<()> {
        count_general_launch();
        let _current = self.raw_context.enter()?;
        while !self.operate(run.accesses, |state| self.try_to_run(run, state.operation()))? {
            self.stager.extend_log(self.raw_context(), 1)?;
        }
        Ok(())
    }

    /// Says whether the log had a record. It runs as `operation`, with the context current.
    fn try_to_run(&self, run: &Run<'_>, operation: u64) -> Result<bool> {
        let Some(record) = run.post(self.timeline.log(), operation, run.shape()) else {
            return Ok(false);
        };
        Work::Compute.stamp(run.accesses);
        // SAFETY: the operation is ordered by the launch's accesses, and the log keeps the record.
        let result = unsafe { run.enqueue(self.as_raw(), record) };
        result.inspect_err(|_| self.timeline.log().withdraw(operation)).map(|()| true)
    }

    /// `prepare` is given the log, the operation's number and the shape, and what it gives is kept during the
    /// launch. If that is `None`, the operation stays empty.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`](crate::Stream::launch). `pointers` must have one for each parameter of the
    /// kernel's function, to a value of its size.
    #[inline(always)]
    unsafe fn launch_owned<T>(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        accesses: &[Option<Access<'_>>],
        pointers: &[*const c_void],
        prepare: impl FnOnce(&Log, u64, Shape) -> Option<T>,
    ) -> Option<Result<()>> {
        let context = &kernel.0.context;
        let shape = kernel.shape(launch);
        let is_here = Arc::ptr_eq(context, &self.raw_context);
        if !is_here || launch.is_special() || shape.is_empty() || process::is_alert() {
            return None;
        }
        let timeline = &*self.timeline;
        let state = timeline.claim(accesses)?;
        let prepared = prepare(timeline.log(), state.operation(), shape)?;
        Work::Compute.stamp_owned(accesses);
        let result = match context.enter_unchecked() {
            // SAFETY: the caller's promise.
            Ok(_current) => unsafe {
                enqueue(&context.api, kernel, shape, self.as_raw(), pointers)
            },
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            timeline.log().withdraw(state.operation());
            // Resolving it again keeps the shape out of memory on the fast path.
            return Some(Err(explain(error, kernel, kernel.shape(launch))));
        }
        drop(prepared);
        timeline.release(state);
        Some(Ok(()))
    }
}
