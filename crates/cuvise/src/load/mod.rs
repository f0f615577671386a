//! Getting code into a context. Every way of doing so ends in [`Linker`], which prepares the
//! inputs, asks the planner what to try, and tries it.

mod input;
mod jit;
mod plan;
mod report;
#[cfg(feature = "toolkit")]
mod toolkit;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::input::{Input, Kind, Piece, Unit};
use self::jit::Options;
use self::plan::Attempt;
pub use self::report::{InputReport, Report, Route};
use crate::library::Catalog;
use crate::module::{CutSymbols, Symbols};
use crate::names::Aliases;
use crate::{Context, Error, ErrorKind, Library, Module, Policy, PtxVersion, Result};

/// Fits, compiles and links inputs into one [`Module`].
///
/// ```
/// # let context = cuvise_sim::Machine::new("12.2", "sm_86")?.driver()?.device(0)?.primary_context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let module = context.linker().ptx(ptx).named("saxpy.ptx").line_info(true).link()?;
/// assert_eq!(module.report().inputs()[0].changes()[0].to_string(), ".version 9.5 -> 8.2");
/// # Ok::<(), cuvise::Error>(())
/// ```
#[must_use = "nothing happens until `link` or `load` is called"]
#[doc(alias = "cuLinkAddData")]
pub struct Linker<'a> {
    inputs: Vec<Input<'a>>,
    recipe: Recipe,
}

/// All that a linker is told, apart from its inputs.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub context: Context,
    options: Options,
    pub policy: Policy,
    /// The name expressions and the log that came with compiled inputs.
    pub aliases: Aliases,
    log: String,
    #[cfg(feature = "toolkit")]
    compiler: Option<crate::toolkit::Compiler>,
    /// The release of the compiler that gave an input.
    #[cfg(feature = "toolkit")]
    compiled_by: Option<crate::CudaVersion>,
    /// What there is to know about an input that a library cut out.
    cut: Option<CutSymbols>,
}

/// What a successful attempt gives.
struct Loaded<'a> {
    raw: jit::RawModule,
    pieces: Vec<Piece<'a>>,
    log: String,
    route: Route,
}

impl Context {
    /// Loads self-contained PTX, fitted to this driver and GPU. [`Module::report`] says what that
    /// took; [`linker`](Self::linker) has options.
    ///
    /// All of it is compiled now, and one kernel that cannot be fitted fails the load. For a file of
    /// many kernels, [`library`](Self::library) is quicker, and lets each fail alone.
    #[doc(alias = "cuModuleLoadDataEx")]
    pub fn load_ptx(&self, ptx: impl AsRef<[u8]>) -> Result<Module> {
        self.linker().ptx(ptx).load()
    }

    /// Loads a cubin or a fatbin. If a fatbin has no machine code for this GPU, its PTX is fitted.
    ///
    /// # Safety
    ///
    /// The image must be a compiler's output. Its structure is checked, but the driver trusts the
    /// contents of its sections.
    #[doc(alias = "cuModuleLoadData", alias = "cuModuleLoadFatBinary")]
    pub unsafe fn load_image(&self, image: impl AsRef<[u8]>) -> Result<Module> {
        // SAFETY: the contract is the same.
        unsafe { self.linker().image(image) }.load()
    }

    /// Starts a link.
    pub fn linker<'a>(&self) -> Linker<'a> {
        let recipe = Recipe {
            context: self.clone(),
            options: Options::default(),
            policy: Policy::Default,
            aliases: Aliases::default(),
            log: String::new(),
            #[cfg(feature = "toolkit")]
            compiler: None,
            #[cfg(feature = "toolkit")]
            compiled_by: None,
            cut: None,
        };
        Linker { inputs: Vec::new(), recipe }
    }
}

impl Recipe {
    /// Loads what a library cut out of its input `name`.
    pub fn load(&self, name: &str, ptx: &str, cut: CutSymbols) -> Result<Module> {
        let recipe = Self { cut: Some(cut), ..self.clone() };
        Linker { inputs: Vec::new(), recipe }.ptx(ptx).named(name).load()
    }
}

pub(crate) fn damaged(error: cuvise_image::ImageError) -> Error {
    Error::new(ErrorKind::InvalidCode, error.to_string(), "copy or build it again")
}

impl<'a> Linker<'a> {
    fn add(mut self, input: Input<'a>) -> Self {
        self.inputs.push(input);
        self
    }

    /// Adds PTX text.
    pub fn ptx(self, ptx: impl AsRef<[u8]> + 'a) -> Self {
        let number = self.inputs.len() + 1;
        self.add(Input::memory(Kind::Ptx, number, ptx))
    }

    /// Adds a PTX file.
    pub fn ptx_file(self, path: impl AsRef<Path>) -> Self {
        self.add(Input::file(Kind::Ptx, path.as_ref()))
    }

    /// Adds a cubin, a fatbin, a host object or a static library such as `cudadevrt`.
    ///
    /// # Safety
    ///
    /// As for [`Context::load_image`].
    pub unsafe fn image(self, image: impl AsRef<[u8]> + 'a) -> Self {
        let number = self.inputs.len() + 1;
        self.add(Input::memory(Kind::Any, number, image))
    }

    /// Adds a file of any kind that [`image`](Self::image) or [`ptx`](Self::ptx) takes.
    ///
    /// # Safety
    ///
    /// As for [`Context::load_image`].
    #[doc(alias = "cuLinkAddFile")]
    pub unsafe fn image_file(self, path: impl AsRef<Path>) -> Self {
        self.add(Input::file(Kind::Any, path.as_ref()))
    }

    /// Names the input added last, for logs, errors and the report.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        if let Some(input) = self.inputs.last_mut() {
            input.name = name.into();
        }
        self
    }

    /// Sets how far `.target` may be lowered.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.recipe.policy = policy;
        self
    }

    /// Sets the optimisation level, from 0 to 4. The default is 4.
    pub fn optimization(mut self, level: u32) -> Self {
        self.recipe.options.optimization = Some(level.min(4));
        self
    }

    /// Limits the registers of each thread.
    pub fn max_registers(mut self, registers: u32) -> Self {
        self.recipe.options.max_registers = Some(registers);
        self
    }

    /// Keeps line numbers, for profilers.
    pub fn line_info(mut self, on: bool) -> Self {
        self.recipe.options.line_info = on;
        self
    }

    /// Keeps debug information.
    pub fn debug_info(mut self, on: bool) -> Self {
        self.recipe.options.debug_info = on;
        self
    }

    /// Puts each kernel's use of registers and memory into [`Report::log`].
    pub fn verbose(mut self, on: bool) -> Self {
        self.recipe.options.verbose = on;
        self
    }

    /// Links the inputs, and loads the result. If a kernel launches kernels, the toolkit's
    /// `cudadevrt` is linked in too.
    pub fn link(self) -> Result<Module> {
        self.run(true)
    }

    /// Like [`link`](Self::link), but one self-contained input is compiled as a whole program,
    /// which can give faster code.
    pub fn load(self) -> Result<Module> {
        self.run(false)
    }

    /// Makes a [`Library`] of the inputs, whose kernels are compiled with these options when they
    /// are asked for.
    ///
    /// The inputs are not linked with each other, so each must be self-contained. Where several
    /// have a kernel of one name, the first is taken. Only PTX is used: that of a
    /// compiler's output, and that inside a fatbin, an object or a library, which
    /// [`ptx`](Self::ptx) therefore takes here too.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let library = context.linker().ptx(ptx).named("saxpy.ptx").max_registers(32).library()?;
    /// let saxpy = library.kernel("saxpy")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Context::library`], and [`Io`](ErrorKind::Io) if a file cannot be read.
    pub fn library(self) -> Result<Library> {
        self.check_inputs()?;
        let device = self.recipe.context.device();
        let mut catalog =
            Catalog::new(device.driver().version(), device.arch(), self.recipe.policy);
        for input in &self.inputs {
            catalog.add(&input.name, &input.read_for_library()?)?;
        }
        Ok(Library::new(catalog, self.recipe))
    }

    fn check_inputs(&self) -> Result<()> {
        match self.inputs.is_empty() {
            true => Err(Error::argument("the linker has no input", "add one with `ptx`")),
            false => Ok(()),
        }
    }

    fn run(&self, link: bool) -> Result<Module> {
        crate::process::check()?;
        let device = self.recipe.context.device();
        let result = self.climb(link, None);
        #[cfg(feature = "toolkit")]
        let result = result.or_else(|error| self.recover(error));
        let result = result.map_err(|error| {
            let names: Vec<_> = self.inputs.iter().map(|input| input.name.as_str()).collect();
            let verb = if link { "link" } else { "load" };
            let names = names.join(", ");
            error.during(format!(
                "cannot {verb} {names} for {} on driver {}",
                device.arch(),
                device.driver()
            ))
        });
        #[cfg(feature = "tracing")]
        report::trace(&result);
        result
    }

    /// Works through the planner's attempts until one succeeds. `library` is one that the driver's
    /// linker gets too.
    fn climb(&self, link: bool, library: Option<&Input<'_>>) -> Result<Module> {
        self.check_inputs()?;
        let device = self.recipe.context.device();
        let driver = device.driver();
        let gpu = device.arch();
        let inputs = || self.inputs.iter().chain(library);
        let contents = inputs().map(Input::read).collect::<Result<Vec<_>>>()?;
        let units = inputs().zip(&contents).map(|(input, bytes)| {
            Unit::new(input, bytes, driver.version(), gpu, self.recipe.policy)
        });
        let units = units.collect::<Result<Vec<_>>>()?;

        let mut attempts = plan::attempts(&units, driver.max_ptx());
        let mut retries = Vec::new();
        loop {
            let attempt = attempts.remove(0);
            let error = match self.attempt(&units, attempt, link) {
                Ok(loaded) => return Ok(self.finish(&units, loaded, retries)),
                Err(error) => error,
            };
            // The driver's own word on its limit beats our table, now and for later loads.
            if let Some(real) =
                error.log().and_then(PtxVersion::limit_in_log).filter(|&real| real < attempt.limit)
            {
                *driver.0.ptx_limit.lock() = real;
                attempts = plan::attempts(&units, real);
            }
            #[cfg(feature = "toolkit")]
            if attempts.is_empty()
                && (library.is_some() || plan::is_worth_a_toolkit(&error, &units, attempt.limit))
            {
                // The toolkit's linker takes the library that suits itself.
                let loaded = self.assemble(&units[..self.inputs.len()], attempt, &error)?;
                retries.push(error);
                return Ok(self.finish(&units, loaded, retries));
            }
            if attempts.is_empty() || !plan::is_worth_another(&error) {
                return Err(error);
            }
            retries.push(error);
        }
    }

    fn finish(
        &self,
        units: &[Unit<'_>],
        Loaded { raw, pieces, log, route }: Loaded<'_>,
        retries: Vec<Error>,
    ) -> Module {
        let ptx = match &self.recipe.cut {
            Some(cut) => vec![Arc::clone(&cut.ptx)],
            None => units.iter().filter_map(|unit| unit.ptx.as_deref().map(Arc::from)).collect(),
        };
        let symbols = Symbols {
            signatures: pieces.iter().flat_map(|piece| &piece.signatures).cloned().collect(),
            variables: pieces.iter().flat_map(|piece| &piece.variables).cloned().collect(),
            aliases: self.recipe.aliases.clone(),
            target: pieces.iter().filter_map(|piece| piece.target).min_by_key(|it| it.arch()),
            ptx,
            cut: self.recipe.cut.clone(),
        };
        let report = Report::new(route, &pieces, self.recipe.log.clone() + &log, retries);
        Module::new(&self.recipe.context, raw, symbols, report)
    }

    fn attempt<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        link: bool,
    ) -> Result<Loaded<'u>> {
        let device = self.recipe.context.device();
        let fitter = crate::ptx::Fitter::new(device.driver().version(), device.arch())
            .limit(attempt.limit)
            .policy(self.recipe.policy);
        let pieces = units
            .iter()
            .map(|unit| unit.piece(&fitter, attempt.machine_code))
            .collect::<Result<Vec<_>>>()?;
        let link = link || pieces.len() > 1 || pieces.iter().any(|piece| piece.is_relocatable);

        let context = &self.recipe.context.0.raw;
        let compile = || {
            if link {
                jit::link(context, &pieces, &self.recipe.options)
            } else {
                jit::load(context, &pieces[0], &self.recipe.options)
            }
        };
        let compiled = self.recipe.context.trimming(compile);
        match (
            compiled,
            pieces.iter().find_map(|piece| piece.doubt.as_ref().map(|doubt| (&piece.name, doubt))),
        ) {
            (Ok((raw, log)), _) => {
                let route = if pieces.iter().any(Piece::is_ptx) {
                    Route::Driver
                } else {
                    Route::Precompiled
                };
                Ok(Loaded { raw, pieces, log, route })
            }
            (Err(error), Some((name, doubt))) if plan::is_worth_another(&error) => {
                let error = error.explained_by(doubt);
                Err(if pieces.len() > 1 { error.during(format!("in {name}:")) } else { error })
            }
            (Err(error), _) => Err(error),
        }
    }
}

impl fmt::Debug for Linker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.name).collect();
        f.debug_struct("Linker")
            .field("inputs", &inputs)
            .field("policy", &self.recipe.policy)
            .finish_non_exhaustive()
    }
}
