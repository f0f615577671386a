//! Fatbins: a 16-byte header, then entries that each have a header of their own and a payload.

use std::borrow::Cow;
use std::ffi::c_void;

use cuvise_ptx::{Arch, MAX_TEXT, PtxVersion, Target};

use crate::error::Flaw;
use crate::format::number;
use crate::{Format, ImageError};

/// The numbers that say what an entry holds.
const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO_IR: u16 = 8;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// The flags of code for an `a` target, and for an `f` target.
const EXACT: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;

/// Real PTX shrinks by a factor of 10 to 100. An entry that claims far more is a bomb.
const MAX_RATIO: u64 = 4096;

/// A fatbin whose entries are all in bounds.
///
/// ```
/// use cuvise_image::Fatbin;
/// use cuvise_ptx::Arch;
///
/// # let bytes = include_bytes!("example-fatbin.bin");
/// // It holds PTX for sm_75 and for sm_90.
/// let fatbin = Fatbin::parse(bytes)?;
/// assert_eq!(fatbin.entries().len(), 2);
/// assert_eq!(fatbin.candidates(Arch::new(86))[0].arch(), Arch::new(75));
/// # Ok::<(), cuvise_image::ImageError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    entries: Vec<Entry<'a>>,
}

/// What a fatbin's entry holds.
///
/// ```
/// use cuvise_image::{EntryKind, Fatbin};
///
/// # let bytes = include_bytes!("example-fatbin.bin");
/// let fatbin = Fatbin::parse(bytes)?;
/// assert!(fatbin.entries().iter().any(|entry| entry.kind() == EntryKind::Ptx));
/// # Ok::<(), cuvise_image::ImageError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// PTX text.
    Ptx,
    /// Machine code.
    Cubin,
    /// Something else, such as LTO-IR.
    Other,
}

/// One image inside a fatbin.
///
/// ```
/// # let bytes = include_bytes!("example-fatbin.bin");
/// let fatbin = cuvise_image::Fatbin::parse(bytes)?;
/// let entry = &fatbin.entries()[0];
/// assert_eq!(entry.arch().to_string(), "sm_75");
/// assert!(entry.contents()?.starts_with(b".version"));
/// # Ok::<(), cuvise_image::ImageError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    kind: u16,
    arch: Arch,
    /// The major and the minor number of its format.
    version: [u16; 2],
    flags: u64,
    payload: &'a [u8],
    unpacked_size: u64,
    /// All of it, as the fatbin has it.
    stored: &'a [u8],
}

impl<'a> Fatbin<'a> {
    /// Validates the first fatbin in `bytes`. Nothing is decompressed yet.
    ///
    /// # Errors
    ///
    /// If they are no fatbin, or it is cut short.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        Ok(Self::split_first(bytes)?.0)
    }

    /// The first fatbin in `bytes`, and what follows it.
    pub(crate) fn split_first(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), ImageError> {
        if Format::of(bytes) != Format::Fatbin {
            return Err(ImageError(Flaw::IsNot("a fatbin")));
        }
        let too_short = || ImageError::damaged("fatbin", "it is shorter than its header says");
        let header = number::<2>(bytes, 6).filter(|&size| size >= 16).ok_or_else(too_short)?;
        let size = number::<8>(bytes, 8).ok_or_else(too_short)?;
        let mut rest = part(bytes, header, size).ok_or_else(too_short)?;
        let after = &bytes[header as usize + rest.len()..];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let cut_off =
                || ImageError::damaged("fatbin", format!("entry {} is cut off", entries.len()));
            let entry;
            (entry, rest) = Entry::parse(rest).ok_or_else(cut_off)?;
            entries.push(entry);
        }
        Ok((Self { entries }, after))
    }

    /// The entries, in file order.
    pub fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    /// The entries worth trying on `gpu`, best first: machine code that it may run, newest first;
    /// PTX for it or an older GPU, newest first; then PTX for newer GPUs, oldest first.
    pub fn candidates(&self, gpu: Arch) -> Vec<&Entry<'a>> {
        let rank = |entry: &Entry<'_>| match entry.kind() {
            EntryKind::Cubin if entry.arch.runs_on(gpu) => Some(0),
            EntryKind::Ptx => Some(if entry.arch <= gpu { 1 } else { 2 }),
            _ => None,
        };
        let mut usable: Vec<_> =
            self.entries.iter().filter(|entry| rank(entry).is_some()).collect();
        usable.sort_by_key(|entry| (rank(entry), entry.arch.number().abs_diff(gpu.number())));
        usable
    }
}

/// A fatbin with some entries of another, and with this PTX.
pub fn assemble(kept: &[&Entry<'_>], texts: &[(PtxVersion, Target, &str)]) -> Vec<u8> {
    /// The first words of a fatbin and of an entry of PTX, each with the size of its header.
    const FATBIN_START: u64 = 0x0010_0001_ba55_ed50;
    const PTX_START: u64 = 0x0000_0048_0101_0001;
    /// Where the header has the assembler's options, of which there are none.
    const OPTIONS: u64 = 64 << 32;
    /// The flags that nvcc gives to all code for 64-bit Linux.
    const PLAIN: u64 = 0x11;

    let mut body: Vec<u8> = kept.iter().flat_map(|entry| entry.stored).copied().collect();
    for (version, target, text) in texts {
        let padded = (text.len() + 1).next_multiple_of(8);
        let [major, minor, arch] =
            [version.major(), version.minor(), target.arch().number()].map(u64::from);
        let flags = match target.to_string().pop() {
            Some('a') => PLAIN | EXACT,
            Some('f') => PLAIN | FAMILY,
            _ => PLAIN,
        };
        let header = [
            PTX_START,
            padded as u64,
            OPTIONS,
            arch << 32 | major << 16 | minor,
            0,
            flags,
            0,
            0,
            0,
        ];
        body.extend(header.map(u64::to_le_bytes).concat());
        body.extend(text.bytes().chain(std::iter::repeat(0)).take(padded));
    }
    [[FATBIN_START, body.len() as u64].map(u64::to_le_bytes).concat(), body].concat()
}

/// How a [`Wrapper`] starts.
pub const WRAPPER: [u8; 4] = [0xb1, 0x43, 0x62, 0x46];

/// The record through which a program that nvcc has built points to a fatbin. A driver takes it for one.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Wrapper {
    magic: [u8; 4],
    version: u32,
    fatbin: *const c_void,
}

impl Wrapper {
    /// The fatbin, unless it was linked from separate compiles. The PTX of those is in further fatbins.
    pub fn whole_program(self) -> Option<*const c_void> {
        (self.version == 1).then_some(self.fatbin)
    }
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

impl<'a> Entry<'a> {
    fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let header = number::<4>(bytes, 4).filter(|&size| size >= 64)?;
        let padded = part(bytes, header, number::<8>(bytes, 8)?)?;
        let flags = number::<8>(bytes, 40)?;
        let is_plain = flags & (LZ4 | ZSTD) == 0;
        let (stored, rest) = bytes.split_at(header as usize + padded.len());
        let entry = Self {
            stored,
            kind: number::<2>(bytes, 0)? as u16,
            arch: Arch::new(number::<2>(bytes, 28)? as u16),
            version: [number::<2>(bytes, 26)? as u16, number::<2>(bytes, 24)? as u16],
            flags,
            payload: if is_plain { padded } else { part(padded, 0, number::<4>(bytes, 16)?)? },
            unpacked_size: number::<8>(bytes, 56)?,
        };
        Some((entry, rest))
    }

    /// What it holds.
    pub fn kind(&self) -> EntryKind {
        match self.kind {
            PTX => EntryKind::Ptx,
            CUBIN => EntryKind::Cubin,
            _ => EntryKind::Other,
        }
    }

    /// Whether it holds intermediate code for link-time optimisation. Its kind is then
    /// [`Other`](EntryKind::Other).
    pub fn is_lto_ir(&self) -> bool {
        self.kind == LTO_IR
    }

    /// The architecture that it was compiled for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The same, with the suffix of code that is for one GPU or one family alone.
    pub fn target(&self) -> Target {
        let suffix = match self.flags & (EXACT | FAMILY) {
            EXACT => 'a',
            FAMILY => 'f',
            _ => return self.arch.into(),
        };
        format!("{}{suffix}", self.arch).parse().unwrap_or(self.arch.into())
    }

    /// The `.version` of PTX, where the fatbin records it. Asking unpacks nothing.
    pub fn ptx_version(&self) -> Option<PtxVersion> {
        let [major, minor] = self.version;
        (self.kind == PTX && major > 0).then(|| PtxVersion::new(major, minor))
    }

    /// Whether it is stored compressed.
    pub fn is_compressed(&self) -> bool {
        self.flags & (LZ4 | ZSTD) != 0
    }

    /// The PTX or cubin, unpacked if it is compressed.
    ///
    /// # Errors
    ///
    /// If it is damaged, or would unpack to over 1 GiB or over 4,096 times its stored size. Without
    /// the `compression` feature, if it is compressed at all.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>, ImageError> {
        if !self.is_compressed() {
            return Ok(self.payload.into());
        }
        let stored = self.payload.len() as u64;
        let claimed = self.unpacked_size;
        if claimed > MAX_TEXT as u64 || claimed > stored.saturating_mul(MAX_RATIO).max(1 << 24) {
            return Err(ImageError(Flaw::Bomb { stored, claimed }));
        }
        self.unpack(claimed as usize).map(Cow::Owned)
    }

    #[cfg(feature = "compression")]
    fn unpack(&self, size: usize) -> Result<Vec<u8>, ImageError> {
        let mut out = vec![0; size];
        let written = if self.flags & ZSTD != 0 {
            let written = ruzstd::decoding::FrameDecoder::new().decode_all(self.payload, &mut out);
            written.map_err(|why| ImageError::damaged("fatbin", why))?
        } else {
            let written = lz4_flex::block::decompress_into(self.payload, &mut out);
            written.map_err(|why| ImageError::damaged("fatbin", why))?
        };
        if written != size {
            let why = format!("an entry holds {written} bytes of {size}");
            return Err(ImageError::damaged("fatbin", why));
        }
        Ok(out)
    }

    #[cfg(not(feature = "compression"))]
    fn unpack(&self, _: usize) -> Result<Vec<u8>, ImageError> {
        Err(ImageError(Flaw::Compressed))
    }
}
