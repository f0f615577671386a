//! The 32 lanes of a warp, and registers that hold a value in each.

use std::ops::{Index, IndexMut};

/// One value for each lane.
pub(crate) type Lanes = [u64; 32];

/// The number of a register in its function.
pub(crate) type Slot = usize;

/// The mask of a whole warp.
pub(crate) const ALL: u32 = u32::MAX;

/// A register to write, and the bits that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination {
    pub slot: Slot,
    pub bits: u64,
}

/// The lanes in a mask, lowest first.
#[inline(always)]
pub(crate) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lowest lane of a mask, or 0 if it is empty.
#[inline(always)]
pub(crate) fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize % 32
}

#[inline(always)]
pub(crate) fn has_lane(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

/// The mask of the first `count` lanes, of which there is at least one.
#[inline(always)]
pub(crate) fn first_lanes(count: usize) -> u32 {
    ALL >> (32 - count)
}

/// Those lanes of `mask` for which `test` holds.
#[inline(always)]
pub(crate) fn lanes_where(mask: u32, test: impl Fn(usize) -> bool) -> u32 {
    lanes(mask).fold(0, |found, lane| found | u32::from(test(lane)) << lane)
}

/// The lanes in which a predicate is true.
#[inline(always)]
pub(crate) fn ballot(predicate: &Lanes) -> u32 {
    let mut mask = 0;
    for (lane, value) in predicate.iter().enumerate() {
        mask |= (value & 1) << lane;
    }
    mask as u32
}

/// Runs `work` with the host's vector instructions, which code for any x86-64 may not assume. Only
/// what is inlined into `work` gets them.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// No vector of the host's then straddles two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Lanes);

/// The registers of one call of a function, in one warp.
#[derive(Default)]
pub(crate) struct Registers(Vec<Aligned>);

impl Registers {
    pub fn new(slots: usize) -> Self {
        Self(vec![Aligned([0; 32]); slots])
    }

    /// Writes the lanes of `mask`, and leaves the others as they are.
    #[inline(always)]
    pub fn write(&mut self, to: Destination, mask: u32, values: &Lanes) {
        let register = &mut self[to.slot];
        if mask == ALL {
            for (old, new) in register.iter_mut().zip(values) {
                *old = new & to.bits;
            }
        } else {
            for (lane, (old, new)) in register.iter_mut().zip(values).enumerate() {
                let chosen = (u64::from(mask) >> lane & 1).wrapping_neg();
                *old = new & to.bits & chosen | *old & !chosen;
            }
        }
    }
}

impl Index<Slot> for Registers {
    type Output = Lanes;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Lanes {
        &self.0[slot].0
    }
}

impl IndexMut<Slot> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut Lanes {
        &mut self.0[slot].0
    }
}
