//! Running checked kernels.

use super::Stream;
use crate::args::Values;
use crate::contract::count_general_launch;
use crate::enqueue::run::{Run, Supervise, submit, with_usual};
use crate::sys::CUstream;
use crate::{Args, Buffer, CheckedKernel, Launch, Result, process};

/// # Running a checked kernel
impl Stream {
    /// Queues a checked kernel, after earlier work on the buffers among `args`. It can read only
    /// those and what an [`ArgList`](crate::ArgList) declares, and write only the mutable ones.
    ///
    /// A thread that would do otherwise stops there. The next wait or download that is ordered after
    /// the launch, on any stream, then fails once with [`Violation`], and the context lives on. What
    /// the other threads wrote stays written, and work that was queued after the launch runs.
    ///
    /// ```
    /// use cuvise::{ErrorKind, Launch};
    ///
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let saxpy = context.library(ptx)?.checked("saxpy")?;
    /// let x = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    /// let mut y = stream.zeroed::<f32>(3)?;
    ///
    /// stream.run(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32))?; // one too many
    /// assert_eq!(stream.to_host(&y).unwrap_err().kind(), ErrorKind::Violation);
    /// assert_eq!(stream.to_host(&y)?, [2.0, 4.0, 6.0]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// [`Launch::dependent`] has no effect here.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`], with nothing queued, if the arguments differ from the parameters in
    /// number, size or kind, as an integer does from a float, or if the GPU cannot run this shape.
    /// [`WrongContext`] if the kernel or a buffer is of another context.
    ///
    /// [`Violation`]: crate::ErrorKind::Violation
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[inline(always)]
    pub fn run(&self, kernel: &CheckedKernel, launch: Launch, args: impl Args) -> Result<()> {
        let args = args.into_values();
        let outcome = args.bind(
            #[inline(always)]
            |bound| {
                with_usual(
                    &kernel.0,
                    launch,
                    &bound,
                    #[inline(always)]
                    |run| self.run_owned(run),
                )
            },
        );
        match outcome {
            Some(result) => result,
            // Passing copies keeps the fast path's arguments in registers.
            None => self.run_general(kernel, launch.copied(), &{ args }),
        }
    }

    #[inline(never)]
    fn run_general(
        &self,
        kernel: &CheckedKernel,
        launch: Launch,
        args: &impl Values,
    ) -> Result<()> {
        args.bind(|bound| submit(self, &kernel.0, launch, &bound))
    }

    /// `None` unless the stream owns all that the launch uses, and has a record for it.
    #[inline(always)]
    fn run_owned(&self, run: &Run<'_>) -> Option<Result<()>> {
        if run.checked.plan().trusts_constants {
            return None;
        }
        let mailbox = self.0.timeline.mailbox();
        // SAFETY: the arguments have the parameters' sizes, and the block holds the kernel to the views
        // among them.
        let result = unsafe {
            self.launch_owned(
                &run.checked.kernel,
                &run.launch,
                run.accesses,
                run.pointers,
                #[inline(always)]
                |number, shape| Some(run.report_to(run.post(mailbox, number, shape)?)),
            )
        };
        match result? {
            Ok(()) => Some(Ok(())),
            Err(error) => Some(Err(run.explain(error))),
        }
    }

    #[inline(never)]
    fn run_in_order(&self, run: &Run<'_>) -> Result<()> {
        if let Some(recorder) = &self.0.recorder {
            return recorder.submit_checked(run);
        }
        count_general_launch();
        run.submit_by(self, |enqueue| {
            while !self.try_to_run(run, enqueue)? {
                self.extend_mailbox(1)?;
            }
            Ok(())
        })
    }

    /// Says whether the mailbox had room.
    fn try_to_run(
        &self,
        run: &Run<'_>,
        enqueue: impl FnOnce(CUstream, u64) -> Result<()>,
    ) -> Result<bool> {
        let timelines = &self.0.context.0.timelines;
        let _current = self.0.raw_context.enter()?;
        let _apart = run.checked.plan().trusts_constants.then(|| timelines.apart_from_barriers());
        let mailbox = self.0.timeline.mailbox();
        self.operate(run.accesses, |state| {
            match run.post(mailbox, state.operation(), run.shape()) {
                Some(record) => enqueue(self.as_raw(), record).map(|()| true),
                None => Ok(false),
            }
        })
    }

    /// Gives the mailbox room for so many records.
    pub(super) fn extend_mailbox(&self, records: usize) -> Result<()> {
        process::check()?;
        let core = &self.0;
        let all = &core.context.0.timelines;
        core.timeline.extend_mailbox(&core.raw_context, &core.staging, all, records)
    }
}

impl Supervise for Stream {
    fn submit_checked(&self, run: &Run<'_>) -> Result<()> {
        self.run_owned(run).unwrap_or_else(|| self.run_in_order(run))
    }

    fn upload_words(&self, words: &[u64]) -> Result<Buffer<u64>> {
        match &self.0.recorder {
            None => self.to_device(words),
            Some(recorder) => recorder.upload_words(words),
        }
    }

    fn cell(&self) -> Result<u64> {
        self.0.recorder.as_ref().map_or(Ok(0), |recorder| recorder.cell())
    }
}
