//! Entry points that do no work and take no lock, so that a benchmark times only their caller.

use std::cell::Cell;

use super::prelude::*;
use crate::state;

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;

macro_rules! nothing {
    ($table:ident: $($name:ident($($ty:ty),*);)*) => {$({
        unsafe extern "C" fn $name($(_: $ty),*) -> CUresult {
            SUCCESS
        }
        $table.$name = Some($name);
    })*};
}

macro_rules! allocate {
    ($table:ident: $($name:ident($($ty:ty),*);)*) => {$({
        unsafe extern "C" fn $name(out: *mut CUdeviceptr, bytes: usize, $(_: $ty),*) -> CUresult {
            *out = NEXT.replace(NEXT.get().wrapping_add(bytes.next_multiple_of(256) as u64));
            SUCCESS
        }
        $table.$name = Some($name);
    })*};
}

thread_local! {
    static NEXT: Cell<u64> = const { Cell::new(crate::heap::FIRST_ADDRESS) };
}

pub(super) fn register(table: &mut DriverApi) {
    unsafe extern "C" fn current(out: *mut CUcontext) -> CUresult {
        *out = raw(state::current());
        SUCCESS
    }
    unsafe extern "C" fn push(context: CUcontext) -> CUresult {
        super::context::push(context.id()).err().unwrap_or(SUCCESS)
    }
    unsafe extern "C" fn pop(out: *mut CUcontext) -> CUresult {
        super::context::pop(out).err().unwrap_or(SUCCESS)
    }
    unsafe extern "C" fn event(out: *mut CUevent, _: c_uint) -> CUresult {
        *out = raw(16);
        SUCCESS
    }
    table.cuCtxGetCurrent = Some(current);
    table.cuCtxPushCurrent_v2 = Some(push);
    table.cuCtxPopCurrent_v2 = Some(pop);
    table.cuEventCreate = Some(event);
    allocate! { table:
        cuMemAlloc_v2();
        cuMemAllocAsync(CUstream);
        cuMemAllocFromPoolAsync(CUmemoryPool, CUstream);
    }
    nothing! { table:
        cuLaunchKernel(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void);
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
        cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
        cuMemsetD16Async(CUdeviceptr, u16, usize, CUstream);
        cuMemsetD32Async(CUdeviceptr, c_uint, usize, CUstream);
        cuMemFree_v2(CUdeviceptr);
        cuMemFreeAsync(CUdeviceptr, CUstream);
        cuEventRecord(CUevent, CUstream);
        cuEventQuery(CUevent);
        cuEventSynchronize(CUevent);
        cuEventDestroy_v2(CUevent);
        cuStreamWaitEvent(CUstream, CUevent, c_uint);
        cuStreamSynchronize(CUstream);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
    }
}
