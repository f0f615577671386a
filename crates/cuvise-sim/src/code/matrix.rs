//! The steps of tensor cores, which a whole warp runs together.

use super::memory::Address;
use crate::gpu::lanes::{Destination, Slot};
use crate::gpu::number::{Format, Ty};

pub(crate) enum Matrix {
    Product(Box<Product>),
    GroupProduct(GroupProduct),
    LoadTile(Tile),
    StoreTile(Tile),
    LoadRows(EightByEight, Address),
    StoreRows(EightByEight, Address),
    Transpose { to: Fragment, from: Fragment },
}

/// A matrix that is spread over the registers of a warp.
pub(crate) struct Fragment {
    pub ty: Ty,
    /// The bits of padding below each element, which `ty.bits` includes.
    pub padding: u32,
    pub rows: usize,
    pub columns: usize,
    pub registers: Vec<Destination>,
    /// The row-major index of each element, by register, then by lane, then from the low bits up.
    pub indices: Vec<u16>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    A,
    B,
    Accumulator,
    /// `wmma` leaves it open, so elements simply go in order.
    Opaque,
}

impl Fragment {
    /// `None` unless the registers are as many as the layout needs.
    pub fn new(
        ty: Ty,
        [rows, columns]: [usize; 2],
        layout: Layout,
        registers: Vec<Destination>,
    ) -> Option<Self> {
        let mut fragment = Self { ty, padding: 0, rows, columns, registers, indices: Vec::new() };
        let room = fragment.registers.len() * 32 * fragment.per_register();
        let size = rows * columns;
        if room < size || room > size && layout != Layout::Opaque || room > usize::from(u16::MAX) {
            return None;
        }
        let indices: Vec<_> = (0..room).map(|position| fragment.index(layout, position)).collect();
        fragment.indices = indices.iter().map(|&index| index as u16).collect();
        indices.iter().all(|&index| index < size).then_some(fragment)
    }

    /// How many elements a register holds in each lane.
    pub fn per_register(&self) -> usize {
        (32 / self.ty.bits as usize).max(1)
    }

    fn index(&self, layout: Layout, position: usize) -> usize {
        let packed = self.per_register();
        let part = position % packed;
        let lane = position / packed % 32;
        let register = position / packed / 32;
        let element = register * packed + part;
        // Four neighbouring lanes share a row of A, or a column of B.
        let quad = lane / 4;
        let member = lane % 4;
        let along = |step: usize| (step * 4 + member) * packed + part;
        let bands = (self.rows / 8).max(1);
        match layout {
            Layout::A => (quad + 8 * (register % bands)) * self.columns + along(register / bands),
            Layout::B => along(register) * self.columns + quad,
            Layout::Accumulator => {
                let pair = element / 2;
                let column = 8 * (pair / bands) + 2 * member + element % 2;
                (quad + 8 * (pair % bands)) * self.columns + column
            }
            Layout::Opaque => {
                (lane * self.registers.len() * packed + element) % (self.rows * self.columns)
            }
        }
    }
}

/// `d = a * b + c`
pub(crate) struct Product {
    pub d: Fragment,
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    /// Those of `a` and of `b`.
    pub scales: Option<[Scale; 2]>,
    pub saturates: bool,
    /// For single bits: whether a product is 1 where they differ, and not where both are set.
    pub is_xor: bool,
}

/// The factors for equal stretches of each row of `a`, or of each column of `b`.
pub(crate) struct Scale {
    pub format: Format,
    pub stretches: usize,
    pub data: Slot,
    /// The first byte of `data` that counts, and the lanes of each four that give it.
    pub byte: Slot,
    pub thread: Slot,
}

/// One warp's 16 rows of a `wgmma`.
pub(crate) struct GroupProduct {
    pub d: Fragment,
    pub a: LeftOperand,
    pub b: Slot,
    /// Of `a` and of `b`.
    pub types: [Ty; 2],
    pub is_transposed: [bool; 2],
    pub depth: usize,
    /// A predicate: whether `d` is added to the product.
    pub accumulates: Slot,
    pub is_negated: bool,
    pub saturates: bool,
}

pub(crate) enum LeftOperand {
    Registers(Fragment),
    Descriptor(Slot),
}

/// A matrix in memory, for `wmma`.
pub(crate) struct Tile {
    pub fragment: Fragment,
    pub at: Address,
    /// The elements from the start of one row, or column, to the next.
    pub stride: Slot,
    pub is_by_rows: bool,
}

/// The matrices of 16-bit elements that `ldmatrix` or `stmatrix` moves, one below another.
pub(crate) struct EightByEight {
    pub fragment: Fragment,
    pub transposes: bool,
}
