//! Running the teams of a launch, on as many cores as pays.
//!
//! A *wave* of teams runs at once. Each sees memory as it was before the wave, and keeps its writes
//! aside. They then count in order, up to the first that has touched bytes which an earlier one
//! did, or has met anything else that depends on order. That one runs again in its turn.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::grid::Grid;
use super::worker::{STEPS_PER_WARP, Worker};
use crate::check::Footprint;
use crate::config::Checks;
use crate::memory::{Global, Host, Overlay, Reach, TeamMemory};
use crate::report::{Kind, Report};

/// The instructions for each core in a wave: enough to pay for a thread, and at most.
const WAVE_STEPS: Range<u64> = 10_000..4_000_000;
/// A wave ends early when its teams keep this many pages aside.
const MAX_WAVE_PAGES: usize = 16_384;

/// What a launch leaves, whether or not it ran to its end.
pub(crate) struct Finished {
    pub outcome: Result<(), Report>,
    /// With `findings=warn`, what it outlived.
    pub warnings: Vec<Report>,
}

/// A team that has run ahead of its turn.
struct Ahead {
    team: u64,
    steps: u64,
    footprint: Footprint,
    overlay: Overlay,
}

struct Wave<'a> {
    global: &'a Global,
    next: AtomicU64,
    /// No team from this one on will count.
    end: AtomicU64,
    pages: AtomicUsize,
}

struct Progress<'a> {
    grid: &'a Grid,
    checks: Checks,
    cores: u64,
    global: &'a mut Global,
    worker: Worker<'a>,
    /// How many teams have finished, and the instructions that they took.
    teams: u64,
    steps: u64,
}

pub(crate) fn run(
    grid: &Grid,
    checks: Checks,
    cores: usize,
    global: &mut Global,
    host: &mut dyn Host,
) -> Finished {
    let worker = Worker::new(grid, checks);
    let mut launch =
        Progress { grid, checks, cores: cores as u64, global, worker, teams: 0, steps: 0 };
    let outcome = launch.run(host);
    Finished { outcome, warnings: launch.worker.memory.warnings }
}

/// Fails if only to start the warps of a grid would take too long.
pub(crate) fn check_size(grid: &Grid, checks: Checks) -> Result<(), Report> {
    let warps = grid.shape.teams().saturating_mul(grid.shape.warps_per_team() as u64);
    check_steps(grid, checks, warps.saturating_mul(STEPS_PER_WARP))
}

fn check_steps(grid: &Grid, checks: Checks, steps: u64) -> Result<(), Report> {
    let limit = checks.grid_step_limit();
    if steps <= limit {
        return Ok(());
    }
    let message = format!(
        "the {:?} blocks of `{}` take over {limit} warp instructions; \
         launch fewer, or raise the setting `grid_steps`",
        grid.shape.blocks,
        grid.kernel.signature.name()
    );
    Err(Report::new(Kind::StepLimit, message))
}

impl Progress<'_> {
    fn run(&mut self, host: &mut dyn Host) -> Result<(), Report> {
        let all = self.grid.shape.teams();
        check_size(self.grid, self.checks)?;
        // After a wave that came to little, ever more teams run in their turn before the next.
        let mut in_turn: u64 = 1;
        while self.teams < all {
            for _ in 0..in_turn.min(all - self.teams) {
                self.run_in_turn(host)?;
            }
            let before = self.teams;
            let mut size = WAVE_STEPS.start;
            while self.run_wave(size)? {
                size = WAVE_STEPS.end.min(size * 20);
            }
            in_turn = if self.teams - before > self.cores { 1 } else { in_turn.saturating_mul(2) };
        }
        Ok(())
    }

    fn count(&mut self, steps: u64) -> Result<(), Report> {
        self.teams += 1;
        self.steps += steps;
        check_steps(self.grid, self.checks, self.steps)
    }

    fn run_in_turn(&mut self, host: &mut dyn Host) -> Result<(), Report> {
        let outcome = self.worker.run(self.teams, Reach::Direct(self.global, host), |_| false);
        self.global.ledger.absorb(&mut self.worker.memory.footprint);
        self.count(outcome.map_err(|finding| self.worker.memory.report(*finding))?)
    }

    /// Runs about `size` instructions on each core. Says whether all that ran counted.
    fn run_wave(&mut self, size: u64) -> Result<bool, Report> {
        let each = self.steps / self.teams;
        let left = self.grid.shape.teams() - self.teams;
        let teams = left.min(self.cores * (size / each).max(1));
        let threads = self.cores.min(teams).min(left.saturating_mul(each) / WAVE_STEPS.start);
        if threads < 2 || self.global.has_aliases {
            return Ok(false);
        }
        if !self.checks.races {
            self.global.ledger.clear();
        }
        let end = self.teams + teams;
        let wave =
            Wave { global: self.global, next: self.teams.into(), end: end.into(), pages: 0.into() };
        let mut results = wave.run(&mut self.worker, threads, self.grid, self.checks);
        let has_failed = wave.end.into_inner() < end;
        results.sort_unstable_by_key(|ahead| ahead.team);
        for Ahead { team, steps, mut footprint, overlay } in results {
            if team != self.teams || self.global.ledger.overlaps(&footprint) {
                return Ok(false);
            }
            self.global.ledger.absorb(&mut footprint);
            overlay.write_back(&mut self.global.loans);
            self.count(steps)?;
        }
        Ok(!has_failed)
    }
}

impl Wave<'_> {
    fn run(&self, own: &mut Worker<'_>, threads: u64, grid: &Grid, checks: Checks) -> Vec<Ahead> {
        std::thread::scope(|scope| {
            let help = || self.work(&mut Worker::new(grid, checks));
            // If a thread cannot start, the others do its share.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, help).ok();
            let helpers: Vec<_> = (1..threads).filter_map(start).collect();
            let mut results = self.work(own);
            for helper in helpers {
                results
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        })
    }

    fn work(&self, worker: &mut Worker<'_>) -> Vec<Ahead> {
        let pages = |memory: &TeamMemory<'_>| memory.overlay.pages() + memory.footprint.pages() / 4;
        let mut results = Vec::new();
        while self.pages.load(Relaxed) < MAX_WAVE_PAGES {
            let team = self.next.fetch_add(1, Relaxed);
            let is_needless = || team >= self.end.load(Relaxed);
            if is_needless() {
                break;
            }
            let gives_up =
                |memory: &TeamMemory<'_>| is_needless() || memory.overlay.pages() > MAX_WAVE_PAGES;
            let outcome = worker.run(team, Reach::Ahead(self.global), gives_up);
            self.pages.fetch_add(pages(&worker.memory), Relaxed);
            let footprint = std::mem::take(&mut worker.memory.footprint);
            let overlay = std::mem::take(&mut worker.memory.overlay);
            match outcome {
                Ok(steps) => results.push(Ahead { team, steps, footprint, overlay }),
                Err(_) => _ = self.end.fetch_min(team, Relaxed),
            }
        }
        results
    }
}
