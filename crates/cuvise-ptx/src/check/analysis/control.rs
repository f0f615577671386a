//! The blocks that a branch decides on.

use super::flow::{Block, BlockId, Flow};
use crate::typed::{Body, Opcode, Statement};

/// Hands out the blocks between a branch and the point where its ways meet, each only once.
///
/// It works on the reversed graph, whose first block is the kernel's end, and whose dominators are the
/// meeting points.
pub(in crate::check) struct Control<'f> {
    flow: &'f Flow,
    /// Each block's position in that graph, or 0 if no path from it ends without a trap.
    ranks: Vec<usize>,
    /// The nearest block that all such paths go through. `None` if that is the end.
    meeting_points: Vec<Option<BlockId>>,
    taken: Vec<Taken>,
}

#[derive(Clone, Copy)]
enum Taken {
    No,
    /// With all that can follow it.
    Yes,
    /// With all between it and this block, which every path to the end goes through.
    Until(BlockId),
}

impl<'f> Control<'f> {
    pub fn of(flow: &'f Flow, body: &Body<'_>) -> Self {
        // Block `id` starts out as `id + 1`, and keeps that number in place of its statements, since
        // the blocks get sorted.
        let reversed = |number: usize, successors: Vec<BlockId>| {
            Block::new(number..number, successors.into_iter().map(|id| id + 1).collect())
        };
        let count = flow.blocks.len();
        let ends = (0..count).filter(|&id| may_end(body, &flow.blocks[id]));
        let mut blocks = vec![reversed(0, ends.collect())];
        for (id, block) in flow.blocks.iter().enumerate() {
            blocks.push(reversed(id + 1, block.predecessors.clone()));
        }
        let blocks = Flow::of_blocks(blocks).blocks;

        let original = |block: &Block| block.statements.start.checked_sub(1);
        let mut control = Self {
            flow,
            ranks: vec![0; count],
            meeting_points: vec![None; count],
            taken: vec![Taken::No; count],
        };
        for (rank, block) in blocks.iter().enumerate() {
            if let Some(id) = original(block) {
                control.ranks[id] = rank;
                control.meeting_points[id] = original(&blocks[block.dominator]);
            }
        }
        control
    }

    /// The nearest block that all paths from `block` go through, but for those that trap.
    pub fn meeting_point(&self, block: BlockId) -> Option<BlockId> {
        self.meeting_points[block]
    }

    pub fn is_taken(&self, block: BlockId) -> bool {
        !matches!(self.taken[block], Taken::No)
    }

    /// Takes the blocks that can run after `branch` and before its ways meet. Gives those that are new.
    pub fn take(&mut self, branch: BlockId) -> Vec<BlockId> {
        let last = self.meeting_points[branch];
        let least_rank = last.map_or(0, |last| self.ranks[last]);
        let mut new = Vec::new();
        let mut pending = self.flow.blocks[branch].successors.clone();
        while let Some(id) = pending.pop() {
            match self.taken[id] {
                _ if Some(id) == last => continue,
                Taken::No => {
                    new.push(id);
                    pending.extend(&self.flow.blocks[id].successors);
                }
                Taken::Until(next) if self.ranks[next] > least_rank => pending.push(next),
                Taken::Until(_) | Taken::Yes => continue,
            }
            self.taken[id] = last.filter(|_| self.ranks[id] > 0).map_or(Taken::Yes, Taken::Until);
        }
        new
    }
}

fn may_end(body: &Body<'_>, block: &Block) -> bool {
    match body.statements[block.statements.clone()].last() {
        Some(Statement::Instruction(last)) if last.mnemonic.opcode == Opcode::Exit => true,
        Some(Statement::Instruction(last)) if last.mnemonic.opcode == Opcode::Trap => false,
        _ => block.successors.is_empty(),
    }
}
