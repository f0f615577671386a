//! What the 32 threads of a warp do together. Each of them is a *lane*.
//!
//! All but [`lane`] wait until every lane has called the same function, or has returned from the kernel. A
//! shuffle from a lane that has returned, or that the block lacks, gives no particular value.
//!
//! ```
//! use cuvise_device::prelude::*;
//!
//! #[kernel]
//! pub fn sum(x: &[f32], total: Output<f32>) {
//!     let own = grid_stride(x.len()).map(|i| x[i]).sum::<f32>();
//!     let of_warp = warp::reduce(own, |a, b| a + b);
//!     if warp::lane() == 0 {
//!         total.fetch_add(0, of_warp);
//!     }
//! }
//! # fn main() {}
//! ```

// The compiler may copy any of these into both arms of a branch. Each names the whole warp, so the lanes
// meet whichever copy they have come to. Nothing here asks which lanes happen to run together.

use crate::Pod;

/// How many lanes a warp has.
pub const SIZE: usize = 32;

/// This thread's number in its warp.
#[inline(always)]
pub fn lane() -> usize {
    safe_ptx!("mov.u32 #0, %laneid;" () -> u32) as usize
}

macro_rules! shuffles {
    ($($(#[$meta:meta])* $name:ident($operand:ident): $mode:literal $last:literal;)*) => {$(
        $(#[$meta])*
        #[inline(always)]
        pub fn $name<T: Pod>(value: T, $operand: usize) -> T {
            let $operand = $operand as u32;
            by_words(value, |word| {
                safe_ptx!("shfl.sync." $mode ".b32 #0, #1, #2, " $last ", -1;"
                    (word: u32, $operand: u32) -> u32)
            })
        }
    )*};
}

shuffles! {
    /// The `value` of `lane`, which is taken modulo 32.
    #[doc(alias = "__shfl_sync")]
    shuffle(lane): "idx" "31";
    /// The `value` of the lane that is `distance` below this one, or its own if there is none. The distance is
    /// taken modulo 32.
    #[doc(alias = "__shfl_up_sync")]
    shuffle_up(distance): "up" "0";
    /// The same for the lane that is `distance` above.
    #[doc(alias = "__shfl_down_sync")]
    shuffle_down(distance): "down" "31";
    /// The `value` of the lane whose number differs from this one's in `bits`.
    #[doc(alias = "__shfl_xor_sync")]
    shuffle_xor(bits): "bfly" "31";
}

#[inline(always)]
fn by_words<T: Pod>(mut value: T, exchange: impl Fn(u32) -> u32) -> T {
    let (words, rest) = bytemuck::bytes_of_mut(&mut value).as_chunks_mut::<4>();
    for word in words {
        *word = exchange(u32::from_le_bytes(*word)).to_le_bytes();
    }
    if !rest.is_empty() {
        let mut word = [0; 4];
        word[..rest.len()].copy_from_slice(rest);
        rest.copy_from_slice(&exchange(u32::from_le_bytes(word)).to_le_bytes()[..rest.len()]);
    }
    value
}

/// Gives each lane the `value`s of all 32, put together by `combine`. That must be associative and
/// commutative, and all 32 lanes must be there.
#[inline(always)]
pub fn reduce<T: Pod>(value: T, combine: impl Fn(T, T) -> T) -> T {
    (0..SIZE.ilog2()).fold(value, |value, bit| combine(value, shuffle_xor(value, 1 << bit)))
}

/// One bit for each lane, which is set if `holds` is true there.
#[doc(alias = "__ballot_sync")]
#[inline(always)]
pub fn ballot(holds: bool) -> u32 {
    let holds = holds.into();
    safe_ptx!(
        "{ .reg .pred p; setp.ne.u32 p, #1, 0; vote.sync.ballot.b32 #0, p, -1; }" (holds: u32) -> u32
    )
}

/// Whether `holds` is true in any lane.
#[doc(alias = "__any_sync")]
#[inline(always)]
pub fn any(holds: bool) -> bool {
    ballot(holds) != 0
}

/// Whether `holds` is true in each lane that is there.
#[doc(alias = "__all_sync")]
#[inline(always)]
pub fn all(holds: bool) -> bool {
    !any(!holds)
}

/// A [`barrier`](crate::barrier) for the warp alone.
#[doc(alias = "__syncwarp")]
#[inline(always)]
pub fn barrier() {
    safe_ptx!("bar.warp.sync -1;"());
}
