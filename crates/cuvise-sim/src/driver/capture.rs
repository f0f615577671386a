//! Stream capture. Each node follows the one before, so a graph replays in the order of its capture.

use std::cell::Cell;
use std::collections::HashMap;

use super::prelude::*;
use crate::state::objects::{Capture, CapturePoint, Graph, Node, Task};
use crate::state::work::Work;

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
const RELAXED: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
const INVALIDATED: CUresult = CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

thread_local! {
    static MODE: Cell<CUstreamCaptureMode> = const { Cell::new(GLOBAL) };
}

impl Call<'_> {
    pub fn spoil(&mut self, capture: u64, code: CUresult) -> CUresult {
        self.captures.entry(capture).and_modify(|capture| capture.is_spoiled = true);
        code
    }

    /// Calls that allocate, free or wait are forbidden by captures that are not relaxed, on this
    /// thread or, in global mode, on any.
    pub fn forbid_in_capture(&mut self) -> Status {
        let forbids = |capture: &Capture| {
            capture.mode != RELAXED
                && (capture.thread == std::thread::current().id()
                    || capture.mode == GLOBAL && MODE.get() == GLOBAL)
        };
        match self.captures.iter().find(|(_, capture)| MODE.get() != RELAXED && forbids(capture)) {
            Some((&id, _)) => Err(self.spoil(id, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)),
            None => Ok(()),
        }
    }

    pub fn record(&mut self, id: u64, queue: u64, work: Work) -> Status {
        let handle = self.handle();
        let state = &mut *self.state;
        let capture =
            state.captures.get_mut(&id).filter(|capture| !capture.is_spoiled).ok_or(INVALIDATED)?;
        if !matches!(work, Work::Mark(_)) {
            let after = std::mem::replace(&mut capture.last, vec![handle]);
            capture.queues.push(queue);
            state.graphs.entry(id).or_default().nodes.push(Node {
                handle,
                task: Task::Work(work),
                after,
            });
        }
        Ok(())
    }

    /// Has `queue` wait for an event that was recorded in a capture.
    pub fn join_capture(&mut self, queue: u64, event: CapturePoint) -> Status {
        let capture = self.captures.get_mut(&event.capture).ok_or(INVALIDATED)?;
        capture.joined.insert(event.queue, event.nodes);
        match *self.queue(queue)?.capture.get_or_insert(event.capture) {
            own if own == event.capture => Ok(()),
            own => Err(self.spoil(own, CUresult::CUDA_ERROR_STREAM_CAPTURE_MERGE)),
        }
    }

    /// Gives the capture too, if one is under way and has not been spoiled.
    unsafe fn tell_status(
        &mut self,
        stream: CUstream,
        out: *mut CUstreamCaptureStatus,
    ) -> Status<Option<u64>> {
        let queue = self.stream(stream)?;
        let capture = self.queues[&queue].capture;
        let status = match capture.map(|id| self.captures[&id].is_spoiled) {
            None => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
            Some(false) => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            Some(true) => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED,
        };
        put(out, status)?;
        Ok(capture.filter(|id| !self.captures[id].is_spoiled))
    }
}

unsafe extern "C" fn cuStreamGetCaptureInfo_v3(
    stream: CUstream,
    status: *mut CUstreamCaptureStatus,
    id: *mut u64,
    graph: *mut CUgraph,
    last: *mut *const CUgraphNode,
    edges: *mut *const CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    /// All zeros are an ordinary dependency.
    static PLAIN_EDGE: u64 = 0;
    on_machine("cuStreamGetCaptureInfo", stream, |call| {
        if let Some(capture) = call.tell_status(stream, status)? {
            offer(id, capture);
            offer(graph, raw(capture));
            offer(last, call.captures[&capture].last.as_ptr().cast());
            offer(edges, (&raw const PLAIN_EDGE).cast());
            offer(count, call.captures[&capture].last.len());
        }
        Ok(())
    })
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuThreadExchangeStreamCaptureMode, CURRENT, |_, mode| {
        put(mode, MODE.replace(*mode.as_ref().ok_or(INVALID_VALUE)?))
    });

    serve!(table.cuStreamBeginCapture_v2, stream, |call, stream, mode| {
        let origin = call.stream(stream)?;
        let id = call.handle();
        let queue = call.queue(origin)?;
        ensure(!queue.is_legacy, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        ensure(*queue.capture.get_or_insert(id) == id, CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let thread = std::thread::current().id();
        let capture = Capture {
            origin,
            thread,
            mode,
            is_spoiled: false,
            queues: Vec::new(),
            joined: HashMap::new(),
            last: Vec::new(),
        };
        call.captures.insert(id, capture);
        call.graphs.insert(id, Graph::default());
        Ok(())
    });

    serve!(table.cuStreamEndCapture, stream, |call, stream, out| {
        let queue = call.stream(stream)?;
        put(out, raw(0))?;
        let id = call.queues[&queue].capture.ok_or(CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let Capture { origin, thread, mode, .. } = call.captures[&id];
        ensure(origin == queue, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)?;
        ensure(
            mode == RELAXED || thread == std::thread::current().id(),
            CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
        )?;
        call.queues
            .values_mut()
            .for_each(|queue| _ = queue.capture.take_if(|capture| *capture == id));
        let graph = call.graphs.remove(&id).unwrap_or_default();
        let capture =
            call.captures.remove(&id).filter(|capture| !capture.is_spoiled).ok_or(INVALIDATED)?;
        let is_joined = |(index, queue): (usize, &u64)| {
            *queue == origin || capture.joined.get(queue).is_some_and(|&count| count > index)
        };
        ensure(
            capture.queues.iter().enumerate().all(is_joined),
            CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
        )?;
        call.graphs.insert(id, graph);
        put(out, raw(id))
    });

    serve!(table.cuStreamIsCapturing, stream, |call, stream, out| {
        call.tell_status(stream, out).map(drop)
    });

    entry!(table.cuStreamGetCaptureInfo, |stream, status, id| {
        cuStreamGetCaptureInfo_v3(stream, status, id, raw(0), raw(0), raw(0), raw(0))
    });

    entry!(table.cuStreamGetCaptureInfo_v2, |stream, status, id, graph, last, count| {
        cuStreamGetCaptureInfo_v3(stream, status, id, graph, last, raw(0), count)
    });

    table.cuStreamGetCaptureInfo_v3 = Some(cuStreamGetCaptureInfo_v3);
}
