//! Starting a copy that is made in the background: of plain bytes, of a box of a tensor, or of registers.

use cuvise_ptx::internal::syntax::Space;

use super::pending::{Batch, MAX_BATCHES, Signalled};
use super::step::Cx;
use crate::check::finding::Outcome;
use crate::code::{Address, BulkBytes, BulkCopy, BulkSource, Completion, Message, TensorPlace};
use crate::gpu::access::AccessMode;
use crate::gpu::lanes::{first_lane, lanes, lanes_where};
use crate::gpu::number::Reduction;
use crate::gpu::tensor::{Piece, TensorMap};
use crate::gpu::window::{in_rank, space_of};
use crate::memory::{Access, Parcel};
use crate::report::Kind;

/// What bulk copies are aligned to, and are cut into.
const CHUNK: u64 = 16;
/// No GPU has more shared memory, and one side of a bulk copy is there.
const MAX_BULK_BYTES: u64 = 256 << 10;

/// Bytes of a bulk copy that lie side by side. With no source, they get a tensor's filler.
struct Stretch {
    to: u64,
    from: Option<u64>,
    len: usize,
}

/// All that one thread's bulk copy moves.
struct Plan {
    stretches: Vec<Stretch>,
    map: Option<TensorMap>,
    /// What a barrier counts for it.
    bytes: u64,
}

impl Cx<'_, '_, '_> {
    pub fn start_bulk(&mut self, copy: &BulkCopy, lane: usize) -> Outcome {
        let plan = self.plan(&copy.source, lane)?;
        let element = plan.map.and_then(|map| map.element());
        let reduction = copy.reduction.map(|it| Reduction { ty: element.unwrap_or(it.ty), ..it });
        let batches = self.read_batches(&plan, lane, reduction)?;
        let Completion::Barrier(barrier) = copy.completion else {
            return batches.into_iter().try_for_each(|batch| {
                match self.team.memory.own.checks.late_bulk {
                    true => self.add_to_group(batch, true),
                    false => batch.land(&mut self.team.memory, batch.mask),
                }
            });
        };
        let barrier = barrier.of(self.registers, lane);
        let Some(ranks) = copy.multicast else {
            return self.signal(batches, plan.bytes, barrier, lane);
        };
        lanes(self.registers[ranks][lane] as u32).try_for_each(|rank| {
            let mut batches = batches.clone();
            for batch in &mut batches {
                batch.to = batch.to.map(|to| in_rank(to, rank as u64));
            }
            self.signal(batches, plan.bytes, in_rank(barrier, rank as u64), lane)
        })
    }

    pub fn send(&mut self, message: &Message) -> Outcome {
        let Message { from, size, reduction, .. } = message;
        let mut batch = Batch::new(size * from.len(), self.actor, None);
        batch.reduction = *reduction;
        batch.to = self.addresses(message.to)?;
        let access = Access::new(&batch.to, self.mask, batch.len, AccessMode::WRITE, self.actor);
        for (index, &slot) in from.iter().enumerate() {
            let element = index * size..(index + 1) * size;
            batch.parcel.pack(batch.len, element.start, *size, &self.registers[slot]);
            self.team.memory.spoil(&access, &mut batch.parcel, element, self.doubts.of(slot))?;
        }
        let barriers = self.addresses(message.barrier)?;
        let mut left = self.mask;
        while left != 0 {
            let lane = first_lane(left);
            batch.mask = lanes_where(left, |it| barriers[it] == barriers[lane]);
            left &= !batch.mask;
            let bytes = u64::from(batch.mask.count_ones()) * batch.len as u64;
            self.signal(vec![batch.clone()], bytes, barriers[lane], lane)?;
        }
        Ok(())
    }

    /// Starts a copy to shared memory that `barrier` waits for.
    fn signal(
        &mut self,
        mut batches: Vec<Batch>,
        bytes: u64,
        barrier: u64,
        lane: usize,
    ) -> Outcome {
        let Some(block) = self.team.memory.block_at(barrier, self.actor.warp) else {
            let message = "a copy to a block that has ended, or is not in the cluster";
            return self.fail(Kind::OutOfBounds, lane, message);
        };
        let cluster = self.team.grid.shape.blocks_per_cluster();
        batches.iter_mut().try_for_each(|batch| batch.announce(&mut self.team.memory))?;
        self.release_to(lane, barrier)?;
        let barrier = in_rank(barrier, (block % cluster) as u64);
        let copy = Signalled { batches, barrier, block, bytes, started: self.team.steps };
        if !self.team.memory.own.checks.late_bulk {
            return self.complete(lane, &copy);
        }
        if self.team.copies.signalled.len() >= MAX_BATCHES * self.team.grid.shape.blocks_per_team()
        {
            return self.too_many(lane);
        }
        self.team.copies.batches += copy.batches.len();
        self.team.copies.signalled.push(copy);
        Ok(())
    }

    fn plan(&mut self, source: &BulkSource, lane: usize) -> Outcome<Plan> {
        let (tensor, shared, is_load) = match *source {
            BulkSource::FromTensor { to, ref tensor } => (tensor, to, true),
            BulkSource::ToTensor { ref tensor, from } => (tensor, from, false),
            BulkSource::Bytes(ref bytes) => return self.plan_bytes(bytes, lane),
        };
        let [map, shared] = self.addresses_of([tensor.map, shared], lane)?;
        if !shared.is_multiple_of(128) {
            let message = "a tensor's box must be aligned to 128 bytes of shared memory";
            return self.fail(Kind::Misaligned, lane, message);
        }
        let map = self.read_map(lane, map)?;
        self.check_coordinates(&map, tensor, is_load, lane)?;
        let stretch = |Piece { shared, global, len }| match is_load {
            true => Some(Stretch { to: shared, from: global, len }),
            false => Some(Stretch { to: global?, from: Some(shared), len }),
        };
        let stretches: Vec<_> = self
            .pieces(&if is_load { map } else { map.for_stores() }, tensor, shared, lane)?
            .into_iter()
            .filter_map(stretch)
            .collect();
        let bytes = stretches.iter().map(|stretch| stretch.len as u64).sum();
        Ok(Plan { stretches, map: Some(map), bytes })
    }

    fn check_coordinates(
        &self,
        map: &TensorMap,
        tensor: &TensorPlace,
        is_load: bool,
        lane: usize,
    ) -> Outcome {
        let mut all = tensor.coordinates.iter().map(|&slot| self.registers[slot][lane] as i32);
        let size = map.element().map_or(CHUNK, |it| it.bytes() as u64);
        let innermost = all.clone().next().unwrap_or(0).unsigned_abs();
        if !(u64::from(innermost) * size).is_multiple_of(CHUNK) {
            let message = "a tensor's box must start at a multiple of 16 bytes in its row";
            return self.fail(Kind::Misaligned, lane, message);
        }
        if !is_load && all.any(i32::is_negative) {
            return self.fail(Kind::OutOfBounds, lane, "a box is stored at a negative coordinate");
        }
        Ok(())
    }

    fn addresses_of(&mut self, places: [Address; 2], lane: usize) -> Outcome<[u64; 2]> {
        places.iter().try_for_each(|at| self.rely_on(at.base, "an address"))?;
        Ok(places.map(|at| at.of(self.registers, lane)))
    }

    fn plan_bytes(&mut self, copy: &BulkBytes, lane: usize) -> Outcome<Plan> {
        let [to, from] = self.addresses_of([copy.to, copy.from], lane)?;
        let value = |slot: usize| u64::from(self.registers[slot][lane] as u32);
        let size = value(copy.size);
        if !(to | from | size).is_multiple_of(CHUNK) {
            let message = "a bulk copy's addresses and size must be multiples of 16";
            return self.fail(Kind::Misaligned, lane, message);
        }
        if size > MAX_BULK_BYTES {
            let message = format!("a bulk copy of {size} bytes does not fit shared memory");
            return self.fail(Kind::OutOfBounds, lane, message);
        }
        let inside = value(copy.margins[0])..size.saturating_sub(value(copy.margins[1]));
        let is_copied = |offset: &u64| {
            inside.contains(offset) && value(copy.byte_mask) >> (offset % CHUNK) & 1 == 1
        };
        let stretch = |offset, len| Stretch {
            to: to.wrapping_add(offset),
            from: Some(from.wrapping_add(offset)),
            len,
        };
        let mut stretches = Vec::new();
        for start in (0..size).step_by(CHUNK as usize) {
            let bytes = (start..start + CHUNK).filter(is_copied);
            match bytes.clone().count() {
                len @ 16 => stretches.push(stretch(start, len)),
                _ => stretches.extend(bytes.map(|offset| stretch(offset, 1))),
            }
        }
        Ok(Plan { stretches, map: None, bytes: size })
    }

    fn pieces(
        &self,
        map: &TensorMap,
        tensor: &TensorPlace,
        shared: u64,
        lane: usize,
    ) -> Outcome<Vec<Piece>> {
        let values = |slots: &[usize]| -> Vec<i64> {
            slots.iter().map(|&slot| (self.registers[slot][lane] as i32).into()).collect()
        };
        let filter = tensor.filter_offsets.as_deref().map(values);
        map.pieces(&values(&tensor.coordinates), filter.as_deref(), shared).or_else(|what| {
            let message = format!("the simulator cannot copy through a tensor map with {what}");
            self.fail(Kind::Unsupported, lane, message)
        })
    }

    fn read_batches(
        &mut self,
        plan: &Plan,
        lane: usize,
        reduction: Option<Reduction>,
    ) -> Outcome<Vec<Batch>> {
        let mut stretches: Vec<_> = plan.stretches.iter().collect();
        stretches.sort_by_key(|stretch| stretch.len);
        let mut batches = Vec::new();
        for alike in stretches.chunk_by(|a, b| a.len == b.len).flat_map(|alike| alike.chunks(32)) {
            let mut batch = Batch::new(alike[0].len, self.actor, Some(lane));
            batch.reduction = reduction;
            let mut inside = 0;
            for (index, stretch) in alike.iter().enumerate() {
                batch.to[index] = stretch.to;
                batch.from[index] = stretch.from.unwrap_or(0);
                batch.mask |= 1 << index;
                inside |= u32::from(stretch.from.is_some()) << index;
            }
            let mut parcel = Parcel::default();
            let source =
                Access { addresses: &batch.from, mask: inside, ..batch.access(AccessMode::READ) };
            self.team.memory.load(&source, &mut parcel)?;
            self.team.memory.adopt(&source, &mut parcel);
            if space_of(batch.to[0]) == Space::Global {
                let doubt = self.team.memory.doubt_of(&source, &parcel, 0..batch.len);
                let write = batch.access(AccessMode::WRITE);
                self.team.memory.spoil(&write, &mut parcel, 0..batch.len, doubt)?;
            }
            if let Some((map, ty)) = plan.map.and_then(|map| Some((map, map.element()?))) {
                let outside = lanes(batch.mask & !inside)
                    .flat_map(|it| source.bytes_of(it).step_by(ty.bytes()));
                outside
                    .for_each(|start| parcel.set_number(start..start + ty.bytes(), map.filler()));
            }
            *batch.parcel = parcel;
            batches.push(batch);
        }
        self.team.steps += 8 * batches.len() as u64;
        Ok(batches)
    }
}
