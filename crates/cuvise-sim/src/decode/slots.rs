//! Giving registers their slots.
//!
//! A compiler names a new register for each value, and one register of a warp takes 256 bytes here.
//! Most are written and read between one label and the next. Those share slots, which keeps a warp's
//! registers in the host's cache.

use cuvise_ptx::internal::typed::{Body, Instruction, Register, RegisterId, Statement};
use rustc_hash::FxHashMap;

use crate::code::Preset;
use crate::gpu::lanes::{Destination, Slot};
use crate::gpu::number::U64;

/// How a function uses one of its registers.
struct Liveness {
    /// How many labels stand before its first use.
    stretch: usize,
    /// The number of the last statement that uses it.
    last: usize,
    /// Whether it is written before it is read, with no label between its uses.
    is_brief: bool,
    is_read: bool,
}

#[derive(Default)]
pub(super) struct Slots {
    usage: FxHashMap<RegisterId, Liveness>,
    assigned: FxHashMap<RegisterId, Slot>,
    presets: FxHashMap<Preset, Slot>,
    zeroed: Vec<Slot>,
    free: Vec<Slot>,
    /// The slots that are free again after a statement, by its number.
    expiring: FxHashMap<usize, Vec<Slot>>,
    statement: usize,
    count: usize,
    carry: Option<Slot>,
}

/// The slots that a register takes: a vector has several, and a `.b128` two for each element.
fn width(register: Register) -> usize {
    usize::from(register.lanes) * register.ty.bits().div_ceil(64) as usize
}

impl Slots {
    pub fn new(body: &Body<'_>) -> Self {
        let mut slots = Self::default();
        for register in body.parameters.iter().chain(&body.results).filter_map(|it| it.register()) {
            let usage = Liveness { stretch: 0, last: 0, is_brief: false, is_read: true };
            slots.usage.insert(register.id, usage);
        }
        let mut stretch = 0;
        for (number, statement) in body.statements.iter().enumerate() {
            match statement {
                Statement::Label(_) => stretch += 1,
                Statement::Instruction(instruction) => slots.study(instruction, number, stretch),
                _ => {}
            }
        }
        slots
    }

    fn study(&mut self, instruction: &Instruction<'_>, number: usize, stretch: usize) {
        let reads = instruction.read().into_iter().map(|name| (name, true));
        let writes = instruction.written().into_iter().map(|name| (name, false));
        for (name, is_read) in reads.chain(writes) {
            let Some(register) = name.register() else { continue };
            let is_brief = !is_read && instruction.guard.is_none() && width(register) == 1;
            let first = Liveness { stretch, last: number, is_brief, is_read };
            let usage = self.usage.entry(register.id).or_insert(first);
            usage.last = number;
            usage.is_brief &= usage.stretch == stretch;
            usage.is_read |= is_read;
        }
    }

    /// Goes on to the next statement.
    pub fn advance(&mut self) {
        self.free.extend(self.expiring.remove(&self.statement).into_iter().flatten());
        self.statement += 1;
    }

    fn fresh(&mut self, count: usize) -> Slot {
        self.count += count;
        self.count - count
    }

    fn zeroed(&mut self, count: usize) -> Slot {
        let first = self.fresh(count);
        self.zeroed.extend(first..first + count);
        first
    }

    fn until(&mut self, last: usize) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| self.fresh(1));
        self.expiring.entry(last).or_default().push(slot);
        slot
    }

    /// A register for the steps of the current instruction.
    pub fn scratch(&mut self) -> Destination {
        Destination { slot: self.until(self.statement), bits: u64::MAX }
    }

    /// The flag of `add.cc` and its kin.
    pub fn carry(&mut self) -> Destination {
        let slot = self.carry.unwrap_or_else(|| self.zeroed(1));
        self.carry = Some(slot);
        Destination { slot, bits: 1 }
    }

    pub fn preset(&mut self, preset: Preset) -> Slot {
        let slot = self.presets.get(&preset).copied().unwrap_or_else(|| self.fresh(1));
        self.presets.insert(preset, slot);
        slot
    }

    /// The slots of the whole of a register.
    pub fn of(&mut self, register: Register) -> impl Iterator<Item = Destination> + use<> {
        let first = match (self.assigned.get(&register.id), self.usage.get(&register.id)) {
            (Some(&slot), _) => slot,
            (None, Some(&Liveness { is_brief: true, last, .. })) => self.until(last),
            (None, _) => self.zeroed(width(register)),
        };
        self.assigned.insert(register.id, first);
        let bits = U64.with_bits(register.ty.bits()).mask();
        (first..first + width(register)).map(move |slot| Destination { slot, bits })
    }

    pub fn is_read(&self, register: Register) -> bool {
        self.usage.get(&register.id).is_some_and(|usage| usage.is_read)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn presets(&self) -> Vec<(Slot, Preset)> {
        let zeroed = self.zeroed.iter().map(|&slot| (slot, Preset::Zero));
        self.presets.iter().map(|(&preset, &slot)| (slot, preset)).chain(zeroed).collect()
    }
}
