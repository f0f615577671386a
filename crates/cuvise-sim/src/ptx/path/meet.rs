//! Lanes that wait for each other: barriers, shuffles and votes.

use super::{Path, Runner, Wait};
use crate::ptx::control::{Barrier, Flow};
use crate::ptx::race::Clocks;
use crate::ptx::schedule::{Cluster, Environment, Grid};
use crate::ptx::warp::{Cx, ballot, store};
use crate::ptx::{Outcome, Problem, fault, lanes};

/// Arrivals at a barrier.
#[derive(Clone, Default)]
pub(in crate::ptx) struct Meeting {
    pub(super) round: u32,
    threads: usize,
    /// The arrivals as hardware counts them: 32 for each whole warp.
    rounded: usize,
    expected: Option<usize>,
    ayes: usize,
    clock: Vec<u32>,
    /// The threads, the ayes and the clock of the last round.
    outcome: (usize, usize, Vec<u32>),
}

impl Meeting {
    pub(super) fn arrive(&mut self, cx: &mut Cx<'_, '_>) {
        if self.threads == 0 {
            self.clock = cx.clocks.empty();
        }
        self.threads += cx.mask.count_ones() as usize;
        cx.clocks.release(cx.warp.index, &mut self.clock);
    }

    /// Ends the round if everyone has come. Threads that have exited are not waited for.
    pub(super) fn settle(&mut self, live: usize, clocks: &Clocks) {
        if self.threads > 0
            && self.expected.map_or(self.threads >= live, |expected| self.rounded >= expected)
        {
            clocks.release_exited(&mut self.clock);
            *self = Self {
                round: self.round + 1,
                outcome: (self.threads, self.ayes, std::mem::take(&mut self.clock)),
                ..Self::default()
            };
        }
    }
}

/// A block's barriers, as far as they have been used.
pub(in crate::ptx) struct Barriers {
    pub(super) meetings: Vec<Meeting>,
    pub(super) live: usize,
}

impl Barriers {
    pub fn new(live: usize) -> Self {
        Self { meetings: Vec::new(), live }
    }
}

impl<'k> Runner<'k> {
    pub(super) fn arrive(
        &mut self,
        path: &mut Path,
        barrier: &Barrier,
        cluster: &mut Cluster,
        grid: &Grid,
        environment: &mut Environment<'_>,
    ) -> Outcome {
        let (lane, rank, registers) = (
            path.mask.trailing_zeros() as usize,
            self.warp.rank,
            &self.frames[path.frame].registers,
        );
        let id @ ..16 = registers[barrier.id][lane] as usize else {
            return fault(Problem::OutOfBounds, lane, "a block has only the barriers 0 to 15");
        };
        let meetings = &mut cluster.barriers[rank].meetings;
        meetings.resize(meetings.len().max(id + 1), Meeting::default());
        let mut meeting = std::mem::take(&mut meetings[id]);
        meeting.expected = barrier
            .threads
            .map(|slot| registers[slot][lane] as usize)
            .filter(|&threads| threads > 0);
        meeting.ayes += barrier.reduction.map_or(0, |(_, _, predicate)| {
            (ballot(&registers[predicate]) & path.mask).count_ones() as usize
        });
        self.arrived[id] |= path.mask;
        if self.warp.live & !self.arrived[id] == 0 {
            (self.arrived[id], meeting.rounded) = (0, meeting.rounded + 32);
        }
        meeting.arrive(&mut self.cx(*path, cluster, grid, environment));
        if barrier.waits {
            path.wait = Wait::Barrier(id, meeting.round)
        } else {
            path.pc += 1
        }
        meeting.settle(cluster.barriers[rank].live, &cluster.clocks);
        cluster.barriers[rank].meetings[id] = meeting;
        Ok(())
    }

    /// Moves on the paths whose wait is over. Says whether there were any.
    pub(super) fn wake(
        &mut self,
        cluster: &mut Cluster,
        grid: &Grid,
        environment: &mut Environment<'_>,
    ) -> Outcome<bool> {
        let mut has_moved = false;
        for index in 0..self.paths.len() {
            let path = self.paths[index];
            let meeting = match path.wait {
                Wait::Barrier(id, round) => Some(&cluster.barriers[self.warp.rank].meetings[id])
                    .filter(|meeting| meeting.round > round),
                Wait::Cluster => Some(&cluster.meeting).filter(|meeting| {
                    lanes(path.mask).all(|lane| meeting.round > self.cluster_round[lane])
                }),
                // Lanes that are still on their way to it should come first, as they usually do.
                Wait::Warp
                    if !self.paths.iter().any(|other| {
                        other.wait == Wait::No && other.frame == path.frame && other.pc <= path.pc
                    }) =>
                {
                    has_moved |= self.exchange(path, cluster, grid, environment)?;
                    continue;
                }
                _ => None,
            };
            let Some(Meeting { outcome: (threads, ayes, clock), .. }) = meeting else { continue };
            cluster.clocks.acquire(self.warp.index, clock);
            if let Flow::Barrier(Barrier { reduction: Some((operation, to, _)), .. }) =
                self.step(path).flow
            {
                let value = if operation == "popc" {
                    *ayes as u64
                } else {
                    u64::from(if operation == "and" { ayes == threads } else { *ayes > 0 })
                };
                store(&mut self.frames[path.frame].registers, path.mask, to, &[value; 32]);
            }
            self.paths[index] = Path { pc: path.pc + 1, wait: Wait::No, ..path };
            has_moved = true;
        }
        Ok(has_moved)
    }

    /// Runs the collective that `first` waits at, for the lanes whose members have all come.
    pub(super) fn exchange(
        &mut self,
        first: Path,
        cluster: &mut Cluster,
        grid: &Grid,
        environment: &mut Environment<'_>,
    ) -> Outcome<bool> {
        let step = self.step(first);
        let Flow::Together(collective) = &step.flow else { return Ok(false) };
        let waiting = self.paths.iter().enumerate().filter(|(_, path)| path.wait == Wait::Warp);
        let peers = waiting.filter_map(|(index, &path)| match &self.step(path).flow {
            Flow::Together(theirs) if self.step(path).mnemonic == step.mnemonic => {
                Some((index, path, theirs))
            }
            _ => None,
        });
        let peers: Vec<_> = peers.collect();
        let (mut inputs, mut present) = (vec![[0; 32]; collective.inputs.len()], 0);
        for (_, path, theirs) in &peers {
            present |= path.mask;
            for (input, &slot) in inputs.iter_mut().zip(&theirs.inputs) {
                lanes(path.mask)
                    .for_each(|lane| input[lane] = self.frames[path.frame].registers[slot][lane]);
            }
        }
        let absent = self.warp.live & !present;
        let ready = lanes(present)
            .filter(|&lane| inputs[0][lane] as u32 & absent == 0)
            .fold(0, |mask, lane| mask | 1 << lane);
        if ready == 0 {
            return Ok(false);
        }
        let results = (collective.run)(
            &mut self.cx(Path { mask: ready, ..first }, cluster, grid, environment),
            &inputs,
        )?;
        cluster.clocks.tick(self.warp.index);
        for (index, path, theirs) in peers.into_iter().filter(|peer| peer.1.mask & ready != 0) {
            theirs.outputs.iter().zip(&results).for_each(|(&to, values)| {
                store(&mut self.frames[path.frame].registers, path.mask & ready, to, values)
            });
            self.paths[index] =
                Path { mask: path.mask & ready, pc: path.pc + 1, wait: Wait::No, ..path };
            self.paths.extend(
                Some(Path { mask: path.mask & !ready, ..path }).filter(|rest| rest.mask != 0),
            );
        }
        Ok(true)
    }
}
