//! Barriers: who has arrived, and when they open.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::check::{Gathering, Orders};
use crate::gpu::access::Actor;
use crate::gpu::shape::Shape;

/// A barrier of a team.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    Block {
        block: u16,
        id: u8,
    },
    /// Four warps that run `wgmma` together.
    Group {
        block: u16,
        group: u8,
    },
    Cluster(u16),
    Grid,
}

/// Lanes of one warp, at a barrier.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrival {
    pub threads: usize,
    /// For how many of them the predicate of `bar.red` holds.
    pub ayes: usize,
    /// How many threads the barrier waits for, if not for all.
    pub expected: Option<usize>,
    /// Whether they are the last of their warp. Hardware counts 32 threads then, and none before.
    pub completes_warp: bool,
}

#[derive(Default)]
pub(super) struct BarrierRound {
    pub threads: usize,
    pub ayes: usize,
    pub gathering: Gathering,
    whole_warps: usize,
    expected: Option<usize>,
    /// The threads that have not exited.
    live: usize,
    /// The first to wait at an instruction that every thread must wait at, and its lane.
    pub leader: Option<(Actor, usize)>,
}

#[derive(Default)]
pub(super) struct Meeting {
    /// How many times it has opened.
    pub openings: u32,
    pub current: BarrierRound,
    pub last: BarrierRound,
}

pub(super) struct Meetings {
    shape: Shape,
    by_gate: FxHashMap<Gate, Meeting>,
    /// How many threads of each warp have not exited.
    live: Vec<u8>,
}

impl Gate {
    pub fn of_warpgroup(warp: usize, shape: &Shape) -> Self {
        let per_block = shape.warps_per_block();
        Self::Group { block: (warp / per_block) as u16, group: (warp % per_block / 4) as u8 }
    }

    pub fn of_block(warp: usize, shape: &Shape) -> Self {
        Self::Block { block: (warp / shape.warps_per_block()) as u16, id: 0 }
    }

    pub fn warps(self, shape: &Shape) -> Range<usize> {
        let per_block = shape.warps_per_block();
        let nth =
            |index: u16, size: usize| usize::from(index) * size..(usize::from(index) + 1) * size;
        match self {
            Self::Block { block, .. } => nth(block, per_block),
            Self::Group { block, group } => {
                let block = nth(block, per_block);
                let first = block.start + 4 * usize::from(group);
                first..block.end.min(first + 4)
            }
            Self::Cluster(cluster) => nth(cluster, per_block * shape.blocks_per_cluster()),
            Self::Grid => 0..shape.warps_per_team(),
        }
    }
}

impl Meeting {
    /// Opens if everyone has come. Threads that have exited are not waited for.
    fn settle(&mut self, warps: impl FnOnce() -> Range<usize>, orders: Option<&Orders>) {
        let round = &mut self.current;
        let is_complete = match round.expected {
            Some(expected) => 32 * round.whole_warps >= expected,
            None => round.threads >= round.live,
        };
        if is_complete {
            orders.inspect(|orders| orders.add_retired(warps(), &mut round.gathering));
            self.last = std::mem::take(round);
            self.openings += 1;
        }
    }
}

impl Meetings {
    pub fn new(shape: Shape) -> Self {
        let width = |warp| (shape.threads_per_block() - shape.thread_number(warp, 0)).min(32) as u8;
        Self {
            shape,
            by_gate: FxHashMap::default(),
            live: (0..shape.warps_per_team()).map(width).collect(),
        }
    }

    pub fn width(&self, warp: usize) -> usize {
        self.live[warp].into()
    }

    pub fn at(&mut self, gate: Gate) -> &mut Meeting {
        self.by_gate.entry(gate).or_default()
    }

    /// Gives how often the barrier had opened before. `orders` is given if races are checked.
    pub fn arrive(
        &mut self,
        gate: Gate,
        warp: usize,
        arrival: Arrival,
        mut orders: Option<&mut Orders>,
    ) -> u32 {
        let meeting = self.by_gate.entry(gate).or_default();
        let round = &mut meeting.current;
        if round.threads == 0 {
            round.live = self.live[gate.warps(&self.shape)].iter().copied().map(usize::from).sum();
        }
        round.threads += arrival.threads;
        round.ayes += arrival.ayes;
        round.whole_warps += usize::from(arrival.completes_warp);
        round.expected = arrival.expected;
        if let Some(orders) = &mut orders {
            orders.arrive(warp, &mut round.gathering);
        }
        let openings = meeting.openings;
        meeting.settle(|| gate.warps(&self.shape), orders.as_deref());
        openings
    }

    pub fn exit(&mut self, warp: usize, threads: u32, orders: Option<&Orders>) {
        self.live[warp] -= threads as u8;
        for (gate, meeting) in self.by_gate.iter_mut().filter(|(_, it)| it.current.threads > 0) {
            let warps = gate.warps(&self.shape);
            if warps.contains(&warp) {
                meeting.current.live -= threads as usize;
                meeting.settle(|| warps, orders);
            }
        }
    }
}
