//! The code that a call is given: a pointer, a pointer with a size, or the path of a file.

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::path::Path;
use std::{fmt, slice};

use cuvise_image::Format;
use cuvise_image::internal::{WRAPPER, Wrapper};
use memmap2::Mmap;

pub(super) struct Code<'a> {
    contents: Contents<'a>,
    name: Option<&'a CStr>,
}

enum Contents<'a> {
    Memory(&'a [u8]),
    /// Mapped, so that only the pages that are looked at are read.
    File(Mmap),
}

impl<'a> Code<'a> {
    /// An image whose length only its own bytes give. Machine code is read only as far as its first zero.
    pub unsafe fn unsized_image(image: *const c_void) -> Option<Self> {
        let image = image.cast::<u8>();
        let text = c_str(image.cast())?.to_bytes();
        if text.starts_with(&WRAPPER) {
            let fatbin = image.cast::<Wrapper>().read_unaligned().whole_program()?;
            return Self::unsized_image(fatbin);
        }
        let bytes = match Format::of(text) {
            Format::Fatbin => {
                let header = image.add(6).cast::<u16>().read_unaligned();
                let entries = image.add(8).cast::<usize>().read_unaligned();
                let len = isize::try_from(entries).ok()?.checked_add_unsigned(header.into())?;
                slice::from_raw_parts(image, len.unsigned_abs())
            }
            _ => text,
        };
        Some(Self { contents: Contents::Memory(bytes), name: None })
    }

    pub unsafe fn sized(data: *const c_void, size: usize, name: *const c_char) -> Option<Self> {
        if data.is_null() || size == 0 || size > isize::MAX as usize {
            return None;
        }
        let bytes = slice::from_raw_parts(data.cast(), size);
        Some(Self { contents: Contents::Memory(bytes), name: c_str(name) })
    }

    /// `None` for a file that cannot be read, of which the program will hear from its own call.
    pub unsafe fn file(path: *const c_char) -> Option<Self> {
        let name = c_str(path)?;
        // Reading a pipe would leave nothing for that call.
        let path = path_of(name).filter(|path| path.is_file())?;
        let mapped = Mmap::map(&File::open(path).ok()?).ok()?;
        Some(Self { contents: Contents::File(mapped), name: Some(name) })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Memory(bytes) => bytes,
            Contents::File(mapped) => mapped,
        }
    }
}

impl fmt::Display for Code<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name.filter(|name| !name.is_empty()), Format::of(self.bytes())) {
            (Some(name), _) => f.write_str(&name.to_string_lossy()),
            (None, Format::Fatbin) => write!(f, "a fatbin of {} bytes", self.bytes().len()),
            (None, _) => write!(f, "PTX of {} bytes", self.bytes().len()),
        }
    }
}

pub(super) unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    (!text.is_null()).then(|| CStr::from_ptr(text))
}

/// An array that may be null if it is empty.
pub(super) unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if first.is_null() { &[] } else { slice::from_raw_parts(first, count as usize) }
}

#[cfg(unix)]
fn path_of(name: &CStr) -> Option<&Path> {
    use std::os::unix::ffi::OsStrExt;
    Some(std::ffi::OsStr::from_bytes(name.to_bytes()).as_ref())
}

#[cfg(not(unix))]
fn path_of(name: &CStr) -> Option<&Path> {
    name.to_str().ok().map(Path::new)
}
