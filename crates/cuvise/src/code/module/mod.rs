//! Loaded code, with its functions and variables. It knows nothing of how it was loaded.

pub(crate) mod function;
pub(crate) mod names;
pub(crate) mod report;
pub(crate) mod variables;

use std::collections::HashMap;
use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

use self::function::Function;
use self::names::Aliases;
use self::variables::{Usages, Variables};
use crate::driver::handle::Owned;
use crate::driver::process;
use crate::driver::release::{Deferred, DropPolicy};
use crate::memory::Region;
use crate::order::Retained;
use crate::ptx::Signature;
use crate::ptx::internal::check::{OWN_VARIABLES, TWIN_SUFFIX};
use crate::sys::{CUfunction, CUmodule, CUresult};
use crate::{Context, Error, Report, Result};

/// Code that is loaded in a context. Clones share it. It is unloaded when they and its kernels are
/// gone and queued work has finished, without blocking.
///
/// [`Context::load_ptx`] and the [`Linker`](crate::Linker) make one, and a
/// [`Library`](crate::Library) makes one for each kernel that it is asked for.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let module = context.load_ptx(ptx)?;
/// assert_eq!(module.signatures()[0].name(), "saxpy");
/// let saxpy = module.kernel("saxpy")?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUmodule")]
pub struct Module(Arc<ModuleCore>);

struct ModuleCore {
    raw: Arc<Deferred<Owned<CUmodule>>>,
    symbols: Symbols,
    /// Where each kernel is in `symbols.signatures`.
    signature_index: HashMap<String, usize>,
    /// The checked kernels that stand beside their originals.
    twins: Vec<Signature>,
    /// The kernels that have been asked for, by mangled name.
    functions: RwLock<HashMap<String, Function>>,
    variables: Variables,
    report: Report,
    context: Context,
}

/// Code that the driver has just taken, and all that is known of it.
pub(crate) struct Loaded {
    pub raw: Owned<CUmodule>,
    pub symbols: Symbols,
    pub usages: Usages,
    pub report: Report,
}

/// What the code defines.
#[derive(Default)]
pub(crate) struct Symbols {
    pub signatures: Vec<Signature>,
    pub variables: Vec<String>,
    pub aliases: Aliases,
    /// The variables that other modules have a copy of.
    pub duplicated: Vec<String>,
    /// What else to try, if a kernel or a variable is not found.
    pub kernel_hint: Option<String>,
    pub variable_hint: Option<String>,
}

/// One variable of a module.
pub(crate) struct Variable<'m> {
    pub address: u64,
    pub bytes: usize,
    /// What stands for it in the order of work.
    pub stand_in: Region<'m>,
}

impl Module {
    pub(crate) fn new(
        context: &Context,
        Loaded { raw, mut symbols, usages, report }: Loaded,
    ) -> Self {
        symbols.variables.retain(|name| !name.starts_with(OWN_VARIABLES));
        let is_twin = |it: &mut Signature| it.name().ends_with(TWIN_SUFFIX);
        let twins: Vec<_> = symbols.signatures.extract_if(.., is_twin).collect();
        symbols.aliases.add_respelled(&symbols.variables);
        let names = symbols.signatures.iter().map(|signature| signature.name().to_owned());
        // In reverse, so that the first of two with one name stays.
        let signature_index = names.enumerate().rev().map(|(index, name)| (name, index)).collect();
        Self(Arc::new(ModuleCore {
            raw: Arc::new(raw.deferred(DropPolicy::Slow)),
            symbols,
            signature_index,
            twins,
            functions: RwLock::default(),
            variables: Variables::new(context, usages),
            report,
            context: context.clone(),
        }))
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// What was done to load it.
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// The kernels that came from PTX and cubins.
    pub fn signatures(&self) -> &[Signature] {
        &self.0.symbols.signatures
    }

    /// The driver's handle, valid while `self` is.
    pub fn as_raw(&self) -> CUmodule {
        self.0.raw.get()
    }

    /// The mangled name if `name` is a name expression, or else `name`.
    fn symbol<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.symbols.aliases.resolve(name)
    }

    pub(crate) fn function(&self, name: &str) -> Result<Function> {
        process::check()?;
        let context = &self.0.raw.context;
        let symbol = self.symbol(name);
        if let Some(function) = self.0.functions.read().get(symbol) {
            return Ok(function.clone());
        }
        let signature = self.0.signature_index.get(symbol).map(|&index| &self.signatures()[index]);
        let signature =
            signature.or_else(|| self.0.twins.iter().find(|twin| twin.name() == symbol));
        let variables = self.0.variables.of(symbol);
        let function = Function::new(context, self.look_up(name)?, signature, variables)?;
        self.0.functions.write().insert(symbol.to_owned(), function.clone());
        Ok(function)
    }

    fn look_up(&self, name: &str) -> Result<CUfunction> {
        let symbol = CString::new(self.symbol(name)).map_err(|_| self.unknown_kernel(name))?;
        // With lazy loading, this is where the kernel takes its memory.
        let found = self.0.context.trimming(|| {
            // SAFETY: the module is alive, and the name is a C string.
            self.0.raw.context.with(|api| unsafe {
                fetch!(api, cuModuleGetFunction(self.as_raw(), symbol.as_ptr()))
            })
        });
        let not_found = CUresult::CUDA_ERROR_NOT_FOUND;
        match found {
            Err(error) if error.is(not_found) => {
                Err(self.unknown_kernel(name).with_call("cuModuleGetFunction").with_code(not_found))
            }
            found => found.map_err(Error::if_during_recording),
        }
    }

    fn unknown_kernel(&self, name: &str) -> Error {
        let Symbols { signatures, aliases, kernel_hint, .. } = &self.0.symbols;
        let known =
            signatures.iter().map(Signature::name).chain(aliases.expressions_in(signatures));
        names::unknown("module", "kernel", name, known, kernel_hint.as_deref())
    }

    fn unknown_variable(&self, name: &str) -> Error {
        let Symbols { variables, variable_hint, .. } = &self.0.symbols;
        let known = variables.iter().map(String::as_str);
        names::unknown("module", "variable", name, known, variable_hint.as_deref())
    }

    /// Refuses a write that only some of the kernels that use a variable would see.
    pub(crate) fn check_writable(&self, name: &str) -> Result<()> {
        if !self.0.symbols.duplicated.iter().any(|variable| variable == self.symbol(name)) {
            return Ok(());
        }
        Err(Error::argument(
            format!("`{name}` is a literal, of which each module of the library has its own copy"),
            "declare it `.visible` in the PTX, or load the whole module with `load_ptx`",
        ))
    }

    /// The variable `name`, which must hold a whole number of `T`.
    pub(crate) fn variable<T>(&self, name: &str, user: &Context) -> Result<Variable<'_>> {
        if *user != self.0.context {
            return Err(Error::wrong_context("the module"));
        }
        let unknown = || self.unknown_variable(name);
        // The checks rely on these staying as they are.
        if self.symbol(name).starts_with(OWN_VARIABLES) {
            return Err(unknown());
        }
        let context = &self.0.raw.context;
        let symbol = CString::new(self.symbol(name)).map_err(|_| unknown())?;
        let mut bytes = 0;
        // SAFETY: the module is alive, and the name is a C string.
        let address = match context.with(|api| unsafe {
            fetch!(api, cuModuleGetGlobal_v2(&mut bytes, self.as_raw(), symbol.as_ptr()))
        }) {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_FOUND) => {
                return Err(unknown().with_call("cuModuleGetGlobal_v2"));
            }
            address => address?,
        };
        if bytes.checked_rem(size_of::<T>()) != Some(0) {
            let cause = format!(
                "`{name}` has {bytes} bytes, which is not a whole number of `{}`",
                std::any::type_name::<T>()
            );
            return Err(Error::argument(
                cause,
                "use the element type that the variable is declared with",
            ));
        }
        Ok(Variable { address, bytes, stand_in: self.0.variables.get(self.symbol(name)) })
    }
}

impl Drop for ModuleCore {
    fn drop(&mut self) {
        // Launches do not record their module, so any unfinished work might be using this one.
        let context = self.context.clone();
        let module: Retained = Arc::clone(&self.raw) as _;
        self.context.0.raw.releaser.run(DropPolicy::Quick, move || {
            context.0.timelines.retain_for_all(&module, &context.0.raw.releaser);
        });
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> = self.signatures().iter().map(Signature::name).collect();
        f.debug_struct("Module").field("kernels", &kernels).finish_non_exhaustive()
    }
}
