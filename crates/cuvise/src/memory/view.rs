//! Borrowed ranges of a buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use super::allocation::{Access, Allocation, Place};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::order::tracker::Means;
use crate::ranges::Span;
use crate::{Error, Pod, Result};

/// Bytes of an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    pub allocation: Option<&'a Arc<Allocation>>,
    pub address: u64,
    pub bytes: usize,
    /// Whether it is ordered as a use of the whole allocation.
    pub is_whole: bool,
    /// Whether it may be written although other views of it exist.
    pub is_alias: bool,
}

impl<'a> Region<'a> {
    pub fn of(allocation: &'a Arc<Allocation>) -> Self {
        let Allocation { address, bytes, .. } = **allocation;
        Self { allocation: Some(allocation), address, bytes, is_whole: true, is_alias: false }
    }

    /// Its addresses.
    #[inline(always)]
    pub fn range(self) -> Range<u64> {
        self.address..self.address + self.bytes as u64
    }

    #[inline(always)]
    pub fn access(self, write: bool) -> Option<Access<'a>> {
        let Self { allocation, is_whole, .. } = self;
        let range = self.range();
        Some(Access { resource: allocation?, range, is_whole, write, means: Means::Kernel })
    }

    #[inline(always)]
    pub fn access_by(self, means: Means, write: bool) -> Option<Access<'a>> {
        self.access(write).map(|access| Access { means, ..access })
    }

    #[inline(always)]
    pub fn copy_access(self, write: bool) -> Option<Access<'a>> {
        self.access_by(Means::Copy, write)
    }

    /// What a checked kernel may reach, given this as a view of `T`s.
    #[inline(always)]
    pub fn span<T>(self, is_mutable: bool) -> Span {
        let element = u32::try_from(size_of::<T>()).unwrap_or(1).max(1);
        Span { address: self.address, bytes: self.bytes as u64, element, is_mutable }
    }

    /// Some of its bytes. A part of a whole buffer is ordered as the whole is, which costs less.
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset + bytes <= self.bytes);
        let is_whole = self.is_whole && bytes == self.bytes;
        Self { address: self.address + offset as u64, bytes, is_whole, ..self }
    }

    pub fn is_pinned(self) -> bool {
        self.allocation.is_some_and(|allocation| allocation.place == Place::Pinned)
    }
}

/// A range of a [`Buffer`](crate::Buffer) that can be read, like `&[T]`.
///
/// Wherever a view is asked for, `&buffer` stands for all of a buffer. A checked kernel that is given
/// a view cannot reach the rest of its buffer.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let matrix = stream.to_device(&[1u8, 2, 3, 4, 5, 6])?;
/// let second_row = matrix.slice(3..)?;
/// assert_eq!(stream.to_host(second_row.slice(..2)?)?, [4, 5]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct View<'a, T> {
    pub(crate) region: Region<'a>,
    len: usize,
    marker: PhantomData<&'a [T]>,
}

/// A range of a [`Buffer`](crate::Buffer) that can be written, like `&mut [T]`.
///
/// Wherever one is asked for, `&mut buffer` stands for all of a buffer. Pass `&mut view` to use a
/// view again afterwards.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let mut numbers = stream.zeroed::<u8>(4)?;
/// let mut tail = numbers.slice_mut(1..)?;
/// stream.fill(&mut tail, 1)?;
/// stream.fill(tail.slice_mut(2..)?, 2)?;
/// assert_eq!(stream.to_host(&numbers)?, [0, 1, 1, 2]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct ViewMut<'a, T>(pub(crate) View<'a, T>, pub(super) PhantomData<&'a mut [T]>);

impl<'a, T> View<'a, T> {
    #[inline]
    pub(crate) fn new(region: Region<'a>, len: usize) -> Self {
        Self { region, len, marker: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU's address of the first element.
    pub fn address(&self) -> u64 {
        self.region.address
    }

    /// A range of this view.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the range is not within the view.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            let cause = format!("the range {start}..{end} is not within {} elements", self.len);
            return Err(Error::argument(cause, "keep the range inside the buffer"));
        }
        let len = (end - start) as usize;
        let bytes = len * size_of::<T>();
        let region = Region {
            allocation: self.region.allocation.filter(|_| bytes > 0),
            address: self.region.address + start as u64 * size_of::<T>() as u64,
            bytes,
            is_whole: self.region.is_whole && len == self.len,
            is_alias: self.region.is_alias,
        };
        Ok(Self::new(region, len))
    }

    /// The same bytes as elements of another type.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let numbers = stream.to_device(&[1.0f32])?;
    /// assert_eq!(stream.to_host(numbers.view().cast::<u32>()?)?, [1.0f32.to_bits()]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the bytes are not a whole number of `U`, or are not aligned for it.
    pub fn cast<U: Pod>(self) -> Result<View<'a, U>> {
        let Region { address, bytes, .. } = self.region;
        let size = size_of::<U>();
        let alignment = align_of::<U>();
        if bytes.checked_rem(size) != Some(0) || !address.is_multiple_of(alignment as u64) {
            let cause = format!(
                "{bytes} bytes at {address:#x} cannot be viewed as `{}`",
                std::any::type_name::<U>()
            );
            return Err(Error::argument(
                cause,
                format!("use a multiple of {size} bytes, aligned to {alignment}"),
            ));
        }
        Ok(View::new(self.region, bytes / size))
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The GPU's address of the first element.
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// A shared view of the same elements.
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// A range of this view, for as long as it is borrowed.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the range is not within the view.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        ViewMut::from(self).into_slice(range)
    }

    /// Narrows this view to a range.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the range is not within the view.
    pub fn into_slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self(self.0.slice(range)?, PhantomData))
    }

    /// Splits into `..middle` and `middle..`. Work on one does not wait for work on the other.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if `middle` is past its end.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.slice(..middle)?, PhantomData), self.into_slice(middle..)?))
    }

    /// The same bytes as elements of another type.
    ///
    /// # Errors
    ///
    /// Those of [`View::cast`].
    pub fn cast<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        Ok(ViewMut(self.0.cast()?, PhantomData))
    }

    #[inline]
    pub(crate) fn access(&self) -> Option<Access<'a>> {
        self.0.region.access(true)
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> From<&Self> for View<'a, T> {
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<'a, T> From<&'a ViewMut<'_, T>> for View<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        view.0
    }
}

impl<'a, T> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        Self(view.0, PhantomData)
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("address", &format_args!("{:#x}", self.address()))
            .field("len", &self.len)
            .finish()
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ViewMut").field(&self.0).finish()
    }
}
