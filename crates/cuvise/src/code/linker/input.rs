//! The linker's inputs: as given, validated, and ready for one attempt.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use cuvise_image::{Cubin, EntryKind, Fatbin, Format};

use crate::ptx::{Change, Fitter, Refusal, Signature, Target};
use crate::sys::CUjitInputType;
use crate::{Arch, CudaVersion, Error, ErrorKind, Policy, Result};

pub(super) struct Input<'a> {
    pub name: String,
    pub contents: Contents<'a>,
    /// Whether the caller has vouched for machine code. If not, anything but PTX is refused.
    pub may_be_image: bool,
}

pub(super) enum Contents<'a> {
    Bytes(Box<dyn AsRef<[u8]> + 'a>),
    File(PathBuf),
    #[cfg(feature = "toolkit")]
    Compiled(Cow<'a, crate::toolkit::Compiled>),
}

impl Input<'_> {
    pub fn file(path: &Path, may_be_image: bool) -> Self {
        Self {
            name: path.display().to_string(),
            contents: Contents::File(path.into()),
            may_be_image,
        }
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.contents {
            Contents::Bytes(bytes) => Ok((**bytes).as_ref().into()),
            Contents::File(path) => std::fs::read(path).map(Cow::Owned).map_err(|error| {
                let cause = format!("cannot read {}: {error}", self.name);
                Error::new(ErrorKind::Io, cause, "check the path").caused_by(error)
            }),
            #[cfg(feature = "toolkit")]
            Contents::Compiled(compiled) => {
                let code = compiled.ptx().map(str::as_bytes).or(compiled.cubin());
                let fix = "link it with `context.compiler().link(…)`, and add what that gives";
                code.map(Cow::Borrowed)
                    .ok_or_else(|| Error::argument(format!("{} is LTO-IR", self.name), fix))
            }
        }
    }

    /// Machine code that a compiler has made along with it.
    fn cubin(&self) -> Option<&[u8]> {
        match &self.contents {
            #[cfg(feature = "toolkit")]
            Contents::Compiled(compiled) => compiled.cubin(),
            _ => None,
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
pub(super) struct Prepared<'a> {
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

impl Prepared<'_> {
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
        let binary = input.cubin().and_then(|cubin| Binary::cubin(cubin.into(), driver, gpu).ok());
        let mut unit = Self { name: &input.name, ptx: None, binary };
        let container = |ty| Some(Binary { ty, bytes: bytes.into(), cubin: None });
        match if input.may_be_image { Format::of(bytes) } else { Format::Text } {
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
    pub fn prepare(&'a self, fitter: &Fitter, machine_code: bool) -> Result<Prepared<'a>> {
        let name = self.name;
        let text = self.ptx.as_deref();
        if let Some(Binary { ty, bytes, cubin }) =
            self.binary.as_ref().filter(|_| machine_code || text.is_none())
        {
            return Ok(Prepared {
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
        Ok(Prepared {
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
