//! How much shared memory a `wgmma` reads through each of its descriptors.
//!
//! A descriptor has three offsets of 14 bits, in units of 16 bytes: the *start* at bit 0, the *leading* one at
//! bit 16 and the *stride* at bit 32. Its top two bits choose a *span* of bytes. A swizzle moves 16 bytes only
//! within their span, so the matrix lies in the whole spans from its start to its last byte.

use crate::typed::{Instruction, Opcode, Operand, Shape};

/// The span that each value of the top two bits chooses. The first has no swizzle.
pub(in crate::check) const SPANS: [u32; 4] = [16, 128, 64, 32];

/// What an offset counts in, and the mask of its field.
pub(in crate::check) const UNIT: u32 = 16;
pub(in crate::check) const FIELD: u32 = 0x3fff;

/// The bytes that a descriptor reaches whose two other offsets are 0, with no swizzle.
pub(in crate::check) const BLANK_BYTES: u32 = 8 * UNIT;

/// A factor of a `wgmma` that lies in shared memory.
pub(in crate::check) struct Factor {
    /// The position of its descriptor among the operands.
    pub position: usize,
    /// The rows of the left factor, or the columns of the right. Each has 32 bytes along the depth.
    lines: u32,
    /// Whether neighbours in memory are of different lines. Its elements then have 16 bits.
    is_transposed: bool,
}

/// A matrix ends `fixed` bytes after its start, and so many times each of the two other offsets.
pub(in crate::check) struct Length {
    pub fixed: u32,
    pub leading: u32,
    pub strides: u32,
}

/// Those that have a descriptor. `None` if it is a `wgmma` that is not understood.
pub(in crate::check) fn factors_of(instruction: &Instruction<'_>) -> Option<Vec<Factor>> {
    let Instruction { mnemonic, operands, .. } = instruction;
    if mnemonic.opcode != Opcode::WgmmaMmaAsync {
        return Some(Vec::new());
    }
    let Shape { m: m @ 64, n: n @ 8..=256, k: Some(depth) } = mnemonic.get()? else { return None };
    let is_left_in_registers = matches!(operands.get(1)?, Operand::Vector(_));
    let is_set = |operand: &Operand<'_>| match operand {
        Operand::Integer(flag @ (0 | 1)) if depth == 16 => Some(*flag == 1),
        _ => None,
    };
    let transposed = match (operands.get(4..)?, is_left_in_registers) {
        ([] | [_, _], _) => [false; 2],
        ([_, _, right], true) => [false, is_set(right)?],
        ([_, _, left, right], false) => [is_set(left)?, is_set(right)?],
        _ => return None,
    };
    let left = Factor { position: 1, lines: m.into(), is_transposed: transposed[0] };
    let right = Factor { position: 2, lines: n.into(), is_transposed: transposed[1] };
    Some(if is_left_in_registers { vec![right] } else { vec![left, right] })
}

impl Factor {
    /// Eight rows, `span` apart, make a group. The offsets lead from one group to the next.
    pub fn length(&self, span: u32) -> Length {
        let rows = 7 * span;
        let more_groups = self.lines.div_ceil(8) - 1;
        match (self.is_transposed, span) {
            (_, UNIT) => Length { fixed: rows + UNIT, leading: 1, strides: more_groups },
            (false, _) => Length { fixed: rows + 2 * UNIT, leading: 0, strides: more_groups },
            (true, _) => {
                let width = 2 * self.lines;
                Length { fixed: rows + width.min(span), leading: (width - 1) / span, strides: 1 }
            }
        }
    }
}
