//! The output of a compiler, with the files that it read.

use crate::reads::Reads;
use crate::{Compiled, Toolkit};

/// Compiled code, and what it depends on.
pub(crate) struct Traced {
    pub compiled: Compiled,
    /// The paths that were looked at, or else why they cannot all be known.
    pub reads: Result<Reads, String>,
    pub toolkit: Toolkit,
}
