//! Matrices, between the registers of a warp and memory.

use super::step::Cx;
use crate::check::Doubt;
use crate::check::finding::Outcome;
use crate::code::Fragment;
use crate::gpu::access::AccessMode;
use crate::gpu::lanes::{Lanes, first_lanes, has_lane, lanes_where};
use crate::gpu::number::{TF32, Ty};
use crate::memory::Access;

/// The bits of each element of a matrix.
#[derive(Default)]
pub(super) struct Elements {
    pub bits: Vec<u64>,
    /// Empty while all are defined.
    pub undefined: Vec<bool>,
    /// Where some undefined element came from.
    pub doubt: Doubt,
}

impl Elements {
    pub fn is_undefined(&self, index: usize) -> bool {
        self.undefined.get(index) == Some(&true)
    }

    pub fn set_undefined(&mut self, index: usize, doubt: Doubt) {
        self.undefined.resize(self.bits.len(), false);
        self.undefined[index] = true;
        self.doubt = self.doubt.or(doubt);
    }

    /// A matrix whose each element is the one of this that `source` says.
    pub fn rearranged(&self, source: impl Fn(usize) -> usize) -> Self {
        Self {
            bits: (0..self.bits.len()).map(|index| self.bits[source(index)]).collect(),
            undefined: (0..self.undefined.len())
                .map(|index| self.undefined[source(index)])
                .collect(),
            doubt: self.doubt,
        }
    }

    pub fn values(&self, ty: Ty) -> Vec<f64> {
        let value = |&bits| match ty.format() {
            Some(TF32) => TF32.decode(bits >> 13),
            Some(format) => format.decode(bits),
            None => ty.int(bits) as f64,
        };
        self.bits.iter().map(value).collect()
    }
}

impl Cx<'_, '_, '_> {
    /// Row by row. The elements of lanes that have exited are zero.
    pub fn gather(&self, fragment: &Fragment) -> Elements {
        let packed = fragment.per_register();
        let mut matrix =
            Elements { bits: vec![0; fragment.rows * fragment.columns], ..Elements::default() };
        for (register, indices) in
            fragment.registers.iter().zip(fragment.indices.chunks(32 * packed))
        {
            let doubt = self.doubts.of(register.slot).within(self.mask);
            for (lane, indices) in
                indices.chunks(packed).enumerate().filter(|&(lane, _)| has_lane(self.mask, lane))
            {
                for (part, &index) in indices.iter().enumerate() {
                    let bits =
                        self.registers[register.slot][lane] >> (part as u32 * fragment.ty.bits);
                    matrix.bits[usize::from(index)] =
                        (bits & fragment.ty.mask()) >> fragment.padding;
                    if has_lane(doubt.lanes, lane) {
                        matrix.set_undefined(index.into(), doubt);
                    }
                }
            }
        }
        matrix
    }

    /// A register is undefined if all its elements are.
    pub fn scatter(&mut self, fragment: &Fragment, matrix: &Elements) {
        let packed = fragment.per_register();
        for (&register, indices) in
            fragment.registers.iter().zip(fragment.indices.chunks(32 * packed))
        {
            let of_lane = |lane: usize| {
                indices[lane * packed..][..packed].iter().map(|&index| usize::from(index))
            };
            let values: Lanes = std::array::from_fn(|lane| {
                let parts = of_lane(lane).map(|index| matrix.bits[index] & fragment.ty.mask());
                parts.rfold(0_u64, |all, part| all.unbounded_shl(fragment.ty.bits) | part)
            });
            let candidates = if matrix.undefined.is_empty() { 0 } else { self.mask };
            let undefined = lanes_where(candidates, |lane| {
                of_lane(lane).all(|index| matrix.is_undefined(index))
            });
            self.write(register, &values, matrix.doubt.in_lanes(undefined));
        }
    }

    /// Reads `len` bytes at each address, as elements of `size` bytes.
    pub fn load_elements(
        &mut self,
        addresses: &[u64],
        len: usize,
        size: usize,
    ) -> Outcome<Elements> {
        let each = len / size;
        let mut matrix = Elements { bits: vec![0; addresses.len() * each], ..Elements::default() };
        for (batch, some) in addresses.chunks(32).enumerate() {
            let addresses = std::array::from_fn(|lane| some[lane.min(some.len() - 1)]);
            let access =
                Access::new(&addresses, first_lanes(some.len()), len, AccessMode::READ, self.actor);
            self.team.memory.load(&access, self.team.parcel)?;
            for part in 0..each {
                let values = self.team.parcel.unpack(len, part * size, size);
                let element = part * size..(part + 1) * size;
                let doubt = self.team.memory.doubt_of(&access, self.team.parcel, element);
                for (lane, &value) in values.iter().enumerate().take(some.len()) {
                    let index = (batch * 32 + lane) * each + part;
                    matrix.bits[index] = value;
                    if has_lane(doubt.lanes, lane) {
                        matrix.set_undefined(index, doubt);
                    }
                }
            }
        }
        self.team.steps += matrix.bits.len() as u64 / 32;
        Ok(matrix)
    }

    /// The reverse of `load_elements`.
    pub fn store_elements(
        &mut self,
        addresses: &[u64],
        len: usize,
        size: usize,
        matrix: &Elements,
    ) -> Outcome {
        let each = len / size;
        for (batch, some) in addresses.chunks(32).enumerate() {
            let addresses = std::array::from_fn(|lane| some[lane.min(some.len() - 1)]);
            let mask = first_lanes(some.len());
            let access = Access::new(&addresses, mask, len, AccessMode::WRITE, self.actor);
            self.team.parcel.define();
            for part in 0..each {
                let index = |lane: usize| (batch * 32 + lane.min(some.len() - 1)) * each + part;
                let values = std::array::from_fn(|lane| matrix.bits[index(lane)]);
                self.team.parcel.pack(len, part * size, size, &values);
                let undefined = lanes_where(mask, |lane| matrix.is_undefined(index(lane)));
                let doubt = matrix.doubt.in_lanes(undefined);
                let element = part * size..(part + 1) * size;
                self.team.memory.spoil(&access, self.team.parcel, element, doubt)?;
            }
            self.team.memory.store(&access, self.team.parcel)?;
        }
        self.team.steps += matrix.bits.len() as u64 / 32;
        Ok(())
    }
}
