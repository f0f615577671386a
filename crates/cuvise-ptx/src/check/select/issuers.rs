//! Which threads of a block a guard lets through, as far as their numbers decide that.

use std::collections::BTreeSet;

use crate::check::analysis::{Definer, DefinitionId, Definitions, Facts};
use crate::typed::{Comparison, Instruction, Meaning, Opcode, Operand, Special, Type};

const MAX_THREADS: u32 = 1024;

/// Through how many instructions a guard is followed.
const MAX_DEPTH: u32 = 8;

/// Their numbers along x, in order.
#[derive(PartialEq)]
pub(super) struct Threads(Vec<u32>);

pub(super) struct Issuers<'i, 'f, 'a> {
    facts: &'i Facts<'f, 'a>,
    definitions: Definitions<'f, 'a>,
    threads: u32,
}

impl Threads {
    /// How many there are from each of `leaders` to the next, if that is always the same and leaves none out.
    pub fn count_for_each_of(&self, leaders: &Self) -> Option<u64> {
        let count = self.0.len().checked_div(leaders.0.len()).filter(|&it| it > 0)?;
        let firsts = self.0.iter().step_by(count);
        (self.0.len().is_multiple_of(count) && firsts.eq(&leaders.0)).then_some(count as u64)
    }
}

impl<'i, 'f, 'a> Issuers<'i, 'f, 'a> {
    pub fn of(facts: &'i Facts<'f, 'a>) -> Option<Self> {
        let required = facts.function.extent(".reqntid").and_then(|it| it.first().copied());
        let threads = required.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        Some(Self { facts, definitions: Definitions::of(facts)?, threads })
    }

    /// Those that run the statement `at` where all of some other predicates hold, and those predicates.
    pub fn of_statement(
        &self,
        instruction: &Instruction<'a>,
        at: usize,
    ) -> (Threads, BTreeSet<DefinitionId>) {
        let mut threads: Vec<_> = (0..self.threads).collect();
        let mut conditions = BTreeSet::new();
        let Some(guard) = instruction.guard else { return (Threads(threads), conditions) };
        let whole = self.definitions.read(&self.facts.flow, guard.predicate, at);
        if guard.is_negated {
            // No other statement has this one.
            conditions.insert(self.definitions.all.len() + at);
        }
        let mut pending: Vec<_> = whole.map(|it| (it, MAX_DEPTH)).into_iter().collect();
        while let Some((predicate, depth)) = pending.pop() {
            match self.definitions.all[predicate] {
                Definer::Instruction {
                    instruction: Instruction { mnemonic, operands, guard: None, .. },
                    ..
                } if mnemonic.opcode == Opcode::And
                    && operands.iter().all(|it| it.register().is_some())
                    && depth > 0 =>
                {
                    let parts = self.definitions.inputs(predicate);
                    pending.extend(parts.iter().map(|&it| (it, depth - 1)));
                }
                _ if self.value(predicate, 0, MAX_DEPTH).is_some() => {
                    threads.retain(|&thread| self.value(predicate, thread, MAX_DEPTH) == Some(1));
                }
                _ => _ = conditions.insert(predicate),
            }
        }
        (Threads(threads), conditions)
    }

    /// A predicate is 0 or 1. `elect` is taken to choose the first lane.
    fn value(&self, id: DefinitionId, thread: u32, depth: u32) -> Option<u32> {
        let Definer::Instruction { instruction, at, name } = self.definitions.all[id] else {
            return None;
        };
        let Instruction { mnemonic, operands, guard: None, .. } = instruction else { return None };
        let depth = depth.checked_sub(1)?;
        let get = |position: usize| match *operands.get(position)? {
            Operand::Integer(value) => Some(value as u32),
            Operand::Name(name) if name.meaning == Meaning::Special(Special::Tid, Some(0)) => {
                Some(thread)
            }
            Operand::Name(name) => {
                self.value(self.definitions.read(&self.facts.flow, name, at)?, thread, depth)
            }
            _ => None,
        };
        if mnemonic.opcode == Opcode::Elect {
            return (name.register()?.ty == Type::Pred).then_some(thread.is_multiple_of(32).into());
        }
        let ty =
            mnemonic.get::<Type>().filter(|it| matches!(it, Type::B32 | Type::U32 | Type::S32))?;
        let order = |a: u32, b: u32| match ty {
            Type::S32 => a.cast_signed().cmp(&b.cast_signed()),
            _ => a.cmp(&b),
        };
        Some(match (mnemonic.opcode, operands.len()) {
            (Opcode::Mov, 2) => get(1)?,
            (Opcode::Add, 3) => get(1)?.wrapping_add(get(2)?),
            (Opcode::And, 3) => get(1)? & get(2)?,
            (Opcode::Shr, 3) if ty != Type::S32 => get(1)?.checked_shr(get(2)?)?,
            (Opcode::Setp, 3) if operands[0] == Operand::Name(name) => match mnemonic.get()? {
                Comparison::Eq => order(get(1)?, get(2)?).is_eq().into(),
                Comparison::Lt => order(get(1)?, get(2)?).is_lt().into(),
                _ => return None,
            },
            _ => return None,
        })
    }
}
