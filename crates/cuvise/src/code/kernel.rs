//! A kernel of a loaded module.

use std::fmt;
use std::sync::Arc;

use super::module::function::{self, Function};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::args::shape::{Launch, Shape};
use crate::driver::handle::RawContext;
use crate::sys::{CUfunction, CUfunction_attribute as Raw, CUresult};
use crate::{Error, Module, Result};

/// A kernel with no checks in it, for the `unsafe` [`Stream::launch`](crate::Stream::launch). It
/// keeps its module loaded, and clones share it. For a safe launch, use a
/// [`CheckedKernel`](crate::CheckedKernel).
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let saxpy = context.library(ptx)?.kernel("saxpy")?;
/// assert_eq!(saxpy.parameter_sizes(), Some(&[4, 8, 8, 4][..]));
/// assert_eq!(saxpy.default_block(), [256, 1, 1]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUfunction")]
pub struct Kernel(pub(crate) Arc<KernelCore>);

pub(crate) struct KernelCore {
    pub function: Function,
    pub context: Arc<RawContext>,
    name: String,
    module: Module,
}

/// A numeric property of a kernel. The usual ones are constants here, and any other converts from its
/// C name.
///
/// ```
/// use cuvise::KernelAttribute;
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
/// assert_eq!(saxpy.attribute(KernelAttribute::SHARED_BYTES)?, 0);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUfunction_attribute")]
pub struct KernelAttribute(Raw);

impl KernelAttribute {
    /// The most threads that a block of this kernel can have.
    pub const MAX_THREADS_PER_BLOCK: Self = Self(Raw::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    /// Registers per thread.
    pub const REGISTERS: Self = Self(Raw::CU_FUNC_ATTRIBUTE_NUM_REGS);
    /// Bytes of static shared memory per block.
    pub const SHARED_BYTES: Self = Self(Raw::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    /// Bytes of local memory per thread.
    pub const LOCAL_BYTES: Self = Self(Raw::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    /// The most bytes of dynamic shared memory that a launch may ask for now.
    pub const MAX_DYNAMIC_SHARED_BYTES: Self =
        Self(Raw::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
}

/// Any other attribute, by its C name.
impl From<Raw> for KernelAttribute {
    fn from(raw: Raw) -> Self {
        Self(raw)
    }
}

impl Module {
    /// The kernel of this name. A C++ kernel that is not `extern "C"` goes by its mangled name,
    /// or by the name expression that it was compiled with. Only the first request for a kernel
    /// goes to the driver.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let saxpy = context.load_ptx(ptx)?.kernel("saxpy")?;
    /// assert_eq!(saxpy.name(), "saxpy");
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NotFound`], with the nearest names, if there is no such kernel.
    #[doc(alias = "cuModuleGetFunction")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel::new(self, name, self.function(name)?))
    }
}

impl Kernel {
    pub(crate) fn new(module: &Module, name: &str, function: Function) -> Self {
        Self(Arc::new(KernelCore {
            function,
            context: Arc::clone(&module.context().0.raw),
            name: name.to_owned(),
            module: module.clone(),
        }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its module.
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The size of each parameter, in bytes. It is unknown only for a kernel from an object or a
    /// library on a driver before 12.4, and then launches cannot check their arguments.
    pub fn parameter_sizes(&self) -> Option<&[u32]> {
        self.0.function.sizes.as_deref()
    }

    /// The block that `.reqntid` requires, or else 256 threads or as many as the kernel allows.
    pub fn default_block(&self) -> [u32; 3] {
        self.0.function.block.size
    }

    /// One of its numeric properties.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the driver does not know the property.
    #[doc(alias = "cuFuncGetAttribute")]
    pub fn attribute(&self, which: impl Into<KernelAttribute>) -> Result<i32> {
        function::attribute(&self.0.context, self.as_raw(), which.into().0)
    }

    /// Sets one of its properties, for everyone who launches this function.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the property cannot be set, or not to that value.
    #[doc(alias = "cuFuncSetAttribute")]
    pub fn set_attribute(&self, which: impl Into<KernelAttribute>, value: i32) -> Result<()> {
        let which = which.into().0;
        // SAFETY: the function is alive, and the driver checks the rest.
        self.0
            .context
            .with(|api| unsafe { call!(api, cuFuncSetAttribute(self.as_raw(), which, value)) })
    }

    /// Lets launches ask for up to `bytes` of dynamic shared memory. It never lowers the limit,
    /// which all users of the function share.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the GPU has less than that for a block.
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        let limit = KernelAttribute::MAX_DYNAMIC_SHARED_BYTES;
        let bytes = i32::try_from(bytes).unwrap_or(i32::MAX);
        if self.attribute(limit)? >= bytes {
            return Ok(());
        }
        match self.set_attribute(limit, bytes) {
            Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => {
                let name = self.name();
                let cause = format!("`{name}` cannot have {bytes} bytes of dynamic shared memory");
                let fix = "keep static and dynamic together within \
                           `Attribute::MAX_SHARED_MEMORY_PER_BLOCK`";
                Err(error.during(cause).with_fix(fix))
            }
            result => result,
        }
    }

    /// How many blocks of this size one multiprocessor can run at once.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the driver refuses the size.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let threads = i32::try_from(threads).unwrap_or(i32::MAX);
        // SAFETY: the function is alive.
        let blocks = self.0.context.with(|api| unsafe {
            fetch!(
                api,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    self.as_raw(),
                    threads,
                    shared_bytes as usize
                )
            )
        });
        blocks.map(i32::unsigned_abs)
    }

    /// The smallest grid and the block size, in that order, that fill the GPU best.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let saxpy = context.library(ptx)?.kernel("saxpy")?;
    /// let (blocks, threads) = saxpy.best_occupancy(0)?;
    /// let launch = cuvise::Launch::new(blocks, threads);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn best_occupancy(&self, shared_bytes: u32) -> Result<(u32, u32)> {
        let mut block = 0;
        // SAFETY: the function is alive, and both pointers are valid for a write.
        let grid = self.0.context.with(|api| unsafe {
            fetch!(
                api,
                cuOccupancyMaxPotentialBlockSize(
                    &mut block,
                    self.as_raw(),
                    None,
                    shared_bytes as usize,
                    0
                )
            )
        })?;
        Ok((grid.unsigned_abs(), block.unsigned_abs()))
    }

    /// The driver's handle, valid while `self` is.
    #[inline]
    pub fn as_raw(&self) -> CUfunction {
        self.0.function.raw.get()
    }

    #[inline(always)]
    pub(crate) fn shape(&self, launch: &Launch) -> Shape {
        launch.resolve(&self.0.function.block)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn wrong_arguments(&self, given: &[u32]) -> Error {
        let expected = self.parameter_sizes().unwrap_or_default();
        let cause = match expected.iter().zip(given).position(|(expected, given)| expected != given)
        {
            Some(index) if expected.len() == given.len() => {
                format!(
                    "argument {} has {} bytes, and the parameter has {}",
                    index + 1,
                    given[index],
                    expected[index]
                )
            }
            _ => format!("it takes {} arguments, and got {}", expected.len(), given.len()),
        };
        let mut fix = format!("pass arguments of {expected:?} bytes, not {given:?}");
        if expected.len() == given.len() {
            fix += "; a bare `1.0` is an f64, and a usize has 8 bytes until `u32::try_from` narrows it";
        }
        Error::argument(cause, fix)
            .during(format!("cannot launch `{}`", self.name()))
            .with_call("cuLaunchKernel")
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.0.name)
            .field("parameter_sizes", &self.0.function.sizes)
            .finish()
    }
}
