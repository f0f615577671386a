//! The steps that start asynchronous copies, and wait for them.

use cuvise_ptx::syntax::Space;

use super::pending::{Batch, Grouped, MAX_BATCHES, Signalled};
use super::step::Cx;
use crate::access::Manner;
use crate::code::{
    Address, BulkCopy, BulkSource, Completion, Copying, SmallCopy, SourceSize, TensorPlace,
};
use crate::finding::Outcome;
use crate::lanes::{first_lane, lanes, lanes_where};
use crate::memory::{Access, Parcel};
use crate::number::Reduction;
use crate::report::Kind;
use crate::tensor::{Piece, TensorMap};
use crate::window::{in_rank, space_of};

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
}

impl Cx<'_, '_, '_> {
    pub fn copy(&mut self, copying: &Copying) -> Outcome {
        match *copying {
            Copying::Small(ref copy) => self.start_small(copy)?,
            Copying::Bulk(ref copy) => {
                lanes(self.mask).try_for_each(|lane| self.start_bulk(copy, lane))?
            }
            Copying::CommitSmall => self.commit(false),
            Copying::CommitBulk => self.commit(true),
            Copying::WaitForSmall { keep } => self.wait_for_small(keep)?,
            Copying::WaitForBulk { keep, is_for_reading } => {
                self.wait_for_bulk(keep, is_for_reading)?
            }
        }
        self.team.check_scratch(self.actor, first_lane(self.mask))
    }

    fn commit(&mut self, is_bulk: bool) {
        let committed = &mut self.team.copies.groups(self.actor.warp, is_bulk).committed;
        lanes(self.mask).for_each(|lane| committed[lane] = committed[lane].wrapping_add(1));
    }

    fn too_many<T>(&self, lane: usize) -> Outcome<T> {
        let message =
            format!("over {MAX_BATCHES} asynchronous copies have been started and not waited for");
        self.fail(Kind::ResourceLimit, lane, message)
    }

    fn add_to_group(&mut self, batch: Batch, is_bulk: bool) -> Outcome {
        let lane = batch.on_behalf_of.unwrap_or(first_lane(batch.mask));
        let groups = self.team.copies.groups(self.actor.warp, is_bulk);
        groups.pending.push(Grouped { batch, groups: groups.committed, is_read: false });
        let is_full = groups.pending.len() > MAX_BATCHES;
        // A kernel may go on for ever and wait only until its copies have read their source.
        let landing: Vec<_> =
            groups.pending.extract_if(.., |copy| is_full && copy.is_read).collect();
        if is_full && landing.is_empty() {
            return self.too_many(lane);
        }
        self.team.copies.batches = self.team.copies.batches + 1 - landing.len();
        self.team.steps += 8;
        landing.iter().try_for_each(|copy| copy.land(&mut self.team.memory))
    }

    fn start_small(&mut self, copy: &SmallCopy) -> Outcome {
        let mut batch = Batch::new(copy.size, self.actor, None);
        batch.mask = self.mask;
        batch.to = self.addresses(copy.to)?;
        let from = copy.from.all(self.registers);
        let sizes: [usize; 32] = std::array::from_fn(|lane| match copy.source_size {
            SourceSize::Given(size) => copy.size.min(self.registers[size][lane] as u32 as usize),
            SourceSize::NoneIf(ignores) if self.registers[ignores][lane] != 0 => 0,
            _ => copy.size,
        });
        let reading = lanes_where(self.mask, |lane| sizes[lane] > 0);
        let doubt = self.doubts.of(copy.from.base).within(reading);
        self.team.memory.depend(self.actor, doubt, "an address")?;

        let whole = lanes_where(reading, |lane| sizes[lane] == copy.size);
        let access = Access::new(&from, whole, copy.size, Manner::READ, self.actor);
        self.team.memory.load(&access, &mut batch.parcel)?;
        for lane in lanes(self.mask & !whole) {
            batch.parcel.bytes[access.bytes_of(lane)].fill(0);
        }
        for lane in lanes(reading & !whole) {
            let part = Access { mask: 1 << lane, len: sizes[lane], alignment: 1, ..access };
            self.team.memory.load(&part, self.team.parcel)?;
            batch.parcel.take_from(lane * copy.size, self.team.parcel, part.bytes_of(lane));
        }
        self.team.memory.adopt(&Access { mask: reading, ..access }, &mut batch.parcel);
        batch.announce(&mut self.team.memory)?;
        self.add_to_group(batch, false)
    }

    /// Lands each running lane's copies, but for its newest `keep` groups.
    fn wait_for_small(&mut self, keep: Option<u32>) -> Outcome {
        let groups = self.team.copies.groups(self.actor.warp, false);
        let before = groups.pending.len();
        for Grouped { batch, groups: own, .. } in &mut groups.pending {
            let is_due = |lane: usize| {
                keep.is_none_or(|keep| groups.committed[lane].wrapping_sub(own[lane]) > keep)
            };
            let due = lanes_where(batch.mask & self.mask, is_due);
            batch.land(&mut self.team.memory, due)?;
            batch.mask &= !due;
        }
        groups.pending.retain(|copy| copy.batch.mask != 0);
        let landed = before - groups.pending.len();
        self.team.copies.batches -= landed;
        self.team.steps += before as u64;
        Ok(())
    }

    fn wait_for_bulk(&mut self, keep: u32, is_for_reading: bool) -> Outcome {
        let groups = self.team.copies.groups(self.actor.warp, true);
        let before = groups.pending.len();
        for copy in &mut groups.pending {
            let lane = copy.batch.on_behalf_of.unwrap_or(0);
            if self.mask >> lane & 1 == 0
                || groups.committed[lane].wrapping_sub(copy.groups[lane]) <= keep
            {
                continue;
            }
            copy.finish_reading(&mut self.team.memory)?;
            copy.is_read = true;
            if !is_for_reading {
                copy.land(&mut self.team.memory)?;
                copy.batch.mask = 0;
            }
        }
        groups.pending.retain(|copy| copy.batch.mask != 0);
        let landed = before - groups.pending.len();
        self.team.copies.batches -= landed;
        self.team.steps += before as u64 / 8;
        Ok(())
    }

    fn start_bulk(&mut self, copy: &BulkCopy, lane: usize) -> Outcome {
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
        let Some(ranks) = copy.multicast else { return self.signal(batches, barrier, lane) };
        lanes(self.registers[ranks][lane] as u32).try_for_each(|rank| {
            let mut batches = batches.clone();
            for batch in &mut batches {
                batch.to = batch.to.map(|to| in_rank(to, rank as u64));
            }
            self.signal(batches, in_rank(barrier, rank as u64), lane)
        })
    }

    /// Starts a copy to shared memory that `barrier` waits for.
    fn signal(&mut self, mut batches: Vec<Batch>, barrier: u64, lane: usize) -> Outcome {
        let Some(block) = self.team.memory.block_at(barrier, self.actor.warp) else {
            return self.fail(
                Kind::OutOfBounds,
                lane,
                "a bulk copy to a block that is not in the cluster",
            );
        };
        let cluster = self.team.grid.shape.blocks_per_cluster();
        batches.iter_mut().try_for_each(|batch| batch.announce(&mut self.team.memory))?;
        self.release_to(lane, barrier)?;
        let bytes = batches.iter().map(|it| u64::from(it.mask.count_ones()) * it.len as u64).sum();
        let copy = Signalled {
            batches,
            barrier: in_rank(barrier, (block % cluster) as u64),
            block,
            bytes,
        };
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
            BulkSource::Bytes { to, from, size } => {
                let size = u64::from(self.registers[size][lane] as u32);
                let ends = self.addresses_of([to, from], lane)?;
                return self.plan_bytes(ends, size, lane);
            }
        };
        let [map, shared] = self.addresses_of([tensor.map, shared], lane)?;
        if !shared.is_multiple_of(128) {
            return self.fail(
                Kind::Misaligned,
                lane,
                "a tensor's box must be aligned to 128 bytes of shared memory",
            );
        }
        let map = self.read_map(lane, map)?;
        let stretch = |Piece { shared, global, len }| match is_load {
            true => Some(Stretch { to: shared, from: global, len }),
            false => Some(Stretch { to: global?, from: Some(shared), len }),
        };
        let stretches =
            self.pieces(&map, tensor, shared, lane)?.into_iter().filter_map(stretch).collect();
        Ok(Plan { stretches, map: Some(map) })
    }

    fn addresses_of(&mut self, places: [Address; 2], lane: usize) -> Outcome<[u64; 2]> {
        places.iter().try_for_each(|at| self.rely_on(at.base, "an address"))?;
        Ok(places.map(|at| at.of(self.registers, lane)))
    }

    fn plan_bytes(&self, [to, from]: [u64; 2], size: u64, lane: usize) -> Outcome<Plan> {
        if !(to | from | size).is_multiple_of(CHUNK) {
            return self.fail(
                Kind::Misaligned,
                lane,
                "a bulk copy's addresses and size must be multiples of 16",
            );
        }
        if size > MAX_BULK_BYTES {
            return self.fail(
                Kind::OutOfBounds,
                lane,
                format!("a bulk copy of {size} bytes does not fit shared memory"),
            );
        }
        let stretch = |offset| Stretch {
            to: to.wrapping_add(offset),
            from: Some(from.wrapping_add(offset)),
            len: CHUNK as usize,
        };
        Ok(Plan { stretches: (0..size).step_by(CHUNK as usize).map(stretch).collect(), map: None })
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
            self.fail(
                Kind::Unsupported,
                lane,
                format!("the simulator cannot copy through a tensor map with {what}"),
            )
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
                Access { addresses: &batch.from, mask: inside, ..batch.access(Manner::READ) };
            self.team.memory.load(&source, &mut parcel)?;
            if space_of(batch.to[0]) == Space::Shared {
                self.team.memory.adopt(&source, &mut parcel);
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
