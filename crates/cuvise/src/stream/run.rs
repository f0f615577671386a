//! Running checked kernels.

use super::enqueue::run::{submit, with_usual};
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::args::Values;
use crate::{Args, CheckedKernel, Launch, Result};

/// # Running a checked kernel
impl Stream {
    /// Queues a checked kernel, after earlier work on the buffers among `args`. It can read only
    /// those and what an [`ArgList`](crate::ArgList) declares, and write only the mutable ones.
    ///
    /// A thread that would do otherwise stops there. The context lives on, and later work runs.
    /// But the launch's mutable views are [poisoned](crate::Buffer::clear_poison), and so is all that is
    /// computed from them: each download fails with [`Violation`]. If no download has told of it, the
    /// next wait does.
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
    /// assert_eq!(stream.to_host(&x)?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`], with nothing queued, if the arguments differ from the parameters in
    /// number, size or kind, as an integer does from a float, if a
    /// [tensor map](crate::tensor_map) is not one that the kernel can use, or if the GPU cannot run this shape.
    /// [`WrongContext`] if the kernel or a buffer is of another context.
    #[inline(always)]
    pub fn run(&self, kernel: &CheckedKernel, launch: Launch, args: impl Args) -> Result<()> {
        let args = args.into_values();
        let outcome = args.bind(
            #[inline(always)]
            |bound| {
                let Mode::Running(queue) = &self.0 else { return None };
                with_usual(
                    &kernel.0,
                    launch,
                    &bound,
                    #[inline(always)]
                    |run| queue.run_owned(run),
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
}
