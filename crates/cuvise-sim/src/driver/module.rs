//! Modules: code that is loaded into one context.

use std::collections::HashMap;
use std::sync::Arc;

use cuvise_ptx::internal::syntax::Variable;

use super::image::{extent, read_file};
use super::jit::{INVALID_PTX, Refused};
use super::prelude::*;
use crate::code::{Kernel, Program};
use crate::decode::{self, Placer};
use crate::heap::MemoryKind;
use crate::heap::contents::Contents;
use crate::state::assembler::Usage;
use crate::state::objects::{Entry, FunctionHandle, Log, Module};

struct Variables<'c, 'a> {
    call: &'c mut Call<'a>,
    addresses: Vec<u64>,
    failure: CUresult,
}

impl Placer for Variables<'_, '_> {
    fn allocate(&mut self, variable: &Variable<'_>, bytes: usize) -> Result<u64, String> {
        let name = variable.name;
        let address =
            self.call.allocate(MemoryKind::Variable, bytes, format!("the variable `{name}`"));
        let address = address
            .inspect_err(|&code| self.failure = code)
            .map_err(|_| format!("no room for '{name}'"))?;
        self.addresses.push(address);
        if let Some(allocation) = self.call.heap.at(address) {
            let mut store = std::mem::take(&mut allocation.contents.bytes);
            store.get_mut(0..bytes.min(1 << 20)).fill(0);
            allocation.contents = Contents::new(store, None);
        }
        Ok(address)
    }

    fn initialise(&mut self, address: u64, bytes: &[u8]) {
        if let Some((start, allocation)) = self.call.heap.find(address) {
            allocation.contents.write((address - start) as usize, bytes, None);
        }
    }
}

impl Call<'_> {
    /// Links PTX, and gives the addresses of its variables too.
    pub(super) fn build(&mut self, texts: &[String]) -> Result<(Program, Vec<u64>), Refused> {
        let mut variables = Variables { call: self, addresses: Vec::new(), failure: INVALID_PTX };
        let program = decode::link(texts, &mut variables);
        let Variables { addresses, failure, .. } = variables;
        match program {
            Ok(program) => Ok((program, addresses)),
            Err(message) => {
                addresses.into_iter().for_each(|address| self.release(address));
                Err((failure, format!("ptxas application ptx input, {message}")))
            }
        }
    }

    pub(super) fn add_module(
        &mut self,
        context: u64,
        texts: &[String],
        library: Option<u64>,
    ) -> Result<u64, Refused> {
        let (program, variables) = self.build(texts)?;
        let id = self.handle();
        let usages = self.assembled.usages(texts);
        let entry = |kernel: &Arc<Kernel>| {
            let name = kernel.signature.name();
            let usage = usages.get(name).copied().unwrap_or_else(|| Usage::guessed(kernel));
            (name.into(), Entry { handle: self.handle(), kernel: Arc::clone(kernel), usage })
        };
        let kernels = program.kernels.iter().rev().map(entry).collect();
        self.modules.insert(id, Module { context, program, variables, kernels, library });
        Ok(id)
    }

    unsafe fn load(&mut self, out: *mut CUmodule, image: &[u8], mut log: Log) -> Status {
        let (context, _) = self.current()?;
        self.forbid_in_capture()?;
        let module =
            self.texts(image, &log).and_then(|texts| self.add_module(context, &texts, None));
        put(out, raw(log.conclude(module)?))
    }

    fn module(&mut self, module: u64) -> Status<&Module> {
        self.current()?;
        self.modules.get(&module).ok_or(INVALID_HANDLE)
    }

    pub(super) fn find_function(&mut self, module: u64, name: &str) -> Status<u64> {
        let Entry { handle: id, kernel, usage } =
            self.module(module)?.kernels.get(name).cloned().ok_or(NOT_FOUND)?;
        let max_dynamic_shared = (48 << 10) - kernel.static_shared();
        self.functions.entry(id).or_insert(FunctionHandle {
            module,
            kernel,
            usage,
            max_dynamic_shared,
            preferences: HashMap::new(),
        });
        Ok(id)
    }

    pub(super) unsafe fn find_global(
        &mut self,
        module: u64,
        name: *const c_char,
        address: *mut CUdeviceptr,
        bytes: *mut usize,
    ) -> Status {
        let variable = self.module(module)?.program.globals.get(&*text(name)?).ok_or(NOT_FOUND)?;
        offer(address, variable.start);
        offer(bytes, (variable.end - variable.start) as usize);
        Ok(())
    }

    /// Gives the module's device.
    pub(super) fn remove_module(&mut self, handle: u64) -> Option<usize> {
        let module = self.modules.remove(&handle)?;
        module.kernels.values().for_each(|entry| _ = self.functions.remove(&entry.handle));
        module.variables.into_iter().for_each(|address| self.release(address));
        self.contexts.get(&module.context).map(|context| context.device)
    }
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuModuleLoadData, CURRENT, |call, out, image| {
        call.load(out, extent(image)?, Log::default())
    });

    serve!(table.cuModuleLoadFatBinary, CURRENT, |call, out, image| {
        call.load(out, extent(image)?, Log::default())
    });

    serve!(table.cuModuleLoadDataEx, CURRENT, |call, out, image, count, keys, values| {
        call.load(out, extent(image)?, Log::of_options(count, keys, values)?)
    });

    serve!(table.cuModuleLoad, CURRENT, |call, out, path| {
        call.load(out, &read_file(path)?, Log::default())
    });

    // This may wait for the GPU, but that is not promised, so here the module goes first.
    serve!(table.cuModuleUnload, handle, |call, handle| {
        call.forbid_in_capture()?;
        let module = call.modules.get(&handle.id()).ok_or(INVALID_HANDLE)?;
        ensure(module.library.is_none(), CUresult::CUDA_ERROR_NOT_PERMITTED)?;
        if let Some(device) = call.remove_module(handle.id()) {
            call.stall(device, "cuModuleUnload");
        }
        Ok(())
    });

    serve!(table.cuModuleGetFunction, module, |call, out, module, name| {
        put(out, raw(call.find_function(module.id(), &text(name)?)?))
    });

    serve!(table.cuModuleGetGlobal_v2, module, |call, address, bytes, module, name| {
        call.find_global(module.id(), name, address, bytes)
    });

    serve!(table.cuModuleGetLoadingMode, CURRENT, |_, out| {
        put(out, CUmoduleLoadingMode::CU_MODULE_EAGER_LOADING)
    });
}
