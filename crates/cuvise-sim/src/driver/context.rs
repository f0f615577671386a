//! Contexts, and each thread's stack of them.

use super::prelude::*;
use crate::heap::{Kind, Viewer};
use crate::state::{self, Context, STACK};

const INVALID_CONTEXT: CUresult = CUresult::CUDA_ERROR_INVALID_CONTEXT;
const LIMITS: [usize; 3] = [1024, 1 << 20, 8 << 20];

#[inline]
pub(super) fn push(context: u64) -> Status {
    STACK.with(|stack| {
        stack
            .contexts
            .get(stack.len.get() + 1)
            .ok_or(CUresult::CUDA_ERROR_OUT_OF_MEMORY)?
            .set(context);
        stack.len.update(|len| len + 1);
        Ok(())
    })
}

#[inline]
pub(super) unsafe fn pop(out: *mut CUcontext) -> Status {
    let top = state::current();
    ensure(top != 0, INVALID_CONTEXT)?;
    STACK.with(|stack| stack.len.update(|len| len - 1));
    put(out, raw(top)).or(Ok(()))
}

impl Call<'_> {
    fn create(&mut self, device: usize, retains: Option<u32>, flags: u32) -> u64 {
        let id = self.handle();
        let (viewer, default_queues) =
            (Viewer { context: id, granted: Vec::new() }, Default::default());
        let (is_active, limits, heap_left) = (retains.is_none(), LIMITS, LIMITS[2]);
        self.contexts.insert(
            id,
            Context {
                id,
                device,
                retains,
                is_active,
                flags,
                fault: None,
                viewer,
                default_queues,
                limits,
                heap_left,
                has_used_heap: false,
                has_printed: false,
            },
        );
        id
    }

    unsafe fn create_current(
        &mut self,
        out: *mut CUcontext,
        flags: u32,
        device: CUdevice,
    ) -> Status {
        let id = self.create(self.device(device)?, None, flags);
        push(id).and_then(|()| put(out, raw(id)))
    }

    /// A device's primary context keeps its handle through resets.
    fn primary(&mut self, device: CUdevice) -> Status<(u64, &mut Context)> {
        let device = self.device(device)?;
        let found = self
            .contexts
            .iter()
            .find(|(_, context)| context.device == device && context.retains.is_some())
            .map(|(&id, _)| id);
        let id = found.unwrap_or_else(|| self.create(device, Some(0), 0));
        Ok((id, self.contexts.get_mut(&id).ok_or(INVALID_CONTEXT)?))
    }

    fn queues_of(&self, context: u64) -> Vec<u64> {
        self.queues
            .iter()
            .filter(|(_, queue)| queue.context == context)
            .map(|(&id, _)| id)
            .collect()
    }

    fn synchronize(&mut self, context: u64) -> Status {
        self.healthy(context)?;
        self.queues_of(context)
            .into_iter()
            .try_for_each(|id| if self.queues.contains_key(&id) { self.drain(id) } else { Ok(()) })
    }

    /// Destroys all that is in a context, except pool memory. With `audits`, that was a leak.
    fn reset(&mut self, id: u64, audits: bool) {
        for queue in self.queues_of(id) {
            let latest = self.queues.get(&queue).map(|queue| queue.latest.point);
            latest.into_iter().for_each(|point| self.run_to(point));
        }
        let state = &mut *self.state;
        let streams = state
            .streams
            .extract_if(|_, queue| state.queues.get(queue).is_some_and(|queue| queue.context == id))
            .count();
        state.queues.retain(|_, queue| queue.context != id);
        let events = state.events.extract_if(|_, event| event.context == id).count();
        let modules = state.modules.extract_if(|_, module| module.context == id).count();
        let links = state.links.extract_if(|_, link| link.context == id).count();
        let owned = state.heap.live.iter().filter(|(_, it)| {
            it.context == id && !matches!(it.kind, Kind::Pooled(_) | Kind::Mapped(_))
        });
        let owned: Vec<_> = owned.map(|(&start, it)| (start, it.kind)).collect();
        let allocations =
            owned.iter().filter(|(_, kind)| !matches!(kind, Kind::Variable | Kind::Malloc)).count();
        owned.into_iter().for_each(|(start, _)| self.release(start));

        let new_id = self.handle();
        let Some(context) = self.contexts.get_mut(&id) else { return };
        context.id = new_id;
        let was_healthy = context.fault.take().is_none();
        (
            context.is_active,
            context.limits,
            context.heap_left,
            context.has_used_heap,
            context.has_printed,
        ) = (false, LIMITS, LIMITS[2], false, false);
        context.default_queues.clear();
        context.viewer.granted.clear();
        let counts = [
            (allocations, "allocations"),
            (streams, "streams"),
            (events, "events"),
            (modules, "modules"),
            (links, "link states"),
        ];
        self.reports.extend(state::leak(&counts).filter(|_| audits && was_healthy));
    }
}

entry_points! {
    fn cuProfilerStart(call) via 0 {
        call.current().map(drop)
    }

    fn cuProfilerStop(call) via 0 {
        call.current().map(drop)
    }

    fn cuDevicePrimaryCtxRetain(call, out: *mut CUcontext, device: CUdevice) via device {
        let (id, context) = call.primary(device)?;
        (context.retains, context.is_active) = (context.retains.map(|retains| retains + 1), true);
        put(out, raw(id))
    }

    fn cuDevicePrimaryCtxRelease_v2(call, device: CUdevice) via device {
        let (id, context) = call.primary(device)?;
        let left = context.retains.and_then(|retains| retains.checked_sub(1)).ok_or(INVALID_CONTEXT)?;
        context.retains = Some(left);
        if left == 0 {
            call.reset(id, true);
        }
        Ok(())
    }

    fn cuDevicePrimaryCtxReset_v2(call, device: CUdevice) via device {
        call.primary(device).map(|(id, _)| id).map(|id| call.reset(id, false))
    }

    fn cuDevicePrimaryCtxSetFlags(call, device: CUdevice, flags: c_uint) via device {
        let (_, context) = call.primary(device)?;
        ensure(!context.is_active, CUresult::CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE).map(|()| context.flags = flags)
    }

    fn cuDevicePrimaryCtxSetFlags_v2(call, device: CUdevice, flags: c_uint) via device {
        call.primary(device).map(|(_, context)| context.flags = flags)
    }

    fn cuDevicePrimaryCtxGetState(call, device: CUdevice, flags: *mut c_uint, active: *mut c_int) via device {
        let (_, context) = call.primary(device)?;
        put(flags, context.flags).and(put(active, context.is_active.into()))
    }

    fn cuCtxCreate_v2(call, out: *mut CUcontext, flags: c_uint, device: CUdevice) via device {
        call.create_current(out, flags, device)
    }

    fn cuCtxCreate_v3(call, out: *mut CUcontext, _affinity: *mut CUexecAffinityParam, _count: c_int, flags: c_uint, device: CUdevice) via device {
        call.create_current(out, flags, device)
    }

    fn cuCtxCreate_v4(call, out: *mut CUcontext, _parameters: *mut CUctxCreateParams, flags: c_uint, device: CUdevice) via device {
        call.create_current(out, flags, device)
    }

    fn cuCtxDestroy_v2(call, context: CUcontext) via context {
        ensure(call.contexts.get(&context.id()).is_some_and(|context| context.retains.is_none()), INVALID_CONTEXT)?;
        call.reset(context.id(), true);
        call.contexts.remove(&context.id());
        if state::current() == context.id() { pop(std::ptr::null_mut()) } else { Ok(()) }
    }

    fn cuCtxPushCurrent_v2(call, context: CUcontext) via context {
        ensure(call.contexts.contains_key(&context.id()), INVALID_CONTEXT).and_then(|()| push(context.id()))
    }

    fn cuCtxPopCurrent_v2(_call, out: *mut CUcontext) via 0 {
        pop(out)
    }

    fn cuCtxSetCurrent(call, context: CUcontext) via context {
        ensure(context.is_null() || call.contexts.contains_key(&context.id()), INVALID_CONTEXT)?;
        let _ = pop(std::ptr::null_mut());
        if context.is_null() { Ok(()) } else { push(context.id()) }
    }

    fn cuCtxGetDevice(call, out: *mut CUdevice) via 0 {
        let (_, device) = call.current()?;
        put(out, call.device_handle(device))
    }

    fn cuCtxGetDevice_v2(call, out: *mut CUdevice, context: CUcontext) via context {
        let device = call.healthy(if context.is_null() { state::current() } else { context.id() })?.device;
        put(out, call.device_handle(device))
    }

    fn cuCtxGetId(call, context: CUcontext, out: *mut u64) via context {
        put(out, call.healthy(if context.is_null() { state::current() } else { context.id() })?.id)
    }

    fn cuCtxSynchronize(call) via 0 {
        call.synchronize(state::current())
    }

    fn cuCtxSynchronize_v2(call, context: CUcontext) via context {
        call.synchronize(if context.is_null() { state::current() } else { context.id() })
    }

    fn cuCtxGetFlags(call, out: *mut c_uint) via 0 {
        put(out, call.healthy(state::current())?.flags)
    }

    fn cuCtxSetFlags(call, flags: c_uint) via 0 {
        call.healthy(state::current()).map(|context| context.flags = flags)
    }

    fn cuCtxGetLimit(call, out: *mut usize, limit: CUlimit) via 0 {
        put(out, *call.healthy(state::current())?.limits.get(limit.0 as usize).ok_or(CUresult::CUDA_ERROR_UNSUPPORTED_LIMIT)?)
    }

    fn cuCtxSetLimit(call, limit: CUlimit, value: usize) via 0 {
        call.synchronize(state::current())?;
        let context = call.healthy(state::current())?;
        match limit {
            CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE => ensure(!context.has_printed, INVALID_VALUE)?,
            CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE => ensure(!context.has_used_heap, INVALID_VALUE).map(|()| context.heap_left = value)?,
            _ => {}
        }
        context.limits.get_mut(limit.0 as usize).map(|limit| *limit = value).ok_or(CUresult::CUDA_ERROR_UNSUPPORTED_LIMIT)
    }

    fn cuCtxGetStreamPriorityRange(call, least: *mut c_int, greatest: *mut c_int) via 0 {
        call.current().map(|_| _ = (put(least, 0), put(greatest, -5)))
    }

    fn cuCtxEnablePeerAccess(call, peer: CUcontext, _flags: c_uint) via peer {
        let (theirs, (own, ours)) = (call.healthy(peer.id())?.device, call.current()?);
        ensure(call.config.has_peers && ours != theirs, CUresult::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)?;
        let granted = &mut call.healthy(own)?.viewer.granted;
        ensure(!granted.contains(&peer.id()), CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED).map(|()| granted.push(peer.id()))
    }
}

#[inline(never)]
pub(super) unsafe fn get_current(slot: usize, out: *mut CUcontext) -> CUresult {
    super::dispatch("cuCtxGetCurrent", slot, &mut |_| put(out, raw(state::current())))
}
