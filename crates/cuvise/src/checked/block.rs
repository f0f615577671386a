//! Filling in the parameter that the checks read. [`Plan`] gives its layout.

use std::mem::MaybeUninit;

use crate::memory::Span;
use crate::ptx::internal::check::{Plan, Reach, Region};

/// The longest block that is made with no allocation.
pub(crate) const USUAL_WORDS: usize = 256;

/// Writes the words between the record's and the table's. `reach_of` is given a pointer's number.
#[inline(always)]
pub(crate) fn write_bounds(
    plan: &Plan,
    shared_bytes: u32,
    reach_of: impl Fn(usize) -> Reach,
    block: &mut [MaybeUninit<u64>],
) {
    let shared = Span { address: 0, bytes: shared_bytes.into(), element: 1, is_mutable: true };
    block[Plan::DYNAMIC_SHARED].write(shared.bytes);
    let (words, _) = block[Plan::BOUNDS..].as_chunks_mut();
    for (bound, words) in plan.bounds.iter().zip(words) {
        let values = bound.words(
            #[inline(always)]
            |region| match region {
                Region::Pointer(number) => reach_of(number),
                Region::DynamicShared => shared.reach(),
            },
        );
        *words = values.map(MaybeUninit::new);
    }
}
