//! Copying buffers to host memory.

use std::collections::VecDeque;
use std::iter::{Enumerate, Peekable};
use std::mem::MaybeUninit;
use std::slice::ChunksMut;
use std::task::Poll;

use parking_lot::Mutex;

use super::Queue;
use super::copy::RELAY_BYTES;
use super::transfer::next;
use crate::context::staging::{Area, Lease, Staged};
use crate::memory::{Region, Work};
use crate::order::create_stream;
use crate::order::violation::Verdict;
use crate::stream::enqueue::Enqueue;
use crate::{Completion, Result};

/// How many pieces a thread, or batches a future, has in flight: the GPU fills one while the host
/// empties the other.
const IN_FLIGHT: usize = 2;

/// How many pieces a future fetches for one callback.
const BATCH: usize = 4;

type Bytes = [MaybeUninit<u8>];

/// A piece on its way to pinned memory, and where it goes from there.
struct Fetch<'a> {
    staged: Staged<'a>,
    to: &'a mut Bytes,
}

impl Fetch<'_> {
    fn finish(self, verdict: &Verdict) -> Result<()> {
        self.staged.read_into(self.to, || !verdict.is_bad())
    }
}

/// The pieces of an asynchronous download that have not been started.
struct Pieces<'a> {
    from: Region<'a>,
    size: usize,
    rest: Peekable<Enumerate<ChunksMut<'a, MaybeUninit<u8>>>>,
}

impl<'a> Pieces<'a> {
    fn next(&mut self) -> Option<(Region<'a>, &'a mut Bytes)> {
        let (index, to) = self.rest.next()?;
        Some((self.from.part(index * self.size, to.len()), to))
    }
}

struct Batch<'a> {
    fetches: Vec<Fetch<'a>>,
    /// `None` if they have finished already.
    arrival: Option<Completion>,
}

impl Queue {
    /// Fills all of `to`, which is as long as `from`, or fails. No poisoned byte is copied.
    pub fn read_bytes(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        let verdict = Verdict::default();
        self.fetch_all(from, to, &verdict).and_then(|()| verdict.check())
    }

    fn fetch_all(&self, from: Region<'_>, to: &mut Bytes, verdict: &Verdict) -> Result<()> {
        let bytes = to.len();
        if bytes == 0 {
            return Ok(());
        }
        if !self.stages(bytes) {
            return self.read_directly(from, to, verdict);
        }
        let area = Area::for_transfer(bytes);
        let size = self.piece_size(bytes);
        if bytes <= size {
            let _current = self.raw_context().enter()?;
            return match self.stager.lease(area, bytes)? {
                Some(lease) => self.fetch(from, lease, to, verdict)?.finish(verdict),
                None => self.read_directly(from, to, verdict),
            };
        }
        let pieces = Mutex::new(to.chunks_mut(size).enumerate());
        self.in_parallel(bytes, || {
            let mut in_flight = VecDeque::new();
            while let Some((index, to)) = next(&pieces) {
                let from = from.part(index * size, to.len());
                let is_full = in_flight.len() == IN_FLIGHT;
                let mut lease = if is_full { None } else { self.stager.try_lease(area, to.len()) };
                if lease.is_none() {
                    in_flight
                        .pop_front()
                        .map_or(Ok(()), |fetch: Fetch<'_>| fetch.finish(verdict))?;
                    lease = self.stager.lease(area, to.len())?;
                }
                match lease {
                    Some(lease) => in_flight.push_back(self.fetch(from, lease, to, verdict)?),
                    None => self.read_directly(from, to, verdict)?,
                }
            }
            in_flight.into_iter().try_for_each(|fetch: Fetch<'_>| fetch.finish(verdict))
        })
    }

    /// Like [`read_bytes`](Self::read_bytes), without blocking.
    pub async fn read_bytes_async(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        let verdict = &Verdict::default();
        let area = Area::for_transfer(to.len());
        let size = self.piece_size(to.len());
        let mut pieces = Pieces { from, size, rest: to.chunks_mut(size).enumerate().peekable() };
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < IN_FLIGHT
                && let Some(batch) = self.start_batch(&mut pieces, area, verdict)?
            {
                in_flight.push_back(batch);
            }
            if let Some(Batch { fetches, arrival }) = in_flight.pop_front() {
                if let Some(arrival) = arrival {
                    arrival.await?;
                }
                fetches.into_iter().try_for_each(|fetch: Fetch<'_>| fetch.finish(verdict))?;
            } else if let Some((from, to)) = pieces.next() {
                self.read_unstaged(from, to, verdict).await?;
            }
            if in_flight.is_empty() && pieces.rest.peek().is_none() {
                return verdict.check();
            }
            yield_to_executor().await;
        }
    }

    /// Starts as many pieces as there is pinned memory for. `None` if that is none.
    fn start_batch<'a>(
        &'a self,
        pieces: &mut Pieces<'a>,
        area: Area,
        verdict: &Verdict,
    ) -> Result<Option<Batch<'a>>> {
        let mut fetches = Vec::new();
        while fetches.len() < BATCH
            && let Some((_, to)) = pieces.rest.peek()
        {
            let _current = self.raw_context().enter()?;
            let Some(lease) = self.stager.try_lease(area, to.len()) else { break };
            let Some((from, to)) = pieces.next() else { break };
            fetches.push(self.fetch(from, lease, to, verdict)?);
        }
        let Some(last) = fetches.last() else { return Ok(None) };
        let has_arrived = area == Area::Small && last.staged.ends_soon()?;
        let arrival = (!has_arrived).then(|| self.completion().quiet());
        Ok(Some(Batch { fetches, arrival }))
    }

    /// For when no pinned memory is free. A direct copy blocks until its stream is idle, so it is
    /// made on a stream of its own, from a snapshot that no other work can reach.
    async fn read_unstaged(
        &self,
        from: Region<'_>,
        to: &mut Bytes,
        verdict: &Verdict,
    ) -> Result<()> {
        let snapshot = self.scratch(to.len())?;
        self.copy_bytes(from, snapshot.region())?;
        self.submit(Work::Download(verdict), &[snapshot.region().copy_access(false)], |_| Ok(()))?;
        self.completion().quiet().await?;
        if verdict.is_bad() {
            return Ok(());
        }
        let idle = create_stream(self.raw_context(), 0)?;
        // SAFETY: both ranges are this long, the snapshot is complete, and the copy is waited for.
        self.raw_context().with(|api| unsafe {
            let bytes = to.len();
            let to = to.as_mut_ptr().cast();
            call!(api, cuMemcpyDtoHAsync_v2(to, snapshot.address(), bytes, idle.get()))?;
            // The caller's memory must not be freed under the copy, so a failed wait is tried again.
            let wait = || call!(api, cuStreamSynchronize(idle.get()));
            wait().or_else(|error| wait().and(Err(error)))
        })
    }

    /// Queues a copy of `from` to `lease`. The context must be current.
    fn fetch<'a>(
        &'a self,
        from: Region<'_>,
        lease: Lease,
        to: &'a mut Bytes,
        verdict: &Verdict,
    ) -> Result<Fetch<'a>> {
        assert!(from.bytes == to.len() && from.bytes <= lease.bytes());
        let staged = self.with_near(from, |from| {
            let api = &self.raw_context().api;
            // SAFETY: both ranges are this long, and `Staged` keeps the lease for the copy.
            let copy = |staged: *mut u8| unsafe {
                call!(
                    api,
                    cuMemcpyDtoHAsync_v2(staged.cast(), from.address, from.bytes, self.as_raw())
                )
            };
            self.submit_staged(Work::Download(verdict), from.copy_access(false), lease, copy)
        })?;
        Ok(Fetch { staged, to })
    }

    fn read_directly(&self, from: Region<'_>, to: &mut Bytes, verdict: &Verdict) -> Result<()> {
        let size = if self.is_near(from) { to.len() } else { RELAY_BYTES };
        for (index, to) in to.chunks_mut(size).enumerate() {
            self.with_near(from.part(index * size, to.len()), |from| {
                let to = to.as_mut_ptr().cast();
                // SAFETY: both ranges are this long, and `copy_directly` waits for the copy.
                self.copy_directly(from, Work::Download(verdict), |api, stream| unsafe {
                    call!(api, cuMemcpyDtoHAsync_v2(to, from.address, from.bytes, stream))
                })
            })?;
        }
        Ok(())
    }

    /// Gives `read` the region, or a copy of it that [is near](Self::is_near).
    fn with_near<T>(
        &self,
        from: Region<'_>,
        read: impl FnOnce(Region<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.is_near(from) {
            return read(from);
        }
        let near = self.scratch(from.bytes)?;
        self.copy_bytes(from, near.region())?;
        read(near.region())
    }
}

/// Lets other tasks run between the batches of a long download.
async fn yield_to_executor() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
