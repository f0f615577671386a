//! Windows' loader: its modules, its lock, and word of each DLL that comes or goes.

use std::ffi::c_void;
use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::{HMODULE, NTSTATUS, UNICODE_STRING};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::ProcessStatus::{K32EnumProcessModules, K32GetModuleBaseNameW};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::pe::Module;

const LOADED: u32 = 1;
const MAX_NAME: usize = 260;

#[repr(C)]
struct Notice {
    _flags: u32,
    _path: *const UNICODE_STRING,
    name: *const UNICODE_STRING,
    base: HMODULE,
}

type Listener = unsafe extern "system" fn(u32, &Notice, *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrLockLoaderLock(flags: u32, outcome: *mut u32, cookie: *mut usize) -> NTSTATUS;
    fn LdrUnlockLoaderLock(flags: u32, cookie: usize) -> NTSTATUS;
    fn LdrRegisterDllNotification(
        flags: u32,
        listener: Listener,
        context: *mut c_void,
        cookie: *mut *mut c_void,
    ) -> NTSTATUS;
}

/// Shows that this thread has the loader's lock, so that no module comes or goes.
pub(super) struct Locked(());

pub(super) enum Event {
    Loaded { module: Module, name: String },
    Unloaded { base: usize },
}

pub(super) fn locked<T>(work: impl FnOnce(&Locked) -> T) -> T {
    let mut cookie = 0;
    // SAFETY: with no flags, the call waits for the lock and has no outcome to report.
    unsafe { LdrLockLoaderLock(0, ptr::null_mut(), &mut cookie) };
    let output = work(&Locked(()));
    // SAFETY: the cookie is that of the lock.
    unsafe { LdrUnlockLoaderLock(0, cookie) };
    output
}

impl Locked {
    /// Each module, with the name of its file.
    pub fn modules(&self) -> Vec<(Module, String)> {
        // SAFETY: each buffer has the size that is given with it, and the lock keeps the modules loaded.
        unsafe {
            let process = GetCurrentProcess();
            let mut bytes = 0;
            K32EnumProcessModules(process, ptr::null_mut(), 0, &mut bytes);
            let mut handles = vec![ptr::null_mut(); bytes as usize / size_of::<HMODULE>()];
            K32EnumProcessModules(process, handles.as_mut_ptr(), bytes, &mut bytes);
            let named = |handle: HMODULE| {
                let mut name = [0; MAX_NAME];
                let len =
                    K32GetModuleBaseNameW(process, handle, name.as_mut_ptr(), MAX_NAME as u32);
                (Module::new(handle), String::from_utf16_lossy(&name[..len as usize]))
            };
            handles.into_iter().filter(|handle| !handle.is_null()).map(named).collect()
        }
    }

    /// Has `listener` called for as long as the process lives, before a new DLL's own code runs.
    pub fn listen(&self, listener: fn(&Locked, Event)) -> io::Result<()> {
        unsafe extern "system" fn notify(reason: u32, notice: &Notice, listener: *mut c_void) {
            // SAFETY: the context is the listener. The loader holds its lock, and describes a loaded module.
            unsafe {
                let listener: fn(&Locked, Event) = std::mem::transmute(listener);
                let name = &*notice.name;
                let name = slice::from_raw_parts(name.Buffer, usize::from(name.Length) / 2);
                let event = match reason {
                    LOADED => Event::Loaded {
                        module: Module::new(notice.base),
                        name: String::from_utf16_lossy(name),
                    },
                    _ => Event::Unloaded { base: notice.base.addr() },
                };
                listener(&Locked(()), event);
            }
        }
        // SAFETY: this code may be part of a DLL, so that is pinned before the loader points into it.
        let status = unsafe {
            let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
            GetModuleHandleExW(flags, notify as *const u16, &mut ptr::null_mut());
            LdrRegisterDllNotification(0, notify, listener as *mut c_void, &mut ptr::null_mut())
        };
        match status {
            0 => Ok(()),
            _ => Err(io::Error::other(format!(
                "cannot follow the loading of DLLs: status {status:#x}"
            ))),
        }
    }
}
