//! What was done to load a module.

use std::fmt;

use crate::Error;
use crate::ptx::Change;

/// What made a module's machine code.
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
#[derive(Clone, Debug)]
pub struct Report {
    route: Route,
    inputs: Vec<InputReport>,
    log: String,
    retries: Vec<Error>,
}

/// What was done to one input.
#[derive(Clone, Debug)]
pub struct InputReport {
    pub(crate) name: String,
    pub(crate) changes: Vec<Change>,
}

impl Report {
    pub(crate) fn new(
        route: Route,
        inputs: Vec<InputReport>,
        log: String,
        retries: Vec<Error>,
    ) -> Self {
        Self { route, inputs, log, retries }
    }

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
