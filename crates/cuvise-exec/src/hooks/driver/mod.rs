//! A driver in the process: what it takes, and the ways in which a program finds its functions.

mod link;
mod load;

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::{LazyLock, OnceLock};
use std::{io, ptr};

use cuvise_ptx::{Arch, CudaVersion, PtxVersion};
use cuvise_sys::driver::*;

use super::code::c_str;
use super::slots::{Slots, for_slot};
use super::{Exports, Links};
use crate::fit::{Compiler, Job, Product};

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;

static WANTS_PTX: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1"));

pub(super) static DRIVERS: Slots<Driver> = Slots::new();

#[derive(Default)]
pub(super) struct Driver {
    /// Its own functions.
    real: Box<DriverApi>,
    release: OnceLock<Option<CudaVersion>>,
    gpus: OnceLock<Vec<Arch>>,
    /// The newest PTX that it takes by its own word, once it has been asked.
    measured_limit: OnceLock<PtxVersion>,
    links: Links,
}

/// Calls one of the driver's own functions.
macro_rules! real {
    ($driver:ident.$function:ident($($argument:expr),* $(,)?)) => {
        match $driver.real.$function {
            Some(function) => function($($argument),*),
            None => CUresult::CUDA_ERROR_NOT_SUPPORTED,
        }
    };
}
use real;

pub(super) unsafe fn attach<'a>(base: usize, exports: &Exports<'a>) -> io::Result<Exports<'a>> {
    let real =
        Box::new(DriverApi::from_lookup(|name| exports.get(name).copied().unwrap_or_default()));
    let driver = Driver { real, ..Driver::default() };
    let ours = for_slot!(stand_ins, DRIVERS.claim(base, driver)?);
    let addresses = exports.keys().map(|&name| (name, ours.address(name)));
    Ok(addresses.filter(|(_, address)| !address.is_null()).collect())
}

/// `cuGetExportTable` is never among them, as the CUDA runtime checks the tables that it gives.
fn stand_ins<const SLOT: usize>() -> DriverApi {
    let mut table = DriverApi::default();
    table.cuGetProcAddress = Some(cuGetProcAddress::<SLOT>);
    table.cuGetProcAddress_v2 = Some(cuGetProcAddress_v2::<SLOT>);
    load::register::<SLOT>(&mut table);
    link::register::<SLOT>(&mut table);
    table
}

impl Driver {
    /// `None` if it does not tell its release, as the toolkit's stub does not.
    unsafe fn compiler(&self, job: Job, gpus: Vec<Arch>) -> Option<Compiler> {
        let release = (*self.release.get_or_init(|| {
            let mut version = 0;
            let status = real!(self.cuDriverGetVersion(&mut version));
            (status == SUCCESS).then(|| CudaVersion::from_raw(version.unsigned_abs()))
        }))?;
        let limit = self.measured_limit.get().copied().unwrap_or(release.max_ptx());
        Some(Compiler {
            product: Product::Driver,
            release,
            limit,
            gpus,
            job,
            wants_ptx: *WANTS_PTX,
        })
    }

    /// That of the current context, if there is one. Where all are alike, the driver is not asked.
    unsafe fn current_gpu(&self) -> Vec<Arch> {
        if let [only] = self.all_gpus() {
            return vec![*only];
        }
        let mut device = 0;
        let status = real!(self.cuCtxGetDevice(&mut device));
        Vec::from_iter((status == SUCCESS).then(|| self.arch_of(device)).flatten())
    }

    /// Each kind of GPU once. There is none until the driver has been initialised.
    unsafe fn all_gpus(&self) -> &[Arch] {
        if let Some(gpus) = self.gpus.get() {
            return gpus;
        }
        let mut count = 0;
        if real!(self.cuDeviceGetCount(&mut count)) != SUCCESS {
            return &[];
        }
        let arch = |ordinal| {
            let mut device = 0;
            let status = real!(self.cuDeviceGet(&mut device, ordinal));
            (status == SUCCESS).then(|| self.arch_of(device))?
        };
        let kinds: BTreeSet<_> = (0..count).filter_map(arch).collect();
        self.gpus.get_or_init(|| kinds.into_iter().collect())
    }

    unsafe fn arch_of(&self, device: CUdevice) -> Option<Arch> {
        let read = |attribute| {
            let mut value = 0;
            let status = real!(self.cuDeviceGetAttribute(&mut value, attribute, device));
            (status == SUCCESS).then_some(value)
        };
        let major = read(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = read(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Some(Arch::new(u16::try_from(major * 10 + minor).ok()?))
    }

    /// Puts a stand-in in place of the function that the driver has found for `name` in release `asked`.
    unsafe fn replace_found(
        &self,
        stand_ins: &DriverApi,
        name: *const c_char,
        asked: c_int,
        found: *mut *mut c_void,
    ) {
        let Some(plain) = c_str(name).and_then(|name| name.to_str().ok()) else { return };
        if stand_ins.address(plain).is_null() || found.is_null() || found.read().is_null() {
            return;
        }
        // A release that we do not know may have given the function another signature.
        let newest = CudaVersion::known().next_back().map_or(0, |it| it.to_raw() as c_int);
        if asked > newest {
            let mut known = ptr::null_mut();
            let _ = real!(self.cuGetProcAddress_v2(name, &mut known, newest, 0, ptr::null_mut()));
            if !known.is_null() && known != found.read() {
                return;
            }
        }
        let exists = |symbol: &&str| {
            !self.real.address(symbol).is_null()
                && DriverApi::first_release(symbol).is_some_and(|first| first as c_int <= asked)
        };
        if let Some(symbol) = [&format!("{plain}_v2"), plain].into_iter().find(exists) {
            found.write(stand_ins.address(symbol).cast_mut());
        }
    }
}

unsafe extern "C" fn cuGetProcAddress<const SLOT: usize>(
    name: *const c_char,
    found: *mut *mut c_void,
    release: c_int,
    flags: u64,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let status = real!(driver.cuGetProcAddress(name, found, release, flags));
    if status == SUCCESS {
        driver.replace_found(&stand_ins::<SLOT>(), name, release, found);
    }
    status
}

unsafe extern "C" fn cuGetProcAddress_v2<const SLOT: usize>(
    name: *const c_char,
    found: *mut *mut c_void,
    release: c_int,
    flags: u64,
    outcome: *mut CUdriverProcAddressQueryResult,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let status = real!(driver.cuGetProcAddress_v2(name, found, release, flags, outcome));
    if status == SUCCESS {
        driver.replace_found(&stand_ins::<SLOT>(), name, release, found);
    }
    status
}
