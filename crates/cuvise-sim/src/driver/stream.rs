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
        let priority = priority.clamp(-5, 0);
        let queue = self.open_queue(Queue { context, flags, priority, ..Queue::default() });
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

unsafe extern "C" fn cuStreamGetCtx(stream: CUstream, out: *mut CUcontext) -> CUresult {
    on_machine("cuStreamGetCtx", stream, |call| {
        call.stream(stream).and_then(|id| put(out, raw(call.queues[&id].context)))
    })
}

unsafe extern "C" fn cuEventRecord(handle: CUevent, stream: CUstream) -> CUresult {
    on_machine("cuEventRecord", handle, |call| {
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
            let mark = Work::Mark(Some(Arc::clone(&event.time)));
            let moment = event.recorded.insert(call.enqueue(id, mark, None)?);
            // Another process cannot make our work run, so it runs now.
            if event.flags & INTERPROCESS != 0 {
                call.run_to(moment.point);
            }
        }
        call.events.insert(handle.id(), event);
        Ok(())
    })
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuStreamCreate, CURRENT, |call, out, flags| call.create_stream(out, flags, 0));

    serve!(table.cuStreamCreateWithPriority, CURRENT, |call, out, flags, priority| {
        call.create_stream(out, flags, priority)
    });

    serve!(table.cuStreamDestroy_v2, stream, |call, stream| {
        let id = call.streams.remove(&stream.id()).ok_or(INVALID_HANDLE)?;
        call.recycled.push(stream.id());
        call.queue(id).map(|queue| queue.is_closed = true)
    });

    serve!(table.cuStreamSynchronize, stream, |call, stream| {
        let id = call.stream(stream)?;
        call.forbid_in_capture().and_then(|()| call.drain(id))
    });

    serve!(table.cuStreamQuery, stream, |call, stream| {
        let id = call.stream(stream)?;
        call.forbid_in_capture()?;
        let Queue { capture: None, context, ref latest, .. } = call.queues[&id] else {
            return call.drain(id);
        };
        call.query(context, &latest.clone())
    });

    serve!(table.cuStreamGetPriority, stream, |call, stream, out| {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].priority))
    });

    serve!(table.cuStreamGetFlags, stream, |call, stream, out| {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].flags))
    });

    table.cuStreamGetCtx = Some(cuStreamGetCtx);

    serve!(table.cuStreamWaitEvent, event, |call, stream, event, _flags| {
        let id = call.stream(stream)?;
        let event = call.event(event)?;
        match (event.captured, call.queues[&id].capture) {
            (Some(source), _) => call.join_capture(id, source),
            (None, Some(capture)) if event.recorded.is_some() => {
                Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION))
            }
            _ => call.enqueue(id, Work::Mark(None), event.recorded.as_ref()).map(drop),
        }
    });

    serve!(table.cuStreamAddCallback, stream, |call, stream, callback, data, _flags| {
        let id = call.stream(stream)?;
        let callback = callback.ok_or(INVALID_VALUE)?;
        let handle = stream.id();
        let data = data.expose_provenance();
        if let Some(capture) = call.queues[&id].capture {
            return Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
        }
        let run = move |fault: Option<CUresult>| {
            let data = std::ptr::with_exposed_provenance_mut(data);
            callback(raw(handle), fault.unwrap_or(SUCCESS), data)
        };
        call.submit(stream, Work::Host(Arc::new(run)))
    });

    serve!(table.cuLaunchHostFunc, stream, |call, stream, callback, data| {
        call.submit(stream, host_function(callback, data)?)
    });

    serve!(table.cuEventCreate, CURRENT, |call, out, flags| call.create_event(out, flags));

    serve!(table.cuEventDestroy_v2, event, |call, event| {
        call.events.remove(&event.id()).ok_or(INVALID_HANDLE)?;
        call.recycled.push(event.id());
        Ok(())
    });

    table.cuEventRecord = Some(cuEventRecord);

    serve!(table.cuEventSynchronize, event, |call, event| {
        call.host_event(event).and_then(|(context, moment)| call.wait(context, &moment))
    });

    serve!(table.cuEventQuery, event, |call, event| {
        call.host_event(event).and_then(|(context, moment)| call.query(context, &moment))
    });

    serve!(table.cuEventElapsedTime, start, |call, out, start, end| {
        call.elapsed(out, start, end)
    });

    serve!(table.cuEventElapsedTime_v2, start, |call, out, start, end| {
        call.elapsed(out, start, end)
    });

    serve!(table.cuStreamGetId, stream, |call, stream, out| put(out, call.stream(stream)?));

    entry!(table.cuStreamGetCtx_v2, |stream, out, green| {
        offer(green, raw(0));
        cuStreamGetCtx(stream, out)
    });

    serve!(table.cuStreamGetDevice, stream, |call, stream, out| {
        let id = call.stream(stream)?;
        put(out, call.device_handle(call.contexts[&call.queues[&id].context].device))
    });

    entry!(table.cuEventRecordWithFlags, |event, stream, flags| {
        if flags == 0 { cuEventRecord(event, stream) } else { NOT_SUPPORTED }
    });
}
