//! The functions behind this library's symbols.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use cuvise_sim::internal::{DropIn, drop_in};
use cuvise_sys::driver::*;

use crate::interop;

/// Exactly the functions of the driver that is played. One that the simulator lacks says so, and
/// answers `CUDA_ERROR_NOT_SUPPORTED`.
pub static TABLE: LazyLock<DriverApi> =
    LazyLock::new(|| drop_in().map(complete).unwrap_or_default());

fn complete(DropIn { mut implemented, release }: DropIn) -> DriverApi {
    implemented.cuGetProcAddress = Some(find_v1);
    implemented.cuGetProcAddress_v2 = Some(find);
    let refusing = refusals();
    let address = |name: &str| match implemented.address(name) {
        _ if !exists_in(release, name) => ptr::null(),
        address if address.is_null() => refusing.address(name),
        address => address,
    };
    // SAFETY: each address comes from a field of the same type.
    unsafe { DriverApi::from_lookup(address) }
}

fn exists_in(release: u32, symbol: &str) -> bool {
    DriverApi::first_release(symbol).is_some_and(|first| first <= release)
}

#[cold]
fn refuse(name: &str) -> CUresult {
    eprintln!("cuvise-sim: {name} is not implemented");
    CUresult::CUDA_ERROR_NOT_SUPPORTED
}

/// A table in which each function calls `refuse`.
fn refusals() -> DriverApi {
    let mut table = DriverApi::default();
    macro_rules! refusing {
        ($(fn $name:ident($($arg:ident: $ty:ty),*);)*) => {$({
            unsafe extern "C" fn $name($(_: $ty),*) -> CUresult {
                refuse(stringify!($name))
            }
            table.$name = Some($name);
        })*};
    }
    cuvise_sys::with_driver_functions!(refusing);
    table
}

/// The newest ABI of `name` that `release` had.
fn newest(name: &str, release: u32) -> Option<*const c_void> {
    let symbols = (2..=5).rev().map(|abi| format!("{name}_v{abi}")).chain([name.to_owned()]);
    let old_enough = symbols.filter(|symbol| exists_in(release, symbol));
    let mut addresses = old_enough.map(|symbol| TABLE.address(&symbol));
    addresses.find(|address| !address.is_null()).or_else(|| interop::address(name))
}

/// `cuGetProcAddress_v2`. Not finding the function is no error.
unsafe extern "C" fn find(
    name: *const c_char,
    out: *mut *mut c_void,
    release: c_int,
    _flags: u64,
    status: *mut CUdriverProcAddressQueryResult,
) -> CUresult {
    if name.is_null() || out.is_null() {
        return CUresult::CUDA_ERROR_INVALID_VALUE;
    }
    // SAFETY: the caller owes a C string, and pointers that are null or valid for a write.
    unsafe {
        let address = newest(&CStr::from_ptr(name).to_string_lossy(), release as u32);
        out.write(address.unwrap_or_default().cast_mut());
        if !status.is_null() {
            status.write(match address {
                Some(_) => CUdriverProcAddressQueryResult::CU_GET_PROC_ADDRESS_SUCCESS,
                None => CUdriverProcAddressQueryResult::CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
            });
        }
    }
    CUresult::CUDA_SUCCESS
}

/// `cuGetProcAddress`, which fails if it does not find the function.
unsafe extern "C" fn find_v1(
    name: *const c_char,
    out: *mut *mut c_void,
    release: c_int,
    flags: u64,
) -> CUresult {
    // SAFETY: the caller owes the same as for `find`, and a success shows that `out` was written.
    unsafe {
        match find(name, out, release, flags, ptr::null_mut()) {
            CUresult::CUDA_SUCCESS if out.read().is_null() => CUresult::CUDA_ERROR_NOT_FOUND,
            code => code,
        }
    }
}
