//! The algorithm of Lengauer and Tarjan, whose time is nearly linear for any graph.
//!
//! In here, a block goes by its number in the preorder of a search.

use super::flow::{Block, BlockId};

/// For each block, the nearest one that every path to it goes through. The first block's is itself, and it
/// must reach all the others.
pub(super) fn dominators(blocks: &[Block]) -> Vec<BlockId> {
    let count = blocks.len();
    let Search { order, numbers, parents } = Search::of(blocks);
    let mut forest =
        Forest { ancestors: parents, least: (0..count).collect(), semi: (0..count).collect() };
    let mut found = vec![0; count];
    let mut semidominated = vec![Vec::new(); count];
    for block in (1..count).rev() {
        for other in std::mem::take(&mut semidominated[block]) {
            let least = forest.least_above(other, block);
            found[other] = if forest.semi[least] < block { least } else { block };
        }
        for &predecessor in &blocks[order[block]].predecessors {
            let least = forest.least_above(numbers[predecessor], block);
            forest.semi[block] = forest.semi[block].min(forest.semi[least]);
        }
        semidominated[forest.semi[block]].push(block);
    }
    for block in 1..count {
        if found[block] != forest.semi[block] {
            found[block] = found[found[block]];
        }
    }
    numbers.into_iter().map(|number| order[found[number]]).collect()
}

struct Search {
    order: Vec<BlockId>,
    /// Each block's position in that.
    numbers: Vec<usize>,
    parents: Vec<usize>,
}

impl Search {
    fn of(blocks: &[Block]) -> Self {
        let mut search = Self {
            order: Vec::new(),
            numbers: vec![usize::MAX; blocks.len()],
            parents: Vec::new(),
        };
        let mut pending = vec![(0, 0)];
        while let Some((id, parent)) = pending.pop() {
            if search.numbers[id] == usize::MAX {
                let number = search.order.len();
                search.numbers[id] = number;
                search.order.push(id);
                search.parents.push(parent);
                pending.extend(blocks[id].successors.iter().map(|&next| (next, number)));
            }
        }
        search
    }
}

/// The search's tree, whose paths get shortened.
struct Forest {
    ancestors: Vec<usize>,
    /// The block with the least semidominator on the way up to that ancestor.
    least: Vec<usize>,
    /// The earliest block with a path to this one that goes only through later ones.
    semi: Vec<usize>,
}

impl Forest {
    /// Of `block` and its ancestors after `limit`, the one with the least semidominator.
    fn least_above(&mut self, mut block: usize, limit: usize) -> usize {
        let mut path = Vec::new();
        while self.ancestors[block] > limit {
            path.push(block);
            block = self.ancestors[block];
        }
        for below in path.into_iter().rev() {
            if self.semi[self.least[block]] < self.semi[self.least[below]] {
                self.least[below] = self.least[block];
            }
            self.ancestors[below] = self.ancestors[block];
            block = below;
        }
        self.least[block]
    }
}
