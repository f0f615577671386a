//! Replaying graphs.

use std::ops::Range;

use super::Stream;
use crate::checked::Lists;
use crate::enqueue::Enqueue;
use crate::graph::Checks;
use crate::memory::Span;
use crate::memory::allocation::Access;
use crate::order::State;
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
    /// The length of each of its lists, or zeros.
    lengths: [u64; 2],
}

/// What came of an attempt to queue a replay.
enum Outcome {
    Queued,
    RingIsFull,
    MailboxIsFull,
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
        let can_search = graph.checks().is_some_and(|checks| checks.cell.is_some());
        let table = (can_search && !views.is_empty()).then(|| Lists::of(&views).table());
        let lengths = table.as_ref().map_or([0; 2], |table| table.lengths);
        let table = table.map(|table| self.to_device(table.entries.as_flattened())).transpose()?;
        accesses.extend(table.iter().map(|table| table.region().access(false)));

        let replay =
            Replay { graph, accesses: &accesses, further: &views, table: table.as_ref(), lengths };
        match graph.checks() {
            Some(checks) => self.replay_checked(&replay, checks),
            // SAFETY: `submit` gives a stream of the graph's context that is ordered by its accesses.
            None => self.submit(&accesses, |stream| unsafe { self.launch_graph(&replay, stream) }),
        }
    }

    /// Replays a graph of checked kernels. It sets their memory first, and fetches their records after,
    /// all in one operation.
    fn replay_checked(&self, replay: &Replay<'_>, checks: &Checks) -> Result<()> {
        let core = &self.0;
        let timelines = &core.context.0.timelines;
        let _current = core.raw_context.enter()?;
        loop {
            let apart = checks.trusts_constants.then(|| timelines.apart_from_barriers());
            let outcome = self.operate(replay.accesses, |state| {
                if !self.write_cell(replay, checks, state)? {
                    return Ok(Outcome::RingIsFull);
                }
                let mailbox = core.timeline.mailbox();
                let Some(records) =
                    mailbox.post_replay(state.operation(), &checks.launches, replay.further)
                else {
                    return Ok(Outcome::MailboxIsFull);
                };
                // SAFETY: the operation is ordered by the graph's accesses, its cell has been written,
                // and the mailbox keeps a record for each launch until it has finished.
                unsafe { self.launch_and_fetch(replay, checks, records) }.map(|()| Outcome::Queued)
            });
            drop(apart);
            match outcome? {
                Outcome::Queued => return Ok(()),
                Outcome::RingIsFull => {
                    core.timeline.extend_ring(&core.staging, timelines, 8 * Plan::CELL_WORDS)?
                }
                Outcome::MailboxIsFull => self.extend_mailbox(checks.launches.len())?,
            }
        }
    }

    /// Says whether the ring had room, or there is no cell.
    fn write_cell(&self, replay: &Replay<'_>, checks: &Checks, state: &mut State) -> Result<bool> {
        let Some(cell) = &checks.cell else { return Ok(true) };
        let [readable, writable] = replay.lengths;
        let words: [u64; Plan::CELL_WORDS] =
            [readable, writable, replay.table.map_or(0, Buffer::address)];
        let bytes = bytemuck::bytes_of(&words);
        let Some(staged) = state.stage(bytes) else { return Ok(false) };
        // SAFETY: the staged bytes stay until this operation has finished, and the cell is as long.
        unsafe {
            call!(
                &self.0.raw_context.api,
                cuMemcpyHtoDAsync_v2(cell.address(), staged.cast(), bytes.len(), self.as_raw())
            )
        }
        .map(|()| true)
    }

    /// # Safety
    ///
    /// As for [`Graph::launch`], but for the records. `to` must be pinned memory for a copy of those,
    /// which stays until the work has finished.
    unsafe fn launch_and_fetch(
        &self,
        replay: &Replay<'_>,
        checks: &Checks,
        mut to: u64,
    ) -> Result<()> {
        let api = &self.0.raw_context.api;
        let stream = self.as_raw();
        // SAFETY: the caller's promise, and the graph keeps its records.
        unsafe {
            for Range { start, end } in checks.records() {
                call!(api, cuMemsetD8Async(start, 0, (end - start) as usize, stream))?;
            }
            self.launch_graph(replay, stream)?;
            for Range { start, end } in checks.records() {
                let host = std::ptr::with_exposed_provenance_mut(to as usize);
                call!(api, cuMemcpyDtoHAsync_v2(host, start, (end - start) as usize, stream))?;
                to += end - start;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Graph::launch`].
    unsafe fn launch_graph(&self, replay: &Replay<'_>, stream: CUstream) -> Result<()> {
        let judge = self.raw_context().api.judge.filter(|_| !replay.further.is_empty());
        let _declared = judge.map(|judge| {
            let table = replay.table.map(|table| table.region().span::<u64>(false));
            let grants = replay.further.iter().chain(&table).map(|span| span.grant(0));
            judge.declare(&grants.collect::<Vec<_>>(), false)
        });
        // SAFETY: the caller's promise.
        unsafe { replay.graph.launch(stream) }
    }
}
