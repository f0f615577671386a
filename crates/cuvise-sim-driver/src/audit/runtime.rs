//! Telling the version of a CUDA 11 runtime, which is all that Numba asks of it.
//!
//! Those runtimes answer only once they have started, and they start only on NVIDIA's own driver.

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const INVALID_VALUE: c_int = 1;

static VERSION: AtomicI32 = AtomicI32::new(0);

/// Whether the library is such a runtime, with its version in the name of its file: `libcudart.so.11.3.109`.
pub fn note(path: &CStr) -> bool {
    let minor = || {
        let file = std::fs::canonicalize(OsStr::from_bytes(path.to_bytes())).ok()?;
        let (minor, _) =
            file.file_name()?.to_str()?.strip_prefix("libcudart.so.11.")?.split_once('.')?;
        minor.parse::<u8>().ok()
    };
    let Some(minor) = minor() else { return false };
    VERSION.store(11_000 + 10 * c_int::from(minor), SeqCst);
    true
}

pub extern "C" fn cudaRuntimeGetVersion(version: Option<&mut c_int>) -> c_int {
    let Some(version) = version else { return INVALID_VALUE };
    *version = VERSION.load(SeqCst);
    0
}
