//! Copies and fills that stay among buffers. Streams and graph captures share them.

use super::same_length;
use std::sync::Arc;

use crate::memory::Region;
use crate::order::Sink;
use crate::sys::{CUDA_MEMCPY2D, CUmemorytype};
use crate::{Error, Pod, Result, Stream, View, ViewMut};

/// The shape of a two-dimensional copy, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Rectangle {
    width: usize,
    height: usize,
    source_pitch: usize,
    destination_pitch: usize,
}

impl Rectangle {
    /// `height` rows of `width` elements, with no gaps between rows on either side.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, source_pitch: width, destination_pitch: width }
    }

    /// The distance from one row to the next in the source.
    pub fn source_pitch(self, source_pitch: usize) -> Self {
        Self { source_pitch, ..self }
    }

    /// The distance from one row to the next in the destination.
    pub fn destination_pitch(self, destination_pitch: usize) -> Self {
        Self { destination_pitch, ..self }
    }

    fn check(&self, side: &str, pitch: usize, len: usize) -> Result<()> {
        let Self { width, height, .. } = *self;
        let end = (height - 1).checked_mul(pitch).and_then(|last_row| last_row.checked_add(width));
        if pitch >= width && end.is_some_and(|end| end <= len) {
            return Ok(());
        }
        let cause = format!(
            "{height} rows of {width}, {pitch} apart, do not fit the {len} elements of the {side}"
        );
        Err(Error::argument(
            cause,
            "use a pitch of at least the width, and keep the rows inside the buffer",
        ))
    }
}

impl Stream {
    /// Copies between buffers or views of the same length, of any kind and on any GPU. It returns
    /// at once.
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyDtoD", alias = "cuMemcpyPeer")]
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (from, to) = (from.into(), to.into());
        let (source, destination) = (from.region, to.0.region);
        let on_gpu = |side: Region<'a>| side.allocation.filter(|it| !it.is_host_visible);
        let (Some(out_of), Some(into)) = (on_gpu(source), on_gpu(destination)) else {
            return copy(self, from, to);
        };
        if Arc::ptr_eq(&out_of.context, &into.context) || from.is_empty() {
            return copy(self, from, to);
        }
        // Without peer access, only this call moves pool memory between GPUs.
        same_length(from.len(), to.len())?;
        let (api, out_of, into) =
            (&Sink::context(self).api, out_of.context.raw.get(), into.context.raw.get());
        // SAFETY: both ranges are this long, are tracked, and belong to the contexts given.
        self.submit(&[source.copy_access(false), destination.copy_access(true)], |raw| unsafe {
            let (to, from) = (destination.address, source.address);
            call!(api, cuMemcpyPeerAsync(to, into, from, out_of, source.bytes, raw))
        })
    }

    /// Copies a rectangle that starts at the first element of each side. Slice them to move it.
    /// Between GPUs, it needs [peer access](crate::Context::enable_peer_access).
    #[doc(alias = "cuMemcpy2DAsync")]
    pub fn copy_2d<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        copy_2d(self, from.into(), to.into(), shape)
    }

    /// Sets every element of a buffer or view to `value`.
    #[doc(alias = "cuMemsetD8Async")]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        fill(self, to.into(), value)
    }
}

pub(crate) fn copy<T>(sink: &impl Sink, from: View<'_, T>, to: ViewMut<'_, T>) -> Result<()> {
    same_length(from.len(), to.len())?;
    let (from, to) = (from.region, to.0.region);
    if from.bytes == 0 {
        return Ok(());
    }
    // SAFETY: both ranges are this long and are tracked, and borrowing keeps them apart. The
    // driver tells host from device, and one device from another, by the address.
    sink.submit(&[from.copy_access(false), to.copy_access(true)], |raw| unsafe {
        call!(&sink.context().api, cuMemcpyAsync(to.address, from.address, from.bytes, raw))
    })
}

pub(crate) fn copy_2d<T>(
    sink: &impl Sink,
    from: View<'_, T>,
    to: ViewMut<'_, T>,
    shape: Rectangle,
) -> Result<()> {
    if shape.width == 0 || shape.height == 0 || size_of::<T>() == 0 {
        return Ok(());
    }
    shape.check("source", shape.source_pitch, from.len())?;
    shape.check("destination", shape.destination_pitch, to.len())?;
    // With one row the pitch is unused, and may be too large to give in bytes.
    let pitch = |pitch| if shape.height == 1 { shape.width } else { pitch } * size_of::<T>();
    let description = CUDA_MEMCPY2D {
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcDevice: from.address(),
        srcPitch: pitch(shape.source_pitch),
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstDevice: to.address(),
        dstPitch: pitch(shape.destination_pitch),
        WidthInBytes: shape.width * size_of::<T>(),
        Height: shape.height,
        ..Default::default()
    };
    // SAFETY: every row was checked to lie inside its view.
    sink.submit(&[from.region.copy_access(false), to.0.region.copy_access(true)], |raw| unsafe {
        call!(&sink.context().api, cuMemcpy2DAsync_v2(&description, raw))
    })
}

pub(crate) fn fill<T: Pod>(sink: &impl Sink, to: ViewMut<'_, T>, value: T) -> Result<()> {
    let (start, total, pattern) = (to.address(), to.0.region.bytes, bytemuck::bytes_of(&value));
    if total == 0 {
        return Ok(());
    }
    let api = &sink.context().api;
    // The driver repeats 1, 2 or 4 bytes, at an address aligned to them.
    let fits =
        |unit: &usize| pattern.len().is_multiple_of(*unit) && start.is_multiple_of(*unit as u64);
    let units = [1, 2, 4].into_iter().filter(fits);
    let period =
        units.clone().find(|&unit| pattern.chunks(unit).all(|part| part == &pattern[..unit]));

    // SAFETY: each call stays within the `total` bytes of the view, at an address aligned to its unit.
    sink.submit(&[to.access()], |raw| unsafe {
        let repeat = |address, part: &[u8], count| match *part {
            [a, b, c, d] => {
                call!(api, cuMemsetD32Async(address, u32::from_le_bytes([a, b, c, d]), count, raw))
            }
            [a, b] => call!(api, cuMemsetD16Async(address, u16::from_le_bytes([a, b]), count, raw)),
            _ => call!(api, cuMemsetD8Async(address, part[0], count, raw)),
        };
        if let Some(unit) = period {
            return repeat(start, &pattern[..unit], total / unit);
        }
        // Any other value is written once, and then doubled.
        let unit = units.max().unwrap_or(1);
        for (index, part) in pattern.chunks(unit).enumerate() {
            repeat(start + (index * unit) as u64, part, 1)?;
        }
        let mut done = pattern.len();
        while done < total {
            let more = done.min(total - done);
            call!(api, cuMemcpyAsync(start + done as u64, start, more, raw))?;
            done += more;
        }
        Ok(())
    })
}
