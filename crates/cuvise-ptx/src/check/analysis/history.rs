//! Which value each register has at each point.

use super::flow::{BlockId, Flow};
use super::values::ValueId;
use crate::typed::RegisterId;

/// A moment in a block. The order is that of the blocks, and then of time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    pub block: BlockId,
    /// Just before this statement, or `usize::MAX` for the block's end.
    pub before: usize,
}

/// It is written along the [walk of the dominators](Flow::walk). A definition holds for all the blocks that
/// its own dominates, and the earlier value comes back after them.
pub(super) struct History {
    /// By register, in the order of the walk.
    changes: Vec<Vec<Assignment>>,
    /// By register, whether its definitions hold only in their own blocks.
    is_rough: Vec<bool>,
    /// By step of the walk, the values that come back there.
    returns: Vec<Vec<(RegisterId, Option<ValueId>)>>,
}

struct Assignment {
    /// The step of the walk, and the statement.
    from: (usize, usize),
    value: Option<ValueId>,
}

impl History {
    pub fn new(flow: &Flow, is_rough: Vec<bool>) -> Self {
        Self {
            changes: is_rough.iter().map(|_| Vec::new()).collect(),
            is_rough,
            returns: vec![Vec::new(); flow.blocks.len() + 1],
        }
    }

    pub fn enter(&mut self, flow: &Flow, block: BlockId) {
        let step = flow.blocks[block].dominated.start;
        for (register, value) in std::mem::take(&mut self.returns[step]).into_iter().rev() {
            self.changes[register.0].push(Assignment { from: (step, 0), value });
        }
    }

    pub fn define(&mut self, flow: &Flow, register: RegisterId, point: Point, value: ValueId) {
        let steps = &flow.blocks[point.block].dominated;
        let end = if self.is_rough(register) { steps.start + 1 } else { steps.end };
        let changes = &mut self.changes[register.0];
        self.returns[end].push((register, changes.last().and_then(|it| it.value)));
        changes.push(Assignment { from: (steps.start, point.before), value: Some(value) });
    }

    pub fn find(&self, flow: &Flow, register: RegisterId, point: Point) -> Option<ValueId> {
        let now = (flow.blocks[point.block].dominated.start, point.before);
        let changes = &self.changes[register.0];
        changes[..changes.partition_point(|it| it.from <= now)].last()?.value
    }

    pub fn is_rough(&self, register: RegisterId) -> bool {
        self.is_rough[register.0]
    }

    /// Every value that it ever has.
    pub fn all(&self, register: RegisterId) -> Vec<ValueId> {
        self.changes[register.0].iter().filter_map(|it| it.value).collect()
    }
}
