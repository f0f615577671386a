//! Checking tensor maps. The instructions that use them are not implemented, so a map holds only
//! the tensor's address and one bit.

use super::prelude::*;

/// On Blackwell this bit of the second word says that a tensor is large. Like some real drivers,
/// this one wrongly sets it for a small tensor that is not dense, and the caller must clear it.
const LARGE_TENSOR_BIT: u64 = 1 << 21;
const LARGE_TENSOR_BYTES: u64 = 128 << 10;

/// What both kinds of map have in common.
struct Tensor {
    ty: CUtensorMapDataType,
    rank: u32,
    address: *mut c_void,
    extents: *const u64,
    strides: *const u64,
    steps: *const u32,
    swizzle: CUtensorMapSwizzle,
}

/// Checks a tensor whose pieces are `row` elements wide, and writes its map.
unsafe fn encode(call: &mut Call<'_>, out: *mut CUtensorMap, tensor: Tensor, row: u32) -> Status {
    const SIZES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
    let Tensor { ty, rank, address, extents, strides, steps, swizzle } = tensor;
    call.current().and(ensure(call.config.gpu.number() >= 90, NOT_SUPPORTED))?;
    let size = *SIZES.get(ty.0 as usize).ok_or(INVALID_VALUE)?;
    let row = row * size;
    let is_valid = (0..rank as usize).all(|axis| {
        let stride = if axis == 0 { 0 } else { *strides.add(axis - 1) };
        (1..=1 << 32).contains(&*extents.add(axis))
            && (1..=8).contains(&*steps.add(axis))
            && stride % 16 == 0
            && stride < 1 << 40
    });
    let fits_swizzle = swizzle.0 == 0 || row <= 16 << swizzle.0.min(3);
    ensure(
        is_valid
            && fits_swizzle
            && row.is_multiple_of(16)
            && address.addr().is_multiple_of(16)
            && out.addr().is_multiple_of(64),
        INVALID_VALUE,
    )?;
    let mut is_dense = true;
    let mut span = u64::from(size) * *extents;
    for axis in 1..rank as usize {
        let stride = *strides.add(axis - 1);
        is_dense &= stride == span;
        span = span.saturating_add(stride.saturating_mul(*extents.add(axis) - 1));
    }
    let is_blackwell = (100..130).contains(&call.config.gpu.number());
    let mut words = [0_u64; 16];
    words[0] = address.id();
    if is_blackwell && (span >= LARGE_TENSOR_BYTES || !is_dense) {
        words[1] = LARGE_TENSOR_BIT;
    }
    put(out.cast(), words)
}

entry_points! {
    fn cuTensorMapEncodeTiled(call, out: *mut CUtensorMap, ty: CUtensorMapDataType, rank: u32, address: *mut c_void, extents: *const u64, strides: *const u64, tile: *const u32, steps: *const u32, _interleave: CUtensorMapInterleave, swizzle: CUtensorMapSwizzle, _promotion: CUtensorMapL2promotion, _fill: CUtensorMapFloatOOBfill) via 0 {
        ensure((1..=5).contains(&rank) && (0..rank as usize).all(|axis| (1..=256).contains(&*tile.add(axis))), INVALID_VALUE)?;
        encode(call, out, Tensor { ty, rank, address, extents, strides, steps, swizzle }, *tile)
    }

    fn cuTensorMapEncodeIm2col(call, out: *mut CUtensorMap, ty: CUtensorMapDataType, rank: u32, address: *mut c_void, extents: *const u64, strides: *const u64, _lower: *const c_int, _upper: *const c_int, channels: u32, pixels: u32, steps: *const u32, _interleave: CUtensorMapInterleave, swizzle: CUtensorMapSwizzle, _promotion: CUtensorMapL2promotion, _fill: CUtensorMapFloatOOBfill) via 0 {
        ensure((3..=5).contains(&rank) && (1..=256).contains(&channels) && (1..=1024).contains(&pixels), INVALID_VALUE)?;
        encode(call, out, Tensor { ty, rank, address, extents, strides, steps, swizzle }, channels)
    }
}
