//! Reading and writing a module's variables.
//!
//! Machine code and other libraries use those without saying so. So the rare access from the host is
//! ordered against all streams of the context.

use super::Stream;
use super::enqueue::Enqueue;
use super::queue::Queue;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::memory::Work;
use crate::memory::allocation::Access;
use crate::order::stamps;
use crate::order::tracker::Order;
use crate::{Error, Module, Pod, Result};

/// # A module's variables
impl Stream {
    /// Sets a `__device__` or `__constant__` variable to `data`, which must be as long. The write
    /// comes after all work queued so far in the context, and before all later work.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let module = context.load_ptx(".version 7.0\n.target sm_52\n.const .f32 weights[2];")?;
    /// stream.write_global(&module, "weights", &[0.25f32, 0.75])?;
    /// assert_eq!(stream.read_global::<f32>(&module, "weights")?, [0.25, 0.75]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`read_global`](Self::read_global), but for a violation. [`InvalidArgument`] if the
    /// sizes differ, or if a library has a copy of the variable in each of its modules.
    #[doc(alias = "cuModuleGetGlobal", alias = "cudaMemcpyToSymbol")]
    pub fn write_global<T: Pod>(&self, module: &Module, name: &str, data: &[T]) -> Result<()> {
        let queue = self.queue_outside_closure("`write_global`")?;
        module.check_writable(name)?;
        let variable = module.variable::<T>(name, &queue.context)?;
        let has = variable.bytes;
        let given = size_of_val(data);
        if has != given {
            let cause = format!("`{name}` has {has} bytes, and the data has {given}");
            return Err(Error::argument(cause, "match its element type and its length"));
        }
        let data = queue.to_device(data)?;
        let accesses = [data.region().copy_access(false), variable.stand_in.copy_access(true)];
        // SAFETY: both are this long, and the module is kept until all work has finished.
        unsafe { copy_alone(queue, Work::Set, &accesses, [data.address(), variable.address], has) }
    }

    /// Reads a `__device__` or `__constant__` variable, after all work queued so far in the context.
    ///
    /// # Errors
    ///
    /// [`NotFound`] if the module has no such variable, and [`InvalidArgument`] if its bytes are not
    /// a whole number of `T`. [`WrongContext`] for a module of another context, [`InvalidState`]
    /// inside [`record`](crate::Context::record), and [`Violation`] if it is
    /// [poisoned](crate::Buffer::clear_poison), which `write_global` mends.
    #[doc(alias = "cudaMemcpyFromSymbol")]
    pub fn read_global<T: Pod>(&self, module: &Module, name: &str) -> Result<Vec<T>> {
        let queue = self.queue_outside_closure("`read_global`")?;
        let variable = module.variable::<T>(name, &queue.context)?;
        let bytes = variable.bytes;
        // SAFETY: the copy fills it before it is read.
        let copy = unsafe { self.uninit(bytes / size_of::<T>())? };
        let accesses = [variable.stand_in.copy_access(false), copy.region().copy_access(true)];
        // A variable is poisoned as a whole, so this counts as computing with it.
        // SAFETY: both are this long, and the module is kept until all work has finished.
        unsafe {
            copy_alone(queue, Work::Compute, &accesses, [variable.address, copy.address()], bytes)
        }?;
        self.to_host(&copy)
    }

    /// Fails in the closure of a graph, even on an ordinary stream, since no replay would repeat `what`.
    fn queue_outside_closure(&self, what: &str) -> Result<&Queue> {
        let queue = self.queue(what)?;
        if stamps::is_in_closure(queue.raw_context()) {
            return Err(Error::unrecordable(what));
        }
        Ok(queue)
    }
}

/// Copies after all work so far in the context, and before all later work.
///
/// # Safety
///
/// Both addresses must have `bytes` until the copy has finished.
unsafe fn copy_alone(
    queue: &Queue,
    work: Work<'_>,
    accesses: &[Option<Access<'_>>],
    [from, to]: [u64; 2],
    bytes: usize,
) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    let context = queue.raw_context();
    let _current = context.enter()?;
    // SAFETY: the caller's promise.
    let copy = |stream| unsafe { call!(&context.api, cuMemcpyAsync(to, from, bytes, stream)) };
    let why = if matches!(work, Work::Set) { Order::Asked } else { Order::Incidental };
    queue.context.0.timelines.barrier(&queue.timeline, why, || queue.submit(work, accesses, copy))
}
