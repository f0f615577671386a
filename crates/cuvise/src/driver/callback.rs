//! Running a closure on the driver's callback thread.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::api::Api;
use super::handle::RawContext;
use super::process;
use crate::Result;
use crate::sys::{CUresult, CUstream};

pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

struct Queued {
    api: Arc<Api>,
    context: usize,
    callback: Callback,
}

/// Takes `callback` and queues it. If that fails it is put back, so that the caller decides under
/// which locks it is dropped. Unlike `cuLaunchHostFunc`, this call runs it after a fault too.
///
/// # Safety
///
/// `stream` must be alive, with `context`, which is its own, current.
pub(crate) unsafe fn add(
    context: &RawContext,
    stream: CUstream,
    callback: &mut Option<Callback>,
) -> Result<()> {
    let Some(taken) = callback.take() else { return Ok(()) };
    let RawContext { api, raw, .. } = context;
    let queued = Queued { api: Arc::clone(api), context: raw.get().addr(), callback: taken };
    let data = Box::into_raw(Box::new(queued));
    // SAFETY: the caller vouches for the stream.
    let added = unsafe { call!(api, cuStreamAddCallback(stream, Some(run), data.cast(), 0)) };
    if added.is_err() {
        // SAFETY: the driver has not taken the box.
        *callback = Some(unsafe { Box::from_raw(data) }.callback);
    }
    added
}

unsafe extern "C" fn run(_: CUstream, status: CUresult, data: *mut c_void) {
    // SAFETY: `data` is the box that `add` made, and the driver calls this once.
    let Queued { api, context, callback } = *unsafe { Box::from_raw(data.cast()) };
    let outcome = match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        code => Err(api.failure("cuStreamAddCallback", code)),
    };
    // A panic has been reported by its hook. Its payload could panic again if it were dropped.
    process::as_callback(context, || {
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| callback(outcome))))
    });
}
