//! What the four warps of a warpgroup do together: `wgmma` and `setmaxnreg`.
//!
//! A `wgmma` lasts until it is waited for. Its results are undefined until then, wherever they are moved to, and it
//! reads its factors a second time.

use super::meeting::Gate;
use super::step::Cx;
use super::team::Team;
use crate::check::finding::{Finding, Outcome};
use crate::check::{Cause, Doubt, Origin};
use crate::code::Fragment;
use crate::gpu::access::Actor;
use crate::gpu::lanes::{ALL, Slot};
use crate::report::Kind;

/// A warp may go on for ever without a wait. Past this many, a product takes the place of an earlier run of its own.
const MAX_PENDING: usize = 256;

/// The chunks of 16 bytes that a `wgmma` has read, and their elements of `size` bytes.
pub(super) struct Reading {
    pub addresses: Vec<u64>,
    pub size: usize,
    pub bits: Vec<u64>,
}

struct Pending {
    actor: Actor,
    group: u32,
    readings: Vec<Reading>,
    /// What its results have.
    doubt: Doubt,
}

/// One warp's part.
#[derive(Default)]
pub(super) struct Member {
    /// How many instructions of its warpgroup it has run.
    count: u32,
    committed: u32,
    pending: Vec<Pending>,
    /// How many more registers its threads have than at the start.
    more_registers: i64,
}

impl Team<'_, '_> {
    fn member(&mut self, warp: usize) -> &mut Member {
        self.members.resize_with(self.grid.shape.warps_per_team(), Member::default);
        &mut self.members[warp]
    }

    /// Fails if a thread of this warp's group has left, or was never there, and others have run more than it.
    pub fn check_warpgroup(&mut self, actor: Actor) -> Outcome {
        if self.members.is_empty() {
            return Ok(());
        }
        let warps = Gate::of_warpgroup(actor.warp, &self.grid.shape).warps(&self.grid.shape);
        let most = warps.clone().map(|warp| self.members[warp].count).max().unwrap_or(0);
        let is_behind = |warp| self.meetings.width(warp) < 32 && self.members[warp].count < most;
        if most == 0 || warps.len() == 4 && !warps.into_iter().any(is_behind) {
            return Ok(());
        }
        Err(partial(actor))
    }
}

fn partial(actor: Actor) -> Box<Finding> {
    let message = "all 128 threads of a warpgroup must run each `wgmma` and `setmaxnreg`, and some \
                   have exited or are not in the block";
    Finding::new(Kind::DivergentBarrier, actor, 0, message)
}

impl Cx<'_, '_, '_> {
    /// Counts an instruction that the whole warpgroup must run.
    pub fn join_warpgroup(&mut self) -> Outcome {
        if self.mask != ALL {
            return Err(partial(self.actor));
        }
        self.team.member(self.actor.warp).count += 1;
        self.team.check_warpgroup(self.actor)
    }

    /// One `wgmma` may add to the results of another, with no wait between them.
    pub fn chain(&mut self, sums: &Fragment) {
        for register in &sums.registers {
            let doubt = self.doubts.of(register.slot);
            if self.team.memory.own.origins.is_unfinished(doubt) && !doubt.is_computed {
                self.doubts.set(register.slot, ALL, Doubt::default());
            }
        }
    }

    /// Notes a `wgmma` whose results have just been written to `sums`.
    pub fn leave_pending(&mut self, sums: &Fragment, readings: Vec<Reading>) {
        let actor = self.actor;
        let own = &mut *self.team.memory.own;
        let origin = Origin { actor, cause: Cause::Product, lanes: ALL, sources: [0; 32] };
        let doubt =
            if own.checks.uninitialised { own.origins.add(origin) } else { Doubt::default() };
        for register in &sums.registers {
            if self.doubts.of(register.slot).lanes == 0 {
                self.doubts.set(register.slot, ALL, doubt);
            }
        }
        let Member { pending, committed, .. } = self.team.member(actor.warp);
        if pending.len() >= MAX_PENDING
            && let Some(earlier) = pending.iter().position(|it| it.actor.place == actor.place)
        {
            pending.remove(earlier);
        }
        pending.push(Pending { actor, group: *committed, readings, doubt });
    }

    pub fn commit_products(&mut self) {
        let committed = &mut self.team.member(self.actor.warp).committed;
        *committed = committed.wrapping_add(1);
    }

    /// Ends the warp's products, but for its newest `keep` groups.
    pub fn wait_for_products(&mut self, keep: u32) -> Outcome {
        let Member { pending, committed, .. } = self.team.member(self.actor.warp);
        let is_due = |it: &mut Pending| committed.wrapping_sub(it.group) > keep;
        let due: Vec<_> = pending.extract_if(.., is_due).collect();
        for done in &due {
            if !pending.iter().any(|it| it.actor.place == done.actor.place) {
                self.doubts.settle(done.doubt);
            }
        }
        due.iter().try_for_each(|it| self.read_again(it))
    }

    fn read_again(&mut self, product: &Pending) -> Outcome {
        if !self.team.memory.own.checks.races || self.team.memory.global().has_failed_check {
            return Ok(());
        }
        let waiter = std::mem::replace(&mut self.actor, product.actor);
        for Reading { addresses, size, bits } in &product.readings {
            let now = self.load_elements(addresses, 16, *size)?.bits;
            let Some(index) = now.iter().zip(bits).position(|(now, then)| now != then) else {
                continue;
            };
            self.team.memory.object(Kind::SharedRace, product.actor, |memory| {
                let place = memory.describe(addresses[index * size / 16], product.actor.warp, 0);
                let message =
                    format!("a `wgmma` reads {place}, which changed before it was waited for");
                Finding::new(Kind::SharedRace, product.actor, 0, message)
            })?;
        }
        self.actor = waiter;
        Ok(())
    }

    /// Says whether the warp has got its registers. It can have only those that others have given back. With no
    /// `.maxnreg` it is not known how many it had, and nothing changes.
    pub fn set_registers(&mut self, count: Slot, takes_more: bool) -> Outcome<bool> {
        let Some(first) = self.team.grid.kernel.max_registers else { return Ok(true) };
        let wanted = i64::from(self.uniform(count) as u32) - i64::from(first);
        let more = wanted - self.team.member(self.actor.warp).more_registers;
        if more != 0 && takes_more != (more > 0) {
            let message =
                "`setmaxnreg.inc` cannot lower the count of registers, nor `.dec` raise it";
            return self.fail(Kind::Trap, 0, message);
        }
        let shape = &self.team.grid.shape;
        let block = &self.team.members[Gate::of_block(self.actor.warp, shape).warps(shape)];
        if block.iter().map(|it| it.more_registers).sum::<i64>() + more > 0 {
            return Ok(false);
        }
        self.team.member(self.actor.warp).more_registers = wanted;
        self.join_warpgroup().map(|()| true)
    }
}
