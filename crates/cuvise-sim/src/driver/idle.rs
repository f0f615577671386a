//! Entry points that do no work and take no lock, so that a benchmark times only their caller.
//!
//! Their addresses and events are placeholders, of which the rest of the simulator knows nothing. So
//! every launch, copy and fill must be listed here. A context's id is its handle, so it shows no reset.

use std::cell::{Cell, UnsafeCell};

use super::prelude::*;
use crate::config::Effort;
use crate::state;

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

/// Copies the bytes, as a real driver must, to somewhere that nothing reads.
unsafe extern "C" fn upload(
    _: CUdeviceptr,
    from: *const c_void,
    bytes: usize,
    _: CUstream,
) -> CUresult {
    const MAX_BYTES: usize = 64 << 10;
    thread_local!(static SINK: UnsafeCell<[u8; MAX_BYTES]> = const { UnsafeCell::new([0; MAX_BYTES]) });
    if bytes <= MAX_BYTES {
        let sink = std::hint::black_box(SINK.with(UnsafeCell::get));
        sink.cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes);
    }
    SUCCESS
}

pub(super) fn register(table: &mut DriverApi, effort: Effort) {
    unsafe extern "C" fn current(out: *mut CUcontext) -> CUresult {
        *out = raw(state::current());
        SUCCESS
    }
    unsafe extern "C" fn id(context: CUcontext, out: *mut u64) -> CUresult {
        *out = super::context::or_current(context);
        if *out == 0 { CUresult::CUDA_ERROR_INVALID_CONTEXT } else { SUCCESS }
    }
    unsafe extern "C" fn push(context: CUcontext) -> CUresult {
        super::context::push(context.id()).err().unwrap_or(SUCCESS)
    }
    unsafe extern "C" fn pop(out: *mut CUcontext) -> CUresult {
        super::context::pop().map(|top| offer(out, raw(top))).err().unwrap_or(SUCCESS)
    }
    unsafe extern "C" fn event(out: *mut CUevent, _: c_uint) -> CUresult {
        *out = raw(16);
        SUCCESS
    }
    unsafe extern "C" fn elapsed(out: *mut f32, _: CUevent, _: CUevent) -> CUresult {
        *out = 0.0;
        SUCCESS
    }
    table.cuCtxGetCurrent = Some(current);
    table.cuCtxGetId = table.cuCtxGetId.and(Some(id));
    table.cuCtxPushCurrent_v2 = Some(push);
    table.cuCtxPopCurrent_v2 = Some(pop);
    table.cuEventCreate = Some(event);
    table.cuEventElapsedTime = Some(elapsed);
    table.cuEventElapsedTime_v2 = Some(elapsed);
    allocate! { table:
        cuMemAlloc_v2();
        cuMemAllocAsync(CUstream);
        cuMemAllocFromPoolAsync(CUmemoryPool, CUstream);
    }
    nothing! { table:
        cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
            *mut *mut c_void, *mut *mut c_void
        );
        cuLaunchCooperativeKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
            *mut *mut c_void
        );
        cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);
        cuMemcpy(CUdeviceptr, CUdeviceptr, usize);
        cuMemcpyHtoD_v2(CUdeviceptr, *const c_void, usize);
        cuMemcpyDtoH_v2(*mut c_void, CUdeviceptr, usize);
        cuMemcpyDtoD_v2(CUdeviceptr, CUdeviceptr, usize);
        cuMemcpy2D_v2(*const CUDA_MEMCPY2D);
        cuMemcpy3D_v2(*const CUDA_MEMCPY3D);
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
        cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, usize, CUstream);
        cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream);
        cuMemcpy3DAsync_v2(*const CUDA_MEMCPY3D, CUstream);
        cuMemsetD8_v2(CUdeviceptr, u8, usize);
        cuMemsetD16_v2(CUdeviceptr, u16, usize);
        cuMemsetD32_v2(CUdeviceptr, c_uint, usize);
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
        cuMemsetD16Async(CUdeviceptr, u16, usize, CUstream);
        cuMemsetD32Async(CUdeviceptr, c_uint, usize, CUstream);
        cuMemsetD2D8Async(CUdeviceptr, usize, u8, usize, usize, CUstream);
        cuMemsetD2D16Async(CUdeviceptr, usize, u16, usize, usize, CUstream);
        cuMemsetD2D32Async(CUdeviceptr, usize, c_uint, usize, usize, CUstream);
        cuMemFree_v2(CUdeviceptr);
        cuMemFreeAsync(CUdeviceptr, CUstream);
        cuEventRecord(CUevent, CUstream);
        cuEventRecordWithFlags(CUevent, CUstream, c_uint);
        cuEventQuery(CUevent);
        cuEventSynchronize(CUevent);
        cuEventDestroy_v2(CUevent);
        cuStreamWaitEvent(CUstream, CUevent, c_uint);
        cuStreamSynchronize(CUstream);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
    }
    if effort == Effort::Uploads {
        table.cuMemcpyHtoDAsync_v2 = Some(upload);
    }
}
