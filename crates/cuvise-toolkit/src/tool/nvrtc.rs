//! CUDA C++ to PTX, machine code or LTO-IR.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::ptr;

use cuvise_sys::nvrtc::{NvrtcApi, nvrtcResult};

use super::{CStrings, Owned, c_string, function, open, refused, text, with_large_stack};
use crate::choose::{Machine, Way, compiled_by};
use crate::source::{Source, split_option};
use crate::{
    Arch, Compiled, Component, CudaVersion, Emit, Error, ErrorKind, Program, Result, Toolkit,
};

const OK: nvrtcResult = nvrtcResult::NVRTC_SUCCESS;

struct Nvrtc<'a> {
    path: &'a Path,
    api: NvrtcApi,
    release: CudaVersion,
}

pub(crate) fn compile(
    path: &Path,
    toolkit: &Toolkit,
    machine: Machine,
    program: &Program,
    source: &Source,
) -> Result<Compiled> {
    let nvrtc = Nvrtc::load(path, toolkit)?;
    let options = nvrtc.options(machine, program.emit, &source.options)?;
    let run = |includes: &[PathBuf]| {
        let includes = includes.iter().map(|folder| format!("-I{}", folder.display()));
        let options: Vec<_> = options.iter().cloned().chain(includes).collect();
        with_large_stack(|| nvrtc.run(program, source, &options))
    };
    let error = match run(&toolkit.includes) {
        Err(error) if lacks_header(&error) => error,
        outcome => return outcome,
    };
    if toolkit.includes.iter().any(|folder| folder.join("cub").is_dir()) {
        let fix = "give its folder with -I, or its text with `header`. There are no host headers \
                   such as <vector>, so include CUB by its block and warp headers";
        return Err(with_fix(&error, fix.into()));
    }
    let error = match nvrtc.unpack_headers() {
        Some(folder) => match run(&[folder.path().to_owned(), folder.path().join("cccl")]) {
            Err(error) if lacks_header(&error) => error,
            outcome => return outcome,
        },
        None => error,
    };
    let same_release = Machine { driver: nvrtc.release, ..machine };
    let fix = format!(
        "give its folder with -I, or its text with `header`; for CUDA's own headers, {}",
        same_release.install_command(&[Component::Headers])
    );
    Err(with_fix(&error, fix))
}

fn with_fix(error: &Error, fix: String) -> Error {
    Error::new(ErrorKind::InvalidCode, error.cause(), fix).with_log(error.log().unwrap_or_default())
}

fn lacks_header(error: &Error) -> bool {
    error.log().is_some_and(|log| log.contains("not open source file"))
}

impl<'a> Nvrtc<'a> {
    fn load(path: &'a Path, toolkit: &Toolkit) -> Result<Self> {
        // NVRTC asks the system's loader for its builtins by bare name. That finds them once they
        // are loaded. One that fails to load may be of another release, and so not needed.
        toolkit.builtins.iter().for_each(|builtins| drop(open(builtins)));
        let library = open(path)?;
        // SAFETY: the library is NVRTC, and is never unloaded.
        let api = unsafe { NvrtcApi::from_lookup(|name| library.symbol(name)) };
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live integers.
        if unsafe { function!(api.nvrtcVersion, path)(&mut major, &mut minor) } != OK {
            return Err(Error::unsuitable(path, "it is a stub for linking"));
        }
        Ok(Self { path, api, release: CudaVersion::new(major as u16, minor as u16) })
    }

    /// What the library says that it supports. Before 11.2 it does not say.
    fn architectures(&self) -> Vec<Arch> {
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

    fn options(&self, machine: Machine, emit: Emit, own: &[String]) -> Result<Vec<String>> {
        let (way, arch) = machine.way(self.release, &self.architectures());
        let has_cubin = way == Way::MachineCode && self.api.nvrtcGetCUBIN.is_some();
        let is_given =
            |names: &[&str]| own.iter().any(|option| names.contains(&split_option(option).0));
        let release = self.release;
        if emit == Emit::Cubin && !has_cubin {
            let Machine { driver, gpu } = machine;
            let why =
                format!("CUDA {release} makes no {gpu} machine code that driver {driver} loads");
            return Err(Error::unsuitable(self.path, why));
        }
        if emit == Emit::LtoIr && self.api.nvrtcGetLTOIR.is_none() {
            return Err(Error::unsuitable(self.path, format!("CUDA {release} makes no LTO-IR")));
        }
        let kind =
            if has_cubin && matches!(emit, Emit::Best | Emit::Cubin) { "sm" } else { "compute" };
        let arch = format!("-arch={kind}_{}", arch.number());
        let ours = [
            (arch.as_str(), !is_given(&["arch", "gpu-architecture"])),
            ("-dlto", emit == Emit::LtoIr && !is_given(&["dlto", "dlink-time-opt"])),
            // To use the driver's cache, NVRTC would load the driver.
            ("--no-cache", release >= CudaVersion::new(12, 9) && !is_given(&["no-cache"])),
            // It would otherwise change a limit of the whole process.
            (
                "--modify-stack-limit=false",
                cfg!(target_os = "linux") && !is_given(&["modify-stack-limit"]),
            ),
            // The default from CUDA 12 on.
            ("--std=c++17", release.major() < 12 && !is_given(&["std"])),
        ];
        let ours = ours
            .into_iter()
            .filter(|(_, is_needed)| *is_needed)
            .map(|(option, _)| option.to_owned());
        Ok(ours.chain(own.iter().cloned()).collect())
    }

    fn run(&self, program: &Program, source: &Source, options: &[String]) -> Result<Compiled> {
        let Self { path, api, release } = self;
        let (main, name) = (c_string(&source.text)?, c_string(&source.name)?);
        let (names, texts) =
            (CStrings::new(source.headers.keys())?, CStrings::new(source.headers.values())?);
        let (options, expressions) =
            (CStrings::new(options)?, CStrings::new(&program.name_expressions)?);

        let (destroy, mut handle) = (function!(api.nvrtcDestroyProgram, path), ptr::null_mut());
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
        if status == nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE {
            return Err(Error::unsuitable(
                path,
                format!("nvrtc-builtins {release} is not beside it"),
            ));
        }
        if status != OK {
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
        for (expression, pointer) in program.name_expressions.iter().zip(&expressions.pointers) {
            let mut lowered = ptr::null();
            // SAFETY: on success the name is a C string that lives as long as the program.
            let lowered = unsafe {
                let status =
                    function!(api.nvrtcGetLoweredName, path)(handle, *pointer, &mut lowered);
                (status == OK && !lowered.is_null())
                    .then(|| text(CStr::from_ptr(lowered).to_bytes()))
            };
            let unknown = || {
                let cause =
                    format!("`{expression}` names no kernel or variable of {}", program.name);
                Error::new(
                    ErrorKind::InvalidArgument,
                    cause,
                    "write it as C++ would: `sum<float>`, `&table`",
                )
            };
            compiled.names.push((expression.clone(), lowered.ok_or_else(unknown)?));
        }
        Ok(compiled)
    }

    /// The headers that NVRTC carries inside it, in a folder that is deleted on drop.
    fn unpack_headers(&self) -> Option<tempfile::TempDir> {
        let install = self.api.nvrtcInstallBundledHeaders?;
        let folder = tempfile::Builder::new().prefix("cuvise-headers-").tempdir().ok()?;
        let path = c_string(folder.path().to_str()?).ok()?;
        // SAFETY: the path is a C string, and the log is optional.
        (unsafe { install(path.as_ptr(), 0, ptr::null_mut()) } == OK).then_some(folder)
    }
}
