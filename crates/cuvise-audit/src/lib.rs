//! The library that `cuvise exec` names as the loader's auditor (see `rtld-audit(7)`).
//!
//! The loader shows it each library between mapping that and binding to it, which is the moment to redirect
//! a driver. It asks to hear of no binding, so calls between libraries cost what they did.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod heap;
mod thread_locals;

use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cuvise_exec::internal::{LinkMap, MODE, NO_FIT, Object, detach, redirect, say};

const AUDIT_VERSION: c_uint = 1;
const LA_ACT_CONSISTENT: c_uint = 0;

static FITS: AtomicBool = AtomicBool::new(true);
/// Whether the loader is still at the libraries that the program is linked to.
static IS_STARTING: AtomicBool = AtomicBool::new(true);

#[unsafe(no_mangle)]
extern "C" fn la_version(_offered: c_uint) -> c_uint {
    FITS.store(std::env::var_os(MODE).is_none_or(|mode| mode != NO_FIT), SeqCst);
    AUDIT_VERSION
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT && IS_STARTING.swap(false, SeqCst) {
        thread_locals::hide_from_children();
    }
}

/// An object's cookie is its map, which `dlsym` takes as a handle.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_preinit(program: &*mut c_void) {
    // SAFETY: `main` is about to be called, so the program's C library has started.
    unsafe { heap::lock_across_forks(*program) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &LinkMap, _namespace: isize, _cookie: *mut usize) -> c_uint {
    let prepare = |library: &Object<'_>| {
        if IS_STARTING.load(SeqCst) {
            thread_locals::make_room(library.thread_local_bytes());
        }
        if FITS.load(SeqCst)
            && let Err(error) = redirect(library)
        {
            say(&error.to_string());
        }
    };
    // SAFETY: the loader has just mapped it.
    unsafe { map.with_object(prepare) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_objclose(map: &&LinkMap) -> c_uint {
    detach(|base| base == map.base);
    0
}
