//! Code whose kernels are compiled one by one, when they are asked for. It is built on the rest of `code`.
//!
//! The text itself is linked, cut and checked by `cuvise-ptx`. This decides what is loaded together, and when.

mod built;
mod catalog;
mod family;

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, thread};

use parking_lot::RwLock;

use self::built::Built;
pub use self::catalog::Catalog;
use super::linker::Recipe;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::process;
use crate::ptx::Signature;
use crate::{Arch, CheckedKernel, Context, Kernel, Linker, Result};

/// PTX of many kernels, of which only those that are asked for get compiled.
///
/// Asking for a kernel cuts out that kernel, the functions that it can reach and their variables,
/// then fits and loads only that. So a program starts sooner than with [`Context::load_ptx`], and a
/// kernel that this driver or GPU cannot run stops no other.
///
/// ```
/// # let context = cuvise_sim::Machine::new("12.2", "sm_86")?.context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let library = context.library(ptx)?; // compiles nothing
/// assert_eq!(library.signatures()[0].name(), "saxpy");
/// let saxpy = library.checked("saxpy")?; // compiles this one
/// # Ok::<(), cuvise::Error>(())
/// ```
///
/// Kernels that share a variable, or that use function pointers, are loaded together as one
/// [`Module`](crate::Module). They and the host therefore see one copy, whichever kernel is asked for first.
/// [`Kernel::module`] gives that module, which has only the variables that its kernels use. Data
/// that nothing can change, such as the strings of an `assert`, ties no kernels together.
///
/// Clones share a library, and it works on any thread. It keeps what it has loaded for as long as
/// it lives, and a kernel keeps its own module after that.
#[derive(Clone)]
#[doc(alias = "CUlibrary")]
pub struct Library(Arc<LibraryCore>);

struct LibraryCore {
    catalog: Catalog<Built>,
    recipe: Recipe,
    /// By the name that each was asked for by.
    ready: RwLock<HashMap<String, Kernel>>,
    checked: RwLock<HashMap<String, CheckedKernel>>,
}

/// # Loading kernels one by one
impl Context {
    /// Indexes PTX as a [`Library`], and compiles nothing yet. [`Linker::library`] has options.
    ///
    /// It also takes [several builds](crate::ptx::join_builds) of one source, and the PTX inside a
    /// fatbin, an object or a shared library. All kernels of a source then come from
    /// [one build](Linker::build_for).
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let library = context.library(ptx)?; // or `include_str!("saxpy.ptx")`
    /// let saxpy = library.checked("saxpy")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidCode`] if the input is not PTX or is damaged, and [`IncompatibleCode`] if it is an
    /// image with no PTX in it.
    #[doc(alias = "cuLibraryLoadData")]
    pub fn library(&self, ptx: impl AsRef<[u8]>) -> Result<Library> {
        self.linker().ptx(ptx).library()
    }
}

impl Linker<'_> {
    /// Has a [`library`](Self::library) take the build for `arch` of each source that has one.
    ///
    /// All kernels of a source come from one build, since two may lay data out differently. By default
    /// that is the best for this GPU, unless more of the kernels fit the driver in another. A kernel that
    /// fails there is an error, which names the other builds.
    ///
    /// ```
    /// use cuvise::Arch;
    ///
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let library = context.linker().ptx(ptx).build_for(Arch::new(75)).library()?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    pub fn build_for(mut self, arch: Arch) -> Self {
        self.recipe.build = Some(arch);
        self
    }

    /// Makes a [`Library`] of the inputs, whose kernels are compiled with these options when they
    /// are asked for.
    ///
    /// A kernel may use the functions and variables of any input, as with [`link`](Self::link). One that
    /// uses a name with two definitions fails, and stops no other. Where several inputs have a kernel of one
    /// name, the first is taken.
    ///
    /// Only PTX is used: that of a source or a compiler's output, and that inside a fatbin, an object or a
    /// library, which [`ptx`](Self::ptx) therefore takes here too.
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
    /// As for [`Context::library`], and [`Io`] if a file cannot be read.
    /// [`InvalidArgument`] if no input has the build that was
    /// [asked for](Self::build_for).
    pub fn library(mut self) -> Result<Library> {
        let device = self.recipe.context.device();
        let catalog = Catalog::new(device.driver().version(), device.arch(), self.recipe.policy);
        let mut catalog = catalog.wanting(self.recipe.build);
        self.read_each(|name, bytes| catalog.add(name, bytes))?;
        catalog.check_wanted()?;
        catalog.link()?;
        Ok(Library::new(catalog, self.recipe))
    }
}

impl Library {
    fn new(catalog: Catalog<Built>, recipe: Recipe) -> Self {
        Self(Arc::new(LibraryCore {
            catalog,
            recipe,
            ready: RwLock::default(),
            checked: RwLock::default(),
        }))
    }

    /// Every kernel that any of its builds has, whether or not it would load here.
    #[doc(alias = "cuLibraryEnumerateKernels")]
    pub fn signatures(&self) -> &[Signature] {
        self.0.catalog.signatures()
    }

    /// The kernel of this name with no checks, compiled now unless it was asked for before. A C++
    /// kernel that is not `extern "C"` goes by its mangled name, or by the name expression that it was compiled
    /// with.
    ///
    /// A kernel is compiled once however many threads ask, and other kernels do not wait for it.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let ptx = cuvise_sim::SAXPY;
    /// let saxpy = context.library(ptx)?.kernel("saxpy")?;
    /// assert_eq!(saxpy.name(), "saxpy");
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NotFound`], with the nearest names, if there is no such kernel. [`IncompatibleCode`] if it
    /// needs a newer driver or another GPU, and [`InvalidCode`] if it does not compile. Line numbers
    /// are those of the whole file.
    #[doc(alias = "cuLibraryGetKernel")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        process::check()?;
        let LibraryCore { catalog, recipe, ready, .. } = &*self.0;
        if let Some(kernel) = ready.read().get(name) {
            return Ok(kernel.clone());
        }
        let loaded = catalog.module(self.symbol(name)?, |cut| Built::unchecked(recipe, cut))?;
        let kernel = loaded.module.kernel(name)?;
        Ok(ready.write().entry(name.to_owned()).or_insert(kernel).clone())
    }

    /// Like [`kernel`](Self::kernel), for the safe [`Stream::run`]. The PTX may come from any compiler.
    ///
    /// It compiles the variant that right launches are likely to take, which is usually the kernel as it
    /// was written. A launch that needs another compiles that, unless it was
    /// [prepared](CheckedKernel::prepare).
    ///
    /// ```
    /// # let library = cuvise_sim::Machine::default().context()?.library(cuvise_sim::SAXPY)?;
    /// let saxpy = library.checked("saxpy")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `kernel`. [`Unsupported`], with the line and the reason, if the kernel uses what
    /// cannot be checked, such as `malloc`, textures or a tensor map that it makes itself.
    ///
    /// [`Stream::run`]: crate::Stream::run
    pub fn checked(&self, name: &str) -> Result<CheckedKernel> {
        process::check()?;
        let LibraryCore { catalog, recipe, checked, .. } = &*self.0;
        if let Some(kernel) = checked.read().get(name) {
            return Ok(kernel.clone());
        }
        let symbol = self.symbol(name)?;
        let loaded = catalog.checked_module(symbol, |cut| Built::checked(recipe, cut))?;
        let home = &catalog.sources()[catalog.home_of(symbol)?];
        let kernel = loaded.checked_kernel(recipe, home, symbol, name);
        let kernel = kernel.map_err(|error| catalog.explain(symbol, error))?;
        Ok(checked.write().entry(name.to_owned()).or_insert(kernel).clone())
    }

    /// What the PTX calls the kernel that is asked for as `name`.
    fn symbol<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        let LibraryCore { catalog, recipe, .. } = &*self.0;
        let symbol = recipe.aliases.resolve(name);
        if !catalog.has(symbol) {
            return Err(catalog.unknown(name, recipe.aliases.expressions_in(catalog.signatures())));
        }
        Ok(symbol)
    }

    /// Compiles these kernels on as many threads as there are cores, so that
    /// [`kernel`](Self::kernel) then has them at once.
    ///
    /// ```
    /// # let library = cuvise_sim::Machine::default().context()?.library(cuvise_sim::SAXPY)?;
    /// library.prepare(["saxpy"])?;
    /// library.prepare(library.signatures().iter().map(|kernel| kernel.name()))?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// That of the first name that fails. All the others are prepared even so.
    pub fn prepare(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        on_all_cores(names, |name| self.kernel(name).map(drop))
    }

    /// The same for [`checked`](Self::checked), with [every variant](CheckedKernel::prepare) of each.
    ///
    /// ```
    /// # let library = cuvise_sim::Machine::default().context()?.library(cuvise_sim::SAXPY)?;
    /// library.prepare_checked(["saxpy"])?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// That of the first name that fails. All the others are prepared even so.
    pub fn prepare_checked(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        on_all_cores(names, |name| self.checked(name)?.prepare())
    }
}

/// `prepare` must remember what it has done, and what was refused.
fn on_all_cores(
    names: impl IntoIterator<Item = impl AsRef<str>>,
    prepare: impl Fn(&str) -> Result<()> + Sync,
) -> Result<()> {
    process::check()?;
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(name) = names.get(next.fetch_add(1, Ordering::Relaxed)) {
            // A refusal is reported below.
            let _ = prepare(name);
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(names.len());
    thread::scope(|scope| {
        for _ in 1..threads {
            // If a thread cannot start, the others do its share.
            let _ = thread::Builder::new().name("cuvise-prepare".into()).spawn_scoped(scope, work);
        }
        work();
    });
    names.iter().try_for_each(|name| prepare(name))
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("kernels", &self.signatures().len()).finish_non_exhaustive()
    }
}
