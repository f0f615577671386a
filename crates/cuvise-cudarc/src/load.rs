//! Loading PTX into a cudarc context.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, DriverError};
#[cfg(doc)]
use cuvise::ErrorKind::*;
use cuvise::internal::Catalog;
use cuvise::ptx::{Fitter, Signature};
use cuvise::{Arch, CudaVersion, Error, ErrorKind, Policy, Result};

use crate::from_cudarc;

/// Fits PTX to the driver and GPU of a cudarc context, for its `load_module`.
///
/// ```no_run
/// # let ptx = ".version 9.5\n.target sm_75\n.address_size 64\n";
/// let context = cudarc::driver::CudaContext::new(0)?;
/// let module = context.load_module(cuvise_cudarc::fit(&context, ptx)?.into())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// [`InvalidCode`] if the text is not PTX, and [`IncompatibleCode`] if it needs a newer driver or
/// another GPU.
pub fn fit(context: &CudaContext, ptx: impl AsRef<[u8]>) -> Result<String> {
    let fitter = Fitter::new(driver_of(context)?, gpu_of(context)?);
    Ok(fitter.fit(&ptx)?.into_text().into_owned())
}

/// A [`cuvise::Library`] whose kernels are cudarc's.
///
/// Asking for a kernel cuts it out, fits it and has cudarc load only that. Kernels that share a
/// variable are loaded together. Clones share a library, and it works on any thread.
///
/// Unlike a `cuvise::Library`, it never turns to a toolkit for code that the driver cannot take.
///
/// ```no_run
/// # let ptx = ".version 9.5\n.target sm_75\n.address_size 64\n.entry nothing() { ret; }";
/// let context = cudarc::driver::CudaContext::new(0)?;
/// let library = cuvise_cudarc::Library::new(&context, ptx)?;
/// for kernel in library.signatures() {
///     let function = library.load_function(kernel.name())?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Library {
    context: Arc<CudaContext>,
    catalog: Arc<Catalog<Arc<CudaModule>>>,
}

impl Library {
    /// Indexes `ptx`, which may be anything that [`cuvise::Context::library`] takes, and compiles
    /// nothing yet.
    ///
    /// # Errors
    ///
    /// As for [`cuvise::Context::library`].
    pub fn new(context: &Arc<CudaContext>, ptx: impl AsRef<[u8]>) -> Result<Self> {
        let mut catalog = Catalog::new(driver_of(context)?, gpu_of(context)?, Policy::Default);
        catalog.add("the PTX", ptx.as_ref())?;
        catalog.link()?;
        Ok(Self { context: Arc::clone(context), catalog: Arc::new(catalog) })
    }

    /// Every kernel, whether or not it would load here.
    pub fn signatures(&self) -> &[Signature] {
        self.catalog.signatures()
    }

    /// The kernel of this name, compiled now unless it was asked for before.
    ///
    /// # Errors
    ///
    /// As for [`cuvise::Library::kernel`].
    pub fn load_function(&self, name: &str) -> Result<CudaFunction> {
        self.load_module(name)?.load_function(name).map_err(from_cudarc)
    }

    /// The module that has this kernel, and so the variables that it uses.
    ///
    /// # Errors
    ///
    /// As for [`cuvise::Library::kernel`].
    pub fn load_module(&self, kernel: &str) -> Result<Arc<CudaModule>> {
        self.catalog.module(kernel, |cut| {
            let fitted = self.catalog.fitter().fit(&cut.text())?.into_text().into_owned();
            self.context.load_module(fitted.into()).map_err(from_loading)
        })
    }
}

fn from_loading(error: DriverError) -> Error {
    match error.0 {
        CUresult::CUDA_ERROR_INVALID_PTX => Error::new(
            ErrorKind::InvalidCode,
            format!("the driver does not compile it: {error}"),
            "load it with `cuvise::Context::library`, whose error has the driver's log",
        ),
        _ => from_cudarc(error),
    }
}

fn gpu_of(context: &CudaContext) -> Result<Arch> {
    let (major, minor) = context.compute_capability().map_err(from_cudarc)?;
    Ok(Arch::new((major * 10 + minor) as u16))
}

fn driver_of(_loaded: &CudaContext) -> Result<CudaVersion> {
    let mut version = 0;
    // SAFETY: the pointer is valid for a write, and the context shows that the driver is loaded.
    let status = unsafe { cudarc::driver::sys::cuDriverGetVersion(&mut version) };
    status.result().map_err(from_cudarc)?;
    Ok(CudaVersion::from_raw(version.unsigned_abs()))
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("kernels", &self.signatures().len()).finish_non_exhaustive()
    }
}
