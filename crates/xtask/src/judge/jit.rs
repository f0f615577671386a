//! A driver's own JIT compiler, through an interface that it happens to export. The benchmark
//! of libraries includes this file too.

use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::{mem, ptr};

use anyhow::{Result, ensure};
use cuvise_sys::Library;

type Handle = *mut c_void;
type Query = unsafe extern "C" fn(Handle, *mut c_void) -> i32;

/// The functions of `nvPTXCompiler.h`, in the order of [`NAMES`].
#[repr(C)]
pub struct Jit {
    create: unsafe extern "C" fn(*mut Handle, usize, *const c_char) -> i32,
    compile: unsafe extern "C" fn(Handle, i32, *const *const c_char) -> i32,
    log_size: Query,
    log: Query,
    destroy: unsafe extern "C" fn(*mut Handle) -> i32,
}

const NAMES: [&str; 5] = ["Create", "Compile", "GetErrorLogSize", "GetErrorLog", "Destroy"];

impl Jit {
    /// That of the driver in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("libnvidia-ptxjitcompiler.so.1");
        // SAFETY: it is NVIDIA's library.
        let library = unsafe { Library::open(path) }?;
        let symbols = NAMES.map(|name| library.symbol(&format!("nvPTXCompiler{name}")));
        ensure!(!symbols.contains(&ptr::null()), "the JIT library does not export nvPTXCompiler");
        // SAFETY: the signatures are those of the header, and libraries are never unloaded.
        Ok(unsafe { mem::transmute::<[*const c_void; 5], Self>(symbols) })
    }

    /// The inner error is the log.
    pub fn compile(&self, ptx: &[u8], arch: &str, options: &[&str]) -> Result<Result<(), String>> {
        let Ok(text) = CString::new(ptx) else { return Ok(Err("an inner NUL".into())) };
        let gpu = format!("--gpu-name={arch}");
        let options = options.iter().copied().chain([&gpu[..]]).map(CString::new);
        let options = options.collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut handle = ptr::null_mut();
        let mut size = 0_usize;
        // SAFETY: the strings outlive the handle, and the log has the size that was asked for.
        unsafe {
            let created = (self.create)(&mut handle, ptx.len(), text.as_ptr());
            ensure!(created == 0, "nvPTXCompilerCreate failed");
            let code = (self.compile)(handle, options.len() as i32, options.as_ptr());
            (self.log_size)(handle, (&raw mut size).cast());
            let mut log = vec![0_u8; size + 1];
            (self.log)(handle, log.as_mut_ptr().cast());
            (self.destroy)(&mut handle);
            Ok(if code == 0 { Ok(()) } else { Err(String::from_utf8_lossy(&log[..size]).into()) })
        }
    }
}
