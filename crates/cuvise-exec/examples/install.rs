//! The one call as a shared library, for a program in C or Python.

/// Whether it succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn install() -> bool {
    cuvise_exec::install().inspect_err(|error| eprintln!("{error}")).is_ok()
}
