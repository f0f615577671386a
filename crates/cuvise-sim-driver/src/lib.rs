//! The simulator under the driver's own symbols, for programs that know nothing of it.
//! `CUVISE_SIM` says which machine it plays.
//!
//! The file has the symbols of every release. With glibc, those that the played release lacks are
//! hidden as it loads, and under `cuvise exec --sim` before any import is bound. A caller that has one all the
//! same gets `CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER`.

#![allow(non_snake_case, clippy::missing_safety_doc)]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod audit;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod hide;
mod interop;
mod table;

use cuvise_sys::driver::*;

macro_rules! export {
    ($(fn $name:ident($($arg:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> CUresult {
            match table::TABLE.$name {
                // SAFETY: our caller owes what this function's caller would.
                Some(function) => unsafe { function($($arg),*) },
                None => CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
            }
        }
    )*};
}

cuvise_sys::with_driver_functions!(export);
