//! Descriptors for the tensor memory accelerator of sm_90 and later. They need CUDA 12.0.
//!
//! A [`Layout`] says how a tensor is cut into pieces, and a [`TensorMap`] joins that to a buffer. The
//! map borrows the buffer, so a launch that is given the map is ordered like one that is given the
//! buffer. A checked kernel can copy only through such a map, and store only through one that was made for
//! [writing](TensorMap::writing).
//!
//! ```
//! use cuvise::tensor_map::{Layout, TensorMap};
//!
//! # let stream = cuvise_sim::Machine::new("12.8", "h100")?.context()?.stream()?;
//! // 64 rows of 256 floats, moved in tiles of 8 rows by 32.
//! let matrix = stream.zeroed::<f32>(64 * 256)?;
//! let map = TensorMap::reading(&matrix, &Layout::tiled(&[256, 64], &[32, 8]))?;
//! // `&map` is now an argument for a `const __grid_constant__ CUtensorMap`.
//! # Ok::<(), cuvise::Error>(())
//! ```

use std::ffi::c_void;
use std::ops::Range;
use std::{fmt, ptr};

use super::own_value;
use super::sealed::{self, Members, Use};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::api::Api;
use crate::memory::Region;
use crate::sys::{
    CUresult, CUtensorMap, CUtensorMapDataType as DataType, CUtensorMapFloatOOBfill,
    CUtensorMapInterleave, CUtensorMapL2promotion, CUtensorMapSwizzle,
};
use crate::{Error, Pod, Result, View, ViewMut};

/// On Blackwell, some drivers set this bit of a map's second word for a tensor that is too small
/// for it, and copies through the map then fault now and then. NVIDIA's release notes for driver
/// 595.71.05 say to clear it. The bit's meaning on later GPUs is unknown.
const LARGE_TENSOR_BIT: u64 = 1 << 21;
const SMALL_TENSOR_BYTES: u64 = 128 << 10;
const BLACKWELL: Range<u16> = 100..130;

const MAX_RANK: usize = 5;

/// The bytes that a copy moves at once.
const CHUNK: u32 = 16;

/// An element type that a tensor map can describe.
///
/// ```
/// use cuvise::tensor_map::{Element, Layout};
///
/// /// Tiles whose rows have 128 bytes.
/// fn layout<T: Element>(columns: u64, rows: u64) -> Layout {
///     Layout::tiled(&[columns, rows], &[128 / size_of::<T>() as u32, 8])
/// }
///
/// assert_eq!(layout::<f32>(256, 64), Layout::tiled(&[256, 64], &[32, 8]));
/// ```
pub trait Element: Pod + private::Sealed {}

mod private {
    pub trait Sealed {
        const TYPE: super::DataType;
    }
}

macro_rules! elements {
    ($($ty:ty: $name:ident,)*) => {$(
        impl Element for $ty {}
        impl private::Sealed for $ty {
            const TYPE: DataType = DataType::$name;
        }
    )*};
}

elements! {
    u8: CU_TENSOR_MAP_DATA_TYPE_UINT8, u16: CU_TENSOR_MAP_DATA_TYPE_UINT16, u32: CU_TENSOR_MAP_DATA_TYPE_UINT32,
    i32: CU_TENSOR_MAP_DATA_TYPE_INT32, u64: CU_TENSOR_MAP_DATA_TYPE_UINT64, i64: CU_TENSOR_MAP_DATA_TYPE_INT64,
    f32: CU_TENSOR_MAP_DATA_TYPE_FLOAT32, f64: CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
}
#[cfg(feature = "half")]
elements! { half::f16: CU_TENSOR_MAP_DATA_TYPE_FLOAT16, half::bf16: CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, }

/// The span, in bytes, within which 16-byte pieces are shuffled to avoid bank conflicts.
///
/// ```
/// use cuvise::tensor_map::{Layout, Swizzle};
///
/// let layout = Layout::tiled(&[256, 64], &[32, 8]).swizzle(Swizzle::Bytes128);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swizzle {
    /// No shuffling.
    #[default]
    None,
    /// 32 bytes.
    Bytes32,
    /// 64 bytes.
    Bytes64,
    /// 128 bytes.
    Bytes128,
}

/// The shape of a tensor, and of the pieces that are moved. Dimensions go innermost first.
///
/// ```
/// use cuvise::tensor_map::Layout;
///
/// // The first 100 columns of a matrix whose 64 rows are 128 elements apart.
/// let layout = Layout::tiled(&[100, 64], &[32, 8]).strides(&[128]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Layout {
    extents: Vec<u64>,
    strides: Option<Vec<u64>>,
    steps: Option<Vec<u32>>,
    swizzle: Swizzle,
    pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Tile(Vec<u32>),
    Columns { lower: Vec<i32>, upper: Vec<i32>, channels: u32, pixels: u32 },
}

impl Layout {
    fn new(extents: &[u64], pattern: Pattern) -> Self {
        Self {
            extents: extents.to_vec(),
            strides: None,
            steps: None,
            swizzle: Swizzle::None,
            pattern,
        }
    }

    /// A dense tensor of 1 to 5 dimensions that is moved a `tile` at a time.
    #[doc(alias = "cuTensorMapEncodeTiled")]
    pub fn tiled(extents: &[u64], tile: &[u32]) -> Self {
        Self::new(extents, Pattern::Tile(tile.to_vec()))
    }

    /// A dense tensor of 3 to 5 dimensions that is moved as columns of `pixels` pixels with
    /// `channels` channels each. The corners offset the bounding box in each spatial dimension.
    #[doc(alias = "cuTensorMapEncodeIm2col")]
    pub fn im2col(
        extents: &[u64],
        lower_corner: &[i32],
        upper_corner: &[i32],
        channels: u32,
        pixels: u32,
    ) -> Self {
        Self::new(
            extents,
            Pattern::Columns {
                lower: lower_corner.to_vec(),
                upper: upper_corner.to_vec(),
                channels,
                pixels,
            },
        )
    }

    /// The distance in elements between neighbours in each dimension but the innermost.
    pub fn strides(self, strides: &[u64]) -> Self {
        Self { strides: Some(strides.to_vec()), ..self }
    }

    /// Moves only every n-th element in each dimension.
    pub fn steps(self, steps: &[u32]) -> Self {
        Self { steps: Some(steps.to_vec()), ..self }
    }

    /// Sets the arrangement in shared memory.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// The bytes from its first element to the end of its last, given what `byte_strides` returned.
    fn span(&self, byte_strides: &[u64], size: u64) -> u64 {
        let strides = std::iter::once(&size).chain(byte_strides);
        self.extents.iter().zip(strides).map(|(extent, stride)| (extent - 1) * stride).sum::<u64>()
            + size
    }

    /// The strides in bytes, if the tensor has no empty dimension and lies within `len` elements.
    fn byte_strides(&self, len: usize, size: u64) -> Option<Vec<u64>> {
        let (innermost, outer) = self.extents.split_first()?;
        let dense = self.extents.iter().scan(1_u64, |stride, &extent| {
            *stride = stride.saturating_mul(extent);
            Some(*stride)
        });
        let strides = self.strides.clone().unwrap_or_else(|| dense.take(outer.len()).collect());
        let mut last = innermost.checked_sub(1).filter(|_| strides.len() == outer.len())?;
        for (extent, stride) in outer.iter().zip(&strides) {
            last = last.checked_add(extent.checked_sub(1)?.checked_mul(*stride)?)?;
        }
        (last < len as u64)
            .then(|| strides.iter().map(|stride| stride.checked_mul(size)).collect())?
    }

    /// The driver must have taken it, for elements of this type and size, and `span` is its [own](Self::span).
    fn tile(&self, ty: DataType, element: u32, span: u64) -> Tile {
        let rank = self.extents.len();
        let stored = span.next_multiple_of(CHUNK.into());
        let empty = Tile { is_box: false, rank, ty, element, bytes: 0, room: 0, stored };
        let Pattern::Tile(sides) = &self.pattern else { return empty };
        // The innermost step has no effect.
        let step = |dimension: usize| self.steps.as_ref().map_or(1, |it| it[dimension].max(1));
        let rows = (1..rank).map(|it| sides[it].div_ceil(step(it))).fold(1, u32::saturating_mul);
        let row = sides[0] * element;
        let pitch = match self.swizzle {
            Swizzle::None => row,
            swizzle => row.next_multiple_of(CHUNK << swizzle as u32),
        };
        let [bytes, room] = [row, pitch].map(|it| it.saturating_mul(rows));
        Tile { is_box: true, bytes, room, ..empty }
    }

    /// Whether all of its lists are for one number of dimensions, which the driver allows.
    fn has_one_rank(&self) -> bool {
        let rank = self.extents.len();
        let piece_agrees = match &self.pattern {
            Pattern::Tile(tile) => tile.len() == rank,
            Pattern::Columns { lower, upper, .. } => {
                lower.len() + 2 == rank && upper.len() + 2 == rank
            }
        };
        let steps_agree = self.steps.as_ref().is_none_or(|steps| steps.len() == rank);
        piece_agrees && steps_agree && rank <= MAX_RANK
    }

    /// # Safety
    ///
    /// It must [have one rank](Self::has_one_rank), and `strides` must be its
    /// [`byte_strides`](Self::byte_strides).
    unsafe fn encode(
        &self,
        api: &Api,
        ty: DataType,
        address: u64,
        strides: &[u64],
    ) -> Result<CUtensorMap> {
        let rank = self.extents.len() as u32;
        let address = ptr::without_provenance_mut::<c_void>(address as usize);
        let extents = self.extents.as_ptr();
        // The driver wants a real pointer even for no strides.
        let padded = [strides, &[0]].concat();
        let strides = padded.as_ptr();
        let steps = self.steps.as_deref().unwrap_or(&[1; MAX_RANK]).as_ptr();
        let interleave = CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE;
        let swizzle = CUtensorMapSwizzle(self.swizzle as u32);
        let promotion = CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE;
        let fill = CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
        // SAFETY: by the caller's promise, each list is as long as the rank requires.
        unsafe {
            match &self.pattern {
                Pattern::Tile(tile) => fetch!(
                    api,
                    cuTensorMapEncodeTiled(
                        ty,
                        rank,
                        address,
                        extents,
                        strides,
                        tile.as_ptr(),
                        steps,
                        interleave,
                        swizzle,
                        promotion,
                        fill
                    )
                ),
                Pattern::Columns { lower, upper, channels, pixels } => fetch!(
                    api,
                    cuTensorMapEncodeIm2col(
                        ty,
                        rank,
                        address,
                        extents,
                        strides,
                        lower.as_ptr(),
                        upper.as_ptr(),
                        *channels,
                        *pixels,
                        steps,
                        interleave,
                        swizzle,
                        promotion,
                        fill
                    )
                ),
            }
        }
    }
}

/// What one copy through a map moves.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    /// If not, its layout is [of columns](Layout::im2col), and its sizes here are 0.
    pub is_box: bool,
    pub rank: usize,
    pub ty: DataType,
    /// The bytes of an element.
    pub element: u32,
    /// The bytes that a copy tells its `mbarrier` of.
    pub bytes: u32,
    /// The bytes that it spans in shared memory, where each row is as long as the swizzle.
    pub room: u32,
    /// The bytes of its buffer that stores can reach. They write whole chunks, even past the end of a row.
    pub stored: u64,
}

/// A buffer with its [`Layout`]. Pass a reference to it as a kernel argument.
///
/// ```
/// use cuvise::ArgList;
/// use cuvise::tensor_map::{Layout, TensorMap};
///
/// # let stream = cuvise_sim::Machine::new("12.8", "h100")?.context()?.stream()?;
/// let mut output = stream.zeroed::<f32>(64 * 256)?;
/// let map = TensorMap::writing(&mut output, &Layout::tiled(&[256, 64], &[32, 8]))?;
/// ArgList::new().push(&map);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[doc(alias = "CUtensorMap")]
pub struct TensorMap<'a> {
    raw: CUtensorMap,
    region: Region<'a>,
    write: bool,
    tile: Tile,
}

impl<'a> TensorMap<'a> {
    /// Describes a tensor that kernels read.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the layout does not fit the buffer, or breaks one of the driver's
    /// rules, which the message lists. [`MissingFunction`] before CUDA 12.0.
    pub fn reading<T: Element>(tensor: impl Into<View<'a, T>>, layout: &Layout) -> Result<Self> {
        Self::encode(tensor.into(), layout, false)
    }

    /// Describes a tensor that kernels may write. A GPU stores 16 bytes at a time, so a row whose length is no
    /// multiple of that is written up to the next. For a checked kernel, the buffer must have those bytes too.
    ///
    /// # Errors
    ///
    /// Those of [`reading`](Self::reading).
    pub fn writing<T: Element>(tensor: impl Into<ViewMut<'a, T>>, layout: &Layout) -> Result<Self> {
        Self::encode(tensor.into().0, layout, true)
    }

    fn encode<T: Element>(tensor: View<'a, T>, layout: &Layout, write: bool) -> Result<Self> {
        let region = tensor.region;
        let size = size_of::<T>() as u64;
        let strides = layout.byte_strides(tensor.len(), size).filter(|_| layout.has_one_rank());
        let Some((strides, allocation)) = strides.zip(region.allocation) else {
            let cause =
                format!("{layout:?} does not describe a tensor within {} elements", tensor.len());
            let fix = "give each list one entry per dimension that it covers, and keep the tensor \
                       inside the buffer";
            return Err(Error::argument(cause, fix));
        };
        let context = &allocation.context;
        // SAFETY: the layout has one rank, and these are its strides.
        let encode = |api: &Api| unsafe { layout.encode(api, T::TYPE, region.address, &strides) };
        let mut raw = context.0.raw.with(encode).map_err(explain)?;

        let span = layout.span(&strides, size);
        if span < SMALL_TENSOR_BYTES && BLACKWELL.contains(&context.device().arch().number()) {
            raw.opaque[1] &= !LARGE_TENSOR_BIT;
        }
        Ok(Self { raw, region, write, tile: layout.tile(T::TYPE, size as u32, span) })
    }
}

/// The driver does not say which of its rules a layout breaks, so this lists them.
fn explain(error: Error) -> Error {
    if !error.is(CUresult::CUDA_ERROR_INVALID_VALUE) {
        return error;
    }
    error.with_fix(
        "make the address, each stride and a tile's row multiples of 16 bytes; keep a tile to 256 \
         elements a side, and its row within the swizzle",
    )
}

own_value!([] &TensorMap<'_>);

impl sealed::Value for &TensorMap<'_> {
    const SIZE: u32 = size_of::<CUtensorMap>() as u32;
    const ALIGNMENT: u32 = align_of::<CUtensorMap>() as u32;
    const CLASS: sealed::Class = sealed::Class::Struct;

    fn value(&self) -> *const c_void {
        (&raw const self.raw).cast()
    }

    fn list_members<'a>(&self, offset: usize, members: &mut Members<'a>)
    where
        Self: 'a,
    {
        let TensorMap { region, write, tile, .. } = **self;
        members.add_view(offset, region.span::<u8>(write), Use(region.access(write)), Some(tile));
    }
}

impl fmt::Debug for TensorMap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorMap").field("write", &self.write).finish_non_exhaustive()
    }
}
