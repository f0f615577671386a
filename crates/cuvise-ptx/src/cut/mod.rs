//! Cutting kernels out of a module.
//!
//! It may use `target`, `syntax`, `typed` and `link`.
//!
//! An [`Index`] skims a module once for its top-level parts. What a part refers to is read when a
//! cut first gets to it. A cut is the header and the parts that its kernels reach, each with its
//! original line number, and depends on nothing but the text and the kernels.
//!
//! Kernels that share state must be loaded as one module. [`Index::family`] says which do.

mod index;
mod literal;
mod reach;
mod state;
mod strings;

pub use self::index::Index;
pub use self::literal::is_constant_of_rustc;
pub use self::state::Usage;
