//! Checking and encoding tensor maps.

use super::prelude::*;
use crate::gpu::tensor::{Field, MAP_BYTES, TensorMap};

/// On Blackwell this bit of the second word says that a tensor is large. Like some real drivers,
/// this one wrongly sets it for a small tensor that is not dense, and the caller must clear it.
const LARGE_TENSOR_BIT: u64 = 1 << 21;
const LARGE_TENSOR_BYTES: u64 = 128 << 10;

/// For each `CUtensorMapDataType`, the number that `tensormap.replace` has for it.
const ELEMENT_TYPES: [u64; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

/// What both kinds of map have in common.
struct Tensor<'a> {
    ty: CUtensorMapDataType,
    address: *mut c_void,
    extents: &'a [u64],
    strides: &'a [u64],
    steps: &'a [u32],
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    fill: CUtensorMapFloatOOBfill,
}

impl Tensor<'_> {
    /// Checks a tensor whose boxes are `width` elements wide.
    fn encode(&self, call: &mut Call<'_>, width: u32) -> Status<TensorMap> {
        call.current()?;
        ensure(call.config.gpu.number() >= 90, NOT_SUPPORTED)?;
        let mut map = TensorMap([0; MAP_BYTES]);
        map.set(Field::ElementType, *ELEMENT_TYPES.get(self.ty.0 as usize).ok_or(INVALID_VALUE)?);
        let size = map.element().ok_or(INVALID_VALUE)?.bytes() as u64;
        let row = u64::from(width) * size;
        let is_valid = self.extents.iter().all(|extent| (1..=1 << 32).contains(extent))
            && self.steps.iter().all(|step| (1..=8).contains(step))
            && self.strides.iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40)
            && (self.swizzle.0 == 0 || row <= 16 << self.swizzle.0.min(3))
            && row.is_multiple_of(16)
            && self.address.addr().is_multiple_of(16);
        ensure(is_valid, INVALID_VALUE)?;

        map.set(Field::Address, self.address.id());
        map.set(Field::LastAxis, self.strides.len() as u64);
        map.set(Field::Interleave, self.interleave.0.into());
        map.set(Field::Swizzle, self.swizzle.0.into());
        map.set(Field::FillsWithNan, self.fill.0.into());
        map.set(Field::BoxExtent(0), width.into());
        for (axis, (&extent, &step)) in self.extents.iter().zip(self.steps).enumerate() {
            map.set(Field::Extent(axis), extent);
            map.set(Field::Step(axis), step.into());
        }
        let mut is_dense = true;
        let mut span = size * self.extents[0];
        for (axis, &stride) in self.strides.iter().enumerate() {
            map.set(Field::Stride(axis), stride);
            is_dense &= stride == span;
            span = span.saturating_add(stride.saturating_mul(self.extents[axis + 1] - 1));
        }
        let is_blackwell = (100..130).contains(&call.config.gpu.number());
        if is_blackwell && (span >= LARGE_TENSOR_BYTES || !is_dense) {
            map.set(Field::Flags, LARGE_TENSOR_BIT);
        }
        Ok(map)
    }
}

unsafe fn put_map(out: *mut CUtensorMap, map: TensorMap) -> Status {
    ensure(out.addr().is_multiple_of(64), INVALID_VALUE)?;
    put(out.cast(), map.0)
}

unsafe extern "C" fn cuTensorMapEncodeTiled(
    out: *mut CUtensorMap,
    ty: CUtensorMapDataType,
    rank: u32,
    address: *mut c_void,
    extents: *const u64,
    strides: *const u64,
    tile: *const u32,
    steps: *const u32,
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    _promotion: CUtensorMapL2promotion,
    fill: CUtensorMapFloatOOBfill,
) -> CUresult {
    on_machine("cuTensorMapEncodeTiled", CURRENT, |call| {
        let rank @ 1..=5 = rank as usize else { return Err(INVALID_VALUE) };
        let tile = items(tile, rank)?;
        ensure(tile.iter().all(|extent| (1..=256).contains(extent)), INVALID_VALUE)?;
        let tensor = Tensor {
            ty,
            address,
            extents: items(extents, rank)?,
            strides: items(strides, rank - 1)?,
            steps: items(steps, rank)?,
            interleave,
            swizzle,
            fill,
        };
        let mut map = tensor.encode(call, tile[0])?;
        tile.iter()
            .enumerate()
            .for_each(|(axis, &extent)| map.set(Field::BoxExtent(axis), extent.into()));
        put_map(out, map)
    })
}

unsafe extern "C" fn cuTensorMapEncodeIm2col(
    out: *mut CUtensorMap,
    ty: CUtensorMapDataType,
    rank: u32,
    address: *mut c_void,
    extents: *const u64,
    strides: *const u64,
    lower: *const c_int,
    upper: *const c_int,
    channels: u32,
    pixels: u32,
    steps: *const u32,
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    _promotion: CUtensorMapL2promotion,
    fill: CUtensorMapFloatOOBfill,
) -> CUresult {
    on_machine("cuTensorMapEncodeIm2col", CURRENT, |call| {
        let rank @ 3..=5 = rank as usize else { return Err(INVALID_VALUE) };
        ensure((1..=256).contains(&channels) && (1..=1024).contains(&pixels), INVALID_VALUE)?;
        let tensor = Tensor {
            ty,
            address,
            extents: items(extents, rank)?,
            strides: items(strides, rank - 1)?,
            steps: items(steps, rank)?,
            interleave,
            swizzle,
            fill,
        };
        let mut map = tensor.encode(call, channels)?;
        map.set(Field::Pixels, pixels.into());
        let corners = items(lower, rank - 2)?.iter().zip(items(upper, rank - 2)?);
        for (axis, (&lower, &upper)) in corners.enumerate() {
            map.set(Field::LowerCorner(axis), lower as u64);
            map.set(Field::UpperCorner(axis), upper as u64);
        }
        put_map(out, map)
    })
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuTensorMapEncodeTiled = Some(cuTensorMapEncodeTiled);
    table.cuTensorMapEncodeIm2col = Some(cuTensorMapEncodeIm2col);

    serve!(table.cuTensorMapReplaceAddress, CURRENT, |_, map, address| {
        ensure(!map.is_null() && address.addr().is_multiple_of(16), INVALID_VALUE)?;
        let mut changed = TensorMap(map.cast::<[u8; MAP_BYTES]>().read());
        changed.set(Field::Address, address.id());
        put_map(map, changed)
    });
}
