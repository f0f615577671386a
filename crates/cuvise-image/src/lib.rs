//! CUDA's binary images: cubins, fatbins, and the objects and libraries that hold them.
//!
//! The driver takes an image without a length and trusts its offsets, so a truncated one is read
//! past its end. Parsing here checks that every offset stays inside the bytes given. It says
//! nothing about the machine code itself.
//!
//! ```
//! use cuvise_image::{Cubin, Format};
//!
//! assert_eq!(Format::of(b".version 8.0"), Format::Text);
//! assert!(Cubin::parse(b"\x7fELF\x02\x01").is_err());
//! ```

#![forbid(unsafe_code)]

mod container;
mod cubin;
mod error;
mod fatbin;
mod format;
#[doc(hidden)]
pub mod internal;
mod search;

pub use container::{check_library, check_object};
pub use cubin::Cubin;
pub use error::ImageError;
pub use fatbin::{Entry, EntryKind, Fatbin};
pub use format::Format;
