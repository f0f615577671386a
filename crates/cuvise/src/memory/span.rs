//! A view's memory as the checks of a kernel see it.

use crate::contract::{Grant, Right};
use crate::ptx::internal::check::Extent;

/// Where a view starts, how long it is, and whether it may be written. The default stands for null.
// It is `pub` because the sealed traits of arguments mention it. Programs cannot name it.
#[derive(Clone, Copy, Default)]
#[allow(missing_debug_implementations)]
pub struct Span {
    pub(crate) address: u64,
    pub(crate) extent: Extent,
}

impl Span {
    pub(crate) fn end(self) -> u64 {
        self.address + self.extent.bytes()
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.address.max(other.address) < self.end().min(other.end())
    }

    /// The same for the simulator. `argument` counts from 1, and is 0 for a view that is no argument.
    pub(crate) fn grant(self, argument: u32) -> Grant {
        let right = if self.extent.is_mutable() { Right::Write } else { Right::Read };
        Grant { address: self.address, bytes: self.extent.bytes(), argument, right }
    }
}
