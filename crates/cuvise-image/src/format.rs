//! Telling the formats apart, and reading their numbers.

/// What some bytes are, judged by how they start.
///
/// ```
/// use cuvise_image::Format;
///
/// assert_eq!(Format::of(b"!<arch>\n"), Format::Library);
/// assert_eq!(Format::of(b".version 8.0"), Format::Text);
/// ```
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

/// The little-endian number of `N` bytes at `offset`.
pub(crate) fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let field: &[u8; N] = bytes.get(offset..)?.first_chunk()?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
