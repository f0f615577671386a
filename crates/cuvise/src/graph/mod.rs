//! Graphs: work that is recorded once and replayed at little cost.
//!
//! Recording uses a private stream, so no stream that buffers are ordered on is ever capturing,
//! and a drop on any thread goes on as usual.

mod arena;
mod needs;
mod recorder;
mod supplier;

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use parking_lot::Mutex;

pub(crate) use self::needs::Checks;
use self::needs::Needs;
pub(crate) use self::recorder::{Recorder, Recording};
pub(crate) use self::supplier::Supplier;
use crate::handle::{Owned, RawContext};
use crate::memory::allocation::Access;
use crate::sys::{CUgraph, CUgraphExec, CUgraphExecUpdateResult, CUresult, CUstream};
use crate::{Context, Error, ErrorKind, Result};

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
    pub(crate) context: Context,
}

struct RawGraph {
    instance: Owned<CUgraphExec>,
    graph: Owned<CUgraph>,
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
    pub(crate) fn new(context: &Context, Recording { graph, needs }: Recording) -> Result<Self> {
        let raw = RawGraph { instance: instantiate(context, &graph)?, graph };
        Ok(Self { raw: Mutex::new(raw), needs, context: context.clone() })
    }

    /// Makes later replays do the work of another recording. On an error nothing changes.
    pub(crate) fn replace(&mut self, Recording { graph, needs }: Recording) -> Result<()> {
        let raw = self.raw.get_mut();
        let mut node = ptr::null_mut();
        let mut verdict = CUgraphExecUpdateResult(0);
        // SAFETY: both objects are alive, and `&mut self` keeps other threads off them.
        let updated = graph.context.with(|api| unsafe {
            call!(api, cuGraphExecUpdate(raw.instance.get(), graph.get(), &mut node, &mut verdict))
        });
        match updated {
            Err(error) if error.is(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {
                raw.instance = instantiate(&self.context, &graph)?
            }
            result => result?,
        }
        raw.graph = graph;
        self.needs = needs;
        Ok(())
    }

    /// Writes the graph in Graphviz's DOT language. It needs CUDA 11.3.
    ///
    /// # Errors
    ///
    /// [`MissingFunction`] on an older driver, and the driver's own error if it cannot write the
    /// file.
    ///
    /// [`MissingFunction`]: crate::ErrorKind::MissingFunction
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

    /// `None` if it has no checked kernel.
    pub(crate) fn checks(&self) -> Option<&Checks> {
        Some(&self.needs.checks).filter(|checks| !checks.launches.is_empty())
    }

    /// What a replay uses. It fails unless the graph is of `context`.
    pub(crate) fn accesses(&self, context: &Arc<RawContext>) -> Result<Vec<Option<Access<'_>>>> {
        if !Arc::ptr_eq(context, &self.context.0.raw) {
            return Err(Error::wrong_context("the graph"));
        }
        Ok(self.needs.accesses().map(Some).collect())
    }

    /// # Safety
    ///
    /// `stream` must be alive, of the graph's context and ordered by its [accesses](Self::accesses),
    /// and the cell and the records of its [checks](Self::checks) must have been set.
    pub(crate) unsafe fn launch(&self, stream: CUstream) -> Result<()> {
        if self.needs.accesses().any(|access| access.resource.loans.are_against(access.write)) {
            let cause = "the host or another library has borrowed a buffer that the graph uses";
            return Err(Error::new(
                ErrorKind::InvalidState,
                cause,
                "drop the result of `read` or `write` first, and replay outside `external`",
            ));
        }
        let api = &self.context.0.raw.api;
        // SAFETY: the instance is alive and locked, and it holds all that it uses.
        unsafe { call!(api, cuGraphLaunch(self.raw.lock().instance.get(), stream)) }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("kernels", &self.needs.kernels.values())
            .finish_non_exhaustive()
    }
}
