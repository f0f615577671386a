//! What was done to load a module, or why nothing worked.

use std::fmt;

use super::input::Piece;
use super::jit::RawModule;
use super::plan::{Attempt, Compiler};
use crate::ptx::Change;
use crate::{Context, CudaVersion, Error, Module};

/// What made a module's machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The driver compiled PTX.
    Driver,
    /// A toolkit of this release compiled it.
    Toolkit(CudaVersion),
    /// The inputs held machine code already.
    Precompiled,
}

/// What was done to load a [`Module`]. It displays as a few lines for a log.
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
    name: String,
    changes: Vec<Change>,
}

impl Report {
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
            Route::Toolkit(release) => write!(f, "compiled by the CUDA {release} toolkit")?,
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

/// The module that a successful attempt gave.
pub(super) fn assemble(
    context: &Context,
    raw: RawModule,
    pieces: &[Piece<'_>],
    attempt: Attempt,
    log: String,
    failures: &[(Attempt, Error)],
) -> Module {
    let route = match attempt.compiler {
        Compiler::Toolkit { release, .. } => Route::Toolkit(release),
        Compiler::Driver { .. } if pieces.iter().any(Piece::is_ptx) => Route::Driver,
        Compiler::Driver { .. } => Route::Precompiled,
    };
    let inputs = pieces
        .iter()
        .map(|piece| InputReport { name: piece.name.to_owned(), changes: piece.changes.clone() });
    let retries = failures.iter().map(|failure| failure.1.clone()).collect();
    let report = Report { route, inputs: inputs.collect(), log, retries };
    let signatures = pieces.iter().flat_map(|piece| &piece.signatures).cloned().collect();
    let variables = pieces.iter().flat_map(|piece| &piece.variables).cloned().collect();
    Module::new(context, raw, signatures, variables, report)
}

/// The driver's last word, with a line for each toolkit that failed after it.
pub(super) fn summarize(mut failures: Vec<(Attempt, Error)>) -> Error {
    let by_driver = failures
        .iter()
        .filter(|failure| matches!(failure.0.compiler, Compiler::Driver { .. }))
        .count();
    let toolkits = failures.split_off(by_driver);
    let last = failures.pop().map_or_else(
        || Error::argument("there was nothing to try", "add an input"),
        |failure| failure.1,
    );
    toolkits.iter().fold(last, |summary, (attempt, error)| match attempt.compiler {
        Compiler::Toolkit { release, .. } => {
            let text = error.log().map_or_else(|| error.to_string(), str::to_owned);
            summary.noting(format!(
                "the CUDA {release} toolkit failed too: {}",
                text.lines().next().unwrap_or_default()
            ))
        }
        Compiler::Driver { .. } => summary,
    })
}

#[cfg(feature = "tracing")]
pub(super) fn trace(result: &crate::Result<Module>) {
    let Ok(report) = result.as_ref().map(Module::report) else { return };
    if report.inputs.iter().flat_map(InputReport::changes).any(Change::is_warning) {
        tracing::warn!(target: "cuvise", "{report}");
    } else {
        tracing::debug!(target: "cuvise", "{report}");
    }
}
