//! Streams, events and host callbacks.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::prelude::*;
use crate::queue::{Moment, Queue};
use crate::report::{Kind, Report};
use crate::state;
use crate::work::Work;

#[derive(Clone, Default)]
pub(crate) struct Event {
    pub context: u64,
    pub flags: u32,
    recorded: Option<Moment>,
    time: Arc<OnceLock<Instant>>,
    /// The capture that it was last recorded in, and the stream and its count of nodes then.
    captured: Option<(u64, u64, usize)>,
}

const NO_TIMING: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
pub(super) const INTERPROCESS: u32 = CUevent_flags::CU_EVENT_INTERPROCESS.0;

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
        let ((context, _), thread) =
            (self.current()?, (stream.id() == 2).then(|| std::thread::current().id()));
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
        let (id, (context, _)) = (self.stream(stream)?, self.current()?);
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
        let (queue, handle) = (
            self.open_queue(Queue {
                context,
                flags,
                priority: priority.clamp(-5, 0),
                ..Queue::default()
            }),
            self.recycled_handle(),
        );
        self.streams.insert(handle, queue);
        put(out, raw(handle))
    }

    pub unsafe fn create_event(&mut self, out: *mut CUevent, flags: c_uint) -> Status {
        let ((context, _), handle) = (self.current()?, self.recycled_handle());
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
            Some((capture, ..)) => Err(self.spoil(capture, CUresult::CUDA_ERROR_CAPTURED_EVENT)),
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
        let (start, end) = (time(start)?, time(end)?);
        put(out, ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }
}

entry_points! {
    fn cuStreamCreate(call, out: *mut CUstream, flags: c_uint) via 0 {
        call.create_stream(out, flags, 0)
    }

    fn cuStreamCreateWithPriority(call, out: *mut CUstream, flags: c_uint, priority: c_int) via 0 {
        call.create_stream(out, flags, priority)
    }

    fn cuStreamDestroy_v2(call, stream: CUstream) via stream {
        let id = call.streams.remove(&stream.id()).ok_or(INVALID_HANDLE)?;
        call.recycled.push(stream.id());
        call.queue(id).map(|queue| queue.is_closed = true)
    }

    fn cuStreamSynchronize(call, stream: CUstream) via stream {
        let id = call.stream(stream)?;
        call.forbid_in_capture().and_then(|()| call.drain(id))
    }

    fn cuStreamQuery(call, stream: CUstream) via stream {
        let id = call.stream(stream)?;
        call.forbid_in_capture()?;
        let Queue { capture: None, context, ref latest, .. } = call.queues[&id] else { return call.drain(id) };
        call.query(context, &latest.clone())
    }

    fn cuStreamGetPriority(call, stream: CUstream, out: *mut c_int) via stream {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].priority))
    }

    fn cuStreamGetFlags(call, stream: CUstream, out: *mut c_uint) via stream {
        call.stream(stream).and_then(|id| put(out, call.queues[&id].flags))
    }

    fn cuStreamGetCtx(call, stream: CUstream, out: *mut CUcontext) via stream {
        call.stream(stream).and_then(|id| put(out, raw(call.queues[&id].context)))
    }

    fn cuStreamWaitEvent(call, stream: CUstream, event: CUevent, _flags: c_uint) via event {
        let (id, event) = (call.stream(stream)?, call.event(event)?);
        match (event.captured, call.queues[&id].capture) {
            (Some(source), _) => call.join_capture(id, source),
            (None, Some(capture)) if event.recorded.is_some() => Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION)),
            _ => call.enqueue(id, Work::Mark(None), event.recorded.as_ref()).map(drop),
        }
    }

    fn cuStreamAddCallback(call, stream: CUstream, callback: CUstreamCallback, data: *mut c_void, _flags: c_uint) via stream {
        let (id, callback, handle, data) = (call.stream(stream)?, callback.ok_or(INVALID_VALUE)?, stream.id(), data.expose_provenance());
        if let Some(capture) = call.queues[&id].capture {
            return Err(call.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
        }
        let run = move |fault: Option<CUresult>| callback(raw(handle), fault.unwrap_or(CUresult::CUDA_SUCCESS), std::ptr::with_exposed_provenance_mut(data));
        call.submit(stream, Work::Host(Arc::new(run)))
    }

    fn cuLaunchHostFunc(call, stream: CUstream, callback: CUhostFn, data: *mut c_void) via stream {
        let (callback, data) = (callback.ok_or(INVALID_VALUE)?, data.expose_provenance());
        call.submit(stream, Work::Host(Arc::new(move |fault| if fault.is_none() { callback(std::ptr::with_exposed_provenance_mut(data)) })))
    }

    fn cuEventCreate(call, out: *mut CUevent, flags: c_uint) via 0 {
        call.create_event(out, flags)
    }

    fn cuEventDestroy_v2(call, event: CUevent) via event {
        call.events.remove(&event.id()).map(|_| call.recycled.push(event.id())).ok_or(INVALID_HANDLE)
    }

    fn cuEventRecord(call, handle: CUevent, stream: CUstream) via handle {
        let (id, mut event) = (call.stream(stream)?, call.event(handle)?);
        ensure(call.queues[&id].context == event.context, INVALID_HANDLE)?;
        event.captured = call.queues[&id].capture.map(|capture| (capture, id, call.captures[&capture].len()));
        if event.captured.is_none() {
            event.time = Arc::default();
            let moment = event.recorded.insert(call.enqueue(id, Work::Mark(Some(Arc::clone(&event.time))), None)?);
            // Another process cannot make our work run, so it runs now.
            if event.flags & INTERPROCESS != 0 {
                call.run_to(moment.point);
            }
        }
        call.events.insert(handle.id(), event);
        Ok(())
    }

    fn cuEventSynchronize(call, event: CUevent) via event {
        call.host_event(event).and_then(|(context, moment)| call.wait(context, &moment))
    }

    fn cuEventQuery(call, event: CUevent) via event {
        call.host_event(event).and_then(|(context, moment)| call.query(context, &moment))
    }

    fn cuEventElapsedTime(call, out: *mut f32, start: CUevent, end: CUevent) via start {
        call.elapsed(out, start, end)
    }

    fn cuEventElapsedTime_v2(call, out: *mut f32, start: CUevent, end: CUevent) via start {
        call.elapsed(out, start, end)
    }
}
