//! Libraries: code that belongs to no context, and is loaded into each that uses it.

use std::collections::HashMap;
use std::ffi::CString;

use cuvise_ptx::Outline;

use super::context::{pop, push};
use super::function::tell_parameter;
use super::image::{extent, read_file};
use super::jit::INVALID_PTX;
use super::prelude::*;
use crate::state::objects::{Library, LibraryKernel, Log};

impl Call<'_> {
    unsafe fn load_library(&mut self, out: *mut CUlibrary, image: &[u8], mut log: Log) -> Status {
        let texts = self.texts(image, &log);
        let texts = log.conclude(texts)?;
        let library = self.handle();
        let mut kernels = Vec::new();
        for text in &texts {
            for signature in Outline::parse(text).or(Err(INVALID_PTX))?.kernels() {
                let name = CString::new(signature.name()).or(Err(INVALID_PTX))?;
                let handle = self.handle();
                let kernel = LibraryKernel {
                    library,
                    name,
                    signature: signature.clone(),
                    attributes: HashMap::new(),
                };
                self.kernels.insert(handle, kernel);
                kernels.push(handle);
            }
        }
        self.libraries.insert(library, Library { texts, kernels, modules: HashMap::new() });
        put(out, raw(library))
    }

    fn library(&mut self, library: u64) -> Status<&mut Library> {
        self.libraries.get_mut(&library).ok_or(INVALID_HANDLE)
    }

    fn library_kernel(&mut self, kernel: u64) -> Status<&mut LibraryKernel> {
        self.kernels.get_mut(&kernel).ok_or(INVALID_HANDLE)
    }

    /// A library's module in the current context.
    fn module_of(&mut self, library: u64) -> Status<u64> {
        let (context, _) = self.current()?;
        let loaded = self.library(library)?.modules.get(&context).copied();
        if let Some(module) = loaded.filter(|module| self.modules.contains_key(module)) {
            return Ok(module);
        }
        let texts = self.library(library)?.texts.clone();
        // A first use may come during a capture, where a program could not load a module itself.
        let captures = std::mem::take(&mut self.captures);
        let module = self.add_module(context, &texts, Some(library));
        self.captures = captures;
        let module = module.map_err(|(code, message)| {
            eprintln!("cuvise-sim: cannot load a library: {message}");
            code
        })?;
        self.library(library)?.modules.insert(context, module);
        Ok(module)
    }

    /// The function that a library's kernel is in the current context.
    pub(super) fn function_of(&mut self, kernel: u64) -> Status<u64> {
        let (_, device) = self.current()?;
        let LibraryKernel { library, ref signature, ref attributes, .. } =
            *self.library_kernel(kernel)?;
        let name = signature.name().to_owned();
        let attributes = attributes.clone();
        let module = self.module_of(library)?;
        let known = self.functions.len();
        let function = self.find_function(module, &name)?;
        let is_new = self.functions.len() > known;
        for ((_, attribute), value) in
            attributes.into_iter().filter(|((it, _), _)| is_new && *it == device)
        {
            self.set_attribute(raw(function), CUfunction_attribute(attribute), value)?;
        }
        Ok(function)
    }

    /// Runs `work` on a kernel's function for a device, which needs no context of the caller's.
    fn on_device<T>(
        &mut self,
        kernel: CUkernel,
        device: CUdevice,
        work: impl FnOnce(&mut Self, CUfunction) -> Status<T>,
    ) -> Status<T> {
        let ordinal = self.device(device)?;
        let context = match self.current() {
            Ok((context, current)) if current == ordinal => context,
            _ => self.activate_primary(device)?,
        };
        push(context)?;
        let outcome = self.function_of(kernel.id()).and_then(|function| work(self, raw(function)));
        pop()?;
        outcome
    }
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuLibraryLoadData, CURRENT, |call,
                                              out,
                                              image,
                                              keys,
                                              values,
                                              count,
                                              _options,
                                              _settings,
                                              _len| {
        call.load_library(out, extent(image)?, Log::of_options(count, keys, values)?)
    });

    serve!(
        table.cuLibraryLoadFromFile,
        CURRENT,
        |call, out, path, keys, values, count, _options, _settings, _len| {
            call.load_library(out, &read_file(path)?, Log::of_options(count, keys, values)?)
        }
    );

    // Programs that collect their garbage rely on this waiting for the library's kernels.
    serve!(table.cuLibraryUnload, handle, |call, handle| {
        let library = call.libraries.remove(&handle.id()).ok_or(INVALID_HANDLE)?;
        library.kernels.iter().for_each(|kernel| _ = call.kernels.remove(kernel));
        for (context, module) in library.modules {
            if let Some(device) = call.contexts.get(&context).map(|context| context.device) {
                call.stall(device, "cuLibraryUnload");
            }
            call.remove_module(module);
        }
        Ok(())
    });

    serve!(table.cuLibraryGetKernel, library, |call, out, library, name| {
        let name = text(name)?;
        let kernels = &call.libraries.get(&library.id()).ok_or(INVALID_HANDLE)?.kernels;
        let found = kernels.iter().find(|kernel| call.kernels[kernel].signature.name() == name);
        put(out, raw(*found.ok_or(NOT_FOUND)?))
    });

    serve!(table.cuLibraryGetKernelCount, library, |call, out, library| {
        put(out, call.library(library.id())?.kernels.len() as c_uint)
    });

    serve!(table.cuLibraryEnumerateKernels, library, |call, out, room, library| {
        ensure(!out.is_null(), INVALID_VALUE)?;
        let kernels = call.library(library.id())?.kernels.iter().take(room as usize);
        kernels.enumerate().try_for_each(|(index, &kernel)| put(out.add(index), raw(kernel)))
    });

    serve!(table.cuLibraryGetModule, library, |call, out, library| {
        put(out, raw(call.module_of(library.id())?))
    });

    serve!(table.cuLibraryGetGlobal, library, |call, address, bytes, library, name| {
        let module = call.module_of(library.id())?;
        call.find_global(module, name, address, bytes)
    });

    serve!(table.cuKernelGetFunction, kernel, |call, out, kernel| {
        put(out, raw(call.function_of(kernel.id())?))
    });

    serve!(table.cuKernelGetLibrary, kernel, |call, out, kernel| {
        put(out, raw(call.library_kernel(kernel.id())?.library))
    });

    serve!(table.cuKernelGetName, kernel, |call, out, kernel| {
        put(out, call.library_kernel(kernel.id())?.name.as_ptr())
    });

    serve!(table.cuKernelGetParamInfo, kernel, |call, kernel, index, offset, size| {
        tell_parameter(&call.library_kernel(kernel.id())?.signature, index, offset, size)
    });

    serve!(table.cuKernelGetAttribute, kernel, |call, out, attribute, kernel, device| {
        let read = |call: &mut Call<'_>, function| call.function_attribute(function, attribute);
        put(out, call.on_device(kernel, device, read)?)
    });

    serve!(table.cuKernelSetAttribute, kernel, |call, attribute, value, kernel, device| {
        call.on_device(kernel, device, |call, function| {
            call.set_attribute(function, attribute, value)
        })?;
        let key = (call.device(device)?, attribute.0);
        call.library_kernel(kernel.id())?.attributes.insert(key, value);
        Ok(())
    });

    serve!(table.cuKernelSetCacheConfig, kernel, |call, kernel, _config, device| {
        call.device(device).and(call.library_kernel(kernel.id())).map(drop)
    });
}
