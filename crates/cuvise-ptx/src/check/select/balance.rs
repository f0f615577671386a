//! What sizes of tile a kernel was compiled for.
//!
//! It tells an `mbarrier` how many bytes to wait for, and a map decides how many a copy brings. If those differ, the
//! kernel waits for ever. This finds the sum where each copy stands in one block with the telling, as Triton and most
//! hand-written kernels have it. In any other kernel it finds none. It does not ask whether a launch comes there.

use std::collections::{BTreeMap, BTreeSet};

use super::barrier_operands;
use super::issuers::{Issuers, Threads};
use super::maps::positions_of;
use crate::check::analysis::{BlockId, DefinitionId, Facts, ValueId, instructions_in};
use crate::check::family::is_signalled;
use crate::check::flatten::Flat;
use crate::check::{Balance, MapUse};
use crate::typed::{Flag, Instruction, Opcode, Operand};

/// One `mbarrier`, in one block, under the same conditions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Occasion {
    block: BlockId,
    barrier: (ValueId, i64),
    conditions: BTreeSet<DefinitionId>,
}

/// Statements, each with the threads that run it.
#[derive(Default)]
struct Traffic {
    tellings: Vec<(usize, Threads)>,
    copies: Vec<(usize, Threads)>,
}

pub(super) fn all_of(facts: &Facts<'_, '_>, flat: &Flat, maps: &[MapUse]) -> Option<Vec<Balance>> {
    if maps.is_empty() || facts.reaches_cluster {
        return None;
    }
    let issuers = Issuers::of(facts)?;
    let mut all = BTreeMap::<Occasion, Traffic>::new();
    for (at, instruction) in facts.instructions() {
        let Instruction { mnemonic, operands, .. } = instruction;
        let tells = mnemonic.opcode == Opcode::MbarrierExpectTx || mnemonic.has(Flag::ExpectTx);
        if !tells && !is_signalled(instruction) && mnemonic.opcode != Opcode::MbarrierCompleteTx {
            continue;
        }
        let address = operands.iter().rev().find_map(|operand| match operand {
            Operand::Address(address) => Some(address),
            _ => None,
        })?;
        let (threads, conditions) = issuers.of_statement(instruction, at);
        let barrier = (facts.values.base(address, at)?, address.offset);
        let occasion = Occasion { block: facts.flow.block_of(at)?, barrier, conditions };
        let Traffic { tellings, copies } = all.entry(occasion).or_default();
        if tells { tellings } else { copies }.push((at, threads));
    }
    if all.values().any(|it| it.tellings.is_empty() || it.copies.is_empty()) {
        return None;
    }
    Some(all.iter().filter_map(|(it, all)| balance(facts, flat, maps, it.block, all)).collect())
}

fn balance(
    facts: &Facts<'_, '_>,
    flat: &Flat,
    maps: &[MapUse],
    block: BlockId,
    Traffic { tellings, copies }: &Traffic,
) -> Option<Balance> {
    let (first, tellers) = &tellings[0];
    let mut expected = 0_u64;
    for (at, threads) in tellings {
        let bytes = facts.constant(facts.instruction_at(*at).operands.last()?, *at)?;
        expected = expected.checked_add(bytes).filter(|_| threads == tellers)?;
    }
    let mut counts = BTreeMap::<usize, u64>::new();
    for (at, threads) in copies {
        let copy = facts.instruction_at(*at);
        let count = threads.count_for_each_of(tellers)?;
        if count > 1 && !has_barrier_for(facts, block, count) {
            return None;
        }
        match (copy.mnemonic.opcode, &positions_of(facts, maps, copy, *at)[..]) {
            (Opcode::CpAsyncBulkTensor, &[map]) => *counts.entry(map).or_default() += count,
            (Opcode::CpAsyncBulk, _) => {
                let bytes = facts.constant(copy.operands.get(2)?, *at)?;
                expected = expected.checked_sub(bytes.checked_mul(count)?)?;
            }
            _ => return None,
        }
    }
    let line = flat.place(&facts.instruction_at(*first).span).line;
    (!counts.is_empty()).then(|| Balance { line, expected, copies: counts.into_iter().collect() })
}

/// Whether a barrier shows that so many warps come to the block.
fn has_barrier_for(facts: &Facts<'_, '_>, block: BlockId, warps: u64) -> bool {
    let mut code = instructions_in(facts.body, &facts.flow.blocks[block]);
    facts.function.extent(".reqntid").is_some()
        && code.any(|(at, instruction)| match barrier_operands(instruction) {
            (Some(_), None) => true,
            (Some(_), Some(threads)) => facts.constant(threads, at) >= Some(32 * warps),
            (None, _) => false,
        })
}
