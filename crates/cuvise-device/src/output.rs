//! A buffer that a kernel writes.

use core::ops::Deref;

use crate::{Cells, Pod, global_index, global_size, grid_stride};

/// A kernel's parameter for a buffer that it writes, and may read.
///
/// All threads have the same one, so it is no `&mut [T]`. It has the methods of [`Cells`], for any element. Or
/// a thread can borrow a part that is its own, by its position in the launch. A launch that has too few
/// threads leaves the rest as it was, unless the kernel uses [`own_each`](Self::own_each). One that has a
/// dimension too many panics, as two threads would own the same part.
///
/// ```
/// use cuvise_device::prelude::*;
///
/// #[kernel]
/// pub fn sort_rows(mut matrix: Output<u32>, width: usize) {
///     if let Some((_, row)) = matrix.own_row(width) {
///         row.sort_unstable();
///     }
/// }
/// # fn main() {}
/// ```
#[derive(Debug)]
pub struct Output<'a, T>(pub(crate) &'a Cells<T>);

impl<T: Pod> Output<'_, T> {
    /// The element at this thread's position along `x`, and that index. `None` past the end.
    #[inline(always)]
    #[track_caller]
    pub fn own(&mut self) -> Option<(usize, &mut T)> {
        expect_linear();
        let index = global_index().x;
        // SAFETY: `self` stays borrowed.
        (index < self.len()).then(|| (index, unsafe { &mut *self.lend(index) }))
    }

    /// Each element of this thread's [share](grid_stride), and its index.
    #[inline(always)]
    #[track_caller]
    pub fn own_each(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        expect_linear();
        // SAFETY: `self` stays borrowed, and no index comes twice.
        grid_stride(self.len()).map(|index| (index, unsafe { &mut *self.lend(index) }))
    }

    /// The row of `width` elements at this thread's position along `x`, and the row's number. `None` past the
    /// last whole row.
    #[inline(always)]
    #[track_caller]
    pub fn own_row(&mut self, width: usize) -> Option<(usize, &mut [T])> {
        expect_linear();
        let row = global_index().x;
        let (start, is_over) = row.overflowing_mul(width);
        let is_inside = !is_over & (start < self.len()) & (width <= self.len().wrapping_sub(start));
        // SAFETY: the row is inside, and `self` stays borrowed.
        is_inside
            .then(|| (row, unsafe { core::slice::from_raw_parts_mut(self.lend(start), width) }))
    }

    /// In an image with rows of `width` elements, this thread's `[x, y]` and the element there. `None` outside
    /// the image. It panics if the launch is one thread high, as a linear one is, and the image is higher.
    #[inline(always)]
    #[track_caller]
    pub fn own_2d(&mut self, width: usize) -> Option<([usize; 2], &mut T)> {
        assert!(global_size().z == 1, "`own_2d` needs a launch whose size along z is 1");
        assert!(
            (global_size().y > 1) | (self.len() <= width),
            "`own_2d` needs a launch along y too, such as `Launch::new((blocks_x, blocks_y), (16, 16))`"
        );
        let at = global_index();
        let (start, is_over) = at.y.overflowing_mul(width);
        let is_inside = !is_over & (start < self.len()) & (at.x < width);
        let index = start.wrapping_add(at.x);
        // SAFETY: the element is inside, and `self` stays borrowed.
        (is_inside & (index < self.len()))
            .then(|| ([at.x, at.y], unsafe { &mut *self.lend(index) }))
    }

    /// The address of an element that must be inside.
    ///
    /// Its callers have one condition, with no `&&`. With that and the hint here, the compiler branches on the
    /// condition, and not on whether an address is null. The proof of a launch can follow only the first.
    #[inline(always)]
    unsafe fn lend(&self, index: usize) -> *mut T {
        // SAFETY: the caller's promise.
        let element = unsafe { self.start().add(index) };
        // SAFETY: no slice is at the address 0.
        unsafe { core::hint::assert_unchecked(!element.is_null()) };
        element
    }
}

/// Threads that differ only in `y` or `z` would be lent the same element.
#[inline(always)]
#[track_caller]
fn expect_linear() {
    let size = global_size();
    assert!(size.y * size.z == 1, "this needs a launch whose size along y and z is 1");
}

impl<T> Deref for Output<'_, T> {
    type Target = Cells<T>;

    #[inline(always)]
    fn deref(&self) -> &Cells<T> {
        self.0
    }
}
