//! What the warps of a running team share.

use super::frame::RegisterPool;
use super::grid::Grid;
use super::meeting::{Arrival, Gate, Meetings};
use super::pending::{Copies, Signalled};
use super::warpgroup::Member;
use crate::check::finding::{Finding, Outcome};
use crate::gpu::access::Actor;
use crate::memory::{Parcel, View};
use crate::report::Kind;

/// The host's memory that a team's registers, stacks and pending copies may take.
const MAX_SCRATCH: usize = 1 << 30;
/// A team that needs more than this does not run beside others.
const MAX_SCRATCH_AHEAD: usize = 64 << 20;

/// After this many instructions, a copy that nobody has waited for is taken to have landed.
const COPY_STEPS: u64 = 500;

pub(super) struct Team<'a, 'k> {
    pub grid: &'k Grid,
    pub memory: View<'a, 'k>,
    pub meetings: Meetings,
    pub copies: Copies,
    /// By warp. It is empty until one has run an instruction of its warpgroup.
    pub members: Vec<Member>,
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
    pub fn exit(&mut self, actor: Actor, threads: u32) -> Outcome {
        let shape = &self.grid.shape;
        let own = &mut *self.memory.own;
        own.orders.retire(actor.warp);
        self.meetings.exit(actor.warp, threads, own.checks.races.then_some(&own.orders));
        let mut block = Gate::of_block(actor.warp, shape).warps(shape).rev();
        if block.all(|warp| self.meetings.width(warp) == 0) {
            self.end_block(actor)?;
        }
        self.check_warpgroup(actor)
    }

    /// Its shared memory is now another block's.
    fn end_block(&mut self, last: Actor) -> Outcome {
        let block = last.warp / self.grid.shape.warps_per_block();
        self.memory.own.has_ended[block] = true;
        let is_under_way =
            |it: &&Signalled| it.block == block && self.steps < it.started + COPY_STEPS;
        let copy = self.copies.signalled.iter().find(is_under_way);
        let Some(actor) = copy.and_then(|it| Some(it.batches.first()?.actor)) else {
            return Ok(());
        };
        let message = "a block ends while this copy to its shared memory is on its way";
        self.memory.object(Kind::UseAfterFree, actor, |_| {
            Finding::new(Kind::UseAfterFree, actor, 0, message)
        })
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
