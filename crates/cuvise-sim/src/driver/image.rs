//! From the bytes that a program loads to PTX modules.

use cuvise_image::internal::{WRAPPER, Wrapper};
use cuvise_image::{Cubin, EntryKind, Fatbin, Format, ImageError};
use cuvise_ptx::{Outline, Signature};

use super::cubin::carried_ptx;
use super::jit::{NO_STAND_IN, Refused};
use super::prelude::*;
use crate::state::objects::Log;

/// Opens the simulator's own linked image: PTX modules, joined by `SEPARATOR`, and then a NUL.
const MAGIC: &str = "\x7fcuvise\n";
const SEPARATOR: &str = "\x1e";

const NO_BINARY: CUresult = CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU;

pub(super) fn linked_image(texts: &[String]) -> Vec<u8> {
    format!("{MAGIC}{}\0", texts.join(SEPARATOR)).into_bytes()
}

/// The bytes of an image, whose length only its own headers give.
pub(super) unsafe fn extent<'a>(image: *const c_void) -> Status<&'a [u8]> {
    ensure(!image.is_null(), INVALID_VALUE)?;
    let field = |offset: usize, bytes: usize| {
        let bytes = std::slice::from_raw_parts(image.cast::<u8>().add(offset), bytes);
        bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte))
    };
    let text = std::ffi::CStr::from_ptr(image.cast()).to_bytes();
    if text.starts_with(&WRAPPER) {
        return extent(
            image.cast::<Wrapper>().read_unaligned().whole_program().ok_or(NOT_SUPPORTED)?,
        );
    }
    let len = match Format::of(text.get(..4).unwrap_or(text)) {
        Format::Text => return Ok(text),
        _ if !image.addr().is_multiple_of(8) => return Err(INVALID_VALUE),
        Format::Fatbin => field(6, 2) + field(8, 8),
        _ => {
            let end_of_segments = field(32, 8) + field(54, 2) * field(56, 2);
            let end_of_sections = field(40, 8) + field(58, 2) * field(60, 2);
            end_of_segments.max(end_of_sections)
        }
    };
    Ok(std::slice::from_raw_parts(image.cast(), len))
}

pub(super) unsafe fn read_file(path: *const c_char) -> Status<Vec<u8>> {
    std::fs::read(&*text(path)?).or(Err(CUresult::CUDA_ERROR_FILE_NOT_FOUND))
}

fn damaged(error: ImageError) -> Refused {
    (CUresult::CUDA_ERROR_INVALID_IMAGE, error.to_string())
}

impl Call<'_> {
    /// The PTX modules that an image comes down to.
    pub(super) fn texts(&mut self, bytes: &[u8], options: &Log) -> Result<Vec<String>, Refused> {
        if let Some(linked) = bytes.strip_prefix(MAGIC.as_bytes()) {
            let linked = String::from_utf8_lossy(linked);
            let texts = linked.trim_end_matches('\0').split_terminator(SEPARATOR);
            return Ok(texts.map(str::to_owned).collect());
        }
        match Format::of(bytes) {
            Format::Text => self.admit_ptx(bytes, options).map(|text| vec![text]),
            Format::Cubin => self.admit_cubin(bytes),
            Format::Fatbin => self.admit_fatbin(bytes, options),
            // A library adds only what is asked of it, and machine code cannot run here.
            Format::Library => {
                cuvise_image::check_library(bytes).map_err(damaged).map(|()| Vec::new())
            }
            _ => cuvise_image::check_object(bytes).map_err(damaged).map(|()| Vec::new()),
        }
    }

    fn admit_fatbin(&mut self, bytes: &[u8], options: &Log) -> Result<Vec<String>, Refused> {
        let mut outcome = Err((NO_BINARY, String::new()));
        let mut has_machine_code = false;
        for entry in Fatbin::parse(bytes).map_err(damaged)?.candidates(self.config.gpu) {
            let contents = entry.contents().map_err(damaged)?;
            let text = contents.split(|&byte| byte == 0).next().unwrap_or_default();
            outcome = outcome.or_else(|_| match entry.kind() {
                // A driver would run that machine code, so the version of the PTX that stands for it is no matter.
                EntryKind::Ptx
                    if has_machine_code && entry.target().builds_for(self.config.gpu) =>
                {
                    Ok(vec![String::from_utf8_lossy(text).into_owned()])
                }
                EntryKind::Ptx => self.texts(text, options),
                _ => {
                    has_machine_code |= Cubin::parse(&contents).is_ok_and(|it| self.can_run(&it));
                    self.texts(&contents, options)
                }
            });
        }
        outcome
    }

    fn can_run(&self, cubin: &Cubin) -> bool {
        cubin.runs_on(self.config.gpu) && cubin.loads_with(self.config.driver)
    }

    /// The PTX that a test has registered to run in place of a cubin, or else that which it carries.
    fn admit_cubin(&self, bytes: &[u8]) -> Result<Vec<String>, Refused> {
        let cubin = Cubin::parse(bytes).map_err(damaged)?;
        if !self.can_run(&cubin) {
            return Err((NO_BINARY, String::new()));
        }
        let names = |kernels: &[Signature]| -> std::collections::BTreeSet<_> {
            kernels.iter().map(|kernel| kernel.name().to_owned()).collect()
        };
        let suits = |ptx: &&String| {
            Outline::parse(ptx).is_ok_and(|it| names(it.kernels()) == names(cubin.kernels()))
        };
        let stand_in = self.stand_ins.iter().rfind(suits);
        let texts = stand_in.map_or_else(|| carried_ptx(bytes), |ptx| vec![ptx.clone()]);
        if texts.is_empty() {
            return Err((NO_BINARY, NO_STAND_IN.into()));
        }
        Ok(texts)
    }
}
