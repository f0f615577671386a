//! Stream capture, and graphs. A graph replays its nodes in the order of their capture.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Write;
use std::thread::ThreadId;

use super::prelude::*;
use crate::contract::Contract;
use crate::queue::Moment;
use crate::work::Work;

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
const RELAXED: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
const INVALIDATED: CUresult = CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

thread_local! {
    static MODE: Cell<CUstreamCaptureMode> = const { Cell::new(GLOBAL) };
}

pub(crate) struct Capture {
    origin: u64,
    thread: ThreadId,
    mode: CUstreamCaptureMode,
    is_spoiled: bool,
    /// Each with the queue that it was captured on.
    nodes: Vec<(u64, Work)>,
    /// For each other queue, how many nodes there were when it was last joined back.
    joined: HashMap<u64, usize>,
}

impl Capture {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }
}

/// A graph, or an instance of one.
pub(crate) struct Graph {
    nodes: Vec<Work>,
    is_instance: bool,
    last_replay: Option<Moment>,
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

    pub fn record(&mut self, capture: u64, queue: u64, work: Work) -> Status {
        let capture = self
            .captures
            .get_mut(&capture)
            .filter(|capture| !capture.is_spoiled)
            .ok_or(INVALIDATED)?;
        capture
            .nodes
            .extend(Some((queue, work)).filter(|(_, work)| !matches!(work, Work::Mark(_))));
        Ok(())
    }

    /// Has `queue` wait for an event that was recorded in a capture.
    pub fn join_capture(
        &mut self,
        queue: u64,
        (capture, source, nodes): (u64, u64, usize),
    ) -> Status {
        let joined = &mut self.captures.get_mut(&capture).ok_or(INVALIDATED)?.joined;
        joined.insert(source, nodes);
        match *self.queue(queue)?.capture.get_or_insert(capture) {
            own if own == capture => Ok(()),
            own => Err(self.spoil(own, CUresult::CUDA_ERROR_STREAM_CAPTURE_MERGE)),
        }
    }

    fn graph(&mut self, id: u64, is_instance: bool) -> Status<&mut Graph> {
        self.graphs
            .get_mut(&id)
            .filter(|graph| graph.is_instance == is_instance)
            .ok_or(INVALID_VALUE)
    }

    unsafe fn instantiate(&mut self, out: *mut CUgraphExec, graph: CUgraph) -> Status {
        let (nodes, id) =
            (self.current().and(self.graph(graph.id(), false))?.nodes.clone(), self.handle());
        self.graphs.insert(id, Graph { nodes, is_instance: true, last_replay: None });
        put(out, raw(id))
    }
}

entry_points! {
    fn cuThreadExchangeStreamCaptureMode(_call, mode: *mut CUstreamCaptureMode) via 0 {
        put(mode, MODE.replace(*mode.as_ref().ok_or(INVALID_VALUE)?))
    }

    fn cuStreamBeginCapture_v2(call, stream: CUstream, mode: CUstreamCaptureMode) via stream {
        let (origin, id) = (call.stream(stream)?, call.handle());
        let queue = call.queue(origin)?;
        ensure(!queue.is_legacy, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        ensure(*queue.capture.get_or_insert(id) == id, CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        call.captures.insert(id, Capture { origin, thread: std::thread::current().id(), mode, is_spoiled: false, nodes: Vec::new(), joined: HashMap::new() });
        Ok(())
    }

    fn cuStreamEndCapture(call, stream: CUstream, out: *mut CUgraph) via stream {
        let queue = call.stream(stream)?;
        put(out, raw(0))?;
        let id = call.queues[&queue].capture.ok_or(CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let Capture { origin, thread, mode, .. } = call.captures[&id];
        ensure(origin == queue, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)?;
        ensure(mode == RELAXED || thread == std::thread::current().id(), CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)?;
        call.queues.values_mut().for_each(|queue| queue.capture = queue.capture.filter(|&capture| capture != id));
        let capture = call.captures.remove(&id).filter(|capture| !capture.is_spoiled).ok_or(INVALIDATED)?;
        let is_joined = |(index, (queue, _)): (usize, &(u64, Work))| *queue == origin || capture.joined.get(queue).is_some_and(|&count| count > index);
        ensure(capture.nodes.iter().enumerate().all(is_joined), CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED)?;
        call.graphs.insert(id, Graph { nodes: capture.nodes.into_iter().map(|(_, work)| work).collect(), is_instance: false, last_replay: None });
        put(out, raw(id))
    }

    fn cuStreamIsCapturing(call, stream: CUstream, out: *mut CUstreamCaptureStatus) via stream {
        let id = call.stream(stream)?;
        put(out, CUstreamCaptureStatus(call.queues[&id].capture.map_or(0, |capture| 1 + u32::from(call.captures[&capture].is_spoiled))))
    }

    fn cuGraphInstantiate_v2(call, out: *mut CUgraphExec, graph: CUgraph, _node: *mut CUgraphNode, _log: *mut c_char, _len: usize) via graph {
        call.instantiate(out, graph)
    }

    fn cuGraphInstantiateWithFlags(call, out: *mut CUgraphExec, graph: CUgraph, flags: u64) via graph {
        // Freeing on launch (1) and launching from the device (4) exclude each other.
        ensure(flags < 16 && flags & 5 != 5, INVALID_VALUE)?;
        call.instantiate(out, graph)
    }

    fn cuGraphExecUpdate(call, instance: CUgraphExec, graph: CUgraph, _node: *mut CUgraphNode, verdict: *mut CUgraphExecUpdateResult) via instance {
        let (nodes, old) = (call.graph(graph.id(), false)?.nodes.clone(), &mut call.graph(instance.id(), true)?.nodes);
        let is_alike = nodes.iter().map(Work::name).eq(old.iter().map(Work::name));
        put(verdict, CUgraphExecUpdateResult(if is_alike { 0 } else { 2 }))?;
        ensure(is_alike, CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE).map(|()| *old = nodes)
    }

    fn cuGraphUpload(call, instance: CUgraphExec, stream: CUstream) via instance {
        call.stream(stream).and(call.graph(instance.id(), true)).map(drop)
    }

    fn cuGraphLaunch(call, instance: CUgraphExec, stream: CUstream) via instance {
        let (queue, graph) = (call.stream(stream)?, call.graph(instance.id(), true)?);
        let (nodes, mut previous) = (graph.nodes.clone(), graph.last_replay.take());
        let further = Contract::current();
        for work in nodes {
            previous = Some(call.enqueue(queue, work.widened(further.as_ref()), previous.as_ref())?);
        }
        call.graph(instance.id(), true).map(|graph| graph.last_replay = previous)
    }

    fn cuGraphDebugDotPrint(call, graph: CUgraph, path: *const c_char, _flags: c_uint) via graph {
        let mut dot = String::from("digraph dot {\n");
        for (index, work) in call.graph(graph.id(), false)?.nodes.iter().enumerate() {
            let edge = index.checked_sub(1).map_or_else(String::new, |before| format!(" {before} -> {index};"));
            let _ = writeln!(dot, "  {index} [label=\"{}\"];{edge}", work.name());
        }
        std::fs::write(&*std::ffi::CStr::from_ptr(path).to_string_lossy(), dot + "}\n").or(Err(CUresult::CUDA_ERROR_OPERATING_SYSTEM))
    }

    fn cuGraphDestroy(call, graph: CUgraph) via graph {
        call.graph(graph.id(), false).map(drop).map(|()| drop(call.graphs.remove(&graph.id())))
    }

    fn cuGraphExecDestroy(call, instance: CUgraphExec) via instance {
        call.graph(instance.id(), true).map(drop).map(|()| drop(call.graphs.remove(&instance.id())))
    }
}
