//! The error type.

use std::path::Path;
use std::{error, fmt, io};

/// The result of finding or compiling.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a program can act on.
///
/// ```
/// use cuvise_toolkit::{Compiler, ErrorKind, Program};
///
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?);
/// let error = compiler.compile(&Program::file("no/such/kernel.cu")).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Io);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No install has a tool that loads and can do the job.
    NoToolkit,
    /// The code does not compile or link.
    InvalidCode,
    /// An option or a name is wrong.
    InvalidArgument,
    /// A file could not be read or written.
    Io,
}

/// An error that gives its cause, the tool's log and the fix, in `Display` and `Debug` alike.
///
/// ```
/// use cuvise_toolkit::{Compiler, Toolkits};
///
/// # let empty_folder = tempfile::tempdir()?;
/// let nothing = Toolkits::at(&empty_folder);
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?).toolkits(nothing);
/// assert!(compiler.choice().unwrap_err().fix().contains("pip install"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    fix: String,
    log: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), fix: fix.into(), log: String::new() }
    }

    /// One install cannot do the job. Another may, so the fix is left to whoever tries them all.
    pub(crate) fn unsuitable(tool: &Path, why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NoToolkit, format!("{}: {why}", tool.display()), "")
    }

    pub(crate) fn io(verb: &str, path: &Path, error: &io::Error) -> Self {
        let cause = format!("cannot {verb} {}: {error}", path.display());
        Self::new(ErrorKind::Io, cause, "check the path and its permissions")
    }

    pub(crate) fn with_log(self, log: &str) -> Self {
        Self { log: log.trim().to_owned(), ..self }
    }

    pub(crate) fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Adds what lies behind the cause.
    pub(crate) fn because(self, reason: &str) -> Self {
        Self { cause: format!("{}: {reason}", self.cause), ..self }
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, without the log and the fix.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.fix
    }

    /// The compiler's or linker's log.
    pub fn log(&self) -> Option<&str> {
        Some(self.log.as_str()).filter(|log| !log.is_empty())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.log.lines().try_for_each(|line| write!(f, "\n  | {line}"))?;
        write!(f, "\n  fix: {}", self.fix)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Error {}
