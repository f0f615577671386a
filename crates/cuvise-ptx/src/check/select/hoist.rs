//! One test before a loop, in place of one in each round.
//!
//! It is for accesses that every round makes, at an address that stays or moves by a fixed stride. In a kernel with
//! `wgmma` they may have [masks](super::masks) too. The GPU works out the first round whose address is outside,
//! and fails if the loop's counter lets it get there.
//!
//! A counter can step over the values that would end the loop, and wrap. Its rounds are then not counted,
//! and the test fails. That is safe, and is no false report if the view is so short that the address
//! leaves it before such a counter could end. The plan [asks that](crate::check::Plan::longest) of the host.

use rustc_hash::FxHashMap;

use super::bounds::Coverage;
use super::group::Group;
use super::join::PLENTY_OF_BOUNDS;
use super::masks::{Mask, Masks};
use super::need::Condition;
use super::test::{Bounds, Ceiling, Quantity, Test, position_of};
use super::{Rest, Selection, Target};
use crate::check::analysis::{
    BlockId, Counter, Definitions, Facts, Formula, Induction, SimpleLoop, Stride, Walk,
    instructions_in,
};
use crate::typed::{Opcode, Statement};

/// A counter whose rounds are not counted moves by more than this times its factor before its loop ends.
/// An index that wraps jumps by this much or more.
const HALF_A_LAP: u64 = 1 << 31;

/// A test stays in its loop if it could not serve a view of this many bytes from before it.
const LEAST_LONGEST: u64 = 1 << 30;

/// The tests before one loop.
pub(in crate::check) struct Preheader<'f, 'a> {
    pub head: BlockId,
    pub entry: Entry,
    /// `None` if no address moves, and none has a mask.
    pub counter: Option<Counter<'a>>,
    pub tests: Vec<Hoisted<'f, 'a>>,
}

/// The statement that a loop's tests stand before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::check) enum Entry {
    /// The label at its head, which the code before it falls through to.
    Label(usize),
    /// The branch to its head, which may have a guard.
    Branch(usize),
}

pub(in crate::check) struct Hoisted<'f, 'a> {
    pub test: Test<'f, 'a>,
    /// The position of the bound for its lowest address.
    pub bound: usize,
    /// That address in the first round.
    pub first: Formula<'a>,
    /// `None` if it stays.
    pub walk: Option<Walk<'a>>,
    pub masks: Vec<Mask<'a>>,
}

pub(super) struct Hoister<'h, 'f, 'a> {
    facts: &'h Facts<'f, 'a>,
    loops: Vec<(&'h SimpleLoop, Preheader<'f, 'a>)>,
    /// For each block that every round of a loop runs, the last one too, that loop's position.
    homes: FxHashMap<BlockId, usize>,
    /// With these, it takes accesses that are masked, or whose alignment the GPU must test.
    definitions: Option<Definitions<'f, 'a>>,
}

impl<'h, 'f, 'a> Hoister<'h, 'f, 'a> {
    pub fn new(facts: &'h Facts<'f, 'a>, loops: &'h [SimpleLoop], takes_masks: bool) -> Self {
        let definitions = takes_masks.then(|| Definitions::of(facts)).flatten();
        let mut hoister =
            Self { facts, loops: Vec::new(), homes: FxHashMap::default(), definitions };
        for shape in loops.iter().filter(|_| !facts.values.is_rough) {
            let Some(entry) = entry(facts, shape) else { continue };
            let exits = exits(facts, shape);
            let counter = match exits[..] {
                [exit] if facts.flow.dominates(exit, shape.latch) => {
                    Induction::of(facts, shape).counter(exit)
                }
                _ => None,
            };
            let is_always_run = |&&id: &&BlockId| {
                exits.iter().chain([&shape.latch]).all(|&end| facts.flow.dominates(id, end))
            };
            let position = hoister.loops.len();
            hoister
                .homes
                .extend(shape.blocks.iter().filter(is_always_run).map(|&id| (id, position)));
            let preheader = Preheader { head: shape.head, entry, counter, tests: Vec::new() };
            hoister.loops.push((shape, preheader));
        }
        hoister
    }

    /// Says whether `group` is now tested before its loop.
    pub fn hoist(&mut self, group: &Group<'f, 'a>, selection: &mut Selection<'f, 'a>) -> bool {
        self.try_hoist(group, selection).is_some()
    }

    fn try_hoist(
        &mut self,
        group: &Group<'f, 'a>,
        selection: &mut Selection<'f, 'a>,
    ) -> Option<()> {
        let facts = self.facts;
        let need = &group.members[0];
        let (shape, preheader) =
            &mut self.loops[*self.homes.get(&facts.flow.block_of(need.at)?)?];
        let Target::Argument(argument) = need.target else { return None };
        let cover = group.shape(facts);
        let is_plain = matches!(need.rest, Rest::Nothing)
            && need.guard(facts) == Some(Condition::Always)
            && cover.alignment.is_none();
        if selection.bounds.len() >= PLENTY_OF_BOUNDS {
            return None;
        }
        let Masks { all: masks, size } = match is_plain {
            true => Masks::NONE,
            false => Masks::of(facts, self.definitions.as_ref()?, shape, need)?,
        };
        let cover = Coverage { span: size.unwrap_or(cover.span), ..cover };
        let bound = cover.comparison(facts, Some(Quantity::Offset), true)?.bound;

        let base = facts.values.base(need.address, need.at)?;
        let induction = Induction::of(facts, shape);
        let offset = need.address.offset.wrapping_add(cover.lowest) as u64;
        let first = Formula::Constant(offset).plus(induction.first(base)?, 1);
        let walk = if induction.is_invariant(base) { None } else { Some(induction.walk(base)?) };
        if !masks.is_empty() && preheader.counter.is_none() {
            return None;
        }
        if let Some(walk) = &walk {
            let bytes = longest_view(preheader.counter.as_ref()?, &walk.stride)?;
            selection.limit_length(facts.pointer_number(argument), bytes);
        }

        let bound = position_of(bound, &mut selection.bounds);
        let test = Test {
            members: group.members.clone(),
            lowest: cover.lowest,
            span: cover.span,
            bounds: Bounds::Below(Quantity::Offset, Ceiling::Bound(bound)),
            alignment: cover.alignment,
            partners: Vec::new(),
        };
        preheader.tests.push(Hoisted { test, bound, first, walk, masks });
        Some(())
    }

    pub fn finish(self) -> Vec<Preheader<'f, 'a>> {
        let mut all: Vec<_> = self.loops.into_iter().map(|(_, preheader)| preheader).collect();
        all.retain(|preheader| !preheader.tests.is_empty());
        for Preheader { counter, tests, .. } in &mut all {
            counter.take_if(|_| tests.iter().all(|it| it.walk.is_none() && it.masks.is_empty()));
        }
        all
    }
}

/// The most bytes that an address is sure to leave while its counter goes half a lap.
fn longest_view(counter: &Counter<'_>, address: &Stride<'_>) -> Option<u64> {
    let Counter { stride: counter, bits, .. } = counter;
    let amounts = match counter.constant_size() {
        _ if !counter.factor.unsigned_abs().is_power_of_two() => return None,
        // Each lap has the same values, so if one does not end the loop, none does.
        Some(size) if size.is_power_of_two() && *bits == 32 => HALF_A_LAP,
        // An amount of 0 does not move, and is never reported for that.
        Some(size) => {
            HALF_A_LAP.checked_div(size.into())? * u64::from(address.constant_size().unwrap_or(1))
        }
        // The same bits are no smaller without a sign than with one.
        None if counter.sum == address.sum && (counter.is_signed || !address.is_signed) => {
            HALF_A_LAP
        }
        None => return None,
    };
    let bytes = amounts.min(HALF_A_LAP) << address.factor.trailing_zeros();
    (bytes >= LEAST_LONGEST).then_some(bytes)
}

/// The blocks at whose end a thread can leave the loop, or the kernel.
pub(super) fn exits(facts: &Facts<'_, '_>, shape: &SimpleLoop) -> Vec<BlockId> {
    let can_leave = |&id: &BlockId| {
        let block = &facts.flow.blocks[id];
        let last = facts.last_of(id).map(|last| last.mnemonic.opcode);
        matches!(last, Some(Opcode::Exit | Opcode::Trap))
            || block.statements.end == facts.body.statements.len()
            || block.successors.iter().any(|next| shape.blocks.binary_search(next).is_err())
    };
    shape.blocks.iter().copied().filter(can_leave).collect()
}

/// `None` if there is no place for code that runs just before the loop.
pub(super) fn entry(facts: &Facts<'_, '_>, shape: &SimpleLoop) -> Option<Entry> {
    let before = &facts.flow.blocks[shape.before];
    let start = facts.flow.blocks[shape.head].statements.start;
    let is_next = before.statements.end == start;
    match facts.last_of(shape.before).map(|last| (last.mnemonic.opcode, last.guard)) {
        Some((Opcode::BrxIdx, _)) => None,
        Some((Opcode::Bra, Some(_))) if is_next => {
            (before.successors.len() == 2).then_some(Entry::Label(start))
        }
        Some((Opcode::Bra, _)) => Some(Entry::Branch(before.statements.end - 1)),
        _ => {
            // No code can stand between two labels.
            let first = facts.body.statements[before.statements.clone()].first();
            let is_bare = instructions_in(facts.body, before).next().is_none()
                && matches!(first, Some(Statement::Label(_)));
            (is_next && !is_bare).then_some(Entry::Label(start))
        }
    }
}
