//! Finding a kernel's pure outputs: the arguments that it never reads, and writes at places that do
//! not depend on what is in memory.
//!
//! Two launches with the same arguments set the same bytes of such an output. So a graph need not
//! clear it between replays. No check relies on this.

use std::collections::BTreeSet;

use super::analysis::{Facts, Influence, Registers, instructions_in};
use super::select::{Need, Target};
use super::source::Source;
use super::{allow, flatten};
use crate::cut::{Builds, Index};
use crate::syntax::{self, Space};
use crate::typed::{Instruction, Intent, Opcode};

/// The indices of the parameters of `kernel` that are pure outputs in every build in `ptx`. `None` if
/// it lacks the kernel, or if not all of its accesses can be traced.
pub fn pure_outputs(ptx: &[u8], kernel: &str) -> Option<BTreeSet<usize>> {
    let builds = Builds::new([ptx]).ok()?;
    let having = builds.all().iter().filter(|build| build.has_kernel(kernel));
    having.map(|build| outputs_in(build, kernel)).reduce(|one, other| Some(&one? & &other?))?
}

fn outputs_in(build: &Index<'_>, kernel: &str) -> Option<BTreeSet<usize>> {
    let text = build.cut(&[kernel]);
    let parsed = syntax::Module::parse(&text).ok()?;
    let source = Source::new(&text, &parsed.items);
    allow::module(&source).ok()?;
    let flat = flatten::flatten(&source, source.kernel(kernel).ok()?).ok()?;
    let function = flat.function().ok()?;
    let body = source.module.body_in(&flat.text, &function).ok()?;
    outputs_of(&Facts::of(&source, &function, &body))
}

fn outputs_of(facts: &Facts<'_, '_>) -> Option<BTreeSet<usize>> {
    let mut needs = Vec::new();
    for (at, instruction) in facts.instructions() {
        needs.extend(Need::all_of(facts, instruction, at).ok()?);
    }
    let varying = Varying::of(facts, &needs);

    let mut pure = BTreeSet::new();
    let mut impure = BTreeSet::new();
    for need in &needs {
        let is_pure = need.intent == Intent::Write && !varying.decides(facts, need);
        let verdict = if is_pure { &mut pure } else { &mut impure };
        match need.target {
            Target::Argument(index) => verdict.extend([index]),
            Target::OneOf(parameters) => verdict.extend(parameters.iter()),
            Target::Unknown if need.may_be_global() => return None,
            Target::Unknown | Target::Variable(..) => {}
        }
    }
    Some(&pure - &impure)
}

/// What can differ between two launches with the same arguments.
struct Varying {
    registers: Registers,
    /// For each block, whether the threads that run it can differ.
    blocks: Vec<bool>,
}

impl Varying {
    fn of<'a>(facts: &Facts<'_, 'a>, needs: &[Need<'_, 'a>]) -> Self {
        let influence = Influence::of(facts);
        let meeting_points = facts.flow.meeting_points(facts.body);
        let loads = needs.iter().filter(|need| need.known_space() != Some(Space::Param));
        let mut sources: Vec<_> = loads.flat_map(|need| need.instruction.written()).collect();
        let mut blocks = vec![false; facts.flow.blocks.len()];
        let mut has_branched = blocks.clone();

        // A branch on a varying value makes all vary that lies before its paths meet again.
        loop {
            let registers = influence.results_of(sources.iter().copied());
            let known = sources.len();
            for (id, block) in facts.flow.blocks.iter().enumerate() {
                let last = instructions_in(facts.body, block).last();
                if has_branched[id] || !last.is_some_and(|(_, it)| branches_on(it, &registers)) {
                    continue;
                }
                has_branched[id] = true;
                for inner in facts.flow.between(id, meeting_points[id]) {
                    if !std::mem::replace(&mut blocks[inner], true) {
                        let inside = instructions_in(facts.body, &facts.flow.blocks[inner]);
                        sources.extend(inside.flat_map(|(_, instruction)| instruction.written()));
                    }
                }
            }
            if sources.len() == known {
                return Self { registers, blocks };
            }
        }
    }

    /// Whether it has a say in where the access goes, or in whether it is made.
    fn decides(&self, facts: &Facts<'_, '_>, need: &Need<'_, '_>) -> bool {
        facts.flow.block_of(need.at).is_some_and(|block| self.blocks[block])
            || need.inputs().any(|name| self.registers.has(name))
    }
}

fn branches_on(instruction: &Instruction<'_>, registers: &Registers) -> bool {
    matches!(instruction.mnemonic.opcode, Opcode::Bra | Opcode::BrxIdx | Opcode::Exit)
        && instruction.read().into_iter().any(|name| registers.has(name))
}
