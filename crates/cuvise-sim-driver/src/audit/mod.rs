//! This library as the loader's auditor (see `rtld-audit(7)`), which `cuvise exec --sim` makes it.
//!
//! The loader then has two copies of it. The auditor's copy has a C library of its own, and no machine.

mod line_info;
mod runtime;

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::sync::LazyLock;

use cuvise_exec::internal::{LinkMap, own_path};
use libc::Elf64_Sym;

use crate::hide::hide_newer_functions;

const AUDIT_VERSION: c_uint = 1;
const LA_FLG_BINDTO: c_uint = 1;
const LA_FLG_BINDFROM: c_uint = 2;

static OWN_PATH: LazyLock<CString> = LazyLock::new(own_path);

fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_offered: c_uint) -> c_uint {
    LazyLock::force(&OWN_PATH);
    AUDIT_VERSION
}

/// A program gets the simulator even if it asks for the driver by a path, or has one in its `RPATH`.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _cookie: *mut usize,
    _stage: c_uint,
) -> *const c_char {
    // SAFETY: the loader gives a C string.
    let is_driver = file_name(unsafe { CStr::from_ptr(name) }).starts_with(b"libcuda.so");
    if is_driver { OWN_PATH.as_ptr() } else { name }
}

/// The loader keeps the last argument, and gives it back with each symbol of that library.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(
    map: *const LinkMap,
    _namespace: isize,
    is_old_runtime: &mut usize,
) -> c_uint {
    // SAFETY: the loader gives a valid map, whose name is a C string.
    let path = unsafe { CStr::from_ptr((*map).name) };
    if path == &**OWN_PATH {
        // SAFETY: the loader has just mapped it.
        unsafe { (*map).with_object(hide_newer_functions) };
    }
    let file = file_name(path);
    let is_compiler = file.starts_with(b"libnvrtc") || file.starts_with(b"libnvJitLink");
    *is_old_runtime = usize::from(file.starts_with(b"libcudart") && runtime::note(path));
    LA_FLG_BINDFROM | if is_compiler || *is_old_runtime != 0 { LA_FLG_BINDTO } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_symbind64(
    symbol: *const Elf64_Sym,
    _index: c_uint,
    _from: *mut usize,
    to_old_runtime: &usize,
    _flags: *mut c_uint,
    name: *const c_char,
) -> usize {
    // SAFETY: the loader gives a valid symbol, whose value is its address here, and its name.
    let (address, name) = unsafe { ((*symbol).st_value as usize, CStr::from_ptr(name).to_bytes()) };
    match name {
        b"cudaRuntimeGetVersion" if *to_old_runtime != 0 => {
            runtime::cudaRuntimeGetVersion as *const c_void as usize
        }
        _ => line_info::wrap(name, address).unwrap_or(address),
    }
}
