//! Where the driver library may be.

use std::path::PathBuf;

#[cfg(windows)]
const NAME: &str = "nvcuda.dll";
#[cfg(not(windows))]
const NAME: &str = "libcuda.so.1";

/// Folders that the system's loader may not search, or may search only after a stub or an
/// unsuitable forward-compatibility driver. Those drivers come last here.
const FOLDERS: &[&str] = &[
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/nvidia/current",
    "/usr/lib/aarch64-linux-gnu/nvidia/current",
    "/usr/lib/aarch64-linux-gnu/nvidia",
    "/usr/lib/aarch64-linux-gnu/tegra",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/local/cuda/compat/lib.real",
    "/usr/local/cuda/compat",
];

/// The libraries to try, in order: the bare name, for the system's loader, then each file that
/// exists in a folder of `LD_LIBRARY_PATH` or of `FOLDERS`.
pub(crate) fn candidates() -> Vec<PathBuf> {
    let mut found = vec![PathBuf::from(NAME)];
    if cfg!(windows) {
        return found;
    }
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&search_path).collect();
    // An empty or relative entry would have the loader look in the working directory.
    if folders.iter().any(|folder| folder.is_relative() && folder.join(NAME).exists()) {
        found.clear();
    }
    let folders = folders.into_iter().filter(|folder| folder.is_absolute());
    for folder in folders.chain(FOLDERS.iter().map(PathBuf::from)) {
        if let Ok(file) = folder.join(NAME).canonicalize()
            && !found.contains(&file)
        {
            found.push(file);
        }
    }
    found
}

/// The file that the code at `address` was loaded from.
#[cfg(unix)]
pub(crate) fn file_of(address: *const std::ffi::c_void) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and leaves `info` zeroed or filled. The name it gives
    // is a C string that lives as long as the library, which is never unloaded.
    let name = unsafe {
        libc::dladdr(address, info.as_mut_ptr());
        std::ffi::CStr::from_ptr(info.assume_init().dli_fname.as_ref()?)
    };
    PathBuf::from(name.to_str().ok()?).canonicalize().ok()
}

#[cfg(not(unix))]
pub(crate) fn file_of(_: *const std::ffi::c_void) -> Option<PathBuf> {
    None
}
