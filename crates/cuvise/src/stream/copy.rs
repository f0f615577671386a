//! Copies and fills that stay among buffers.
//!
//! Two kinds of copy are relayed through a scratch buffer on the stream's own GPU. The driver would
//! block in one from host memory to host memory, and refuse one between the host and a pool that
//! this GPU has no access to.

use super::Stream;
use crate::enqueue::copy::{RowCopy, Rows, between, copy};
use crate::enqueue::{Enqueue, fill};
use crate::memory::Region;
use crate::order::tracker::Means;
use crate::{Pod, Rectangle, Result, View, ViewMut};

/// How much is relayed at a time.
pub(super) const RELAY_BYTES: usize = 4 << 20;

/// # Copying and filling
impl Stream {
    /// Copies between buffers or views of the same length, of any kind and on any GPU. It returns
    /// at once. Inside [`record`](crate::Context::record), another GPU's buffers need
    /// [peer access](crate::Context::enable_peer_access).
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let from = stream.to_device(&[1u8, 2, 3])?;
    /// let mut to = stream.zeroed(2)?;
    /// stream.copy(from.slice(1..)?, &mut to)?;
    /// assert_eq!(stream.to_host(&to)?, [2, 3]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the lengths differ, or if the two sides overlap in part.
    /// [`WrongContext`] for a buffer of another driver.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyDtoD", alias = "cuMemcpyPeer")]
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        between(from.into(), to.into())?.map_or(Ok(()), |[from, to]| self.copy_bytes(from, to))
    }

    /// Copies a rectangle that starts at the first element of each side. Slice them to move it.
    /// For another GPU's buffers, it needs [peer access](crate::Context::enable_peer_access).
    ///
    /// [`Rectangle`] has an example.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the rectangle does not fit both sides, or if they overlap in part.
    /// [`WrongContext`] for a buffer that this GPU cannot reach.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemcpy2DAsync")]
    pub fn copy_2d<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        match shape.between(from.into(), to.into())? {
            None => Ok(()),
            Some(rows) if rows.from.region.is_pinned() && rows.to.region.is_pinned() => {
                self.relay_rows(&rows)
            }
            Some(rows) => rows.submit(self),
        }
    }

    /// Sets every element of a buffer or view to `value`.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let mut numbers = stream.to_device(&[1.0f32, 2.0])?;
    /// stream.fill(&mut numbers, 0.5)?;
    /// assert_eq!(stream.to_host(&numbers)?, [0.5, 0.5]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a buffer that this context's kernels cannot reach.
    ///
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuMemsetD8Async")]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        fill::fill(self, to.into().0.region, bytemuck::bytes_of(&value))
    }

    /// Whether an ordinary copy on this stream may touch the region.
    #[inline]
    fn reaches(&self, region: Region<'_>) -> bool {
        region.allocation.is_none_or(|it| it.is_open_to(&self.0.context, Means::Copy))
    }

    /// Whether host memory can be copied to or from the region with no relay.
    #[inline]
    pub(super) fn is_near(&self, region: Region<'_>) -> bool {
        self.reaches(region) && !region.is_pinned()
    }

    pub(super) fn copy_bytes(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        let (Some(source), Some(destination)) = (from.allocation, to.allocation) else {
            return Ok(());
        };
        if self.0.recorder.is_some() {
            // A peer copy cannot be captured, and a graph does not block in a copy within the host.
            return copy(self, from, to);
        }
        let reaches_both = self.reaches(from) && self.reaches(to);
        if source.is_host_visible() || destination.is_host_visible() {
            let is_within_host = from.is_pinned() && to.is_pinned();
            let is_direct = reaches_both && !is_within_host;
            return if is_direct { copy(self, from, to) } else { self.relay(from, to) };
        }
        if reaches_both && source.context == destination.context {
            return copy(self, from, to);
        }
        let api = &self.raw_context().api;
        let out_of = source.context.as_raw();
        let into = destination.context.as_raw();
        let accesses =
            [from.access_by(Means::PeerCopy, false), to.access_by(Means::PeerCopy, true)];
        // SAFETY: both ranges are this long, are tracked, and belong to the contexts given.
        self.submit(&accesses, |stream| unsafe {
            call!(
                api,
                cuMemcpyPeerAsync(to.address, into, from.address, out_of, from.bytes, stream)
            )
        })
    }

    fn relay(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        // This refuses another driver's buffer, which no detour reaches.
        let accesses =
            [from.access_by(Means::PeerCopy, false), to.access_by(Means::PeerCopy, true)];
        self.submit(&accesses, |_| Ok(()))?;
        let scratch = self.scratch(from.bytes.min(RELAY_BYTES))?;
        for offset in (0..from.bytes).step_by(RELAY_BYTES) {
            let bytes = RELAY_BYTES.min(from.bytes - offset);
            let halfway = scratch.region().part(0, bytes);
            self.copy_bytes(from.part(offset, bytes), halfway)?;
            self.copy_bytes(halfway, to.part(offset, bytes))?;
        }
        Ok(())
    }

    fn relay_rows(&self, rows: &RowCopy<'_>) -> Result<()> {
        let width = rows.width;
        let at_a_time = (RELAY_BYTES / width).clamp(1, rows.height);
        let scratch = self.scratch(at_a_time * width)?;
        let halfway = Rows { region: scratch.region(), pitch: width };
        for first in (0..rows.height).step_by(at_a_time) {
            let height = at_a_time.min(rows.height - first);
            RowCopy { from: rows.from.skip(first), to: halfway, width, height }.submit(self)?;
            RowCopy { from: halfway, to: rows.to.skip(first), width, height }.submit(self)?;
        }
        Ok(())
    }
}
