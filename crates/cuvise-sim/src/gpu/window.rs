//! Where each state space lies.
//!
//! Shared, local and parameter addresses are small offsets. Each of those spaces also has a window in
//! the generic address space, far from any allocation.

use cuvise_ptx::internal::syntax::Space;

/// The size of a window.
pub(crate) const WINDOW: u64 = 1 << 32;
const SHARED: u64 = 0x7e00 << 48;
const LOCAL: u64 = SHARED + WINDOW;
const PARAM: u64 = LOCAL + WINDOW;
/// A function's address is this plus its number.
pub(crate) const FUNCTIONS: u64 = PARAM + WINDOW;

/// Where each space starts, so that null is in none.
pub(crate) const FIRST_SHARED: u64 = 1024;
pub(crate) const FIRST_LOCAL: u64 = 256;
/// A kernel's parameters lie here. Those of other functions are in local memory.
pub(crate) const FIRST_PARAM: u64 = 1 << 30;

/// A shared address has its block's rank plus one in these bits, or 0 for the thread's own block.
const RANK: u64 = 0xff << RANK_SHIFT;
const RANK_SHIFT: u32 = 24;

/// What to add to an address in `space` to make it generic.
#[inline]
pub(crate) fn window(space: Space) -> u64 {
    match space {
        Space::Shared => SHARED,
        Space::Local => LOCAL,
        Space::Param => PARAM,
        _ => 0,
    }
}

/// The space that a generic address is in.
#[inline]
pub(crate) fn space_of(address: u64) -> Space {
    match address & !(WINDOW - 1) {
        SHARED => Space::Shared,
        LOCAL => Space::Local,
        PARAM => Space::Param,
        _ => Space::Global,
    }
}

/// The rank of the block that a shared address names, if it names one.
#[inline]
pub(crate) fn rank_of(address: u64) -> Option<u64> {
    ((address & RANK) >> RANK_SHIFT).checked_sub(1)
}

/// The same shared address in the block of rank `rank`.
#[inline]
pub(crate) fn in_rank(address: u64, rank: u64) -> u64 {
    address & !RANK | rank.wrapping_add(1) << RANK_SHIFT & RANK
}

/// The place in its block's shared memory that an address names.
#[inline]
pub(crate) fn shared_offset(address: u64) -> u64 {
    address % (1 << RANK_SHIFT)
}
