//! Where the driver library may be.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[cfg(windows)]
const NAME: &str = "nvcuda.dll";
#[cfg(not(windows))]
const NAME: &str = "libcuda.so.1";

/// Folders that the system's loader may not search, or may search only after a stub or an
/// unsuitable forward-compatibility driver. Those drivers come last here.
const FOLDERS: &[&str] = &[
    "usr/lib/wsl/lib",
    "run/opengl-driver/lib",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/current",
    "usr/lib/aarch64-linux-gnu/nvidia/current",
    "usr/lib/aarch64-linux-gnu/nvidia",
    "usr/lib/aarch64-linux-gnu/tegra",
    "usr/lib64",
    "usr/lib",
    "usr/local/nvidia/lib64",
    "usr/local/nvidia/lib",
    "usr/local/cuda/compat/lib.real",
    "usr/local/cuda/compat",
];

/// The libraries to try, in order: the bare name, for the system's loader, then each file that
/// exists in a folder of `LD_LIBRARY_PATH` or of `FOLDERS`.
pub(crate) fn candidates() -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![NAME.into()];
    }
    below(Path::new("/"), &std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default())
}

fn below(root: &Path, search_path: &OsStr) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::from(NAME)];
    let folders: Vec<_> = std::env::split_paths(search_path).collect();
    // An empty or relative entry would have the loader look in the working directory.
    if folders.iter().any(|folder| folder.is_relative() && folder.join(NAME).exists()) {
        found.clear();
    }
    let folders = folders.into_iter().filter(|folder| folder.is_absolute());
    for folder in folders.chain(FOLDERS.iter().map(|folder| root.join(folder))) {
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// The folders in which the driver is tried, on a machine that has one in each of `folders`.
    fn order(folders: &[&str], search_path: &str) -> Vec<String> {
        let machine = tempfile::tempdir().unwrap();
        let root = machine.path().canonicalize().unwrap();
        for folder in folders {
            std::fs::create_dir_all(root.join(folder)).unwrap();
            std::fs::write(root.join(folder).join(NAME), "").unwrap();
        }
        let found = below(&root, root.join(search_path).as_os_str());
        assert_eq!(found[0], Path::new(NAME));
        let folder = |file: &PathBuf| {
            file.parent().unwrap().strip_prefix(&root).unwrap().display().to_string()
        };
        found[1..].iter().map(folder).collect()
    }

    #[test]
    fn driver_is_found_on_wsl_nixos_jetson_and_in_containers() {
        for folder in [
            "usr/lib/wsl/lib",
            "run/opengl-driver/lib",
            "usr/lib/aarch64-linux-gnu/tegra",
            "usr/local/nvidia/lib64",
        ] {
            assert_eq!(order(&[folder], "nothing"), [folder]);
        }
    }

    #[test]
    fn host_driver_is_tried_beside_a_compatibility_driver() {
        let folders @ [compat, host] = ["usr/local/cuda/compat", "usr/lib/x86_64-linux-gnu"];
        assert_eq!(order(&folders, "nothing"), [host, compat]);
        assert_eq!(order(&folders, compat), [compat, host]);
    }
}
