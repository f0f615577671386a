//! What other threads can do to a thread's tests and loops.

use super::{Need, Selection, Target, barrier_operands, member_mask};
use crate::check::analysis::{Facts, Influence, instructions_in};
use crate::syntax::Space;
use crate::typed::{Instruction, Intent, Name, Opcode, Operand, Order, Statement};

/// Tells the memory that another thread may change while this one runs.
struct Changing<'n, 'f, 'a>(Vec<&'n Need<'f, 'a>>);

impl<'n, 'f, 'a> Changing<'n, 'f, 'a> {
    fn of(needs: &'n [Need<'f, 'a>]) -> Self {
        let mut writes: Vec<_> =
            needs.iter().filter(|it| it.intent != Intent::Read && it.may_be_global()).collect();
        writes.sort_by_key(|it| match it.target {
            Target::Argument(index) => Some(index),
            _ => None,
        });
        writes.dedup_by_key(|it| it.target.root());
        Self(writes)
    }

    /// Nothing else writes a launch's views while it runs. The host sees to it that no mutable
    /// argument overlaps one that is trusted for this.
    fn includes(&self, need: &Need<'_, '_>) -> bool {
        match need.target {
            Target::Argument(_) => self
                .0
                .iter()
                .any(|write| write.target.root().is_none_or(|it| Some(it) == need.target.root())),
            _ => !matches!(need.known_space(), Some(Space::Local | Space::Param | Space::Const)),
        }
    }
}

/// A compiler may load a value a second time, after it has been tested, unless it is volatile.
pub(super) fn pin_loads<'a>(
    facts: &Facts<'_, 'a>,
    influence: &Influence,
    needs: &[Need<'_, 'a>],
    selection: &mut Selection<'_, 'a>,
) {
    let mut tested: Vec<Name<'a>> = needs.iter().flat_map(Need::inputs).collect();
    for (_, instruction) in facts.instructions() {
        let (number, threads) = barrier_operands(instruction);
        tested.extend(
            number
                .into_iter()
                .chain(threads)
                .chain(member_mask(instruction))
                .flat_map(Operand::names),
        );
        if instruction.mnemonic.opcode == Opcode::BrxIdx {
            tested.extend(instruction.read());
        }
    }
    let tested = influence.bounds_of(tested);
    let changing = Changing::of(needs);
    for need in needs.iter().filter(|it| tested.has_result_of(it.instruction)) {
        selection.trusts_constants |= need.known_space() == Some(Space::Const);
        if let Target::Argument(index) = need.target
            && !changing.includes(need)
        {
            selection.trusts_arguments.insert(index);
        }
        if need.instruction.mnemonic.opcode == Opcode::Ld
            && !is_strong(need.instruction)
            && changing.includes(need)
        {
            selection.pinned.push(need.at);
        }
    }
}

/// Whether it sees what other threads write meanwhile.
fn is_strong(instruction: &Instruction<'_>) -> bool {
    instruction.mnemonic.opcode == Opcode::Atom
        || instruction.mnemonic.get::<Order>().is_some_and(|order| order != Order::Weak)
}

/// The first instruction of each loop whose end depends on other threads. If one of those stops, as
/// with a lock held, the loop may never end.
pub(super) fn waiting_loops<'a>(
    facts: &Facts<'_, 'a>,
    influence: &Influence,
    needs: &[Need<'_, 'a>],
) -> Vec<usize> {
    use Opcode::{Bar, Barrier, Match, Redux, Shfl, Vote};
    let changing = Changing::of(needs);
    let loads = needs.iter().filter(|it| changing.includes(it)).map(|it| it.instruction);
    let all = || facts.instructions().map(|(_, instruction)| instruction);
    let exchanges = all()
        .filter(|it| matches!(it.mnemonic.opcode, Bar | Barrier | Match | Redux | Shfl | Vote));
    let from_others = influence.results_of(loads.chain(exchanges).flat_map(Instruction::written));
    let awaited =
        influence.results_of(all().filter(|it| is_strong(it)).flat_map(Instruction::written));

    let blocks = &facts.flow.blocks;
    let mut polls = Vec::new();
    for cycle in facts.flow.loops() {
        let waits = |&id: &usize| {
            let Some(Statement::Instruction(last)) =
                facts.body.statements[blocks[id].statements.clone()].last()
            else {
                return false;
            };
            let opcode = last.mnemonic.opcode;
            let leaves = opcode == Opcode::Exit
                || blocks[id].successors.iter().any(|it| !cycle.blocks.contains(it));
            last.guard.filter(|_| matches!(opcode, Opcode::Bra | Opcode::Exit)).is_some_and(
                |guard| awaited.has(guard.predicate) || leaves && from_others.has(guard.predicate),
            )
        };
        if cycle.blocks.iter().any(waits) {
            let mut inside = (cycle.head..blocks.len()).filter(|id| cycle.blocks.contains(id));
            polls.extend(
                inside
                    .find_map(|id| instructions_in(facts.body, &blocks[id]).next())
                    .map(|(at, _)| at),
            );
        }
    }
    polls
}
