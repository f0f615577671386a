//! Whether one image loads on one driver and GPU, and which of its kernels do.

use std::collections::HashSet;

use anyhow::Result;
use cuvise::ptx::{Fitter, Signature};
use cuvise::{Arch, CudaVersion};

use super::assembler::Assembler;
use super::image::{Image, Ptx};

/// Of a whole image. Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    AsIs,
    Fitted,
    Cannot,
    /// The driver does not support the GPU.
    NoMachine,
}

/// The order puts the best first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verdict {
    pub status: Status,
    pub is_confirmed: bool,
    pub reason: Option<String>,
}

/// A verdict, and the kernels that load, each by itself if not as a whole.
pub struct Trial<'i> {
    pub verdict: Verdict,
    pub loading: Vec<&'i str>,
}

/// A driver and a GPU, and the assembler of that release if there is one.
pub struct Machine<'a> {
    pub driver: CudaVersion,
    pub gpu: Arch,
    pub assembler: Option<&'a Assembler>,
}

impl Verdict {
    pub fn plain(status: Status) -> Self {
        Self { status, is_confirmed: false, reason: None }
    }
}

impl Trial<'_> {
    fn cannot(reason: impl Into<String>) -> Self {
        let verdict = Verdict { reason: Some(reason.into()), ..Verdict::plain(Status::Cannot) };
        Self { verdict, loading: Vec::new() }
    }
}

impl Machine<'_> {
    /// `None` for what is not known to be code.
    pub fn try_image<'i>(&self, image: &'i Image) -> Result<Option<Trial<'i>>> {
        Ok(Some(match image {
            Image::Ptx(ptx) => self.try_ptx(ptx)?,
            Image::Cubin(cubin) if !cubin.runs_on(self.gpu) => {
                Trial::cannot("no machine code for this GPU")
            }
            Image::Cubin(cubin) if !cubin.loads_with(self.driver) => {
                Trial::cannot("machine code from a later major release")
            }
            Image::Cubin(cubin) => Trial {
                verdict: Verdict::plain(Status::AsIs),
                loading: cubin.kernels().iter().map(Signature::name).collect(),
            },
            Image::LtoIr(_) => Trial::cannot("LTO-IR must be linked first, with nvJitLink"),
            Image::Damaged(_) => Trial::cannot("an image cannot be read"),
            Image::Unread(_) => return Ok(None),
        }))
    }

    fn try_ptx<'i>(&self, ptx: &'i Ptx) -> Result<Trial<'i>> {
        let index = &ptx.builds.all()[0];
        let fitter = Fitter::new(self.driver, self.gpu);
        let fitted = match index.fit(&fitter) {
            Ok(fitted) => fitted,
            Err(refusal) => {
                let construct = refusal.construct().unwrap_or("it");
                return Ok(Trial::cannot(format!("{construct} is refused by the default policy")));
            }
        };
        let doubt = fitted.doubt().map(cuvise::ptx::internal::cause_on_any_gpu);
        let unfit: HashSet<_> = index.blame(&fitted).into_iter().map(|unfit| unfit.name).collect();
        let mut loading: Vec<_> = index.kernel_names().filter(|it| !unfit.contains(it)).collect();

        let mut reason = doubt.clone();
        if let Some(assembler) = self.assembler {
            let objection = assembler.objection(fitted.text(), self.gpu)?;
            match objection {
                None => loading = index.kernel_names().collect(),
                // It knows of something that we do not, so it is asked about each kernel.
                Some(_) if doubt.is_none() => {
                    for kernel in std::mem::take(&mut loading) {
                        let cut = index.cut(&[kernel]);
                        let objection = assembler.objection(fitter.fit(&cut)?.text(), self.gpu)?;
                        loading.extend(objection.is_none().then_some(kernel));
                    }
                }
                Some(_) => {}
            }
            reason = objection.map(|objection| doubt.unwrap_or(objection));
        }
        let status = match reason {
            Some(_) => Status::Cannot,
            None if ptx.needs_cleaning || !fitted.changes().is_empty() => Status::Fitted,
            None => Status::AsIs,
        };
        let verdict = Verdict { status, is_confirmed: self.assembler.is_some(), reason };
        Ok(Trial { verdict, loading })
    }
}
