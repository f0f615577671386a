//! What cuvise's other crates need of this one. It is not API, and may change in any release.

pub use crate::encoding::decode;
pub use crate::lines::{Lines, without_line_markers};
pub use crate::pass::{TooNew, first_too_new};
pub use crate::refusal::culprits;
pub use crate::signature::SignatureParts;

/// Putting checks into kernels.
pub mod check {
    pub use crate::check::*;
}

/// Cutting kernels out of a module.
pub mod cut {
    pub use crate::cut::*;
}

/// Declarations and statements, as they are written.
pub mod syntax {
    pub use crate::syntax::*;
}

/// Instructions with their words as enums and their names resolved.
pub mod typed {
    pub use crate::typed::*;
}
