//! Copies and fills that stay among buffers.

use super::enqueue::copy::{between, copy};
use super::enqueue::fill;
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::memory::Work;
use crate::{Pod, Rectangle, Result, View, ViewMut};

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
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyDtoD", alias = "cuMemcpyPeer")]
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let Some([from, to]) = between(from.into(), to.into())? else { return Ok(()) };
        match &self.0 {
            Mode::Running(queue) => queue.copy_bytes(from, to),
            // A peer copy cannot be captured, and a graph does not block in a copy within the host.
            Mode::Recording(_) => copy(self, Work::Copy, from, to),
        }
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
    #[doc(alias = "cuMemcpy2DAsync")]
    pub fn copy_2d<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        let Some(rows) = shape.between(from.into(), to.into())? else { return Ok(()) };
        match &self.0 {
            Mode::Running(queue) => queue.copy_rows(&rows),
            Mode::Recording(_) => rows.submit(self),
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
    #[doc(alias = "cuMemsetD8Async")]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        fill::fill(self, to.into().0.region, bytemuck::bytes_of(&value))
    }
}
