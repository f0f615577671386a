//! Deciding what each instruction needs.

mod bounds;
mod group;
mod join;
mod need;
mod racing;
mod test;

use std::collections::BTreeSet;

use self::group::Group;
pub(super) use self::group::distance;
pub(super) use self::need::{Need, Rest, Target};
use self::test::Limits;
pub(super) use self::test::{Aligned, Bound, Bounds, Choice, Quantity, Test};
use super::analysis::{Facts, Influence, instructions_in};
use super::flatten::Flat;
use super::plan::INLINE_ENTRIES;
use super::{Kind, Limit, Plan, Table};
use crate::Refusal;
use crate::syntax::Function;
use crate::typed::{Flag, Instruction, Opcode, Operand};

/// All that is added to one kernel.
#[derive(Default)]
pub(super) struct Selection<'f, 'a> {
    pub tests: Vec<Test<'f, 'a>>,
    pub limits: Vec<Vec<Limit>>,
    /// The statements that load a value which another thread could change, and which a test
    /// depends on. They must not be repeated.
    pub pinned: Vec<usize>,
    pub trusts_constants: bool,
    pub trusts_arguments: BTreeSet<usize>,
    /// The statements at the head of a loop that may be waiting for a thread that has stopped.
    pub polls: Vec<usize>,
    /// Whether a thread that fails must go on, because a barrier counts on it.
    pub carries_on: bool,
}

impl Selection<'_, '_> {
    /// What the host must pass for these tests. It has no sites yet.
    pub fn plan(&self, kernel: &Function<'_>, entry: &str, kinds: Vec<Kind>) -> Plan {
        Plan {
            signature: kernel.signature(),
            entry: entry.to_owned(),
            kinds,
            limits: self.limits.clone(),
            table: self.needs_table().then_some(Table { capacity: INLINE_ENTRIES }),
            trusts_constants: self.trusts_constants,
            trusts_arguments: self.trusts_arguments.iter().copied().collect(),
            sites: Vec::new(),
        }
    }

    pub fn needs_table(&self) -> bool {
        let is_searched = |test: &&Test<'_, '_>| matches!(test.bounds, Bounds::Searched);
        self.tests.iter().filter(is_searched).any(|test| test.members[0].may_be_global())
    }
}

pub(super) fn select<'f, 'a>(
    facts: &Facts<'f, 'a>,
    flat: &Flat,
) -> Result<Selection<'f, 'a>, Refusal> {
    let mut selection = Selection::default();
    let mut limits = Limits::default();
    let mut all = Vec::new();
    for run in facts.flow.runs(facts.body) {
        let mut needs = Vec::new();
        for (at, instruction) in
            run.iter().flat_map(|&id| instructions_in(facts.body, &facts.flow.blocks[id]))
        {
            needs.extend(Need::all_of(facts, instruction, at).map_err(|reason| {
                let line = flat.place(&instruction.span).line;
                super::source::refusal(line, &instruction.mnemonic.to_string(), reason)
            })?);
        }
        all.extend(needs.iter().cloned());
        let groups = Group::all_of(facts, flat, needs).into_iter();
        let tests = groups.filter_map(|group| group.test(facts, &mut limits)).collect();
        selection.tests.extend(join::join(tests, &limits, &mut selection.limits));
    }
    selection.carries_on = facts.instructions().any(|(_, it)| barrier_operands(it).1.is_some());

    let influence = Influence::of(facts);
    racing::pin_loads(facts, &influence, &all, &mut selection);
    if !selection.carries_on {
        selection.polls = racing::waiting_loops(facts, &influence, &all);
    }
    Ok(selection)
}

/// The lanes that an instruction of a warp says take part in it.
pub(super) fn member_mask<'i, 'a>(instruction: &'i Instruction<'a>) -> Option<&'i Operand<'a>> {
    use Opcode::{BarWarp, Elect, Match, Redux, Shfl, Vote};
    let is_of_warp =
        matches!(instruction.mnemonic.opcode, BarWarp | Elect | Match | Redux | Shfl | Vote);
    instruction.operands.last().filter(|_| is_of_warp && instruction.mnemonic.has(Flag::Sync))
}

/// The number of a block's barrier, and its count of threads.
pub(super) fn barrier_operands<'i, 'a>(
    instruction: &'i Instruction<'a>,
) -> (Option<&'i Operand<'a>>, Option<&'i Operand<'a>>) {
    if !matches!(instruction.mnemonic.opcode, Opcode::Bar | Opcode::Barrier) {
        return (None, None);
    }
    // A reduction has its result before them, and its predicate after.
    let skipped = instruction.result_count();
    let own = &instruction.operands[skipped..];
    let own = &own[..own.len().saturating_sub(skipped)];
    (own.first(), own.get(1))
}
