//! The steps that load and store.

use std::ops::Range;

use super::step::Cx;
use crate::check::Doubt;
use crate::check::finding::Outcome;
use crate::code::{Load, MapEdit, Stack, Store};
use crate::gpu::access::AccessMode;
use crate::gpu::lanes::{ALL, Destination, Lanes, first_lane, lanes, vectorised};
use crate::gpu::tensor::{MAP_BYTES, TensorMap};
use crate::gpu::window::FIRST_LOCAL;
use crate::memory::{Access, Parcel, WHOLE_WORD};
use crate::report::Kind;

/// A thread's local memory, as on hardware.
pub(super) const MAX_LOCAL: u64 = 512 << 10;
pub(super) const STACK_OVERFLOW: &str = "the stack has outgrown 512 KiB of local memory";

impl Cx<'_, '_, '_> {
    #[inline(never)]
    pub fn load(&mut self, load: &Load) -> Outcome {
        let size = load.ty.bits as usize / 8;
        // The commonest size gets code of its own, in which it is a constant.
        match load.to[..] {
            [to] if size == 4 => vectorised(
                #[inline(always)]
                || self.load_into(&[to], 4, load),
            ),
            _ => vectorised(
                #[inline(always)]
                || self.load_into(&load.to, size, load),
            ),
        }?;
        self.team.check_scratch(self.actor, first_lane(self.mask))
    }

    #[inline(always)]
    fn load_into(&mut self, registers: &[Destination], size: usize, load: &Load) -> Outcome {
        self.rely_on(load.at.base, "an address")?;
        let addresses = load.at.all(self.registers);
        let len = size * registers.len();
        let access = Access::new(&addresses, self.mask, len, load.mode, self.actor);
        if load.mode.is_atomic() {
            self.team.memory.synchronise(&access, load.ordering)?;
        }
        match load.used_bytes {
            None if self.team.memory.load_plainly(access, self.team.parcel)? => {}
            _ if load.is_for_atomic => self.load_words(&access)?,
            None => self.team.memory.load(&access, self.team.parcel)?,
            Some(used) => self.load_in_part(&access, used)?,
        }
        for (index, &to) in registers.iter().enumerate() {
            let element = index * size..(index + 1) * size;
            let mut values = self.team.parcel.unpack(len, element.start, size);
            if load.ty.is_signed() {
                let extend = load.ty.extension();
                values.iter_mut().for_each(|value| *value = extend(*value));
            }
            self.registers.write(to, self.mask, &values);
            let doubt = self.team.memory.doubt_of(&access, self.team.parcel, element);
            self.doubts.set(to.slot, self.mask, doubt);
        }
        Ok(())
    }

    /// Loads only the bytes that are used, of a load that a compiler has widened. The rest are zero.
    fn load_in_part(&mut self, whole: &Access<'_>, used: u32) -> Outcome {
        self.team.parcel.define();
        self.team.parcel.bytes[..32 * whole.len].fill(0);
        self.load_bytes(whole, used)
    }

    /// Loads the words for atomics. Bytes outside the launch's memory are zero, unless all are.
    pub fn load_words(&mut self, whole: &Access<'_>) -> Outcome {
        let mut lanes_by_bytes = [0; WHOLE_WORD as usize + 1];
        for lane in lanes(whole.mask) {
            lanes_by_bytes[self.team.memory.bytes_inside(whole, lane)? as usize] |= 1 << lane;
        }
        let [outside, ref edges @ .., inside] = lanes_by_bytes;
        self.team.memory.load(&Access { mask: outside | inside, ..*whole }, self.team.parcel)?;
        for (&mask, bytes) in edges.iter().zip(1..).filter(|(mask, _)| **mask != 0) {
            lanes(mask).for_each(|lane| self.team.parcel.bytes[whole.bytes_of(lane)].fill(0));
            self.load_bytes(&Access { mask, ..*whole }, bytes)?;
        }
        Ok(())
    }

    /// `used` has a bit for each byte to load.
    fn load_bytes(&mut self, whole: &Access<'_>, mut used: u32) -> Outcome {
        self.team.memory.check_alignment(whole, whole.mask)?;
        let mut part = Parcel::default();
        while used != 0 {
            let start = used.trailing_zeros() as usize;
            let len = (used >> start).trailing_ones() as usize;
            used &= (u64::MAX << (start + len)) as u32;
            let addresses = whole.addresses.map(|address| address.wrapping_add(start as u64));
            let access = Access { addresses: &addresses, len, alignment: 1, ..*whole };
            self.team.memory.load(&access, &mut part)?;
            for lane in lanes(whole.mask) {
                let to = lane * whole.len + start;
                self.team.parcel.take_from(to, &part, access.bytes_of(lane));
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub fn store(&mut self, store: &Store) -> Outcome {
        vectorised(
            #[inline(always)]
            || {
                let addresses = self.addresses(store.at)?;
                let len = store.size * store.from.len();
                let access = Access::new(&addresses, self.mask, len, store.mode, self.actor);
                self.team.parcel.define();
                for (index, &from) in store.from.iter().enumerate() {
                    let element = index * store.size..(index + 1) * store.size;
                    self.team.parcel.pack(len, element.start, store.size, &self.registers[from]);
                    if self.doubts.any() {
                        let doubt = self.doubts.of(from);
                        self.team.memory.spoil(&access, self.team.parcel, element, doubt)?;
                    }
                }
                if store.mode.is_atomic() {
                    self.team.memory.synchronise(&access, store.ordering)?;
                }
                self.team.memory.store(&access, self.team.parcel)
            },
        )?;
        self.team.check_scratch(self.actor, first_lane(self.mask))
    }

    /// One lane's read of up to eight bytes, on which `what` depends.
    pub fn read_number(
        &mut self,
        lane: usize,
        address: u64,
        len: usize,
        mode: AccessMode,
        what: &str,
    ) -> Outcome<u64> {
        let addresses = [address; 32];
        let access = Access::new(&addresses, 1 << lane, len, mode, self.actor);
        self.team.memory.load(&access, self.team.parcel)?;
        let doubt = self.team.memory.doubt_of(&access, self.team.parcel, 0..len);
        self.team.memory.depend(self.actor, doubt, what)?;
        Ok(self.team.parcel.number(access.bytes_of(lane)))
    }

    pub fn stack(&mut self, change: &Stack) -> Outcome {
        let mut starts = [0; 32];
        for lane in lanes(self.mask) {
            let top = self.team.memory.own.locals[self.actor.warp].tops[lane];
            let kept: Range<u64> = match *change {
                Stack::Restore(from) => {
                    let top = self.registers[from][lane].clamp(FIRST_LOCAL, top);
                    top..top
                }
                Stack::Allocate { size, alignment, .. } => {
                    let start =
                        top.next_multiple_of(self.registers[alignment][lane].clamp(1, 1 << 23));
                    start..start.saturating_add(self.registers[size][lane])
                }
            };
            if kept.end > MAX_LOCAL {
                return self.fail(Kind::OutOfBounds, lane, STACK_OVERFLOW);
            }
            self.team.memory.own.locals[self.actor.warp].resize(lane, kept.start, kept.end);
            starts[lane] = kept.start;
        }
        if let Stack::Allocate { to, .. } = *change {
            self.write(to, &starts, Doubt::default());
        }
        Ok(())
    }

    /// One lane's access to a whole tensor map.
    fn map_access<'a>(&self, addresses: &'a Lanes, lane: usize, mode: AccessMode) -> Access<'a> {
        let access = Access::new(addresses, ALL, MAP_BYTES / 32, mode, self.actor);
        // Maps are read through a proxy of their own, whose fences are not modelled.
        Access { on_behalf_of: Some(lane), ..access.unwatched() }
    }

    pub fn read_map(&mut self, lane: usize, address: u64) -> Outcome<TensorMap> {
        let words = words_of_map(address);
        let access = self.map_access(&words, lane, AccessMode::READ);
        self.team.memory.load(&access, self.team.parcel)?;
        Ok(TensorMap(std::array::from_fn(|index| self.team.parcel.bytes[index])))
    }

    pub fn edit_map(&mut self, edit: &MapEdit) -> Outcome {
        for lane in lanes(self.mask) {
            let (to, map) = match *edit {
                MapEdit::Copy { to, from } => {
                    (to, self.read_map(lane, from.of(self.registers, lane))?)
                }
                MapEdit::Replace { at, field, value } => {
                    let mut map = self.read_map(lane, at.of(self.registers, lane))?;
                    map.set(field, self.registers[value][lane]);
                    (at, map)
                }
            };
            let words = words_of_map(to.of(self.registers, lane));
            let access = self.map_access(&words, lane, AccessMode::WRITE);
            self.team.parcel.define();
            self.team.parcel.bytes[..MAP_BYTES].copy_from_slice(&map.0);
            self.team.memory.store(&access, self.team.parcel)?;
        }
        Ok(())
    }
}

fn words_of_map(address: u64) -> Lanes {
    std::array::from_fn(|word| address.wrapping_add((word * MAP_BYTES / 32) as u64))
}
