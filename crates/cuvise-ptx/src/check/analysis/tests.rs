//! The quick algorithms on random branches, against what they are defined to find.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::control::Control;
use super::{BlockId, Flow, Loops};
use crate::syntax;
use crate::typed::{Body, Module, Opcode, Statement};

/// Runs `test` on a kernel whose blocks end as `endings` say: with an opcode and a guard, and a label.
fn with_flow(endings: &[(&str, usize)], test: impl FnOnce(&Flow, &Body<'_>)) {
    let block = |(id, &(ending, to)): (usize, &(&str, usize))| match ending.ends_with("bra") {
        true => format!("L{id}: {ending} L{};\n", to % endings.len()),
        false => format!("L{id}: {ending};\n"),
    };
    let blocks: String = endings.iter().enumerate().map(block).collect();
    let text =
        format!(".version 7.0\n.target sm_60\n.entry k() {{ .reg .pred %p; {blocks} exit; }}");
    let parsed = syntax::Module::parse(&text).unwrap();
    let module = Module::new(&text, &parsed.items);
    let body = module.body(module.functions().next().unwrap()).unwrap();
    test(&Flow::of(&body), &body);
}

fn endings() -> impl Strategy<Value = Vec<(&'static str, usize)>> {
    let ending = prop_oneof![
        12 => Just("@%p bra"), 2 => Just("bra"), 1 => Just("@%p exit"), 1 => Just("exit"), 1 => Just("trap"),
    ];
    prop::collection::vec((ending, 0..100_usize), 1..24)
}

/// `starts`, and all that can run after them, on paths without `avoided`.
fn reached(flow: &Flow, starts: &[BlockId], avoided: Option<BlockId>) -> BTreeSet<BlockId> {
    let mut found = BTreeSet::new();
    let mut pending = starts.to_vec();
    while let Some(id) = pending.pop() {
        if Some(id) != avoided && found.insert(id) {
            pending.extend(&flow.blocks[id].successors);
        }
    }
    found
}

fn may_exit(flow: &Flow, body: &Body<'_>, id: BlockId) -> bool {
    let last = body.statements[flow.blocks[id].statements.clone()].last();
    matches!(last, Some(Statement::Instruction(it)) if it.mnemonic.opcode == Opcode::Exit)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn block_dominates_those_that_cannot_run_without_it(endings in endings()) {
        with_flow(&endings, |flow, _| {
            for first in 0..flow.blocks.len() {
                let without = reached(flow, &[0], Some(first));
                for second in 0..flow.blocks.len() {
                    assert_eq!(flow.dominates(first, second), !without.contains(&second));
                }
            }
        });
    }

    #[test]
    fn branches_take_the_blocks_before_their_ways_meet(
        endings in endings(),
        branches in prop::collection::vec(0..100_usize, 1..8),
    ) {
        with_flow(&endings, |flow, body| {
            let count = flow.blocks.len();
            let mut control = Control::of(flow, body);
            let mut expected = BTreeSet::new();
            let mut taken = Vec::new();
            for branch in branches.iter().map(|it| it % count) {
                let can_end = |avoided| reached(flow, &[branch], avoided).iter().any(|&it| may_exit(flow, body, it));
                let meetings = (0..count).filter(|&it| it != branch && can_end(None) && !can_end(Some(it)));
                let regions = meetings.map(Some).chain([None]).map(|last| reached(flow, &flow.blocks[branch].successors, last));
                expected.extend(regions.min_by_key(BTreeSet::len).unwrap());
                taken.extend(control.take(branch));
                taken.sort_unstable();
                assert_eq!(taken, Vec::from_iter(expected.iter().copied()));
            }
        });
    }

    #[test]
    fn loop_is_left_from_a_block_with_a_way_out(endings in endings(), counted: u64) {
        with_flow(&endings, |flow, body| {
            let counts = |id: BlockId| counted >> id & 1 == 1;
            let loops = Loops::of(flow);
            let are_left = loops.are_left(|id| may_exit(flow, body, id), counts);
            for head in loops.heads().filter(|&it| !loops.has_side_entry(it)) {
                let comes_back = |id| reached(flow, &[id], Some(head)).iter().any(|&it| {
                    flow.dominates(head, it) && flow.blocks[it].successors.contains(&head)
                });
                let is_inside = |id| id == head || flow.dominates(head, id) && comes_back(id);
                let leaves = |id| may_exit(flow, body, id) || !flow.blocks[id].successors.iter().all(|&it| is_inside(it));
                assert_eq!(are_left[head], (0..flow.blocks.len()).any(|id| is_inside(id) && counts(id) && leaves(id)));
            }
        });
    }
}
