//! What to hand to a compiler in place of the code that a program gave it. These are pure functions.
//!
//! It uses no other folder.
//!
//! Code that a compiler takes is recognised by its headers alone, so that it is never changed, and costs
//! next to nothing.

#![forbid(unsafe_code)]

mod fatbin;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

use cuvise_image::Format;
use cuvise_ptx::internal::syntax::Header;
use cuvise_ptx::internal::takes_header;
use cuvise_ptx::{Arch, Change, CudaVersion, Fitter, PtxVersion, Refusal, RefusalKind, Target};

/// A driver or an nvJitLink, as one call uses it.
#[derive(Clone, Debug)]
pub(crate) struct Compiler {
    pub product: Product,
    pub release: CudaVersion,
    /// The newest PTX that it takes.
    pub limit: PtxVersion,
    /// The GPUs that the code may run on. It is empty if they are not known.
    pub gpus: Vec<Arch>,
    pub job: Job,
    /// Whether it has been told to pass over machine code.
    pub wants_ptx: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Product {
    Driver,
    NvJitLink,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Job {
    Module,
    /// A load that the driver may put off until a kernel is used.
    Library,
    Link,
    /// A link that takes a fatbin's LTO-IR, where it has some.
    OptimisingLink,
}

/// What to give in place of the program's code.
#[derive(Debug)]
pub(crate) struct Fit {
    /// PTX that ends in a NUL, or for [`Job::Library`] perhaps a fatbin.
    pub code: Vec<u8>,
    pub gpus: Vec<Arch>,
    pub changes: Vec<Change>,
    /// A build that the compiler would have chosen, and why that does not fit.
    pub passed_over: Option<(Target, String)>,
}

#[derive(Debug)]
pub(crate) struct Unfit {
    pub cause: String,
    pub fix: String,
}

impl Compiler {
    /// Judges PTX, a fatbin or any other image. `None` if the compiler takes it, or it is not ours to judge.
    pub fn judge(&self, code: &[u8]) -> Result<Option<Fit>, Unfit> {
        match Format::of(code) {
            Format::Fatbin => self.judge_fatbin(code),
            Format::Text if matches!(code, [0xff, 0xfe, _] | [0xfe, 0xff]) => Err(Unfit {
                cause: "the text is in UTF-16, which this call takes to end at its first character"
                    .into(),
                fix: "save the file as UTF-8".into(),
            }),
            // Tile IR, LTO-IR and formats to come open with such a byte.
            Format::Text if !code.iter().take(4).any(|&byte| byte == 0x7f) => self.judge_ptx(code),
            _ => Ok(None),
        }
    }

    fn judge_ptx(&self, code: &[u8]) -> Result<Option<Fit>, Unfit> {
        let text = text_of(code);
        let header = header_in(text).filter(|_| text.is_ascii());
        let gpus = self.gpus_for(header.as_ref().map(|header| header.target.arch()));
        let is_taken = header.is_some_and(|header| {
            gpus.iter().all(|&gpu| takes_header(&self.fitter(gpu), header.version, header.target))
        });
        if is_taken {
            return Ok(None);
        }
        Ok(Some(self.fit(text, gpus[0])?).filter(|fit| !fit.changes.is_empty()))
    }

    /// The GPUs that count for code which was built for `oldest` and later ones, oldest first and never none.
    ///
    /// An older GPU counts only if there is no other. It may just drive a display.
    fn gpus_for(&self, oldest: Option<Arch>) -> Vec<Arch> {
        let mut gpus = self.gpus.clone();
        gpus.sort();
        let newest_built = || Arch::known().rfind(|gpu| gpu.is_compiled_by(self.release));
        let last_resort = gpus.last().copied().or(oldest).or_else(newest_built);
        gpus.retain(|&gpu| oldest.is_some_and(|oldest| gpu >= oldest));
        if gpus.is_empty() {
            gpus.push(last_resort.unwrap_or(Arch::new(0)));
        }
        gpus
    }

    fn fitter(&self, gpu: Arch) -> Fitter {
        Fitter::new(self.release, gpu).limit(self.limit)
    }

    fn fit(&self, text: &[u8], gpu: Arch) -> Result<Fit, Unfit> {
        match self.fitter(gpu).fit(text) {
            Ok(fitted) => Ok(Fit {
                code: [fitted.text().as_bytes(), b"\0"].concat(),
                gpus: vec![gpu],
                changes: fitted.changes().to_vec(),
                passed_over: None,
            }),
            Err(refusal) => Err(Unfit { cause: refusal.cause(), fix: self.fix(&refusal, gpu) }),
        }
    }

    /// A refusal's own fix is written for a driver, and for someone who can choose a policy.
    fn fix(&self, refusal: &Refusal, gpu: Arch) -> String {
        match (refusal.kind(), refusal.needs()) {
            (RefusalKind::Policy, _) => format!("compile the source for {gpu} or older"),
            (_, Some(needs)) if self.product == Product::NvJitLink => {
                format!("install nvJitLink {} or later", needs.first_release())
            }
            _ => refusal.fix().to_owned(),
        }
    }
}

/// The header of PTX. It is nearly always well within the first bytes, and then only those are read.
fn header_in(text: &[u8]) -> Option<Header> {
    const FIRST_BYTES: usize = 1024;
    let parse = |text: &[u8]| Header::parse(str::from_utf8(text).ok()?).ok();
    let is_whole = |it: &Header| it.target_spans.iter().all(|span| span.end < FIRST_BYTES / 2);
    text.get(..FIRST_BYTES).and_then(parse).filter(is_whole).or_else(|| parse(text))
}

/// The text as far as a compiler reads it, which is to the first NUL. A file in UTF-16 is full of those.
fn text_of(code: &[u8]) -> &[u8] {
    match code {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => code,
        _ => &code[..memchr::memchr(0, code).unwrap_or(code.len())],
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { release, limit, .. } = self;
        match self.product {
            Product::Driver => write!(f, "the driver (CUDA {release}, PTX up to {limit})"),
            Product::NvJitLink => write!(f, "nvJitLink {release} (PTX up to {limit})"),
        }
    }
}
