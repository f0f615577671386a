//! Loading and linking.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;

use cuvise_image::{EntryKind, Fatbin, Format};
use cuvise_ptx::Outline;

use super::jit::{INVALID_PTX, Options, Refused};
use super::prelude::*;
use crate::heap::Kind;
use crate::ptx::{Kernel, Placer, Program};

/// Opens the simulator's own linked image: PTX modules, joined by `SEPARATOR`, and then a NUL.
const MAGIC: &str = "\x7fcuvise\n";
const SEPARATOR: &str = "\x1e";

pub(crate) struct Module {
    pub context: u64,
    program: Program,
    variables: Vec<u64>,
    /// Each kernel by its name, with the handle that it has as a function.
    kernels: HashMap<String, (u64, Arc<Kernel>)>,
}

pub(crate) struct Function {
    pub module: u64,
    pub kernel: Arc<Kernel>,
    pub max_dynamic_shared: usize,
}

pub(crate) struct Link {
    pub context: u64,
    options: Options,
    texts: Vec<String>,
    has_failed: bool,
    image: Vec<u8>,
}

struct Variables<'c, 'a> {
    call: &'c mut Call<'a>,
    addresses: Vec<u64>,
    failure: CUresult,
}

impl Placer for Variables<'_, '_> {
    fn allocate(&mut self, name: &str, bytes: usize, _: u64) -> Result<u64, String> {
        let address = self
            .call
            .allocate(Kind::Variable, bytes, format!("the variable `{name}`"))
            .map_err(|code| {
            self.failure = code;
            format!("no room for '{name}'")
        })?;
        self.addresses.push(address);
        if let Some(allocation) = self.call.heap.at(address) {
            allocation.bytes.get(0..bytes.min(1 << 20)).fill(0);
            allocation.written = None;
        }
        Ok(address)
    }

    fn initialise(&mut self, address: u64, bytes: &[u8]) {
        if let Some((start, allocation)) = self.call.heap.find(address) {
            let offset = (address - start) as usize;
            allocation.bytes.get(offset..offset + bytes.len()).copy_from_slice(bytes);
        }
    }
}

/// The bytes of an image, whose length only its own headers give.
unsafe fn extent<'a>(image: *const c_void) -> Status<&'a [u8]> {
    ensure(!image.is_null(), INVALID_VALUE)?;
    let field = |offset, bytes| {
        (0..bytes).rev().fold(0, |value, index: usize| {
            value << 8 | usize::from(image.cast::<u8>().add(offset + index).read())
        })
    };
    let text = CStr::from_ptr(image.cast()).to_bytes();
    let len = match Format::of(text.get(..4).unwrap_or(text)) {
        Format::Text => return Ok(text),
        _ if !image.addr().is_multiple_of(8) => return Err(INVALID_VALUE),
        Format::Fatbin => field(6, 2) + field(8, 8),
        _ => (field(32, 8) + field(54, 2) * field(56, 2))
            .max(field(40, 8) + field(58, 2) * field(60, 2)),
    };
    Ok(std::slice::from_raw_parts(image.cast(), len))
}

impl Call<'_> {
    /// The PTX modules that an image comes down to.
    fn texts(&self, bytes: &[u8]) -> Result<Vec<String>, Refused> {
        let damaged = |error: cuvise_image::ImageError| {
            (CUresult::CUDA_ERROR_INVALID_IMAGE, error.to_string())
        };
        match (bytes.strip_prefix(MAGIC.as_bytes()), Format::of(bytes)) {
            (Some(linked), _) => Ok(String::from_utf8_lossy(linked)
                .split_terminator(SEPARATOR)
                .map(str::to_owned)
                .collect()),
            (_, Format::Text) => self.admit_ptx(bytes).map(|text| vec![text]),
            (_, Format::Cubin) => self.admit_cubin(bytes).map(|text| vec![text]),
            (_, Format::Fatbin) => {
                let mut outcome = Err((CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU, String::new()));
                for entry in Fatbin::parse(bytes).map_err(damaged)?.candidates(self.config.gpu) {
                    let contents = entry.contents().map_err(damaged)?;
                    let text = contents
                        .split(|&byte| byte == 0)
                        .next()
                        .filter(|_| entry.kind() == EntryKind::Ptx);
                    outcome = outcome.or_else(|_| self.texts(text.unwrap_or(&contents)));
                }
                outcome
            }
            // A library adds only what is asked of it, and machine code cannot run here.
            (_, Format::Library) => {
                cuvise_image::check_library(bytes).map_err(damaged).map(|()| Vec::new())
            }
            _ => cuvise_image::check_object(bytes).map_err(damaged).map(|()| Vec::new()),
        }
    }

    fn build(&mut self, texts: &[String]) -> Result<(Program, Vec<u64>), Refused> {
        let mut variables = Variables { call: self, addresses: Vec::new(), failure: INVALID_PTX };
        let program = Program::link(texts, &mut variables);
        let Variables { addresses, failure, .. } = variables;
        match program {
            Ok(program) => Ok((program, addresses)),
            Err(message) => {
                addresses.into_iter().for_each(|address| self.release(address));
                Err((failure, format!("ptxas application ptx input, {message}")))
            }
        }
    }

    unsafe fn load(&mut self, out: *mut CUmodule, image: &[u8], mut options: Options) -> Status {
        let (context, _) = self.current()?;
        self.forbid_in_capture()?;
        let (program, variables) =
            options.conclude(self.texts(image).and_then(|texts| self.build(&texts)))?;
        let id = self.handle();
        let entry = |kernel: &Arc<Kernel>| {
            (kernel.signature.name().into(), (self.handle(), Arc::clone(kernel)))
        };
        let kernels = program.kernels.iter().rev().map(entry).collect();
        self.modules.insert(id, Module { context, program, variables, kernels });
        put(out, raw(id))
    }

    fn find_function(&mut self, module: u64, name: &str) -> Status<u64> {
        self.current()?;
        let kernels = &self.modules.get(&module).ok_or(INVALID_HANDLE)?.kernels;
        let (id, kernel) = kernels.get(name).cloned().ok_or(CUresult::CUDA_ERROR_NOT_FOUND)?;
        let max_dynamic_shared = (48 << 10) - kernel.static_shared;
        self.functions.entry(id).or_insert(Function { module, kernel, max_dynamic_shared });
        Ok(id)
    }

    /// This may wait for the GPU, but that is not promised, so here the module goes first.
    fn unload(&mut self, handle: u64) -> Status {
        self.forbid_in_capture()?;
        let module = self.modules.remove(&handle).ok_or(INVALID_HANDLE)?;
        self.functions.retain(|_, function| function.module != handle);
        module.variables.into_iter().for_each(|address| self.release(address));
        if let Some(device) = self.contexts.get(&module.context).map(|context| context.device) {
            self.stall(device, "cuModuleUnload");
        }
        Ok(())
    }

    /// Runs one step of a link. A state that has failed cannot be used again.
    unsafe fn link(
        &mut self,
        state: CUlinkState,
        step: impl FnOnce(&mut Self, &mut Link) -> Result<(), Refused>,
    ) -> Status {
        let (context, _) = self.current()?;
        ensure(
            self.links
                .get(&state.id())
                .is_some_and(|link| link.context == context && !link.has_failed),
            INVALID_HANDLE,
        )?;
        let mut link = self.links.remove(&state.id()).ok_or(INVALID_HANDLE)?;
        let outcome = step(self, &mut link);
        let status = link.options.conclude(outcome);
        link.has_failed = status.is_err();
        self.links.insert(state.id(), link);
        status
    }
}

unsafe fn name<'a>(name: *const c_char) -> Status<std::borrow::Cow<'a, str>> {
    ensure(!name.is_null(), INVALID_VALUE).map(|()| CStr::from_ptr(name).to_string_lossy())
}

entry_points! {
    fn cuModuleLoadData(call, out: *mut CUmodule, image: *const c_void) via 0 {
        call.load(out, extent(image)?, Options::default())
    }

    fn cuModuleLoadFatBinary(call, out: *mut CUmodule, image: *const c_void) via 0 {
        call.load(out, extent(image)?, Options::default())
    }

    fn cuModuleLoadDataEx(call, out: *mut CUmodule, image: *const c_void, count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void) via 0 {
        call.load(out, extent(image)?, Options::read(count, keys, values)?)
    }

    fn cuModuleLoad(call, out: *mut CUmodule, path: *const c_char) via 0 {
        call.load(out, &std::fs::read(&*name(path)?).or(Err(CUresult::CUDA_ERROR_FILE_NOT_FOUND))?, Options::default())
    }

    fn cuModuleUnload(call, handle: CUmodule) via handle {
        call.unload(handle.id())
    }

    fn cuModuleGetFunction(call, out: *mut CUfunction, module: CUmodule, wanted: *const c_char) via module {
        put(out, raw(call.find_function(module.id(), &name(wanted)?)?))
    }

    fn cuModuleGetGlobal_v2(call, address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, wanted: *const c_char) via module {
        call.current()?;
        let found = call.modules.get(&module.id()).ok_or(INVALID_HANDLE)?.program.globals.get(&*name(wanted)?);
        found.map(|found| _ = (put(address, found.0), put(bytes, found.1))).ok_or(CUresult::CUDA_ERROR_NOT_FOUND)
    }

    fn cuLinkCreate_v2(call, count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void, out: *mut CUlinkState) via 0 {
        let ((context, _), id, options) = (call.current()?, call.handle(), Options::read(count, keys, values)?);
        let has = |key| (0..count as usize).any(|index| *keys.add(index) == key);
        let is_contradictory = has(CUjit_option::CU_JIT_TARGET) && has(CUjit_option::CU_JIT_THREADS_PER_BLOCK);
        ensure(!has(CUjit_option::CU_JIT_FALLBACK_STRATEGY) && !is_contradictory, INVALID_VALUE)?;
        call.links.insert(id, Link { context, options, texts: Vec::new(), has_failed: false, image: Vec::new() });
        put(out, raw(id))
    }

    fn cuLinkAddData_v2(call, state: CUlinkState, ty: CUjitInputType, data: *mut c_void, len: usize, _name: *const c_char, count: c_uint, keys: *mut CUjit_option, _values: *mut *mut c_void) via state {
        // The wall time, the logs and the target belong to the whole link.
        ensure(!data.is_null() && (0..count as usize).all(|index| !matches!((*keys.add(index)).0, 2..=6 | 8 | 9)), INVALID_VALUE)?;
        ensure(ty != CUjitInputType::CU_JIT_INPUT_NVVM, NOT_SUPPORTED)?;
        let mut bytes = std::slice::from_raw_parts(data.cast::<u8>(), len);
        if ty == CUjitInputType::CU_JIT_INPUT_PTX {
            // The size may leave the NUL out, and a real driver then reads it all the same.
            if bytes.last() != Some(&0) {
                bytes = std::slice::from_raw_parts(data.cast(), len + 1);
            }
            bytes = CStr::from_bytes_with_nul(bytes).or(Err(INVALID_PTX))?.to_bytes();
        }
        call.link(state, |call, link| call.texts(bytes).map(|texts| link.texts.extend(texts)))
    }

    fn cuLinkComplete(call, state: CUlinkState, image: *mut *mut c_void, len: *mut usize) via state {
        call.link(state, |call, link| {
            let (_, variables) = call.build(&link.texts).map_err(|(code, log)| {
                let outlines = link.texts.iter().filter_map(|text| Outline::parse(text).ok());
                let undefined = outlines.flat_map(|outline| outline.externs().map(str::to_owned).collect::<Vec<_>>()).find(|name| log.contains(&format!("'{name}'")));
                undefined.map_or((code, log), |name| (CUresult::CUDA_ERROR_UNKNOWN, format!("error   : Undefined reference to '{name}'")))
            })?;
            variables.into_iter().for_each(|address| call.release(address));
            link.image = format!("{MAGIC}{}\0", link.texts.join(SEPARATOR)).into_bytes();
            let _ = (put(image, link.image.as_mut_ptr().cast()), put(len, link.image.len()));
            Ok(())
        })
    }

    fn cuLinkDestroy(call, state: CUlinkState) via state {
        let mut link = call.links.remove(&state.id()).ok_or(INVALID_HANDLE)?;
        std::hint::black_box(&mut link.image).fill(0);
        link.options.conclude(Ok(()))
    }
}
