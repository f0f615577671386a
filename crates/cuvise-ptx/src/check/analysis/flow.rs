//! The blocks of a function, and the order that they can run in.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::dominators::dominators;
use crate::typed::{Body, Instruction, LabelId, Meaning, Opcode, Operand, Statement};

/// How many blocks may lie between two of one run.
const MAX_DETOUR: usize = 64;

/// A position in [`Flow::blocks`].
pub(in crate::check) type BlockId = usize;

pub(in crate::check) struct Flow {
    /// Those that can run, in reverse postorder. The first is empty, and has no predecessor.
    pub blocks: Vec<Block>,
    /// For each statement, its block if it can run.
    homes: Vec<Option<BlockId>>,
}

/// Statements that run one after another: a thread that runs one runs all that follow.
#[derive(Default)]
pub(in crate::check) struct Block {
    pub statements: Range<usize>,
    pub predecessors: Vec<BlockId>,
    pub successors: Vec<BlockId>,
    /// The nearest block that every path to this one goes through. The first block's is itself.
    pub dominator: BlockId,
    /// The steps of the [walk](Flow::walk) that come to the blocks it dominates. The first is its own.
    pub(super) dominated: Range<usize>,
}

impl Block {
    pub(super) fn new(statements: Range<usize>, successors: Vec<BlockId>) -> Self {
        Self { statements, successors, ..Self::default() }
    }
}

impl Flow {
    pub fn of(body: &Body<'_>) -> Self {
        let mut flow = Self::of_blocks(split(body));
        flow.homes = vec![None; body.statements.len()];
        for (id, block) in flow.blocks.iter().enumerate() {
            flow.homes[block.statements.clone()].fill(Some(id));
        }
        flow
    }

    /// The graph of `blocks`, which starts at the first. It knows no statements.
    pub(super) fn of_blocks(blocks: Vec<Block>) -> Self {
        let mut blocks = reachable(blocks);
        for id in 0..blocks.len() {
            for successor in blocks[id].successors.clone() {
                blocks[successor].predecessors.push(id);
            }
        }
        for (dominator, block) in dominators(&blocks).into_iter().zip(&mut blocks) {
            block.dominator = dominator;
        }
        let mut flow = Self { blocks, homes: Vec::new() };
        flow.number_dominated();
        flow
    }

    pub fn block_of(&self, statement: usize) -> Option<BlockId> {
        *self.homes.get(statement)?
    }

    pub fn dominates(&self, first: BlockId, second: BlockId) -> bool {
        self.blocks[first].dominated.contains(&self.blocks[second].dominated.start)
    }

    /// The blocks in a preorder of the tree of dominators. Only an edge that closes a cycle goes back in it.
    pub fn walk(&self) -> Vec<BlockId> {
        let mut order = vec![0; self.blocks.len()];
        for (id, block) in self.blocks.iter().enumerate() {
            order[block.dominated.start] = id;
        }
        order
    }

    /// A block comes after its dominator, so two passes do for a walk of the tree.
    fn number_dominated(&mut self) {
        let mut sizes = vec![1; self.blocks.len()];
        for id in (1..self.blocks.len()).rev() {
            sizes[self.blocks[id].dominator] += sizes[id];
        }
        let mut next = vec![1; self.blocks.len()];
        self.blocks[0].dominated = 0..sizes[0];
        for id in 1..self.blocks.len() {
            let block = &mut self.blocks[id];
            let start = next[block.dominator];
            next[block.dominator] += sizes[id];
            next[id] = start + 1;
            block.dominated = start..start + sizes[id];
        }
    }

    /// The blocks, in runs such that a thread which enters one's first block goes on through all of
    /// it. Each block of a run dominates the next.
    pub fn runs(&self, body: &Body<'_>) -> Vec<Vec<BlockId>> {
        let mut is_taken = vec![false; self.blocks.len()];
        let mut runs = Vec::new();
        for first in 0..self.blocks.len() {
            let blocks = std::iter::successors(Some(first), |&id| self.sequel(body, id));
            let run: Vec<_> =
                blocks.take_while(|&id| !std::mem::replace(&mut is_taken[id], true)).collect();
            runs.extend((!run.is_empty()).then_some(run));
        }
        runs
    }

    /// The nearest block that all paths from `first` come to, with no loop and no exit on the way.
    fn sequel(&self, body: &Body<'_>, first: BlockId) -> Option<BlockId> {
        let mut ahead = BTreeSet::new();
        let mut id = first;
        for _ in 0..MAX_DETOUR {
            let Block { statements, successors, .. } = &self.blocks[id];
            let may_stop = match body.statements[statements.clone()].last() {
                Some(Statement::Instruction(last)) => {
                    matches!(last.mnemonic.opcode, Opcode::Exit | Opcode::Trap)
                }
                _ => false,
            };
            if may_stop || successors.is_empty() || successors.iter().any(|&next| next <= id) {
                return None;
            }
            ahead.extend(successors.iter().copied());
            id = ahead.pop_first()?;
            if ahead.is_empty() {
                return self.dominates(first, id).then_some(id);
            }
        }
        None
    }
}

/// The labels that a `brx.idx` chooses among.
pub(in crate::check) fn table_of(body: &Body<'_>, at: usize) -> Vec<LabelId> {
    // A flattened kernel has each table right before its one use.
    let Some(Statement::Targets { targets, .. }) = body.statements[..at].last() else {
        return Vec::new();
    };
    targets.iter().filter_map(|name| label(name.meaning)).collect()
}

fn label(meaning: Meaning) -> Option<LabelId> {
    match meaning {
        Meaning::Label(label) => Some(label),
        _ => None,
    }
}

fn ends_block(instruction: &Instruction<'_>) -> bool {
    matches!(
        instruction.mnemonic.opcode,
        Opcode::Bra | Opcode::BrxIdx | Opcode::Exit | Opcode::Trap
    )
}

/// All blocks in the order of the text, after an empty one.
fn split(body: &Body<'_>) -> Vec<Block> {
    let mut starts = vec![0, 0];
    let mut labels = FxHashMap::default();
    for (at, statement) in body.statements.iter().enumerate() {
        match statement {
            Statement::Label(label) => {
                if starts.last() != Some(&at) {
                    starts.push(at);
                }
                labels.insert(*label, starts.len() - 1);
            }
            Statement::Instruction(instruction) if ends_block(instruction) => starts.push(at + 1),
            _ => {}
        }
    }
    let block = |(id, &start): (usize, &usize)| {
        let end = starts.get(id + 1).copied().unwrap_or(body.statements.len());
        let mut successors = Vec::new();
        let mut falls_through = id + 1 < starts.len();
        if let Some(Statement::Instruction(last)) = body.statements[start..end].last()
            && ends_block(last)
        {
            falls_through &= last.guard.is_some();
            let targets = match (last.mnemonic.opcode, &last.operands[..]) {
                (Opcode::Bra, [Operand::Name(name)]) => label(name.meaning).into_iter().collect(),
                (Opcode::BrxIdx, _) => table_of(body, end - 1),
                _ => Vec::new(),
            };
            successors.extend(targets.iter().filter_map(|target| labels.get(target)));
        }
        successors.extend(falls_through.then_some(id + 1));
        successors.sort_unstable();
        successors.dedup();
        Block::new(start..end, successors)
    };
    starts.iter().enumerate().map(block).collect()
}

/// Keeps the blocks that can run, and puts them in reverse postorder.
fn reachable(mut blocks: Vec<Block>) -> Vec<Block> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; blocks.len()];
    let mut path = vec![(0, blocks[0].successors.iter())];
    while let Some((id, successors)) = path.last_mut() {
        match successors.rfind(|&&next| !is_seen[next]) {
            Some(&next) => {
                is_seen[next] = true;
                path.push((next, blocks[next].successors.iter()));
            }
            None => {
                order.push(*id);
                path.pop();
            }
        }
    }
    order.reverse();
    let mut numbers = vec![0; blocks.len()];
    order.iter().enumerate().for_each(|(number, &id)| numbers[id] = number);
    let renumber = |id: usize| {
        let mut block = std::mem::take(&mut blocks[id]);
        block.successors.iter_mut().for_each(|successor| *successor = numbers[*successor]);
        block
    };
    order.into_iter().map(renumber).collect()
}
