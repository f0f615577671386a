//! Barriers in shared memory, which count arrivals and the bytes of bulk copies.

use super::pending::Signalled;
use super::step::Cx;
use crate::check::Doubt;
use crate::check::finding::Outcome;
use crate::code::{BarrierChange, Mbarrier};
use crate::gpu::access::{AccessMode, Intent, Ordering, Scope};
use crate::gpu::lanes::{ballot, lanes};
use crate::gpu::window::shared_offset;
use crate::memory::Access;
use crate::report::Kind;

const COUNT: u64 = (1 << 20) - 1;
const UPDATE: AccessMode = AccessMode::new(Intent::Update, Scope::Cluster);
const TEST: AccessMode = AccessMode::new(Intent::Read, Scope::Cluster);

/// An `mbarrier`'s 64 bits: the phase, then 21 bits of bytes in flight and 20 of each count.
#[derive(Clone, Copy)]
struct Counts {
    phase: u64,
    in_flight: i64,
    expected: u64,
    pending: u64,
}

impl Counts {
    fn unpack(word: u64) -> Self {
        Self {
            phase: word >> 63,
            in_flight: (word << 1) as i64 >> 43,
            expected: word >> 20 & COUNT,
            pending: word & COUNT,
        }
    }

    fn pack(self) -> u64 {
        let counts = (self.expected & COUNT) << 20 | self.pending & COUNT;
        self.phase << 63 | (self.in_flight as u64) << 43 >> 1 | counts
    }

    /// The next phase, if this one is complete.
    fn settled(self) -> Self {
        match (self.pending, self.in_flight) {
            (0, 0) => Self { phase: self.phase ^ 1, pending: self.expected, ..self },
            _ => self,
        }
    }
}

impl Cx<'_, '_, '_> {
    /// Says whether some lane has found a phase unfinished, and so should let others run.
    pub fn mbarrier(&mut self, step: &Mbarrier) -> Outcome<bool> {
        let addresses = self.addresses(step.at)?;
        let mut results = [0; 32];
        let mut previous = None;
        for lane in lanes(self.mask) {
            let address = addresses[lane];
            let value = |slot| self.registers[slot][lane];
            results[lane] = match step.change {
                BarrierChange::Init { count } => {
                    let count = self.within_range(value(count), 1, lane)?;
                    let fresh = Counts { phase: 0, in_flight: 0, expected: count, pending: count };
                    self.set_state(lane, address, fresh, Some(AccessMode::WRITE)).map(|()| 0)?
                }
                BarrierChange::Invalidate => self.state(lane, address).map(|_| 0)?,
                BarrierChange::Arrive { count, bytes: more, drops } => {
                    let count = self.within_range(value(count), 0, lane)?;
                    let more = self.within_range(value(more), 0, lane)?;
                    self.arrive_at(lane, address, count, more as i64, drops)?
                }
                BarrierChange::CompleteBytes(fewer) => {
                    let fewer = self.within_range(value(fewer), 0, lane)?;
                    self.arrive_at(lane, address, 0, -(fewer as i64), false)?
                }
                BarrierChange::Test { phase, is_parity } => {
                    let awaited = if is_parity { value(phase) & 1 } else { value(phase) >> 63 };
                    // Whole warps wait at one barrier, and one look serves them all.
                    let has_ended = match previous {
                        Some((asked, answer)) if asked == (address, awaited) => answer,
                        _ => self.has_ended(lane, address, awaited)?,
                    };
                    previous = Some(((address, awaited), has_ended));
                    has_ended.into()
                }
            };
        }
        if let Some(to) = step.to {
            self.write(to, &results, Doubt::default());
        }
        self.team.steps += 8;
        Ok(previous.is_some() && ballot(&results) != self.mask)
    }

    /// The low 32 bits of `count`, if a barrier can hold them.
    fn within_range(&self, count: u64, least: u64, lane: usize) -> Outcome<u64> {
        match u64::from(count as u32) {
            count if (least..=COUNT).contains(&count) => Ok(count),
            count => self.fail(Kind::Trap, lane, format!("an mbarrier cannot count to {count}")),
        }
    }

    fn state(&mut self, lane: usize, address: u64) -> Outcome<Counts> {
        self.read_number(lane, address, 8, TEST, "an mbarrier").map(Counts::unpack)
    }

    /// With no mode, the change is made by a copy and not by the thread.
    fn set_state(
        &mut self,
        lane: usize,
        address: u64,
        state: Counts,
        mode: Option<AccessMode>,
    ) -> Outcome {
        let addresses = [address; 32];
        let access = Access::new(&addresses, 1 << lane, 8, mode.unwrap_or(UPDATE), self.actor);
        self.team.parcel.define();
        self.team.parcel.set_number(access.bytes_of(lane), state.pack());
        self.team.memory.store(&Access { is_watched: mode.is_some(), ..access }, self.team.parcel)
    }

    /// Orders what the warp has done before whatever follows the end of the barrier's phase.
    pub(super) fn release_to(&mut self, lane: usize, address: u64) -> Outcome {
        let addresses = [address; 32];
        let access = Access::new(&addresses, 1 << lane, 8, UPDATE, self.actor);
        self.team.memory.synchronise(&access, Ordering { acquires: false, releases: true })
    }

    /// Gives the state from before.
    fn arrive_at(
        &mut self,
        lane: usize,
        address: u64,
        count: u64,
        bytes: i64,
        drops: bool,
    ) -> Outcome<u64> {
        let before = self.state_after_copies(lane, address)?;
        let Some(pending) = before.pending.checked_sub(count) else {
            return self.fail(Kind::Trap, lane, "more arrivals at an mbarrier than it expects");
        };
        let expected = before.expected.wrapping_sub(if drops { count } else { 0 });
        let after = Counts { pending, expected, in_flight: before.in_flight + bytes, ..before };
        self.set_state(lane, address, after.settled(), Some(UPDATE))?;
        self.release_to(lane, address)?;
        Ok(before.pack())
    }

    fn has_ended(&mut self, lane: usize, address: u64, phase: u64) -> Outcome<bool> {
        if self.state(lane, address)?.phase == phase
            && self.state_after_copies(lane, address)?.phase == phase
        {
            return Ok(false);
        }
        let addresses = [address; 32];
        let access = Access::new(&addresses, 1 << lane, 8, TEST, self.actor);
        self.team.memory.synchronise(&access, Ordering { acquires: true, releases: false })?;
        Ok(true)
    }

    /// A barrier's copies land when they are all that its phase still waits for.
    fn state_after_copies(&mut self, lane: usize, address: u64) -> Outcome<Counts> {
        let block = self.team.memory.block_at(address, self.actor.warp);
        let is_its = |copy: &Signalled| {
            Some(copy.block) == block && shared_offset(copy.barrier) == shared_offset(address)
        };
        loop {
            let state = self.state(lane, address)?;
            let first = self.team.copies.signalled.iter().position(is_its);
            let Some(index) = first.filter(|_| state.pending == 0) else { return Ok(state) };
            let copy = self.team.copies.signalled.remove(index);
            self.team.copies.batches -= copy.batches.len();
            self.complete(lane, &copy)?;
        }
    }

    /// Lands a copy, and tells its barrier.
    pub(super) fn complete(&mut self, lane: usize, copy: &Signalled) -> Outcome {
        copy.batches.iter().try_for_each(|batch| batch.land(&mut self.team.memory, batch.mask))?;
        let state = self.state(lane, copy.barrier)?;
        let after = Counts { in_flight: state.in_flight - copy.bytes as i64, ..state };
        self.set_state(lane, copy.barrier, after.settled(), None)
    }
}
