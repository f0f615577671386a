//! Running one warp. Lanes that diverge follow paths of their own, each of which makes progress.
//!
//! The deepest call and then the lowest instruction runs first, which brings paths together again.
//! A path that loops for a while gives way to the others, so a spinlock's holder gets to run.

use super::address::{FIRST_LOCAL, FUNCTIONS, from_bytes, to_bytes};
use super::control::{Barrier, Call, Flow, Place, grow_stack};
use super::decode::Preset;
use super::function::{Function, Step};
use super::program::Callee;
use super::race::Clocks;
use super::schedule::{Cluster, Environment, Grid};
use super::warp::{Cx, Warp, ballot, store};
use super::{Lanes, Outcome, Problem, fault, lanes};
use crate::heap::JUNK;

/// How many backward branches a warp takes before it lets others run.
const PATIENCE: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    No,
    /// Until no other path of the warp can run.
    Turn,
    Warp,
    /// At a barrier, by its number, in its n-th round.
    Barrier(usize, u32),
    Cluster,
}

#[derive(Clone, Copy)]
struct Path {
    mask: u32,
    frame: usize,
    pc: usize,
    wait: Wait,
}

/// One call by some lanes.
struct Frame<'k> {
    function: &'k Function,
    registers: Vec<Lanes>,
    /// Where its local memory starts.
    base: u64,
    /// The lanes that have not returned.
    inside: u32,
    depth: usize,
    /// The calling frame and instruction, and the stack to go back to.
    caller: Option<(usize, usize, Box<Lanes>)>,
}

/// Arrivals at a barrier.
#[derive(Clone, Default)]
pub(super) struct Meeting {
    round: u32,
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
    fn arrive(&mut self, cx: &mut Cx<'_, '_>) {
        if self.threads == 0 {
            self.clock = cx.clocks.empty();
        }
        self.threads += cx.mask.count_ones() as usize;
        cx.clocks.release(cx.warp.index, &mut self.clock);
    }

    /// Ends the round if everyone has come. Threads that have exited are not waited for.
    fn settle(&mut self, live: usize, clocks: &Clocks) {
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
pub(super) struct Barriers {
    meetings: Vec<Meeting>,
    live: usize,
}

impl Barriers {
    pub fn new(live: usize) -> Self {
        Self { meetings: Vec::new(), live }
    }
}

pub(super) struct Runner<'k> {
    pub warp: Warp,
    pub block: [u32; 3],
    paths: Vec<Path>,
    frames: Vec<Frame<'k>>,
    /// For each barrier, the lanes that have arrived while the rest of the warp has not.
    arrived: [u32; 16],
    /// The round of the cluster's barrier that each lane last arrived in.
    cluster_round: [u32; 32],
}

impl<'k> Runner<'k> {
    pub fn new(
        grid: &'k Grid,
        block: [u32; 3],
        [index, rank, first_thread]: [usize; 3],
        width: usize,
        multiprocessors: u32,
        spare: &mut Vec<Vec<Lanes>>,
    ) -> Self {
        let (live, (local, copies, groups)) = (u32::MAX >> (32 - width), Default::default());
        let warp = Warp {
            index,
            rank,
            first_thread,
            live,
            carry: 0,
            local,
            stack: [FIRST_LOCAL; 32],
            copies,
            groups,
        };
        let mut runner = Self {
            warp,
            block,
            paths: Vec::new(),
            frames: Vec::new(),
            arrived: [0; 16],
            cluster_round: [0; 32],
        };
        if let Callee::Defined(function) = &grid.kernel.functions[grid.kernel.entry] {
            runner.enter(function, live, None, grid, multiprocessors, spare);
        }
        runner
    }

    /// Starts `function` in the lanes of `mask`, and returns its frame.
    fn enter(
        &mut self,
        function: &'k Function,
        mask: u32,
        caller: Option<Path>,
        grid: &Grid,
        multiprocessors: u32,
        spare: &mut Vec<Vec<Lanes>>,
    ) -> usize {
        let caller = caller.map(|path| (path.frame, path.pc, Box::new(self.warp.stack)));
        let base = if caller.is_some() {
            lanes(mask).map(|lane| self.warp.stack[lane]).fold(0, u64::max).next_multiple_of(32)
        } else {
            FIRST_LOCAL
        };
        lanes(mask).for_each(|lane| self.warp.stack[lane] = base + function.frame_bytes);
        let mut registers = spare.pop().unwrap_or_default();
        registers.clear();
        registers.resize(function.slots, [0; 32]);
        for &(preset, slot) in &function.presets {
            registers[slot] = match preset {
                Preset::Constant(value) => [value; 32],
                Preset::Local(offset) => [base.wrapping_add(offset); 32],
                Preset::Shared(index, offset) => {
                    [grid.kernel
                        .shared
                        .get(&index)
                        .map_or(0, |variable| variable.1)
                        .wrapping_add(offset); 32]
                }
                Preset::Special(special) => {
                    special.values(&self.warp, self.block, grid, multiprocessors)
                }
            };
        }
        let depth = caller.as_ref().map_or(0, |caller| self.frames[caller.0].depth + 1);
        let frame =
            self.frames.iter().position(|frame| frame.inside == 0).unwrap_or(self.frames.len());
        self.frames.splice(
            frame..self.frames.len().min(frame + 1),
            [Frame { function, registers, base, inside: mask, depth, caller }],
        );
        self.paths.push(Path { mask, frame, pc: 0, wait: Wait::No });
        frame
    }

    fn step(&self, path: Path) -> &'k Step {
        &self.frames[path.frame].function.code[path.pc]
    }

    pub fn step_of(&self, lane: usize) -> Option<&'k Step> {
        self.paths.iter().find(|path| path.mask >> lane & 1 == 1).map(|&path| self.step(path))
    }

    pub fn waiting_places(&self) -> impl Iterator<Item = String> {
        self.paths.iter().map(|&path| {
            format!("`{}` on PTX line {}", self.step(path).mnemonic, self.step(path).line)
        })
    }

    pub fn is_runnable(&self) -> bool {
        self.paths.iter().any(|path| matches!(path.wait, Wait::No | Wait::Turn))
    }

    fn cx<'a, 'e>(
        &'a mut self,
        path: Path,
        cluster: &'a mut Cluster,
        grid: &'a Grid,
        environment: &'a mut Environment<'e>,
    ) -> Cx<'a, 'e> {
        let (line, registers) = (self.step(path).line, &mut self.frames[path.frame].registers);
        Cx {
            registers,
            mask: path.mask,
            line,
            warp: &mut self.warp,
            shared: &mut cluster.shared,
            clocks: &mut cluster.clocks,
            grid,
            environment,
        }
    }

    /// Runs until the warp ends, blocks or gives way. Says whether anything happened.
    pub fn run(
        &mut self,
        cluster: &mut Cluster,
        grid: &'k Grid,
        environment: &mut Environment<'_>,
        spare: &mut Vec<Vec<Lanes>>,
    ) -> Outcome<bool> {
        let (mut has_moved, mut patience) = (false, PATIENCE);
        while patience > 0 && self.warp.live != 0 {
            has_moved |= self.wake(cluster, grid, environment)?;
            let Some((mut path, until)) = self.next_path() else { break };
            has_moved = true;
            let outcome =
                self.advance(&mut path, until, &mut patience, cluster, grid, environment, spare);
            if path.mask != 0 {
                self.paths.push(path);
            }
            outcome?;
        }
        Ok(has_moved)
    }

    /// Takes out the path to run, merged with any at the same place, and says where it will meet
    /// the next one.
    fn next_path(&mut self) -> Option<(Path, usize)> {
        if self.paths.iter().all(|path| path.wait != Wait::No) {
            self.paths
                .iter_mut()
                .filter(|path| path.wait == Wait::Turn)
                .for_each(|path| path.wait = Wait::No);
        }
        let ready = self.paths.iter().filter(|path| path.wait == Wait::No);
        let mut best = *ready
            .min_by_key(|path| (std::cmp::Reverse(self.frames[path.frame].depth), path.pc))?;
        let (mut until, frame, pc) = (usize::MAX, best.frame, best.pc);
        self.paths.retain(|path| {
            let is_peer = path.frame == frame && matches!(path.wait, Wait::No | Wait::Turn);
            match path.pc {
                _ if is_peer && path.pc == pc => best.mask |= path.mask,
                later if is_peer && later > pc => until = until.min(later),
                _ => {}
            }
            !(is_peer && path.pc == pc)
        });
        Some((best, until))
    }

    /// Runs `path` through straight-line code, and then one instruction that changes the flow.
    #[allow(clippy::too_many_arguments)]
    fn advance(
        &mut self,
        path: &mut Path,
        until: usize,
        patience: &mut u32,
        cluster: &mut Cluster,
        grid: &'k Grid,
        environment: &mut Environment<'_>,
        spare: &mut Vec<Vec<Lanes>>,
    ) -> Outcome {
        let function = self.frames[path.frame].function;
        let mut cx = self.cx(*path, cluster, grid, environment);
        let step = loop {
            if path.pc == until {
                return Ok(());
            }
            let step = &function.code[path.pc];
            cx.environment.steps += 1;
            cx.line = step.line;
            cx.mask = path.mask
                & step.guard.map_or(u32::MAX, |(slot, negated)| {
                    ballot(&cx.registers[slot]) ^ u32::from(negated).wrapping_neg()
                });
            if cx.mask != 0 {
                step.prelude.iter().try_for_each(|op| op(&mut cx))?;
                let Flow::Next(op) = &step.flow else { break step };
                op(&mut cx)?;
            }
            path.pc += 1;
        };

        let (mask, next) = (cx.mask, path.pc + 1);
        if let Flow::Yield(op) = &step.flow {
            op(&mut cx)?;
        }
        if mask != path.mask {
            self.paths.push(Path { mask: path.mask & !mask, pc: next, ..*path });
            path.mask = mask;
        }
        let mut jump = |path: Path, pc: usize| {
            *patience = patience.saturating_sub(u32::from(pc <= path.pc));
            Path { pc, wait: if *patience == 0 { Wait::Turn } else { Wait::No }, ..path }
        };
        match &step.flow {
            Flow::Jump(label) => {
                *path = jump(
                    *path,
                    function.labels[*label]
                        .first()
                        .map_or(next, |&pc| pc.min(function.code.len() - 1)),
                )
            }
            Flow::Select(index, table) => {
                for lane in lanes(mask) {
                    let label = function.labels[*table]
                        .get(self.frames[path.frame].registers[*index][lane] as usize);
                    let Some(&pc) = label.and_then(|&label| function.labels.get(label)?.first())
                    else {
                        return fault(
                            Problem::OutOfBounds,
                            lane,
                            "an index beyond the branch table",
                        );
                    };
                    self.paths.push(jump(Path { mask: 1 << lane, ..*path }, pc));
                    path.mask &= !(1 << lane);
                }
            }
            Flow::Together(_) => path.wait = Wait::Warp,
            Flow::Barrier(barrier) => self.arrive(path, barrier, cluster, grid, environment)?,
            Flow::Cluster(true) => path.wait = Wait::Cluster,
            Flow::Cluster(false) => {
                let mut meeting = std::mem::take(&mut cluster.meeting);
                lanes(mask).for_each(|lane| self.cluster_round[lane] = meeting.round);
                meeting.arrive(&mut self.cx(*path, cluster, grid, environment));
                meeting
                    .settle(cluster.barriers.iter().map(|block| block.live).sum(), &cluster.clocks);
                (cluster.meeting, path.pc) = (meeting, next);
            }
            Flow::Call(call) => {
                *patience -= 1;
                self.call(path, call, cluster, grid, environment, spare)?;
            }
            Flow::Return | Flow::Exit => {
                self.leave(path, matches!(step.flow, Flow::Return), cluster, spare)
            }
            Flow::Next(_) | Flow::Yield(_) => {
                (path.pc, path.wait, *patience) = (next, Wait::Turn, 0)
            }
        }
        Ok(())
    }

    fn arrive(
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
    fn wake(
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
    fn exchange(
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

    fn read(&self, lane: usize, frame: usize, place: Place) -> Vec<u8> {
        let (frame, local) = (&self.frames[frame], &self.warp.local[lane]);
        match place {
            Place::Register(register) => {
                frame.registers[register.slot][lane].to_le_bytes().to_vec()
            }
            Place::Frame(offset, size) => (0..size)
                .map(|index| {
                    local.get((frame.base + offset + index) as usize).copied().unwrap_or(JUNK)
                })
                .collect(),
        }
    }

    fn write(&mut self, lane: usize, frame: usize, place: Place, bytes: &[u8]) {
        let (frame, local) = (&mut self.frames[frame], &mut self.warp.local[lane]);
        match place {
            Place::Register(to) => frame.registers[to.slot][lane] = from_bytes(bytes) & to.mask,
            Place::Frame(offset, size) => {
                let (start, len) = ((frame.base + offset) as usize, bytes.len().min(size as usize));
                local.resize(local.len().max(start + len), JUNK);
                local[start..start + len].copy_from_slice(&bytes[..len]);
            }
        }
    }

    fn call(
        &mut self,
        path: &mut Path,
        call: &Call,
        cluster: &mut Cluster,
        grid: &'k Grid,
        environment: &mut Environment<'_>,
        spare: &mut Vec<Vec<Lanes>>,
    ) -> Outcome {
        while let Some(first) = lanes(path.mask).next() {
            let targets = self.frames[path.frame].registers[call.target];
            let mask = lanes(path.mask)
                .filter(|&lane| targets[lane] == targets[first])
                .fold(0, |mask, lane| mask | 1 << lane);
            match grid.kernel.functions.get(targets[first].wrapping_sub(FUNCTIONS) as usize) {
                None => {
                    return fault(
                        Problem::OutOfBounds,
                        first,
                        format!("a call to {:#x}, which is not a function", targets[first]),
                    );
                }
                Some(Callee::Defined(function)) => {
                    // Even a call with no frame takes some stack, so recursion has an end.
                    grow_stack(
                        first,
                        self.warp.stack[first] + 64 * self.frames[path.frame].depth as u64,
                        function.frame_bytes,
                    )?;
                    let frame = self.enter(
                        function,
                        mask,
                        Some(*path),
                        grid,
                        environment.multiprocessors,
                        spare,
                    );
                    self.pass(mask, (path.frame, &call.arguments), (frame, &function.parameters));
                }
                Some(Callee::Builtin(builtin)) => {
                    for lane in lanes(mask) {
                        let arguments = [0, 1, 2, 3].map(|index| {
                            call.arguments
                                .get(index)
                                .map_or(0, |&place| from_bytes(&self.read(lane, path.frame, place)))
                        });
                        let mut result = [0; 8];
                        to_bytes(
                            &mut result,
                            builtin.call(
                                &mut self.cx(*path, cluster, grid, environment),
                                lane,
                                arguments,
                            )?,
                        );
                        call.results
                            .iter()
                            .for_each(|&place| self.write(lane, path.frame, place, &result));
                    }
                    self.paths.push(Path { mask, pc: path.pc + 1, ..*path });
                }
            }
            path.mask &= !mask;
        }
        Ok(())
    }

    fn pass(&mut self, mask: u32, from: (usize, &[Place]), to: (usize, &[Place])) {
        for (&source, &target) in from.1.iter().zip(to.1) {
            lanes(mask)
                .for_each(|lane| self.write(lane, to.0, target, &self.read(lane, from.0, source)));
        }
    }

    /// Returns from the function, or ends the threads.
    fn leave(
        &mut self,
        path: &mut Path,
        returns: bool,
        cluster: &mut Cluster,
        spare: &mut Vec<Vec<Lanes>>,
    ) {
        let (mask, leaving) = (path.mask, path.frame);
        if let Some((frame, pc, stack)) = self.frames[leaving].caller.clone().filter(|_| returns) {
            if let Flow::Call(call) = &self.frames[frame].function.code[pc].flow {
                self.pass(
                    mask,
                    (leaving, &self.frames[leaving].function.results),
                    (frame, &call.results),
                );
            }
            lanes(mask).for_each(|lane| self.warp.stack[lane] = stack[lane]);
            self.frames[leaving].inside &= !mask;
            *path = Path { frame, pc: pc + 1, ..*path };
        } else {
            self.frames.iter_mut().for_each(|frame| frame.inside &= !mask);
            (self.warp.live, path.mask) = (self.warp.live & !mask, 0);
            let Barriers { meetings, live } = &mut cluster.barriers[self.warp.rank];
            *live -= mask.count_ones() as usize;
            // What a thread did before it exited comes before whatever a later barrier releases.
            cluster.clocks.retire(self.warp.index);
            meetings.iter_mut().for_each(|meeting| meeting.settle(*live, &cluster.clocks));
            cluster
                .meeting
                .settle(cluster.barriers.iter().map(|block| block.live).sum(), &cluster.clocks);
        }
        if self.frames[leaving].inside == 0 {
            spare.push(std::mem::take(&mut self.frames[leaving].registers));
        }
    }
}
