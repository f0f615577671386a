//! The toolkit's linker.

use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr;

use cuvise_sys::nvjitlink::{NvJitLinkApi, nvJitLinkHandle, nvJitLinkInputType, nvJitLinkResult};

use super::library::open;
use super::log::refused;
use super::{CStrings, Owned, c_string, function, text, with_large_stack};
use crate::job::{Form, Input};
use crate::{Compiled, CudaVersion, Error, Result, Target};

const OK: nvJitLinkResult = nvJitLinkResult::NVJITLINK_SUCCESS;

type Handle = Owned<nvJitLinkHandle, nvJitLinkResult>;

pub(crate) struct NvJitLink<'a> {
    path: &'a Path,
    api: NvJitLinkApi,
    pub release: CudaVersion,
}

impl<'a> NvJitLink<'a> {
    pub fn load(path: &'a Path) -> Result<Self> {
        let library = open(path)?;
        // Before 12.3 there is no version call, and each function has its release in its name.
        let versioned = |name: &str, minor: u16| library.symbol(&format!("__{name}_12_{minor}"));
        let early = (0..=2).rfind(|minor| !versioned("nvJitLinkCreate", *minor).is_null());
        let lookup = |name: &str| match (library.symbol(name), early) {
            (plain, Some(minor)) if plain.is_null() => versioned(name, minor),
            (plain, _) => plain,
        };
        // SAFETY: the library is nvJitLink, and is never unloaded.
        let api = unsafe { NvJitLinkApi::from_lookup(lookup) };
        let mut major = 12;
        let mut minor = early.unwrap_or(0).into();
        // SAFETY: both pointers are to live integers.
        let status = api.nvJitLinkVersion.map(|version| unsafe { version(&mut major, &mut minor) });
        if status.is_some_and(|status| status != OK) {
            return Err(Error::unsuitable(path, "it is a stub for linking"));
        }
        Ok(Self { path, api, release: CudaVersion::new(major as u16, minor as u16) })
    }

    /// Links to machine code or with `to_ptx` to PTX.
    pub fn link(
        &self,
        inputs: &[Input<'_>],
        target: Target,
        own: &[String],
        to_ptx: bool,
    ) -> Result<Compiled> {
        let arch = format!("-arch={target}");
        let ours = [
            (arch.as_str(), !own.iter().any(|option| option.starts_with("-arch"))),
            ("-lto", inputs.iter().any(|input| input.form == Form::LtoIr)),
            ("-ptx", to_ptx),
            // To use the driver's cache, the linker would load the driver.
            ("-no-cache", self.release >= CudaVersion::new(12, 5)),
        ];
        let ours = ours.into_iter().filter(|(_, is_needed)| *is_needed).map(|(option, _)| option);
        let options: Vec<_> = ours.chain(own.iter().map(String::as_str)).collect();
        with_large_stack(|| self.run(inputs, &options, to_ptx))
    }

    fn run(&self, inputs: &[Input<'_>], options: &[&str], to_ptx: bool) -> Result<Compiled> {
        let Self { path, api, release } = self;
        let mut list = CStrings::new(options)?;
        let destroy = function!(api.nvJitLinkDestroy, path);
        let create = function!(api.nvJitLinkCreate, path);
        let mut handle = ptr::null_mut();
        // SAFETY: the array has `count` strings. They are declared first, and so outlive the link.
        let status =
            unsafe { create(&mut handle, list.count().unsigned_abs(), list.pointers.as_mut_ptr()) };
        if handle.is_null() {
            let log = format!("error {} for {}", status.0, options.join(" "));
            return Err(self.refusal(true, &log));
        }
        // Some releases crash on destroying a handle that they failed to make.
        let link = ManuallyDrop::new(Owned { handle, destroy });
        self.check(&link, status)?;
        let link = ManuallyDrop::into_inner(link);

        // The linker reads PTX up to a NUL, and may keep its inputs until the end.
        let prepare =
            |input: &Input<'_>| Ok((c_string(&input.name)?, [&*input.bytes, &[0]].concat()));
        let prepared = inputs.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        for (input, (name, bytes)) in inputs.iter().zip(&prepared) {
            let ty = type_of(input);
            let length = input.bytes.len() + usize::from(input.form == Form::Ptx);
            let add = function!(api.nvJitLinkAddData, path);
            // SAFETY: the bytes are alive. They are text, or a compiler's output.
            let status = unsafe { add(handle, ty, bytes.as_ptr().cast(), length, name.as_ptr()) };
            // Its log says no more than "bad input". A newer linker may do better.
            if status != OK && ty == nvJitLinkInputType::NVJITLINK_INPUT_LIBRARY {
                let why = format!(
                    "it cannot read the library {}, as with a cudadevrt newer than its own CUDA {release}",
                    input.name
                );
                return Err(Error::unsuitable(path, why));
            }
            self.check(&link, status)?;
        }
        // SAFETY: the link and its inputs are alive.
        let status = unsafe { function!(api.nvJitLinkComplete, path)(handle) };
        let log = self.errors(&link);
        if status != OK && !log.contains("error") {
            return Err(self.refusal(false, &(log + UNLOGGED)));
        }
        self.check(&link, status)?;
        self.output(&link, to_ptx)
    }

    fn output(&self, link: &Handle, to_ptx: bool) -> Result<Compiled> {
        let api = &self.api;
        let errors = self.errors(link);
        // SAFETY: each size goes with its getter.
        let compiled = unsafe {
            let info = text(&link.output(api.nvJitLinkGetInfoLogSize, api.nvJitLinkGetInfoLog));
            let mut compiled = Compiled::new(self.release, &(errors + &info));
            if to_ptx {
                compiled.ptx =
                    text(&link.output(api.nvJitLinkGetLinkedPtxSize, api.nvJitLinkGetLinkedPtx));
            } else {
                compiled.cubin =
                    link.output(api.nvJitLinkGetLinkedCubinSize, api.nvJitLinkGetLinkedCubin);
            }
            compiled
        };
        let is_empty = compiled.ptx.is_empty() && compiled.cubin.is_empty();
        // Some releases report an undefined symbol in the log alone.
        if is_empty || self.errors(link).contains("error") {
            return Err(self.refusal(false, &compiled.log));
        }
        Ok(compiled)
    }

    fn errors(&self, link: &Handle) -> String {
        let api = &self.api;
        // SAFETY: the size goes with its getter.
        text(&unsafe { link.output(api.nvJitLinkGetErrorLogSize, api.nvJitLinkGetErrorLog) })
    }

    fn check(&self, link: &Handle, status: nvJitLinkResult) -> Result<()> {
        if status == OK {
            return Ok(());
        }
        let is_option = status == nvJitLinkResult::NVJITLINK_ERROR_UNRECOGNIZED_OPTION;
        Err(self.refusal(is_option, &self.errors(link)))
    }

    fn refusal(&self, is_option: bool, log: &str) -> Error {
        refused(format!("cannot link with nvJitLink {}", self.release), is_option, log)
    }
}

/// Early releases leave the reason out of the log.
const UNLOGGED: &str = "\nthis release prints the reason to standard error";

/// The type of an input. Early releases cannot be asked to tell.
fn type_of(input: &Input<'_>) -> nvJitLinkInputType {
    const CUDA_MACHINE: [u8; 2] = 190_u16.to_le_bytes();
    match (input.form, &*input.bytes) {
        (Form::Ptx, _) => nvJitLinkInputType::NVJITLINK_INPUT_PTX,
        (Form::LtoIr, _) => nvJitLinkInputType::NVJITLINK_INPUT_LTOIR,
        (_, [b'!', b'<', ..]) => nvJitLinkInputType::NVJITLINK_INPUT_LIBRARY,
        (_, [0x50, 0xed, 0x55, 0xba, ..]) => nvJitLinkInputType::NVJITLINK_INPUT_FATBIN,
        (_, elf) if elf.get(18..20) == Some(&CUDA_MACHINE) => {
            nvJitLinkInputType::NVJITLINK_INPUT_CUBIN
        }
        _ => nvJitLinkInputType::NVJITLINK_INPUT_OBJECT,
    }
}
