//! Kernels with checks in them, and what the host passes to those checks.

mod arguments;
mod block;
mod limits;
mod table;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::arguments::{Classes, spans_of};
pub(crate) use self::block::{Destination, USUAL_WORDS};
use self::limits::Limits;
pub(crate) use self::table::{shared_table_of, table_of};
use crate::function::pack;
use crate::ptx::internal::check::Plan;
use crate::violation::Description;
use crate::{Kernel, KernelAttribute, Module, Result};

/// A kernel that cannot reach memory it was not given, for [`Stream::run`](crate::Stream::run).
/// [`Library::checked`](crate::Library::checked) makes it. It keeps its module loaded, and clones
/// share it.
///
/// It reads only the views of its launch and its own variables, and writes only the mutable ones. A
/// thread that would do otherwise stops, and the next wait fails with a
/// [`Violation`](crate::ErrorKind::Violation). It can still compute wrong values, race with itself
/// or loop for ever. NVIDIA's compiler is trusted, so this guards against bugs, and is no sandbox
/// for hostile code.
///
/// ```
/// use cuvise::Launch;
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let saxpy = context.library(ptx)?.checked("saxpy")?;
/// let x = stream.zeroed::<f32>(3)?;
/// let mut y = stream.zeroed::<f32>(4)?;
/// stream.run(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32))?;
///
/// let message = stream.synchronize().unwrap_err().to_string();
/// assert!(message.contains("the length of argument 2 is 3 but the index is 3"));
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone)]
pub struct CheckedKernel(pub(crate) Arc<CheckedCore>);

pub(crate) struct CheckedCore {
    /// Its list of parameters is the original's, but the compiled function has one more, for the limits.
    /// So nothing but `run` may launch it.
    pub kernel: Kernel,
    pub plan: Arc<Plan>,
    tag: u32,
    limits: Limits,
    /// The arguments that need a closer look, or are refused.
    pub unusual: Classes,
}

impl CheckedKernel {
    pub(crate) fn new(module: &Module, name: &str, plan: &Arc<Plan>) -> Result<Self> {
        let mut function = module.function(&plan.entry)?;
        let parameters = plan.signature.parameters().unwrap_or_default();
        let sizes: Arc<[u32]> = parameters.iter().map(|parameter| parameter.size()).collect();
        let context = &module.context().0;
        let is_usual = plan.table.is_none()
            && plan.words() <= USUAL_WORDS
            && !plan.trusts_constants
            && context.raw.api.judge.is_none();
        function.packed_sizes = pack(&sizes).filter(|_| is_usual).unwrap_or(0);
        function.sizes = Some(sizes);

        let description = Description {
            name: name.to_owned(),
            plan: Arc::clone(plan),
            module: module.liveness(),
        };
        let limits = Limits::of(plan);
        Ok(Self(Arc::new(CheckedCore {
            kernel: Kernel::new(module, name, function),
            plan: Arc::clone(plan),
            tag: context.registry.add(description, || context.timelines.read_mailboxes()),
            unusual: Classes::unusual_for(&plan.kinds, &limits),
            limits,
        })))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.0.kernel.name()
    }

    /// Its module, for [`Stream::write_global`](crate::Stream::write_global). The unchecked kernel
    /// of this name from the same library shares its variables.
    pub fn module(&self) -> &Module {
        self.0.kernel.module()
    }

    /// The block that `.reqntid` requires, or else 256 threads or as many as the kernel allows.
    pub fn default_block(&self) -> [u32; 3] {
        self.0.kernel.default_block()
    }

    /// One of its numeric properties, with the checks in.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the driver does not know the property.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    pub fn attribute(&self, which: impl Into<KernelAttribute>) -> Result<i32> {
        self.0.kernel.attribute(which)
    }

    /// Lets launches ask for up to `bytes` of dynamic shared memory. It never lowers the limit.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the GPU has less than that for a block.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        self.0.kernel.allow_shared_memory(bytes)
    }

    /// The smallest grid and the block size, in that order, that fill the GPU best.
    ///
    /// # Errors
    ///
    /// Only the [general errors].
    ///
    /// [general errors]: crate::Error#general-errors
    pub fn best_occupancy(&self, shared_bytes: u32) -> Result<(u32, u32)> {
        self.0.kernel.best_occupancy(shared_bytes)
    }
}

impl fmt::Debug for CheckedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedKernel")
            .field("name", &self.name())
            .field("parameters", &self.0.plan.kinds)
            .finish()
    }
}
