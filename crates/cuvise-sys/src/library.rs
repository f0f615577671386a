//! Opening a shared library for good.

use std::ffi::{OsStr, c_void};
use std::mem::ManuallyDrop;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{error, fmt, ptr};

/// A shared library that stays loaded until the process ends.
///
/// NVIDIA's libraries start threads and register exit handlers, so unloading one is never safe.
///
/// ```
/// // SAFETY: there is no such library, so no initialiser runs.
/// assert!(unsafe { cuvise_sys::Library::open("/no/such/libcuda.so.1") }.is_err());
/// ```
#[derive(Debug)]
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    /// Opens a library by absolute path, or by bare name through the system's loader. On Windows
    /// a bare name is looked up in `System32` alone, so never in the working directory.
    ///
    /// # Errors
    ///
    /// The loader's reason, if the file is missing or cannot be loaded.
    ///
    /// # Safety
    ///
    /// The library's initialisers run.
    pub unsafe fn open(name: impl AsRef<OsStr>) -> Result<Self, LoadError> {
        let name = Path::new(name.as_ref());
        #[cfg(windows)]
        let opened = {
            use libloading::os::windows as os;
            let flags = if name.is_absolute() {
                os::LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | os::LOAD_LIBRARY_SEARCH_DEFAULT_DIRS
            } else {
                os::LOAD_LIBRARY_SEARCH_SYSTEM32
            };
            // SAFETY: the caller accepts the initialisers.
            unsafe { os::Library::load_with_flags(name, flags) }.map(libloading::Library::from)
        };
        #[cfg(not(windows))]
        // SAFETY: the caller accepts the initialisers.
        let opened = unsafe { libloading::Library::new(name) };

        match opened {
            Ok(library) => Ok(Self(ManuallyDrop::new(library))),
            Err(error) => Err(LoadError(Arc::new(AssertUnwindSafe(error)))),
        }
    }

    /// The address of an exported symbol, or null.
    pub fn symbol(&self, name: &str) -> *const c_void {
        // SAFETY: the address is only copied, and the library is never unloaded.
        unsafe { self.0.get::<*const c_void>(name) }.map_or(ptr::null(), |symbol| *symbol)
    }
}

/// The system loader's reason for refusing a library.
///
/// ```
/// // SAFETY: there is no such library, so no initialiser runs.
/// let error = unsafe { cuvise_sys::Library::open("/no/such/libcuda.so.1") }.unwrap_err();
/// println!("{error}");
/// ```
#[derive(Clone, Debug)]
pub struct LoadError(Arc<AssertUnwindSafe<libloading::Error>>);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The system's own words are one level down.
        fmt::Display::fmt(error::Error::source(self).unwrap_or(&self.0.0), f)
    }
}

impl error::Error for LoadError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.0.source()
    }
}
