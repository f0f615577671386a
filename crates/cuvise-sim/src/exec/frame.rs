//! The registers of a call, and where they come from.

use cuvise_ptx::internal::typed::Special;

use super::grid::{Grid, Position};
use crate::check::Doubts;
use crate::code::{Function, Preset};
use crate::gpu::lanes::{Lanes, Registers};

/// The most memory that is kept for later calls.
const MAX_SPARE_BYTES: usize = 64 << 20;

/// One call of a function by some lanes.
pub(super) struct Frame<'k> {
    pub function: &'k Function,
    /// The function's number.
    pub index: usize,
    pub registers: Registers,
    pub doubts: Doubts,
    /// Where its local memory starts.
    pub base: u64,
    /// The lanes that have not returned.
    pub inside: u32,
    pub depth: usize,
    pub caller: Option<Caller>,
}

pub(super) struct Caller {
    pub frame: usize,
    pub pc: usize,
    /// The tops of the stacks to go back to.
    pub tops: Box<Lanes>,
}

/// Makes registers, and keeps those of finished calls, whose constants are still in place.
pub(super) struct RegisterPool<'k> {
    grid: &'k Grid,
    thread_indices: Vec<[Lanes; 3]>,
    /// By function.
    spare: Vec<Vec<Registers>>,
    spare_bytes: usize,
}

/// The host's memory that a call takes.
pub(super) fn bytes_of(function: &Function) -> usize {
    (function.slots + 2) * size_of::<Lanes>()
}

impl<'k> RegisterPool<'k> {
    pub fn new(grid: &'k Grid) -> Self {
        let spare = grid.kernel.code.functions.iter().map(|_| Vec::new()).collect();
        Self { grid, thread_indices: grid.thread_indices(), spare, spare_bytes: 0 }
    }

    /// Registers for a call whose local memory starts at `base`.
    pub fn take(
        &mut self,
        function: &Function,
        index: usize,
        at: Position,
        base: u64,
    ) -> Registers {
        let used = self.spare[index].pop();
        let is_new = used.is_none();
        self.spare_bytes -= if is_new { 0 } else { bytes_of(function) };
        let mut registers = used.unwrap_or_else(|| Registers::new(function.slots));
        for &(slot, preset) in &function.presets {
            let register = &mut registers[slot];
            match preset {
                Preset::Constant(_) | Preset::Shared { .. } if !is_new => {}
                Preset::Constant(value) => register.fill(value),
                Preset::Shared { variable, offset } => {
                    let start = self.grid.kernel.shared.address(variable).unwrap_or(0);
                    register.fill(start.wrapping_add(offset));
                }
                Preset::Zero => register.fill(0),
                Preset::Local(offset) => register.fill(base.wrapping_add(offset)),
                Preset::Special(Special::Tid, axis @ ..3) => {
                    *register = self.thread_indices[at.warp_in_block][usize::from(axis)];
                }
                Preset::Special(special, index) => {
                    *register = self.grid.special(special, index.into(), at);
                }
            }
        }
        registers
    }

    pub fn give_back(&mut self, frame: &mut Frame<'_>) {
        let registers = std::mem::take(&mut frame.registers);
        if self.spare_bytes < MAX_SPARE_BYTES {
            self.spare_bytes += bytes_of(frame.function);
            self.spare[frame.index].push(registers);
        }
    }
}
