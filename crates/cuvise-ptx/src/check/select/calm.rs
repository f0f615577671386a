//! The loops of a kernel with `wgmma`, in which a thread that has failed runs on.
//!
//! ptxas has a thread wait for its products before it exits. If only some lanes may exit there, it makes all the
//! kernel's products wait for each other. So such a thread stays until its warp can leave as one, but it must not
//! stay for ever. This sorts the loops by what sees to that.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::hoist::{Entry, entry, exits};
use super::test::{Test, position_of};
use super::{Need, Rest, Selection, Target, needs_stop};
use crate::check::analysis::{
    BlockId, Facts, Formula, Induction, Loops, Relation, SimpleLoop, Walk, instructions_in,
};
use crate::check::family::{is_of_warpgroup, is_wait};
use crate::check::{Bound, Limit, Region};
use crate::typed::{Comparison, Instruction, Intent, Memory, Opcode, Operand};

#[derive(Default)]
pub(in crate::check) struct Running<'a> {
    pub calm_loops: Vec<CalmLoop<'a>>,
    /// The first statement of each loop that a thread which has failed could go round for ever.
    pub endless: FxHashSet<usize>,
}

/// A loop with a `wgmma` in each round, which a counter ends. If no thread can leave inside it, its warpgroup
/// meets once, before it.
pub(in crate::check) struct CalmLoop<'a> {
    pub entry: Entry,
    pub blocks: Vec<BlockId>,
    pub stretches: Vec<Paced<'a>>,
}

/// Straight code in each round of a calm loop, whose tested addresses all move by fixed strides. It runs with no
/// tests for as many rounds as they are all sure to be right, and after that with them.
pub(in crate::check) struct Paced<'a> {
    pub statements: Range<usize>,
    pub addresses: Vec<Moving<'a>>,
}

pub(in crate::check) struct Moving<'a> {
    /// The position of its bound.
    pub bound: usize,
    /// What it is in the first round.
    pub first: Formula<'a>,
    /// `None` if it stays.
    pub walk: Option<Walk<'a>>,
    pub alignment: u64,
}

impl<'a> Running<'a> {
    pub fn of<'f>(facts: &Facts<'f, 'a>, selection: &mut Selection<'f, 'a>) -> Self {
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
        let calm_loops =
            shapes.iter().filter_map(|it| CalmLoop::of(facts, &loops, it, selection)).collect();
        Self { calm_loops, endless }
    }
}

impl<'a> CalmLoop<'a> {
    fn of<'f>(
        facts: &Facts<'f, 'a>,
        loops: &Loops<'_>,
        shape: &SimpleLoop,
        selection: &mut Selection<'f, 'a>,
    ) -> Option<Self> {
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
        let stretches = blocks.flat_map(|&id| Paced::all_in(facts, shape, id, selection)).collect();
        Some(Self { entry, blocks: shape.blocks.clone(), stretches })
    }
}

impl<'a> Paced<'a> {
    fn all_in<'f>(
        facts: &Facts<'f, 'a>,
        shape: &SimpleLoop,
        block: BlockId,
        selection: &mut Selection<'f, 'a>,
    ) -> Vec<Self> {
        let Selection { tests, bounds, .. } = selection;
        let mut covering = FxHashMap::<usize, Vec<(&Test<'f, 'a>, &Need<'f, 'a>)>>::default();
        for test in tests.iter() {
            for need in test.with_partners().flat_map(|it| &it.members) {
                covering.entry(need.at).or_default().push((test, need));
            }
        }
        let is_plain = |it: &Instruction<'_>| match it.memory() {
            Memory::Untouched => !needs_stop(it),
            _ => matches!(it.mnemonic.opcode, Opcode::Ld | Opcode::CpAsync) && !needs_stop(it),
        };
        let code: Vec<_> = instructions_in(facts.body, &facts.flow.blocks[block]).collect();
        let stretch = |run: &[(usize, &Instruction<'a>)]| {
            let tested: Vec<_> =
                run.iter().filter_map(|(at, _)| covering.get(at)).flatten().collect();
            let statements = tested.first()?.1.at..tested.last()?.1.at + 1;
            let all = |test: &Test<'_, '_>| {
                test.with_partners()
                    .flat_map(|it| &it.members)
                    .all(|it| statements.contains(&it.at))
            };
            if !tested.iter().all(|(test, _)| all(test)) {
                return None;
            }
            let addresses = tested.iter().map(|(_, need)| Moving::of(facts, shape, need, bounds));
            Some(Self { addresses: addresses.collect::<Option<_>>()?, statements })
        };
        code.split(|(_, it)| !is_plain(it)).filter_map(stretch).collect()
    }
}

impl<'a> Moving<'a> {
    fn of(
        facts: &Facts<'_, 'a>,
        shape: &SimpleLoop,
        need: &Need<'_, 'a>,
        bounds: &mut Vec<Bound>,
    ) -> Option<Self> {
        let (Target::Argument(argument), Intent::Read) = (need.target, need.intent) else {
            return None;
        };
        let bytes = match need.rest {
            Rest::Nothing | Rest::Unless(_) => need.bytes,
            Rest::Size(size) if facts.greatest(size, need.at)? <= need.alignment => need.alignment,
            _ => return None,
        };
        let base = facts.values.base(need.address, need.at)?;
        let induction = Induction::of(facts, shape);
        let first = Formula::Constant(need.address.offset as u64).plus(induction.first(base)?, 1);
        let walk = if induction.is_invariant(base) { None } else { Some(induction.walk(base)?) };
        let pointer = facts.pointer_number(argument);
        let region = Region::Pointer(pointer);
        let limit = Limit {
            region,
            start: 0,
            span: bytes as i64,
            shift: 0,
            misalignment: 0,
            writes: false,
        };
        let bound = position_of(Bound::of_addresses(pointer, vec![limit]), bounds);
        Some(Self { bound, first, walk, alignment: need.alignment })
    }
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
