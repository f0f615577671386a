//! `atom` and `red`.

use cuvise_ptx::internal::typed::Operation::{And, Cas, Exch, Or, Xor};
use smallvec::{SmallVec, smallvec};

use super::step::Cx;
use crate::check::Doubt;
use crate::check::finding::Outcome;
use crate::code::Atomic;
use crate::gpu::access::{AccessMode, Intent};
use crate::gpu::lanes::{Lanes, Slot, lanes};
use crate::memory::{Access, WHOLE_WORD};

impl Cx<'_, '_, '_> {
    pub fn atomic(&mut self, atomic: &Atomic) -> Outcome {
        let Atomic { operands, expected, reduction, .. } = atomic;
        let addresses = self.addresses(atomic.at)?;
        for &operand in operands.iter().chain(expected) {
            self.rely_on(operand, "an atomic")?;
        }
        let size = reduction.ty.bytes();
        let access =
            Access::new(&addresses, self.mask, size * operands.len(), atomic.mode, self.actor);
        self.team.memory.synchronise(&access, atomic.ordering)?;
        self.team.steps += u64::from(self.mask.count_ones());

        let mut olds: SmallVec<[Lanes; 1]> = smallvec![[0; 32]; operands.len()];
        let mut access = access;
        if size == 4 && matches!(reduction.operation, Cas | And | Or | Xor) {
            for lane in lanes(self.mask) {
                if let Some(old) = self.update_at_edge(atomic, &access, lane)? {
                    olds[0][lane] = old;
                    access.mask &= !(1 << lane);
                }
            }
        }
        let registers = &*self.registers;
        let mut old_doubt = Doubt::default();
        self.team.memory.atomic(&access, self.team.parcel, |memory, lane, parcel| {
            let doubt =
                memory.doubt_of(&Access { mask: 1 << lane, ..access }, parcel, 0..access.len);
            if reduction.operation == Exch {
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

    /// Updates one lane's word and gives what it held, if it lies partly outside the launch's memory and
    /// those bytes cannot change.
    fn update_at_edge(
        &mut self,
        atomic: &Atomic,
        access: &Access<'_>,
        lane: usize,
    ) -> Outcome<Option<u64>> {
        let inside = self.team.memory.bytes_inside(access, lane)?;
        let value_of = |slot: &Slot| self.registers[*slot][lane] as u32;
        let operand = value_of(&atomic.operands[0]);
        let expected = atomic.expected.first().map(value_of);
        let neutral =
            expected.unwrap_or(if atomic.reduction.operation == And { u32::MAX } else { 0 });
        let changed = || (0..4).filter(move |&byte| (operand ^ neutral).to_le_bytes()[byte] != 0);
        if inside == 0 || inside == WHOLE_WORD || changed().any(|byte| inside & 1 << byte == 0) {
            return Ok(None);
        }
        let own = Access { mask: 1 << lane, ..*access };
        self.load_words(&Access { mode: AccessMode::new(Intent::Read, own.mode.scope()), ..own })?;
        let doubt = self.team.memory.doubt_of(&own, self.team.parcel, 0..4);
        self.team.memory.depend(own.actor, doubt, "an atomic")?;
        let old = self.team.parcel.number(own.bytes_of(lane));
        if expected.is_none_or(|expected| u64::from(expected) == old) {
            let new = atomic.reduction.apply(old, operand.into()).to_le_bytes();
            self.team.parcel.define();
            for byte in changed() {
                let addresses = [own.addresses[lane] + byte as u64; 32];
                self.team.parcel.bytes[lane] = new[byte];
                let part = Access { addresses: &addresses, len: 1, alignment: 1, ..own };
                self.team.memory.store(&part, self.team.parcel)?;
            }
        }
        Ok(Some(old))
    }
}
