//! The simulator under the driver's own symbols, for programs that know nothing of it.
//! `CUVISE_SIM` says which machine it plays.
//!
//! One file cannot hide symbols at run time, so it exports them all. One that is newer than the
//! chosen driver answers `CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER`, and one that the simulator lacks
//! says so and answers `CUDA_ERROR_NOT_SUPPORTED`.

#![allow(non_snake_case, clippy::missing_safety_doc)]

use cuvise_sys::driver::*;

#[cold]
fn absent(name: &str) -> CUresult {
    let mut version = 0;
    // SAFETY: the pointer is valid for a write.
    unsafe { cuDriverGetVersion(&mut version) };
    if DriverApi::first_release(name).is_some_and(|first| first > version.unsigned_abs()) {
        return CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;
    }
    eprintln!("cuvise-sim: {name} is not implemented");
    CUresult::CUDA_ERROR_NOT_SUPPORTED
}

macro_rules! export {
    ($(fn $name:ident($($arg:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> CUresult {
            match cuvise_sim::drop_in().$name {
                // SAFETY: our caller owes what this function's caller would.
                Some(function) => unsafe { function($($arg),*) },
                None => absent(stringify!($name)),
            }
        }
    )*};
}

cuvise_sys::with_driver_functions!(export);
