//! Host objects and static libraries.

use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use crate::error::Flaw;
use crate::format::number;
use crate::{Format, ImageError, search};

/// Checks that an object's sections lie inside it, and that its fatbins are whole.
///
/// # Errors
///
/// If either is cut off, or the bytes are no object file.
pub fn check_object(bytes: &[u8]) -> Result<(), ImageError> {
    if Format::of(bytes) != Format::Object {
        return Err(ImageError(Flaw::IsNot("a host object file")));
    }
    if !bytes.starts_with(b"\x7fELF") {
        return check_coff(bytes)
            .ok_or_else(|| ImageError::damaged("object", "a section is cut off"));
    }
    let damaged = |error| ImageError::damaged("object", error);
    for section in ElfFile64::<LittleEndian>::parse(bytes).map_err(damaged)?.sections() {
        let data = section.data().map_err(damaged)?;
        if section.name().is_ok_and(search::holds_fatbins) {
            search::check_fatbins(data)?;
        }
    }
    Ok(())
}

fn check_coff(bytes: &[u8]) -> Option<()> {
    let table = 20 + number::<2>(bytes, 16)? as usize;
    (0..number::<2>(bytes, 2)? as usize).try_for_each(|index| {
        let header = bytes.get(table + index * 40..)?.get(..40)?;
        let size = number::<4>(header, 16)?;
        let offset = number::<4>(header, 20)?;
        (offset == 0 || offset + size <= bytes.len() as u64).then_some(())
    })
}

/// Checks that a static library's members lie inside it, and each object among them.
///
/// # Errors
///
/// If one is damaged, or the bytes are no static library.
pub fn check_library(bytes: &[u8]) -> Result<(), ImageError> {
    if Format::of(bytes) != Format::Library {
        return Err(ImageError(Flaw::IsNot("a static library")));
    }
    let damaged = |error| ImageError::damaged("static library", error);
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let data = member.and_then(|member| member.data(bytes)).map_err(damaged)?;
        if Format::of(data) == Format::Object {
            check_object(data)?;
        }
    }
    Ok(())
}
