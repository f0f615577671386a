//! A warp's state. Lanes that diverge follow paths of their own.

use std::cmp::Reverse;

use super::frame::Frame;
use super::grid::Position;
use super::meeting::Gate;
use super::step::Cx;
use super::team::Team;
use crate::code::Step;
use crate::gpu::access::Actor;
use crate::gpu::lanes::{first_lane, has_lane};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    No,
    /// Until no other path of the warp can run.
    Turn,
    /// For the other lanes of an exchange or of a matrix instruction.
    Lanes,
    /// Until a barrier has opened more often than this.
    Gate(Gate, u32),
}

/// Lanes that are at the same step of the same call.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub mask: u32,
    pub frame: usize,
    pub pc: usize,
    pub wait: Wait,
}

/// Lanes that have arrived at one of the block's barriers while the rest of their warp has not.
#[derive(Clone, Copy, Default)]
pub(super) struct Early {
    pub lanes: u32,
    /// Their instruction, if it is an aligned one.
    pub place: Option<u32>,
}

#[derive(Default)]
pub(super) struct Warp<'k> {
    /// Its number in its team.
    pub index: usize,
    /// Its block's number in the team.
    pub block: u16,
    pub position: Position,
    /// The lanes that have not exited.
    pub live: u32,
    pub paths: Vec<Path>,
    pub frames: Vec<Frame<'k>>,
    /// The frames that every lane has left.
    pub vacant: Vec<usize>,
    pub early: [Early; 16],
    /// How often the cluster's barrier had opened when each lane last arrived there.
    pub cluster_openings: [u32; 32],
}

impl Path {
    /// The same lanes, free to run the next step.
    pub fn next(self) -> Self {
        Self { pc: self.pc + 1, wait: Wait::No, ..self }
    }
}

impl<'k> Warp<'k> {
    pub fn step(&self, path: Path) -> &'k Step {
        &self.frames[path.frame].function.steps[path.pc]
    }

    pub fn actor(&self, path: Path) -> Actor {
        Actor { warp: self.index, place: self.step(path).place }
    }

    /// Its first live lane, and where that is.
    pub fn whereabouts(&self) -> Option<(Actor, usize)> {
        let lane = first_lane(self.live);
        let path = self.paths.iter().find(|path| has_lane(path.mask, lane))?;
        Some((self.actor(*path), lane))
    }

    pub fn is_runnable(&self) -> bool {
        self.paths.iter().any(|path| matches!(path.wait, Wait::No | Wait::Turn))
    }

    #[inline(always)]
    pub fn cx<'s, 'a>(&'s mut self, path: Path, team: &'s mut Team<'a, 'k>) -> Cx<'s, 'a, 'k> {
        let actor = self.actor(path);
        let Frame { registers, doubts, .. } = &mut self.frames[path.frame];
        Cx { registers, doubts, mask: path.mask, actor, team }
    }

    /// Takes out the path to run, merged with any at the same place, and says at which step it will
    /// meet the next one. The deepest call and then the lowest step goes first, which brings paths
    /// together.
    pub fn next_path(&mut self) -> Option<(Path, usize)> {
        if self.paths.iter().all(|path| path.wait != Wait::No) {
            let turns = self.paths.iter_mut().filter(|path| path.wait == Wait::Turn);
            turns.for_each(|path| path.wait = Wait::No);
        }
        let ready = self.paths.iter().filter(|path| path.wait == Wait::No);
        let mut best =
            *ready.min_by_key(|path| (Reverse(self.frames[path.frame].depth), path.pc))?;
        let mut until = usize::MAX;
        self.paths.retain(|path| {
            let is_peer = path.frame == best.frame && matches!(path.wait, Wait::No | Wait::Turn);
            let merges = is_peer && path.pc == best.pc;
            if merges {
                best.mask |= path.mask;
            } else if is_peer && path.pc > best.pc {
                until = until.min(path.pc);
            }
            !merges
        });
        Some((best, until))
    }
}
