//! The one machine of a process that has loaded the simulator in place of NVIDIA's library.

use std::sync::{Arc, OnceLock};

use super::interop;
use super::prelude::*;
use super::table::{exists, table};
use crate::config::Config;
use crate::state::Shared;

const SLOT: usize = 0;

/// The functions of the machine that `CUVISE_SIM` describes: exactly those of the driver that it
/// plays. One that the simulator lacks says so, and answers `CUDA_ERROR_NOT_SUPPORTED`.
#[inline]
pub fn drop_in() -> &'static DriverApi {
    static MACHINE: OnceLock<(DriverApi, Option<Arc<Shared>>)> = OnceLock::new();
    let start = || {
        let shared = Shared::register(config(), SLOT..SLOT + 1);
        (shared.as_deref().map(complete_table).unwrap_or_default(), shared)
    };
    &MACHINE.get_or_init(start).0
}

/// The release of that driver, as `cuDriverGetVersion` numbers it. Asking does not start the machine.
pub fn played_release() -> Option<u32> {
    let config = Config::default().with(&std::env::var("CUVISE_SIM").unwrap_or_default()).ok()?;
    Some(config.driver.to_raw())
}

fn config() -> Config {
    // Programs that know nothing of us rely on what real drivers do with pageable memory.
    let defaults = Config { late_pageable: false, ..Config::default() };
    let config = defaults.clone().with(&std::env::var("CUVISE_SIM").unwrap_or_default());
    config.unwrap_or_else(|error| {
        eprintln!("cuvise-sim: CUVISE_SIM: {error}");
        Config { init_error: INVALID_VALUE.0, ..defaults }
    })
}

fn complete_table(shared: &Shared) -> DriverApi {
    // SAFETY: the function may be called at any time.
    unsafe { libc::atexit(summarise) };
    let mut implemented = table(shared);
    implemented.cuGetProcAddress = Some(find_v1);
    implemented.cuGetProcAddress_v2 = Some(find);
    let refusing = refusals();
    let address = |name: &str| match implemented.address(name) {
        _ if !exists(name, &shared.config) => std::ptr::null(),
        address if address.is_null() => refusing.address(name),
        address => address,
    };
    // SAFETY: each address comes from a field of the same type.
    unsafe { DriverApi::from_lookup(address) }
}

extern "C" fn summarise() {
    // A forked child has its parent's warnings, and perhaps a lock that no thread will release.
    let shared = Shared::at(SLOT).filter(|shared| shared.process == std::process::id());
    if let Some(state) =
        shared.as_ref().and_then(|it| it.state.try_lock_for(std::time::Duration::from_secs(1)))
    {
        eprint!("{}", state.findings.summary());
    }
}

#[cold]
fn refuse(name: &str) -> CUresult {
    eprintln!("cuvise-sim: {name} is not implemented");
    NOT_SUPPORTED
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

/// The newest ABI of `name` that `version` had. Not finding one is no error.
unsafe extern "C" fn find(
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
    _flags: u64,
    status: *mut CUdriverProcAddressQueryResult,
) -> CUresult {
    let Ok(name) = text(name) else { return INVALID_VALUE };
    let symbols = (2..=5).rev().map(|abi| format!("{name}_v{abi}")).chain([name.to_string()]);
    let is_old_enough = |symbol: &String| {
        DriverApi::first_release(symbol).is_some_and(|first| first <= version as u32)
    };
    let mut addresses = symbols.filter(is_old_enough).map(|symbol| drop_in().address(&symbol));
    let address = addresses.find(|address| !address.is_null()).or_else(|| interop::address(&name));
    offer(status, CUdriverProcAddressQueryResult(address.is_none().into()));
    put(out, address.unwrap_or_default().cast_mut()).err().unwrap_or(SUCCESS)
}

unsafe extern "C" fn find_v1(
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
    flags: u64,
) -> CUresult {
    match find(name, out, version, flags, std::ptr::null_mut()) {
        SUCCESS if (*out).is_null() => NOT_FOUND,
        code => code,
    }
}
