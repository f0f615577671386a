//! Reading and writing a module's variables.
//!
//! Kernels use those without saying so. Rather than have every launch pay to track that, the rare
//! access from the host is ordered against all streams of the context.

use super::Stream;
use crate::{Error, Module, Pod, Result, journal};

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
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    #[doc(alias = "cuModuleGetGlobal", alias = "cudaMemcpyToSymbol")]
    pub fn write_global<T: Pod>(&self, module: &Module, name: &str, data: &[T]) -> Result<()> {
        self.refuse_in_record("`write_global`")?;
        module.check_writable(name)?;
        let mut variable = module.variable::<T>(name, &self.0.context)?;
        if variable.len() != data.len() {
            let has = variable.len() * size_of::<T>();
            let given = size_of_val(data);
            let cause = format!("`{name}` has {has} bytes, and the data has {given}");
            return Err(Error::argument(cause, "match its element type and its length"));
        }
        let data = self.to_device(data)?;
        self.as_barrier(|| self.copy(&data, &mut variable))
    }

    /// Reads a `__device__` or `__constant__` variable, after all work queued so far in the context.
    ///
    /// # Errors
    ///
    /// [`NotFound`] if the module has no such variable, and [`InvalidArgument`] if its bytes are not
    /// a whole number of `T`. [`WrongContext`] for a module of another context, [`InvalidState`]
    /// inside [`record`](crate::Context::record), and [`Violation`] as for any download.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`NotFound`]: crate::ErrorKind::NotFound
    /// [`Violation`]: crate::ErrorKind::Violation
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cudaMemcpyFromSymbol")]
    pub fn read_global<T: Pod>(&self, module: &Module, name: &str) -> Result<Vec<T>> {
        self.refuse_in_record("`read_global`")?;
        let variable = module.variable(name, &self.0.context)?;
        // SAFETY: the copy fills it before it is read.
        let mut copy = unsafe { self.uninit(variable.len())? };
        self.as_barrier(|| self.copy(&variable, &mut copy))?;
        self.to_host(&copy)
    }

    /// Fails inside `record`, even on an ordinary stream: nothing shows which recorded kernels use the
    /// variable.
    fn refuse_in_record(&self, what: &str) -> Result<()> {
        self.refuse_to_record(what)?;
        if journal::is_in_record(&self.0.raw_context) {
            return Err(Error::unrecordable(what));
        }
        Ok(())
    }

    fn as_barrier(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _current = self.0.raw_context.enter()?;
        self.0.context.0.timelines.barrier(&self.0.timeline, work)
    }
}
