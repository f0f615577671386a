//! The driver's compiler and linker, and a toolkit's where those refuse.
//!
//! Every way of loading code ends here. A [`Linker`] gathers inputs and options, `input` validates and fits
//! them, `plan` says what to try, and `attempt` tries it.

mod attempt;
mod input;
mod jit;
mod plan;
#[cfg(feature = "toolkit")]
mod source;
#[cfg(feature = "toolkit")]
mod toolkit;

use std::fmt;
use std::path::Path;

use self::input::{Contents, Input, Unit};
use self::jit::Options;
use super::module::Loaded;
use super::module::names::Aliases;
use super::module::variables::{Usages, usages_in};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::{Arch, Context, Error, Module, Policy, Result};

/// Gathers inputs and options, and makes a [`Library`](crate::Library) or one whole [`Module`] of them.
///
/// [`library`](Self::library) gives checked kernels, whose functions and variables may be in any of the
/// inputs. [`link`](Self::link) also takes machine code, and so gives only unchecked ones.
///
/// ```
/// # let context = cuvise_sim::Machine::new("12.2", "sm_86")?.context()?;
/// let header = ".version 9.5 .target sm_75 .address_size 64";
/// let main = format!("{header} .extern .func help(); .visible .entry run() {{ call help; }}");
/// let helper = format!("{header} .visible .func help() {{ ret; }}");
/// let run = context.linker().ptx(main).ptx(helper).library()?.checked("run")?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[must_use = "nothing happens until `library`, `link` or `load` is called"]
#[doc(alias = "cuLinkAddData")]
pub struct Linker<'a> {
    inputs: Vec<Input<'a>>,
    /// The sources that have yet to be compiled, each with the position of the input that stands for it.
    #[cfg(feature = "toolkit")]
    sources: Vec<(usize, crate::toolkit::Program)>,
    pub(crate) recipe: Recipe,
}

/// All that a linker is told, apart from its inputs.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub context: Context,
    options: Options,
    pub policy: Policy,
    /// The build that a library is to take, where a source has it.
    pub build: Option<Arch>,
    /// The name expressions and the log that came with compiled inputs.
    pub aliases: Aliases,
    log: String,
    #[cfg(feature = "toolkit")]
    compiler: Option<crate::toolkit::Compiler>,
    /// The release of the compiler that gave an input.
    #[cfg(feature = "toolkit")]
    compiled_by: Option<crate::CudaVersion>,
}

/// # Loading whole modules
impl Context {
    /// Loads self-contained PTX, fitted to this driver and GPU. [`Module::report`] says what that
    /// took; [`linker`](Self::linker) has options.
    ///
    /// All of it is compiled now, and one kernel that cannot be fitted fails the load. For a file of
    /// many kernels, [`library`](Self::library) is quicker, and lets each fail alone.
    ///
    /// Its kernels have no checks, so launching them is `unsafe`.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let module = context.load_ptx(ptx)?;
    /// println!("{}", module.report());
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidCode`] if the text is not PTX or does not compile, with the compiler's
    /// [log](Error::log). [`IncompatibleCode`] if it needs a newer driver or another GPU, with the
    /// line in its [refusal](Error::refusal). [`Unsupported`] if the driver's compiler is missing or
    /// switched off, and no toolkit can stand in.
    #[doc(alias = "cuModuleLoadDataEx")]
    pub fn load_ptx(&self, ptx: impl AsRef<[u8]>) -> Result<Module> {
        self.linker().ptx(ptx).load()
    }

    /// Loads a cubin or a fatbin. If a fatbin has no machine code for this GPU, its PTX is fitted.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`] if the image is damaged, and [`IncompatibleCode`] if it has no code for this
    /// GPU and driver. For its PTX, those of [`load_ptx`](Self::load_ptx).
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

    /// Starts a load that has several inputs or options. [`Linker`] has an example.
    pub fn linker<'a>(&self) -> Linker<'a> {
        let recipe = Recipe {
            context: self.clone(),
            options: Options::default(),
            policy: Policy::Default,
            build: None,
            aliases: Aliases::default(),
            log: String::new(),
            #[cfg(feature = "toolkit")]
            compiler: None,
            #[cfg(feature = "toolkit")]
            compiled_by: None,
        };
        recipe.linker()
    }
}

impl Recipe {
    fn linker<'a>(self) -> Linker<'a> {
        Linker {
            inputs: Vec::new(),
            #[cfg(feature = "toolkit")]
            sources: Vec::new(),
            recipe: self,
        }
    }

    /// Loads PTX that is known to use its variables like this.
    pub fn load(&self, name: &str, ptx: &str, usages: &Usages) -> Result<Loaded> {
        self.clone().linker().ptx(ptx).named(name).run(false, &|_| usages.clone())
    }
}

impl<'a> Linker<'a> {
    fn add(mut self, contents: Contents<'a>, may_be_image: bool) -> Self {
        let name = format!("input {}", self.inputs.len() + 1);
        self.inputs.push(Input { name, contents, may_be_image });
        self
    }

    /// Adds PTX text.
    pub fn ptx(self, ptx: impl AsRef<[u8]> + 'a) -> Self {
        self.add(Contents::Bytes(Box::new(ptx)), false)
    }

    /// Adds a PTX file.
    pub fn ptx_file(mut self, path: impl AsRef<Path>) -> Self {
        self.inputs.push(Input::file(path.as_ref(), false));
        self
    }

    /// Adds a cubin, a fatbin, a host object or a static library such as `cudadevrt`.
    ///
    /// # Safety
    ///
    /// As for [`Context::load_image`].
    pub unsafe fn image(self, image: impl AsRef<[u8]> + 'a) -> Self {
        self.add(Contents::Bytes(Box::new(image)), true)
    }

    /// Adds a file of any kind that [`image`](Self::image) or [`ptx`](Self::ptx) takes.
    ///
    /// # Safety
    ///
    /// As for [`Context::load_image`].
    #[doc(alias = "cuLinkAddFile")]
    pub unsafe fn image_file(mut self, path: impl AsRef<Path>) -> Self {
        self.inputs.push(Input::file(path.as_ref(), true));
        self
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

    /// Puts each kernel's use of registers and memory into [`Report::log`](crate::Report::log).
    pub fn verbose(mut self, on: bool) -> Self {
        self.recipe.options.verbose = on;
        self
    }

    /// Links the inputs with the driver's linker, and loads the result, whose kernels have no checks. If a
    /// kernel launches kernels, the toolkit's `cudadevrt` is linked in too.
    ///
    /// # Errors
    ///
    /// Those of [`Context::load_ptx`] and [`Context::load_image`]. [`InvalidCode`] if a symbol has no
    /// definition or two, [`Io`] if a file cannot be read, and [`InvalidArgument`] if there is no
    /// input. [`NoToolkit`] if `cudadevrt` is needed and not installed.
    pub fn link(self) -> Result<Module> {
        self.module(true)
    }

    /// Like [`link`](Self::link), but one self-contained input is compiled as a whole program,
    /// which can give faster code.
    ///
    /// # Errors
    ///
    /// Those of [`link`](Self::link).
    pub fn load(self) -> Result<Module> {
        self.module(false)
    }

    fn module(mut self, link: bool) -> Result<Module> {
        self.complete(Form::Any)?;
        let usages =
            |units: &[Unit<'_>]| usages_in(units.iter().filter_map(|it| it.ptx.as_deref()));
        Ok(Module::new(&self.recipe.context, self.run(link, &usages)?))
    }

    /// Gives `visit` the name and the contents of each input, for a library.
    pub(crate) fn read_each(
        &mut self,
        mut visit: impl FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.complete(Form::Ptx)?;
        self.inputs.iter().try_for_each(|input| visit(&input.name, &input.read()?))
    }

    /// Sees to it that there are inputs, and that all are compiled.
    fn complete(&mut self, _form: Form) -> Result<()> {
        if self.inputs.is_empty() {
            return Err(Error::argument("the linker has no input", "add one with `ptx`"));
        }
        #[cfg(feature = "toolkit")]
        self.compile_sources(_form)?;
        Ok(())
    }
}

/// What a source is to be compiled to.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Ptx,
    Any,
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
