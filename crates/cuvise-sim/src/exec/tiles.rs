//! The steps of tensor cores that only move data.

use cuvise_ptx::internal::syntax::Space;

use super::step::Cx;
use crate::check::finding::{Finding, Outcome};
use crate::code::{Address, EightByEight, Fragment, Tile};
use crate::gpu::lanes::{first_lane, first_lanes, has_lane};
use crate::gpu::window::space_of;
use crate::report::Kind;

/// The bytes of a row of `ldmatrix`, and of each of its elements.
const ROW: usize = 16;
const ELEMENT: usize = 2;

/// For matrices of 8 by 8 that lie one after another.
fn transposed(index: usize) -> usize {
    index / 64 * 64 + index % 8 * 8 + index / 8 % 8
}

impl Cx<'_, '_, '_> {
    /// The address of each element, row by row.
    fn tile_addresses(&mut self, tile: &Tile) -> Outcome<Vec<u64>> {
        let start = self.addresses(tile.at)?[first_lane(self.mask)];
        let stride = self.uniform(tile.stride) as u32 as usize;
        let size = tile.fragment.ty.bytes();
        let columns = tile.fragment.columns;
        let elements = tile.fragment.rows * columns;
        // The manual asks for the size of a fragment, and no load is wider than 16 bytes.
        let alignment = (elements * size / 32).clamp(1, 16);
        let offsets = start | (stride * size) as u64;
        if !offsets.is_multiple_of(alignment as u64) {
            let message = format!(
                "the rows of a matrix at {start:#x}, {stride} elements apart, are not aligned to \
                 {alignment} bytes"
            );
            let finding =
                Finding::new(Kind::Misaligned, self.actor, first_lane(self.mask), message);
            // A GPU reads narrow elements of global memory a word at a time, and so outlives this.
            let is_by_words = size < 4 && space_of(start) == Space::Global;
            if !is_by_words || !offsets.is_multiple_of(4) {
                return Err(finding);
            }
            self.team.memory.object(Kind::Misaligned, self.actor, |_| finding)?;
        }
        let steps = if tile.is_by_rows { [stride, 1] } else { [1, stride] };
        let offset =
            |index: usize| (index / columns * steps[0] + index % columns * steps[1]) * size;
        Ok((0..elements).map(|index| start.wrapping_add(offset(index) as u64)).collect())
    }

    pub fn load_tile(&mut self, tile: &Tile) -> Outcome {
        let size = tile.fragment.ty.bytes();
        let addresses = self.tile_addresses(tile)?;
        let matrix = self.load_elements(&addresses, size, size)?;
        self.scatter(&tile.fragment, &matrix);
        Ok(())
    }

    pub fn store_tile(&mut self, tile: &Tile) -> Outcome {
        let size = tile.fragment.ty.bytes();
        let addresses = self.tile_addresses(tile)?;
        self.store_elements(&addresses, size, size, &self.gather(&tile.fragment))
    }

    /// Each row is at the address that one lane gives.
    fn row_addresses(&mut self, rows: &EightByEight, at: Address) -> Outcome<Vec<u64>> {
        let count = rows.fragment.rows;
        let doubt = self.doubts.of(at.base).within(first_lanes(count));
        self.team.memory.depend(self.actor, doubt, "an address")?;
        let addresses = at.all(self.registers);
        let of_lane = |lane| if has_lane(self.mask, lane) { addresses[lane] } else { 0 };
        Ok((0..count).map(of_lane).collect())
    }

    pub fn load_rows(&mut self, rows: &EightByEight, at: Address) -> Outcome {
        let addresses = self.row_addresses(rows, at)?;
        let matrix = self.load_elements(&addresses, ROW, ELEMENT)?;
        let matrix = if rows.transposes { matrix.rearranged(transposed) } else { matrix };
        self.scatter(&rows.fragment, &matrix);
        Ok(())
    }

    pub fn store_rows(&mut self, rows: &EightByEight, at: Address) -> Outcome {
        let addresses = self.row_addresses(rows, at)?;
        let matrix = self.gather(&rows.fragment);
        let matrix = if rows.transposes { matrix.rearranged(transposed) } else { matrix };
        self.store_elements(&addresses, ROW, ELEMENT, &matrix)
    }

    pub fn transpose(&mut self, to: &Fragment, from: &Fragment) {
        let matrix = self.gather(from).rearranged(transposed);
        self.scatter(to, &matrix);
    }
}
