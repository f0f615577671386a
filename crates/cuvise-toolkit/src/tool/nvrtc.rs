//! One run of NVRTC: CUDA C++ to PTX, machine code or LTO-IR.

use std::ffi::CStr;
use std::path::Path;
use std::ptr;

use cuvise_sys::nvrtc::{NvrtcApi, nvrtcResult};

use super::library::{open, open_copy};
use super::log::refused;
use super::{CStrings, Owned, c_string, code_page, function, text, with_large_stack};
use crate::choose::machine::compiled_by;
use crate::source::Options;
use crate::{Arch, Compiled, CudaVersion, Error, Program, Result, Toolkit};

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
    /// The name and the text of each header in memory.
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub options: Vec<Vec<u8>>,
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
        let names = CStrings::new(request.headers.iter().map(|(name, _)| name))?;
        let texts = CStrings::new(request.headers.iter().map(|(_, text)| text))?;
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
            let why = format!("nvrtcCreateProgram failed with {}", status.0);
            return Err(Error::unsuitable(path, why));
        }
        let owned = Owned { handle, destroy };
        // SAFETY: the program is alive, and so are the strings. A bad expression fails the compile.
        let status = unsafe {
            for expression in &expressions.pointers {
                function!(api.nvrtcAddNameExpression, path)(handle, *expression);
            }
            let compile = function!(api.nvrtcCompileProgram, path);
            compile(handle, options.count(), options.pointers.as_ptr())
        };
        // SAFETY: here and below, each size goes with its getter.
        let log =
            text(&unsafe { owned.output(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog) });
        if status == nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE {
            let why = format!("nvrtc-builtins {release} is not beside it");
            return Err(Error::unsuitable(path, why));
        } else if status != OK {
            let cause = format!("cannot compile {} with NVRTC {release}", program.name);
            return Err(refused(cause, status == nvrtcResult::NVRTC_ERROR_INVALID_OPTION, &log));
        }

        let mut compiled = Compiled::new(*release, &log);
        // SAFETY: as above.
        unsafe {
            compiled.ptx = text(&owned.output(api.nvrtcGetPTXSize, api.nvrtcGetPTX));
            compiled.cubin = owned.output(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
            compiled.lto_ir = owned.output(api.nvrtcGetLTOIRSize, api.nvrtcGetLTOIR);
        }
        for (expression, &pointer) in program.name_expressions.iter().zip(&expressions.pointers) {
            let get = function!(api.nvrtcGetLoweredName, path);
            let mut lowered = ptr::null();
            // SAFETY: the program is alive and compiled, and the expression is a C string.
            if unsafe { get(handle, pointer, &mut lowered) } != OK || lowered.is_null() {
                let cause =
                    format!("`{expression}` names no kernel or variable of {}", program.name);
                let fix = "write it as C++ would: `sum<float>`, `&table`";
                return Err(Error::invalid_argument(cause, fix));
            }
            // SAFETY: it is a C string that lives as long as the program.
            let symbol = text(unsafe { CStr::from_ptr(lowered) }.to_bytes());
            compiled.names.push((expression.clone(), symbol));
        }
        Ok(compiled)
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
