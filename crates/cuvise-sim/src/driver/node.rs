//! Building a graph node by node, and looking into one.

use super::copy::planes;
use super::launch::{Attributes, Request};
use super::prelude::*;
use super::stream::host_function;
use crate::state::objects::{Graph, Node, Task};
use crate::state::work::{Rows, Work};

/// Writes as many of `all` as the caller has room for, and how many there are. With no array it
/// only counts.
unsafe fn tell_list(all: &[u64], out: *mut CUgraphNode, count: *mut usize) -> Status {
    let room = *count.as_ref().ok_or(INVALID_VALUE)?;
    if out.is_null() {
        return put(count, all.len());
    }
    (0..room).for_each(|index| offer(out.add(index), raw(all.get(index).copied().unwrap_or(0))));
    put(count, all.len().min(room))
}

impl Graph {
    fn node(&mut self, node: CUgraphNode) -> Status<&mut Node> {
        self.nodes.iter_mut().rfind(|it| it.handle == node.id()).ok_or(INVALID_VALUE)
    }
}

impl Call<'_> {
    /// The graph that a node is in.
    fn graph_around(&mut self, node: CUgraphNode) -> Status<&mut Graph> {
        let has_it = |graph: &&mut Graph| {
            !graph.is_instance && graph.nodes.iter().any(|it| it.handle == node.id())
        };
        self.graphs.values_mut().find(has_it).ok_or(INVALID_VALUE)
    }

    unsafe fn add_node(
        &mut self,
        out: *mut CUgraphNode,
        graph: CUgraph,
        after: &[CUgraphNode],
        task: Task,
    ) -> Status {
        let handle = self.handle();
        let graph = self.graph(graph)?;
        let after = after
            .iter()
            .map(|&earlier| graph.node(earlier).map(|it| it.handle))
            .collect::<Status<_>>()?;
        put(out, raw(handle))?;
        graph.nodes.push(Node { handle, task, after });
        Ok(())
    }

    unsafe fn kernel_task(
        &mut self,
        parameters: *const CUDA_KERNEL_NODE_PARAMS_v1,
        otherwise: CUkernel,
    ) -> Status<Task> {
        let it = parameters.as_ref().ok_or(INVALID_VALUE)?;
        let request = Request {
            function: if it.func.is_null() { otherwise.cast() } else { it.func },
            blocks: [it.gridDimX, it.gridDimY, it.gridDimZ],
            block: [it.blockDimX, it.blockDimY, it.blockDimZ],
            shared: it.sharedMemBytes,
            pointers: it.kernelParams,
            extra: it.extra,
        };
        self.prepare(&request, Attributes::default()).map(Task::Work)
    }

    /// The later form of the parameters starts with the earlier one.
    unsafe fn kernel_task_v2(
        &mut self,
        parameters: *const CUDA_KERNEL_NODE_PARAMS,
    ) -> Status<Task> {
        self.kernel_task(parameters.cast(), parameters.as_ref().ok_or(INVALID_VALUE)?.kern)
    }

    unsafe fn each_edge(
        &mut self,
        graph: CUgraph,
        ends: [*const CUgraphNode; 2],
        count: usize,
        change: impl Fn(&mut Vec<u64>, u64) -> Status,
    ) -> Status {
        let graph = self.graph(graph)?;
        for (&from, &to) in items(ends[0], count)?.iter().zip(items(ends[1], count)?) {
            let from = graph.node(from)?.handle;
            change(&mut graph.node(to)?.after, from)?;
        }
        Ok(())
    }
}

fn set_kernel(node: &mut Node, task: Task) -> Status {
    ensure(matches!(node.task, Task::Work(Work::Launch(_))), INVALID_VALUE)
        .map(|()| node.task = task)
}

unsafe extern "C" fn cuGraphAddKernelNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    parameters: *const CUDA_KERNEL_NODE_PARAMS_v1,
) -> CUresult {
    serve("cuGraphAddKernelNode", graph, |call| {
        let task = call.kernel_task(parameters, raw(0))?;
        call.add_node(out, graph, items(after, count)?, task)
    })
}

unsafe extern "C" fn cuGraphAddKernelNode_v2(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    parameters: *const CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    serve("cuGraphAddKernelNode_v2", graph, |call| {
        let task = call.kernel_task_v2(parameters)?;
        call.add_node(out, graph, items(after, count)?, task)
    })
}

unsafe extern "C" fn cuGraphKernelNodeSetParams_v2(
    node: CUgraphNode,
    parameters: *const CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    serve("cuGraphKernelNodeSetParams_v2", node, |call| {
        let task = call.kernel_task_v2(parameters)?;
        set_kernel(call.graph_around(node)?.node(node)?, task)
    })
}

unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(
    instance: CUgraphExec,
    node: CUgraphNode,
    parameters: *const CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    serve("cuGraphExecKernelNodeSetParams_v2", instance, |call| {
        let task = call.kernel_task_v2(parameters)?;
        set_kernel(call.instance(instance)?.node(node)?, task)
    })
}

unsafe extern "C" fn cuGraphAddMemcpyNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    copy: *const CUDA_MEMCPY3D,
    _context: CUcontext,
) -> CUresult {
    serve("cuGraphAddMemcpyNode", graph, |call| {
        let planes = planes(copy.as_ref().ok_or(INVALID_VALUE)?)?;
        let mut copies =
            planes.map(|[to, from]| call.deferred_copy(to, from)).collect::<Status<Vec<_>>>()?;
        let task =
            if copies.len() == 1 { Task::Work(copies.remove(0)) } else { Task::Child(copies) };
        call.add_node(out, graph, items(after, count)?, task)
    })
}

unsafe extern "C" fn cuGraphAddMemsetNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    fill: *const CUDA_MEMSET_NODE_PARAMS,
    _context: CUcontext,
) -> CUresult {
    serve("cuGraphAddMemsetNode", graph, |call| {
        let fill = fill
            .as_ref()
            .filter(|fill| matches!(fill.elementSize, 1 | 2 | 4))
            .ok_or(INVALID_VALUE)?;
        let pattern = &fill.value.to_le_bytes()[..fill.elementSize as usize];
        let width = fill.width.checked_mul(pattern.len()).ok_or(INVALID_VALUE)?;
        let work = call.checked_fill(
            Rows { address: fill.dst, width, height: fill.height, pitch: fill.pitch },
            pattern,
        )?;
        call.add_node(out, graph, items(after, count)?, Task::Work(work))
    })
}

unsafe extern "C" fn cuGraphAddHostNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    parameters: *const CUDA_HOST_NODE_PARAMS,
) -> CUresult {
    serve("cuGraphAddHostNode", graph, |call| {
        let parameters = parameters.as_ref().ok_or(INVALID_VALUE)?;
        let work = host_function(parameters.fn_, parameters.userData)?;
        call.add_node(out, graph, items(after, count)?, Task::Work(work))
    })
}

unsafe extern "C" fn cuGraphAddEmptyNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
) -> CUresult {
    serve("cuGraphAddEmptyNode", graph, |call| {
        call.add_node(out, graph, items(after, count)?, Task::Work(Work::Mark(None)))
    })
}

unsafe extern "C" fn cuGraphAddChildGraphNode(
    out: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    child: CUgraph,
) -> CUresult {
    serve("cuGraphAddChildGraphNode", graph, |call| {
        let all = call
            .graph(child)?
            .in_order()?
            .iter()
            .flat_map(|node| node.task.work())
            .cloned()
            .collect();
        call.add_node(out, graph, items(after, count)?, Task::Child(all))?;
        let objects = call.graph(child)?.objects.clone();
        call.graph(graph).map(|graph| graph.objects.extend(objects))
    })
}

unsafe extern "C" fn cuGraphDestroyNode(node: CUgraphNode) -> CUresult {
    serve("cuGraphDestroyNode", node, |call| {
        let nodes = &mut call.graph_around(node)?.nodes;
        nodes.retain(|it| it.handle != node.id());
        nodes.iter_mut().for_each(|it| it.after.retain(|&earlier| earlier != node.id()));
        Ok(())
    })
}

unsafe extern "C" fn cuGraphAddDependencies(
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    count: usize,
) -> CUresult {
    serve("cuGraphAddDependencies", graph, |call| {
        call.each_edge(graph, [from, to], count, |after, from| {
            ensure(!after.contains(&from), INVALID_VALUE).map(|()| after.push(from))
        })
    })
}

unsafe extern "C" fn cuGraphAddDependencies_v2(
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    _edges: *const CUgraphEdgeData,
    count: usize,
) -> CUresult {
    cuGraphAddDependencies(graph, from, to, count)
}

unsafe extern "C" fn cuGraphRemoveDependencies(
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    count: usize,
) -> CUresult {
    serve("cuGraphRemoveDependencies", graph, |call| {
        call.each_edge(graph, [from, to], count, |after, from| {
            ensure(after.contains(&from), INVALID_VALUE)
                .map(|()| after.retain(|&earlier| earlier != from))
        })
    })
}

unsafe extern "C" fn cuGraphRemoveDependencies_v2(
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    _edges: *const CUgraphEdgeData,
    count: usize,
) -> CUresult {
    cuGraphRemoveDependencies(graph, from, to, count)
}

unsafe extern "C" fn cuGraphGetNodes(
    graph: CUgraph,
    out: *mut CUgraphNode,
    count: *mut usize,
) -> CUresult {
    serve("cuGraphGetNodes", graph, |call| {
        tell_list(
            &Vec::from_iter(call.graph(graph)?.nodes.iter().map(|node| node.handle)),
            out,
            count,
        )
    })
}

unsafe extern "C" fn cuGraphGetRootNodes(
    graph: CUgraph,
    out: *mut CUgraphNode,
    count: *mut usize,
) -> CUresult {
    serve("cuGraphGetRootNodes", graph, |call| {
        let roots = call.graph(graph)?.nodes.iter().filter(|node| node.after.is_empty());
        tell_list(&Vec::from_iter(roots.map(|node| node.handle)), out, count)
    })
}

unsafe extern "C" fn cuGraphGetEdges(
    graph: CUgraph,
    from: *mut CUgraphNode,
    to: *mut CUgraphNode,
    count: *mut usize,
) -> CUresult {
    cuGraphGetEdges_v2(graph, from, to, raw(0), count)
}

unsafe extern "C" fn cuGraphGetEdges_v2(
    graph: CUgraph,
    from: *mut CUgraphNode,
    to: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    serve("cuGraphGetEdges", graph, |call| {
        let nodes = call.graph(graph)?.nodes.iter();
        let (starts, ends): (Vec<_>, Vec<_>) =
            nodes.flat_map(|node| node.after.iter().map(|&earlier| (earlier, node.handle))).unzip();
        let mut room = *count.as_ref().ok_or(INVALID_VALUE)?;
        if !edges.is_null() {
            edges.write_bytes(0, room);
        }
        tell_list(&starts, from, &mut room)?;
        tell_list(&ends, to, count)
    })
}

unsafe extern "C" fn cuGraphNodeGetDependencies(
    node: CUgraphNode,
    out: *mut CUgraphNode,
    count: *mut usize,
) -> CUresult {
    cuGraphNodeGetDependencies_v2(node, out, raw(0), count)
}

unsafe extern "C" fn cuGraphNodeGetDependencies_v2(
    node: CUgraphNode,
    out: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    serve("cuGraphNodeGetDependencies", node, |call| {
        tell_list(&call.graph_around(node)?.node(node)?.after, out, count)?;
        if !edges.is_null() {
            edges.write_bytes(0, *count);
        }
        Ok(())
    })
}

unsafe extern "C" fn cuGraphNodeGetType(node: CUgraphNode, out: *mut CUgraphNodeType) -> CUresult {
    serve("cuGraphNodeGetType", node, |call| {
        let ty = match call.graph_around(node)?.node(node)?.task {
            Task::Work(Work::Launch(_)) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL,
            Task::Work(Work::Copy { .. }) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY,
            Task::Work(Work::Fill { .. }) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMSET,
            Task::Work(Work::Host(_)) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_HOST,
            Task::Work(_) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY,
            Task::Child(_) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH,
        };
        put(out, ty)
    })
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuGraphAddKernelNode = Some(cuGraphAddKernelNode);
    table.cuGraphAddKernelNode_v2 = Some(cuGraphAddKernelNode_v2);
    table.cuGraphKernelNodeSetParams_v2 = Some(cuGraphKernelNodeSetParams_v2);
    table.cuGraphExecKernelNodeSetParams_v2 = Some(cuGraphExecKernelNodeSetParams_v2);
    table.cuGraphAddMemcpyNode = Some(cuGraphAddMemcpyNode);
    table.cuGraphAddMemsetNode = Some(cuGraphAddMemsetNode);
    table.cuGraphAddHostNode = Some(cuGraphAddHostNode);
    table.cuGraphAddEmptyNode = Some(cuGraphAddEmptyNode);
    table.cuGraphAddChildGraphNode = Some(cuGraphAddChildGraphNode);
    table.cuGraphDestroyNode = Some(cuGraphDestroyNode);
    table.cuGraphAddDependencies = Some(cuGraphAddDependencies);
    table.cuGraphAddDependencies_v2 = Some(cuGraphAddDependencies_v2);
    table.cuGraphRemoveDependencies = Some(cuGraphRemoveDependencies);
    table.cuGraphRemoveDependencies_v2 = Some(cuGraphRemoveDependencies_v2);
    table.cuGraphGetNodes = Some(cuGraphGetNodes);
    table.cuGraphGetRootNodes = Some(cuGraphGetRootNodes);
    table.cuGraphGetEdges = Some(cuGraphGetEdges);
    table.cuGraphGetEdges_v2 = Some(cuGraphGetEdges_v2);
    table.cuGraphNodeGetDependencies = Some(cuGraphNodeGetDependencies);
    table.cuGraphNodeGetDependencies_v2 = Some(cuGraphNodeGetDependencies_v2);
    table.cuGraphNodeGetType = Some(cuGraphNodeGetType);
}
