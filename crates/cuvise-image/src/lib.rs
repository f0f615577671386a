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
mod fatbin;
#[doc(hidden)]
pub mod search;

use std::{error, fmt};

pub use container::{check_library, check_object};
pub use cubin::Cubin;
pub use fatbin::{Entry, EntryKind, Fatbin};

/// What some bytes are, judged by how they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Machine code for one architecture.
    Cubin,
    /// A bundle of cubins and PTX.
    Fatbin,
    /// A host object file, which may have device code inside.
    Object,
    /// A static library of such objects.
    Library,
    /// None of these, so perhaps PTX.
    Text,
}

impl Format {
    /// Looks at the first bytes.
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0x7f, b'E', b'L', b'F', ..] => match bytes.get(18..20) {
                Some([190, 0]) | None => Self::Cubin,
                Some(_) => Self::Object,
            },
            [0x50, 0xed, 0x55, 0xba, ..] => Self::Fatbin,
            // COFF opens with its machine: x86-64 or ARM64.
            [0x64, 0x86 | 0xaa, ..] => Self::Object,
            _ if bytes.starts_with(b"!<arch>\n") => Self::Library,
            _ => Self::Text,
        }
    }
}

/// An image that is damaged, cut short or beyond a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageError(String);

impl ImageError {
    fn damaged(what: &str, why: impl fmt::Display) -> Self {
        Self(format!("the input seems to be a truncated or damaged {what}: {why}"))
    }

    fn within(self, member: &str) -> Self {
        Self(format!("in {member}: {}", self.0))
    }
}

impl fmt::Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for ImageError {}

/// The little-endian number of `N` bytes at `offset`.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let field: &[u8; N] = bytes.get(offset..)?.first_chunk()?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
