//! Barriers and shuffles that the compiler copies into both arms of a branch.

use cuvise_device::prelude::*;

#[kernel]
pub fn copied_barrier(out: Output<u32>) {
    let seen = shared![u32; 1];
    let own = thread_index().x;
    let is_writer = own == 37;
    if is_writer {
        seen.set(0, 5);
    }
    barrier();
    if !is_writer {
        out.set(own, seen.get(0));
    }
}

#[kernel]
pub fn copied_shuffle(x: &[u32], out: Output<u32>) {
    let own = thread_index().x;
    let value = x.get(own).map(|it| it * 3);
    let next = warp::shuffle_xor(value.unwrap_or(1000), 1);
    if let Some(value) = value {
        out.set(own, value + next);
    }
}

#[kernel]
pub fn copied_vote(x: &[u32], out: Output<u32>) {
    let own = thread_index().x;
    let value = x.get(own).map(|it| it * 3);
    let lanes = warp::ballot(value.is_none());
    if let Some(value) = value {
        out.set(own, lanes ^ value);
    }
}

/// One thread panics, while the others wait for it.
#[kernel]
pub fn panic_before_barrier(x: &[u32], out: Output<u32>) {
    let own = thread_index().x;
    let sum = warp::reduce(x[own], u32::wrapping_add);
    barrier();
    out.set(own, sum);
}
