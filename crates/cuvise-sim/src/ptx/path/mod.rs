//! Running one warp. Lanes that diverge follow paths of their own, each of which makes progress.
//!
//! The deepest call and then the lowest instruction runs first, which brings paths together again.
//! A path that loops for a while gives way to the others, so a spinlock's holder gets to run.

mod call;
mod meet;

pub(super) use self::meet::{Barriers, Meeting};
use super::address::FIRST_LOCAL;
use super::control::Flow;
use super::decode::Preset;
use super::function::{Function, Step};
use super::program::Callee;
use super::schedule::{Cluster, Environment, Grid};
use super::warp::{Cx, Warp, ballot};
use super::{Lanes, Outcome, Problem, fault, lanes};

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
                    [grid.kernel.shared.address(index).unwrap_or(0).wrapping_add(offset); 32]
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
}
