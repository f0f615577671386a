//! Running checked kernels.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::Stream;
use crate::args::Values;
use crate::args::sealed::Bound;
use crate::checked::{CheckedCore, Classes, Destination, USUAL_WORDS};
use crate::enqueue::run::{Supervise, submit};
use crate::memory::allocation::Access;
use crate::ptx::internal::check::Plan;
use crate::sys::CUstream;
use crate::violation::Pinned;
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
            |bound| self.run_owned(&kernel.0, &launch, &bound, &args),
        );
        match outcome {
            Some(result) => result,
            // Passing copies keeps the fast path's arguments in registers.
            None => self.run_any(&kernel.0, launch.copied(), &{ args }),
        }
    }

    #[inline(never)]
    fn run_any(&self, kernel: &CheckedCore, launch: Launch, args: &impl Values) -> Result<()> {
        args.bind(|bound| submit(self, kernel, launch, &bound))
    }

    /// The usual case, as for [`launch_owned`](Self::launch_owned), of a kernel with no table.
    #[inline(always)]
    fn run_owned(
        &self,
        checked: &CheckedCore,
        launch: &Launch,
        bound: &Bound<'_>,
        args: &impl Values,
    ) -> Option<Result<()>> {
        let mailbox = self.0.timeline.mailbox_address();
        let may_write_its_indices = bound.has_alias && !checked.plan.trusts_arguments.is_empty();
        if mailbox == 0 || checked.unusual.has_any(bound.classes) || may_write_its_indices {
            return None;
        }
        let mut block = [MaybeUninit::uninit(); USUAL_WORDS];
        let block = block.as_mut_ptr();
        let count = bound.pointers.len();
        let mut pointers = [MaybeUninit::<*const c_void>::uninit(); Classes::MAX_ARGUMENTS + 1];
        pointers[..count].write_copy_of_slice(bound.pointers);
        pointers[count].write(block.cast());
        // SAFETY: those pointers were just written. The block is written only once the arguments
        // are known to match, which they can only for a kernel whose block is no longer than this.
        // An argument with a limit is a buffer, or it would be unusual. The block then holds the
        // kernel to those views.
        unsafe {
            self.launch_owned(
                &checked.kernel,
                launch,
                bound,
                pointers[..=count].assume_init_ref(),
                #[inline(always)]
                |number| {
                    let destination = Destination::Mailbox { address: mailbox, number };
                    block.add(Plan::CELL).cast::<[u64; 2]>().write(destination.words());
                    checked.write_block(args, launch.shared_bytes(), block);
                },
            )
        }
    }

    /// The address that this stream's checked kernels report to.
    pub(super) fn mailbox(&self) -> Result<u64> {
        process::check()?;
        let core = &self.0;
        match core.timeline.mailbox_address() {
            0 => Pinned::new(&core.raw_context, &core.staging)
                .map(|memory| core.timeline.open_mailbox(memory, &core.context.0.registry)),
            address => Ok(address),
        }
    }
}

impl Supervise for Stream {
    fn submit_checked(
        &self,
        plan: &Plan,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream, Destination) -> Result<()>,
    ) -> Result<()> {
        if let Some(recorder) = &self.0.recorder {
            return recorder.submit_checked(plan, accesses, enqueue);
        }
        let address = self.mailbox()?;
        let _apart =
            plan.trusts_constants.then(|| self.0.context.0.timelines.apart_from_barriers());
        let _current = self.0.raw_context.enter()?;
        self.operate(accesses, |state| {
            enqueue(self.as_raw(), Destination::Mailbox { address, number: state.operation() })
        })
    }

    fn upload_table(&self, words: &[u64]) -> Result<Buffer<u64>> {
        match &self.0.recorder {
            None => self.to_device(words),
            Some(recorder) => recorder.upload_table(words),
        }
    }
}
