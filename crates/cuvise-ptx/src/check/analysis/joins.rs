//! Where the definitions of each register meet.
//!
//! In deeply nested loops, each register can have a join at the head of each loop. A kernel that would take
//! so much work gets rough joins instead: a register with several definitions has one in each block that
//! names it, and nothing is known of it in the others. It then has more tests, and more of its
//! addresses are searched for.

use rustc_hash::FxHashSet;

use super::flow::{BlockId, Flow};
use super::history::Point;
use super::instructions_in;
use super::values::Holder;
use crate::typed::Body;

/// The steps that exact joins may take for each statement. None of candle's kernels takes over 4.
const MAX_STEPS: usize = 32;

pub(super) struct Joins<'a> {
    /// The registers that may be read before they are written.
    pub unset: Vec<Holder<'a>>,
    pub by_block: Vec<Vec<Holder<'a>>>,
    /// By register.
    pub is_rough: Vec<bool>,
}

/// Where a register is written and read.
struct Lifetime<'a> {
    holder: Holder<'a>,
    writes: Vec<Point>,
    has_guarded_write: bool,
    reads: Vec<Point>,
}

impl<'a> Joins<'a> {
    pub fn of(body: &Body<'a>, flow: &Flow) -> Self {
        let mut unset = Vec::new();
        let mut several = Vec::new();
        for uses in uses(body, flow) {
            let is_set = uses.is_always_set(flow);
            unset.extend((!is_set).then_some(uses.holder));
            // Even a register that nothing reads gets its joins, as a test may come to read it.
            if !is_set || uses.writes.len() > 1 {
                several.push(uses);
            }
        }
        let mut is_rough = vec![false; body.registers];
        let by_block =
            exact(flow, &several, MAX_STEPS * body.statements.len()).unwrap_or_else(|| {
                several.iter().for_each(|uses| is_rough[uses.holder.register.id.0] = true);
                rough(flow, &several)
            });
        Self { unset, by_block, is_rough }
    }
}

impl Lifetime<'_> {
    fn is_always_set(&self, flow: &Flow) -> bool {
        let precedes = |write: &Point| {
            self.reads.iter().all(|read| write < read && flow.dominates(write.block, read.block))
        };
        let is_plain = self.holder.register.lanes == 1 && !self.has_guarded_write;
        is_plain && self.writes.first().is_some_and(precedes)
    }
}

/// `None` if that takes more than so many steps.
fn exact<'a>(flow: &Flow, all: &[Lifetime<'a>], mut steps: usize) -> Option<Vec<Vec<Holder<'a>>>> {
    let frontiers = frontiers(flow, &mut steps)?;
    let mut joins = vec![Vec::new(); flow.blocks.len()];
    for uses in all {
        let mut pending: Vec<_> = uses.writes.iter().map(|write| write.block).collect();
        pending.dedup();
        let mut seen = FxHashSet::default();
        while let Some(block) = pending.pop() {
            steps = steps.checked_sub(frontiers[block].len())?;
            for &join in frontiers[block].iter().filter(|&&join| seen.insert(join)) {
                steps = steps.checked_sub(flow.blocks[join].predecessors.len())?;
                joins[join].push(uses.holder);
                pending.push(join);
            }
        }
    }
    Some(joins)
}

/// For each block, the blocks where a path through it first meets a path that avoids it.
fn frontiers(flow: &Flow, steps: &mut usize) -> Option<Vec<Vec<BlockId>>> {
    let mut frontiers = vec![Vec::new(); flow.blocks.len()];
    for (id, block) in flow.blocks.iter().enumerate() {
        for mut runner in block.predecessors.iter().copied() {
            while runner != block.dominator && frontiers[runner].last() != Some(&id) {
                *steps = steps.checked_sub(1)?;
                frontiers[runner].push(id);
                runner = flow.blocks[runner].dominator;
            }
        }
    }
    Some(frontiers)
}

fn rough<'a>(flow: &Flow, all: &[Lifetime<'a>]) -> Vec<Vec<Holder<'a>>> {
    let mut joins = vec![Vec::new(); flow.blocks.len()];
    for uses in all {
        let named = uses.reads.iter().chain(&uses.writes).map(|point| point.block);
        for block in named.collect::<FxHashSet<_>>() {
            joins[block].push(uses.holder);
        }
    }
    joins
}

/// The uses of each register that code which can run names.
fn uses<'a>(body: &Body<'a>, flow: &Flow) -> impl Iterator<Item = Lifetime<'a>> + use<'a> {
    let mut all: Vec<Option<Lifetime<'a>>> = (0..body.registers).map(|_| None).collect();
    for (id, block) in flow.blocks.iter().enumerate() {
        for (at, instruction) in instructions_in(body, block) {
            let point = Point { block: id, before: at };
            let reads = instruction.read().into_iter().map(|name| (name, false));
            let writes = instruction.written().into_iter().map(|name| (name, true));
            for (name, is_write) in reads.chain(writes) {
                let Some(register) = name.register() else { continue };
                let uses = all[register.id.0].get_or_insert_with(|| Lifetime {
                    holder: Holder { name, register },
                    writes: Vec::new(),
                    has_guarded_write: false,
                    reads: Vec::new(),
                });
                if is_write {
                    uses.writes.push(point);
                    uses.has_guarded_write |=
                        instruction.guard.is_some() || register.part.is_some();
                } else {
                    uses.reads.push(point);
                }
            }
        }
    }
    all.into_iter().flatten()
}
