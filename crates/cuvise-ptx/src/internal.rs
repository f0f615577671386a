//! What cuvise's other crates need of this one. It is not API, and may change in any release.

pub use crate::fit::pass::{TooNew, first_too_new, takes_header};
pub use crate::lines::{Line, Lines, without_line_markers};
pub use crate::refusal::{cause_on_any_gpu, culprits, limit_in_log};
pub use crate::syntax::signature::SignatureParts;

/// Putting checks into kernels.
pub mod check {
    pub use crate::check::*;
}

/// Cutting kernels out of a module.
pub mod cut {
    pub use crate::cut::*;
    pub use crate::fit::blame::Unfit;
    pub use crate::fit::select::Builds;
    pub use crate::link::{groups, original_name};
}

/// Declarations and statements, as they are written.
pub mod syntax {
    pub use crate::syntax::*;
}

/// Instructions with their words as enums and their names resolved.
pub mod typed {
    pub use crate::typed::*;
}
