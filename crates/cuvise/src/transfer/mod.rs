//! Moving data between host slices and buffers.
//!
//! The driver may touch ordinary host memory after an asynchronous copy has returned, so it never
//! gets a caller's slice: data passes through pinned memory of ours. Small uploads use the stream's
//! [`Ring`]. Everything else uses the context's [`Chunks`], several in flight at once.

mod chunks;
mod copy;
mod ring;

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use parking_lot::Mutex;

pub(crate) use self::chunks::Chunks;
use self::chunks::Lease;
pub use self::copy::Rectangle;
pub(crate) use self::copy::{copy, copy_2d, fill};
pub(crate) use self::ring::Ring;
use crate::memory::Region;
use crate::order::Sink;
use crate::{Buffer, Error, ErrorKind, Pod, Result, Stream, View, ViewMut};

/// A further thread pays for its start once it has this much to copy.
const BYTES_PER_THREAD: usize = 4 << 20;

impl Stream {
    /// A new buffer with a copy of `data`. The slice is free to change as soon as this returns.
    #[doc(alias = "cuMemcpyHtoD")]
    #[inline]
    pub fn to_device<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::new(data.len(), |bytes| self.allocate(bytes))?;
        self.write_bytes(bytemuck::cast_slice(data), buffer.region()).map(|()| buffer)
    }

    /// Copies `data` into a buffer or view of the same length. The slice is free to change as soon
    /// as this returns.
    pub fn upload<'a, T: Pod>(&self, data: &[T], to: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let to = to.into();
        same_length(data.len(), to.len())?;
        self.write_bytes(bytemuck::cast_slice(data), to.0.region)
    }

    /// Waits for a buffer or view to be written, and returns its elements.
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
    pub fn download<'a, T: Pod>(&self, from: impl Into<View<'a, T>>, to: &mut [T]) -> Result<()> {
        let from = from.into();
        same_length(from.len(), to.len())?;
        // SAFETY: the layouts agree, and `read_bytes` stores only initialised bytes.
        let to = unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<T>]) };
        self.read_bytes(from.region, as_bytes(to))
    }

    /// Like [`to_host`](Self::to_host), without blocking the thread. It works under any executor
    /// and may be dropped at any point.
    pub async fn to_host_async<'a, T: Pod>(&self, from: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut elements = with_capacity(from.len())?;
        let size = self.0.queue.settings.chunk_bytes;
        let bytes = as_bytes(&mut elements.spare_capacity_mut()[..from.len()]);
        for (index, piece) in bytes.chunks_mut(size).enumerate() {
            let mut lease = Lease::without_waiting(self, size)?;
            lease.fetch(from.region, index * size, piece.len())?;
            self.await?;
            lease.copy_to(piece)?;
        }
        // SAFETY: every byte was written, and any bytes are a `Pod` value.
        unsafe { elements.set_len(from.len()) };
        Ok(elements)
    }

    #[inline]
    pub(crate) fn write_bytes(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        match data.len() {
            0 => Ok(()),
            1..=ring::SEGMENT => self.write_small(data, to),
            _ => self.write_large(data, to),
        }
    }

    fn write_large(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        let settings = &self.0.queue.settings;
        if !settings.staging {
            // SAFETY: both ranges are this long, and `directly` waits for the copy.
            return self.directly(to, true, |api, raw| unsafe {
                call!(api, cuMemcpyHtoDAsync_v2(to.address, data.as_ptr().cast(), data.len(), raw))
            });
        }
        let size = self.piece_size(data.len());
        let pieces = Mutex::new(data.chunks(size).enumerate());
        self.in_parallel(data.len(), || {
            while let Some((index, piece)) = next(&pieces) {
                Lease::waiting(self, settings.chunk_bytes)?.send(piece, to, index * size)?;
            }
            Ok(())
        })
    }

    pub(crate) fn read_bytes(&self, from: Region<'_>, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (settings, bytes) = (&self.0.queue.settings, to.len());
        if !settings.staging && bytes > ring::SEGMENT {
            // SAFETY: both ranges are this long, and `directly` waits for the copy.
            return self.directly(from, false, |api, raw| unsafe {
                call!(api, cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from.address, bytes, raw))
            });
        }
        let size = self.piece_size(bytes);
        let pieces = Mutex::new(to.chunks_mut(size).enumerate());
        self.in_parallel(bytes, || {
            // The GPU fills the next chunk while this thread empties the last.
            let mut in_flight = VecDeque::<(Lease<'_>, &mut [MaybeUninit<u8>])>::new();
            while let Some((index, piece)) = next(&pieces) {
                // A thread that holds a chunk must not wait for another, or all of them could.
                let spare = if in_flight.len() == 1 {
                    Lease::if_free(self, settings.chunk_bytes)?
                } else {
                    None
                };
                let mut lease = match spare {
                    Some(lease) => lease,
                    None => match in_flight.pop_front() {
                        Some((mut lease, piece)) => lease.copy_to(piece).map(|()| lease)?,
                        None => Lease::waiting(self, settings.chunk_bytes)?,
                    },
                };
                lease.fetch(from, index * size, piece.len())?;
                in_flight.push_back((lease, piece));
            }
            in_flight.into_iter().try_for_each(|(mut lease, piece)| lease.copy_to(piece))
        })
    }

    /// Even a transfer that fits one chunk is cut up, so that the host and the GPU copy at once.
    fn piece_size(&self, bytes: usize) -> usize {
        (bytes / 4).next_multiple_of(4096).max(256 << 10).min(self.0.queue.settings.chunk_bytes)
    }

    /// Runs `work` on as many threads as `bytes` are worth, this one included.
    fn in_parallel(&self, bytes: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
        let threads = self.0.queue.settings.copy_threads.min(bytes / BYTES_PER_THREAD);
        if bytes == 0 {
            return Ok(());
        }
        let work = || Sink::context(self).enter().and_then(|_current| work());
        if threads <= 1 {
            return work();
        }
        crate::process::check()?;
        std::thread::scope(|scope| {
            // If a thread cannot start, the others do its share.
            let spawn = |_| {
                std::thread::Builder::new()
                    .name("cuvise-copy".into())
                    .spawn_scoped(scope, work)
                    .ok()
            };
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let join = |helper: std::thread::ScopedJoinHandle<'_, _>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().fold(work(), |result, helper| result.and(join(helper)))
        })
    }

    /// Queues a copy that uses the caller's own memory, and returns only once it is over.
    fn directly(
        &self,
        region: Region<'_>,
        write: bool,
        copy: impl FnOnce(&crate::api::Api, crate::sys::CUstream) -> Result<()>,
    ) -> Result<()> {
        // The driver may block in such a copy until the stream is idle, with our lock held.
        // Waiting first leaves it only the copy itself to block for.
        self.submit(&[region.copy_access(write)], |_| Ok(()))?;
        self.synchronize()?;
        self.submit(&[region.copy_access(write)], |raw| copy(&Sink::context(self).api, raw))?;
        // The driver's waits fail only when no more work will run. Asking twice costs nothing.
        self.synchronize().or_else(|error| self.synchronize().and(Err(error)))
    }
}

/// Takes an item without holding the lock while it is used.
fn next<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    items.lock().next()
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

#[inline]
pub(crate) fn same_length(from: usize, to: usize) -> Result<()> {
    if from == to {
        return Ok(());
    }
    Err(Error::argument(
        format!("cannot copy {from} elements to {to}"),
        "slice the longer side to the length of the other",
    ))
}
