//! Copying host slices to buffers.

use parking_lot::Mutex;

use super::Queue;
use super::copy::RELAY_BYTES;
use super::transfer::next;
use crate::context::staging::{Area, Lease, SMALL};
use crate::memory::{Region, Work};
use crate::stream::enqueue::Enqueue;
use crate::{Buffer, Pod, Result};

impl Queue {
    #[inline(always)]
    pub fn to_device<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::new(&self.context, data.len(), |bytes| self.allocate(bytes))?;
        self.write_near(bytemuck::cast_slice(data), buffer.region()).map(|()| buffer)
    }

    /// `to` must be as long as `data`.
    pub fn upload(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        if self.is_near(to) { self.write_near(data, to) } else { self.write_far(data, to) }
    }

    /// Writes memory that [is near](Self::is_near).
    #[inline(always)]
    fn write_near(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        match data.len() {
            0 => Ok(()),
            1..=SMALL => self.write_small(data, to),
            _ => self.write_large(data, to),
        }
    }

    #[cold]
    fn write_far(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        for (index, piece) in data.chunks(RELAY_BYTES).enumerate() {
            let near = self.to_device(piece)?;
            self.copy_as(Work::Set, near.region(), to.part(index * RELAY_BYTES, piece.len()))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_small(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        let context = self.raw_context();
        let _current = context.enter()?;
        let accesses = [to.copy_access(true)];
        loop {
            let is_sent = self.operate(
                &accesses,
                #[inline(always)]
                |state| {
                    let Some(staged) = self.stager.stage(data, state) else { return Ok(false) };
                    let stream = self.as_raw();
                    // SAFETY: the staged bytes stay until this operation has finished, and `to` is
                    // as long as they are.
                    unsafe {
                        call!(
                            &context.api,
                            cuMemcpyHtoDAsync_v2(to.address, staged.cast(), data.len(), stream)
                        )
                    }?;
                    Work::Set.note(self.timeline.log(), state.operation(), &accesses);
                    Ok(true)
                },
            )?;
            if is_sent {
                return Ok(());
            }
            self.stager.extend_ring(data.len())?;
        }
    }

    #[inline(never)]
    fn write_large(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        if !self.stages(data.len()) {
            return self.write_directly(data, to);
        }
        let size = self.piece_size(data.len());
        let pieces = Mutex::new(data.chunks(size).enumerate());
        self.in_parallel(data.len(), || {
            while let Some((index, piece)) = next(&pieces) {
                let to = to.part(index * size, piece.len());
                match self.stager.lease(Area::Large, piece.len())? {
                    Some(lease) => self.send(piece, lease, to)?,
                    None => self.write_directly(piece, to)?,
                }
            }
            Ok(())
        })
    }

    /// Queues a copy of `piece` through `lease`. The context must be current.
    fn send(&self, piece: &[u8], lease: Lease, to: Region<'_>) -> Result<()> {
        assert!(piece.len() <= lease.bytes() && piece.len() == to.bytes);
        // SAFETY: the piece fits the lease, which nothing else uses.
        unsafe { lease.start().copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        let api = &self.raw_context().api;
        // SAFETY: both ranges are this long, and the timeline keeps the lease for the copy.
        let copy = |staged: *mut u8| unsafe {
            call!(api, cuMemcpyHtoDAsync_v2(to.address, staged.cast(), to.bytes, self.as_raw()))
        };
        self.submit_staged(Work::Set, to.copy_access(true), lease, copy).map(drop)
    }

    fn write_directly(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        // SAFETY: both ranges are this long, and `copy_directly` waits for the copy.
        self.copy_directly(to, Work::Set, |api, stream| unsafe {
            call!(api, cuMemcpyHtoDAsync_v2(to.address, data.as_ptr().cast(), data.len(), stream))
        })
    }
}
