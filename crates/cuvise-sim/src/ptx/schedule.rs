//! Running a grid: clusters one after another, and the warps of each in turn.

use std::sync::Arc;

use super::Problem;
use super::path::{Barriers, Meeting, Runner};
use super::program::Kernel;
use super::race::{Clocks, Shadow};
use super::warp::{Shared, point};
use crate::config::Checks;
use crate::contract::{Contract, Territory};
use crate::heap::{Heap, Intent, JUNK, Kind, Viewer, Violation};
use crate::report::{Report, Site};

/// A launch, checked and ready to run.
#[derive(Clone)]
pub(crate) struct Grid {
    pub kernel: Arc<Kernel>,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub arguments: Vec<u8>,
    /// For a cooperative launch, the address of its barrier; else 0.
    pub workspace: u64,
    pub contract: Option<Contract>,
}

impl Grid {
    pub(super) fn shared_bytes(&self) -> usize {
        self.kernel.static_shared + self.dynamic_shared as usize
    }
}

/// What a kernel can reach outside its own threads.
pub(crate) struct Environment<'a> {
    pub heap: &'a mut Heap,
    pub viewer: &'a Viewer,
    pub arguments: Vec<u8>,
    pub output: &'a mut String,
    /// How many more bytes `malloc` may give out.
    pub heap_left: &'a mut usize,
    pub checks: Checks,
    pub territory: Option<Territory>,
    pub has_failed_check: bool,
    pub multiprocessors: u32,
    /// Instructions run by warps so far.
    pub steps: u64,
}

impl Environment<'_> {
    #[inline]
    pub(super) fn global(
        &mut self,
        address: u64,
        len: usize,
        element: usize,
        intent: Intent,
    ) -> Result<&mut [u8], Violation> {
        if let Some(territory) = &self.territory
            && territory.admit(self.heap, address, len, intent)?
        {
            // A thread has stopped at a check, so the others miss what it would have written.
            self.has_failed_check = true;
        }
        let checks = Checks {
            uninitialised: self.checks.uninitialised && !self.has_failed_check,
            ..self.checks
        };
        self.heap.kernel_access(address, len, element, intent, self.viewer, checks)
    }

    pub(super) fn malloc(&mut self, bytes: u64) -> u64 {
        let Some(left) = self.heap_left.checked_sub(bytes as usize).filter(|_| bytes > 0) else {
            return 0;
        };
        *self.heap_left = left;
        self.heap
            .allocate(Kind::Malloc, bytes as usize, self.viewer.context, "a kernel's malloc".into())
            .unwrap_or(0)
    }

    pub(super) fn free(&mut self, address: u64) -> bool {
        let is_ours =
            self.heap.at(address).is_some_and(|allocation| allocation.kind == Kind::Malloc);
        is_ours && self.heap.remove(address).inspect(|freed| *self.heap_left += freed.len).is_some()
    }
}

/// Blocks that can reach each other's shared memory and barrier.
pub(super) struct Cluster {
    pub shared: Vec<Shared>,
    pub clocks: Clocks,
    /// By rank.
    pub barriers: Vec<Barriers>,
    pub meeting: Meeting,
}

pub(crate) fn run(grid: &Grid, environment: &mut Environment<'_>) -> Result<(), Report> {
    let clusters = [0, 1, 2].map(|axis| grid.blocks[axis] / grid.cluster[axis]);
    let count: u64 = clusters.map(u64::from).iter().product();
    // Only a cooperative grid is promised to run all at once.
    let together = if grid.workspace == 0 { 1 } else { count };
    let mut spare = Vec::new();
    for first in (0..count).step_by(together as usize) {
        let mut resident: Vec<_> = (first..first + together)
            .map(|index| start(grid, point(index, clusters), environment, &mut spare))
            .collect();
        let deadline = environment.steps.saturating_add(environment.checks.step_limit);
        loop {
            let mut has_moved = false;
            for (cluster, runners) in &mut resident {
                for runner in runners {
                    has_moved |=
                        runner.run(cluster, grid, environment, &mut spare).map_err(|fault| {
                            report(runner, grid, fault.lane, fault.problem, fault.message)
                        })?;
                }
            }
            let mut unfinished = resident
                .iter()
                .flat_map(|(_, runners)| runners)
                .filter(|runner| runner.warp.live != 0);
            let Some(first) = unfinished.clone().next() else { break };
            if !has_moved {
                let places: std::collections::BTreeSet<_> =
                    unfinished.flat_map(Runner::waiting_places).collect();
                let message = format!(
                    "no thread can go on; they wait at {}",
                    Vec::from_iter(places).join(", ")
                );
                return Err(report(
                    first,
                    grid,
                    first.warp.live.trailing_zeros() as usize,
                    Problem::Deadlock,
                    message,
                ));
            }
            if environment.steps > deadline {
                let busy = unfinished.find(|runner| runner.is_runnable()).unwrap_or(first);
                let message = format!(
                    "the block has not ended after {} warp instructions",
                    environment.checks.step_limit
                );
                return Err(report(
                    busy,
                    grid,
                    busy.warp.live.trailing_zeros() as usize,
                    Problem::StepLimit,
                    message,
                ));
            }
        }
    }
    Ok(())
}

fn start<'k>(
    grid: &'k Grid,
    at: [u32; 3],
    environment: &Environment<'_>,
    spare: &mut Vec<Vec<super::Lanes>>,
) -> (Cluster, Vec<Runner<'k>>) {
    let (ranks, threads) = (
        grid.cluster.iter().product::<u32>() as usize,
        grid.block.iter().product::<u32>() as usize,
    );
    let (bytes, warps) =
        (grid.kernel.shared.span(grid.dynamic_shared.into()), threads.div_ceil(32));
    let watched = if environment.checks.races { bytes } else { 0 };
    let shared = |_| Shared {
        bytes: vec![JUNK; bytes],
        is_written: vec![false; bytes],
        shadow: Shadow::new(watched),
    };
    let cluster = Cluster {
        shared: (0..ranks).map(shared).collect(),
        clocks: Clocks::new(if watched > 0 { ranks * warps } else { 0 }),
        barriers: (0..ranks).map(|_| Barriers::new(threads)).collect(),
        meeting: Meeting::default(),
    };
    let runners = (0..ranks * warps).map(|index| {
        let (rank, first_thread) = (index / warps, index % warps * 32);
        let within = point(rank as u64, grid.cluster);
        let block = [0, 1, 2].map(|axis| at[axis] * grid.cluster[axis] + within[axis]);
        Runner::new(
            grid,
            block,
            [index, rank, first_thread],
            (threads - first_thread).min(32),
            environment.multiprocessors,
            spare,
        )
    });
    (cluster, runners.collect())
}

fn report(
    runner: &Runner<'_>,
    grid: &Grid,
    lane: usize,
    problem: Problem,
    message: String,
) -> Report {
    let step = runner.step_of(lane);
    let site = Site {
        kernel: grid.kernel.signature.name().to_owned(),
        block: runner.block,
        thread: point((runner.warp.first_thread + lane) as u64, grid.block),
        line: step.map_or(0, |step| step.line),
        source: step.and_then(|step| step.source.as_deref().map(str::to_owned)),
    };
    Report::new(problem, message).at(site)
}
