//! Tensor maps, and the bytes that a copy through one moves.
//!
//! A map's 128 bytes are opaque to programs, so their layout here is the simulator's own. A kernel
//! may build one from zeros with `tensormap.replace`, so any bytes decode.

use cuvise_ptx::internal::typed::Type;

use super::number::Ty;

pub(crate) const MAP_BYTES: usize = 128;

/// The bytes that a swizzle moves as one.
const CHUNK: u64 = 16;

/// A number in a map. Those of an axis count from the innermost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Field {
    Address,
    /// The word in which real drivers keep the bit for large tensors.
    Flags,
    /// The rank less one.
    LastAxis,
    /// By the numbers of `tensormap.replace`.
    ElementType,
    Interleave,
    Swizzle,
    SwizzleAtomicity,
    FillsWithNan,
    /// The pixels of a box in the `im2col` mode, whose channels are its first extent. Else 0.
    Pixels,
    Extent(usize),
    /// The bytes from one element to the next on the axis after this one.
    Stride(usize),
    BoxExtent(usize),
    Step(usize),
    /// For the `im2col` mode, on the axis after this one.
    LowerCorner(usize),
    UpperCorner(usize),
}

impl Field {
    fn bytes(self) -> std::ops::Range<usize> {
        let (start, size) = match self {
            Self::Address => (0, 8),
            Self::Flags => (8, 8),
            Self::LastAxis => (16, 1),
            Self::ElementType => (17, 1),
            Self::Interleave => (18, 1),
            Self::Swizzle => (19, 1),
            Self::SwizzleAtomicity => (20, 1),
            Self::FillsWithNan => (21, 1),
            Self::Pixels => (22, 2),
            Self::Extent(axis) => (24 + 5 * axis, 5),
            Self::Stride(axis) => (49 + 5 * axis, 5),
            Self::BoxExtent(axis) => (74 + 2 * axis, 2),
            Self::Step(axis) => (84 + axis, 1),
            Self::LowerCorner(axis) => (89 + 2 * axis, 2),
            Self::UpperCorner(axis) => (95 + 2 * axis, 2),
        };
        start..start + size
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TensorMap(pub [u8; MAP_BYTES]);

/// Bytes of a box that lie side by side, in shared memory and in the tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Piece {
    pub shared: u64,
    /// `None` outside the tensor.
    pub global: Option<u64>,
    pub len: usize,
}

/// Permutes the 16-byte chunks of each `span` bytes of shared memory, by the number of their 128-byte
/// line less `base`.
pub(crate) fn swizzled(address: u64, span: u64, base: u64) -> u64 {
    let line = (address / 128).wrapping_sub(base);
    address ^ (line % (span / CHUNK) * CHUNK)
}

impl TensorMap {
    pub fn get(&self, field: Field) -> u64 {
        self.0[field.bytes()].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn set(&mut self, field: Field, value: u64) {
        let bytes = &mut self.0[field.bytes()];
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    }

    pub fn element(&self) -> Option<Ty> {
        use Type::*;
        const TYPES: [Type; 13] = [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, Bf16, F32, F32];
        Ty::of(*TYPES.get(self.get(Field::ElementType) as usize)?)
    }

    /// The element that stands for one outside the tensor.
    pub fn filler(&self) -> u64 {
        let format = self.element().and_then(Ty::format);
        format.filter(|_| self.get(Field::FillsWithNan) != 0).map_or(0, |format| format.nan())
    }

    /// A store writes whole chunks, and so up to 15 bytes past the end of each row.
    pub fn for_stores(mut self) -> Self {
        let per_chunk = self.element().map_or(1, |it| CHUNK / it.bytes() as u64);
        self.set(Field::Extent(0), self.get(Field::Extent(0)).next_multiple_of(per_chunk));
        self
    }

    /// The pieces of the box at `start`, which lies at `shared`. `filter` is for the `im2col` mode.
    /// An error names what the simulator lacks, or what is wrong with the map.
    pub fn pieces(
        &self,
        start: &[i64],
        filter: Option<&[i64]>,
        shared: u64,
    ) -> Result<Vec<Piece>, &'static str> {
        let size = self.element().ok_or("elements narrower than a byte")?.bytes() as u64;
        let swizzle = self.get(Field::Swizzle);
        if self.get(Field::Interleave) != 0 {
            return Err("an interleaved layout");
        }
        if swizzle > 3 || self.get(Field::SwizzleAtomicity) != 0 {
            return Err("a swizzle in units of over 16 bytes");
        }
        if self.get(Field::LastAxis) + 1 != start.len() as u64 {
            return Err("a rank other than the instruction's");
        }
        let width = self.get(Field::BoxExtent(0));
        let span = CHUNK << swizzle;
        // A swizzled row takes its whole span, even if it is shorter.
        let pitch = if swizzle == 0 { width * size } else { span.max(width * size) };
        let rows = match filter {
            Some(filter) => self.pixel_rows(start, filter)?,
            None => self.tile_rows(start, pitch)?,
        };
        if width == 0 || rows.len() as u64 * pitch > MAX_BOX_BYTES {
            return Err(BAD_BOX);
        }

        let mut pieces = Vec::new();
        for (index, row) in rows.into_iter().enumerate() {
            let mut column = 0;
            while column < width {
                let x = start[0] + column as i64;
                let extent = self.get(Field::Extent(0)) as i64;
                let to_edge = if x < 0 {
                    -x
                } else if x < extent {
                    extent - x
                } else {
                    i64::MAX
                };
                let to_chunk_end = (CHUNK - column * size % CHUNK) / size;
                let count = to_chunk_end.min(to_edge as u64).min(width - column);
                let inside = row.filter(|_| (0..extent).contains(&x));
                pieces.push(Piece {
                    shared: swizzled(shared + index as u64 * pitch + column * size, span, 0),
                    global: inside.map(|row| row.wrapping_add(x as u64 * size)),
                    len: (count * size) as usize,
                });
                column += count;
            }
        }
        Ok(pieces)
    }

    /// The address of the row at `position`, whose first coordinate is ignored, if the tensor has it.
    fn row(&self, position: &[i64]) -> Option<u64> {
        (1..position.len()).try_fold(self.get(Field::Address), |address, axis| {
            let index = u64::try_from(position[axis]).ok()?;
            let offset = index.wrapping_mul(self.get(Field::Stride(axis - 1)));
            (index < self.get(Field::Extent(axis))).then(|| address.wrapping_add(offset))
        })
    }

    fn step(&self, axis: usize) -> u64 {
        self.get(Field::Step(axis)).max(1)
    }

    fn tile_rows(&self, start: &[i64], pitch: u64) -> Result<Vec<Option<u64>>, &'static str> {
        let count = |axis| self.get(Field::BoxExtent(axis)).div_ceil(self.step(axis));
        let rows = (1..start.len()).map(count).fold(1, u64::saturating_mul);
        if rows == 0 || rows.saturating_mul(pitch.max(1)) > MAX_BOX_BYTES {
            return Err(BAD_BOX);
        }
        let row = |mut index: u64| {
            let mut position = start.to_vec();
            for (axis, coordinate) in position.iter_mut().enumerate().skip(1) {
                *coordinate += (index % count(axis) * self.step(axis)) as i64;
                index /= count(axis);
            }
            self.row(&position)
        };
        Ok((0..rows).map(row).collect())
    }

    /// The filter's corner walks a box that the map gives, along the width first and the batch last.
    fn pixel_rows(&self, start: &[i64], filter: &[i64]) -> Result<Vec<Option<u64>>, &'static str> {
        let pixels = self.get(Field::Pixels);
        if pixels == 0 || start.len() < 3 {
            return Err("a layout for tiles, in the `im2col` mode");
        }
        let batch = start.len() - 1;
        let corner = |field| i64::from(self.get(field) as i16);
        let mut position = start.to_vec();
        let mut rows = Vec::new();
        for _ in 0..pixels {
            let mut pixel = position.clone();
            pixel[1..batch].iter_mut().zip(filter).for_each(|(at, offset)| *at += offset);
            rows.push(self.row(&pixel));
            let is_in_same_image = (1..batch).any(|axis| {
                position[axis] += self.step(axis) as i64;
                let end =
                    self.get(Field::Extent(axis)) as i64 + corner(Field::UpperCorner(axis - 1));
                let is_inside = position[axis] < end;
                if !is_inside {
                    position[axis] = corner(Field::LowerCorner(axis - 1));
                }
                is_inside
            });
            position[batch] += i64::from(!is_in_same_image);
        }
        Ok(rows)
    }
}

/// No GPU has more shared memory.
const MAX_BOX_BYTES: u64 = 256 << 10;
const BAD_BOX: &str = "a box that is empty, or larger than shared memory";

#[cfg(test)]
mod tests {
    use super::*;

    /// Five rows of six `u32`s at address 1000, 32 bytes apart.
    fn map(tile: [u64; 2], swizzle: u64) -> TensorMap {
        let mut map = TensorMap([0; MAP_BYTES]);
        for (field, value) in [
            (Field::Address, 1000),
            (Field::LastAxis, 1),
            (Field::ElementType, 2),
            (Field::Swizzle, swizzle),
            (Field::Extent(0), 6),
            (Field::Extent(1), 5),
            (Field::Stride(0), 32),
            (Field::BoxExtent(0), tile[0]),
            (Field::BoxExtent(1), tile[1]),
        ] {
            map.set(field, value);
        }
        map
    }

    #[test]
    fn a_box_is_cut_where_it_leaves_the_tensor() {
        let piece = |shared, global, len| Piece { shared, global, len };
        let expected =
            [piece(0, Some(1144), 8), piece(8, None, 8), piece(16, None, 8), piece(24, None, 8)];
        assert_eq!(map([4, 2], 0).pieces(&[4, 4], None, 0).unwrap(), expected);
    }

    #[test]
    fn a_swizzle_of_32_bytes_swaps_the_chunks_of_every_other_line() {
        let pieces = map([8, 8], 1).pieces(&[-8, 0], None, 0).unwrap();
        let starts: Vec<_> = pieces.iter().map(|piece| piece.shared / 16).collect();
        assert_eq!(starts, [0, 1, 2, 3, 4, 5, 6, 7, 9, 8, 11, 10, 13, 12, 15, 14]);
    }

    #[test]
    fn any_bytes_are_a_map_or_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..3000 {
            let mut map = map([4, 2], 0);
            (0..3).for_each(|_| map.0[random.usize(..MAP_BYTES)] = random.u8(..));
            let start = [random.i32(..).into(), random.i32(..).into()];
            accepted += usize::from(map.pieces(&start, None, 0).is_ok());
        }
        assert!((1000..3000).contains(&accepted), "{accepted}");
    }
}
