//! Calls and returns.

use super::{Barriers, Path, Runner};
use crate::heap::JUNK;
use crate::ptx::address::{FUNCTIONS, from_bytes, to_bytes};
use crate::ptx::control::{Call, Flow, Place, grow_stack};
use crate::ptx::program::Callee;
use crate::ptx::schedule::{Cluster, Environment, Grid};
use crate::ptx::{Lanes, Outcome, Problem, fault, lanes};

impl<'k> Runner<'k> {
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

    pub(super) fn call(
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
    pub(super) fn leave(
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
