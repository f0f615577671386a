//! Stand-ins for nvJitLink's calls. Its PTX is fitted to its own release, whatever the driver's is.
//!
//! It exports each function once for each release that a program may have been built with, as in
//! `__nvJitLinkAddData_12_4`. All those do the same, and so have one stand-in.

use std::ffi::{c_char, c_void};
use std::io;

use cuvise_ptx::{Arch, CudaVersion};
use cuvise_sys::nvjitlink::*;

use super::code::{Code, c_str, items};
use super::slots::{Slots, for_slot};
use super::{Exports, Link, Links, fitted};
use crate::fit::{Compiler, Job, Product};

const PTX: nvJitLinkInputType = nvJitLinkInputType::NVJITLINK_INPUT_PTX;
const FATBIN: nvJitLinkInputType = nvJitLinkInputType::NVJITLINK_INPUT_FATBIN;
const ANY: nvJitLinkInputType = nvJitLinkInputType::NVJITLINK_INPUT_ANY;

pub(super) static LINKERS: Slots<Linker> = Slots::new();

pub(super) struct Linker {
    /// Its own functions.
    real: NvJitLinkApi,
    release: CudaVersion,
    links: Links,
}

/// Calls one of nvJitLink's own functions.
macro_rules! real {
    ($linker:ident.$function:ident($($argument:expr),*)) => {
        match $linker.real.$function {
            Some(function) => function($($argument),*),
            None => nvJitLinkResult::NVJITLINK_ERROR_INTERNAL,
        }
    };
}

pub(super) unsafe fn attach<'a>(base: usize, exports: &Exports<'a>) -> io::Result<Exports<'a>> {
    let Some(release) = exports.keys().filter_map(|symbol| split(symbol).1).max() else {
        return Err(io::Error::other("its functions do not tell its release"));
    };
    let newest = |name: &str| format!("__{name}_{}_{}", release.major(), release.minor());
    let real =
        NvJitLinkApi::from_lookup(|it| exports.get(&*newest(it)).copied().unwrap_or_default());
    let linker = Linker { real, release, links: Links::default() };
    let ours = for_slot!(stand_ins, LINKERS.claim(base, linker)?);
    let addresses = exports.keys().map(|&symbol| (symbol, ours.address(split(symbol).0)));
    Ok(addresses.filter(|(_, address)| !address.is_null()).collect())
}

/// The function that a symbol is, and the release that it is for.
fn split(symbol: &str) -> (&str, Option<CudaVersion>) {
    let versioned = || {
        let (function, release) = symbol.strip_prefix("__")?.split_once('_')?;
        let (major, minor) = release.split_once('_')?;
        Some((function, Some(CudaVersion::new(major.parse().ok()?, minor.parse().ok()?))))
    };
    versioned().unwrap_or((symbol, None))
}

fn stand_ins<const SLOT: usize>() -> NvJitLinkApi {
    let mut table = NvJitLinkApi::default();
    table.nvJitLinkCreate = Some(nvJitLinkCreate::<SLOT>);
    table.nvJitLinkAddData = Some(nvJitLinkAddData::<SLOT>);
    table.nvJitLinkAddFile = Some(nvJitLinkAddFile::<SLOT>);
    table.nvJitLinkDestroy = Some(nvJitLinkDestroy::<SLOT>);
    table
}

impl Linker {
    /// The PTX to add to a link in place of `code`.
    fn fitted_input(
        &self,
        call: &str,
        handle: nvJitLinkHandle,
        code: Option<Code<'_>>,
    ) -> Option<Vec<u8>> {
        let Link { gpu, job } = self.links.get(handle.addr());
        let compiler = Compiler {
            product: Product::NvJitLink,
            release: self.release,
            limit: self.release.max_ptx(),
            gpus: Vec::from_iter(gpu),
            job,
            wants_ptx: false,
        };
        fitted(&compiler, call, &code?)
    }
}

unsafe extern "C" fn nvJitLinkCreate<const SLOT: usize>(
    handle: *mut nvJitLinkHandle,
    count: u32,
    options: *mut *const c_char,
) -> nvJitLinkResult {
    let linker = LINKERS.get(SLOT);
    let status = real!(linker.nvJitLinkCreate(handle, count, options));
    if status == nvJitLinkResult::NVJITLINK_SUCCESS {
        let mut link = Link { gpu: None, job: Job::Link };
        for option in items(options, count).iter().filter_map(|&it| c_str(it)?.to_str().ok()) {
            if let Some(arch) = option.strip_prefix("-arch=") {
                link.gpu = arch.parse::<Arch>().ok();
            } else if option == "-lto" {
                link.job = Job::OptimisingLink;
            }
        }
        linker.links.lock().insert(handle.read().addr(), link);
    }
    status
}

unsafe extern "C" fn nvJitLinkAddData<const SLOT: usize>(
    handle: nvJitLinkHandle,
    kind: nvJitLinkInputType,
    data: *const c_void,
    size: usize,
    name: *const c_char,
) -> nvJitLinkResult {
    let linker = LINKERS.get(SLOT);
    let code = matches!(kind, PTX | FATBIN | ANY).then(|| Code::sized(data, size, name)).flatten();
    match linker.fitted_input("nvJitLinkAddData", handle, code) {
        Some(ptx) => {
            real!(linker.nvJitLinkAddData(handle, PTX, ptx.as_ptr().cast(), ptx.len(), name))
        }
        None => real!(linker.nvJitLinkAddData(handle, kind, data, size, name)),
    }
}

unsafe extern "C" fn nvJitLinkAddFile<const SLOT: usize>(
    handle: nvJitLinkHandle,
    kind: nvJitLinkInputType,
    path: *const c_char,
) -> nvJitLinkResult {
    let linker = LINKERS.get(SLOT);
    let code = matches!(kind, PTX | FATBIN | ANY).then(|| Code::file(path)).flatten();
    match linker.fitted_input("nvJitLinkAddFile", handle, code) {
        Some(ptx) => {
            real!(linker.nvJitLinkAddData(handle, PTX, ptx.as_ptr().cast(), ptx.len(), path))
        }
        None => real!(linker.nvJitLinkAddFile(handle, kind, path)),
    }
}

unsafe extern "C" fn nvJitLinkDestroy<const SLOT: usize>(
    handle: *mut nvJitLinkHandle,
) -> nvJitLinkResult {
    let linker = LINKERS.get(SLOT);
    if let Some(handle) = handle.as_ref() {
        linker.links.lock().remove(&handle.addr());
    }
    real!(linker.nvJitLinkDestroy(handle))
}
