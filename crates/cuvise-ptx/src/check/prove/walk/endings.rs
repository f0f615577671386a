//! Whether loops end.
//!
//! ptxas deletes a loop that has no effect, even if a thread would never leave it, and it moves code above a
//! branch into a loop that has no way out. Such a thread goes on, though it has passed none of the loop's tests.

use super::{Path, Walk};
use crate::check::analysis::{BlockId, Loops, instructions_in};
use crate::check::prove::logic::Condition;
use crate::typed::{Instruction, Opcode, StateSpace};

impl Walk<'_, '_, '_> {
    /// The heads of the loops that the proof counts on to end, each with the condition for that.
    pub fn endings(&self) -> Vec<(BlockId, Condition)> {
        let flow = &self.facts.flow;
        let loops = Loops::of(flow);
        let may_exit = |block| {
            let last = self.facts.last_of(block).map(|it| it.mnemonic.opcode);
            matches!(last, Some(Opcode::Exit | Opcode::Trap))
        };
        let are_left = loops.are_left(may_exit, |_| true);

        let mut tells = vec![false; flow.blocks.len()];
        for (&(from, to), path) in &self.edges {
            for head in loops.left_by(from, to).chain((to <= from).then_some(to)) {
                tells[head] |= path.knows_more_than(&self.paths[head]);
            }
        }
        for (id, block) in flow.blocks.iter().enumerate() {
            if let Some(head) = loops.around(id).next().filter(|&head| tells[head])
                && instructions_in(self.facts.body, block).any(|(_, it)| has_effect(it))
            {
                tells[head] = !loops.latches(head).all(|latch| flow.dominates(id, latch));
            }
        }
        let ending = |&(head, ends): &(BlockId, Condition)| match are_left[head] {
            true => tells[head].then_some((head, ends)),
            false => Some((head, self.paths[head].is_never_taken)),
        };
        self.ends.iter().filter_map(ending).collect()
    }
}

impl Path {
    fn knows_more_than(&self, earlier: &Self) -> bool {
        self.context != earlier.context || self.is_never_taken != earlier.is_never_taken
    }
}

fn has_effect(instruction: &Instruction<'_>) -> bool {
    let mnemonic = &instruction.mnemonic;
    instruction.guard.is_none()
        && match mnemonic.opcode {
            Opcode::Bar | Opcode::Barrier => true,
            Opcode::St | Opcode::Atom | Opcode::Red => mnemonic.has(StateSpace::Global),
            _ => false,
        }
}
