//! Launching kernels and graphs.

use std::sync::Arc;

use super::Stream;
use crate::args::sealed::Bound;
use crate::enqueue::Enqueue;
use crate::enqueue::launch::{enqueue, explain, submit};
use crate::function::pack;
use crate::{Args, Graph, Kernel, Launch, Result, process};

impl Stream {
    /// Queues a kernel. The number and sizes of `args` are checked against its parameters, and it
    /// runs after earlier work on the buffers among them.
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
    /// If [`Kernel::parameter_sizes`] is unknown, the arguments must match unchecked.
    #[doc(alias = "cuLaunchKernel")]
    #[inline(always)]
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, args: impl Args) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe {
            match args.bind(
                #[inline(always)]
                |bound| self.launch_owned(kernel, &launch, &bound),
            ) {
                Some(result) => result,
                // Passing copies keeps the fast path's arguments in registers.
                None => submit(self, kernel, launch.copied(), &{ args }),
            }
        }
    }

    /// Queues a graph's work, after earlier work on its buffers.
    #[doc(alias = "cuGraphLaunch")]
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        graph.submit(self)
    }

    /// The usual case: an ordinary launch, with right arguments whose buffers this stream owns.
    /// Nothing here takes the address of `bound`'s lists, so they dissolve into registers.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    unsafe fn launch_owned(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        bound: &Bound<'_>,
    ) -> Option<Result<()>> {
        let context = self.raw_context();
        let shape = launch.resolve(kernel);
        let is_usual = Arc::ptr_eq(context, &kernel.0.context)
            && Some(kernel.0.function.packed_sizes) == pack(bound.sizes);
        if !is_usual || launch.is_special() || shape.is_empty() || process::is_alert() {
            return None;
        }
        let timeline = &*self.0.timeline;
        let state = timeline.claim(bound.accesses)?;
        Some(timeline.run(
            state,
            #[inline(always)]
            |_| {
                let _current = context.enter_unchecked()?;
                // SAFETY: the arguments match, and the caller vouches for the rest.
                let result =
                    unsafe { enqueue(&context.api, kernel, shape, self.as_raw(), bound.pointers) };
                result.map_err(
                    // Resolving it again keeps the shape out of memory on the fast path.
                    #[inline(always)]
                    |error| explain(error, kernel, launch.resolve(kernel)),
                )
            },
        ))
    }
}
