//! Doing a job with the best install that can, through the cache. This layer decides which tool runs
//! and what to try after a failure. It may use `job`, `find`, `choose`, `cache`, `reads`, `source` and `tool`.

mod cpp;
mod cudadevrt;
mod link;

use std::path::Path;
use std::sync::OnceLock;

use cuvise_ptx::{Fitter, RefusalKind};

pub(crate) use self::cpp::Traced;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::cache::{Key, identity};
use crate::choose;
use crate::choose::machine::Machine;
use crate::choose::wheels::{self, Wheels};
use crate::tool::{library, nvvm};
use crate::{
    Arch, Cache, Choice, Compiled, Component, CudaVersion, Error, ErrorKind, Ir, Result, Target,
    Toolkits,
};

/// Compiles for one driver and one GPU, which need not be this machine's.
///
/// Each job goes to the install that suits it best. If that one does not load, or cannot give what
/// was asked for, the next is tried. Threads can share a compiler, and then work in parallel.
///
/// ```
/// use cuvise_toolkit::{Cache, Compiler, Program};
///
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?).cache(Cache::off());
/// match compiler.compile(&Program::new("__global__ void nothing() {}")) {
///     Ok(compiled) => println!("compiled by CUDA {}", compiled.release()),
///     Err(error) => println!("{error}"), // says what to install
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Compiler {
    machine: Machine,
    toolkits: OnceLock<Toolkits>,
    cache: Cache,
}

impl Compiler {
    /// A compiler that searches this machine when first used, and has the default [`Cache`].
    pub fn new(driver: CudaVersion, gpu: Arch) -> Self {
        Self {
            machine: Machine { driver, gpu },
            toolkits: OnceLock::new(),
            cache: Cache::default(),
        }
    }

    /// Chooses among these installs only.
    #[must_use]
    pub fn toolkits(self, toolkits: Toolkits) -> Self {
        Self { toolkits: toolkits.into(), ..self }
    }

    /// Uses this cache.
    #[must_use]
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// The install that [`compile`](Self::compile) tries first. Nothing is loaded to tell.
    ///
    /// # Errors
    ///
    /// [`NoToolkit`] if no install has NVRTC.
    pub fn choice(&self) -> Result<Choice<'_>> {
        let first = self.rank(Component::Nvrtc).into_iter().next();
        first.ok_or_else(|| self.none_able(Component::Nvrtc, CudaVersion::OLDEST, &[]))
    }

    /// The shell command that installs the best release of `components` for this driver and GPU.
    ///
    /// ```
    /// use cuvise_toolkit::{Compiler, Component};
    ///
    /// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?);
    /// assert!(compiler.install_command(&[Component::Nvrtc]).contains("nvidia-cuda-nvrtc-cu12"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn install_command(&self, components: &[Component]) -> String {
        wheels::install_command(self.machine, components)
    }

    /// Compiles NVVM IR to PTX, with what it calls of libdevice.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`] if the IR does not compile, [`InvalidArgument`] for a wrong option, and
    /// [`NoToolkit`] if no install has NVVM.
    #[doc(alias = "nvvmCompileProgram")]
    pub fn compile_ir(&self, ir: &Ir) -> Result<Compiled> {
        let key = self.key("nvvm").with(&ir.bytes).with_all(&ir.options);
        let choices = self.rank(Component::Nvvm);
        self.first_able(Component::Nvvm, CudaVersion::OLDEST, choices, |choice| {
            let libdevice = choice.toolkit.path(Component::Libdevice).unwrap_or(choice.path);
            let key = key.clone().with_file(libdevice);
            self.cached(key, choice.path, || nvvm::compile(choice, ir))
        })
    }

    fn key(&self, job: &str) -> Key {
        let Machine { driver, gpu } = self.machine;
        // Our own release decides the options that are added, and how PTX is fitted.
        Key::new(job).with_all([env!("CARGO_PKG_VERSION"), &driver.to_string(), &gpu.to_string()])
    }

    /// What the cache has from the tool at `path` for `key`, or else what `make` gives.
    fn cached(
        &self,
        key: Key,
        path: &Path,
        make: impl FnOnce() -> Result<Compiled>,
    ) -> Result<Compiled> {
        let tool = identity(path);
        let key = key.with_file(path);
        if let Some(compiled) = self.cache.get(&key) {
            return Ok(compiled);
        }
        let compiled = make()?;
        if library::has_run(path, &tool) {
            self.cache.put(&key, &compiled);
        }
        Ok(compiled)
    }

    pub(crate) fn installs(&self) -> &Toolkits {
        self.toolkits.get_or_init(Toolkits::find)
    }

    fn wheels(&self) -> Wheels<'_> {
        Wheels { machine: self.machine, toolkits: self.installs() }
    }

    pub(crate) fn rank(&self, tool: Component) -> Vec<Choice<'_>> {
        choose::rank(self.installs(), tool, self.machine)
    }

    /// What `job` gives with the first install that is able to try. If none is, the fix is to
    /// install `wanted`, of release `least` or later.
    fn first_able<T>(
        &self,
        wanted: Component,
        least: CudaVersion,
        choices: Vec<Choice<'_>>,
        mut job: impl FnMut(&Choice<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut refusals = Vec::new();
        for choice in &choices {
            match job(choice) {
                Err(error) if error.kind() == ErrorKind::NoToolkit => refusals.push(error),
                outcome => return outcome,
            }
        }
        Err(self.none_able(wanted, least, &refusals))
    }

    fn none_able(&self, wanted: Component, least: CudaVersion, refusals: &[Error]) -> Error {
        let mut lines = vec![format!("found no {wanted} that suits {}", self.machine)];
        lines.extend(refusals.iter().map(|error| error.cause().to_owned()));
        lines.extend(self.installs().places().iter().filter_map(|place| place.problem()));
        let install = self.wheels().for_tool(wanted, least);
        let fix = match self.installs().is_pinned() {
            true => format!("correct or unset CUVISE_TOOLKIT; to get a toolkit, {install}"),
            false => format!(
                "{install}, or set CUVISE_TOOLKIT; `cuvise doctor --verbose` lists each place tried"
            ),
        };
        let mut error = Error::new(ErrorKind::NoToolkit, lines.join("\n  "), fix);
        error.symptoms.extend(refusals.iter().flat_map(|refusal| refusal.symptoms.clone()));
        match refusals.first() {
            Some(of_best) => error.with_source(of_best.clone()),
            None => error,
        }
    }

    /// The error for machine code that no release makes for this driver and GPU, if that is so.
    fn no_machine_code(&self) -> Option<Error> {
        let Machine { driver, gpu } = self.machine;
        if CudaVersion::known().any(|release| self.machine.takes_code_of(release)) {
            return None;
        }
        let first = CudaVersion::known().find(|release| gpu.is_compiled_by(*release))?;
        Some(Error::new(
            ErrorKind::NoToolkit,
            format!("no toolkit makes {gpu} machine code that driver {driver} loads"),
            format!("ask for PTX, or update to a driver for CUDA {first} or later"),
        ))
    }
}

/// The target for `arch` alone, such as `sm_90a`, if there is one.
fn exact_target(arch: Arch) -> Option<Target> {
    format!("{arch}a").parse().ok().filter(|target: &Target| target.min_ptx().is_some())
}

/// Whether PTX has instructions that `gpu` has and its own target lacks. Only an assembler would
/// have noticed. libcu++ turns such an instruction into a call of a function that does not exist.
fn needs_exact_target(compiled: &Compiled, gpu: Arch) -> bool {
    let Some(ptx) = compiled.ptx().filter(|_| compiled.cubin().is_none()) else { return false };
    let newest = CudaVersion::known().fold(compiled.release, CudaVersion::max);
    let refusal = Fitter::new(newest, gpu).fit(ptx).err();
    refusal.is_some_and(|refusal| refusal.kind() == RefusalKind::Malformed)
        || ptx.contains("__cuda_ptx_") && ptx.contains("_supported_")
}
