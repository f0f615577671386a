//! Which registers some others depend on, whatever the order of the instructions.

use super::Facts;
use crate::typed::{Instruction, Memory, Name, Opcode};

/// For each register, those that it is computed from.
pub(in crate::check) struct Influence {
    sources: Vec<Vec<usize>>,
    /// For each register, those that it is compared with.
    compared: Vec<Vec<usize>>,
}

/// A set of registers.
pub(in crate::check) struct Registers(Vec<bool>);

pub(super) fn numbers<'a>(names: impl IntoIterator<Item = Name<'a>>) -> Vec<usize> {
    names.into_iter().filter_map(Name::register).map(|register| register.id.0).collect()
}

impl Influence {
    pub fn of(facts: &Facts<'_, '_>) -> Self {
        // One more, which stands for all of local memory. A compiler may keep that in registers.
        let memory = facts.body.registers;
        let mut sources = vec![Vec::new(); memory + 1];
        let mut compared = sources.clone();
        for (_, instruction) in facts.instructions() {
            let read = numbers(instruction.read());
            let mut inputs = read.clone();
            if let Memory::Accesses(accesses) = instruction.memory() {
                let local = Some(crate::typed::StateSpace::Local);
                let may_be_local =
                    accesses.iter().any(|it| it.space.is_none() || it.space == local);
                if may_be_local && instruction.mnemonic.opcode == Opcode::St {
                    sources[memory].extend(&read);
                }
                inputs = if may_be_local { vec![memory] } else { Vec::new() };
            }
            for result in numbers(instruction.written()) {
                sources[result].extend(&inputs);
            }
            if instruction.mnemonic.opcode == Opcode::Setp {
                read.iter().for_each(|&register| compared[register].extend(&read));
            }
        }
        Self { sources, compared }
    }

    /// `names`, and all that they are computed from or compared with. A compiler may learn their
    /// range from a comparison.
    pub fn bounds_of<'a>(&self, names: impl IntoIterator<Item = Name<'a>>) -> Registers {
        let mut reached = vec![false; self.sources.len()];
        let mut pending = numbers(names);
        while let Some(register) = pending.pop() {
            if !std::mem::replace(&mut reached[register], true) {
                pending.extend(self.sources[register].iter().chain(&self.compared[register]));
            }
        }
        Registers(reached)
    }
}

impl Registers {
    pub fn has_result_of(&self, instruction: &Instruction<'_>) -> bool {
        numbers(instruction.written()).into_iter().any(|register| self.0[register])
    }
}
