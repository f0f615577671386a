//! What fitting did to a file.

use std::fmt;

use crate::{PtxVersion, Target};

/// One thing that fitting changed.
///
/// ```
/// use cuvise_ptx::Change;
///
/// # let fitter = cuvise_ptx::Fitter::new("12.2".parse()?, "sm_75".parse()?);
/// let fitted = fitter.fit(".version 8.0\n.target sm_89\n")?;
/// let [Change::Target { to, .. }] = fitted.changes() else { panic!("only the target changes") };
/// assert_eq!(to.to_string(), "sm_75");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The text was not in a form that compilers take.
    #[non_exhaustive]
    Cleaned {
        /// What was done, such as "converted from UTF-16".
        what: &'static str,
    },
    /// `.version` was lowered for the driver, or raised for the file's own instructions.
    #[non_exhaustive]
    Version {
        /// The file's version.
        from: PtxVersion,
        /// The version it has now.
        to: PtxVersion,
    },
    /// `.target` was replaced.
    #[non_exhaustive]
    Target {
        /// The file's target.
        from: Target,
        /// The target it has now.
        to: Target,
        /// Whether the GPU is older than the one that the code was compiled for.
        older_gpu: bool,
    },
    /// A construct was respelled in an older form that means the same.
    #[non_exhaustive]
    Rewrote {
        /// The instruction or directive.
        construct: String,
        /// The name of the rule.
        rule: &'static str,
        /// The first line that had it.
        line: usize,
        /// How many times it occurred.
        count: usize,
    },
}

impl Change {
    /// Whether the code may now be unsuited to the GPU: choices that the source made on
    /// `__CUDA_ARCH__` stay as they were made for a newer one.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Target { older_gpu: true, .. })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cleaned { what } => f.write_str(what),
            Self::Version { from, to } => write!(f, ".version {from} -> {to}"),
            Self::Target { from, to, older_gpu: false } => write!(f, ".target {from} -> {to}"),
            Self::Target { from, to, older_gpu: true } => write!(
                f,
                ".target {from} -> {to} (warning: choices made on __CUDA_ARCH__ stay those for {from})"
            ),
            Self::Rewrote { construct, rule, line, count } => {
                write!(f, "line {line}: `{construct}`: {rule}")?;
                if *count > 1 { write!(f, " ({count} times)") } else { Ok(()) }
            }
        }
    }
}
