//! Running one team after another, on one core.

use std::collections::BTreeSet;

use super::frame::RegisterPool;
use super::grid::{Grid, Position};
use super::meeting::Meetings;
use super::path::Warp;
use super::pending::Copies;
use super::team::Team;
use crate::check::finding::{Finding, Outcome};
use crate::config::Checks;
use crate::gpu::access::Actor;
use crate::gpu::lanes::first_lanes;
use crate::memory::{Parcel, Reach, TeamMemory, View};
use crate::report::Kind;

/// The instructions that starting a warp counts as.
pub(super) const STEPS_PER_WARP: u64 = 32;

pub(super) struct Worker<'k> {
    grid: &'k Grid,
    pub memory: TeamMemory<'k>,
    pool: RegisterPool<'k>,
    parcel: Box<Parcel>,
    warps: Vec<Warp<'k>>,
}

impl<'k> Worker<'k> {
    pub fn new(grid: &'k Grid, checks: Checks) -> Self {
        Self {
            grid,
            memory: TeamMemory::new(&grid.kernel, grid.shape, &grid.arguments, checks),
            pool: RegisterPool::new(grid),
            parcel: Box::default(),
            warps: Vec::new(),
        }
    }

    /// Gives the instructions that it took. `gives_up` is asked now and then, and stops it.
    pub fn run<'a>(
        &'a mut self,
        number: u64,
        reach: Reach<'a>,
        gives_up: impl Fn(&TeamMemory<'_>) -> bool,
    ) -> Outcome<u64> {
        let grid = self.grid;
        self.memory.start(number);
        let setting_up = STEPS_PER_WARP * grid.shape.warps_per_team() as u64
            + self.memory.shared_bytes() as u64 / 512;
        let mut team = Team {
            grid,
            memory: View { reach, own: &mut self.memory },
            meetings: Meetings::new(grid.shape),
            copies: Copies::default(),
            members: Vec::new(),
            pool: &mut self.pool,
            parcel: &mut self.parcel,
            steps: 0,
            register_bytes: 0,
        };
        start(&mut self.warps, number, &mut team)?;
        team.steps = 0;
        while let Some(first) = self.warps.iter().position(|warp| warp.live != 0) {
            let mut has_moved = false;
            for warp in &mut self.warps[first..] {
                has_moved |= warp.run(&mut team)?;
            }
            if !has_moved {
                return Err(deadlock(&self.warps[first..], grid));
            }
            let limit = team.memory.own.checks.step_limit;
            if team.steps > limit || gives_up(team.memory.own) {
                let unfinished = self.warps.iter().filter(|warp| warp.live != 0);
                if let Some(warp) = unfinished.min_by_key(|warp| !warp.is_runnable()) {
                    let message =
                        format!("the block has not ended after {limit} warp instructions");
                    return Err(at(warp, Kind::StepLimit, message));
                }
            }
        }
        team.copies.finish(&mut team.memory)?;
        Ok(team.steps + setting_up)
    }
}

fn start<'k>(warps: &mut Vec<Warp<'k>>, number: u64, team: &mut Team<'_, 'k>) -> Outcome {
    let Grid { kernel, shape, .. } = team.grid;
    warps.resize_with(shape.warps_per_team(), Warp::default);
    for (block, warps) in warps.chunks_mut(shape.warps_per_block()).enumerate() {
        let index = shape.block_index(number, block);
        let rank = (block % shape.blocks_per_cluster()) as u32;
        for (warp_in_block, warp) in warps.iter_mut().enumerate() {
            warp.index = block * shape.warps_per_block() + warp_in_block;
            warp.block = block as u16;
            warp.position = Position { block: index, rank, warp_in_block };
            warp.live = first_lanes(team.meetings.width(warp.index));
            warp.paths.clear();
            warp.frames.clear();
            warp.vacant.clear();
            warp.early = Default::default();
            warp.cluster_openings = [0; 32];
            warp.enter(kernel.function(), kernel.entry, warp.live, None, team);
            team.check_scratch(warp.actor(warp.paths[0]), 0)?;
        }
    }
    Ok(())
}

fn at(warp: &Warp<'_>, kind: Kind, message: String) -> Box<Finding> {
    let (actor, lane) = warp.whereabouts().unwrap_or((Actor { warp: warp.index, place: 0 }, 0));
    Finding::new(kind, actor, lane, message)
}

fn deadlock(warps: &[Warp<'_>], grid: &Grid) -> Box<Finding> {
    let waits = warps.iter().flat_map(|warp| warp.paths.iter().map(|&path| warp.step(path).place));
    let describe = |place| {
        let place = grid.kernel.place(place);
        format!("`{}` on PTX line {}", place.mnemonic, place.line)
    };
    let places: Vec<_> = BTreeSet::from_iter(waits).into_iter().map(describe).collect();
    let message = format!("no thread can go on; they wait at {}", places.join(", "));
    at(&warps[0], Kind::Deadlock, message)
}
