//! What was done to load a module.

use std::fmt;

use crate::Error;
use crate::ptx::Change;

/// What made a module's machine code.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// assert_eq!(context.load_ptx(ptx)?.report().route(), cuvise::Route::Driver);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The driver compiled PTX.
    Driver,
    /// The driver's compiler refused, and a toolkit's assembler or linker did not.
    Toolkit,
    /// The inputs held machine code already.
    Precompiled,
}

/// What was done to load a [`Module`](crate::Module). It displays as a few lines for a log.
///
/// ```
/// # let context = cuvise_sim::Machine::new("12.2", "sm_86")?.context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// // The driver is for CUDA 12.2, and the PTX is from CUDA 13.5.
/// let module = context.load_ptx(ptx)?;
/// assert_eq!(
///     module.report().to_string(),
///     "compiled by the driver\n  input 1: .version 9.5 -> 8.2"
/// );
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) route: Route,
    pub(crate) inputs: Vec<InputReport>,
    pub(crate) log: String,
    pub(crate) retries: Vec<Error>,
}

/// What was done to one input.
///
/// ```
/// # let context = cuvise_sim::Machine::new("12.2", "sm_86")?.context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let module = context.linker().ptx(ptx).named("saxpy.ptx").load()?;
/// let input = &module.report().inputs()[0];
/// assert_eq!(input.name(), "saxpy.ptx");
/// assert!(!input.changes().iter().any(|change| change.is_warning()));
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct InputReport {
    pub(crate) name: String,
    pub(crate) changes: Vec<Change>,
}

impl Report {
    #[cfg(feature = "tracing")]
    pub(crate) fn trace(&self) {
        if self.inputs.iter().flat_map(InputReport::changes).any(Change::is_warning) {
            tracing::warn!(target: "cuvise", "{self}");
        } else {
            tracing::debug!(target: "cuvise", "{self}");
        }
    }

    /// What made the machine code.
    pub fn route(&self) -> Route {
        self.route
    }

    /// The inputs, in the order given.
    pub fn inputs(&self) -> &[InputReport] {
        &self.inputs
    }

    /// The compiler's warnings and remarks.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Why each earlier attempt failed.
    pub fn retries(&self) -> &[Error] {
        &self.retries
    }
}

impl InputReport {
    /// Its name or path, or `input N`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What fitting changed in it.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.route {
            Route::Driver => f.write_str("compiled by the driver")?,
            Route::Toolkit => f.write_str("assembled by a toolkit")?,
            Route::Precompiled => f.write_str("loaded as machine code")?,
        }
        if !self.retries.is_empty() {
            write!(f, ", at attempt {}", self.retries.len() + 1)?;
        }
        for InputReport { name, changes } in &self.inputs {
            changes.iter().try_for_each(|change| write!(f, "\n  {name}: {change}"))?;
        }
        Ok(())
    }
}
