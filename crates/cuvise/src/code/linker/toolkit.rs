//! The steps that need a CUDA toolkit: compiling source, and assembling what the driver cannot.

use super::attempt::Loaded;
use super::input::{Input, Kind, Unit};
use super::plan::{self, Attempt};
use super::{Linker, jit};
use crate::ptx::{Fitter, Refusal, RefusalKind};
use crate::toolkit::{self, Compiled, Compiler, Component, Emit, Link, Program};
use crate::{Arch, Context, CudaVersion, Error, ErrorKind, Module, Result, Route};

/// How the functions start that a launch from a kernel calls, and that cudadevrt defines.
const DEVICE_RUNTIME: [&str; 3] = ["__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer"];

/// # Compiling CUDA C++
impl Context {
    /// Compiles CUDA C++ with the install that suits this driver and GPU, and loads it. The result
    /// is cached on disk, so the next run does not even load the compiler.
    ///
    /// ```no_run
    /// # let context = cuvise::Driver::load()?.device(0)?.primary_context()?;
    /// use cuvise::toolkit::Program;
    ///
    /// let module = context.compile(r#"extern "C" __global__ void nothing() {}"#)?;
    ///
    /// let source = "template <class T> __global__ void zero(T* p) { p[threadIdx.x] = 0; }";
    /// let module = context.compile(Program::new(source).name_expression("zero<float>"))?;
    /// let zero = module.kernel("zero<float>")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoToolkit`], with the command that installs one, if no toolkit suits this driver and GPU.
    /// [`InvalidCode`], with the compiler's [log](Error::log), if the source does not compile.
    /// [`InvalidArgument`] for a wrong option, [`Io`] for a file that cannot be read, and those of
    /// [`load_ptx`](Self::load_ptx).
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`InvalidCode`]: crate::ErrorKind::InvalidCode
    /// [`Io`]: crate::ErrorKind::Io
    /// [`NoToolkit`]: crate::ErrorKind::NoToolkit
    #[doc(alias = "nvrtcCompileProgram", alias = "compile_ptx")]
    pub fn compile(&self, program: impl Into<Program>) -> Result<Module> {
        let program = program.into();
        let compiler = self.compiler();
        let compiled = compiler.compile(&program)?;
        self.linker().compiled(&compiled).named(program.name()).compiler(compiler).load()
    }

    /// A compiler for this driver and GPU. [`Linker::compiled`] takes its output, and so gives
    /// checked kernels from CUDA C++. This needs a toolkit, or an earlier result in the cache.
    ///
    /// ```no_run
    /// # let context = cuvise::Driver::load()?.device(0)?.primary_context()?;
    /// use cuvise::toolkit::Program;
    ///
    /// let source = r#"extern "C" __global__ void clear(float* x) { x[threadIdx.x] = 0; }"#;
    /// let compiled = context.compiler().compile(&Program::new(source))?;
    /// let clear = context.linker().compiled(&compiled).library()?.checked("clear")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    pub fn compiler(&self) -> Compiler {
        Compiler::new(self.device().driver().version(), self.device().arch())
    }
}

impl<'a> Linker<'a> {
    /// Adds a compiler's output: its machine code if that loads, or else its PTX. The module knows
    /// its kernels and variables by their name expressions too.
    pub fn compiled(mut self, compiled: &'a Compiled) -> Self {
        self.recipe.aliases.extend(compiled.lowered_names());
        self.recipe.log.extend(compiled.log().lines().flat_map(|line| [line, "\n"]));
        self.recipe.compiled_by = Some(compiled.release());
        let number = self.inputs.len() + 1;
        self.add(match (compiled.ptx(), compiled.cubin()) {
            (Some(ptx), cubin) => Input { cubin, ..Input::memory(Kind::Ptx, number, ptx) },
            (None, Some(cubin)) => Input::memory(Kind::Any, number, cubin),
            (None, None) => Input::memory(Kind::LtoIr, number, b""),
        })
    }

    /// Sets whose assembler or linker is tried if the driver's own refuses. The default is
    /// [`Context::compiler`].
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.recipe.compiler = Some(compiler);
        self
    }

    fn own_compiler(&self) -> Compiler {
        self.recipe.compiler.clone().unwrap_or_else(|| self.recipe.context.compiler())
    }

    /// Mends the failures that a toolkit is the answer to, or says which toolkit it would take.
    pub(super) fn recover(&self, error: Error) -> Result<Module> {
        let log = error.log().unwrap_or_default();
        if DEVICE_RUNTIME.iter().any(|name| log.contains(name)) {
            return match self.own_compiler().cudadevrt() {
                Ok(path) => self.climb(true, Some(&Input::file(Kind::Any, path))),
                Err(none) => Err(Error::from(none).during("a kernel launches kernels:")),
            };
        }
        let gpu = self.recipe.context.device().arch();
        let is_about_gpu = error.refusal().is_some_and(|refusal| {
            matches!(refusal.kind(), RefusalKind::Policy | RefusalKind::NeedsOtherGpu)
        });
        let has_dropped = |release: &CudaVersion| {
            Arch::known()
                .find(|arch| arch.is_compiled_by(*release))
                .is_some_and(|oldest| gpu < oldest)
        };
        let Some(release) = self.recipe.compiled_by.filter(|it| is_about_gpu && has_dropped(it))
        else {
            return Err(error);
        };
        let compiler = self.own_compiler();
        Err(match compiler.choice().ok().and_then(|choice| choice.advice()) {
            Some(install) => error.with_fix(format!(
                "NVRTC {release} has dropped {gpu}, so install one that has it: {install}"
            )),
            None => error,
        })
    }

    /// The last attempt, after the driver ended with `refusal`.
    pub(super) fn assemble<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        refusal: &Error,
    ) -> Result<Loaded<'u>> {
        let compiler = self.own_compiler();
        let link = Link::new().policy(self.recipe.policy).emit(Emit::Cubin);
        let link = self.recipe.options.for_toolkit().fold(link, Link::option);
        let link = units.iter().fold(link, |link, unit| {
            match &unit.ptx {
                Some(ptx) => link.ptx(ptx),
                // SAFETY: an image was added through an unsafe function, or a compiler gave it.
                None => unsafe { link.image(unit.image()) },
            }
            .named(unit.name)
        });
        match compiler.link(&link) {
            Ok(compiled) => self.load_assembled(units, &compiled).map_err(|error| {
                refusal.clone().followed_by("the toolkit's machine code failed too", &error)
            }),
            Err(error) if error.kind() == toolkit::ErrorKind::NoToolkit => {
                if plan::is_too_old_a_linker(refusal) {
                    let what = "an input, such as cudadevrt, is newer than the driver's linker";
                    let fix = format!("update the driver, or {}", error.fix());
                    return Err(refusal.clone().followed_by(what, &error.into()).with_fix(fix));
                }
                Err(self.suggest(attempt, refusal.clone()))
            }
            Err(error) => {
                let refusal = refusal.clone().followed_by("the toolkit failed too", &error.into());
                Err(self.suggest(attempt, refusal))
            }
        }
    }

    fn load_assembled<'u>(&self, units: &'u [Unit<'u>], compiled: &Compiled) -> Result<Loaded<'u>> {
        let device = self.recipe.context.device();
        let input = Input::memory(Kind::Any, 1, b"");
        let cubin = compiled.cubin().unwrap_or_default();
        let driver = device.driver().version();
        let gpu = device.arch();
        let image = Unit::new(&input, cubin, driver, gpu, self.recipe.policy)?;
        // The report tells what was done for the tool that succeeded.
        let fitter = Fitter::new(compiled.release(), gpu).policy(self.recipe.policy);
        let pieces = units.iter().map(|unit| unit.piece(&fitter, false)).collect::<Result<_>>()?;
        let (raw, _) = jit::load(
            &self.recipe.context.0.raw,
            &image.piece(&fitter, true)?,
            &self.recipe.options,
        )?;
        Ok(Loaded { raw, pieces, log: compiled.log().to_owned(), route: Route::Toolkit })
    }

    /// Adds a second fix where a newer assembler would serve as well as a newer driver.
    fn suggest(&self, attempt: Attempt, error: Error) -> Error {
        let device = self.recipe.context.device();
        let driver = device.driver().version();
        let major = driver.major();
        let needs = error.refusal().and_then(Refusal::needs).filter(|needs| *needs > attempt.limit);
        let would_help = needs
            .map_or(error.kind() == ErrorKind::Unsupported && error.refusal().is_none(), |needs| {
                needs.first_release().major() <= major
            });
        if !would_help {
            return error;
        }
        let tool = if self.inputs.len() > 1 && major >= 12 {
            Component::NvJitLink
        } else {
            Component::Ptxas
        };
        // The command asks for a release no older than the driver that it is meant for.
        let least = needs.map_or(driver, |needs| needs.first_release().max(driver));
        let compiler = Compiler::new(least, device.arch());
        let fix = format!(
            "{}, or install an assembler: {}",
            error.fix(),
            compiler.install_command(&[tool])
        );
        error.with_fix(fix)
    }
}

impl jit::Options {
    fn for_toolkit(&self) -> impl Iterator<Item = String> {
        let flags =
            [("-lineinfo", self.line_info), ("-g", self.debug_info), ("-verbose", self.verbose)];
        let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        flags
            .chain(self.optimization.map(|level| format!("-O{}", level.min(3))))
            .chain(self.max_registers.map(|registers| format!("-maxrregcount={registers}")))
    }
}

impl From<toolkit::Error> for Error {
    fn from(error: toolkit::Error) -> Self {
        let kind = match error.kind() {
            toolkit::ErrorKind::NoToolkit => ErrorKind::NoToolkit,
            toolkit::ErrorKind::InvalidCode => ErrorKind::InvalidCode,
            toolkit::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
            toolkit::ErrorKind::Io => ErrorKind::Io,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error.cause(), error.fix()).with_log(error.log().unwrap_or_default())
    }
}
