//! The loops of a kernel with `wgmma`, in which a thread that has failed runs on.
//!
//! ptxas has a thread wait for its products before it exits. If only some lanes may exit there, it makes all the
//! kernel's products wait for each other. So such a thread stays until its warp can leave as one, but it must not
//! stay for ever. This sorts the loops by what sees to that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::hoist::{Entry, entry, exits};
use super::{Need, barrier_operands, member_mask, needs_stop};
use crate::check::analysis::{
    BlockId, Dependence, Facts, Induction, Loops, Relation, SimpleLoop, instructions_in,
};
use crate::check::family::{WARPGROUP, is_of_warpgroup, is_wait};
use crate::syntax::Space;
use crate::typed::{Comparison, Flag, Instruction, Opcode, Operand};

/// So many calm loops are looked at each by itself, which takes a pass over the kernel.
const MAX_APART: usize = 16;

#[derive(Default)]
pub(in crate::check) struct Running {
    pub calm_loops: Vec<CalmLoop>,
    /// The first statement of each loop that a thread which has failed could go round for ever.
    pub endless: FxHashSet<usize>,
    /// The same of those that end whatever other threads do: the calm loops, and the waits.
    pub finite: FxHashSet<usize>,
    /// The branches and the waits for others that a loaded value steers. A skipped load could send a thread another
    /// way than its warp there.
    pub steered: FxHashSet<usize>,
}

/// A loop with a `wgmma` in each round, which a counter ends. If no thread can leave inside it, its warpgroup
/// meets once, before it.
pub(in crate::check) struct CalmLoop {
    pub entry: Entry,
    pub blocks: Vec<BlockId>,
    /// The products and the barriers for 128 threads that each round has. All of the warpgroup comes to those, so
    /// they wait for no other thread.
    pub joint: Vec<usize>,
}

impl Running {
    /// With the shape of each calm loop.
    pub fn of<'a>(facts: &Facts<'_, 'a>, needs: &[Need<'_, 'a>]) -> (Self, Vec<SimpleLoop>) {
        let flow = &facts.flow;
        let loops = Loops::of(flow);
        let waits: FxHashSet<_> =
            loops.heads().filter(|&it| is_left_after_wait(facts, &loops, it)).collect();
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
        let mut finite_waits = waits.clone();
        finite_waits.retain(is_left);
        for (id, block) in flow.blocks.iter().enumerate() {
            for head in block.successors.iter().flat_map(|&next| loops.left_by(id, next)) {
                if head != id {
                    finite_waits.remove(&head);
                }
            }
        }
        let finite = shapes.iter().map(|it| it.head).chain(finite_waits.iter().copied());
        let finite = finite.map(|head| flow.blocks[head].statements.start).collect();

        // No thread enters a calm loop after a failure, so only its own loads count in it.
        let mut all =
            FxHashSet::from_iter(steered(facts, needs, &Vec::from_iter(0..flow.blocks.len())));
        for shape in shapes.iter().take(MAX_APART) {
            for at in shape.blocks.iter().flat_map(|&id| flow.blocks[id].statements.clone()) {
                all.remove(&at);
            }
            all.extend(steered(facts, needs, &shape.blocks));
        }
        for id in shapes.iter().map(|it| it.latch).chain(finite_waits) {
            all.remove(&(flow.blocks[id].statements.end - 1));
        }
        (Self { calm_loops, endless, finite, steered: all }, shapes)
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
            let is_barrier = matches!(barrier_operands(it), (Some(Operand::Integer(_)), Some(&Operand::Integer(threads))) if threads == u64::from(WARPGROUP));
            it.guard.is_none()
                && (is_of_warpgroup(it) || is_barrier && !it.mnemonic.has(Flag::Arrive))
        };
        let joint = code.filter(is_joint).map(|(at, _)| at).collect();
        Some(Self { entry, blocks: shape.blocks.clone(), joint })
    }
}

/// The statements of `blocks` that are steered by what is loaded in them.
fn steered<'a>(facts: &Facts<'_, 'a>, needs: &[Need<'_, 'a>], blocks: &[BlockId]) -> Vec<usize> {
    let is_source = |need: &&Need<'_, 'a>| {
        let is_inside =
            facts.flow.block_of(need.at).is_some_and(|it| blocks.binary_search(&it).is_ok());
        is_inside && !is_wait(need.instruction) && need.known_space() != Some(Space::Param)
    };
    let loaded = Dependence::on(facts, needs.iter().filter(is_source).map(|it| it.instruction));
    let is_steered = |&(_, it): &(usize, &Instruction<'a>)| {
        let (number, threads) = barrier_operands(it);
        let index = it.operands.first().filter(|_| it.mnemonic.opcode == Opcode::BrxIdx);
        let operands = [number, threads, member_mask(it), index].into_iter().flatten();
        let mut names = operands.flat_map(Operand::names).chain(it.guard.map(|it| it.predicate));
        needs_stop(it) && names.any(|it| loaded.has(it))
    };
    let code = blocks.iter().flat_map(|&id| instructions_in(facts.body, &facts.flow.blocks[id]));
    code.filter(is_steered).map(|(at, _)| at).collect()
}

/// Whether the head of a loop waits for an `mbarrier`, and leaves the loop once that has succeeded.
fn is_left_after_wait(facts: &Facts<'_, '_>, loops: &Loops<'_>, head: BlockId) -> bool {
    let block = &facts.flow.blocks[head];
    let mut known = FxHashMap::default();
    for (_, instruction) in instructions_in(facts.body, block) {
        let value = |operand: &Operand<'_>| match operand {
            Operand::Integer(value) => Some(*value),
            _ => known.get(&operand.register()?.id).copied(),
        };
        let mnemonic = &instruction.mnemonic;
        let result = match (mnemonic.opcode, &instruction.operands[..]) {
            _ if instruction.guard.is_some() => None,
            _ if is_wait(instruction) => Some(1),
            (Opcode::Selp, [_, chosen, _, choice]) if value(choice) == Some(1) => value(chosen),
            (Opcode::Setp, [Operand::Name(_), a, b]) => {
                match (mnemonic.get(), value(a), value(b)) {
                    (Some(Comparison::Eq), Some(a @ ..2), Some(b @ ..2)) => Some((a == b).into()),
                    (Some(Comparison::Ne), Some(a @ ..2), Some(b @ ..2)) => Some((a != b).into()),
                    _ => None,
                }
            }
            _ => None,
        };
        for register in instruction.written().into_iter().filter_map(|it| it.register()) {
            known.remove(&register.id);
            known.extend(result.map(|value| (register.id, value)));
        }
    }
    let branch = facts.last_of(head).filter(|it| it.mnemonic.opcode == Opcode::Bra);
    let Some(guard) = branch.and_then(|it| it.guard) else { return false };
    let Some(&value) = guard.predicate.register().and_then(|it| known.get(&it.id)) else {
        return false;
    };
    let is_taken = (value == 1) != guard.is_negated;
    let next = facts.flow.block_of(block.statements.end);
    let mut ways = block.successors.iter().filter(|&&it| (Some(it) != next) == is_taken);
    ways.next().is_some_and(|&to| loops.left_by(head, to).next().is_some())
}
