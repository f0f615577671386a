//! One run of NVRTC: CUDA C++ to PTX, machine code or LTO-IR.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr;

use cuvise_sys::nvrtc::{NvrtcApi, nvrtcProgram, nvrtcResult};

use super::library::{open, open_copy};
use super::log::refused;
use super::{CStrings, Owned, c_string, code_page, function, text, with_large_stack};
use crate::choose::machine::compiled_by;
use crate::job::Lowered;
use crate::source::Options;
use crate::{Arch, Compiled, CudaVersion, Error, ErrorKind, Program, Result, Toolkit};

const OK: nvrtcResult = nvrtcResult::NVRTC_SUCCESS;

pub(crate) struct Nvrtc<'a> {
    pub path: &'a Path,
    api: NvrtcApi,
    pub release: CudaVersion,
}

/// All that NVRTC is handed. Paths are in its [code page](super::code_page).
pub(crate) struct Request {
    pub name: Vec<u8>,
    pub text: String,
    pub headers: Vec<MemoryHeader>,
    pub options: Vec<Vec<u8>>,
}

/// A header in memory.
pub(crate) struct MemoryHeader {
    pub name: Vec<u8>,
    pub text: Vec<u8>,
}

impl<'a> Nvrtc<'a> {
    pub fn load(path: &'a Path, toolkit: &Toolkit, options: &Options) -> Result<Self> {
        // NVRTC asks the system's loader for its builtins by bare name. That finds them once they
        // are loaded. One that fails to load may be of another release, and so not needed.
        toolkit.builtins.iter().for_each(|builtins| drop(open(builtins)));
        let library = open(path)?;
        // After one compile with `-G`, NVRTC 12.9 and 13.5 optimise all later ones differently.
        let library = options.is_debug().then(|| open_copy(path)).flatten().unwrap_or(&library);
        // SAFETY: the library is NVRTC, and is never unloaded.
        let api = unsafe { NvrtcApi::from_lookup(|name| library.symbol(name)) };
        let mut major = 0;
        let mut minor = 0;
        // SAFETY: both pointers are to live integers.
        if unsafe { function!(api.nvrtcVersion, path)(&mut major, &mut minor) } != OK {
            return Err(Error::unsuitable(path, "it is a stub for linking"));
        }
        Ok(Self { path, api, release: CudaVersion::new(major as u16, minor as u16) })
    }

    /// What the library says that it supports. Before 11.2 it does not say.
    pub fn architectures(&self) -> Vec<Arch> {
        let asked = || {
            let (count_of, list) =
                self.api.nvrtcGetNumSupportedArchs.zip(self.api.nvrtcGetSupportedArchs)?;
            let mut count = 0;
            // SAFETY: the pointer is to a live integer.
            let mut numbers = (unsafe { count_of(&mut count) } == OK)
                .then(|| vec![0; count.unsigned_abs() as usize])?;
            // SAFETY: the list is as long as the library asked for.
            (unsafe { list(numbers.as_mut_ptr()) } == OK).then_some(numbers)
        };
        match asked() {
            Some(numbers) => numbers.into_iter().map(|number| Arch::new(number as u16)).collect(),
            None => compiled_by(self.release),
        }
    }

    pub fn makes_cubin(&self) -> bool {
        self.api.nvrtcGetCUBIN.is_some()
    }

    pub fn makes_lto_ir(&self) -> bool {
        self.api.nvrtcGetLTOIR.is_some()
    }

    /// `program` gives the name expressions, and the name for errors.
    pub fn compile(&self, program: &Program, request: &Request) -> Result<Compiled> {
        with_large_stack(|| self.run(program, request))
    }

    fn run(&self, program: &Program, request: &Request) -> Result<Compiled> {
        let Self { path, api, release } = self;
        let main = c_string(&request.text)?;
        let name = c_string(&request.name)?;
        let names = CStrings::new(request.headers.iter().map(|header| &header.name))?;
        let texts = CStrings::new(request.headers.iter().map(|header| &header.text))?;
        let options = CStrings::new(&request.options)?;
        let expressions = CStrings::new(&program.name_expressions)?;

        let destroy = function!(api.nvrtcDestroyProgram, path);
        let mut handle = ptr::null_mut();
        // SAFETY: every string outlives the program, and both arrays have `count` of them.
        let status = unsafe {
            function!(api.nvrtcCreateProgram, path)(
                &mut handle,
                main.as_ptr(),
                name.as_ptr(),
                names.count(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        };
        if status != OK {
            return Err(Error::unsuitable(
                path,
                format!("nvrtcCreateProgram failed with {}", status.0),
            ));
        }
        let owned = Owned { handle, destroy };
        // SAFETY: the program is alive, and so are the strings. A bad expression fails the compile.
        let status = unsafe {
            for expression in &expressions.pointers {
                function!(api.nvrtcAddNameExpression, path)(handle, *expression);
            }
            function!(api.nvrtcCompileProgram, path)(
                handle,
                options.count(),
                options.pointers.as_ptr(),
            )
        };
        // SAFETY: here and below, each size goes with its getter.
        let log =
            text(&unsafe { owned.output(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog) });
        if status != OK {
            return Err(self.failure(program, status, &log));
        }

        let mut compiled = Compiled::new(*release, &log);
        // SAFETY: as above.
        unsafe {
            compiled.ptx = text(&owned.output(api.nvrtcGetPTXSize, api.nvrtcGetPTX));
            compiled.cubin = owned.output(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
            compiled.lto_ir = owned.output(api.nvrtcGetLTOIRSize, api.nvrtcGetLTOIR);
        }
        for (expression, &pointer) in program.name_expressions.iter().zip(&expressions.pointers) {
            // SAFETY: the program is alive, and so is the string.
            let Some(symbol) = (unsafe { self.lowered_name(handle, pointer) })? else {
                let cause =
                    format!("`{expression}` names no kernel or variable of {}", program.name);
                let fix = "write it as C++ would: `sum<float>`, `&table`";
                return Err(Error::new(ErrorKind::InvalidArgument, cause, fix));
            };
            compiled.names.push(Lowered { expression: expression.clone(), symbol });
        }
        Ok(compiled)
    }

    fn failure(&self, program: &Program, status: nvrtcResult, log: &str) -> Error {
        let Self { path, release, .. } = self;
        if status == nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE {
            return Error::unsuitable(path, format!("nvrtc-builtins {release} is not beside it"));
        }
        let cause = format!("cannot compile {} with NVRTC {release}", program.name);
        refused(cause, status == nvrtcResult::NVRTC_ERROR_INVALID_OPTION, log)
    }

    /// # Safety
    ///
    /// `program` must be alive and compiled, and `expression` a C string.
    unsafe fn lowered_name(
        &self,
        program: nvrtcProgram,
        expression: *const c_char,
    ) -> Result<Option<String>> {
        let Self { path, api, .. } = self;
        let mut lowered = ptr::null();
        // SAFETY: on success the name is a C string that lives as long as the program.
        unsafe {
            let status =
                function!(api.nvrtcGetLoweredName, path)(program, expression, &mut lowered);
            let is_found = status == OK && !lowered.is_null();
            Ok(is_found.then(|| text(CStr::from_ptr(lowered).to_bytes())))
        }
    }

    /// Writes the headers that NVRTC carries inside it into `folder`. Gives whether it has any.
    pub fn unpack_headers(&self, folder: &Path) -> bool {
        let path = folder.to_str().and_then(|folder| c_string(code_page::encode(folder)).ok());
        let Some((install, path)) = self.api.nvrtcInstallBundledHeaders.zip(path) else {
            return false;
        };
        // SAFETY: the path is a C string, and the log is optional.
        unsafe { install(path.as_ptr(), 0, ptr::null_mut()) == OK }
    }
}
