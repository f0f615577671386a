//! A view's memory as the checks of a kernel see it.

use std::ops::Range;

use crate::ptx::internal::check::Reach;

/// Where a view starts, how long it is, and whether it may be written. The default stands for null.
// It is `pub` because the sealed traits of arguments mention it. Programs cannot name it.
#[derive(Clone, Copy, Default)]
#[allow(missing_debug_implementations)]
pub struct Span {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    /// The size of its elements, or 0 for an address that came with no view.
    pub(crate) element: u32,
    pub(crate) is_mutable: bool,
}

impl Span {
    /// An address that came with no view.
    pub(crate) fn raw(address: u64) -> Self {
        Self { address, ..Self::default() }
    }

    pub(crate) fn is_view(self) -> bool {
        self.element != 0
    }

    pub(crate) fn range(self) -> Range<u64> {
        self.address..self.address + self.bytes
    }

    /// Whether `address` is inside it, or just past its end.
    pub(crate) fn touches(self, address: u64) -> bool {
        self.is_view() && (self.address..=self.range().end).contains(&address)
    }

    /// What a pointer to its start may be used for.
    #[inline(always)]
    pub(crate) fn reach(self) -> Reach {
        let end = self.bytes as i64;
        let writable = 0..end * i64::from(self.is_mutable);
        Reach { address: self.address, readable: 0..end, writable }
    }
}
