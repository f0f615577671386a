//! The loops of a function, and the ways out of them.

use super::flow::{BlockId, Flow};

/// A loop goes by its head, which comes before its other blocks.
pub(in crate::check) struct Loops<'f> {
    flow: &'f Flow,
    /// For each block, the innermost loop that it is in and is not the head of. Only loops with one entry
    /// count.
    outer: Vec<Option<BlockId>>,
}

/// A loop with one way in, one way round, and no cycle inside. So a round runs each block at most once.
pub(in crate::check) struct SimpleLoop {
    /// The block that it is entered from.
    pub before: BlockId,
    pub head: BlockId,
    /// The block that goes back to the head.
    pub latch: BlockId,
    /// In order, from the head on.
    pub blocks: Vec<BlockId>,
}

impl<'f> Loops<'f> {
    pub fn of(flow: &'f Flow) -> Self {
        let count = flow.blocks.len();
        let mut outer = vec![None; count];
        // Each leads towards the head of the outermost loop so far, which stands for all of that.
        let mut leaders: Vec<_> = (0..count).collect();
        for head in (0..count).rev() {
            let predecessors = flow.blocks[head].predecessors.iter().copied();
            let mut pending: Vec<_> = predecessors.filter(|&it| flow.dominates(head, it)).collect();
            while let Some(mut id) = pending.pop() {
                while leaders[id] != id {
                    leaders[id] = leaders[leaders[id]];
                    id = leaders[id];
                }
                if id != head {
                    leaders[id] = head;
                    outer[id] = Some(head);
                    pending.extend(&flow.blocks[id].predecessors);
                }
            }
        }
        Self { flow, outer }
    }

    /// Every cycle has one of these.
    pub fn heads(&self) -> impl Iterator<Item = BlockId> {
        (0..self.outer.len()).filter(|&id| self.latches(id).next().is_some())
    }

    pub fn simple(&self) -> Vec<SimpleLoop> {
        self.simple_but_for(|_| false)
    }

    /// With those too whose inner loops are all ones that `is_ignored` takes. Only their blocks can run twice.
    pub fn simple_but_for(&self, is_ignored: impl Fn(BlockId) -> bool) -> Vec<SimpleLoop> {
        let mut members: Vec<_> = (0..self.outer.len()).map(|id| vec![id]).collect();
        for (id, outer) in self.outer.iter().enumerate() {
            let further = outer.filter(|&it| is_ignored(it)).and_then(|it| self.outer[it]);
            outer.iter().chain(&further).for_each(|&head| members[head].push(id));
        }
        let simple = |(head, blocks): (BlockId, Vec<BlockId>)| {
            let [before, latch] = self.flow.blocks[head].predecessors[..] else { return None };
            let is_inner = |&id: &BlockId| self.latches(id).next().is_some() && !is_ignored(id);
            let has_inner = blocks[1..].iter().any(is_inner);
            let is_simple = before < head && self.flow.dominates(head, latch) && !has_inner;
            is_simple.then_some(SimpleLoop { before, head, latch, blocks })
        };
        members.into_iter().enumerate().filter_map(simple).collect()
    }

    /// The loops that a block is in, the innermost first.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let first = self.latches(block).next().map_or(self.outer[block], |_| Some(block));
        std::iter::successors(first, |&head| self.outer[head])
    }

    /// Those that a thread leaves as it goes from one block to the next.
    pub fn left_by(&self, from: BlockId, to: BlockId) -> impl Iterator<Item = BlockId> {
        let kept = self.around_way(from, to);
        self.around(from).take_while(move |&head| Some(head) > kept)
    }

    /// The innermost loop that has both ends of a way.
    fn around_way(&self, from: BlockId, to: BlockId) -> Option<BlockId> {
        if self.flow.dominates(to, from) { Some(to) } else { self.outer[to] }
    }

    /// Whether a thread can come into this loop past its head. Nothing more is known of such a one.
    pub fn has_side_entry(&self, head: BlockId) -> bool {
        self.latches(head).any(|latch| !self.flow.dominates(head, latch))
    }

    /// For each head, whether its loop can be left from a block that `counts`. `may_exit` says if one can end
    /// the kernel.
    pub fn are_left(
        &self,
        may_exit: impl Fn(BlockId) -> bool,
        counts: impl Fn(BlockId) -> bool,
    ) -> Vec<bool> {
        let mut are_left = vec![false; self.outer.len()];
        // The innermost loop that no way out of a block, or of the loop that it heads, leaves.
        let mut kept: Vec<_> = (0..self.outer.len()).map(Some).collect();
        for (id, block) in self.flow.blocks.iter().enumerate().rev() {
            if counts(id) {
                let ways = block.successors.iter().map(|&next| self.around_way(id, next));
                let ways = ways.chain(may_exit(id).then_some(None));
                kept[id] = ways.fold(kept[id], Ord::min);
            }
            are_left[id] = kept[id] < Some(id);
            if let Some(outer) = self.outer[id] {
                kept[outer] = kept[outer].min(kept[id]);
            }
        }
        are_left
    }

    pub fn latches(&self, head: BlockId) -> impl Iterator<Item = BlockId> {
        self.flow.blocks[head].predecessors.iter().copied().filter(move |&it| it >= head)
    }
}
