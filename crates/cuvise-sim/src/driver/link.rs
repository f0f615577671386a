//! The driver's linker.

use std::ffi::CStr;

use cuvise_ptx::Outline;

use super::image::{linked_image, read_file};
use super::jit::{INVALID_PTX, Refused};
use super::prelude::*;
use crate::state::objects::{Link, Log};

/// The options that belong to a whole link, and to none of its inputs.
const FOR_THE_WHOLE_LINK: [CUjit_option; 7] = [
    CUjit_option::CU_JIT_WALL_TIME,
    CUjit_option::CU_JIT_INFO_LOG_BUFFER,
    CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
    CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
    CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    CUjit_option::CU_JIT_TARGET_FROM_CUCONTEXT,
    CUjit_option::CU_JIT_TARGET,
];

impl Call<'_> {
    /// Runs one step of a link. A state that has failed cannot be used again.
    unsafe fn link(
        &mut self,
        state: CUlinkState,
        step: impl FnOnce(&mut Self, &mut Link) -> Result<(), Refused>,
    ) -> Status {
        let (context, _) = self.current()?;
        let is_usable = |link: &Link| link.context == context && !link.has_failed;
        ensure(self.links.get(&state.id()).is_some_and(is_usable), INVALID_HANDLE)?;
        let mut link = self.links.remove(&state.id()).ok_or(INVALID_HANDLE)?;
        let outcome = step(self, &mut link);
        let status = link.log.conclude(outcome);
        link.has_failed = status.is_err();
        self.links.insert(state.id(), link);
        status
    }

    unsafe fn add_input(&mut self, state: CUlinkState, bytes: &[u8]) -> Status {
        self.link(state, |call, link| {
            call.texts(bytes, &link.log).map(|texts| link.texts.extend(texts))
        })
    }
}

fn check_input(ty: CUjitInputType, keys: &[CUjit_option]) -> Status {
    ensure(!keys.iter().any(|key| FOR_THE_WHOLE_LINK.contains(key)), INVALID_VALUE)?;
    ensure(ty != CUjitInputType::CU_JIT_INPUT_NVVM, NOT_SUPPORTED)
}

/// How the real linker refuses a name that no input defines, if that is what `log` is about.
fn undefined_reference(texts: &[String], log: &str) -> Option<Refused> {
    texts.iter().find_map(|text| {
        let outline = Outline::parse(text).ok()?;
        let name = outline.externs().find(|name| log.contains(&format!("'{name}'")))?;
        Some((CUresult::CUDA_ERROR_UNKNOWN, format!("error   : Undefined reference to '{name}'")))
    })
}

unsafe extern "C" fn cuLinkAddData_v2(
    state: CUlinkState,
    ty: CUjitInputType,
    data: *mut c_void,
    len: usize,
    _name: *const c_char,
    count: c_uint,
    keys: *mut CUjit_option,
    _values: *mut *mut c_void,
) -> CUresult {
    on_machine("cuLinkAddData_v2", state, |call| {
        ensure(!data.is_null(), INVALID_VALUE)?;
        check_input(ty, items(keys, count as usize)?)?;
        let mut bytes = items(data.cast::<u8>(), len)?;
        if ty == CUjitInputType::CU_JIT_INPUT_PTX {
            // The size may leave the NUL out, and a real driver then reads it all the same.
            if bytes.last() != Some(&0) {
                bytes = items(data.cast(), len + 1)?;
            }
            bytes = CStr::from_bytes_with_nul(bytes).or(Err(INVALID_PTX))?.to_bytes();
        }
        call.add_input(state, bytes)
    })
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuLinkCreate_v2, CURRENT, |call, count, keys, values, out| {
        let (context, _) = call.current()?;
        let log = Log::of_options(count, keys, values)?;
        let keys = items(keys, count as usize)?;
        let is_contradictory = keys.contains(&CUjit_option::CU_JIT_TARGET)
            && keys.contains(&CUjit_option::CU_JIT_THREADS_PER_BLOCK);
        ensure(
            !keys.contains(&CUjit_option::CU_JIT_FALLBACK_STRATEGY) && !is_contradictory,
            INVALID_VALUE,
        )?;
        let id = call.handle();
        call.links.insert(id, Link { context, log, ..Link::default() });
        put(out, raw(id))
    });

    table.cuLinkAddData_v2 = Some(cuLinkAddData_v2);

    serve!(table.cuLinkAddFile_v2, state, |call, state, ty, path, count, keys, _values| {
        check_input(ty, items(keys, count as usize)?)?;
        call.add_input(state, &read_file(path)?)
    });

    serve!(table.cuLinkComplete, state, |call, state, image, len| {
        call.link(state, |call, link| {
            let built = call.build(&link.texts);
            let (_, variables) =
                built.map_err(|it| undefined_reference(&link.texts, &it.1).unwrap_or(it))?;
            variables.into_iter().for_each(|address| call.release(address));
            link.image = linked_image(&link.texts);
            offer(image, link.image.as_mut_ptr().cast());
            offer(len, link.image.len());
            Ok(())
        })
    });

    // It writes no log, as Numba has freed the options by now.
    serve!(table.cuLinkDestroy, state, |call, state| {
        let mut link = call.links.remove(&state.id()).ok_or(INVALID_HANDLE)?;
        // A caller that still uses the image should not find it whole.
        std::hint::black_box(&mut link.image).fill(0);
        Ok(())
    });
}
