//! Calls and returns.

use smallvec::SmallVec;

use super::frame::{Caller, Frame, bytes_of};
use super::meeting::{Arrival, Gate};
use super::path::{Path, Wait, Warp};
use super::team::Team;
use super::transfer::{MAX_LOCAL, STACK_OVERFLOW};
use crate::check::finding::{Finding, Outcome};
use crate::check::{Doubt, Doubts};
use crate::code::{Action, Builtin, Callee, Function, Invocation, Passed};
use crate::gpu::lanes::{Destination, first_lane, lanes, lanes_where};
use crate::gpu::window::{FIRST_LOCAL, FUNCTIONS};
use crate::heap::contents::{DEFINED, Mark};
use crate::report::Kind;

/// Even a call with no frame takes this much stack, so that recursion has an end.
const CALL_BYTES: u64 = 64;

/// One lane's argument or result, on its way.
#[derive(Default)]
struct InTransit {
    bytes: SmallVec<[u8; 16]>,
    marks: SmallVec<[Mark; 16]>,
}

impl InTransit {
    fn new(number: u64, mark: Mark) -> Self {
        Self { bytes: number.to_le_bytes()[..].into(), marks: [mark; 8][..].into() }
    }

    fn number(&self) -> u64 {
        self.bytes.iter().take(8).rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn doubt(&self, lane: usize, team: &Team<'_, '_>) -> Doubt {
        let mark = self.marks.first().filter(|_| !self.marks.contains(&DEFINED));
        mark.and_then(|&mark| team.memory.own.origins.behind(mark, 1 << lane)).unwrap_or_default()
    }
}

impl<'k> Warp<'k> {
    /// Starts a function in the lanes of `mask`, and gives its frame.
    pub fn enter(
        &mut self,
        function: &'k Function,
        index: usize,
        mask: u32,
        from: Option<Path>,
        team: &mut Team<'_, 'k>,
    ) -> usize {
        let local = &mut team.memory.own.locals[self.index];
        let caller =
            from.map(|path| Caller { frame: path.frame, pc: path.pc, tops: Box::new(local.tops) });
        let mut base = FIRST_LOCAL;
        if caller.is_some() || function.frame_bytes > 0 {
            base = lanes(mask).map(|lane| local.tops[lane]).fold(0, u64::max).next_multiple_of(32);
            lanes(mask)
                .for_each(|lane| local.resize(lane, local.tops[lane], base + function.frame_bytes));
        }
        team.register_bytes += bytes_of(function);
        team.steps += function.presets.len() as u64 / 4;
        let frame = Frame {
            function,
            index,
            registers: team.pool.take(function, index, self.position, base),
            doubts: Doubts::default(),
            base,
            inside: mask,
            depth: from.map_or(0, |path| self.frames[path.frame].depth + 1),
            caller,
        };
        let number = self.vacant.pop().unwrap_or(self.frames.len());
        match self.frames.get_mut(number) {
            Some(vacant) => *vacant = frame,
            None => self.frames.push(frame),
        }
        self.paths.push(Path { mask, frame: number, pc: 0, wait: Wait::No });
        number
    }

    /// Leaves no lane in `path`.
    pub fn call(&mut self, path: &mut Path, call: &Invocation, team: &mut Team<'_, 'k>) -> Outcome {
        let actor = self.actor(*path);
        self.cx(*path, team).rely_on(call.target, "a call")?;
        while path.mask != 0 {
            let lane = first_lane(path.mask);
            let targets = &self.frames[path.frame].registers[call.target];
            let target = targets[lane];
            let callers =
                Path { mask: lanes_where(path.mask, |lane| targets[lane] == target), ..*path };
            let index = target.wrapping_sub(FUNCTIONS) as usize;
            match team.grid.kernel.code.functions.get(index) {
                Some(Callee::Defined(function)) => {
                    let calls = CALL_BYTES * self.frames[path.frame].depth as u64;
                    if team.memory.own.locals[self.index].tops[lane] + calls + function.frame_bytes
                        > MAX_LOCAL
                    {
                        return Err(Finding::new(Kind::OutOfBounds, actor, lane, STACK_OVERFLOW));
                    }
                    let frame = self.enter(function, index, callers.mask, Some(callers), team);
                    let places = [&call.arguments[..], &function.parameters];
                    self.pass(callers.mask, [path.frame, frame], places, team);
                    team.check_scratch(actor, lane)?;
                }
                Some(&Callee::Builtin(builtin)) => {
                    self.call_builtin(builtin, callers, call, team)?
                }
                None => {
                    let message = format!("a call to {target:#x}, which is not a function");
                    return Err(Finding::new(Kind::OutOfBounds, actor, lane, message));
                }
            }
            path.mask &= !callers.mask;
        }
        Ok(())
    }

    fn call_builtin(
        &mut self,
        builtin: Builtin,
        path: Path,
        call: &Invocation,
        team: &mut Team<'_, 'k>,
    ) -> Outcome {
        for lane in lanes(path.mask) {
            let mut arguments = [0; 4];
            for (argument, &place) in arguments.iter_mut().zip(&call.arguments) {
                let value = self.read(lane, path.frame, place, team);
                team.memory.depend(self.actor(path), value.doubt(lane, team), "a call")?;
                *argument = value.number();
            }
            let result =
                InTransit::new(self.cx(path, team).builtin(builtin, lane, arguments)?, DEFINED);
            call.results
                .iter()
                .for_each(|&place| self.write(lane, path.frame, place, &result, team));
        }
        let mut after = path.next();
        if builtin == Builtin::GridSynchronise {
            let arrival =
                Arrival { threads: path.mask.count_ones() as usize, ..Arrival::default() };
            after = Path {
                wait: Wait::Gate(Gate::Grid, team.arrive(Gate::Grid, self.index, arrival)),
                ..path
            };
        }
        self.paths.push(after);
        Ok(())
    }

    /// Copies arguments or results from the first frame to the second.
    fn pass(
        &mut self,
        mask: u32,
        frames: [usize; 2],
        places: [&[Passed]; 2],
        team: &mut Team<'_, 'k>,
    ) {
        for (&source, &target) in places[0].iter().zip(places[1]) {
            for lane in lanes(mask) {
                let value = match (source, target) {
                    (
                        Passed::Decimal(value),
                        Passed::Register(Destination { bits: 0xffff_ffff, .. })
                        | Passed::Frame { size: 4, .. },
                    ) => InTransit::new((value as f32).to_bits().into(), DEFINED),
                    _ => self.read(lane, frames[0], source, team),
                };
                self.write(lane, frames[1], target, &value, team);
                team.steps += 1 + value.bytes.len() as u64 / 256;
            }
        }
    }

    fn read(&self, lane: usize, frame: usize, place: Passed, team: &mut Team<'_, 'k>) -> InTransit {
        let frame = &self.frames[frame];
        match place {
            Passed::Register(register) => {
                let doubt = frame.doubts.of(register.slot).within(1 << lane);
                let mark =
                    if doubt.lanes == 0 { DEFINED } else { team.memory.own.origins.mark(doubt) };
                InTransit::new(frame.registers[register.slot][lane], mark)
            }
            Passed::Frame { offset, size } => {
                let start = (frame.base + offset) as usize;
                let (bytes, marks) = team.memory.own.local(self.index, lane, start..start + size);
                InTransit { bytes: (&*bytes).into(), marks: (&*marks).into() }
            }
            Passed::Decimal(value) => InTransit::new(value.to_bits(), DEFINED),
        }
    }

    fn write(
        &mut self,
        lane: usize,
        frame: usize,
        place: Passed,
        value: &InTransit,
        team: &mut Team<'_, 'k>,
    ) {
        let frame = &mut self.frames[frame];
        match place {
            Passed::Register(to) => {
                frame.registers[to.slot][lane] = value.number() & to.bits;
                frame.doubts.set(to.slot, 1 << lane, value.doubt(lane, team));
            }
            Passed::Frame { offset, size } => {
                let start = (frame.base + offset) as usize;
                let len = value.bytes.len().min(size);
                let (bytes, marks) = team.memory.own.local(self.index, lane, start..start + len);
                bytes.copy_from_slice(&value.bytes[..len]);
                marks.copy_from_slice(&value.marks[..len]);
            }
            Passed::Decimal(_) => unreachable!("only an argument is one"),
        }
    }

    /// Returns from the function. In the kernel itself, that ends the threads.
    pub fn leave(&mut self, path: &mut Path, team: &mut Team<'_, 'k>) -> Outcome {
        let leaving = &self.frames[path.frame];
        let Some(Caller { frame, pc, ref tops }) = leaving.caller else {
            return self.exit(path, team);
        };
        let tops = **tops;
        let results = &leaving.function.results;
        let back = Path { frame, pc, ..*path };
        if let Action::Call(call) = &self.step(back).action {
            self.pass(path.mask, [path.frame, frame], [results, &call.results], team);
        }
        let local = &mut team.memory.own.locals[self.index];
        lanes(path.mask).for_each(|lane| local.resize(lane, tops[lane], tops[lane]));
        self.vacate(path.frame, path.mask, team);
        *path = back.next();
        Ok(())
    }

    pub fn exit(&mut self, path: &mut Path, team: &mut Team<'_, 'k>) -> Outcome {
        let actor = self.actor(*path);
        let mask = std::mem::take(&mut path.mask);
        let mut frame = Some(path.frame);
        while let Some(leaving) = frame {
            frame = self.frames[leaving].caller.as_ref().map(|caller| caller.frame);
            self.vacate(leaving, mask, team);
        }
        self.live &= !mask;
        team.exit(actor, mask.count_ones())
    }

    fn vacate(&mut self, number: usize, mask: u32, team: &mut Team<'_, 'k>) {
        let frame = &mut self.frames[number];
        frame.inside &= !mask;
        if frame.inside == 0 {
            team.register_bytes -= bytes_of(frame.function);
            team.pool.give_back(frame);
            self.vacant.push(number);
        }
    }
}
