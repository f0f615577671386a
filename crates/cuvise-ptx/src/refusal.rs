//! Why a file cannot be read or fitted.

use std::{error, fmt};

use crate::lines::Line;
use crate::{Arch, PtxVersion};

/// The broad reason for a [`Refusal`].
///
/// ```
/// use cuvise_ptx::{Outline, RefusalKind};
///
/// let refusal = Outline::parse("__global__ void kernel() {}").unwrap_err();
/// assert_eq!(refusal.kind(), RefusalKind::NotPtx);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The input is something else: CUDA C++, LLVM IR, a cubin, or nothing.
    NotPtx,
    /// The input is PTX, but damaged or beyond a limit.
    Malformed,
    /// A construct needs a newer PTX version than the driver takes.
    NeedsNewerDriver,
    /// A construct needs another GPU.
    NeedsOtherGpu,
    /// The driver does not support this GPU, or cuvise does not support this driver.
    Unsupported,
    /// The code could be fitted, but the [`Policy`](crate::Policy) forbids it.
    Policy,
    /// The kernel does something that no check can make safe.
    Uncheckable,
}

/// Why PTX was refused: the line, the construct, and what to do about it.
///
/// ```
/// let ptx = ".version 8.0
/// .target sm_90
/// .entry kernel() { barrier.cluster.arrive; }";
/// let fitter = cuvise_ptx::Fitter::new("12.2".parse()?, "sm_86".parse()?);
/// let refusal = fitter.fit(ptx).unwrap_err();
/// assert_eq!(refusal.line(), Some(3));
/// assert_eq!(refusal.construct(), Some("barrier.cluster.arrive"));
/// assert!(refusal.fix().starts_with("compile the source for sm_86"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Refusal(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: RefusalKind,
    line: Option<Line>,
    construct: Option<String>,
    needs: Option<PtxVersion>,
    cause: String,
    /// The GPU that lacks what the cause names.
    gpu: Option<Arch>,
    fix: String,
    culprits: Option<Culprits>,
}

/// The kernels that keep a module from fitting.
#[derive(Clone, PartialEq, Eq)]
struct Culprits {
    names: Vec<String>,
    /// How many other kernels the module has.
    others: usize,
}

/// The most kernels that a message names.
const MAX_NAMED: usize = 5;

impl Refusal {
    pub(crate) fn new(kind: RefusalKind, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            line: None,
            construct: None,
            needs: None,
            cause: cause.into(),
            fix: fix.into(),
            gpu: None,
            culprits: None,
        }))
    }

    /// Damage at byte `offset` of `text`.
    pub(crate) fn malformed(text: &[u8], offset: usize, cause: impl Into<String>) -> Self {
        let fix = "the file is damaged or cut short: copy or generate it again";
        Self::new(RefusalKind::Malformed, cause, fix).at(text, offset)
    }

    pub(crate) fn at(self, text: &[u8], offset: usize) -> Self {
        self.on_line(Line::at(text, offset))
    }

    pub(crate) fn on_line(mut self, line: Line) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Names the kernels at fault, in a module that has `others` besides.
    pub(crate) fn blaming(mut self, names: Vec<String>, others: usize) -> Self {
        self.0.culprits = (!names.is_empty()).then_some(Culprits { names, others });
        self
    }

    pub(crate) fn lacked_by(mut self, gpu: Arch) -> Self {
        self.0.gpu = Some(gpu);
        self
    }

    pub(crate) fn about(mut self, construct: &str, needs: Option<PtxVersion>) -> Self {
        self.0.construct = Some(construct.to_owned());
        self.0.needs = needs;
        self
    }

    /// The broad reason.
    pub fn kind(&self) -> RefusalKind {
        self.0.kind
    }

    /// The line in the user's file, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line.as_ref().map(|line| line.number)
    }

    /// The instruction or directive that has no older form.
    pub fn construct(&self) -> Option<&str> {
        self.0.construct.as_deref()
    }

    /// The PTX version that would be enough, if a newer compiler is all that is missing.
    pub fn needs(&self) -> Option<PtxVersion> {
        self.0.needs
    }

    /// What is wrong, with the line if there is one.
    pub fn cause(&self) -> String {
        let clause = self.0.gpu.map(|gpu| format!(", and this GPU is {gpu}"));
        cause_on_any_gpu(self) + &clause.unwrap_or_default()
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }
}

/// The cause, with no word of the GPU that was asked about.
pub fn cause_on_any_gpu(Refusal(details): &Refusal) -> String {
    let line = details.line.as_ref().map(|line| format!("{line}: "));
    line.unwrap_or_default() + &details.cause
}

/// The newest version that a compiler takes, if its log is about a newer one.
pub fn limit_in_log(log: &str) -> Option<PtxVersion> {
    log.split_once("current version is '")?.1.split('\'').next()?.parse().ok()
}

/// A line that names the kernels at fault, and says how to load the others.
pub fn culprits(refusal: &Refusal) -> Option<String> {
    let Culprits { names, others } = refusal.0.culprits.as_ref()?;
    let named: Vec<_> = names.iter().take(MAX_NAMED).map(|name| format!("`{name}`")).collect();
    let mut line = format!("this stops {}", named.join(", "));
    if names.len() > MAX_NAMED {
        line += &format!(" and {} more", names.len() - MAX_NAMED);
    }
    if *others > 0 {
        line += &format!(
            "; `Context::library` or `cuvise fit --skip-unfit` gives the other {others} of the {} kernels",
            names.len() + others
        );
    }
    Some(line)
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        let is_among_several =
            self.0.culprits.as_ref().is_some_and(|it| it.names.len() + it.others > 1);
        if let Some(culprits) = culprits(self).filter(|_| is_among_several) {
            write!(f, "\n  {culprits}")?;
        }
        write!(f, "\n  fix: {}", self.0.fix)
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Refusal {}
