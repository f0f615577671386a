//! What one step of one warp works with.

use super::team::Team;
use crate::check::finding::{Finding, Outcome};
use crate::check::{Doubt, Doubts};
use crate::code::Address;
use crate::gpu::access::Actor;
use crate::gpu::lanes::{Destination, Lanes, Registers, Slot, first_lane, vectorised};
use crate::report::Kind;

pub(super) struct Cx<'s, 'a, 'k> {
    pub registers: &'s mut Registers,
    pub doubts: &'s mut Doubts,
    /// The lanes that run it.
    pub mask: u32,
    pub actor: Actor,
    pub team: &'s mut Team<'a, 'k>,
}

impl Cx<'_, '_, '_> {
    #[inline(always)]
    pub fn write(&mut self, to: Destination, values: &Lanes, doubt: Doubt) {
        vectorised(
            #[inline(always)]
            || self.registers.write(to, self.mask, values),
        );
        self.doubts.set(to.slot, self.mask, doubt);
    }

    pub fn write_all(&mut self, to: Destination, value: u64) {
        self.write(to, &[value; 32], Doubt::default());
    }

    /// Reports if a register that decides `what` is undefined.
    #[inline(always)]
    pub fn rely_on(&mut self, slot: Slot, what: &str) -> Outcome {
        if !self.doubts.any() {
            return Ok(());
        }
        self.team.memory.depend(self.actor, self.doubts.of(slot).within(self.mask), what)
    }

    /// The generic address in each lane.
    #[inline(always)]
    pub fn addresses(&mut self, at: Address) -> Outcome<Lanes> {
        self.rely_on(at.base, "an address")?;
        Ok(at.all(self.registers))
    }

    /// A register's value in the first lane, for an operand that all lanes must agree on.
    pub fn uniform(&self, slot: Slot) -> u64 {
        self.registers[slot][first_lane(self.mask)]
    }

    #[cold]
    pub fn fail<T>(&self, kind: Kind, lane: usize, message: impl Into<String>) -> Outcome<T> {
        Err(Finding::new(kind, self.actor, lane, message))
    }
}
