//! The error type.

use std::any::Any;
use std::num::TryFromIntError;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::{error, fmt};

use cuvise_image::ImageError;

use crate::ptx::{Refusal, RefusalKind};
use crate::sys::CUresult;

/// The result of a cuvise call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a program can act on.
///
/// ```
/// use cuvise::ErrorKind;
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let buffer = match stream.zeroed::<u8>(1 << 40) {
///     Err(error) if error.kind() == ErrorKind::OutOfMemory => stream.zeroed(1 << 10)?,
///     result => result?,
/// };
/// assert_eq!(buffer.len(), 1 << 10);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No driver library was found, or it could not be loaded.
    NoDriver,
    /// The library is the toolkit's link-time stub.
    StubDriver,
    /// The driver library does not match the kernel module or the GPU.
    DriverMismatch,
    /// There is no such GPU, or it cannot be used now.
    NoDevice,
    /// The driver is too old to have a function.
    MissingFunction,
    /// The driver, the GPU or the system lacks a feature.
    Unsupported,
    /// Memory ran out, even after caches were emptied.
    OutOfMemory,
    /// The code is damaged, or does not compile or link.
    InvalidCode,
    /// The code needs a newer driver or another GPU, or the policy forbids fitting it.
    IncompatibleCode,
    /// No CUDA toolkit has a compiler that suits the driver and the GPU.
    NoToolkit,
    /// The module has no kernel or variable of that name.
    NotFound,
    /// An argument is wrong: a length, a launch shape, a kernel's argument list.
    InvalidArgument,
    /// A buffer, kernel or graph belongs to another context, device or driver.
    WrongContext,
    /// The call is not allowed here: in a forked child, a stream callback or a graph's recording.
    InvalidState,
    /// Work on the GPU faulted. The process must restart to use the GPU again.
    Fault,
    /// A file could not be read or written.
    Io,
    /// Any other error from the driver.
    Other,
    /// A check in a kernel failed, or its `assert`. The context lives on, and what comes from that launch
    /// is [poisoned](crate::Buffer::clear_poison).
    Violation,
}

/// An error that gives its cause and its fix, in `Display` and `Debug` alike.
///
/// Print it for people, or return it from `main`. A program decides by its [`kind`](Self::kind). Where it
/// comes from another error, such as an I/O error, a [`Refusal`] or the toolkit's, that is its
/// [`source`](error::Error::source). The message is complete without it.
///
/// ```
/// use cuvise::ErrorKind;
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let ptx = cuvise_sim::SAXPY;
/// let error = context.library(ptx)?.checked("saxby").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
///
/// let message = error.to_string();
/// assert!(message.starts_with("the library has no kernel `saxby`"));
/// assert!(message.contains("fix: use one that it has; the nearest are `saxpy`"));
/// # Ok::<(), cuvise::Error>(())
/// ```
///
/// # General errors
///
/// Any function that calls the driver can fail in these ways, besides those that it lists.
///
/// | Kind | When |
/// |---|---|
/// | [`Fault`](ErrorKind::Fault) | Earlier work on the GPU has faulted. From then on, every call fails |
/// | [`InvalidState`](ErrorKind::InvalidState) | The call is made in a forked child or a stream callback, or another library has reset the context |
/// | [`MissingFunction`](ErrorKind::MissingFunction) | The driver is too old to have a function that the call needs |
/// | [`OutOfMemory`](ErrorKind::OutOfMemory) | The driver has no memory for an object of its own |
/// | [`Other`](ErrorKind::Other) | The driver gives a code that fits no other kind |
///
/// Work on a buffer also fails with `InvalidState` while another library has
/// [borrowed](crate::Stream::external) that buffer on another stream.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// What could not be done, then ever more specific causes.
    lines: Vec<String>,
    fix: String,
    call: Option<&'static str>,
    code: Option<CUresult>,
    log: String,
    refusal: Option<Refusal>,
    /// An error is only ever read, so a panic cannot leave it broken.
    source: Option<Arc<AssertUnwindSafe<Box<dyn error::Error + Send + Sync>>>>,
    value: Option<Arc<GivenBack>>,
}

/// What a call took by value, until somebody takes it back.
type GivenBack = Mutex<Option<Box<dyn Any + Send>>>;

impl Error {
    /// Makes an error of your own, for a library that is built on cuvise. `cause` says what went
    /// wrong and `fix` what to do about it, each with no capital and no full stop.
    ///
    /// ```
    /// use cuvise::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::InvalidArgument, "the matrix is not square", "pad it");
    /// assert_eq!(error.to_string(), "the matrix is not square\n  fix: pad it");
    /// ```
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            lines: vec![cause.into()],
            fix: fix.into(),
            call: None,
            code: None,
            log: String::new(),
            refusal: None,
            source: None,
            value: None,
        }))
    }

    #[cold]
    pub(crate) fn argument(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause, fix)
    }

    #[cold]
    pub(crate) fn wrong_context(what: &str) -> Self {
        let cause = format!("{what} belongs to another context, device or driver than the stream");
        Self::new(ErrorKind::WrongContext, cause, "use a stream of the context that made it")
    }

    #[cold]
    pub(crate) fn unrecordable(what: &str) -> Self {
        let cause = format!("{what} cannot be recorded: inside `record` nothing runs yet");
        let fix =
            "do it outside the closure; to read a result, return its buffer and replay the graph";
        Self::new(ErrorKind::InvalidState, cause, fix)
    }

    #[cold]
    pub(crate) fn damaged(error: ImageError) -> Self {
        Self::new(ErrorKind::InvalidCode, error.to_string(), "copy or build it again")
            .caused_by(error)
    }

    /// Explains an error from loading code, if its cause is that a graph is being recorded.
    pub(crate) fn if_during_recording(self) -> Self {
        if !self.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
            return self;
        }
        self.because("before CUDA 12.3, a driver may refuse to load code while a graph is recorded")
            .with_fix(
                "get the kernel before `record`, or run the closure once on an ordinary stream, \
                 which loads all that it needs",
            )
    }

    /// Puts a line about what was being done in front.
    pub(crate) fn during(mut self, action: impl Into<String>) -> Self {
        self.0.lines.insert(0, action.into());
        self
    }

    /// Adds a more specific cause.
    pub(crate) fn because(mut self, cause: impl Into<String>) -> Self {
        self.0.lines.push(cause.into());
        self
    }

    /// Keeps the error that this one puts into words, as its `source`.
    pub(crate) fn caused_by(mut self, source: impl error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
    }

    pub(crate) fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.0.fix = fix.into();
        self
    }

    pub(crate) fn with_call(mut self, call: &'static str) -> Self {
        self.0.call = Some(call);
        self
    }

    pub(crate) fn with_code(mut self, code: CUresult) -> Self {
        self.0.code = Some(code);
        self
    }

    pub(crate) fn with_log(mut self, log: &str) -> Self {
        log.trim().clone_into(&mut self.0.log);
        self
    }

    /// Explains the driver's refusal by our own, keeping the call, the code and the log.
    pub(crate) fn explained_by(mut self, refusal: &Refusal) -> Self {
        let ours = Self::from(refusal.clone()).0;
        self.0.lines.splice(..0, ours.lines);
        self.0.kind = ours.kind;
        self.0.fix = ours.fix;
        self.0.refusal = ours.refusal;
        self
    }

    /// Adds the failure of what was tried next.
    #[cfg(feature = "toolkit")]
    pub(crate) fn followed_by(mut self, what: &str, next: &Self) -> Self {
        self.0.lines.push(format!("{what}: {}", next.0.lines.join("; ")));
        let log = format!("{}\n{}", self.0.log, next.0.log);
        self.with_log(&log).caused_by(next.clone())
    }

    pub(crate) fn giving_back(mut self, value: impl Send + 'static) -> Self {
        self.0.value = Some(Arc::new(Mutex::new(Some(Box::new(value)))));
        self
    }

    /// Takes back what the call that failed was given by value, such as the buffer of a refused
    /// [`cast`](crate::Buffer::cast). The error and its clones keep that alive until then.
    ///
    /// It gives `None` if there is no such value, if that is no `T`, or if it has been taken.
    ///
    /// ```
    /// use cuvise::Buffer;
    ///
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let error = stream.to_device(&[1u8, 2, 3])?.cast::<f32>().unwrap_err();
    /// let bytes: Buffer<u8> = error.take_back().unwrap();
    /// assert_eq!(stream.to_host(&bytes)?, [1, 2, 3]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    pub fn take_back<T: 'static>(&self) -> Option<T> {
        let value = self.0.value.as_ref()?.lock().ok()?.take_if(|value| value.is::<T>())?;
        value.downcast().ok().map(|value| *value)
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver function that failed or is missing, by its exported name.
    pub fn call(&self) -> Option<&'static str> {
        self.0.call
    }

    /// The driver's result code, if the driver gave one. [`sys::CUresult`](crate::sys::CUresult) has
    /// their names.
    #[doc(alias = "CUresult")]
    pub fn code(&self) -> Option<u32> {
        self.0.code.map(|code| code.0)
    }

    /// What went wrong: the message without its fix.
    pub fn cause(&self) -> String {
        let log = self.0.log.lines().flat_map(|line| ["\n  | ", line]);
        self.0.lines.join("\n  ") + &String::from_iter(log)
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }

    /// The compiler's or linker's log.
    pub fn log(&self) -> Option<&str> {
        Some(self.0.log.as_str()).filter(|log| !log.is_empty())
    }

    /// Why the PTX could not be fitted or checked, with the line and the construct.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.0.refusal.as_ref()
    }

    /// Whether the same code would meet the same error again.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::InvalidCode | ErrorKind::IncompatibleCode | ErrorKind::Unsupported
        )
    }

    pub(crate) fn is(&self, code: CUresult) -> bool {
        self.0.code == Some(code)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.kind() {
            RefusalKind::NotPtx | RefusalKind::Malformed => ErrorKind::InvalidCode,
            RefusalKind::Uncheckable => ErrorKind::Unsupported,
            _ => ErrorKind::IncompatibleCode,
        };
        let mut error = Self::new(kind, refusal.cause(), refusal.fix());
        error.0.lines.extend(crate::ptx::internal::culprits(&refusal));
        error.0.refusal = Some(refusal);
        error
    }
}

/// So that `?` takes a length to the `u32` of a kernel's parameter, where `as` would cut it short.
///
/// ```
/// fn narrow(len: usize) -> cuvise::Result<u32> {
///     Ok(len.try_into()?)
/// }
///
/// assert_eq!(narrow(7)?, 7);
/// assert_eq!(narrow(1 << 32).unwrap_err().kind(), cuvise::ErrorKind::InvalidArgument);
/// # Ok::<(), cuvise::Error>(())
/// ```
impl From<TryFromIntError> for Error {
    fn from(error: TryFromIntError) -> Self {
        let fix = "split the work, or give the kernel a wider parameter, such as a `size_t`";
        Self::argument("a number does not fit the integer type that it is converted to", fix)
            .caused_by(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  fix: {}", self.cause(), self.0.fix)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match &self.0.source {
            Some(source) => Some(&*source.0),
            None => self.0.refusal.as_ref().map(|refusal| refusal as _),
        }
    }
}
