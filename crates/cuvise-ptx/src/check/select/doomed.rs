//! The code that leads to nothing but a panic.

use crate::check::analysis::{BlockId, Facts};
use crate::typed::{Instruction, Opcode};

/// For each block, whether every way from it ends in a `trap` that `counts`, which is given its statement too.
pub fn doomed_blocks(
    facts: &Facts<'_, '_>,
    counts: impl Fn(&Instruction<'_>, usize) -> bool,
) -> Vec<bool> {
    let blocks = &facts.flow.blocks;
    let mut is_doomed = vec![false; blocks.len()];
    // A loop's head comes before its end, so no loop is among them.
    for (id, block) in blocks.iter().enumerate().rev() {
        let all_are = |next: &[BlockId]| !next.is_empty() && next.iter().all(|&it| is_doomed[it]);
        is_doomed[id] = match facts.last_of(id) {
            Some(last) if last.mnemonic.opcode == Opcode::Trap => {
                last.guard.is_none() && counts(last, block.statements.end - 1)
            }
            Some(last) if last.mnemonic.opcode == Opcode::Exit => false,
            _ => all_are(&block.successors),
        };
    }
    is_doomed
}
