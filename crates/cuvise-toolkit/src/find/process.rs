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
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::Foundation::HMODULE;
    use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
    use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut modules = [std::ptr::null_mut(); 1024];
    let mut needed = 0;
    let bytes = size_of_val(&modules) as u32;
    // SAFETY: `bytes` is the size of the list. On failure `needed` stays 0.
    unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), bytes, &mut needed) };
    let mut name = vec![0; 1 << 15];
    let path_of = |module: &HMODULE| {
        // SAFETY: the length is the buffer's. A module unloaded since then gives 0.
        let length = unsafe { GetModuleFileNameW(*module, name.as_mut_ptr(), name.len() as u32) };
        OsString::from_wide(&name[..length as usize]).into()
    };
    modules.iter().take(needed as usize / size_of::<HMODULE>()).map(path_of).collect()
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn libraries() -> Vec<PathBuf> {
    Vec::new()
}
