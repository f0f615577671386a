//! What the threads of one block share: memory, and a barrier.
//!
//! The compiler may copy a barrier into both arms of a branch. So it is `barrier.sync`, at which threads meet
//! whichever copy each has come to, and never `bar.sync`.

use crate::{Cells, Pod};

/// Gives `&Cells<T>` for an array in shared memory, of which each block has its own.
///
/// Each place in the source that has this macro is one array, as with a `static`. It starts with no
/// particular values, and the simulator reports a use of an element that nothing has written. A kernel can have
/// 48 KiB of such arrays, and more through [`dynamic_shared`].
///
/// ```
/// use cuvise_device::prelude::*;
///
/// /// Reverses each run of 256 elements. It needs blocks of 256 threads.
/// #[kernel]
/// pub fn reverse(data: Output<f32>) {
///     let tile = shared![f32; 256];
///     let i = global_index().x;
///     tile.set(thread_index().x, data.get(i));
///     barrier();
///     data.set(i, tile.get(255 - thread_index().x));
/// }
/// # fn main() {}
/// ```
#[doc(alias = "__shared__")]
#[macro_export]
macro_rules! shared {
    [$element:ty; $len:expr] => {
        $crate::internal::shared::<$element, { $len }>({
            static LINE: u32 = ::core::line!();
            &LINE
        })
    };
}

/// The shared memory that `Launch::shared_memory` has asked for, as whole elements.
///
/// Each call gives the same memory. To hold two arrays, take a [`slice`](Cells::slice) for each.
#[inline(always)]
pub fn dynamic_shared<T: Pod>() -> &'static Cells<T> {
    const {
        assert!(size_of::<T>() > 0, "an element of dynamic shared memory must have a size");
        assert!(align_of::<T>() <= 16, "dynamic shared memory is aligned to 16 bytes");
    }
    let start = safe_ptx!("cvta.shared.u64 #0, $dynamic_shared;" () -> *mut u8);
    let bytes = safe_ptx!("mov.u32 #0, %dynamic_smem_size;" () -> u32);
    // SAFETY: the launch has that much, for as long as the block runs.
    unsafe { Cells::from_raw(start.cast(), bytes as usize / size_of::<T>()) }
}

/// Waits until each thread of the block has called this, or has returned from the kernel. Each then sees what
/// the others wrote before it.
#[doc(alias = "__syncthreads")]
#[inline(always)]
pub fn barrier() {
    safe_ptx!("barrier.sync 0;"());
}

/// A [`barrier`] that gives the number of threads for which `holds` is true. All threads must wait at one of
/// this kind.
#[doc(alias = "__syncthreads_count")]
#[inline(always)]
pub fn barrier_count(holds: bool) -> usize {
    let holds = holds.into();
    let count = safe_ptx!(
        "{ .reg .pred p; setp.ne.u32 p, #1, 0; barrier.red.popc.u32 #0, 0, p; }" (holds: u32) -> u32
    );
    count as usize
}
