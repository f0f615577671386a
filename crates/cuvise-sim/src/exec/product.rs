//! Matrix products. They are summed in `f64` and rounded once; hardware keeps fewer bits, in a way
//! that NVIDIA leaves unspecified.

use std::ops::Range;

use cuvise_ptx::internal::syntax::Space;

use super::matrix::Elements;
use super::step::Cx;
use super::warpgroup::Reading;
use crate::check::finding::Outcome;
use crate::code::{GroupProduct, LeftOperand, Product, Scale};
use crate::gpu::lanes::{Slot, has_lane, vectorised};
use crate::gpu::number::{Round, Ty};
use crate::gpu::tensor::swizzled;
use crate::gpu::window::window;

/// A matrix as numbers, row by row.
struct Factor {
    elements: Elements,
    values: Vec<f64>,
}

/// Where a `wgmma` finds a matrix in shared memory, in chunks of 16 bytes.
struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    base: u64,
    /// The bytes that are swizzled together, or 16 for none.
    span: u64,
}

impl Factor {
    fn new(elements: Elements, ty: Ty) -> Self {
        Self { values: elements.values(ty), elements }
    }
}

/// `a * b + c`, where `b` has `columns` columns.
fn multiply(
    a: &Factor,
    b: &Factor,
    c: Factor,
    columns: usize,
    result: Ty,
    saturates: bool,
) -> Elements {
    let depth = b.values.len() / columns;
    let Factor { elements: addend, values: mut sums } = c;
    vectorised(
        #[inline(always)]
        || {
            for (sums, left) in sums.chunks_exact_mut(columns).zip(a.values.chunks_exact(depth)) {
                for (left, right) in left.iter().zip(b.values.chunks_exact(columns)) {
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = left.mul_add(*right, *sum);
                    }
                }
            }
        },
    );
    let encode = |sum: f64| match result.format() {
        Some(format) => format.encode(sum, Round::Nearest, saturates),
        None if saturates => result.saturate(sum as i128),
        None => sum as i64 as u64,
    };
    let mut product =
        Elements { bits: sums.into_iter().map(encode).collect(), ..Elements::default() };
    let doubt = a.elements.doubt.or(b.elements.doubt).or(addend.doubt).computed();
    for index in (0..product.bits.len()).filter(|_| doubt.lanes != 0) {
        let has_undefined_term = (0..depth).any(|step| {
            a.elements.is_undefined(index / columns * depth + step)
                || b.elements.is_undefined(step * columns + index % columns)
        });
        if has_undefined_term || addend.is_undefined(index) {
            product.set_undefined(index, doubt);
        }
    }
    product
}

impl Descriptor {
    fn unpack(word: u64) -> Self {
        let offset = |shift: u32| (word >> shift & 0x3fff) << 4;
        let span = [16, 128, 64, 32][(word >> 62) as usize];
        let base = word >> 49 & 7;
        Self { start: offset(0), leading: offset(16), stride: offset(32), base, span }
    }

    /// The `chunk`-th 16 bytes of a line that runs along the depth.
    fn along_depth(&self, line: u64, chunk: u64) -> u64 {
        let apart = if self.span == 16 { self.leading } else { 16 };
        self.address(line % 8 * self.span + line / 8 * self.stride + chunk * apart)
    }

    /// The `chunk`-th 16 bytes of the line that runs across the depth at `step`.
    fn across_depth(&self, step: u64, chunk: u64) -> u64 {
        let together = self.span / 16;
        let [by_chunks, by_steps] =
            if together == 1 { [self.stride, self.leading] } else { [self.leading, self.stride] };
        let across = chunk % together * 16 + chunk / together * by_chunks;
        self.address(across + step % 8 * self.span + step / 8 * by_steps)
    }

    fn address(&self, offset: u64) -> u64 {
        window(Space::Shared) + swizzled(self.start + offset, self.span, self.base)
    }
}

impl Cx<'_, '_, '_> {
    pub fn product(&mut self, product: &Product) {
        let Product { d, a, b, c, .. } = product;
        let [mut left, mut right, mut addend] =
            [a, b, c].map(|it| Factor::new(self.gather(it), it.ty));
        let depth = a.columns;
        if let Some([of_a, of_b]) = &product.scales {
            for (index, value) in left.values.iter_mut().enumerate() {
                let row = index / depth;
                let lane = 4 * (row % 8) + 2 * self.selector(of_a.thread) + row / 8;
                *value *= self.scale(of_a, lane, index % depth * of_a.stretches / depth);
            }
            for (index, value) in right.values.iter_mut().enumerate() {
                let lane = 4 * (index % b.columns) + self.selector(of_b.thread);
                *value *= self.scale(of_b, lane, index / b.columns * of_b.stretches / depth);
            }
        }
        if product.is_xor {
            // For single bits, `a ^ b` is `a * (1 - 2 * b) + b`.
            for (index, sum) in addend.values.iter_mut().enumerate() {
                *sum += right.values.iter().skip(index % b.columns).step_by(b.columns).sum::<f64>();
            }
            right.values.iter_mut().for_each(|bit| *bit = 1.0 - 2.0 * *bit);
        }
        self.team.steps += (d.rows * d.columns * depth / 64) as u64;
        self.scatter(d, &multiply(&left, &right, addend, d.columns, d.ty, product.saturates));
    }

    fn selector(&self, slot: Slot) -> usize {
        self.uniform(slot) as usize % 4
    }

    fn scale(&self, scale: &Scale, lane: usize, stretch: usize) -> f64 {
        let data =
            if has_lane(self.mask, lane % 32) { self.registers[scale.data][lane % 32] } else { 0 };
        let byte = data >> (8 * (self.selector(scale.byte) + stretch)) & 0xff;
        scale.format.decode(byte).abs()
    }

    /// Each of the four warps computes its own rows.
    pub fn group_product(&mut self, product: &GroupProduct) -> Outcome {
        let GroupProduct { d, types, depth, is_transposed, .. } = product;
        self.join_warpgroup()?;
        self.chain(d);
        let mut readings = Vec::new();
        let first_row = self.team.grid.shape.thread_number(self.actor.warp, 0) / 32 % 4 * d.rows;
        let left = match product.a {
            LeftOperand::Registers(ref fragment) => self.gather(fragment),
            LeftOperand::Descriptor(slot) => {
                let rows = first_row..first_row + d.rows;
                self.load_lines(slot, rows, types[0], is_transposed[0], &mut readings)?
            }
        };
        let right =
            self.load_lines(product.b, 0..d.columns, types[1], is_transposed[1], &mut readings)?;
        let right = right.rearranged(|index| index % d.columns * depth + index / d.columns);
        let mut left = Factor::new(left, types[0]);
        if product.is_negated {
            left.values.iter_mut().for_each(|value| *value = -*value);
        }
        let addend = match self.uniform(product.accumulates) {
            0 => Elements { bits: vec![0; d.rows * d.columns], ..Elements::default() },
            _ => self.gather(d),
        };
        self.team.steps += (d.rows * d.columns * depth / 64) as u64;
        let right = Factor::new(right, types[1]);
        let addend = Factor::new(addend, d.ty);
        self.scatter(d, &multiply(&left, &right, addend, d.columns, d.ty, product.saturates));
        self.leave_pending(d, readings);
        Ok(())
    }

    /// Some rows of `a` or columns of `b`, one after another. Each is 32 bytes.
    fn load_lines(
        &mut self,
        descriptor: Slot,
        lines: Range<usize>,
        ty: Ty,
        is_transposed: bool,
        readings: &mut Vec<Reading>,
    ) -> Outcome<Elements> {
        self.rely_on(descriptor, "an address")?;
        let descriptor = Descriptor::unpack(self.uniform(descriptor));
        let size = ty.bytes();
        let mut read = |addresses: Vec<u64>| {
            let elements = self.load_elements(&addresses, 16, size);
            elements.inspect(|it| readings.push(Reading { addresses, size, bits: it.bits.clone() }))
        };
        if !is_transposed {
            let chunks = lines
                .flat_map(|line| [0, 1].map(|chunk| descriptor.along_depth(line as u64, chunk)));
            return read(chunks.collect());
        }
        let depth = 32 / size;
        let chunks = lines.start * size / 16..(lines.end * size).div_ceil(16);
        let width = chunks.len() * 16 / size;
        let addresses = (0..depth)
            .flat_map(|step| chunks.clone().map(move |chunk| (step as u64, chunk as u64)));
        let by_depth =
            read(addresses.map(|(step, chunk)| descriptor.across_depth(step, chunk)).collect())?;
        Ok(by_depth.rearranged(|index| index % depth * width + index / depth))
    }
}
