//! Kernels as users write them. `crates/xtask/kernels/twins.cu` has the same saxpy, reduction and product in C++.

use cuvise_device::prelude::*;

/// The threads of a block of `reduce` and of `scan`.
pub const BLOCK: usize = 256;

/// The side of a block of `matmul`.
pub const TILE: usize = 16;

/// Computes `y = a * x + y`.
#[kernel]
pub fn saxpy(
    /// The factor, *a*.
    a: f32,
    x: &[f32],
    y: Output<f32>,
) {
    for i in grid_stride(y.len()) {
        y.set(i, a.mul_add(x[i], y.get(i)));
    }
}

/// Adds all of `x` to `total[0]`.
#[kernel]
pub fn reduce(x: &[f32], total: Output<f32>) {
    let of_warps = shared![f32; BLOCK / warp::SIZE];
    let thread = thread_index().x;
    let own = grid_stride(x.len()).fold(0.0, |sum, i| sum + x[i]);
    let of_warp = warp::reduce(own, |a, b| a + b);
    if thread.is_multiple_of(warp::SIZE) {
        of_warps.set(thread / warp::SIZE, of_warp);
    }
    barrier();
    if thread == 0 {
        total.fetch_add(0, of_warps.iter().sum());
    }
}

/// The running sums within each block, and each block's total.
#[kernel]
pub fn scan(x: &[u32], sums: Output<u32>, totals: Output<u32>) {
    let i = global_index().x;
    let sum = scan_block(x.get(i).copied().unwrap_or(0), u32::wrapping_add);
    if i < x.len() {
        sums.set(i, sum);
    }
    if thread_index().x == BLOCK - 1 {
        totals.set(block_index().x, sum);
    }
}

fn scan_block<T: bytemuck::Pod>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let of_warps = shared![T; BLOCK / warp::SIZE];
    let warp = thread_index().x / warp::SIZE;
    for distance in (0..5).map(|step| 1 << step) {
        let below = warp::shuffle_up(value, distance);
        if warp::lane() >= distance {
            value = combine(below, value);
        }
    }
    if warp::lane() == warp::SIZE - 1 {
        of_warps.set(warp, value);
    }
    barrier();
    (0..warp).rfold(value, |value, before| combine(of_warps.get(before), value))
}

/// Completes a scan, given the running sums of the blocks' totals.
#[kernel]
pub fn add_totals(totals: &[u32], mut sums: Output<u32>) {
    if let (Some((_, sum)), Some(before)) = (sums.own(), block_index().x.checked_sub(1)) {
        *sum = sum.wrapping_add(totals[before]);
    }
}

/// Counts each value of a byte.
#[kernel]
pub fn histogram(bytes: &[u8], counts: Output<u32>) {
    let own = shared![u32; 256];
    block_stride(own.len()).for_each(|bin| own.set(bin, 0));
    barrier();
    for i in grid_stride(bytes.len()) {
        own.fetch_add(bytes[i].into(), 1);
    }
    barrier();
    for bin in block_stride(own.len()) {
        counts.fetch_add(bin, own.get(bin));
    }
}

/// The product of `a`, which is `m` by `k`, and `b`, which is `k` by `n`.
#[kernel]
pub fn matmul(a: &[f32], b: &[f32], c: Output<f32>, m: usize, n: usize, k: usize) {
    let of_a = shared![f32; TILE * TILE];
    let of_b = shared![f32; TILE * TILE];
    let Dim3 { x, y, .. } = thread_index();
    let row = block_index().y * TILE + y;
    let column = block_index().x * TILE + x;
    let mut sum = 0.0;
    let mut start = 0;
    while start < k {
        let is_in_a = row < m && start + x < k;
        let is_in_b = start + y < k && column < n;
        of_a.set(y * TILE + x, if is_in_a { a[row * k + start + x] } else { 0.0 });
        of_b.set(y * TILE + x, if is_in_b { b[(start + y) * n + column] } else { 0.0 });
        barrier();
        for i in 0..TILE {
            sum = of_a.get(y * TILE + i).mul_add(of_b.get(i * TILE + x), sum);
        }
        barrier();
        start += TILE;
    }
    if row < m && column < n {
        c.set(row * n + column, sum);
    }
}

/// `y[i] = x[indices[i]]`
#[kernel]
pub fn gather(x: &[f32], indices: &[u64], mut y: Output<f32>) {
    for (i, y) in y.own_each() {
        *y = x[indices[i] as usize];
    }
}
