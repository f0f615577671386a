//! Streams, events and host callbacks.

use std::sync::Arc;

use super::prelude::*;
use crate::report::{Kind, Report};
use crate::state;
use crate::state::objects::{CapturePoint, Event, Moment, Queue};
use crate::state::work::Work;

const NO_TIMING: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
pub(super) const INTERPROCESS: u32 = CUevent_flags::CU_EVENT_INTERPROCESS.0;

/// A function of the program's, which does not run once its context has faulted.
pub(super) unsafe fn host_function(function: CUhostFn, data: *mut c_void) -> Status<Work> {
    let function = function.ok_or(INVALID_VALUE)?;
    let data = data.expose_provenance();
    Ok(Work::Host(Arc::new(move |fault| {
        if fault.is_none() {
            function(std::ptr::with_exposed_provenance_mut(data));
        }
    })))
}

impl Call<'_> {
    /// The queue of a stream, which may be one of the current context's default streams.
    pub fn stream(&mut self, stream: CUstream) -> Status<u64> {
        if stream.id() > 2 {
            let Some(&id) = self.streams.get(&stream.id()) else {
                if self.recycled.contains(&stream.id()) {
                    let message = format!("stream {stream:p} was used after it had been destroyed");
                    self.fail(state::current(), Report::new(Kind::UseAfterFree, message));
                }
                return Err(INVALID_HANDLE);
            };
            let context = self.queue(id)?.context;
            return self.healthy(context).map(|_| id);
        }
        let (context, _) = self.current()?;
        let thread = (stream.id() == 2).then(|| std::thread::current().id());
        if let Some(&id) = self.healthy(context)?.default_queues.get(&thread) {
            return Ok(id);
        }
        let id =
            self.open_queue(Queue { context, is_legacy: thread.is_none(), ..Queue::default() });
        self.healthy(context)?.default_queues.insert(thread, id);
        Ok(id)
    }

    /// Queues work, which needs the stream's own context to be current.
    pub fn submit(&mut self, stream: CUstream, work: Work) -> Status {
        let id = self.stream(stream)?;
        let (context, _) = self.current()?;
        ensure(self.queue(id)?.context == context, CUresult::CUDA_ERROR_INVALID_CONTEXT)?;
        self.enqueue(id, work, None).map(drop)
    }

    fn recycled_handle(&mut self) -> u64 {
        self.recycled.pop().unwrap_or_else(|| self.handle())
    }

    unsafe fn create_stream(
        &mut self,
        out: *mut CUstream,
        flags: c_uint,
        priority: c_int,
    ) -> Status {
        let (context, _) = self.current()?;
        ensure(flags <= 1, INVALID_VALUE)?;
        let queue = self.open_queue(Queue {
            context,
            flags,
            priority: priority.clamp(-5, 0),
            ..Queue::default()
        });
        let handle = self.recycled_handle();
        self.streams.insert(handle, queue);
        put(out, raw(handle))
    }

    pub unsafe fn create_event(&mut self, out: *mut CUevent, flags: c_uint) -> Status {
        let (context, _) = self.current()?;
        let handle = self.recycled_handle();
        ensure(flags < 8 && (flags & INTERPROCESS == 0 || flags & NO_TIMING != 0), INVALID_VALUE)?;
        self.events.insert(handle, Event { context, flags, ..Event::default() });
        put(out, raw(handle))
    }

    pub fn event(&mut self, event: CUevent) -> Status<Event> {
        let event = self.events.get(&event.id()).ok_or(INVALID_HANDLE)?.clone();
        self.healthy(event.context).map(|_| event)
    }

    /// An event that the host may ask about.
    fn host_event(&mut self, event: CUevent) -> Status<(u64, Moment)> {
        let event = self.event(event)?;
        match event.captured {
            Some(CapturePoint { capture, .. }) => {
                Err(self.spoil(capture, CUresult::CUDA_ERROR_CAPTURED_EVENT))
            }
            None => self
                .forbid_in_capture()
                .map(|()| (event.context, event.recorded.unwrap_or_default())),
        }
    }

    unsafe fn elapsed(&mut self, out: *mut f32, start: CUevent, end: CUevent) -> Status {
        let mut time = |event| {
            let event = self.event(event)?;
            ensure(event.flags & NO_TIMING == 0 && event.recorded.is_some(), INVALID_HANDLE)?;
            event.time.get().copied().ok_or(CUresult::CUDA_ERROR_NOT_READY)
        };
        let start = time(start)?;
        let end = time(end)?;
        put(out, ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }
}

unsafe extern "C" fn cuStreamCreate(out: *mut CUstream, flags: c_uint) -> CUresult {
    serve("cuStreamCreate", CURRENT, |call| call.create_stream(out, flags, 0))
}

unsafe extern "C" fn cuStreamCreateWithPriority(
    out: *mut CUstream,
    flags: c_uint,
    priority: c_int,
) -> CUresult {
    serve("cuStreamCreateWithPriority", CURRENT, |call| call.create_stream(out, flags, priority))
}

unsafe extern "C" fn cuStreamDestroy_v2(stream: CUstream) -> CUresult {
    serve("cuStreamDestroy_v2", stream, |call| {
        let id = call.streams.remove(&stream.id()).ok_or(INVALID_HANDLE)?;
        call.recycled.push(stream.id());
        call.queue(id).map(|queue| queue.is_closed = true)
    })
}

unsafe extern "C" fn cuStreamSynchronize(stream: CUstream) -> CUresult {
    serve("cuStreamSynchronize", stream, |call| {
        let id = call.stream(stream)?;
        call.forbid_in_capture().and_then(|()| call.drain(id))
    })
}

unsafe extern "C" fn cuStreamQuery(stream: CUstream) -> CUresult {
    serve("cuStreamQuery", stream, |call| {
        let id = call.stream(stream)?;
        call.forbid_in_capture()?;
        let Queue { capture: None, context, ref latest, .. } = call.queues[&id] else {
            return call.drain(id);
        };
        call.query(context, &latest.clone())
    })
}

unsafe extern "C" fn cuStreamGetPriority(stream: CUstream, out: *mut c_int) -> CUresult {
    serve("cuStreamGetPriority", stream, |call| {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].priority))
    })
}

unsafe extern "C" fn cuStreamGetFlags(stream: CUstream, out: *mut c_uint) -> CUresult {
    serve("cuStreamGetFlags", stream, |call| {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].flags))
    })
}

unsafe extern "C" fn cuStreamGetCtx(stream: CUstream, out: *mut CUcontext) -> CUresult {
    serve("cuStreamGetCtx", stream, |call| {
        call.stream(stream).and_then(|id| put(out, raw(call.queues[&id].context)))
    })
}

unsafe extern "C" fn cuStreamWaitEvent(
    stream: CUstream,
    event: CUevent,
    _flags: c_uint,
) -> CUresult {
    serve("cuStreamWaitEvent", event, |call| {
        let id = call.stream(stream)?;
        let event = call.event(event)?;
        match (event.captured, call.queues[&id].capture) {
            (Some(source), _) => call.join_capture(id, source),
            (None, Some(capture)) if event.recorded.is_some() => {
                Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION))
            }
            _ => call.enqueue(id, Work::Mark(None), event.recorded.as_ref()).map(drop),
        }
    })
}

unsafe extern "C" fn cuStreamAddCallback(
    stream: CUstream,
    callback: CUstreamCallback,
    data: *mut c_void,
    _flags: c_uint,
) -> CUresult {
    serve("cuStreamAddCallback", stream, |call| {
        let id = call.stream(stream)?;
        let callback = callback.ok_or(INVALID_VALUE)?;
        let handle = stream.id();
        let data = data.expose_provenance();
        if let Some(capture) = call.queues[&id].capture {
            return Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
        }
        let run = move |fault: Option<CUresult>| {
            callback(
                raw(handle),
                fault.unwrap_or(CUresult::CUDA_SUCCESS),
                std::ptr::with_exposed_provenance_mut(data),
            )
        };
        call.submit(stream, Work::Host(Arc::new(run)))
    })
}

unsafe extern "C" fn cuLaunchHostFunc(
    stream: CUstream,
    callback: CUhostFn,
    data: *mut c_void,
) -> CUresult {
    serve("cuLaunchHostFunc", stream, |call| call.submit(stream, host_function(callback, data)?))
}

unsafe extern "C" fn cuEventCreate(out: *mut CUevent, flags: c_uint) -> CUresult {
    serve("cuEventCreate", CURRENT, |call| call.create_event(out, flags))
}

unsafe extern "C" fn cuEventDestroy_v2(event: CUevent) -> CUresult {
    serve("cuEventDestroy_v2", event, |call| {
        call.events
            .remove(&event.id())
            .map(|_| call.recycled.push(event.id()))
            .ok_or(INVALID_HANDLE)
    })
}

unsafe extern "C" fn cuEventRecord(handle: CUevent, stream: CUstream) -> CUresult {
    serve("cuEventRecord", handle, |call| {
        let id = call.stream(stream)?;
        let mut event = call.event(handle)?;
        ensure(call.queues[&id].context == event.context, INVALID_HANDLE)?;
        event.captured = call.queues[&id].capture.map(|capture| CapturePoint {
            capture,
            queue: id,
            nodes: call.captures[&capture].queues.len(),
        });
        if event.captured.is_none() {
            event.time = Arc::default();
            let moment = event.recorded.insert(call.enqueue(
                id,
                Work::Mark(Some(Arc::clone(&event.time))),
                None,
            )?);
            // Another process cannot make our work run, so it runs now.
            if event.flags & INTERPROCESS != 0 {
                call.run_to(moment.point);
            }
        }
        call.events.insert(handle.id(), event);
        Ok(())
    })
}

unsafe extern "C" fn cuEventSynchronize(event: CUevent) -> CUresult {
    serve("cuEventSynchronize", event, |call| {
        call.host_event(event).and_then(|(context, moment)| call.wait(context, &moment))
    })
}

unsafe extern "C" fn cuEventQuery(event: CUevent) -> CUresult {
    serve("cuEventQuery", event, |call| {
        call.host_event(event).and_then(|(context, moment)| call.query(context, &moment))
    })
}

unsafe extern "C" fn cuEventElapsedTime(out: *mut f32, start: CUevent, end: CUevent) -> CUresult {
    serve("cuEventElapsedTime", start, |call| call.elapsed(out, start, end))
}

unsafe extern "C" fn cuEventElapsedTime_v2(
    out: *mut f32,
    start: CUevent,
    end: CUevent,
) -> CUresult {
    serve("cuEventElapsedTime_v2", start, |call| call.elapsed(out, start, end))
}

unsafe extern "C" fn cuStreamGetId(stream: CUstream, out: *mut u64) -> CUresult {
    serve("cuStreamGetId", stream, |call| put(out, call.stream(stream)?))
}

unsafe extern "C" fn cuStreamGetCtx_v2(
    stream: CUstream,
    out: *mut CUcontext,
    green: *mut CUgreenCtx,
) -> CUresult {
    offer(green, raw(0));
    cuStreamGetCtx(stream, out)
}

unsafe extern "C" fn cuStreamGetDevice(stream: CUstream, out: *mut CUdevice) -> CUresult {
    serve("cuStreamGetDevice", stream, |call| {
        let id = call.stream(stream)?;
        put(out, call.device_handle(call.contexts[&call.queues[&id].context].device))
    })
}

unsafe extern "C" fn cuEventRecordWithFlags(
    event: CUevent,
    stream: CUstream,
    flags: c_uint,
) -> CUresult {
    if flags == 0 { cuEventRecord(event, stream) } else { NOT_SUPPORTED }
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuStreamCreate = Some(cuStreamCreate);
    table.cuStreamCreateWithPriority = Some(cuStreamCreateWithPriority);
    table.cuStreamDestroy_v2 = Some(cuStreamDestroy_v2);
    table.cuStreamSynchronize = Some(cuStreamSynchronize);
    table.cuStreamQuery = Some(cuStreamQuery);
    table.cuStreamGetPriority = Some(cuStreamGetPriority);
    table.cuStreamGetFlags = Some(cuStreamGetFlags);
    table.cuStreamGetCtx = Some(cuStreamGetCtx);
    table.cuStreamWaitEvent = Some(cuStreamWaitEvent);
    table.cuStreamAddCallback = Some(cuStreamAddCallback);
    table.cuLaunchHostFunc = Some(cuLaunchHostFunc);
    table.cuEventCreate = Some(cuEventCreate);
    table.cuEventDestroy_v2 = Some(cuEventDestroy_v2);
    table.cuEventRecord = Some(cuEventRecord);
    table.cuEventSynchronize = Some(cuEventSynchronize);
    table.cuEventQuery = Some(cuEventQuery);
    table.cuEventElapsedTime = Some(cuEventElapsedTime);
    table.cuEventElapsedTime_v2 = Some(cuEventElapsedTime_v2);
    table.cuStreamGetId = Some(cuStreamGetId);
    table.cuStreamGetCtx_v2 = Some(cuStreamGetCtx_v2);
    table.cuStreamGetDevice = Some(cuStreamGetDevice);
    table.cuEventRecordWithFlags = Some(cuEventRecordWithFlags);
}
