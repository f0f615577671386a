//! A stream's pinned ring, through which small uploads pass without waiting for the GPU.

use std::ffi::c_void;

use crate::handle::Owned;
use crate::memory::{Region, pin};
use crate::order::Sink;
use crate::{Result, Stream};

/// The ring is reclaimed a segment at a time, at the cost of one event each.
pub(super) const SEGMENT: usize = 128 << 10;
const SEGMENTS: usize = 4;

#[derive(Default)]
pub(crate) struct Ring {
    memory: Option<Owned<*mut c_void>>,
    /// The free part of the segment in use.
    free: std::ops::Range<usize>,
    /// For each segment, the last operation that reads it.
    readers: [u64; SEGMENTS],
}

impl Stream {
    #[inline(never)]
    pub(super) fn write_small(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        let context = Sink::context(self);
        let _current = context.enter()?;
        loop {
            let is_sent = self.0.submit(&[to.copy_access(true)], |state| {
                let ring = &mut state.local.ring;
                let start = ring.free.start;
                let Some(memory) =
                    ring.memory.as_ref().filter(|_| data.len() <= ring.free.end - start)
                else {
                    return Ok(false);
                };
                ring.free.start += data.len().next_multiple_of(64);
                ring.readers[start / SEGMENT % SEGMENTS] = state.last;
                // SAFETY: this part of the ring is free, and stays untouched until the operation
                // just noted as its reader has finished. `to` is as long as `data`.
                unsafe {
                    let slot = memory.get().byte_add(start);
                    slot.cast::<u8>().copy_from_nonoverlapping(data.as_ptr(), data.len());
                    call!(
                        &context.api,
                        cuMemcpyHtoDAsync_v2(to.address, slot, data.len(), self.as_raw())
                    )
                    .map(|()| true)
                }
            })?;
            if is_sent {
                return Ok(());
            }
            self.open_segment(data.len())?;
        }
    }

    /// Works toward having `bytes` free: allocates the ring, moves to its next segment, or waits
    /// for that segment.
    #[cold]
    fn open_segment(&self, bytes: usize) -> Result<()> {
        let mut state = self.0.state.lock();
        let ring = &mut state.local.ring;
        if ring.memory.is_none() {
            // Pinning can wait for the GPU, so not under the lock.
            drop(state);
            let memory = pin(Sink::context(self), SEGMENT * SEGMENTS)?;
            let mut state = self.0.state.lock();
            if state.local.ring.memory.is_none() {
                state.local.ring =
                    Ring { memory: Some(memory), free: 0..SEGMENT, readers: [0; SEGMENTS] };
            }
            return Ok(());
        }
        if bytes <= ring.free.len() {
            return Ok(());
        }
        let next = ring.free.end / SEGMENT % SEGMENTS;
        let (leaving, blocking) =
            (ring.readers[(next + SEGMENTS - 1) % SEGMENTS], ring.readers[next]);
        if self.0.is_done(blocking) {
            ring.free = next * SEGMENT..(next + 1) * SEGMENT;
            return self.0.mark(&mut state, leaving).map(drop);
        }
        drop(state);
        self.0.wait_for(blocking)
    }
}
