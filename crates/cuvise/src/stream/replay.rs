//! Replaying graphs.

use super::Stream;
use crate::checked::{Destination, shared_table_of};
use crate::enqueue::Enqueue;
use crate::graph::Checks;
use crate::memory::Span;
use crate::memory::allocation::Access;
use crate::ptx::internal::check::Plan;
use crate::sys::CUstream;
use crate::{ArgList, Buffer, Graph, Result};

/// One replay.
struct Replay<'a> {
    graph: &'a Graph,
    accesses: &'a [Option<Access<'a>>],
    /// The views that were not recorded.
    further: &'a [Span],
    /// Those views, for checked kernels that can reach them.
    table: Option<&'a Buffer<u64>>,
}

/// # Replaying graphs
impl Stream {
    /// Queues a graph's work, after earlier work on its buffers.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let (graph, ones) = context.record(|stream| stream.filled(2, 1u8))?;
    /// assert_eq!(stream.to_host(&ones)?, [0, 0]);
    /// stream.replay(&graph)?;
    /// assert_eq!(stream.to_host(&ones)?, [1, 1]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a graph of another context. [`InvalidState`] inside
    /// [`record`](crate::Context::record), or while the host or another library has borrowed one of its
    /// buffers.
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuGraphLaunch")]
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.replay_with(graph, &ArgList::new())
    }

    /// Like [`replay`](Self::replay), and this once the graph's kernels may also use the buffers of
    /// `further`. They reach those through addresses that they load, as from the page table of a cache
    /// whose pages came after the recording.
    ///
    /// ```
    /// # use cuvise::{ArgList, Buffer, Graph, Result, Stream};
    /// fn step(stream: &Stream, graph: &Graph, pages: &mut [Buffer<f32>]) -> Result<()> {
    ///     let mut further = ArgList::new();
    ///     for page in pages {
    ///         further.writes(page);
    ///     }
    ///     stream.replay_with(graph, &further)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`replay`](Self::replay), and [`WrongContext`](crate::ErrorKind::WrongContext) for a
    /// buffer that this context's kernels cannot reach.
    pub fn replay_with(&self, graph: &Graph, further: &ArgList<'_>) -> Result<()> {
        self.refuse_to_record("a replay")?;
        let mut accesses = graph.accesses(self.raw_context())?;
        accesses.extend_from_slice(further.accesses());
        let views = further.views();
        let needs_table =
            !views.is_empty() && graph.checks().is_some_and(|checks| checks.has_table);
        let upload = || self.to_device(shared_table_of(&views).as_flattened());
        let table = needs_table.then(upload).transpose()?;
        accesses.extend(table.iter().map(|table| table.region().access(false)));

        let replay = Replay { graph, accesses: &accesses, further: &views, table: table.as_ref() };
        match graph.checks() {
            Some(checks) => self.replay_checked(&replay, checks),
            // SAFETY: `submit` gives a stream of the graph's context that is ordered by its accesses.
            None => self.submit(&accesses, |stream| unsafe { self.launch_graph(&replay, stream) }),
        }
    }

    /// Replays a graph of checked kernels, after writing its cell in the same operation.
    fn replay_checked(&self, replay: &Replay<'_>, checks: &Checks) -> Result<()> {
        let core = &self.0;
        let timelines = &core.context.0.timelines;
        let address = self.mailbox()?;
        let entries = replay.table.map_or(0, |table| table.len() as u64 / 2);
        let table = replay.table.map_or(0, Buffer::address);
        let _apart = checks.trusts_constants.then(|| timelines.apart_from_barriers());
        let _current = core.raw_context.enter()?;
        let attempt = || {
            self.operate(replay.accesses, |state| {
                let [slot, number] =
                    Destination::Mailbox { address, number: state.operation() }.words();
                let words: [u64; Plan::CELL_WORDS] = [slot, number, entries, table];
                let bytes = bytemuck::bytes_of(&words);
                let Some(staged) = state.stage(bytes) else { return Ok(false) };
                let cell = checks.cell.address();
                // SAFETY: the staged bytes stay until this operation has finished, and the cell is
                // as long. The stream is of the graph's context, and is ordered by its accesses.
                unsafe {
                    call!(
                        &core.raw_context.api,
                        cuMemcpyHtoDAsync_v2(cell, staged.cast(), bytes.len(), self.as_raw())
                    )?;
                    self.launch_graph(replay, self.as_raw()).map(|()| true)
                }
            })
        };
        while !attempt()? {
            let bytes = size_of::<[u64; Plan::CELL_WORDS]>();
            core.timeline.extend_ring(&core.staging, timelines, bytes)?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Graph::launch`].
    unsafe fn launch_graph(&self, replay: &Replay<'_>, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        let launch = || unsafe { replay.graph.launch(stream) };
        let Some(judge) = self.raw_context().api.judge.filter(|_| !replay.further.is_empty())
        else {
            return launch();
        };
        let table = replay.table.map(|table| table.region().span::<u64>(false));
        let grants = replay.further.iter().chain(&table).map(|span| span.grant(0));
        judge.granting(&grants.collect::<Vec<_>>(), false, launch)
    }
}
