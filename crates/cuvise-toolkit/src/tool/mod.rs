//! NVIDIA's compilers, one module each, and what their C interfaces have in common. This layer runs
//! a tool once, as it is told to. It may use `job`, `find`, `choose`, `cache`, `reads` and `source`.
//!
//! An error of kind `NoToolkit` means that this install cannot do the job, and another may.

pub(crate) mod code_page;
pub(crate) mod library;
pub(crate) mod log;
pub(crate) mod nvjitlink;
pub(crate) mod nvrtc;
pub(crate) mod nvvm;
pub(crate) mod ptxas;

use std::ffi::{CString, c_char};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, thread};

use tempfile::TempDir;

use crate::{Error, ErrorKind, Result};

/// Takes a function out of a table.
macro_rules! function {
    ($api:ident . $name:ident, $path:expr) => {
        $api.$name
            .ok_or_else(|| Error::unsuitable($path, concat!("it lacks ", stringify!($name))))?
    };
}
use function;

/// Runs a compiler on a thread of its own. Deep templates need more stack than Rust's threads have.
fn with_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("cuvise-compile".into()).stack_size(256 << 20);
        let thread = builder.spawn_scoped(scope, work).map_err(|error| {
            let cause = format!("cannot start the compiler's thread: {error}");
            Error::new(ErrorKind::Io, cause, "raise the limits on threads and address space")
                .with_source(error)
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    CString::new(text.as_ref()).map_err(|_| {
        let text = String::from_utf8_lossy(text.as_ref());
        let cause = format!("`{}` has a NUL byte in it", text.escape_debug());
        Error::invalid_argument(cause, "remove it")
    })
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self> {
        let strings = texts.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).collect();
        Ok(Self { pointers, _strings: strings })
    }

    fn count(&self) -> i32 {
        self.pointers.len().try_into().unwrap_or(i32::MAX)
    }
}

/// A handle that is destroyed on drop.
struct Owned<H, R> {
    handle: H,
    destroy: unsafe extern "C" fn(*mut H) -> R,
}

impl<H: Copy, R> Owned<H, R> {
    /// Reads one of the handle's outputs. One that is absent is empty.
    ///
    /// # Safety
    ///
    /// `size` must give the number of bytes that `get` writes, or leave it at 0.
    unsafe fn output<T>(
        &self,
        size: Option<unsafe extern "C" fn(H, *mut usize) -> R>,
        get: Option<unsafe extern "C" fn(H, *mut T) -> R>,
    ) -> Vec<u8> {
        let Some((size, get)) = size.zip(get) else { return Vec::new() };
        let mut length = 0;
        // SAFETY: the handle is alive.
        unsafe { size(self.handle, &mut length) };
        // nvJitLink ends a log with a NUL that its size does not always count.
        let mut bytes = vec![0_u8; length + 1];
        if length > 0 {
            // SAFETY: the buffer is large enough, by the caller's promise.
            unsafe { get(self.handle, bytes.as_mut_ptr().cast()) };
        }
        bytes.truncate(length);
        bytes
    }
}

impl<H, R> Drop for Owned<H, R> {
    fn drop(&mut self) {
        // SAFETY: the handle was created by the same library, and is not used again.
        unsafe { (self.destroy)(&mut self.handle) };
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}

/// Runs a tool that is a program. Gives how it ended, and all that it printed.
pub(crate) fn run(command: &mut Command) -> Result<(ExitStatus, String)> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| Error::unusable(command.get_program().as_ref(), error))?;
    Ok((output.status, text(&[output.stdout, output.stderr].concat())))
}

/// A private folder for such a tool, with the file `name` in it.
pub(crate) fn folder_with(name: &str, contents: &[u8]) -> Result<TempDir> {
    let unwritable = |error| Error::io("write in", &env::temp_dir(), error);
    let folder = TempDir::with_prefix("cuvise-").map_err(unwritable)?;
    std::fs::write(folder.path().join(name), contents).map_err(unwritable)?;
    Ok(folder)
}
