//! The loops of a kernel with `wgmma`, in which a thread that has failed runs on.
//!
//! ptxas has a thread wait for its products before it exits. If only some lanes may exit there, it makes all the
//! kernel's products wait for each other. So such a thread stays until its warp can leave as one, but it must not
//! stay for ever. This sorts the loops by what sees to that.

use rustc_hash::FxHashSet;

use super::hoist::{Entry, entry, exits};
use super::{Need, barrier_operands, steering, waits};
use crate::check::analysis::{
    BlockId, Facts, Induction, Loops, Relation, SimpleLoop, instructions_in,
};
use crate::check::family::{WARPGROUP, is_of_warpgroup};
use crate::typed::{Flag, Instruction, Operand};

#[derive(Default)]
pub(in crate::check) struct Running {
    pub calm_loops: Vec<CalmLoop>,
    /// The first statement of each loop that a thread which has failed could go round for ever.
    pub endless: FxHashSet<usize>,
    /// The same of those that end whatever other threads do: the calm loops, and the waits.
    pub finite: FxHashSet<usize>,
    /// The statements that a thread which has failed must not come to, for their [steering].
    pub steered: FxHashSet<usize>,
}

/// A loop with a `wgmma` in each round, which a counter ends. If no thread can leave inside it, its warpgroup
/// meets once, before it.
pub(in crate::check) struct CalmLoop {
    pub entry: Entry,
    pub blocks: Vec<BlockId>,
    /// The products and the barriers for 128 threads that each round has. All of the warpgroup comes to those, so
    /// they wait for no other thread.
    pub joint: FxHashSet<usize>,
}

impl Running {
    /// With the shape of each calm loop.
    pub fn of<'a>(facts: &Facts<'_, 'a>, needs: &[Need<'_, 'a>]) -> (Self, Vec<SimpleLoop>) {
        let flow = &facts.flow;
        let loops = Loops::of(flow);
        let waits = waits::all_of(facts, &loops);
        // The warpgroup meets at a product, unless the loop is calm.
        let mut meeting = FxHashSet::default();
        for (id, block) in flow.blocks.iter().enumerate() {
            let is_product = |it: &Instruction<'_>| it.guard.is_none() && is_of_warpgroup(it);
            if instructions_in(facts.body, block).any(|(_, it)| is_product(it)) {
                let head = loops.around(id).next();
                meeting
                    .extend(head.filter(|&it| loops.latches(it).all(|it| flow.dominates(id, it))));
            }
        }
        let is_left = |head: &BlockId| {
            (waits.contains(head) || meeting.contains(head)) && !loops.has_side_entry(*head)
        };
        let endless = loops.heads().filter(|head| !is_left(head));
        let endless = endless.map(|head| flow.blocks[head].statements.start).collect();

        let mut shapes = loops.simple_but_for(|inner| waits.contains(&inner));
        shapes.retain(|shape| meeting.contains(&shape.head) && !facts.values.is_rough);
        let calm = |shape| Some((CalmLoop::of(facts, &loops, &shape)?, shape));
        let (calm_loops, shapes): (_, Vec<_>) = shapes.into_iter().filter_map(calm).unzip();
        let finite = shapes.iter().map(|it| it.head).chain(waits.iter().copied());
        let finite = finite.map(|head| flow.blocks[head].statements.start).collect();
        let mut steered = steering::all_of(facts, needs, &shapes);
        for id in shapes.iter().map(|it| it.latch).chain(waits) {
            steered.remove(&(flow.blocks[id].statements.end - 1));
        }
        (Self { calm_loops, endless, finite, steered }, shapes)
    }
}

impl CalmLoop {
    fn of(facts: &Facts<'_, '_>, loops: &Loops<'_>, shape: &SimpleLoop) -> Option<Self> {
        let entry = entry(facts, shape)?;
        // With the one exit at its end, all that enter it come to its products.
        let exit = Some(shape.latch).filter(|&latch| exits(facts, shape) == [latch])?;
        let counter = Induction::of(facts, shape).counter(exit)?;
        if matches!(counter.relation, Relation::Unequal)
            && counter.stride.constant_size() != Some(1)
        {
            return None;
        }
        let is_run_once = |&&id: &&BlockId| {
            facts.flow.dominates(id, shape.latch) && loops.around(id).next() == Some(shape.head)
        };
        let blocks = shape.blocks.iter().filter(is_run_once);
        let code = blocks.flat_map(|&id| instructions_in(facts.body, &facts.flow.blocks[id]));
        let is_joint = |&(_, it): &(usize, &Instruction<'_>)| {
            let is_barrier = match barrier_operands(it) {
                (Some(Operand::Integer(_)), Some(&Operand::Integer(threads))) => {
                    threads == u64::from(WARPGROUP)
                }
                _ => false,
            };
            it.guard.is_none()
                && (is_of_warpgroup(it) || is_barrier && !it.mnemonic.has(Flag::Arrive))
        };
        let joint = code.filter(is_joint).map(|(at, _)| at).collect();
        Some(Self { entry, blocks: shape.blocks.clone(), joint })
    }
}
