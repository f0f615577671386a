//! Hiding the functions that the played driver lacks, as clients choose an ABI by what the loader finds.

use std::ffi::c_void;

use cuvise_exec::internal::{Object, each_object};
use cuvise_sys::driver::DriverApi;

/// With no auditor, this is the first chance. A program's imports may be bound by then.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    each_object(|object| {
        if object.contains(on_load as *const c_void) {
            hide_newer_functions(object);
        }
    });
}

/// `library` is a copy of this one.
pub fn hide_newer_functions(library: &Object<'_>) {
    let settings = std::env::var("CUVISE_SIM").unwrap_or_default();
    let Ok(release) = cuvise_sim::internal::played_release(&settings) else { return };
    for export in library.exports() {
        if DriverApi::first_release(export.name).is_some_and(|first| first > release) {
            // SAFETY: the export is that library's. One that stays in sight refuses its callers.
            let _ = unsafe { library.hide(&export) };
        }
    }
}
