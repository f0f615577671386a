//! Launching kernels that have no checks.

use std::ffi::c_void;
use std::sync::Arc;

use super::Stream;
use crate::args::Values;
use crate::contract::count_general_launch;
use crate::enqueue::grants::declare_unchecked;
use crate::enqueue::launch::{enqueue, explain, submit};
use crate::enqueue::shape::Shape;
use crate::function::pack;
use crate::memory::allocation::Access;
use crate::{Args, Kernel, Launch, Result, process};

/// # Launching a kernel with no checks
impl Stream {
    /// Queues a kernel that has no checks in it, after earlier work on the buffers among `args`.
    /// Only their number and sizes are compared with its parameters. [`run`](Self::run) is safe.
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
    /// hold then.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`Unsupported`]: crate::ErrorKind::Unsupported
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuLaunchKernel")]
    #[inline(always)]
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, args: impl Args) -> Result<()> {
        let args = args.into_values();
        let _declared = declare_unchecked(kernel, &args);
        let outcome = args.bind(
            #[inline(always)]
            |bound| {
                if Some(kernel.0.function.packed_sizes) != pack(bound.sizes) {
                    return None;
                }
                // SAFETY: the arguments match, and the contract is the caller's.
                unsafe {
                    self.launch_owned(kernel, &launch, bound.accesses, bound.pointers, |_, _| {
                        Some(())
                    })
                }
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
        count_general_launch();
        // SAFETY: the contract is the caller's.
        unsafe { submit(self, kernel, launch, args) }
    }

    /// The fast path: an ordinary launch whose buffers this stream owns. Nothing here takes the address
    /// of the lists, so they dissolve into registers. `prepare` is given the operation's number and
    /// the shape, and what it gives is kept during the launch. If that is `None`, the operation stays empty.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `pointers` must have one for each parameter of the kernel's
    /// function, to a value of its size.
    #[inline(always)]
    pub(super) unsafe fn launch_owned<T>(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        accesses: &[Option<Access<'_>>],
        pointers: &[*const c_void],
        prepare: impl FnOnce(u64, Shape) -> Option<T>,
    ) -> Option<Result<()>> {
        let context = &kernel.0.context;
        let shape = launch.resolve(kernel);
        let is_here = Arc::as_ptr(context).addr() == self.0.running_context;
        if !is_here || launch.is_special() || shape.is_empty() || process::is_alert() {
            return None;
        }
        let timeline = &*self.0.timeline;
        let state = timeline.claim(accesses)?;
        timeline.run(
            state,
            #[inline(always)]
            |state| {
                let _prepared = prepare(state.operation(), shape)?;
                let _current = match context.enter_unchecked() {
                    Ok(current) => current,
                    Err(error) => return Some(Err(error)),
                };
                // SAFETY: the caller's promise.
                let result =
                    unsafe { enqueue(&context.api, kernel, shape, self.as_raw(), pointers) };
                Some(result.map_err(
                    // Resolving it again keeps the shape out of memory on the fast path.
                    #[inline(always)]
                    |error| explain(error, kernel, launch.resolve(kernel)),
                ))
            },
        )
    }
}
