//! Cubins: ELF files of machine code, with kernel attributes in `.nv.info` sections.

use cuvise_ptx::internal::SignatureParts;
use cuvise_ptx::{Arch, CudaVersion, Signature};
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol};

use crate::error::Flaw;
use crate::format::number;
use crate::{Format, ImageError};

/// Attribute numbers in a kernel's `.nv.info` section.
const MAX_THREADS: u8 = 0x05;
const REQUIRED_BLOCK: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const ARGUMENT_BYTES: u8 = 0x19;
const LARGE_PARAMETER: u8 = 0x45;
/// In `.nv.compat`: whether the code is for an `a` target.
const EXACT_ARCH: u8 = 0x09;

/// Where the ELF header has its ABI's number, its version and its flags.
const ABI_OFFSET: usize = 8;
const VERSION_OFFSET: usize = 20;
const FLAGS_OFFSET: usize = 48;

/// From this ABI on, the flags are laid out anew, and the toolkit's release is in a note.
const NOTED_ABI: u8 = 8;

/// A cubin whose headers and sections are all in bounds.
///
/// ```
/// use cuvise_image::{Cubin, ImageError};
/// use cuvise_ptx::{Arch, CudaVersion};
///
/// fn suits(bytes: &[u8], gpu: Arch, driver: CudaVersion) -> Result<bool, ImageError> {
///     let cubin = Cubin::parse(bytes)?;
///     Ok(cubin.runs_on(gpu) && cubin.loads_with(driver))
/// }
///
/// assert!(suits(b"not a cubin", Arch::new(86), CudaVersion::new(12, 2)).is_err());
/// # Ok::<(), ImageError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cubin {
    arch: Arch,
    is_exact: bool,
    is_relocatable: bool,
    toolkit: Option<CudaVersion>,
    kernels: Vec<Signature>,
}

impl Cubin {
    /// Validates `bytes` and reads the kernels' signatures.
    ///
    /// # Errors
    ///
    /// If they are no cubin, or a header or a section does not lie within them.
    pub fn parse(bytes: &[u8]) -> Result<Self, ImageError> {
        if Format::of(bytes) != Format::Cubin {
            return Err(ImageError(Flaw::IsNot("a cubin")));
        }
        let damaged = |error| ImageError::damaged("cubin", error);
        let elf = ElfFile64::<LittleEndian>::parse(bytes).map_err(damaged)?;
        for segment in elf.segments() {
            segment.data().map_err(damaged)?;
        }
        let mut sections = std::collections::HashMap::new();
        for section in elf.sections() {
            let name = section.name().map_err(damaged)?;
            // Memory that only exists on the GPU has a size but no bytes in the file.
            let space = name.trim_start_matches(".nv.merc").split('.').nth(2);
            let is_empty =
                matches!(space, Some("shared" | "local")) || name.ends_with(".nv.global");
            if !is_empty && section.elf_section_header().file_range(LittleEndian).is_some() {
                sections.insert(name, section.data().map_err(damaged)?);
            }
        }
        let section = |name: &str| sections.get(name).copied().unwrap_or_default();

        let mut kernels = Vec::new();
        for symbol in elf.symbols() {
            const IS_KERNEL: u8 = 0x10;
            let other = symbol.elf_symbol().st_other().0;
            if other & IS_KERNEL != 0
                && symbol.kind() == object::SymbolKind::Text
                && !symbol.is_undefined()
            {
                let name = symbol.name().map_err(damaged)?;
                kernels.push(signature(name, section(&format!(".nv.info.{name}"))));
            }
        }

        let is_relocatable = elf.kind() == object::ObjectKind::Relocatable;
        let flags = number::<4>(bytes, FLAGS_OFFSET).unwrap_or(0);
        let (arch, is_exact, toolkit) = if bytes[ABI_OFFSET] < NOTED_ABI {
            let version = number::<4>(bytes, VERSION_OFFSET).filter(|it| (50..1000).contains(it));
            let toolkit = version.map(|it| CudaVersion::new(it as u16 / 10, it as u16 % 10));
            (flags & 0xff, flags & 0x800 != 0, toolkit)
        } else {
            let mut compat = attributes(section(".nv.compat"));
            let says_exact = compat.any(|(id, value)| id == EXACT_ARCH && value.starts_with(&[1]));
            let toolkit = release_in(section(".note.nv.tkinfo"));
            (flags >> 8 & 0xff, flags & 8 != 0 || says_exact, toolkit)
        };
        Ok(Self { arch: Arch::new(arch as u16), is_exact, is_relocatable, toolkit, kernels })
    }

    /// The architecture of the machine code.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The toolkit that assembled it, where the file says.
    pub fn toolkit(&self) -> Option<CudaVersion> {
        self.toolkit
    }

    /// Whether it must be linked before it can be loaded.
    pub fn is_relocatable(&self) -> bool {
        self.is_relocatable
    }

    /// The kernels.
    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// Whether `gpu` runs it: the same major architecture, and a minor one no lower.
    pub fn runs_on(&self, gpu: Arch) -> bool {
        self.arch.runs_on(gpu) && (!self.is_exact || gpu.runs_on(self.arch))
    }

    /// Whether `driver` reads it: a driver takes no cubin from a later major release.
    pub fn loads_with(&self, driver: CudaVersion) -> bool {
        self.toolkit.is_none_or(|toolkit| toolkit.major() <= driver.major())
    }
}

/// The release in the note where a tool quotes its own `--version`.
fn release_in(note: &[u8]) -> Option<CudaVersion> {
    String::from_utf8_lossy(note).split_once(", release ")?.1.split(',').next()?.parse().ok()
}

/// The records of an attribute section: a format, a number, and two bytes of value or of length.
fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const HAS_LENGTH: u8 = 4;
    std::iter::from_fn(move || {
        let (head, rest) = section.split_first_chunk::<4>()?;
        let value;
        (value, section) = match head[0] {
            HAS_LENGTH => rest.split_at_checked(u16::from_le_bytes([head[2], head[3]]).into())?,
            _ => (&head[2..], rest),
        };
        Some((head[1], value))
    })
}

fn signature(name: &str, info: &[u8]) -> Signature {
    let mut parts = SignatureParts::default();
    let mut found = Vec::new();
    let mut argument_bytes = 0;
    for (id, value) in attributes(info) {
        let word = |offset| number::<4>(value, offset).unwrap_or(0) as u32;
        match id {
            PARAMETER | LARGE_PARAMETER => {
                let ordinal = word(4) & 0xffff;
                let offset = word(4) >> 16;
                let size = if id == PARAMETER { word(8) >> 18 } else { word(8) & 0xffff };
                found.push((ordinal, offset..offset + size));
            }
            ARGUMENT_BYTES => argument_bytes = number::<2>(value, 0).unwrap_or(0) as u32,
            MAX_THREADS => parts.max_block = Some([0, 4, 8].map(word)),
            REQUIRED_BLOCK => parts.required_block = Some([0, 4, 8].map(word)),
            _ => {}
        }
    }
    found.sort_by_key(|&(ordinal, _)| ordinal);
    // If the records do not add up, a newer toolkit has a kind that we do not know.
    let end = found.last().map_or(0, |(_, last)| last.end);
    let has_each = found.iter().zip(0..).all(|((ordinal, _), index)| *ordinal == index);
    if !info.is_empty() && end == argument_bytes && has_each {
        parts.parameters = Some(found.into_iter().map(|(_, bytes)| bytes).collect());
    }
    parts.named(name)
}
