//! The shared libraries that this process has loaded.

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub(super) fn libraries() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, whose name is null or a C string, and `list`
        // is the vector below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let name = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                (*list.cast::<Vec<PathBuf>>()).push(name.into());
            }
        }
        0
    }

    let mut list = Vec::<PathBuf>::new();
    // SAFETY: `add` is called only during this call, while `list` is alive.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

#[cfg(windows)]
pub(super) fn libraries() -> Vec<PathBuf> {
    use std::ffi::{OsString, c_void};
    use std::os::windows::ffi::OsStringExt;

    type Handle = *mut c_void;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentProcess() -> Handle;
        fn K32EnumProcessModules(
            process: Handle,
            list: *mut Handle,
            bytes: u32,
            needed: *mut u32,
        ) -> i32;
        fn GetModuleFileNameW(module: Handle, name: *mut u16, length: u32) -> u32;
    }

    let mut modules = [std::ptr::null_mut(); 1024];
    let mut needed = 0;
    let bytes = size_of_val(&modules) as u32;
    // SAFETY: `bytes` is the size of the list. On failure `needed` stays 0.
    unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), bytes, &mut needed) };
    let mut name = vec![0; 1 << 15];
    let path_of = |module: &Handle| {
        // SAFETY: the length is the buffer's. A module unloaded since then gives 0.
        let length = unsafe { GetModuleFileNameW(*module, name.as_mut_ptr(), name.len() as u32) };
        OsString::from_wide(&name[..length as usize]).into()
    };
    modules.iter().take(needed as usize / size_of::<Handle>()).map(path_of).collect()
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn libraries() -> Vec<PathBuf> {
    Vec::new()
}
