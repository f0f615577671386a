//! The steps that need a CUDA toolkit: compiling source, and assembling what the driver cannot.

use super::input::{Input, Kind, Unit};
use super::plan::Attempt;
use super::{Linker, Loaded, jit};
use crate::ptx::{Fitter, Refusal};
use crate::toolkit::{self, Compiled, Compiler, Component, Emit, Link, Program};
use crate::{Context, Error, ErrorKind, Module, Result, Route};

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
    #[doc(alias = "nvrtcCompileProgram", alias = "compile_ptx")]
    pub fn compile(&self, program: impl Into<Program>) -> Result<Module> {
        let (program, compiler) = (program.into(), self.compiler());
        let compiled = compiler.compile(&program)?;
        self.linker().compiled(&compiled).named(program.name()).compiler(compiler).load()
    }

    /// A compiler for this driver and GPU. [`Linker::compiled`] takes its output.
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

    /// The last attempt, after the driver ended with `refusal`.
    pub(super) fn assemble<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        refusal: &Error,
    ) -> Result<Loaded<'u>> {
        let compiler =
            self.recipe.compiler.clone().unwrap_or_else(|| self.recipe.context.compiler());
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
                Err(self.suggest(&compiler, attempt, refusal.clone()))
            }
            Err(error) => {
                let refusal = refusal.clone().followed_by("the toolkit failed too", &error.into());
                Err(self.suggest(&compiler, attempt, refusal))
            }
        }
    }

    fn load_assembled<'u>(&self, units: &'u [Unit<'u>], compiled: &Compiled) -> Result<Loaded<'u>> {
        let device = self.recipe.context.device();
        let input = Input::memory(Kind::Any, 1, b"");
        let cubin = compiled.cubin().unwrap_or_default();
        let (driver, gpu) = (device.driver().version(), device.arch());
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
    fn suggest(&self, compiler: &Compiler, attempt: Attempt, error: Error) -> Error {
        let major = self.recipe.context.device().driver().version().major();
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
