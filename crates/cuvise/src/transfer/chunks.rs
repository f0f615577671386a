//! A context's bounded stock of pinned chunks.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::handle::Owned;
use crate::memory::{Region, pin};
use crate::order::Sink;
use crate::sys::{CUevent, CUevent_flags};
use crate::{Result, Stream, event};

const MAX_CHUNKS: usize = 16;

#[derive(Default)]
pub(crate) struct Chunks {
    stock: Mutex<Stock>,
    returned: Condvar,
}

#[derive(Default)]
struct Stock {
    /// Chunks that no thread holds, though the GPU may still be using them. Oldest first.
    idle: VecDeque<Chunk>,
    /// How many are idle or leased, not counting those beyond the bound.
    count: usize,
}

struct Chunk {
    memory: Owned<*mut c_void>,
    bytes: usize,
    /// Follows the last copy, if `is_busy`.
    event: Owned<CUevent>,
    is_busy: bool,
}

impl Chunk {
    fn settle(&mut self) -> Result<()> {
        if self.is_busy {
            event::synchronize(&self.event)?;
            self.is_busy = false;
        }
        Ok(())
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if self.settle().or_else(|_| self.settle()).is_err() {
            self.memory.disown();
        }
    }
}

/// The use of one chunk on one stream.
pub(super) struct Lease<'a> {
    stream: &'a Stream,
    /// `None` before it is allocated, and after it had to be given up.
    chunk: Option<Chunk>,
    bytes: usize,
    /// Whether it counts toward the bound, and so goes back into stock.
    is_stock: bool,
}

impl<'a> Lease<'a> {
    /// A chunk, after waiting for another thread to return one if need be.
    pub fn waiting(stream: &'a Stream, bytes: usize) -> Result<Self> {
        let chunks = &stream.0.queue.context.chunks;
        loop {
            if let Some(lease) = Self::if_free(stream, bytes)? {
                return Ok(lease);
            }
            let mut stock = chunks.stock.lock();
            if stock.idle.is_empty() && stock.count >= MAX_CHUNKS {
                chunks.returned.wait(&mut stock);
            }
        }
    }

    /// A chunk that no other thread holds.
    pub fn if_free(stream: &'a Stream, bytes: usize) -> Result<Option<Self>> {
        crate::process::check()?;
        let mut stock = stream.0.queue.context.chunks.stock.lock();
        // Pinning is slow, so a chunk that the GPU has finished with is better than a new one.
        let is_ready =
            |chunk: &Chunk| !chunk.is_busy || event::is_done(&chunk.event).unwrap_or(true);
        let chunk = if stock.count < MAX_CHUNKS && !stock.idle.front().is_some_and(is_ready) {
            stock.count += 1;
            None
        } else if stock.idle.is_empty() {
            return Ok(None);
        } else {
            stock.idle.pop_front()
        };
        Ok(Some(Self { stream, chunk, bytes, is_stock: true }))
    }

    /// A chunk for a future, which may never be polled again and so must not keep threads waiting
    /// for stock. It is taken out of the count while it is away.
    pub fn without_waiting(stream: &'a Stream, bytes: usize) -> Result<Self> {
        crate::process::check()?;
        let chunks = &stream.0.queue.context.chunks;
        let mut stock = chunks.stock.lock();
        let ready = stock
            .idle
            .iter()
            .position(|chunk| !chunk.is_busy || event::is_done(&chunk.event).unwrap_or(false));
        let chunk = ready.and_then(|index| stock.idle.remove(index));
        stock.count -= usize::from(chunk.is_some());
        chunks.returned.notify_one();
        Ok(Self { stream, chunk, bytes, is_stock: false })
    }

    /// The chunk's memory, once the GPU has finished with it.
    fn settled(&mut self) -> Result<*mut c_void> {
        let chunk = match self.chunk.take().filter(|chunk| chunk.bytes == self.bytes) {
            Some(chunk) => chunk,
            None => {
                let context = Sink::context(self.stream);
                let event = event::create(context, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?;
                Chunk {
                    memory: pin(context, self.bytes)?,
                    bytes: self.bytes,
                    event,
                    is_busy: false,
                }
            }
        };
        let chunk = self.chunk.insert(chunk);
        chunk.settle().map(|()| chunk.memory.get())
    }

    /// Notes that a copy was just queued. If that fails, the stream keeps the chunk instead.
    fn in_use(&mut self) -> Result<()> {
        let Some(chunk) = &mut self.chunk else { return Ok(()) };
        let recorded = self.stream.record_raw(&chunk.event);
        chunk.is_busy = recorded.is_ok();
        recorded.inspect_err(|_| {
            let last = self.stream.0.state.lock().last;
            self.stream.0.keep_until(last, &(Arc::new(self.chunk.take()) as _));
        })
    }

    /// Queues a copy of `piece`, which fits the chunk, to `offset` in `to`.
    pub fn send(mut self, piece: &[u8], to: Region<'_>, offset: usize) -> Result<()> {
        assert!(piece.len() <= self.bytes && offset + piece.len() <= to.bytes);
        let (memory, api) = (self.settled()?, &Sink::context(self.stream).api);
        // SAFETY: the piece fits both the chunk and the region, and `in_use` guards the chunk
        // until the copy has finished.
        unsafe {
            memory.cast::<u8>().copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            let address = to.address + offset as u64;
            self.stream.submit(&[to.copy_access(true)], |raw| {
                call!(api, cuMemcpyHtoDAsync_v2(address, memory, piece.len(), raw))
            })?;
        }
        self.in_use()
    }

    /// Queues a copy of `bytes` at `offset` in `from` to the chunk.
    pub fn fetch(&mut self, from: Region<'_>, offset: usize, bytes: usize) -> Result<()> {
        assert!(bytes <= self.bytes && offset + bytes <= from.bytes);
        let (memory, api) = (self.settled()?, &Sink::context(self.stream).api);
        let address = from.address + offset as u64;
        // SAFETY: as in `send`.
        self.stream.submit(&[from.copy_access(false)], |raw| unsafe {
            call!(api, cuMemcpyDtoHAsync_v2(memory, address, bytes, raw))
        })?;
        self.in_use()
    }

    /// Waits for the last `fetch`, and copies what it brought into `piece`.
    pub fn copy_to(&mut self, piece: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert!(piece.len() <= self.bytes);
        let memory = self.settled()?;
        // SAFETY: the GPU has finished with the chunk, which is at least this long.
        unsafe { piece.as_mut_ptr().copy_from_nonoverlapping(memory.cast(), piece.len()) };
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if crate::process::is_forked() {
            return std::mem::forget(self.chunk.take());
        }
        let chunks = &self.stream.0.queue.context.chunks;
        let mut stock = chunks.stock.lock();
        stock.count -= usize::from(self.is_stock);
        let surplus = match self.chunk.take() {
            Some(chunk) if stock.count < MAX_CHUNKS => {
                stock.count += 1;
                if chunk.is_busy {
                    stock.idle.push_back(chunk)
                } else {
                    stock.idle.push_front(chunk)
                }
                None
            }
            surplus => surplus,
        };
        drop(stock);
        chunks.returned.notify_one();
        if let Some(chunk) = surplus.filter(|chunk| chunk.is_busy) {
            let lane = Arc::clone(&self.stream.0);
            crate::process::clean_up(move || {
                let last = lane.state.lock().last;
                lane.keep_until(last, &(Arc::new(chunk) as _));
            });
        }
    }
}
