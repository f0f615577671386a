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

unsafe extern "C" fn cuLibraryLoadData(
    out: *mut CUlibrary,
    image: *const c_void,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
    count: c_uint,
    _: *mut CUlibraryOption,
    _: *mut *mut c_void,
    _: c_uint,
) -> CUresult {
    serve("cuLibraryLoadData", CURRENT, |call| {
        call.load_library(out, extent(image)?, Log::of_options(count, keys, values)?)
    })
}

unsafe extern "C" fn cuLibraryLoadFromFile(
    out: *mut CUlibrary,
    path: *const c_char,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
    count: c_uint,
    _: *mut CUlibraryOption,
    _: *mut *mut c_void,
    _: c_uint,
) -> CUresult {
    serve("cuLibraryLoadFromFile", CURRENT, |call| {
        call.load_library(out, &read_file(path)?, Log::of_options(count, keys, values)?)
    })
}

/// Programs that collect their garbage rely on this waiting for the library's kernels.
unsafe extern "C" fn cuLibraryUnload(handle: CUlibrary) -> CUresult {
    serve("cuLibraryUnload", handle, |call| {
        let library = call.libraries.remove(&handle.id()).ok_or(INVALID_HANDLE)?;
        library.kernels.iter().for_each(|kernel| _ = call.kernels.remove(kernel));
        for (context, module) in library.modules {
            if let Some(device) = call.contexts.get(&context).map(|context| context.device) {
                call.stall(device, "cuLibraryUnload");
            }
            call.remove_module(module);
        }
        Ok(())
    })
}

unsafe extern "C" fn cuLibraryGetKernel(
    out: *mut CUkernel,
    library: CUlibrary,
    name: *const c_char,
) -> CUresult {
    serve("cuLibraryGetKernel", library, |call| {
        let name = text(name)?;
        let kernels = &call.libraries.get(&library.id()).ok_or(INVALID_HANDLE)?.kernels;
        let found = kernels.iter().find(|kernel| call.kernels[kernel].signature.name() == name);
        put(out, raw(*found.ok_or(NOT_FOUND)?))
    })
}

unsafe extern "C" fn cuLibraryGetKernelCount(out: *mut c_uint, library: CUlibrary) -> CUresult {
    serve("cuLibraryGetKernelCount", library, |call| {
        put(out, call.library(library.id())?.kernels.len() as c_uint)
    })
}

unsafe extern "C" fn cuLibraryEnumerateKernels(
    out: *mut CUkernel,
    room: c_uint,
    library: CUlibrary,
) -> CUresult {
    serve("cuLibraryEnumerateKernels", library, |call| {
        ensure(!out.is_null(), INVALID_VALUE)?;
        let kernels = call.library(library.id())?.kernels.iter().take(room as usize);
        kernels.enumerate().try_for_each(|(index, &kernel)| put(out.add(index), raw(kernel)))
    })
}

unsafe extern "C" fn cuLibraryGetModule(out: *mut CUmodule, library: CUlibrary) -> CUresult {
    serve("cuLibraryGetModule", library, |call| put(out, raw(call.module_of(library.id())?)))
}

unsafe extern "C" fn cuLibraryGetGlobal(
    address: *mut CUdeviceptr,
    bytes: *mut usize,
    library: CUlibrary,
    name: *const c_char,
) -> CUresult {
    serve("cuLibraryGetGlobal", library, |call| {
        let module = call.module_of(library.id())?;
        call.find_global(module, name, address, bytes)
    })
}

unsafe extern "C" fn cuKernelGetFunction(out: *mut CUfunction, kernel: CUkernel) -> CUresult {
    serve("cuKernelGetFunction", kernel, |call| put(out, raw(call.function_of(kernel.id())?)))
}

unsafe extern "C" fn cuKernelGetLibrary(out: *mut CUlibrary, kernel: CUkernel) -> CUresult {
    serve("cuKernelGetLibrary", kernel, |call| {
        put(out, raw(call.library_kernel(kernel.id())?.library))
    })
}

unsafe extern "C" fn cuKernelGetName(out: *mut *const c_char, kernel: CUkernel) -> CUresult {
    serve("cuKernelGetName", kernel, |call| {
        put(out, call.library_kernel(kernel.id())?.name.as_ptr())
    })
}

unsafe extern "C" fn cuKernelGetParamInfo(
    kernel: CUkernel,
    index: usize,
    offset: *mut usize,
    size: *mut usize,
) -> CUresult {
    serve("cuKernelGetParamInfo", kernel, |call| {
        tell_parameter(&call.library_kernel(kernel.id())?.signature, index, offset, size)
    })
}

unsafe extern "C" fn cuKernelGetAttribute(
    out: *mut c_int,
    attribute: CUfunction_attribute,
    kernel: CUkernel,
    device: CUdevice,
) -> CUresult {
    serve("cuKernelGetAttribute", kernel, |call| {
        put(
            out,
            call.on_device(kernel, device, |call, function| {
                call.function_attribute(function, attribute)
            })?,
        )
    })
}

unsafe extern "C" fn cuKernelSetAttribute(
    attribute: CUfunction_attribute,
    value: c_int,
    kernel: CUkernel,
    device: CUdevice,
) -> CUresult {
    serve("cuKernelSetAttribute", kernel, |call| {
        call.on_device(kernel, device, |call, function| {
            call.set_attribute(function, attribute, value)
        })?;
        let key = (call.device(device)?, attribute.0);
        call.library_kernel(kernel.id())?.attributes.insert(key, value);
        Ok(())
    })
}

unsafe extern "C" fn cuKernelSetCacheConfig(
    kernel: CUkernel,
    _config: CUfunc_cache,
    device: CUdevice,
) -> CUresult {
    serve("cuKernelSetCacheConfig", kernel, |call| {
        call.device(device).and(call.library_kernel(kernel.id())).map(drop)
    })
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuLibraryLoadData = Some(cuLibraryLoadData);
    table.cuLibraryLoadFromFile = Some(cuLibraryLoadFromFile);
    table.cuLibraryUnload = Some(cuLibraryUnload);
    table.cuLibraryGetKernel = Some(cuLibraryGetKernel);
    table.cuLibraryGetKernelCount = Some(cuLibraryGetKernelCount);
    table.cuLibraryEnumerateKernels = Some(cuLibraryEnumerateKernels);
    table.cuLibraryGetModule = Some(cuLibraryGetModule);
    table.cuLibraryGetGlobal = Some(cuLibraryGetGlobal);
    table.cuKernelGetFunction = Some(cuKernelGetFunction);
    table.cuKernelGetLibrary = Some(cuKernelGetLibrary);
    table.cuKernelGetName = Some(cuKernelGetName);
    table.cuKernelGetParamInfo = Some(cuKernelGetParamInfo);
    table.cuKernelGetAttribute = Some(cuKernelGetAttribute);
    table.cuKernelSetAttribute = Some(cuKernelSetAttribute);
    table.cuKernelSetCacheConfig = Some(cuKernelSetCacheConfig);
}
