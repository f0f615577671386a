//! Copying host slices to buffers.

use parking_lot::Mutex;

use super::Stream;
use super::copy::RELAY_BYTES;
use super::transfer::next;
use crate::enqueue::Enqueue;
use crate::enqueue::copy::same_length;
use crate::memory::Region;
use crate::memory::allocation::note_eager;
use crate::staging::{Area, Lease, SMALL};
use crate::{Buffer, Pod, Result, ViewMut};

/// # Uploading
impl Stream {
    /// A new buffer with a copy of `data`. The slice is free to change as soon as this returns.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let numbers = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    /// assert_eq!(numbers.len(), 3);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`zeroed`](Self::zeroed).
    #[doc(alias = "cuMemcpyHtoD")]
    #[inline]
    pub fn to_device<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::new(&self.0.context, data.len(), |bytes| self.allocate(bytes))?;
        self.write_near(bytemuck::cast_slice(data), buffer.region()).map(|()| buffer)
    }

    /// Copies `data` into a buffer or view of the same length. The slice is free to change as soon
    /// as this returns.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut input = stream.zeroed::<u8>(2)?;
    /// stream.upload(&[4, 5], &mut input)?;
    /// assert_eq!(stream.to_host(&input)?, [4, 5]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the lengths differ, and [`WrongContext`] for a buffer of another
    /// driver.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    pub fn upload<'a, T: Pod>(&self, data: &[T], to: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let to = to.into();
        same_length(data.len(), to.len())?;
        let data = bytemuck::cast_slice(data);
        if self.is_near(to.0.region) {
            self.write_near(data, to.0.region)
        } else {
            self.write_far(data, to.0.region)
        }
    }

    /// Writes memory that [is near](Self::is_near).
    #[inline(always)]
    fn write_near(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        if let Some(recorder) = &self.0.recorder {
            return recorder.upload(data, to);
        }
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
            self.copy_bytes(near.region(), to.part(index * RELAY_BYTES, piece.len()))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_small(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        let context = self.raw_context();
        let _current = context.enter()?;
        loop {
            let is_sent = self.operate(
                &[to.copy_access(true)],
                #[inline(always)]
                |state| {
                    let Some(staged) = state.stage(data) else { return Ok(false) };
                    let stream = self.as_raw();
                    // SAFETY: the staged bytes stay until this operation has finished, and `to` is
                    // as long as they are.
                    let sent = unsafe {
                        call!(
                            &context.api,
                            cuMemcpyHtoDAsync_v2(to.address, staged.cast(), data.len(), stream)
                        )
                    };
                    sent.map(|()| true)
                },
            )?;
            if is_sent {
                return Ok(());
            }
            self.0.timeline.extend_ring(
                &self.0.staging,
                &self.0.context.0.timelines,
                data.len(),
            )?;
        }
    }

    #[inline(never)]
    fn write_large(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        // Other threads may queue every piece.
        note_eager(&[to.copy_access(true)]);
        if !self.stages(data.len()) {
            return self.write_directly(data, to);
        }
        let size = self.piece_size(data.len());
        let pieces = Mutex::new(data.chunks(size).enumerate());
        self.in_parallel(data.len(), || {
            while let Some((index, piece)) = next(&pieces) {
                let to = to.part(index * size, piece.len());
                match self.lease(Area::Large, piece.len())? {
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
        self.0.timeline.submit_staged(to.copy_access(true), self.admit(), lease, copy).map(drop)
    }

    fn write_directly(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        // SAFETY: both ranges are this long, and `copy_directly` waits for the copy.
        self.copy_directly(to, true, |api, stream| unsafe {
            call!(api, cuMemcpyHtoDAsync_v2(to.address, data.as_ptr().cast(), data.len(), stream))
        })
    }
}
