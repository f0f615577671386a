//! Kernels with checks in them, and what the host passes to those checks.

mod block;
mod kinds;
mod pointers;

use std::fmt;
use std::sync::{Arc, OnceLock};

use self::block::UsualBounds;
pub(crate) use self::block::{USUAL_WORDS, write_bounds};
pub(crate) use self::kinds::Classes;
pub(crate) use self::pointers::Arguments;
use crate::args::sealed::Bound;
use crate::contract::Judge;
use crate::function::{Function, pack};
use crate::ptx::internal::check::{Plan, Reach};
use crate::sys::CUresult;
use crate::violation::Description;
use crate::{Attribute, Error, ErrorKind, Kernel, KernelAttribute, Launch, Module, Result};

/// The shared memory that a block can have without asking first.
const USUAL_SHARED_BYTES: u32 = 48 << 10;

/// A kernel that cannot reach memory it was not given, for [`Stream::run`](crate::Stream::run).
/// [`Library::checked`](crate::Library::checked) makes it. It keeps its module loaded, and clones
/// share it.
///
/// It reads only the views of its launch and its own variables, and writes only the mutable ones. A
/// thread that would do otherwise stops, and the launch's results are
/// [poisoned](crate::Buffer::clear_poison). It can still compute wrong values, race with itself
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
    /// Its list of parameters is the original's, but the compiled function has other ones.
    /// So nothing but `run` may launch it.
    pub kernel: Kernel,
    pub description: Arc<Description>,
    /// The description's, one load nearer.
    plan: Arc<Plan>,
    /// Its driver's, likewise.
    pub judge: Option<Judge>,
    /// The arguments that need a closer look, or are refused.
    unusual: Classes,
    pub usual: UsualBounds,
    /// Makes the version for launches whose views are not [apart](Plan::apart), if there can be such.
    compile_for_overlap: Option<Compile>,
    for_overlap: OnceLock<Result<CheckedKernel>>,
}

pub(crate) type Compile = Box<dyn Fn() -> Result<CheckedKernel> + Send + Sync>;

impl CheckedCore {
    #[inline(always)]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn declares_variables(&self) -> bool {
        declares_variables(self.plan(), &self.kernel.0.function)
    }

    /// Whether the arguments are right, give a view for each pointer, and are all that the block needs.
    #[inline(always)]
    pub fn is_usual_with(&self, bound: &Bound<'_>) -> bool {
        bound.is_aligned
            && Some(self.kernel.0.function.packed_sizes) == pack(bound.sizes)
            && !self.unusual.has_any(bound.classes)
    }

    /// Whether a launch could write what this version loads an address from.
    pub fn has_overlap(&self, reach_of: impl Fn(usize) -> Reach) -> bool {
        self.plan()
            .apart
            .iter()
            .any(|&[read, write]| reach_of(read).is_changed_by(&reach_of(write)))
    }

    /// The version for such a launch, which is compiled when one first comes.
    pub fn for_overlap(&self, launch: Launch) -> Result<&Self> {
        let compile =
            self.compile_for_overlap.as_ref().expect("a plan with views apart has a spare");
        let CheckedKernel(other) = match self.for_overlap.get() {
            Some(outcome) => outcome,
            None => match compile() {
                Err(error) if !error.is_lasting() => return Err(error),
                outcome => self.for_overlap.get_or_init(|| outcome),
            },
        }
        .as_ref()
        .map_err(Error::clone)?;
        if launch.shared_bytes() > 0 {
            let allowed = self.kernel.attribute(KernelAttribute::MAX_DYNAMIC_SHARED_BYTES)?;
            other.kernel.allow_shared_memory(allowed.unsigned_abs())?;
        }
        Ok(other)
    }

    /// What the driver is asked for. A kernel that started early could read memory that earlier work
    /// still writes.
    #[inline(always)]
    pub fn launch_for(&self, launch: Launch) -> Launch {
        launch.independent().shared_memory(self.plan().shared_bytes(launch.shared_bytes()))
    }

    /// Lets launches give the kernel itself `bytes` of dynamic shared memory.
    fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        let allowed = self.kernel.allow_shared_memory(self.plan().shared_bytes(bytes));
        allowed.map_err(|error| self.blame_counters(error, bytes))
    }

    /// Explains an error, if the GPU has room for `bytes` of dynamic shared memory but not for the
    /// counters of barriers too.
    #[cold]
    pub fn blame_counters(&self, error: Error, bytes: u32) -> Error {
        let device = self.kernel.module().context().device();
        let most = device.attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK).unwrap_or(0);
        let fixed = self.kernel.attribute(KernelAttribute::SHARED_BYTES).unwrap_or(0);
        let room = most.saturating_sub(fixed).max(0).unsigned_abs();
        let needed = self.plan().shared_bytes(bytes);
        if !error.is(CUresult::CUDA_ERROR_INVALID_VALUE) || !(bytes..needed).contains(&room) {
            return error;
        }
        let more = needed - bytes;
        let cause = format!(
            "`{}` has barriers that count their threads, whose checks take {more} bytes of shared \
             memory, and its {bytes} dynamic bytes leave the GPU none for that",
            self.kernel.name()
        );
        let fix = format!(
            "ask for {more} bytes less, or take it from `Library::kernel` and launch it with `unsafe`"
        );
        Error::new(ErrorKind::InvalidArgument, cause, fix)
    }
}

/// Whether launches must be ordered by the kernel's variables. If it tests addresses that come from
/// constants, even those must not change while it runs.
fn declares_variables(plan: &Plan, function: &Function) -> bool {
    function.variables.can_change || plan.trusts_constants
}

impl CheckedKernel {
    pub(crate) fn new(
        module: &Module,
        name: &str,
        plan: &Arc<Plan>,
        compile_for_overlap: Option<Compile>,
    ) -> Result<Self> {
        let mut function = module.function(&plan.entry)?;
        let parameters = plan.signature.parameters().unwrap_or_default();
        let sizes: Arc<[u32]> = parameters.iter().map(|parameter| parameter.size()).collect();
        let is_usual = !plan.has_table
            && plan.fields.is_empty()
            && !plan.takes_memory()
            && plan.words() <= USUAL_WORDS
            && !declares_variables(plan, &function);
        function.packed_sizes = pack(&sizes).filter(|_| is_usual).unwrap_or(0);
        function.sizes = Some(sizes);
        let core = CheckedCore {
            kernel: Kernel::new(module, name, function),
            description: Arc::new(Description::new(name, plan)),
            plan: Arc::clone(plan),
            judge: module.context().0.raw.api.judge,
            unusual: Classes::unusual_for(&plan.kinds),
            usual: UsualBounds::of(plan),
            compile_for_overlap,
            for_overlap: OnceLock::new(),
        };
        if plan.counters > 0 {
            // The counters must not come out of what every kernel may ask for. If the GPU has no more
            // than that, only a launch that needs it all fails, and is told why.
            let fixed = core.kernel.attribute(KernelAttribute::SHARED_BYTES)?.unsigned_abs();
            let _ = core.allow_shared_memory(USUAL_SHARED_BYTES.saturating_sub(fixed));
        }
        Ok(Self(Arc::new(core)))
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
        self.0.allow_shared_memory(bytes)
    }

    /// The smallest grid and the block size, in that order, that fill the GPU best.
    ///
    /// # Errors
    ///
    /// Only the [general errors].
    ///
    /// [general errors]: crate::Error#general-errors
    pub fn best_occupancy(&self, shared_bytes: u32) -> Result<(u32, u32)> {
        self.0.kernel.best_occupancy(self.0.plan().shared_bytes(shared_bytes))
    }
}

impl fmt::Debug for CheckedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedKernel")
            .field("name", &self.name())
            .field("parameters", &self.0.plan().kinds)
            .finish()
    }
}
