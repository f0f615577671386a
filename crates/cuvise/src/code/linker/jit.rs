//! The driver's compiler and linker.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::input::Prepared;
use crate::driver::api::Api;
use crate::driver::handle::{Owned, RawContext};
use crate::sys::{CUjit_option, CUlinkState, CUmodule, CUresult};
use crate::{Error, ErrorKind, Result};

pub(super) type RawModule = Owned<CUmodule>;

const LOG_BYTES: usize = 32 << 10;
const MAX_OPTIONS: usize = 9;

/// The positions of the two logs.
const ERRORS: usize = 0;
const REMARKS: usize = 1;

#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Options {
    pub optimization: Option<u32>,
    pub max_registers: Option<u32>,
    pub line_info: bool,
    pub debug_info: bool,
    pub verbose: bool,
}

/// Memory that the driver writes to for as long as a link state lives.
struct Scratch {
    keys: [CUjit_option; MAX_OPTIONS],
    values: [*mut c_void; MAX_OPTIONS],
    logs: [[u8; LOG_BYTES]; 2],
}

/// Options in the driver's form, for one attempt. They stay at one address, and are reached only
/// through raw pointers, since the driver keeps its own.
struct OptionList {
    scratch: NonNull<Scratch>,
    count: u32,
}

impl OptionList {
    fn new(options: &Options) -> Self {
        let empty = Scratch {
            keys: [CUjit_option(0); MAX_OPTIONS],
            values: [ptr::null_mut(); MAX_OPTIONS],
            logs: [[0; LOG_BYTES]; 2],
        };
        let mut list = Self { scratch: NonNull::from(Box::leak(Box::new(empty))), count: 0 };
        // A number goes in the pointer's place.
        let number = |number: u32| ptr::without_provenance_mut(number as usize);
        let flag = |on: bool| on.then(|| number(1));
        let entries: [_; MAX_OPTIONS] = [
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, Some(list.log(ERRORS).cast())),
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, Some(number(LOG_BYTES as u32))),
            (CUjit_option::CU_JIT_INFO_LOG_BUFFER, Some(list.log(REMARKS).cast())),
            (CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, Some(number(LOG_BYTES as u32))),
            (CUjit_option::CU_JIT_OPTIMIZATION_LEVEL, options.optimization.map(number)),
            (CUjit_option::CU_JIT_MAX_REGISTERS, options.max_registers.map(number)),
            (CUjit_option::CU_JIT_GENERATE_LINE_INFO, flag(options.line_info)),
            (CUjit_option::CU_JIT_GENERATE_DEBUG_INFO, flag(options.debug_info)),
            (CUjit_option::CU_JIT_LOG_VERBOSE, flag(options.verbose)),
        ];
        for (key, value) in entries.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            // SAFETY: there are no more entries than slots.
            unsafe {
                list.keys().add(list.count as usize).write(key);
                list.values().add(list.count as usize).write(value);
            }
            list.count += 1;
        }
        list
    }

    fn keys(&self) -> *mut CUjit_option {
        // SAFETY: `scratch` is valid until we are dropped.
        unsafe { &raw mut (*self.scratch.as_ptr()).keys }.cast()
    }

    fn values(&self) -> *mut *mut c_void {
        // SAFETY: as above.
        unsafe { &raw mut (*self.scratch.as_ptr()).values }.cast()
    }

    fn log(&self, index: usize) -> *mut [u8; LOG_BYTES] {
        // SAFETY: as above.
        unsafe { &raw mut (*self.scratch.as_ptr()).logs[index] }
    }

    /// Attaches both logs to an error, or returns them with the module.
    fn finish(&self, result: Result<RawModule>) -> Result<(RawModule, String)> {
        let logs = [ERRORS, REMARKS].map(|index| {
            // SAFETY: the log is initialised, and no driver call is under way.
            let log = unsafe { &*self.log(index) };
            String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default())
                .into_owned()
        });
        let log = logs.join("\n").trim().to_owned();
        result.map_err(|error| error.with_log(&log)).map(|module| (module, log))
    }
}

impl Drop for OptionList {
    fn drop(&mut self) {
        // SAFETY: the box was leaked in `new`, and the driver has done with it.
        drop(unsafe { Box::from_raw(self.scratch.as_ptr()) });
    }
}

/// An image at an address that the driver's ELF reader accepts.
fn aligned(bytes: &[u8]) -> Vec<u64> {
    let mut words = vec![0; bytes.len().div_ceil(8)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

/// # Safety
///
/// `image` must be PTX that ends in a NUL, or a whole and aligned cubin.
unsafe fn load_image(
    context: &Arc<RawContext>,
    image: *const c_void,
    options: Option<&OptionList>,
) -> Result<RawModule> {
    let (count, keys, values) = options.map_or((0, ptr::null_mut(), ptr::null_mut()), |list| {
        (list.count, list.keys(), list.values())
    });
    context.own(
        // SAFETY: the caller vouches for the image, and both arrays have `count` entries.
        |api| unsafe { fetch!(api, cuModuleLoadDataEx(image, count, keys, values)) },
        // SAFETY: `Module` keeps the handle until queued work has finished.
        |api, raw| unsafe { call!(api, cuModuleUnload(raw)) },
    )
}

/// Compiles or loads one input as a whole program.
pub(super) fn load(
    context: &Arc<RawContext>,
    input: &Prepared<'_>,
    options: &Options,
) -> Result<(RawModule, String)> {
    let options = OptionList::new(options);
    let copy = (!input.is_ptx()).then(|| aligned(&input.bytes));
    let image = copy.as_ref().map_or(input.bytes.as_ptr().cast(), |words| words.as_ptr().cast());
    // SAFETY: a input is PTX with its NUL, or a validated cubin, which is now aligned.
    options.finish(unsafe { load_image(context, image, Some(&options)) })
}

/// The linker has no result code for a missing or repeated symbol, and gives "unknown".
fn unresolved(error: Error) -> Error {
    if !error.is(CUresult::CUDA_ERROR_UNKNOWN) {
        return error;
    }
    let fix =
        "correct what the log reports; each symbol needs one definition, compiled with `-rdc=true`";
    Error::new(ErrorKind::InvalidCode, "cuLinkComplete failed: the inputs do not link", fix)
        .with_call("cuLinkComplete")
        .with_code(CUresult::CUDA_ERROR_UNKNOWN)
}

/// Links the inputs, and loads the result.
pub(super) fn link(
    context: &Arc<RawContext>,
    inputs: &[Prepared<'_>],
    options: &Options,
) -> Result<(RawModule, String)> {
    let options = OptionList::new(options);
    options.finish(link_with(context, inputs, &options))
}

/// The link state is destroyed when this returns: after the image is loaded, and before the options
/// are freed.
fn link_with(
    context: &Arc<RawContext>,
    inputs: &[Prepared<'_>],
    options: &OptionList,
) -> Result<RawModule> {
    let create = |api: &Api| {
        let keys = options.keys();
        let values = options.values();
        let mut state = ptr::null_mut();
        // SAFETY: both arrays have `count` entries, and outlive the state.
        unsafe { call!(api, cuLinkCreate_v2(options.count, keys, values, &mut state)) }?;
        Ok(state)
    };
    // SAFETY: the state is ours.
    let state = context.own(create, |api, state| unsafe { call!(api, cuLinkDestroy(state)) })?;
    inputs.iter().try_for_each(|input| add(&state, input))?;

    let mut image = ptr::null_mut();
    let mut size = 0;
    // SAFETY: the image is the driver's own output, and lives as long as the state.
    unsafe {
        let complete = |api: &Api| call!(api, cuLinkComplete(state.get(), &mut image, &mut size));
        context.with(complete).map_err(unresolved)?;
        load_image(context, image, None)
    }
}

fn add(state: &Owned<CUlinkState>, input: &Prepared<'_>) -> Result<()> {
    let name = CString::new(input.name.replace('\0', "")).unwrap_or_default();
    // The signature allows the driver to write to the data, so it gets a copy.
    let mut copy = aligned(&input.bytes);
    let data = copy.as_mut_ptr().cast();
    let bytes = input.bytes.len();
    // SAFETY: the data is as long as it is said to be, with the NUL of PTX counted in.
    state.context.with(|api| unsafe {
        let keys = ptr::null_mut();
        let values = ptr::null_mut();
        call!(
            api,
            cuLinkAddData_v2(state.get(), input.ty, data, bytes, name.as_ptr(), 0, keys, values)
        )
    })
}
