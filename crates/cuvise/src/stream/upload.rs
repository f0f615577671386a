//! Copying host slices to buffers.

use super::enqueue::copy::same_length;
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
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
        match &self.0 {
            Mode::Running(queue) => queue.to_device(data),
            Mode::Recording(_) => self.record_upload(data),
        }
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
    pub fn upload<'a, T: Pod>(&self, data: &[T], to: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let to = to.into();
        same_length(data.len(), to.len())?;
        let data = bytemuck::cast_slice(data);
        match &self.0 {
            Mode::Running(queue) => queue.upload(data, to.0.region),
            Mode::Recording(recorder) => recorder.upload(data, to.0.region),
        }
    }

    /// Apart from the rest, to keep an ordinary upload short.
    #[inline(never)]
    fn record_upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(data.len())?;
        self.upload(data, &mut buffer).map(|()| buffer)
    }
}
