//! Copying buffers to host memory.

use std::collections::VecDeque;
use std::iter::{Enumerate, Peekable};
use std::mem::MaybeUninit;
use std::slice::ChunksMut;
use std::task::Poll;

use parking_lot::Mutex;

use super::Stream;
use super::copy::RELAY_BYTES;
use super::transfer::next;
use crate::enqueue::Enqueue;
use crate::enqueue::copy::same_length;
use crate::memory::Region;
use crate::memory::allocation::note_eager;
use crate::order::{Staged, create_stream};
use crate::staging::{Area, Lease};
use crate::{Completion, Error, ErrorKind, Pod, Result, View};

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
    fn finish(self) -> Result<()> {
        self.staged.read_into(self.to)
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

/// # Downloading
impl Stream {
    /// Waits for a buffer or view to be written, and returns its elements.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let numbers = stream.to_device(&[1u32, 2, 3])?;
    /// assert_eq!(stream.to_host(&numbers)?, [1, 2, 3]);
    /// assert_eq!(stream.to_host(numbers.slice(..1)?)?, [1]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Violation`] if a checked kernel that came before has failed, and no earlier wait has said
    /// so. A second call then gives the elements. [`Fault`] if an unchecked one has faulted.
    ///
    /// [`OutOfMemory`] if the host has no room, [`WrongContext`] for a buffer of another driver, and
    /// [`InvalidState`] on the stream of [`record`](crate::Context::record).
    ///
    /// [`Fault`]: crate::ErrorKind::Fault
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`OutOfMemory`]: crate::ErrorKind::OutOfMemory
    /// [`Violation`]: crate::ErrorKind::Violation
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn to_host<'a, T: Pod>(&self, from: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut elements = with_capacity(from.len())?;
        self.read_bytes(from.region, as_bytes(&mut elements.spare_capacity_mut()[..from.len()]))?;
        // SAFETY: `read_bytes` wrote every byte, and any bytes are a `Pod` value.
        unsafe { elements.set_len(from.len()) };
        Ok(elements)
    }

    /// Waits for a buffer or view to be written, and copies it into a slice of the same length.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut result = [0; 2];
    /// stream.download(&stream.filled(2, 7u8)?, &mut result)?;
    /// assert_eq!(result, [7, 7]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the lengths differ, and those of [`to_host`](Self::to_host).
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    pub fn download<'a, T: Pod>(&self, from: impl Into<View<'a, T>>, to: &mut [T]) -> Result<()> {
        let from = from.into();
        same_length(from.len(), to.len())?;
        // SAFETY: the layouts agree, and `read_bytes` stores only initialised bytes.
        let to = unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<T>]) };
        self.read_bytes(from.region, as_bytes(to))
    }

    /// Like [`to_host`](Self::to_host), without blocking the thread. It works under any executor
    /// and may be dropped at any point.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// # pollster::block_on(async {
    /// let numbers = stream.filled(2, 7u8)?;
    /// assert_eq!(stream.to_host_async(&numbers).await?, [7, 7]);
    /// # Ok::<(), cuvise::Error>(())
    /// # })?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`to_host`](Self::to_host).
    pub async fn to_host_async<'a, T: Pod>(&self, from: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut elements = with_capacity(from.len())?;
        let bytes = as_bytes(&mut elements.spare_capacity_mut()[..from.len()]);
        self.read_bytes_async(from.region, bytes).await?;
        // SAFETY: every byte was written, and any bytes are a `Pod` value.
        unsafe { elements.set_len(from.len()) };
        Ok(elements)
    }

    fn read_bytes(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        self.refuse_to_record("a download")?;
        note_eager(&[from.access(false)]);
        let bytes = to.len();
        if bytes == 0 {
            return Ok(());
        }
        if !self.stages(bytes) {
            return self.read_directly(from, to);
        }
        let area = Area::for_transfer(bytes);
        let size = self.piece_size(bytes);
        if bytes <= size {
            let _current = self.raw_context().enter()?;
            return match self.lease(area, bytes)? {
                Some(lease) => self.fetch(from, lease, to)?.finish(),
                None => self.read_directly(from, to),
            };
        }
        let pieces = Mutex::new(to.chunks_mut(size).enumerate());
        self.in_parallel(bytes, || {
            let mut in_flight = VecDeque::new();
            while let Some((index, to)) = next(&pieces) {
                let from = from.part(index * size, to.len());
                let is_full = in_flight.len() == IN_FLIGHT;
                let mut lease = if is_full { None } else { self.try_lease(area, to.len()) };
                if lease.is_none() {
                    in_flight.pop_front().map_or(Ok(()), Fetch::finish)?;
                    lease = self.lease(area, to.len())?;
                }
                match lease {
                    Some(lease) => in_flight.push_back(self.fetch(from, lease, to)?),
                    None => self.read_directly(from, to)?,
                }
            }
            in_flight.into_iter().try_for_each(Fetch::finish)
        })
    }

    async fn read_bytes_async(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        self.refuse_to_record("a download")?;
        note_eager(&[from.access(false)]);
        let area = Area::for_transfer(to.len());
        let size = self.piece_size(to.len());
        let mut pieces = Pieces { from, size, rest: to.chunks_mut(size).enumerate().peekable() };
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < IN_FLIGHT
                && let Some(batch) = self.start_batch(&mut pieces, area)?
            {
                in_flight.push_back(batch);
            }
            if let Some(Batch { fetches, arrival }) = in_flight.pop_front() {
                if let Some(arrival) = arrival {
                    arrival.await?;
                }
                fetches.into_iter().try_for_each(Fetch::finish)?;
            } else if let Some((from, to)) = pieces.next() {
                self.read_unstaged(from, to).await?;
            }
            if in_flight.is_empty() && pieces.rest.peek().is_none() {
                return Ok(());
            }
            yield_to_executor().await;
        }
    }

    /// Starts as many pieces as there is pinned memory for. `None` if that is none.
    fn start_batch<'a>(&'a self, pieces: &mut Pieces<'a>, area: Area) -> Result<Option<Batch<'a>>> {
        let mut fetches = Vec::new();
        while fetches.len() < BATCH
            && let Some((_, to)) = pieces.rest.peek()
        {
            let _current = self.raw_context().enter()?;
            let Some(lease) = self.try_lease(area, to.len()) else { break };
            let Some((from, to)) = pieces.next() else { break };
            fetches.push(self.fetch(from, lease, to)?);
        }
        let Some(last) = fetches.last() else { return Ok(None) };
        let has_arrived = area == Area::Small && last.staged.ends_soon()?;
        let arrival = (!has_arrived).then(|| self.into_future());
        Ok(Some(Batch { fetches, arrival }))
    }

    /// For when no pinned memory is free. A direct copy blocks until its stream is idle, so it is
    /// made on a stream of its own, from a snapshot that no other work can reach.
    async fn read_unstaged(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        let snapshot = self.scratch(to.len())?;
        self.copy_bytes(from, snapshot.region())?;
        self.await?;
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
    fn fetch<'a>(&'a self, from: Region<'_>, lease: Lease, to: &'a mut Bytes) -> Result<Fetch<'a>> {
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
            self.0.timeline.submit_staged(from.copy_access(false), self.admit(), lease, copy)
        })?;
        Ok(Fetch { staged, to })
    }

    fn read_directly(&self, from: Region<'_>, to: &mut Bytes) -> Result<()> {
        let size = if self.is_near(from) { to.len() } else { RELAY_BYTES };
        for (index, to) in to.chunks_mut(size).enumerate() {
            self.with_near(from.part(index * size, to.len()), |from| {
                let to = to.as_mut_ptr().cast();
                // SAFETY: both ranges are this long, and `copy_directly` waits for the copy.
                self.copy_directly(from, false, |api, stream| unsafe {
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

fn as_bytes<T>(elements: &mut [MaybeUninit<T>]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the bytes of possibly uninitialised elements are possibly uninitialised bytes.
    unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}

fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("the host has no room for {len} elements"),
            "download a part at a time",
        )
    })?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(elements.spare_capacity_mut());
    Ok(elements)
}

/// Faulting fresh memory in, 4 KiB at a time, would take longer than the download that fills it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let lead = start.align_offset(HUGE_PAGE);
    let bytes = size_of_val(memory).saturating_sub(lead) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the pages lie inside `memory`, and this advice changes none of their contents.
        unsafe { libc::madvise(start.add(lead).cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}
