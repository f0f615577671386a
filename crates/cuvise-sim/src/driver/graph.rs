//! Graphs as a whole: making, instantiating and launching them.

use std::collections::{BinaryHeap, HashMap};
use std::iter::zip;
use std::sync::Arc;

use super::prelude::*;
use crate::state::contract::Contract;
use crate::state::objects::{Graph, Node, Task};
use crate::state::work::Work;

/// All that some nodes do, in their order.
pub(super) fn work_of(nodes: &[Node]) -> Vec<Work> {
    let each = nodes.iter().flat_map(|node| match &node.task {
        Task::Work(work) => std::slice::from_ref(work),
        Task::Child(all) => all,
    });
    each.cloned().collect()
}

impl Task {
    /// A real driver's update can succeed and leave a launch its old cluster shape. Says whether the new
    /// grid can have that.
    fn keep_cluster_of(&mut self, old: &Self) -> bool {
        let (Self::Work(Work::Launch(new)), Self::Work(Work::Launch(old))) = (self, old) else {
            return true;
        };
        let shape = &mut Arc::make_mut(new).grid.shape;
        shape.cluster = old.grid.shape.cluster;
        shape.blocks.iter().zip(shape.cluster).all(|(blocks, cluster)| blocks % cluster == 0)
    }

    fn name(&self) -> String {
        match self {
            Self::Work(work) => work.name(),
            Self::Child(all) => format!("a graph of {} nodes", all.len()),
        }
    }
}

impl Graph {
    /// Of the nodes that are free to run, the newest goes first, so that a missing edge shows. It
    /// fails if there is a cycle.
    pub(super) fn in_order(&self) -> Status<Vec<Node>> {
        let mut followers = HashMap::<u64, Vec<usize>>::new();
        for (index, node) in self.nodes.iter().enumerate() {
            node.after
                .iter()
                .for_each(|&earlier| followers.entry(earlier).or_default().push(index));
        }
        let mut missing: Vec<_> = self.nodes.iter().map(|node| node.after.len()).collect();
        let mut free: BinaryHeap<_> =
            (0..missing.len()).filter(|&index| missing[index] == 0).collect();
        let mut ordered = Vec::new();
        while let Some(index) = free.pop() {
            ordered.push(self.nodes[index].clone());
            for follower in followers.remove(&self.nodes[index].handle).unwrap_or_default() {
                missing[follower] -= 1;
                free.extend((missing[follower] == 0).then_some(follower));
            }
        }
        ensure(ordered.len() == self.nodes.len(), INVALID_VALUE).map(|()| ordered)
    }
}

impl Call<'_> {
    pub(super) fn graph(&mut self, graph: CUgraph) -> Status<&mut Graph> {
        self.graphs.get_mut(&graph.id()).filter(|graph| !graph.is_instance).ok_or(INVALID_VALUE)
    }

    pub(super) fn instance(&mut self, instance: CUgraphExec) -> Status<&mut Graph> {
        self.graphs.get_mut(&instance.id()).filter(|graph| graph.is_instance).ok_or(INVALID_VALUE)
    }

    fn add_graph<T>(&mut self, graph: Graph) -> *mut T {
        let id = self.handle();
        self.graphs.insert(id, graph);
        raw(id)
    }

    unsafe fn instantiate(&mut self, out: *mut CUgraphExec, graph: CUgraph, flags: u64) -> Status {
        // Freeing on launch (1) and launching from the device (4) exclude each other.
        ensure(flags < 16 && flags & 5 != 5, INVALID_VALUE)?;
        self.current()?;
        let nodes = self.graph(graph)?.in_order()?;
        let objects = self.graph(graph)?.objects.clone();
        put(out, self.add_graph(Graph { nodes, objects, is_instance: true, last_replay: None }))
    }

    unsafe fn update(
        &mut self,
        instance: CUgraphExec,
        graph: CUgraph,
        verdict: *mut CUgraphExecUpdateResult,
    ) -> Status {
        let mut nodes = self.graph(graph)?.in_order()?;
        let old = &mut self.instance(instance)?.nodes;
        let name = |node: &Node| node.task.name();
        let is_alike = nodes.iter().map(name).eq(old.iter().map(name))
            && zip(&mut nodes, &*old).all(|(new, old)| new.task.keep_cluster_of(&old.task));
        if !is_alike {
            put(verdict, CUgraphExecUpdateResult::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED)?;
            return Err(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
        }
        put(verdict, CUgraphExecUpdateResult::CU_GRAPH_EXEC_UPDATE_SUCCESS)?;
        old.iter_mut().zip(nodes).for_each(|(old, new)| old.task = new.task);
        self.instance(instance)?.objects = self.graph(graph)?.objects.clone();
        Ok(())
    }
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuGraphCreate, CURRENT, |call, out, flags| {
        ensure(flags == 0 && !out.is_null(), INVALID_VALUE)?;
        put(out, call.add_graph(Graph::default()))
    });

    serve!(table.cuGraphClone, graph, |call, out, graph| {
        let mut clone = call.graph(graph)?.clone();
        let handles: HashMap<_, _> =
            clone.nodes.iter().map(|node| (node.handle, call.handle())).collect();
        for Node { handle, after, .. } in &mut clone.nodes {
            after.iter_mut().chain([handle]).for_each(|handle| *handle = handles[handle]);
        }
        put(out, call.add_graph(clone))
    });

    serve!(table.cuGraphInstantiate_v2, graph, |call, out, graph, _node, _log, _len| {
        call.instantiate(out, graph, 0)
    });

    serve!(table.cuGraphInstantiateWithFlags, graph, |call, out, graph, flags| {
        call.instantiate(out, graph, flags)
    });

    serve!(table.cuGraphInstantiateWithParams, graph, |call, out, graph, parameters| {
        let parameters = parameters.as_mut().ok_or(INVALID_VALUE)?;
        let outcome = call.instantiate(out, graph, parameters.flags);
        parameters.hErrNode_out = raw(0);
        parameters.result_out = match outcome {
            Ok(()) => CUgraphInstantiateResult::CUDA_GRAPH_INSTANTIATE_SUCCESS,
            Err(_) => CUgraphInstantiateResult::CUDA_GRAPH_INSTANTIATE_ERROR,
        };
        outcome
    });

    serve!(table.cuGraphExecUpdate, instance, |call, instance, graph, _node, verdict| {
        call.update(instance, graph, verdict)
    });

    serve!(table.cuGraphExecUpdate_v2, instance, |call, instance, graph, info| {
        put(info, std::mem::zeroed())?;
        call.update(instance, graph, &raw mut (*info).result)
    });

    serve!(table.cuGraphUpload, instance, |call, instance, stream| {
        call.stream(stream).and(call.instance(instance)).map(drop)
    });

    serve!(table.cuGraphLaunch, instance, |call, instance, stream| {
        let queue = call.stream(stream)?;
        let graph = call.instance(instance)?;
        let mut all = work_of(&graph.nodes);
        all.extend((!graph.objects.is_empty()).then(|| Work::Hold(graph.objects.clone())));
        let mut previous = graph.last_replay.take();
        let further = Contract::current();
        for work in all {
            previous =
                Some(call.enqueue(queue, work.widened(further.as_ref()), previous.as_ref())?);
        }
        call.instance(instance).map(|graph| graph.last_replay = previous)
    });

    serve!(table.cuGraphDebugDotPrint, graph, |call, graph, path, _flags| {
        let nodes = &call.graph(graph)?.nodes;
        let indices: HashMap<_, _> = nodes.iter().map(|node| node.handle).zip(0_usize..).collect();
        let mut dot = String::from("digraph dot {\n");
        for (index, node) in nodes.iter().enumerate() {
            let edge = |earlier| format!(" {} -> {index};", indices[earlier]);
            let edges: String = node.after.iter().map(edge).collect();
            dot += &format!("  {index} [label=\"{}\"];{edges}\n", node.task.name());
        }
        std::fs::write(&*text(path)?, dot + "}\n").or(Err(CUresult::CUDA_ERROR_OPERATING_SYSTEM))
    });

    serve!(table.cuGraphDestroy, graph, |call, graph| {
        call.graph(graph)?;
        ensure(!call.captures.contains_key(&graph.id()), CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        call.graphs.remove(&graph.id());
        Ok(())
    });

    serve!(table.cuGraphExecDestroy, instance, |call, instance| {
        call.instance(instance)?;
        call.graphs.remove(&instance.id());
        Ok(())
    });
}
