//! NVIDIA's real compilers, as judges of PTX.

use std::ffi::{CString, c_char, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{fs, mem, ptr};

use anyhow::{Result, ensure};
use cuvise::CudaVersion;
use cuvise_sys::Library;

use crate::parts;

pub struct Judge {
    pub name: String,
    pub release: CudaVersion,
    compiler: Compiler,
}

enum Compiler {
    Ptxas(PathBuf),
    /// A driver's own JIT, through an interface that it happens to export.
    Jit(Mutex<Library>),
}

impl Judge {
    pub fn ptxas(release: &str) -> Result<Self> {
        Ok(Self {
            name: format!("ptxas {release}"),
            release: release.parse()?,
            compiler: Compiler::Ptxas(parts::ptxas(release)?),
        })
    }

    pub fn assemblers() -> Result<Vec<Self>> {
        parts::ASSEMBLERS.iter().map(|version| Self::ptxas(parts::release_of(version))).collect()
    }

    pub fn jit((version, release): (&str, &str)) -> Result<Self> {
        // SAFETY: it is NVIDIA's library.
        let library = unsafe {
            Library::open(parts::driver(version)?.join("libnvidia-ptxjitcompiler.so.1"))
        }?;
        Ok(Self {
            name: format!("driver {version}"),
            release: release.parse()?,
            compiler: Compiler::Jit(Mutex::new(library)),
        })
    }

    /// Compiles relocatable code, as the linker does. The inner error is the compiler's log.
    pub fn compile(&self, ptx: &[u8], arch: &str) -> Result<Result<(), String>> {
        let ptxas = match &self.compiler {
            Compiler::Ptxas(ptxas) => ptxas,
            Compiler::Jit(library) => {
                return jit(
                    &library.lock().unwrap_or_else(|poison| poison.into_inner()),
                    ptx,
                    arch,
                );
            }
        };
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("input.ptx"), ptx)?;
        // Releases up to 12.0 crash now and then on valid half-precision code.
        for _ in 0..20 {
            let output = Command::new(ptxas)
                .current_dir(&folder)
                .args(["-c", "-O1", "-arch", arch, "input.ptx"])
                .output()?;
            let log = String::from_utf8_lossy(&output.stderr).into_owned();
            match output.status.code() {
                Some(0) => return Ok(Ok(())),
                // 12.0 also crashes on its way out, once it has refused.
                None if !log.contains("fatal") => {}
                _ => return Ok(Err(log)),
            }
        }
        Ok(Err(format!("{} keeps crashing", self.name)))
    }
}

fn jit(library: &Library, ptx: &[u8], arch: &str) -> Result<Result<(), String>> {
    type Create = unsafe extern "C" fn(*mut *mut c_void, usize, *const c_char) -> i32;
    type Compile = unsafe extern "C" fn(*mut c_void, i32, *const *const c_char) -> i32;
    type Query = unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32;
    type Destroy = unsafe extern "C" fn(*mut *mut c_void) -> i32;
    #[repr(C)]
    struct Functions(Create, Compile, Query, Query, Destroy);
    let symbols = ["Create", "Compile", "GetErrorLogSize", "GetErrorLog", "Destroy"]
        .map(|name| library.symbol(&format!("nvPTXCompiler{name}")));
    ensure!(
        symbols.iter().all(|symbol| !symbol.is_null()),
        "the JIT library does not export nvPTXCompiler"
    );
    let Ok(text) = CString::new(ptx) else { return Ok(Err("an inner NUL".into())) };
    let (gpu, mut handle, mut size) =
        (CString::new(format!("--gpu-name={arch}"))?, ptr::null_mut(), 0_usize);
    let options = [gpu.as_ptr(), c"--compile-only".as_ptr(), c"--opt-level=1".as_ptr()];
    // SAFETY: the signatures are those of `nvPTXCompiler.h`, and the log has the size asked for.
    unsafe {
        let Functions(create, compile, log_size, log, destroy) = mem::transmute_copy(&symbols);
        ensure!(create(&mut handle, ptx.len(), text.as_ptr()) == 0, "nvPTXCompilerCreate failed");
        let code = compile(handle, options.len() as i32, options.as_ptr());
        log_size(handle, (&raw mut size).cast());
        let mut bytes = vec![0_u8; size + 1];
        log(handle, bytes.as_mut_ptr().cast());
        destroy(&mut handle);
        Ok(if code == 0 {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&bytes[..size]).into_owned())
        })
    }
}

/// Maps `items` on every core, keeping their order.
pub fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    f: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    use rayon::prelude::*;
    items.par_iter().map(&f).collect()
}
