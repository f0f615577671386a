//! Launching kernels that have no checks.

use super::enqueue::grants::declare_unchecked;
use super::enqueue::launch::submit;
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::args::Values;
use crate::code::module::function::pack;
use crate::{Args, Kernel, Launch, Result};

/// # Launching a kernel with no checks
impl Stream {
    /// Queues a kernel that has no checks in it, after earlier work on the buffers among `args`.
    /// Only their number and sizes are compared with its parameters. [`run`](Self::run) is safe.
    ///
    /// The kernel is taken to read all its views. If one is [poisoned](crate::Buffer::clear_poison), so
    /// are the mutable ones afterwards.
    ///
    /// ```
    /// use cuvise::Launch;
    ///
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let saxpy = context.library(ptx)?.kernel("saxpy")?;
    /// let x = stream.to_device(&[1.0f32, 2.0])?;
    /// let mut y = stream.zeroed::<f32>(2)?;
    /// // SAFETY: the kernel reads x[..2] and writes y[..2].
    /// unsafe { stream.launch(&saxpy, Launch::linear(2), (2.0f32, &x, &mut y, 2u32))? };
    /// assert_eq!(stream.to_host(&y)?, [2.0, 4.0]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`], with nothing queued, if the arguments differ from the parameters in
    /// number or size, or if the GPU cannot run this shape. [`WrongContext`] if the kernel or a
    /// buffer is of another context, and [`Unsupported`] for a cluster before sm_90.
    ///
    /// # Safety
    ///
    /// With this shape and these arguments, the kernel must
    ///
    /// - stay within the buffers that it is given or that an [`ArgList`](crate::ArgList) declares,
    /// - write only those given as mutable, and read no uninitialised element,
    /// - be free of data races. Over its module's variables, that includes other kernels, and a
    ///   `write_global` or `read_global` that another thread is in the middle of.
    ///
    /// If [`Kernel::parameter_sizes`] is unknown, the arguments must match unchecked. Inside
    /// [`record`](crate::Context::record), all this must hold at every replay, whatever the buffers
    /// hold then. cuvise sees which variables a kernel uses only in PTX. So those that machine code
    /// writes must be used by no kernel outside the graph while it is being recorded.
    #[doc(alias = "cuLaunchKernel")]
    #[inline(always)]
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, args: impl Args) -> Result<()> {
        let args = args.into_values();
        let _declared = declare_unchecked(kernel, &args);
        let outcome = args.bind(
            #[inline(always)]
            |bound| {
                if pack(bound.sizes).is_none_or(|it| Some(it) != kernel.0.function.fast_path_sizes)
                {
                    return None;
                }
                let Mode::Running(queue) = &self.0 else { return None };
                // SAFETY: the arguments match, and the contract is the caller's.
                unsafe { queue.launch_unchecked(kernel, &launch, bound.accesses, bound.pointers) }
            },
        );
        match outcome {
            Some(result) => result,
            // SAFETY: the contract is the caller's. Passing copies keeps the fast path's arguments in
            // registers.
            None => unsafe { self.launch_any(kernel, launch.copied(), &{ args }) },
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(never)]
    unsafe fn launch_any(&self, kernel: &Kernel, launch: Launch, args: &impl Values) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe { submit(self, kernel, launch, args) }
    }
}
