//! Deciding what each instruction needs.

mod barriers;
mod bounds;
mod footprint;
mod group;
mod hoist;
mod join;
mod meeting;
mod need;
mod racing;
mod test;
mod tight;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use self::barriers::Counting;
pub(super) use self::barriers::{BARRIERS, barrier_operands};
use self::group::Group;
pub(super) use self::group::distance;
use self::hoist::Hoister;
pub(super) use self::hoist::{Entry, Hoisted, Preheader};
pub(super) use self::meeting::{
    is_of_matrices, member_mask, must_not_be_reached_after_failure, needs_stop,
};
pub(super) use self::need::{Change, Need, Rest, Target};
pub(super) use self::test::{Aligned, Bounds, Ceiling, Quantity, Test};
pub(super) use self::tight::{Ending, TightLoop};
use super::analysis::{Facts, Loops, instructions_in};
use super::flatten::Flat;
use super::state::State;
use super::{Bound, Footprint, Limit, Plan, Region, Variant, kinds};
use crate::Refusal;
use crate::syntax::Function;

/// All that is added to one kernel.
#[derive(Default)]
pub(super) struct Selection<'f, 'a> {
    pub tests: Vec<Test<'f, 'a>>,
    /// The tests that stand before a loop. Only a lean kernel has these, or tight loops.
    pub preheaders: Vec<Preheader<'f, 'a>>,
    pub tight_loops: Vec<TightLoop>,
    pub bounds: Vec<Bound>,
    longest: BTreeMap<usize, u64>,
    /// The statements that load a value which another thread could change, and which a test
    /// depends on. They must not be repeated.
    pub pinned: Vec<usize>,
    pub trusts_constants: bool,
    pub apart: BTreeSet<[usize; 2]>,
    /// The statements at the head of a loop that may be waiting for a thread that has stopped.
    pub polls: Vec<usize>,
    pub counting: Counting,
    footprint: Footprint,
    /// `None` unless the kernel is lean.
    proved: Option<FxHashSet<usize>>,
}

impl Selection<'_, '_> {
    /// Whether the host shows for each launch that this statement's accesses and operands are right.
    pub fn is_proved(&self, at: usize) -> bool {
        self.proved.as_ref().is_some_and(|all| all.contains(&at))
    }

    /// Whether the least quantity that `bound` lets pass is 0 in every launch. Each pointer of a lean
    /// kernel is the start of its view.
    pub fn starts_at_zero(&self, bound: &Bound) -> bool {
        self.proved.is_some() && bound.origin.is_none() && bound.usual_start() == 0
    }

    /// Has the host keep views of over `bytes` from this pointer of a lean kernel.
    fn limit_length(&mut self, pointer: usize, bytes: u64) {
        let longest = self.longest.entry(pointer).or_insert(bytes);
        *longest = bytes.min(*longest);
    }

    /// A bound that may let all 2^32 indices pass has a count of 64 bits, which takes two comparisons. So a
    /// lean kernel does without the last index, and is not for views that have it.
    fn shorten_counts(&mut self) {
        const LAST: i64 = u32::MAX as i64;
        let mut limits = Vec::new();
        for bound in self.bounds.iter_mut().filter(|it| it.domain == (0..LAST + 1)) {
            bound.domain.end = LAST;
            limits.extend_from_slice(&bound.limits);
        }
        for Limit { region, start, shift, .. } in limits {
            if let Region::Pointer(pointer) = region {
                self.limit_length(pointer, ((LAST << shift) + start) as u64);
            }
        }
    }

    /// What the host must pass for these tests. It has no sites yet.
    pub fn plan(&self, facts: &Facts<'_, '_>, kernel: &Function<'_>, entry: &str) -> Plan {
        let is_searched = |test: &&Test<'_, '_>| matches!(test.bounds, Bounds::Searched);
        Plan {
            signature: kernel.signature(),
            entry: entry.to_owned(),
            variant: if self.proved.is_some() { Variant::Lean } else { Variant::Full },
            kinds: kinds::of(facts),
            fields: facts.pointer_fields().collect(),
            bounds: self.bounds.clone(),
            has_table: self
                .tests
                .iter()
                .filter(is_searched)
                .any(|it| it.members[0].may_be_global()),
            trusts_constants: self.trusts_constants,
            apart: self.apart.iter().copied().collect(),
            longest: self.longest.clone(),
            counters: self.counting.counters,
            sites: Vec::new(),
            footprint: self.footprint.clone(),
            conditions: None,
            lean_twin: None,
        }
    }
}

/// The accesses of each [run](super::analysis::Flow::runs) of blocks.
pub(super) fn needs<'f, 'a>(
    facts: &Facts<'f, 'a>,
    flat: &Flat,
) -> Result<Vec<Vec<Need<'f, 'a>>>, Refusal> {
    let mut runs = Vec::new();
    for run in facts.flow.runs(facts.body) {
        let mut needs = Vec::new();
        for (at, instruction) in
            run.iter().flat_map(|&id| instructions_in(facts.body, &facts.flow.blocks[id]))
        {
            needs.extend(Need::all_of(facts, instruction, at).map_err(|reason| {
                let line = flat.place(&instruction.span).line.clone();
                super::source::refusal(line, &instruction.mnemonic.to_string(), reason)
            })?);
        }
        runs.push(needs);
    }
    need::pair_loads_with_atomics(&mut runs);
    Ok(runs)
}

/// What a kernel gets whose launches are all proved: no test.
pub(super) fn nothing<'f, 'a>(
    facts: &Facts<'f, 'a>,
    state: &State<'_>,
    needs: &[Need<'f, 'a>],
) -> Selection<'f, 'a> {
    Selection { footprint: footprint::of(facts, needs, state), ..Selection::default() }
}

/// For a [lean](Variant::Lean) kernel, `proved` has the statements that the host vouches for.
pub(super) fn select<'f, 'a>(
    facts: &Facts<'f, 'a>,
    flat: &Flat,
    state: &State<'_>,
    mut runs: Vec<Vec<Need<'f, 'a>>>,
    allows_overlap: bool,
    proved: Option<FxHashSet<usize>>,
) -> Selection<'f, 'a> {
    let all = runs.concat();
    let mut selection = Selection { proved, ..Selection::default() };
    for needs in &mut runs {
        needs.retain(|need| !selection.is_proved(need.at));
    }
    let tested = runs.concat();
    let is_lean = selection.proved.is_some();
    let loops = if is_lean { Loops::of(&facts.flow).simple() } else { Vec::new() };
    let mut hoister = Hoister::new(facts, &loops);
    for needs in runs {
        let mut groups = Group::all_of(facts, flat, needs);
        groups.retain(|group| !hoister.hoist(group, &mut selection));
        let tests = join::join(facts, groups, &mut selection.bounds);
        selection.tests.extend(tests);
    }
    selection.preheaders = hoister.finish();
    if is_lean {
        selection.shorten_counts();
    }
    racing::pin_loads(facts, &all, &tested, allows_overlap, &mut selection);
    selection.polls = racing::waiting_loops(facts, &all);
    tight::tighten(facts, flat, &loops, &mut selection);
    selection.counting = Counting::of(facts);
    selection.footprint = footprint::of(facts, &all, state);
    selection
}
