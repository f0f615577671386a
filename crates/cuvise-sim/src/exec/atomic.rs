//! `atom` and `red`.

use cuvise_ptx::internal::typed::Operation;
use smallvec::{SmallVec, smallvec};

use super::step::Cx;
use crate::check::Doubt;
use crate::code::Atomic;
use crate::finding::Outcome;
use crate::lanes::Lanes;
use crate::memory::Access;

impl Cx<'_, '_, '_> {
    pub fn atomic(&mut self, atomic: &Atomic) -> Outcome {
        let Atomic { operands, expected, reduction, .. } = atomic;
        let addresses = self.addresses(atomic.at)?;
        for &operand in operands.iter().chain(expected) {
            self.rely_on(operand, "an atomic")?;
        }
        let size = reduction.ty.bytes();
        let access =
            Access::new(&addresses, self.mask, size * operands.len(), atomic.manner, self.actor);
        self.team.memory.synchronise(&access, atomic.ordering)?;
        self.team.steps += u64::from(self.mask.count_ones());

        let registers = &*self.registers;
        let mut olds: SmallVec<[Lanes; 1]> = smallvec![[0; 32]; operands.len()];
        let mut old_doubt = Doubt::default();
        self.team.memory.atomic(&access, self.team.parcel, |memory, lane, parcel| {
            let doubt =
                memory.doubt_of(&Access { mask: 1 << lane, ..access }, parcel, 0..access.len);
            if reduction.operation == Operation::Exch {
                old_doubt = old_doubt.or(doubt);
            } else {
                memory.depend(access.actor, doubt, "an atomic")?;
            }
            let start = access.bytes_of(lane).start;
            let element = |index: usize| start + index * size..start + (index + 1) * size;
            for (index, old) in olds.iter_mut().enumerate() {
                old[lane] = parcel.number(element(index));
            }
            let is_expected = |(old, &slot): (&Lanes, _)| {
                old[lane] == registers[slot][lane] & reduction.ty.mask()
            };
            if olds.iter().zip(expected).all(is_expected) {
                for (index, &operand) in operands.iter().enumerate() {
                    parcel.set_number(
                        element(index),
                        reduction.apply(olds[index][lane], registers[operand][lane]),
                    );
                }
            }
            Ok(())
        })?;
        for (&to, old) in atomic.to.iter().zip(&olds) {
            self.write(to, old, old_doubt);
        }
        Ok(())
    }
}
