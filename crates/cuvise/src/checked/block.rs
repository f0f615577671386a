//! Filling in the parameter that the checks read. [`Plan`] gives its layout.

use std::mem::MaybeUninit;

use super::CheckedCore;
use crate::args::sealed::Views;
use crate::ptx::internal::check::{Plan, mailbox};

/// The longest block of a launch that takes the fast path.
pub(crate) const USUAL_WORDS: usize = 256;

/// Where a launch reports to.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    /// A mailbox, under a number that no other launch has there.
    Mailbox { address: u64, number: u64 },
    /// The cell at this address says, when the launch runs.
    Cell(u64),
}

impl Destination {
    /// The block's words [`Plan::CELL`] and [`Plan::NUMBER`].
    #[inline(always)]
    pub fn words(self) -> [u64; 2] {
        match self {
            Self::Mailbox { address, number } => [mailbox::slot(address, number), number],
            Self::Cell(address) => [address, 0],
        }
    }
}

impl CheckedCore {
    /// Writes all the words before the table's, but for the destination.
    ///
    /// # Safety
    ///
    /// `block` must have room for the plan's words. `views` must be of arguments that the kernel
    /// has, and leave out none that has a limit.
    #[inline(always)]
    pub unsafe fn write_block(
        &self,
        views: &(impl Views + ?Sized),
        shared_bytes: u32,
        block: *mut MaybeUninit<u64>,
    ) {
        // SAFETY: the caller's promise. Views are visited in order.
        unsafe {
            block.add(Plan::TAG).write(MaybeUninit::new(self.tag.into()));
            block.add(Plan::DYNAMIC_SHARED).write(MaybeUninit::new(shared_bytes.into()));
            views.visit(
                #[inline(always)]
                |index, span| self.limits.write_argument(index, span, block),
            );
            self.limits.write_shared(shared_bytes, block);
        }
    }
}
