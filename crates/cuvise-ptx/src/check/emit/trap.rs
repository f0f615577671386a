//! A `trap`, a failed `assert` or a panic, as one more test.
//!
//! Where a branch leads to nothing but the trap, the test takes the place of the branch. An assembler
//! looks past a bare trap when it chooses where a warp joins, and would not look past a stop. A panic that
//! has values to report keeps its branch, as it works them out after that.

use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::Panic;
use crate::check::analysis::{BlockId, instructions_in};
use crate::check::select::must_not_be_reached_after_failure;
use crate::syntax::joined;
use crate::typed::{Guard, Instruction, Intent, Memory, Opcode, StateSpace};

/// How many blocks may lie between a branch and its trap.
const MAX_BLOCKS: usize = 8;

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Says whether it has dealt with `instruction`.
    pub(super) fn fail_in_place_of(&mut self, instruction: &Instruction<'a>, at: usize) -> bool {
        if instruction.mnemonic.opcode == Opcode::Trap {
            self.fail_at(instruction, condition_of(instruction));
            return true;
        }
        let flow = &self.facts.flow;
        let (Opcode::Bra, Some(block), Some(next)) =
            (instruction.mnemonic.opcode, flow.block_of(at), flow.block_of(at + 1))
        else {
            return false;
        };
        let Some(&taken) = flow.blocks[block].successors.iter().find(|&&it| it != next) else {
            return false;
        };
        if instruction.guard.is_some() && self.is_avoided[taken] {
            return true;
        }
        // All the ways of a detour lead to the same place, so there the trap itself will do.
        if self.is_in_detour {
            return false;
        }
        let opposite =
            Instruction { guard: instruction.guard.map(Guard::opposite), ..instruction.clone() };
        match (instruction.guard, self.trap_after(taken), self.trap_after(next)) {
            (Some(_), Some(trap), _) => self.fail_at(trap, condition_of(instruction)),
            (Some(_), None, Some(trap)) => {
                self.fail_at(trap, condition_of(&opposite));
                self.put(Instruction { guard: None, ..opposite }.to_string());
            }
            _ => return false,
        }
        true
    }

    fn fail_at(&mut self, trap: &Instruction<'a>, condition: Option<String>) {
        self.put(match &condition {
            Some(condition) => format!("setp.eq.and.u32 %ck_bad, 0, 0, {condition};"),
            None => "setp.eq.u32 %ck_bad, 0, 0;".into(),
        });
        let site = self.site(trap, self.flat.cause(&trap.span));
        match self.flat.words_of_panic(&trap.span).unwrap_or_default() {
            [] => self.fail(site, Note::Nothing, std::iter::empty()),
            words => self.fail_with(site, words),
        }
        self.halt(false);
        if condition.is_none() {
            self.put("exit;");
        }
    }

    fn fail_with(&mut self, site: usize, words: &[String]) {
        let word = |index: usize| &words[index.min(words.len() - 1)];
        self.put(format!("mov.b64 %ck_a64, {{{}, {}}};", word(0), word(1)));
        self.fail(site, Note::Long, std::iter::empty());
        self.stretch.get_or_insert_default().further_words =
            (words.len() > 2).then(|| joined((2..Panic::WORDS).map(word)));
    }

    /// The trap that a thread comes to from `block`, if it does nothing on the way that others can see.
    fn trap_after(&self, mut block: BlockId) -> Option<&'f Instruction<'a>> {
        let blocks = &self.facts.flow.blocks;
        for _ in 0..MAX_BLOCKS {
            for (_, instruction) in instructions_in(self.facts.body, &blocks[block]) {
                match (instruction.mnemonic.opcode, instruction.guard) {
                    (Opcode::Trap, None) => {
                        let words = self.flat.words_of_panic(&instruction.span);
                        return words.is_none_or(<[_]>::is_empty).then_some(instruction);
                    }
                    (Opcode::Trap, Some(_)) => return None,
                    (Opcode::Bra, None) => {}
                    _ if is_private(instruction) => {}
                    _ => return None,
                }
            }
            block = *blocks[block].successors.first()?;
        }
        None
    }
}

fn is_private(instruction: &Instruction<'_>) -> bool {
    let is_own = |space| matches!(space, Some(StateSpace::Local | StateSpace::Param));
    !must_not_be_reached_after_failure(instruction)
        && match instruction.memory() {
            Memory::Untouched => true,
            Memory::Accesses(all) => {
                all.iter().all(|it| is_own(it.space) && it.intent != Intent::Update)
            }
            Memory::Opaque => false,
        }
}
