//! Which barriers a warp must first arrive at in shared memory.

use rustc_hash::FxHashSet;

use crate::check::analysis::Facts;
use crate::typed::{Instruction, Opcode, Operand};

/// How many barriers a block has.
pub(in crate::check) const BARRIERS: u32 = 16;

#[derive(Default)]
pub(in crate::check) struct Counting {
    /// The barriers that count their threads, and those for the whole block that can meet one of them.
    pub statements: FxHashSet<usize>,
    /// One more than the greatest number that any of those can have.
    pub counters: u32,
}

struct Barrier {
    at: usize,
    /// A bit for each number that it can have.
    numbers: u16,
    has_count: bool,
}

impl Counting {
    pub fn of(facts: &Facts<'_, '_>) -> Self {
        let barrier = |(at, instruction)| {
            let (number, threads) = barrier_operands(instruction);
            let known = facts.constant(number?, at);
            let numbers = known.map_or(u16::MAX, |it| 1 << (it % u64::from(BARRIERS)));
            Some(Barrier { at, numbers, has_count: threads.is_some() })
        };
        let mut all: Vec<_> = facts.instructions().filter_map(barrier).collect();
        let counted = all.iter().filter(|it| it.has_count).fold(0, |set, it| set | it.numbers);
        all.retain(|it| it.numbers & counted != 0);
        Self {
            statements: all.iter().map(|it| it.at).collect(),
            counters: all.iter().map(|it| it.numbers.ilog2() + 1).max().unwrap_or(0),
        }
    }
}

/// The number of a block's barrier, and its count of threads.
pub(in crate::check) fn barrier_operands<'i, 'a>(
    instruction: &'i Instruction<'a>,
) -> (Option<&'i Operand<'a>>, Option<&'i Operand<'a>>) {
    if !matches!(instruction.mnemonic.opcode, Opcode::Bar | Opcode::Barrier) {
        return (None, None);
    }
    // A reduction has its result before them, and its predicate after.
    let skipped = instruction.result_count();
    let own = &instruction.operands[skipped..];
    let own = &own[..own.len().saturating_sub(skipped)];
    (own.first(), own.get(1))
}
