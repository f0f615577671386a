//! All that the results of some instructions can change, through data or through a branch.
//!
//! A register stands for every value that it ever has, so this can find too much and never too little.

use super::control::Control;
use super::influence::numbers;
use super::{BlockId, Facts, instructions_in};
use crate::typed::{Flag, Instruction, Memory, Name, Opcode, StateSpace};

pub(in crate::check) struct Dependence {
    /// By register. Local memory and the carry flag count as two more.
    registers: Vec<bool>,
    /// For each block, whether the results decide if a thread runs it.
    blocks: Vec<bool>,
}

/// What one register can change directly.
#[derive(Clone, Default)]
struct Dependents {
    results: Vec<usize>,
    /// The blocks that end in a branch on it.
    branches: Vec<BlockId>,
}

impl Dependence {
    pub fn on<'i, 'a: 'i>(
        facts: &Facts<'_, 'a>,
        sources: impl IntoIterator<Item = &'i Instruction<'a>>,
    ) -> Self {
        let blocks = &facts.flow.blocks;
        let uses = uses(facts);
        let mut control = Control::of(&facts.flow, facts.body);
        let mut registers = vec![false; uses.len()];
        let mut pending: Vec<_> = sources.into_iter().flat_map(|it| outputs(facts, it)).collect();
        while let Some(register) = pending.pop() {
            if std::mem::replace(&mut registers[register], true) {
                continue;
            }
            pending.extend(&uses[register].results);
            for block in uses[register].branches.iter().flat_map(|&branch| control.take(branch)) {
                let inside = instructions_in(facts.body, &blocks[block]);
                pending.extend(inside.flat_map(|(_, it)| outputs(facts, it)));
            }
        }
        Self { registers, blocks: (0..blocks.len()).map(|id| control.is_taken(id)).collect() }
    }

    pub fn has(&self, name: Name<'_>) -> bool {
        name.register().is_some_and(|register| self.registers[register.id.0])
    }

    /// Whether the results decide if a thread comes to `block`.
    pub fn decides_entry(&self, block: BlockId) -> bool {
        self.blocks[block]
    }
}

fn uses(facts: &Facts<'_, '_>) -> Vec<Dependents> {
    let mut uses = vec![Dependents::default(); carry(facts) + 1];
    for (at, instruction) in facts.instructions() {
        let opcode = instruction.mnemonic.opcode;
        let mut inputs = numbers(instruction.read());
        inputs.extend(may_be_local(instruction, Opcode::Ld).then_some(local_memory(facts)));
        inputs.extend(
            matches!(opcode, Opcode::Addc | Opcode::Subc | Opcode::Madc).then_some(carry(facts)),
        );
        let results = outputs(facts, instruction);
        let branches = matches!(opcode, Opcode::Bra | Opcode::BrxIdx | Opcode::Exit);
        for input in inputs {
            uses[input].results.extend(&results);
            uses[input].branches.extend(facts.flow.block_of(at).filter(|_| branches));
        }
    }
    uses
}

fn outputs(facts: &Facts<'_, '_>, instruction: &Instruction<'_>) -> Vec<usize> {
    let mut outputs = numbers(instruction.written());
    outputs.extend(may_be_local(instruction, Opcode::St).then_some(local_memory(facts)));
    outputs.extend(instruction.mnemonic.has(Flag::Cc).then_some(carry(facts)));
    outputs
}

fn may_be_local(instruction: &Instruction<'_>, opcode: Opcode) -> bool {
    instruction.mnemonic.opcode == opcode
        && matches!(instruction.memory(), Memory::Accesses(accesses)
            if accesses.iter().any(|it| it.space.is_none_or(|space| space == StateSpace::Local)))
}

fn local_memory(facts: &Facts<'_, '_>) -> usize {
    facts.body.registers
}

fn carry(facts: &Facts<'_, '_>) -> usize {
    facts.body.registers + 1
}
