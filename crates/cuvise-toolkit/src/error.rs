//! The error type.

use std::path::{Path, PathBuf};
use std::sync::Arc;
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
/// assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>());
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

/// What is known about a failure. The next step is decided on these, and never on an error's prose.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Symptom {
    MissingHeader {
        name: String,
        includer: PathBuf,
    },
    /// The missing header may be one of CUDA's, as no install has them all.
    IncompleteInstall,
    UndefinedName(String),
    /// Namespace `std` lacks a name, which our headers may have only from libcu++.
    MissingStandardName,
    HostCode,
    /// The source launches a kernel, and is not compiled to be linked.
    KernelLaunch,
    /// The link needs cudadevrt.
    DeviceRuntime,
    /// The name of an option that the tool does not have.
    UnknownOption(String),
    /// NVRTC cannot write the list of the files that it reads.
    ListingRefused,
    /// The assembler refused the code.
    Assembler,
    /// It met one of the instructions that came with the first target for one GPU alone.
    ExactInstruction,
    /// The install is too old for a target.
    NoTarget,
    /// The log is Cargo's. It is shown as it is, so that editors find the places in it.
    FromCargo,
}

/// An error that gives its cause, the tool's log and the fix, in `Display` and `Debug` alike. An
/// error that led to it, such as an [`io::Error`], is its [`source`](error::Error::source).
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
    pub(crate) symptoms: Vec<Symptom>,
    source: Option<Arc<dyn error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        let cause = cause.into();
        let fix = fix.into();
        Self { kind, cause, fix, log: String::new(), symptoms: Vec::new(), source: None }
    }

    pub(crate) fn invalid_code(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidCode, cause, fix)
    }

    pub(crate) fn invalid_argument(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause, fix)
    }

    /// One install cannot do the job. Another may, so the fix is left to whoever tries them all.
    pub(crate) fn unsuitable(tool: &Path, why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NoToolkit, format!("{}: {why}", tool.display()), "")
    }

    /// A file of one install cannot be read or run.
    pub(crate) fn unusable(tool: &Path, error: io::Error) -> Self {
        Self::unsuitable(tool, &error).with_source(error)
    }

    pub(crate) fn io(verb: &str, path: &Path, error: io::Error) -> Self {
        let cause = format!("cannot {verb} {}: {error}", path.display());
        Self::new(ErrorKind::Io, cause, "check the path and its permissions").with_source(error)
    }

    pub(crate) fn with_source(self, source: impl error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub(crate) fn with_symptom(mut self, symptom: Symptom) -> Self {
        self.symptoms.push(symptom);
        self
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

    pub(crate) fn has(&self, symptom: &Symptom) -> bool {
        self.symptoms.contains(symptom)
    }

    /// The header that the compiler could not find, and the file that includes it.
    pub(crate) fn missing_header(&self) -> Option<(&str, &Path)> {
        self.symptoms.iter().find_map(|symptom| match symptom {
            Symptom::MissingHeader { name, includer } => Some((name.as_str(), includer.as_path())),
            _ => None,
        })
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
        let margin = if self.has(&Symptom::FromCargo) { "" } else { "  | " };
        self.log.lines().try_for_each(|line| write!(f, "\n{margin}{line}"))?;
        write!(f, "\n  fix: {}", self.fix)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
