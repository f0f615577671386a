//! What the warps of a running team share.

use super::frame::RegisterPool;
use super::grid::Grid;
use super::meeting::{Arrival, Gate, Meetings};
use super::pending::Copies;
use crate::check::finding::{Finding, Outcome};
use crate::gpu::access::Actor;
use crate::memory::{Parcel, View};
use crate::report::Kind;

/// The host's memory that a team's registers, stacks and pending copies may take.
const MAX_SCRATCH: usize = 1 << 30;
/// A team that needs more than this does not run beside others.
const MAX_SCRATCH_AHEAD: usize = 64 << 20;

pub(super) struct Team<'a, 'k> {
    pub grid: &'k Grid,
    pub memory: View<'a, 'k>,
    pub meetings: Meetings,
    pub copies: Copies,
    pub pool: &'a mut RegisterPool<'k>,
    /// Room for the bytes of one access.
    pub parcel: &'a mut Parcel,
    /// The instructions that its warps have run. Slow ones count as several.
    pub steps: u64,
    /// The bytes of its registers.
    pub register_bytes: usize,
}

impl Team<'_, '_> {
    /// Orders the lanes of a warp.
    #[inline]
    pub fn tick(&mut self, warp: usize) {
        self.memory.own.orders.tick(warp);
    }

    /// Gives how often the barrier had opened before.
    pub fn arrive(&mut self, gate: Gate, warp: usize, arrival: Arrival) -> u32 {
        let own = &mut *self.memory.own;
        self.steps += 2;
        self.meetings.arrive(gate, warp, arrival, own.checks.races.then_some(&mut own.orders))
    }

    /// What threads did before they exited comes before whatever a later barrier releases.
    pub fn exit(&mut self, warp: usize, threads: u32) {
        let own = &mut *self.memory.own;
        own.orders.retire(warp);
        self.meetings.exit(warp, threads, own.checks.races.then_some(&own.orders));
    }

    /// Fails if the team takes too much of the host's memory.
    #[inline]
    pub fn check_scratch(&self, actor: Actor, lane: usize) -> Outcome {
        let limit = if self.memory.is_ahead() { MAX_SCRATCH_AHEAD } else { MAX_SCRATCH };
        if self.register_bytes + self.copies.size() + self.memory.own.local_bytes <= limit {
            return Ok(());
        }
        let message = "the registers, stacks and pending copies of the threads that run together \
                       need over 1 GiB of the host's memory; is a recursion too deep?";
        Err(Finding::new(Kind::ResourceLimit, actor, lane, message))
    }
}
