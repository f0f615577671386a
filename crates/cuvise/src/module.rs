//! Loaded code, and its variables.

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use crate::handle::Owned;
use crate::memory::allocation::{Allocation, Memory};
use crate::names::{self, Aliases};
use crate::order::Keepsake;
use crate::ptx::{Signature, Target};
use crate::sys::{CUevent_flags, CUmodule, CUresult};
use crate::{Buffer, Context, Error, Pod, Report, Result, Stream, event, process};

/// Code that is loaded in a context. Clones share it. It is unloaded when they and its kernels are
/// gone and queued work has finished, without blocking.
#[derive(Clone)]
#[doc(alias = "CUmodule")]
pub struct Module(Arc<ModuleCore>);

struct ModuleCore {
    raw: Arc<Owned<CUmodule>>,
    context: Context,
    symbols: Symbols,
    report: Report,
}

/// What the code says that it defines.
pub(crate) struct Symbols {
    pub signatures: Vec<Signature>,
    pub variables: Vec<String>,
    pub aliases: Aliases,
    /// What the source was compiled for, where that is known.
    pub target: Option<Target>,
    /// `None` unless a library cut the module out.
    pub cut: Option<CutSymbols>,
}

/// What sets a library's module apart from a whole one.
#[derive(Clone)]
pub(crate) struct CutSymbols {
    /// The variables that other modules of the library have a copy of.
    pub duplicated: Vec<String>,
}

impl Module {
    pub(crate) fn new(
        context: &Context,
        raw: Owned<CUmodule>,
        symbols: Symbols,
        report: Report,
    ) -> Self {
        Self(Arc::new(ModuleCore { raw: Arc::new(raw), context: context.clone(), symbols, report }))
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
    pub(crate) fn symbol<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.symbols.aliases.resolve(name)
    }

    pub(crate) fn unknown_kernel(&self, name: &str) -> Error {
        let Symbols { signatures, aliases, target, cut, .. } = &self.0.symbols;
        let known =
            signatures.iter().map(Signature::name).chain(aliases.expressions_in(signatures));
        let error = names::unknown("module", "kernel", name, known);
        match cut {
            Some(_) => error.with_fix("ask the library for it: this module was made for another"),
            None => names::with_target_hint(error, *target, self.context().device().arch()),
        }
    }

    fn unknown_variable(&self, name: &str) -> Error {
        let known = self.0.symbols.variables.iter().map(String::as_str);
        let error = names::unknown("module", "variable", name, known);
        if self.0.symbols.cut.is_none() {
            return error;
        }
        let fix = format!(
            "a library's module has only the variables that its kernels use, so take that of a \
             kernel that uses this one; or {}",
            error.fix()
        );
        error.with_fix(fix)
    }

    /// Refuses a write that only some of the kernels that use a variable would see.
    fn check_writable(&self, name: &str) -> Result<()> {
        let mut duplicated = self.0.symbols.cut.iter().flat_map(|cut| &cut.duplicated);
        if !duplicated.any(|variable| variable == self.symbol(name)) {
            return Ok(());
        }
        Err(Error::argument(
            format!("`{name}` is a literal, of which each module of the library has its own copy"),
            "declare it `.visible` in the PTX, or load the whole module with `load_ptx`",
        ))
    }

    /// A variable as a buffer that keeps the module loaded.
    fn variable<T>(&self, name: &str, stream: &Stream) -> Result<Buffer<T>> {
        if stream.context() != self.0.context {
            return Err(Error::wrong_context("the module"));
        }
        let unknown = || self.unknown_variable(name);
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
        let memory = Memory::Other(Arc::clone(&self.0.raw) as _);
        Buffer::new(bytes / size_of::<T>(), |bytes| {
            Ok(Arc::new(Allocation::new(context, address, bytes, memory)))
        })
    }
}

/// Kernels use a module's variables without saying so. Rather than have every launch pay to track
/// that, the rare access from the host is ordered against all streams of the context.
impl Stream {
    /// Sets a `__device__` or `__constant__` variable to `data`, which must be as long. The write
    /// comes after all work queued so far in the context, and before all later work.
    #[doc(alias = "cuModuleGetGlobal", alias = "cudaMemcpyToSymbol")]
    pub fn write_global<T: Pod>(&self, module: &Module, name: &str, data: &[T]) -> Result<()> {
        module.check_writable(name)?;
        let mut variable = module.variable::<T>(name, self)?;
        if variable.len() != data.len() {
            let (has, given) = (variable.len() * size_of::<T>(), size_of_val(data));
            let cause = format!("`{name}` has {has} bytes, and the data has {given}");
            return Err(Error::argument(cause, "match its element type and its length"));
        }
        let data = self.to_device(data)?;
        self.as_barrier(|| self.copy(&data, &mut variable))
    }

    /// Reads a `__device__` or `__constant__` variable, after all work queued so far in the context.
    #[doc(alias = "cudaMemcpyFromSymbol")]
    pub fn read_global<T: Pod>(&self, module: &Module, name: &str) -> Result<Vec<T>> {
        let variable = module.variable(name, self)?;
        // SAFETY: the copy fills it before it is read.
        let mut copy = unsafe { self.uninit(variable.len())? };
        self.as_barrier(|| self.copy(&variable, &mut copy))?;
        self.to_host(&copy)
    }

    /// `work` runs under a lock, so it must only queue.
    fn as_barrier(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let context = self.context();
        // Declared before the lock, as dropping the last handle to a stream waits for it.
        let mut others;
        let mut written = context.0.globals_written.lock();
        others = context.streams()?;
        others.retain(|other| !Arc::ptr_eq(&other.0, &self.0));
        others.iter().try_for_each(|other| self.wait(&other.event()?))?;
        let result = work();
        let event = match written.take() {
            Some(event) => event,
            None => event::create(&context.0.raw, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?,
        };
        let event = written.insert(event);
        self.record_raw(event)?;
        others.iter().try_for_each(|other| other.wait_raw(event))?;
        result
    }
}

impl Drop for ModuleCore {
    fn drop(&mut self) {
        // Launches do not record their module, so any unfinished work might be using this one.
        let (context, keepsake): (_, Keepsake) = (self.context.clone(), Arc::clone(&self.raw) as _);
        process::clean_up(move || {
            let lanes = context.0.lanes.lock().clone();
            for lane in lanes {
                let last = lane.state.lock().last;
                lane.keep_until(last, &keepsake);
            }
        });
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> = self.signatures().iter().map(Signature::name).collect();
        f.debug_struct("Module").field("kernels", &kernels).finish_non_exhaustive()
    }
}
