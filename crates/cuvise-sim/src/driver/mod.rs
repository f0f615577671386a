//! The driver's entry points, one file per area. A function that is not here is absent from the
//! table.
//!
//! Each is `unsafe extern "C"`: its caller owes what NVIDIA's manual says, above all valid
//! pointers. The bodies rely on that and on nothing else.

#![allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]

/// Defines entry points, and a `register` that puts them in a table, which checks their types.
/// `via` gives a handle, or `0` for the current context, by which to find the machine.
macro_rules! entry_points {
    ($(fn $name:ident($call:ident $(, $arg:ident: $ty:ty)*) via $handle:tt $body:block)*) => {
        $(pub(super) unsafe extern "C" fn $name($($arg: $ty),*) -> CUresult {
            super::dispatch(stringify!($name), $handle.slot(), &mut |$call| $body)
        })*

        pub(super) fn register(table: &mut DriverApi) {
            $(table.$name = Some($name);)*
        }
    };
}

mod context;
mod copy;
mod device;
mod graph;
mod idle;
mod jit;
mod launch;
mod memory;
mod module;
mod pool;
mod registered;
mod sharing;
mod stream;
mod tensor_map;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cuvise::contract::{Declare, TABLE_ID};
use cuvise_sys::driver::{CUdevice, CUresult, CUuuid, DriverApi};

pub(crate) use self::graph::{Capture, Graph};
pub(crate) use self::module::{Function, Link, Module};
pub(crate) use self::pool::Pool;
pub(crate) use self::sharing::{Opened, Physical};
pub(crate) use self::stream::Event;
use crate::config::Effort;
use crate::report::{Kind, Report};
use crate::state::{self, Call, Shared, Status};

/// What each file of entry points needs.
mod prelude {
    pub(super) use std::ffi::{c_char, c_int, c_uint, c_void};

    pub(super) use cuvise_sys::driver::*;

    pub(super) use super::{
        Handle, INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED, ensure, put, raw,
    };
    pub(super) use crate::state::{Call, Status};
}

const INVALID_VALUE: CUresult = CUresult::CUDA_ERROR_INVALID_VALUE;
const INVALID_HANDLE: CUresult = CUresult::CUDA_ERROR_INVALID_HANDLE;
const NOT_SUPPORTED: CUresult = CUresult::CUDA_ERROR_NOT_SUPPORTED;

trait Handle: Copy {
    fn id(self) -> u64;

    fn slot(self) -> usize {
        state::slot_of(self.id())
    }
}

impl<T> Handle for *mut T {
    fn id(self) -> u64 {
        self.addr() as u64
    }
}

/// A device is its machine's slot and its ordinal, a byte each. Plain 0 is no handle at all.
impl Handle for CUdevice {
    fn id(self) -> u64 {
        self as u64 & 0xff
    }

    fn slot(self) -> usize {
        if self > 0xff { self as usize >> 8 } else { state::slot_of(0) }
    }
}

fn raw<T>(id: u64) -> *mut T {
    std::ptr::without_provenance_mut(id as usize)
}

fn ensure(condition: bool, otherwise: CUresult) -> Status {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// # Safety
///
/// `out` must be null or valid for a write.
unsafe fn put<T>(out: *mut T, value: T) -> Status {
    ensure(!out.is_null(), INVALID_VALUE).map(|()| out.write_unaligned(value))
}

/// What happens around every call. A panic in the simulator becomes an error.
fn dispatch(
    name: &'static str,
    slot: usize,
    body: &mut dyn FnMut(&mut Call<'_>) -> Status,
) -> CUresult {
    let Some(shared) = Shared::at(slot) else { return CUresult::CUDA_ERROR_INVALID_CONTEXT };
    if shared.process != std::process::id() {
        return CUresult::CUDA_ERROR_NOT_INITIALIZED;
    }
    let call = &mut shared.lock();
    call.log.iter_mut().for_each(|log| log.push(name));
    let is_meant = |meant: &str| meant == name || name.split('_').next() == Some(meant);
    if let Some(index) = call.injected.iter().position(|injected| is_meant(&injected.0)) {
        match call.injected[index].1.checked_sub(1) {
            Some(left) => call.injected[index].1 = left,
            None => return call.injected.remove(index).2,
        }
    }
    let outcome = match name {
        _ if crate::queue::IS_WORKER.get() => Err(CUresult::CUDA_ERROR_NOT_PERMITTED),
        _ if call.is_shut_down => Err(CUresult::CUDA_ERROR_DEINITIALIZED),
        "cuInit" | "cuDriverGetVersion" => body(call),
        _ if !call.is_initialised => Err(CUresult::CUDA_ERROR_NOT_INITIALIZED),
        _ => catch_unwind(AssertUnwindSafe(|| body(call))).unwrap_or_else(|_| {
            call.fail(
                state::current(),
                Report::new(Kind::Internal, format!("the simulator panicked in {name}")),
            );
            Err(CUresult::CUDA_ERROR_UNKNOWN)
        }),
    };
    outcome.err().unwrap_or(CUresult::CUDA_SUCCESS)
}

/// The one private table is that through which cuvise declares a launch's views.
unsafe extern "C" fn export_table<const IS_JUDGING: bool>(
    table: *mut *const c_void,
    id: *const CUuuid,
) -> CUresult {
    static TABLE: Declare = crate::contract::declare;
    if id.as_ref().is_none_or(|id| id.bytes.map(|byte| byte as u8) != TABLE_ID) {
        eprintln!("cuvise-sim: cuGetExportTable is not implemented for NVIDIA's private tables");
        return NOT_SUPPORTED;
    }
    let found =
        ensure(IS_JUDGING, NOT_SUPPORTED).and_then(|()| put(table, (&raw const TABLE).cast()));
    found.err().unwrap_or(CUresult::CUDA_SUCCESS)
}

/// The functions that this machine's driver has.
pub(crate) fn table(shared: &Arc<Shared>) -> DriverApi {
    let mut all = DriverApi::default();
    let areas = [
        context::register,
        copy::register,
        device::register,
        graph::register,
        launch::register,
        memory::register,
    ];
    for register in areas.into_iter().chain([
        module::register,
        pool::register,
        registered::register,
        sharing::register,
        stream::register,
        tensor_map::register,
    ]) {
        register(&mut all);
    }
    device::register_slot(&mut all, shared.slot);
    if shared.config.effort != Effort::Full {
        idle::register(&mut all, shared.config.effort);
    }
    let is_judging = shared.config.effort == Effort::Full && shared.config.checks.views;
    all.cuGetExportTable =
        Some(if is_judging { export_table::<true> } else { export_table::<false> });
    let exists = |name: &str| {
        DriverApi::first_release(name).is_some_and(|first| first <= shared.config.driver.to_raw())
    };
    // The variants for per-thread default streams differ only in what the null stream means.
    let address =
        |name: &str| all.address(name.trim_end_matches("_ptsz").trim_end_matches("_ptds"));
    // SAFETY: each address comes from a field of the same type.
    unsafe {
        DriverApi::from_lookup(|name| if exists(name) { address(name) } else { std::ptr::null() })
    }
}
