//! Reads CUDA's binary images: cubins, fatbins, and the objects and libraries that hold them.
//!
//! It is a crate of its own so that the `cuvise` program and the simulator can read images without a driver.
//!
//! The driver takes an image without a length and trusts its offsets, so it reads a truncated one
//! past its end. Parsing here checks that every offset stays inside the bytes given. It says nothing
//! about the machine code itself. There is no `unsafe` and no I/O, and bad input gives an
//! [`ImageError`], not a panic.
//!
//! [`Format::of`] tells what some bytes are. [`Cubin`] and [`Fatbin`] read those two formats, and
//! [`check_object`] and [`check_library`] validate the host files that contain them.
//!
//! ```
//! use cuvise_image::{Cubin, Fatbin, Format, ImageError};
//!
//! fn describe(bytes: &[u8]) -> Result<String, ImageError> {
//!     Ok(match Format::of(bytes) {
//!         Format::Cubin => format!("machine code for {}", Cubin::parse(bytes)?.arch()),
//!         Format::Fatbin => format!("{} builds", Fatbin::parse(bytes)?.entries().len()),
//!         other => format!("{other:?}"),
//!     })
//! }
//!
//! assert_eq!(describe(b".version 8.0")?, "Text");
//! assert!(describe(b"\x7fELF\x02\x01").is_err());
//! # Ok::<(), ImageError>(())
//! ```
//!
//! The feature `compression`, which is on by default, unpacks the entries of compressed fatbins.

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
