//! Graphs: work that is recorded once and replayed at little cost. Of `stream`, it uses `enqueue` and `queue`.
//!
//! Recording uses a private stream, so no stream that buffers are ordered on is ever capturing,
//! and a drop on any thread goes on as usual. `rule` says what work outside the graph its closure may do.

mod arena;
mod needs;
mod recorder;
mod replay;
mod rule;

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use parking_lot::Mutex;

use self::needs::Needs;
pub(crate) use self::recorder::{Recorder, Recording};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::handle::Owned;
use crate::order::violation::Script;
use crate::sys::{CUgraph, CUgraphExec, CUgraphExecUpdateResult, CUresult};
use crate::{Context, Error, Result};

/// Recorded work, from [`Context::record`] or [`Context::capture`]. It keeps its buffers and modules
/// alive, and [`Stream::replay`](crate::Stream::replay) orders it like any other work.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let from = stream.to_device(&[1u8, 2])?;
/// let mut to = stream.zeroed(2)?;
/// let (graph, ()) = context.record(|stream| stream.copy(&from, &mut to))?;
/// stream.replay(&graph)?;
/// assert_eq!(stream.to_host(&to)?, [1, 2]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[doc(alias = "CUgraphExec")]
pub struct Graph {
    /// The driver's graph objects are not thread-safe.
    raw: Mutex<RawGraph>,
    needs: Needs,
    script: Arc<Script>,
    pub(crate) context: Context,
}

struct RawGraph {
    instance: Owned<CUgraphExec>,
    graph: Owned<CUgraph>,
}

impl RawGraph {
    /// Gives the instance the parameters of `graph`. Says whether their operations are alike enough.
    fn update(&mut self, graph: &Owned<CUgraph>) -> Result<bool> {
        let mut node = ptr::null_mut();
        let mut verdict = CUgraphExecUpdateResult(0);
        // SAFETY: both objects are alive, and `&mut self` keeps other threads off them.
        let updated = graph.context.with(|api| unsafe {
            call!(api, cuGraphExecUpdate(self.instance.get(), graph.get(), &mut node, &mut verdict))
        });
        match updated {
            Err(error) if error.is(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => Ok(false),
            result => result.map(|()| true),
        }
    }
}

fn instantiate(context: &Context, graph: &Owned<CUgraph>) -> Result<Owned<CUgraphExec>> {
    context.trimming(|| {
        graph.context.own(
            // SAFETY: the graph is alive, and the error node and the log are optional.
            |api| unsafe {
                fetch!(api, cuGraphInstantiate_v2(graph.get(), ptr::null_mut(), ptr::null_mut(), 0))
            },
            // SAFETY: the instance is ours, and the driver lets replays in flight finish.
            |api, raw| unsafe { call!(api, cuGraphExecDestroy(raw)) },
        )
    })
}

impl Graph {
    pub(crate) fn new(context: &Context, recording: Recording) -> Result<Self> {
        let Recording { graph, needs, script } = recording;
        let raw = RawGraph { instance: instantiate(context, &graph)?, graph };
        Ok(Self { raw: Mutex::new(raw), needs, script, context: context.clone() })
    }

    /// Makes later replays do the work of another recording. On an error nothing changes.
    pub(crate) fn replace(&mut self, Recording { graph, needs, script }: Recording) -> Result<()> {
        // An update can succeed and keep a kernel's old cluster shape.
        let has_clusters = self.context.device().arch().number() >= 90
            && (self.needs.may_have_clusters() || needs.may_have_clusters());
        let raw = self.raw.get_mut();
        if has_clusters || !raw.update(&graph)? {
            raw.instance = instantiate(&self.context, &graph)?;
        }
        raw.graph = graph;
        self.needs = needs;
        self.script = script;
        Ok(())
    }

    /// Writes the graph in Graphviz's DOT language. It needs CUDA 11.3.
    ///
    /// # Errors
    ///
    /// [`MissingFunction`] on an older driver, and the driver's own error if it cannot write the
    /// file.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let cannot = format!("cannot write {}", path.display());
        let name = CString::new(path.as_os_str().as_encoded_bytes());
        let name = name.map_err(|_| Error::argument(&cannot, "use a path with no NUL in it"))?;
        // SAFETY: the graph is alive and locked, and the path is a C string.
        let written = self.context.0.raw.with(|api| unsafe {
            call!(api, cuGraphDebugDotPrint(self.raw.lock().graph.get(), name.as_ptr(), 0))
        });
        written.map_err(|error| error.during(cannot))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("kernels", &self.needs.kernels.values())
            .finish_non_exhaustive()
    }
}
