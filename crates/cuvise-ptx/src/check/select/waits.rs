//! The loops that wait for an `mbarrier`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::analysis::{BlockId, Facts, Loops, instructions_in};
use crate::check::family::is_wait;
use crate::typed::{Comparison, Opcode, Operand};

/// The heads of those that are left when their wait succeeds, and in no other way.
pub(super) fn all_of(facts: &Facts<'_, '_>, loops: &Loops<'_>) -> FxHashSet<BlockId> {
    let is_wait =
        |&head: &BlockId| is_left_after_wait(facts, loops, head) && !loops.has_side_entry(head);
    let mut all: FxHashSet<_> = loops.heads().filter(is_wait).collect();
    for (id, block) in facts.flow.blocks.iter().enumerate() {
        let left = block.successors.iter().flat_map(|&next| loops.left_by(id, next));
        for head in left.filter(|&it| it != id) {
            all.remove(&head);
        }
    }
    all
}

/// Whether the head of a loop waits for an `mbarrier`, and leaves the loop once that has succeeded.
fn is_left_after_wait(facts: &Facts<'_, '_>, loops: &Loops<'_>, head: BlockId) -> bool {
    let block = &facts.flow.blocks[head];
    let mut known = FxHashMap::default();
    for (_, instruction) in instructions_in(facts.body, block) {
        let value = |operand: &Operand<'_>| match operand {
            Operand::Integer(value) => Some(*value),
            _ => known.get(&operand.register()?.id).copied(),
        };
        let mnemonic = &instruction.mnemonic;
        let result = match (mnemonic.opcode, &instruction.operands[..]) {
            _ if instruction.guard.is_some() => None,
            _ if is_wait(instruction) => Some(1),
            (Opcode::Selp, [_, chosen, _, choice]) if value(choice) == Some(1) => value(chosen),
            (Opcode::Setp, [Operand::Name(_), a, b]) => {
                match (mnemonic.get(), value(a), value(b)) {
                    (Some(Comparison::Eq), Some(a @ ..2), Some(b @ ..2)) => Some((a == b).into()),
                    (Some(Comparison::Ne), Some(a @ ..2), Some(b @ ..2)) => Some((a != b).into()),
                    _ => None,
                }
            }
            _ => None,
        };
        for register in instruction.written().into_iter().filter_map(|it| it.register()) {
            known.remove(&register.id);
            known.extend(result.map(|value| (register.id, value)));
        }
    }
    let branch = facts.last_of(head).filter(|it| it.mnemonic.opcode == Opcode::Bra);
    let Some(guard) = branch.and_then(|it| it.guard) else { return false };
    let Some(&value) = guard.predicate.register().and_then(|it| known.get(&it.id)) else {
        return false;
    };
    let is_taken = (value == 1) != guard.is_negated;
    let next = facts.flow.block_of(block.statements.end);
    let mut ways = block.successors.iter().filter(|&&it| (Some(it) != next) == is_taken);
    ways.next().is_some_and(|&to| loops.left_by(head, to).next().is_some())
}
