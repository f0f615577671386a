//! Graphs: work that is recorded once and replayed at little cost.
//!
//! Recording uses a private stream, so no stream that buffers are ordered on is ever capturing,
//! and a drop on any thread goes on as usual.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use parking_lot::Mutex;

use crate::args::Values;
use crate::checked::Destination;
use crate::enqueue::copy;
use crate::enqueue::run::{self, Supervise};
use crate::enqueue::{Enqueue, fill, launch};
use crate::handle::{Owned, RawContext};
use crate::memory::allocation::{Access, Allocation, admit};
use crate::order::create_stream;
use crate::order::tracker::Means;
use crate::ptx::check::Plan;
use crate::sys::{
    CUgraph, CUgraphExec, CUgraphExecUpdateResult, CUresult, CUstream, CUstreamCaptureMode,
};
use crate::{
    ArgList, Args, Buffer, CheckedKernel, Context, Error, ErrorKind, Kernel, Launch, Pod,
    Rectangle, Result, View, ViewMut,
};

/// Recorded work. It keeps its buffers and modules alive, and
/// [`Stream::replay`](crate::Stream::replay) orders it like any other work.
///
/// ```
/// # let context = cuvise_sim::Machine::default().driver()?.device(0)?.primary_context()?;
/// # let stream = context.stream()?;
/// let from = stream.to_device(&[1u8, 2])?;
/// let mut to = stream.zeroed(2)?;
/// let graph = context.capture(|graph| graph.copy(&from, &mut to))?;
/// stream.replay(&graph)?;
/// assert_eq!(stream.to_host(&to)?, [1, 2]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[doc(alias = "CUgraphExec")]
pub struct Graph {
    /// The driver's graph objects are not thread-safe.
    raw: Mutex<(Owned<CUgraphExec>, Owned<CUgraph>)>,
    needs: Needs,
    context: Context,
}

/// What recorded work uses.
#[derive(Default)]
struct Needs {
    /// By the allocation's address, the range and whether it is written, so that each is kept once.
    buffers: HashMap<(usize, Range<u64>, bool), Arc<Allocation>>,
    /// By the driver's handle.
    kernels: BTreeMap<usize, Kernel>,
    /// `None` if it has no checked kernel.
    checks: Option<Checks>,
}

/// What a graph's checked kernels need of a replay.
pub(crate) struct Checks {
    /// Tells them where to report. Each replay writes it first.
    pub cell: Buffer<u64>,
    /// Whether a replay must not overlap the write of a constant.
    pub trusts_constants: bool,
}

/// A graph being recorded. It offers only what is legal in one; nothing runs yet.
pub struct Capture {
    stream: Owned<CUstream>,
    context: Context,
    needs: RefCell<Needs>,
    is_open: bool,
    /// Whether it was asked to record anything, even work of no size.
    is_used: Cell<bool>,
}

impl Context {
    /// Records what `record` does with the [`Capture`], in order. Work given to a
    /// [`Stream`](crate::Stream) meanwhile runs as usual. It is an error not to use the `Capture`
    /// at all.
    #[doc(alias = "cuStreamBeginCapture")]
    pub fn capture(&self, record: impl FnOnce(&Capture) -> Result<()>) -> Result<Graph> {
        let (graph, needs) = Capture::record(self, record)?;
        Ok(Graph { raw: Mutex::new((instantiate(&graph)?, graph)), context: self.clone(), needs })
    }
}

fn instantiate(graph: &Owned<CUgraph>) -> Result<Owned<CUgraphExec>> {
    graph.context.own(
        // SAFETY: the graph is alive, and the error node and the log are optional.
        |api| unsafe {
            fetch!(api, cuGraphInstantiate_v2(graph.get(), ptr::null_mut(), ptr::null_mut(), 0))
        },
        // SAFETY: the instance is ours, and the driver lets replays in flight finish.
        |api, raw| unsafe { call!(api, cuGraphExecDestroy(raw)) },
    )
}

impl Capture {
    fn record(
        context: &Context,
        record: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<(Owned<CUgraph>, Needs)> {
        let stream = create_stream(&context.0.raw, 0)?;
        // A relaxed capture forbids nothing on other streams or threads.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        stream
            .context
            // SAFETY: the stream is alive.
            .with(|api| unsafe { call!(api, cuStreamBeginCapture_v2(stream.get(), mode)) })?;
        let (needs, is_used) = Default::default();
        let mut capture = Self { stream, context: context.clone(), needs, is_open: true, is_used };
        record(&capture)?;
        if !capture.is_used.get() {
            let fix = "queue the work on the closure's argument, not on a stream";
            return Err(Error::argument("the capture recorded nothing", fix));
        }
        Ok((capture.end()?, capture.needs.take()))
    }

    fn used(&self) -> &Self {
        self.is_used.set(true);
        self
    }

    fn end(&mut self) -> Result<Owned<CUgraph>> {
        let mut graph = ptr::null_mut();
        self.stream.context.own(
            |api| {
                // SAFETY: the stream is alive and capturing.
                let ended =
                    unsafe { call!(api, cuStreamEndCapture(self.stream.get(), &mut graph)) };
                // A spoiled capture ends too, with an error.
                self.is_open =
                    ended.as_ref().is_err_and(|error| error.kind() != ErrorKind::InvalidState);
                ended.map(|()| graph)
            },
            // SAFETY: the graph is ours.
            |api, raw| unsafe { call!(api, cuGraphDestroy(raw)) },
        )
    }

    /// Records a launch, with the values that its arguments have now.
    ///
    /// # Safety
    ///
    /// The contract of [`Stream::launch`](crate::Stream::launch) must hold at every replay,
    /// whatever the buffers hold then.
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, args: impl Args) -> Result<()> {
        self.used();
        // SAFETY: the contract is the caller's.
        unsafe { launch::submit(self, kernel, launch, &args.into_values()) }?;
        self.keep(kernel);
        Ok(())
    }

    /// Records a [`Stream::run`](crate::Stream::run), with the values that its arguments have now.
    /// A replay in which checks fail gives one violation, that of the first kernel to fail.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::run`](crate::Stream::run).
    pub fn run(&self, kernel: &CheckedKernel, launch: Launch, args: impl Args) -> Result<()> {
        args.into_values().bind(|bound| run::submit(self.used(), &kernel.0, launch, &bound))?;
        self.keep(&kernel.0.kernel);
        Ok(())
    }

    fn keep(&self, kernel: &Kernel) {
        let kernels = &mut self.needs.borrow_mut().kernels;
        kernels.entry(kernel.as_raw().addr()).or_insert_with(|| kernel.clone());
    }

    /// Records a [`Stream::copy`](crate::Stream::copy). For another GPU's buffers, it needs
    /// [peer access](Context::enable_peer_access).
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.used();
        copy::between(from.into(), to.into())?
            .map_or(Ok(()), |[from, to]| copy::copy(self, from, to))
    }

    /// Records a [`Stream::copy_2d`](crate::Stream::copy_2d).
    pub fn copy_2d<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        self.used();
        shape.between(from.into(), to.into())?.map_or(Ok(()), |rows| rows.submit(self))
    }

    /// Records a [`Stream::fill`](crate::Stream::fill).
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        fill::fill(self.used(), to.into().0.region, bytemuck::bytes_of(&value))
    }

    /// Records what another library queues on the capturing stream, as
    /// [`Stream::external`](crate::Stream::external) would run it.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        let _current = self.context.enter()?;
        self.used().submit(uses.accesses(), |_| Ok(())).map(|()| enqueue(self.stream.get()))
    }
}

impl Enqueue for Capture {
    fn raw_context(&self) -> &Arc<RawContext> {
        &self.stream.context
    }

    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        let _current = self.stream.context.enter()?;
        for access in accesses.iter().flatten() {
            admit(&self.context, access)?;
            let key = (Arc::as_ptr(access.resource).addr(), access.range.clone(), access.write);
            self.needs.borrow_mut().buffers.insert(key, Arc::clone(access.resource));
        }
        enqueue(self.stream.get())
    }
}

impl Supervise for Capture {
    fn submit_checked(
        &self,
        plan: &Plan,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream, Destination) -> Result<()>,
    ) -> Result<()> {
        let known = self.needs.borrow_mut().checks.take();
        let mut checks = match known {
            Some(checks) => checks,
            None => Checks { cell: self.upload_table(&[0; 2])?, trusts_constants: false },
        };
        checks.trusts_constants |= plan.trusts_constants;
        let destination = Destination::Cell(checks.cell.address());
        let kept = self.submit(&[checks.cell.region().access(true)], |_| Ok(()));
        self.needs.borrow_mut().checks = Some(checks);
        kept.and_then(|()| self.submit(accesses, |stream| enqueue(stream, destination)))
    }

    fn upload_table(&self, words: &[u64]) -> Result<Buffer<u64>> {
        self.context.stream()?.to_device(words)
    }
}

impl Drop for Capture {
    /// A capture must be ended even after an error or a panic.
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.end();
        }
    }
}

impl Graph {
    /// Records the graph again, to change its arguments or buffers. If the same operations come in
    /// the same order, that is much cheaper than a new graph. Replays already queued are not
    /// affected, and on an error the graph stays as it was.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn update(&mut self, record: impl FnOnce(&Capture) -> Result<()>) -> Result<()> {
        let (graph, needs) = Capture::record(&self.context, record)?;
        let raw = self.raw.get_mut();
        let (mut node, mut verdict) = (ptr::null_mut(), CUgraphExecUpdateResult(0));
        // SAFETY: both objects are alive, and `&mut self` keeps other threads off them.
        match graph.context.with(|api| unsafe {
            call!(api, cuGraphExecUpdate(raw.0.get(), graph.get(), &mut node, &mut verdict))
        }) {
            Err(error) if error.is(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {
                raw.0 = instantiate(&graph)?
            }
            result => result?,
        }
        (raw.1, self.needs) = (graph, needs);
        Ok(())
    }

    /// Writes the graph in Graphviz's DOT language. It needs CUDA 11.3.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let cannot = format!("cannot write {}", path.display());
        let name = CString::new(path.as_os_str().as_encoded_bytes());
        let name = name.map_err(|_| Error::argument(&cannot, "use a path with no NUL in it"))?;
        // SAFETY: the graph is alive and locked, and the path is a C string.
        let written = self.context.0.raw.with(|api| unsafe {
            call!(api, cuGraphDebugDotPrint(self.raw.lock().1.get(), name.as_ptr(), 0))
        });
        written.map_err(|error| error.during(cannot))
    }

    pub(crate) fn checks(&self) -> Option<&Checks> {
        self.needs.checks.as_ref()
    }

    /// What a replay uses. It fails unless the graph is of `context`.
    pub(crate) fn accesses(&self, context: &Arc<RawContext>) -> Result<Vec<Option<Access<'_>>>> {
        if !Arc::ptr_eq(context, &self.context.0.raw) {
            return Err(Error::wrong_context("the graph"));
        }
        // Whether each may be used at all was settled when it was recorded.
        let access = |((_, range, write), resource): (&(_, Range<_>, _), _)| {
            Some(Access { resource, range: range.clone(), write: *write, means: Means::PeerCopy })
        };
        Ok(self.needs.buffers.iter().map(access).collect())
    }

    /// # Safety
    ///
    /// `stream` must be alive, of the graph's context and ordered by its [accesses](Self::accesses),
    /// and the cell of its [checks](Self::checks) must have been written.
    pub(crate) unsafe fn launch(&self, stream: CUstream) -> Result<()> {
        let mut buffers = self.needs.buffers.iter();
        if buffers.any(|(&(.., write), allocation)| allocation.is_lent_against(write)) {
            let cause = "the host or another library has borrowed a buffer that the graph uses";
            return Err(Error::new(
                ErrorKind::InvalidState,
                cause,
                "drop the result of `read` or `write` first, and replay outside `external`",
            ));
        }
        // SAFETY: the instance is alive and locked, and it holds all that it uses.
        unsafe { call!(&self.context.0.raw.api, cuGraphLaunch(self.raw.lock().0.get(), stream)) }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("kernels", &self.needs.kernels.values())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").finish_non_exhaustive()
    }
}
