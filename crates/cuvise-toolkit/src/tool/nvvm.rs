//! LLVM IR and libdevice to PTX.

use std::{fs, ptr};

use cuvise_sys::nvvm::{NvvmApi, nvvmResult};

use super::library::open;
use super::log::refused;
use super::{CStrings, Owned, function, text, with_large_stack};
use crate::source::split_option;
use crate::{Arch, Choice, Compiled, Component, Error, Ir, Result};

const OK: nvvmResult = nvvmResult::NVVM_SUCCESS;

pub(crate) fn compile(choice: &Choice<'_>, ir: &Ir) -> Result<Compiled> {
    let path = choice.path;
    let libdevice = choice.toolkit.path(Component::Libdevice);
    let libdevice =
        libdevice.ok_or_else(|| Error::unsuitable(path, "its install has no libdevice"))?;
    let libdevice = fs::read(libdevice).map_err(|error| Error::unusable(libdevice, error))?;
    let library = open(path)?;
    // SAFETY: the library is NVVM, and is never unloaded.
    let api = unsafe { NvvmApi::from_lookup(|name| library.symbol(name)) };
    let has_arch = ir.options.iter().any(|option| split_option(option).0 == "arch");
    let arch = (!has_arch).then(|| format!("-arch=compute_{}", choice.arch().number()));

    with_large_stack(|| {
        let mut options = CStrings::new(arch.iter().chain(&ir.options))?;
        let destroy = function!(api.nvvmDestroyProgram, path);
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        if unsafe { function!(api.nvvmCreateProgram, path)(&mut handle) } != OK {
            return Err(Error::unsuitable(path, "nvvmCreateProgram failed"));
        }
        let owned = Owned { handle, destroy };
        // SAFETY: here and below, each size goes with its getter.
        let log =
            || text(&unsafe { owned.output(api.nvvmGetProgramLogSize, api.nvvmGetProgramLog) });
        let check = |status| {
            let cause = format!("cannot compile the IR with NVVM {}", choice.release);
            (status == OK).then_some(()).ok_or_else(|| {
                let is_option = status == nvvmResult::NVVM_ERROR_INVALID_OPTION;
                let log = log();
                explain(refused(cause, is_option, &log), &log, ir, choice)
            })
        };
        let count = options.count();
        let options = options.pointers.as_mut_ptr();
        // SAFETY: the program, the buffers and the options are alive. Text is parsed with checks,
        // and the caller vouched for bitcode. Compiling IR that fails to verify could abort.
        let ptx = unsafe {
            let add = function!(api.nvvmAddModuleToProgram, path);
            check(add(handle, ir.bytes.as_ptr().cast(), ir.bytes.len(), c"module".as_ptr()))?;
            let add = function!(api.nvvmLazyAddModuleToProgram, path);
            check(add(handle, libdevice.as_ptr().cast(), libdevice.len(), c"libdevice".as_ptr()))?;
            check(function!(api.nvvmVerifyProgram, path)(handle, count, options))?;
            check(function!(api.nvvmCompileProgram, path)(handle, count, options))?;
            text(&owned.output(api.nvvmGetCompiledResultSize, api.nvvmGetCompiledResult))
        };
        Ok(Compiled { ptx, ..Compiled::new(choice.release, &log()) })
    })
}

/// For GPUs before this one NVVM reads the IR of LLVM 7, and from it on that of a modern LLVM.
const OPAQUE_POINTERS: Arch = Arch::new(100);

/// The error with its real cause, if that is IR which is too modern for the GPU.
fn explain(error: Error, log: &str, ir: &Ir, choice: &Choice<'_>) -> Error {
    let mut options = ir.options.iter().map(|option| split_option(option));
    let asked = options.rfind(|(name, _)| *name == "arch").and_then(|(_, arch)| arch.parse().ok());
    let text = String::from_utf8_lossy(&ir.bytes);
    let code = text.lines().filter_map(|line| line.split([';', '"']).next());
    let mut words =
        code.flat_map(|line| line.split([' ', '\t', '(', ')', ',', '{', '}', '[', ']']));
    let is_unreadable = log.contains("parse");
    let has_opaque = words.any(|word| word == "ptr") || log.contains("Opaque pointers");
    if asked.unwrap_or(choice.arch()) >= OPAQUE_POINTERS || !is_unreadable || !has_opaque {
        return error;
    }
    error
        .because("it has opaque pointers (`ptr`), and NVVM needs typed pointers below sm_100")
        .with_fix("write pointers as LLVM 7 does, such as `float*`, or make PTX with LLVM's `llc`")
}
