//! Finding all the device code in a file.

use std::borrow::Cow;

use object::read::archive::ArchiveFile;
use object::{FileKind, Object, ObjectSection};

use crate::error::Flaw;
use crate::{Entry, EntryKind, Fatbin, Format, ImageError};

/// Sections of other tools that hold device code in a form that we do not read.
const FOREIGN_SECTIONS: [&str; 2] = [".llvm.offloading", ".hip_fatbin"];

/// One piece of device code.
#[derive(Debug)]
pub struct Found<'a> {
    /// Where it lies, such as `one.o, .nv_fatbin, fatbin 2`. It is empty for the file itself.
    pub place: String,
    /// What it is.
    pub code: Code<'a>,
}

/// What was found.
#[derive(Debug)]
pub enum Code<'a> {
    /// Builds of one source.
    Fatbin(Fatbin<'a>),
    /// Machine code by itself.
    Cubin(&'a [u8]),
    /// Anything else that was given, which should be PTX.
    Text(&'a [u8]),
    /// Something that is not read, and what it is.
    Unread(String),
}

impl<'a> Code<'a> {
    /// Each build that is PTX.
    ///
    /// # Errors
    ///
    /// If an entry cannot be unpacked.
    pub fn ptx(&self) -> Result<Vec<Cow<'a, [u8]>>, ImageError> {
        match self {
            Self::Text(text) => Ok(vec![Cow::Borrowed(text)]),
            Self::Fatbin(fatbin) => {
                let entries = fatbin.entries().iter();
                entries.filter(|it| it.kind() == EntryKind::Ptx).map(|it| it.contents()).collect()
            }
            Self::Cubin(_) | Self::Unread(_) => Ok(Vec::new()),
        }
    }

    /// What it holds, in words: `machine code for sm_80, LTO-IR for sm_90`.
    pub fn summary(&self) -> String {
        match self {
            Self::Text(_) => "PTX".into(),
            Self::Cubin(_) => "machine code".into(),
            Self::Unread(what) => what.clone(),
            Self::Fatbin(fatbin) if fatbin.entries().is_empty() => "nothing".into(),
            Self::Fatbin(fatbin) => describe(fatbin.entries().iter()),
        }
    }

    /// The same for the builds beside its PTX that are for another GPU than any of that, and so may
    /// have other kernels. `None` if there are none.
    pub fn builds_without_ptx(&self) -> Option<String> {
        let Self::Fatbin(fatbin) = self else { return None };
        let entries = fatbin.entries();
        let has_ptx =
            |arch| entries.iter().any(|it| it.kind() == EntryKind::Ptx && it.arch() == arch);
        let others = describe(entries.iter().filter(|entry| !has_ptx(entry.arch())));
        Some(others).filter(|others| !others.is_empty())
    }
}

fn describe<'e>(entries: impl Iterator<Item = &'e Entry<'e>>) -> String {
    let describe = |entry: &Entry<'_>| {
        let what = match entry.kind() {
            EntryKind::Ptx => "PTX",
            EntryKind::Cubin => "machine code",
            EntryKind::Other if entry.is_lto_ir() => "LTO-IR",
            EntryKind::Other => "code of an unknown kind",
        };
        format!("{what} for {}", entry.arch())
    };
    entries.map(describe).collect::<Vec<_>>().join(", ")
}

/// Whether a file that starts with these bytes is a container or machine code, rather than text.
pub fn is_binary(start: &[u8]) -> bool {
    Format::of(start) != Format::Text || is_windows_file(start) || start.starts_with(b"!<thin>\n")
}

/// A program, a DLL, or an object made with `/bigobj`.
fn is_windows_file(start: &[u8]) -> bool {
    start.starts_with(b"MZ") || start.starts_with(b"\0\0\xff\xff\x02")
}

/// The device code in PTX, a cubin, a run of fatbins, an object, a program, a shared library or an
/// archive.
///
/// # Errors
///
/// If the file is damaged, or has none.
pub fn find(bytes: &[u8]) -> Result<Vec<Found<'_>>, ImageError> {
    let mut search = Search(Vec::new());
    match Format::of(bytes) {
        _ if !is_binary(bytes) => search.add("", Code::Text(bytes)),
        Format::Library => search.archive(bytes)?,
        _ if bytes.starts_with(b"!<thin>\n") => return Err(ImageError(Flaw::ThinArchive)),
        _ => search.binary("", bytes)?,
    }
    if search.0.is_empty() {
        return Err(ImageError(Flaw::NoDeviceCode));
    }
    Ok(search.0)
}

/// Whether nvcc puts fatbins in a section of this name. Windows cuts names to eight letters.
pub(crate) fn holds_fatbins(section: &str) -> bool {
    matches!(section, ".nv_fatbin" | "__nv_relfatbin" | ".nv_fatb" | "__nv_rel")
}

/// Checks that each fatbin in such a section is whole.
pub(crate) fn check_fatbins(section: &[u8]) -> Result<(), ImageError> {
    Fatbin::parse(section)?;
    Search(Vec::new()).fatbins("", section)
}

struct Search<'a>(Vec<Found<'a>>);

impl<'a> Search<'a> {
    fn add(&mut self, place: &str, code: Code<'a>) {
        self.0.push(Found { place: place.to_owned(), code });
    }

    fn archive(&mut self, bytes: &'a [u8]) -> Result<(), ImageError> {
        let damaged = |error| ImageError::damaged("static library", error);
        for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
            let member = member.map_err(damaged)?;
            let name = String::from_utf8_lossy(member.name());
            let data = member.data(bytes).map_err(damaged)?;
            match Format::of(data) {
                // A Windows import library has one such stub for each function.
                _ if FileKind::parse(data) == Ok(FileKind::CoffImport) => {}
                Format::Library => self.add(&name, Code::Unread("another archive".into())),
                _ if is_binary(data) => self.binary(&name, data).map_err(|it| it.within(&name))?,
                _ if name.ends_with(".ptx") => self.add(&name, Code::Text(data)),
                _ => self.add(&name, Code::Unread("a member that is no object file".into())),
            }
        }
        Ok(())
    }

    fn binary(&mut self, place: &str, bytes: &'a [u8]) -> Result<(), ImageError> {
        match Format::of(bytes) {
            Format::Cubin => self.add(place, Code::Cubin(bytes)),
            Format::Fatbin => self.fatbins(place, bytes)?,
            _ => self.host_file(place, bytes)?,
        }
        Ok(())
    }

    fn host_file(&mut self, place: &str, bytes: &'a [u8]) -> Result<(), ImageError> {
        let damaged = |error| ImageError::damaged("object, program or library", error);
        for section in object::File::parse(bytes).map_err(damaged)?.sections() {
            let name = section.name().map_err(damaged)?;
            if holds_fatbins(name) {
                self.fatbins(&inside(place, name), section.data().map_err(damaged)?)?;
            } else if FOREIGN_SECTIONS.contains(&name) {
                self.add(&inside(place, name), Code::Unread("another compiler's bundle".into()));
            }
        }
        Ok(())
    }

    /// A linker puts the fatbins of its inputs end to end, with zeros between them.
    fn fatbins(&mut self, place: &str, mut bytes: &'a [u8]) -> Result<(), ImageError> {
        let mut fatbins = Vec::new();
        loop {
            bytes = &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..];
            if Format::of(bytes) != Format::Fatbin {
                break;
            }
            let fatbin;
            (fatbin, bytes) = Fatbin::split_first(bytes)?;
            fatbins.push(fatbin);
        }
        let is_alone = fatbins.len() == 1;
        for (fatbin, number) in fatbins.into_iter().zip(1..) {
            let numbered = inside(place, &format!("fatbin {number}"));
            self.add(if is_alone { place } else { &numbered }, Code::Fatbin(fatbin));
        }
        if !bytes.is_empty() {
            self.add(place, Code::Unread(format!("{} bytes that are no fatbin", bytes.len())));
        }
        Ok(())
    }
}

fn inside(outer: &str, inner: &str) -> String {
    if outer.is_empty() { inner.to_owned() } else { format!("{outer}, {inner}") }
}
