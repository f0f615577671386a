//! Stand-ins for the calls that load a module or a library.

use std::ffi::{c_char, c_uint, c_void};

use cuvise_sys::driver::*;

use super::{DRIVERS, Driver, real};
use crate::fit::Job;
use crate::hooks::code::{Code, items};
use crate::hooks::fitted;

const PRESERVED: CUlibraryOption = CUlibraryOption::CU_LIBRARY_BINARY_IS_PRESERVED;

pub(super) fn register<const SLOT: usize>(table: &mut DriverApi) {
    table.cuModuleLoad = Some(cuModuleLoad::<SLOT>);
    table.cuModuleLoadData = Some(cuModuleLoadData::<SLOT>);
    table.cuModuleLoadDataEx = Some(cuModuleLoadDataEx::<SLOT>);
    table.cuModuleLoadFatBinary = Some(cuModuleLoadFatBinary::<SLOT>);
    table.cuLibraryLoadData = Some(cuLibraryLoadData::<SLOT>);
    table.cuLibraryLoadFromFile = Some(cuLibraryLoadFromFile::<SLOT>);
}

impl Driver {
    /// Calls `load` with the fitted code, or with none if the program's own call is to be made.
    unsafe fn load(
        &self,
        call: &str,
        code: Option<Code<'_>>,
        job: Job,
        load: &dyn Fn(Option<*const c_void>) -> CUresult,
    ) -> CUresult {
        // A library belongs to no context.
        let gpus = if job == Job::Library { self.all_gpus().to_vec() } else { self.current_gpu() };
        let Some((code, mut compiler)) = code.zip(self.compiler(job, gpus)) else {
            return load(None);
        };
        loop {
            let replacement = fitted(&compiler, call, &code).map(|bytes| aligned(&bytes));
            let status = load(replacement.as_ref().map(|words| words.as_ptr().cast()));
            if status != CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
                || !self.lower_limit(&mut compiler)
            {
                return status;
            }
        }
    }
}

/// A fatbin must start at a multiple of eight.
fn aligned(bytes: &[u8]) -> Vec<u64> {
    let word = |part: &[u8]| std::array::from_fn(|at| part.get(at).copied().unwrap_or(0));
    bytes.chunks(8).map(|part| u64::from_ne_bytes(word(part))).collect()
}

unsafe extern "C" fn cuModuleLoad<const SLOT: usize>(
    module: *mut CUmodule,
    path: *const c_char,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    driver.load("cuModuleLoad", Code::file(path), Job::Module, &|ptx| match ptx {
        Some(ptx) => real!(driver.cuModuleLoadData(module, ptx)),
        None => real!(driver.cuModuleLoad(module, path)),
    })
}

unsafe extern "C" fn cuModuleLoadData<const SLOT: usize>(
    module: *mut CUmodule,
    image: *const c_void,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    driver.load("cuModuleLoadData", Code::unsized_image(image), Job::Module, &|ptx| {
        real!(driver.cuModuleLoadData(module, ptx.unwrap_or(image)))
    })
}

unsafe extern "C" fn cuModuleLoadDataEx<const SLOT: usize>(
    module: *mut CUmodule,
    image: *const c_void,
    count: c_uint,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    driver.load("cuModuleLoadDataEx", Code::unsized_image(image), Job::Module, &|ptx| {
        real!(driver.cuModuleLoadDataEx(module, ptx.unwrap_or(image), count, keys, values))
    })
}

unsafe extern "C" fn cuModuleLoadFatBinary<const SLOT: usize>(
    module: *mut CUmodule,
    fatbin: *const c_void,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let code = Code::unsized_image(fatbin);
    driver.load("cuModuleLoadFatBinary", code, Job::Module, &|ptx| match ptx {
        Some(ptx) => real!(driver.cuModuleLoadData(module, ptx)),
        None => real!(driver.cuModuleLoadFatBinary(module, fatbin)),
    })
}

unsafe extern "C" fn cuLibraryLoadData<const SLOT: usize>(
    library: *mut CUlibrary,
    image: *const c_void,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
    count: c_uint,
    options: *mut CUlibraryOption,
    settings: *mut *mut c_void,
    len: c_uint,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let load = |image, options, settings, len| {
        real!(driver.cuLibraryLoadData(library, image, keys, values, count, options, settings, len))
    };
    driver.load("cuLibraryLoadData", Code::unsized_image(image), Job::Library, &|ptx| {
        let Some(ptx) = ptx else { return load(image, options, settings, len) };
        // The program's promise to keep its code does not hold for ours, so the driver must copy that.
        let mut options = items(options, len).to_vec();
        let mut settings = items(settings, len).to_vec();
        settings.resize(options.len(), std::ptr::null_mut());
        while let Some(at) = options.iter().position(|&option| option == PRESERVED) {
            options.remove(at);
            settings.remove(at);
        }
        load(ptx, options.as_mut_ptr(), settings.as_mut_ptr(), options.len() as c_uint)
    })
}

unsafe extern "C" fn cuLibraryLoadFromFile<const SLOT: usize>(
    library: *mut CUlibrary,
    path: *const c_char,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
    count: c_uint,
    options: *mut CUlibraryOption,
    settings: *mut *mut c_void,
    len: c_uint,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    // The driver refuses that promise for a file, but would take it for our text.
    let is_valid = !items(options, len).contains(&PRESERVED);
    let code = Code::file(path).filter(|_| is_valid);
    driver.load("cuLibraryLoadFromFile", code, Job::Library, &|ptx| match ptx {
        Some(ptx) => {
            real!(
                driver.cuLibraryLoadData(library, ptx, keys, values, count, options, settings, len)
            )
        }
        None => real!(
            driver
                .cuLibraryLoadFromFile(library, path, keys, values, count, options, settings, len)
        ),
    })
}
