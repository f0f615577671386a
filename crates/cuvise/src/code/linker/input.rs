//! The linker's inputs: as given, validated, and ready for one attempt.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use cuvise_image::{Cubin, EntryKind, Fatbin, Format};

use crate::ptx::{Change, Fitter, Refusal, Signature, Target};
use crate::sys::CUjitInputType;
use crate::{Arch, CudaVersion, Error, ErrorKind, Policy, Result};

/// What the caller said that an input is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Anything else is refused, as the caller has not vouched for machine code.
    Ptx,
    Any,
    /// The driver cannot read this, and the toolkit's linker can.
    #[cfg(feature = "toolkit")]
    LtoIr,
}

pub(super) struct Input<'a> {
    pub name: String,
    pub kind: Kind,
    pub source: Source<'a>,
    /// Machine code that a compiler made from this PTX.
    pub cubin: Option<&'a [u8]>,
}

pub(super) enum Source<'a> {
    Memory(Box<dyn AsRef<[u8]> + 'a>),
    File(PathBuf),
}

impl<'a> Input<'a> {
    pub fn memory(kind: Kind, number: usize, bytes: impl AsRef<[u8]> + 'a) -> Self {
        let source = Source::Memory(Box::new(bytes));
        Self { name: format!("input {number}"), kind, source, cubin: None }
    }

    pub fn file(kind: Kind, path: &Path) -> Self {
        Self {
            name: path.display().to_string(),
            kind,
            source: Source::File(path.to_owned()),
            cubin: None,
        }
    }

    pub fn read_for_library(&self) -> Result<Cow<'_, [u8]>> {
        #[cfg(feature = "toolkit")]
        if self.kind == Kind::LtoIr {
            return Err(self.unlinked_lto_ir());
        }
        self.read()
    }

    #[cfg(feature = "toolkit")]
    fn unlinked_lto_ir(&self) -> Error {
        let fix = "link it with `context.compiler().link(…)`, and add what that gives";
        Error::argument(format!("{} is LTO-IR", self.name), fix)
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.source {
            Source::Memory(bytes) => Ok((**bytes).as_ref().into()),
            Source::File(path) => std::fs::read(path).map(Cow::Owned).map_err(|error| {
                Error::new(
                    ErrorKind::Io,
                    format!("cannot read {}: {error}", self.name),
                    "check the path",
                )
            }),
        }
    }
}

/// A validated input, in each form that this machine could use. It has at least one.
pub(super) struct Unit<'a> {
    pub name: &'a str,
    pub ptx: Option<Cow<'a, [u8]>>,
    pub binary: Option<Binary<'a>>,
}

pub(super) struct Binary<'a> {
    ty: CUjitInputType,
    bytes: Cow<'a, [u8]>,
    cubin: Option<Cubin>,
}

/// An input as the driver gets it.
pub(super) struct Piece<'a> {
    pub name: &'a str,
    pub ty: CUjitInputType,
    /// PTX ends in a NUL here.
    pub bytes: Cow<'a, [u8]>,
    pub is_relocatable: bool,
    pub changes: Vec<Change>,
    pub doubt: Option<Refusal>,
    pub signatures: Vec<Signature>,
    pub variables: Vec<String>,
    /// What the source was compiled for.
    pub target: Option<Target>,
}

impl Piece<'_> {
    pub fn is_ptx(&self) -> bool {
        self.ty == CUjitInputType::CU_JIT_INPUT_PTX
    }
}

impl<'a> Unit<'a> {
    pub fn new(
        input: &'a Input<'_>,
        bytes: &'a [u8],
        driver: CudaVersion,
        gpu: Arch,
        policy: Policy,
    ) -> Result<Self> {
        let binary = input.cubin.and_then(|cubin| Binary::cubin(cubin.into(), driver, gpu).ok());
        let mut unit = Self { name: &input.name, ptx: None, binary };
        let container = |ty| Some(Binary { ty, bytes: bytes.into(), cubin: None });
        let format = match input.kind {
            Kind::Ptx => Format::Text,
            Kind::Any => Format::of(bytes),
            #[cfg(feature = "toolkit")]
            Kind::LtoIr => return Err(input.unlinked_lto_ir()),
        };
        match format {
            Format::Cubin => unit.binary = Some(Binary::cubin(bytes.into(), driver, gpu)?),
            Format::Fatbin => {
                unit.unpack(&Fatbin::parse(bytes).map_err(Error::damaged)?, driver, gpu, policy)?
            }
            Format::Object => {
                cuvise_image::check_object(bytes).map_err(Error::damaged)?;
                unit.binary = container(CUjitInputType::CU_JIT_INPUT_OBJECT);
            }
            Format::Library => {
                cuvise_image::check_library(bytes).map_err(Error::damaged)?;
                unit.binary = container(CUjitInputType::CU_JIT_INPUT_LIBRARY);
            }
            _ => unit.ptx = Some(bytes.into()),
        }
        Ok(unit)
    }

    /// Takes the best cubin that suits the machine, and the best PTX that fits or else the best.
    fn unpack(
        &mut self,
        fatbin: &Fatbin<'a>,
        driver: CudaVersion,
        gpu: Arch,
        policy: Policy,
    ) -> Result<()> {
        let fitter = Fitter::new(driver, gpu).policy(policy);
        for entry in fatbin.candidates(gpu) {
            if entry.kind() == EntryKind::Ptx {
                let text = entry.contents().map_err(Error::damaged)?;
                let fits = fitter.fit(&text).is_ok();
                if fits || self.ptx.is_none() {
                    self.ptx = Some(text);
                }
                if fits {
                    break;
                }
            } else if self.binary.is_none() {
                match Binary::cubin(entry.contents().map_err(Error::damaged)?, driver, gpu) {
                    Err(error) if error.kind() == ErrorKind::IncompatibleCode => {}
                    binary => self.binary = Some(binary?),
                }
            }
        }
        if self.ptx.is_some() || self.binary.is_some() {
            return Ok(());
        }
        let held: Vec<_> = fatbin.entries().iter().map(|entry| entry.arch().to_string()).collect();
        let cause = format!(
            "the fatbin has no PTX, and none of its code ({}) suits {gpu} on CUDA {driver}",
            held.join(", ")
        );
        Err(Error::new(
            ErrorKind::IncompatibleCode,
            cause,
            "build it with PTX included: `-gencode arch=compute_NN,code=compute_NN`",
        ))
    }

    /// The machine code, which is empty if it has none.
    #[cfg(feature = "toolkit")]
    pub fn image(&self) -> &[u8] {
        self.binary.as_ref().map_or(&[], |binary| &binary.bytes)
    }

    /// The machine code if `machine_code` asks for it or there is no PTX, else the fitted PTX.
    pub fn piece(&'a self, fitter: &Fitter, machine_code: bool) -> Result<Piece<'a>> {
        let name = self.name;
        let text = self.ptx.as_deref();
        if let Some(Binary { ty, bytes, cubin }) =
            self.binary.as_ref().filter(|_| machine_code || text.is_none())
        {
            return Ok(Piece {
                name,
                ty: *ty,
                bytes: Cow::Borrowed(bytes),
                is_relocatable: cubin.as_ref().is_none_or(Cubin::is_relocatable),
                changes: Vec::new(),
                doubt: None,
                signatures: cubin.iter().flat_map(Cubin::kernels).cloned().collect(),
                variables: Vec::new(),
                target: cubin.as_ref().map(|cubin| cubin.arch().into()),
            });
        }
        let fitted = fitter.fit_anyway(text.unwrap_or_default())?;
        let outline = fitted.outline();
        Ok(Piece {
            name,
            ty: CUjitInputType::CU_JIT_INPUT_PTX,
            is_relocatable: false,
            changes: fitted.changes().to_vec(),
            doubt: fitted.doubt().cloned(),
            signatures: outline.kernels().to_vec(),
            variables: outline.globals().map(|(name, _)| name.to_owned()).collect(),
            target: Some(outline.target()),
            bytes: (fitted.into_text().into_owned() + "\0").into_bytes().into(),
        })
    }
}

impl<'a> Binary<'a> {
    fn cubin(bytes: Cow<'a, [u8]>, driver: CudaVersion, gpu: Arch) -> Result<Self> {
        let cubin = Cubin::parse(&bytes).map_err(Error::damaged)?;
        let cause = match cubin.toolkit() {
            _ if !cubin.runs_on(gpu) => {
                format!("the cubin is for {}, and does not run on {gpu}", cubin.arch())
            }
            Some(toolkit) if !cubin.loads_with(driver) => {
                format!("the cubin is from CUDA {toolkit}, a later major release than the driver")
            }
            _ => {
                return Ok(Self {
                    ty: CUjitInputType::CU_JIT_INPUT_CUBIN,
                    bytes,
                    cubin: Some(cubin),
                });
            }
        };
        let fix = format!(
            "ship PTX, or build the cubin for {gpu} with a CUDA {} toolkit",
            driver.major()
        );
        Err(Error::new(ErrorKind::IncompatibleCode, cause, fix))
    }
}
