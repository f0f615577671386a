//! Windows' loader: the modules that it has, and word of each DLL that comes or goes.

use std::ffi::c_void;
use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE, NTSTATUS, UNICODE_STRING};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::ProcessStatus::{K32EnumProcessModules, K32GetModuleBaseNameW};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::pe::Module;

const LOADED: u32 = 1;
const MAX_NAME: usize = 260;
/// Room for modules that are loaded while the list is being made.
const SPARE: usize = 256;

#[repr(C)]
struct Notice {
    _flags: u32,
    _path: *const UNICODE_STRING,
    name: *const UNICODE_STRING,
    base: HMODULE,
}

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(
        flags: u32,
        notify: unsafe extern "system" fn(u32, &Notice, *mut c_void),
        context: *mut c_void,
        cookie: *mut *mut c_void,
    ) -> NTSTATUS;
}

pub(super) enum Event {
    /// The module stays mapped until the listener has heard of its `Unloading`, and has returned.
    Loaded {
        module: Module,
        name: String,
    },
    Unloading {
        base: usize,
    },
}

/// Tells `listener` of each module that there is, and for as long as the process lives of each DLL that comes,
/// before its own code runs, or goes. It may hear of a module twice.
pub(super) fn listen(listener: fn(Event)) -> io::Result<()> {
    // SAFETY: this code may be part of a DLL, so that is pinned before the loader points into it.
    let status = unsafe {
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        GetModuleHandleExW(flags, notify as *const u16, &mut ptr::null_mut());
        LdrRegisterDllNotification(0, notify, listener as *mut c_void, &mut ptr::null_mut())
    };
    if status != 0 {
        return Err(io::Error::other(format!(
            "cannot follow the loading of DLLs: status {status:#x}"
        )));
    }
    // SAFETY: each buffer has the size that is given with it. A module is held while the listener hears of it.
    unsafe {
        let process = GetCurrentProcess();
        let mut bytes = 0;
        K32EnumProcessModules(process, ptr::null_mut(), 0, &mut bytes);
        let mut handles = vec![ptr::null_mut(); bytes as usize / size_of::<HMODULE>() + SPARE];
        K32EnumProcessModules(
            process,
            handles.as_mut_ptr(),
            size_of_val(&handles[..]) as u32,
            &mut bytes,
        );
        for mut handle in handles.into_iter().filter(|handle| !handle.is_null()) {
            if GetModuleHandleExW(
                GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                handle.cast(),
                &mut handle,
            ) != 0
            {
                let mut name = [0; MAX_NAME];
                let len =
                    K32GetModuleBaseNameW(process, handle, name.as_mut_ptr(), MAX_NAME as u32);
                listener(loaded(handle, &name[..len as usize]));
                FreeLibrary(handle);
            }
        }
    }
    Ok(())
}

unsafe extern "system" fn notify(reason: u32, notice: &Notice, listener: *mut c_void) {
    // SAFETY: the context is the listener, and the loader describes a module that is mapped.
    unsafe {
        let listener: fn(Event) = std::mem::transmute(listener);
        let name = &*notice.name;
        listener(match reason {
            LOADED => loaded(
                notice.base,
                slice::from_raw_parts(name.Buffer, usize::from(name.Length) / 2),
            ),
            _ => Event::Unloading { base: notice.base.addr() },
        });
    }
}

/// # Safety
///
/// As [`Event::Loaded`] says.
unsafe fn loaded(handle: HMODULE, name: &[u16]) -> Event {
    // SAFETY: the caller's promise.
    Event::Loaded { module: unsafe { Module::new(handle) }, name: String::from_utf16_lossy(name) }
}
