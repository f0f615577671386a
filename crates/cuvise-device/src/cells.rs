//! A slice that many threads read and write.

use core::cell::Cell;
use core::fmt;
use core::ops::{Bound, RangeBounds};

use crate::Pod;

/// A slice that many threads can read and write: an [`Output`](crate::Output), or
/// [shared memory](crate::shared).
///
/// Elements are copied in and out, as with a `Cell`. An index out of bounds panics. Two threads that use one
/// element need a [`barrier`](crate::barrier) between them, or the atomic methods.
///
/// ```
/// use cuvise_device::Cells;
///
/// fn swap_ends(cells: &Cells<u32>) {
///     let last = cells.len() - 1;
///     let first = cells.get(0);
///     cells.set(0, cells.get(last));
///     cells.set(last, first);
/// }
///
/// let mut numbers = [1, 2, 3, 4];
/// swap_ends(Cells::from_mut(&mut numbers).slice(1..));
/// assert_eq!(numbers, [1, 4, 3, 2]);
/// ```
#[repr(transparent)]
pub struct Cells<T>([Cell<T>]);

impl<T: Pod> Cells<T> {
    /// The cells of an ordinary slice, to call a function of a kernel's on the CPU.
    #[inline(always)]
    pub fn from_mut(slice: &mut [T]) -> &Self {
        Self::new(Cell::from_mut(slice).as_slice_of_cells())
    }

    #[inline(always)]
    fn new(cells: &[Cell<T>]) -> &Self {
        // SAFETY: `Self` is transparent.
        unsafe { &*(core::ptr::from_ref(cells) as *const Self) }
    }

    /// # Safety
    ///
    /// `start` must be aligned, and valid for `len` elements for as long as `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_raw<'a>(start: *mut T, len: usize) -> &'a Self {
        // SAFETY: the caller's promise, and a `Cell` has the layout of its value.
        Self::new(unsafe { core::slice::from_raw_parts(start.cast(), len) })
    }

    /// How many elements it has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads an element.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        self.0[index].get()
    }

    /// Writes an element.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        self.0[index].set(value);
    }

    /// A part of it, such as one row.
    #[inline(always)]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> &Self {
        let range: (Bound<_>, Bound<_>) =
            (range.start_bound().cloned(), range.end_bound().cloned());
        Self::new(&self.0[range])
    }

    /// Reads each element in turn.
    #[inline(always)]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator {
        self.0.iter().map(Cell::get)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn address_of(&self, index: usize) -> *mut T {
        self.0[index].as_ptr()
    }

    #[inline(always)]
    pub(crate) fn start(&self) -> *mut T {
        self.0.as_ptr().cast_mut().cast()
    }
}

impl<T> fmt::Debug for Cells<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cells").field("len", &self.0.len()).finish_non_exhaustive()
    }
}
