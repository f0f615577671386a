//! Where a thread is in its launch.

/// A position or a size, in three dimensions.
///
/// ```
/// use cuvise_device::prelude::*;
///
/// #[kernel]
/// pub fn transpose(from: &[f32], side: usize, to: Output<f32>) {
///     let Dim3 { x, y, .. } = global_index();
///     if x < side && y < side {
///         to.set(x * side + y, from[y * side + x]);
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim3 {
    /// The one that varies fastest. A linear launch has no other.
    pub x: usize,
    /// The second.
    pub y: usize,
    /// The third.
    pub z: usize,
}

macro_rules! special {
    ($name:literal) => {
        Dim3 {
            x: safe_ptx!("mov.u32 #0, %" $name ".x;" () -> u32) as usize,
            y: safe_ptx!("mov.u32 #0, %" $name ".y;" () -> u32) as usize,
            z: safe_ptx!("mov.u32 #0, %" $name ".z;" () -> u32) as usize,
        }
    };
}

/// The thread's position in its block.
#[doc(alias = "threadIdx")]
#[inline(always)]
pub fn thread_index() -> Dim3 {
    special!("tid")
}

/// The block's position in the grid.
#[doc(alias = "blockIdx")]
#[inline(always)]
pub fn block_index() -> Dim3 {
    special!("ctaid")
}

/// How many threads a block has.
#[doc(alias = "blockDim")]
#[inline(always)]
pub fn block_size() -> Dim3 {
    special!("ntid")
}

/// How many blocks the grid has.
#[doc(alias = "gridDim")]
#[inline(always)]
pub fn grid_size() -> Dim3 {
    special!("nctaid")
}

/// The thread's position in the whole launch. Blocks are whole, so it can lie past the end of the data.
#[inline(always)]
pub fn global_index() -> Dim3 {
    let block = block_index();
    let size = block_size();
    let thread = thread_index();
    Dim3 {
        x: block.x * size.x + thread.x,
        y: block.y * size.y + thread.y,
        z: block.z * size.z + thread.z,
    }
}

/// How many threads the launch has.
#[inline(always)]
pub fn global_size() -> Dim3 {
    let blocks = grid_size();
    let size = block_size();
    Dim3 { x: blocks.x * size.x, y: blocks.y * size.y, z: blocks.z * size.z }
}

/// This thread's share of `0..len`. The threads along `x` take each index once, however many they are.
#[inline(always)]
pub fn grid_stride(len: usize) -> impl Iterator<Item = usize> {
    // As a product of two 32-bit numbers, ptxas would work it out again in each round.
    stride(global_index().x, grid_size().x * hidden(block_size().x), len)
}

/// The same among the threads of one block, as for filling shared memory.
#[inline(always)]
pub fn block_stride(len: usize) -> impl Iterator<Item = usize> {
    stride(thread_index().x, block_size().x, len)
}

/// `step_by` would divide to count the steps, which the proof of a launch cannot follow.
#[inline(always)]
fn stride(mut next: usize, step: usize, len: usize) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = next;
        (index < len).then(|| {
            // If LLVM sees this sum, it moves a pointer along too, and the loop gets longer.
            next = safe_ptx!("add.s64 #0, #1, #2;" (index: usize, step: usize) -> usize);
            index
        })
    })
}

/// The same number, of which LLVM knows nothing. It costs no instruction.
#[inline(always)]
fn hidden(number: usize) -> usize {
    safe_ptx!("mov.b64 #0, #1;" (number: usize) -> usize)
}
