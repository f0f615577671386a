//! Small asynchronous copies, and the groups in which copies are waited for.

use super::pending::{Batch, Grouped, MAX_BATCHES};
use super::step::Cx;
use crate::check::finding::Outcome;
use crate::code::{Copying, SmallCopy, SourceSize};
use crate::gpu::access::AccessMode;
use crate::gpu::lanes::{first_lane, lanes, lanes_where};
use crate::memory::Access;
use crate::report::Kind;

impl Cx<'_, '_, '_> {
    pub fn copy(&mut self, copying: &Copying) -> Outcome {
        match *copying {
            Copying::Small(ref copy) => self.start_small(copy)?,
            Copying::Bulk(ref copy) => {
                lanes(self.mask).try_for_each(|lane| self.start_bulk(copy, lane))?
            }
            Copying::Message(ref message) => self.send(message)?,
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

    pub fn too_many<T>(&self, lane: usize) -> Outcome<T> {
        let message =
            format!("over {MAX_BATCHES} asynchronous copies have been started and not waited for");
        self.fail(Kind::ResourceLimit, lane, message)
    }

    pub fn add_to_group(&mut self, batch: Batch, is_bulk: bool) -> Outcome {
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
        let access = Access::new(&from, whole, copy.size, AccessMode::READ, self.actor);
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
}
