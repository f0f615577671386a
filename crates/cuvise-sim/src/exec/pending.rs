//! Asynchronous copies that have been started, and land only when they are waited for.
//!
//! A copy reads its source when it starts. If it is to shared memory, the race checks hear of its
//! write then too, and its destination is undefined until it lands.

use crate::check::finding::{Finding, Outcome};
use crate::gpu::access::{AccessMode, Actor, Intent, Scope};
use crate::gpu::lanes::{Lanes, lanes};
use crate::gpu::number::Reduction;
use crate::heap::contents::SPOILED;
use crate::memory::{Access, Parcel, View};
use crate::report::Kind;

/// How many batches a warp may have on their way. Each is up to 512 bytes.
pub(super) const MAX_BATCHES: usize = 4096;

const UPDATE: AccessMode = AccessMode::new(Intent::Update, Scope::Gpu);

/// Up to 32 equally long pieces of a copy.
#[derive(Clone)]
pub(super) struct Batch {
    pub to: Lanes,
    pub from: Lanes,
    pub mask: u32,
    pub len: usize,
    pub parcel: Box<Parcel>,
    pub reduction: Option<Reduction>,
    pub actor: Actor,
    /// The lane that started a bulk copy.
    pub on_behalf_of: Option<usize>,
    is_announced: bool,
}

/// A batch that each lane waits for as part of one of its groups.
pub(super) struct Grouped {
    pub batch: Batch,
    pub groups: [u32; 32],
    /// Whether the program has waited until the source was read.
    pub is_read: bool,
}

/// A copy that an `mbarrier` waits for.
pub(super) struct Signalled {
    pub batches: Vec<Batch>,
    /// The barrier's address in the cluster, and the block that it is in.
    pub barrier: u64,
    pub block: usize,
    pub bytes: u64,
    /// The team's count of instructions when it started.
    pub started: u64,
}

/// The small or the bulk copies of one warp.
#[derive(Default)]
pub(super) struct Groups {
    pub pending: Vec<Grouped>,
    /// How many groups each lane has committed.
    pub committed: [u32; 32],
}

#[derive(Default)]
pub(super) struct Copies {
    /// By warp, as far as they have been used.
    small: Vec<Groups>,
    bulk: Vec<Groups>,
    pub signalled: Vec<Signalled>,
    /// How many batches there are in all.
    pub batches: usize,
}

impl Copies {
    pub fn groups(&mut self, warp: usize, is_bulk: bool) -> &mut Groups {
        let all = if is_bulk { &mut self.bulk } else { &mut self.small };
        all.resize_with(all.len().max(warp + 1), Groups::default);
        &mut all[warp]
    }

    /// The host's memory that they take.
    pub fn size(&self) -> usize {
        self.batches * (size_of::<Grouped>() + size_of::<Parcel>())
    }

    /// Lands the bulk copies that a team has left on their way.
    pub fn finish(&mut self, memory: &mut View<'_, '_>) -> Outcome {
        let left = self.bulk.iter().flat_map(|groups| &groups.pending);
        left.into_iter().try_for_each(|copy| copy.land(memory))
    }
}

impl Grouped {
    /// Checks that the source is still what it was: a GPU may read it at any time until now.
    pub fn finish_reading(&self, memory: &mut View<'_, '_>) -> Outcome {
        if self.is_read || !memory.own.checks.races {
            return Ok(());
        }
        let batch = &self.batch;
        let source =
            Access { addresses: &batch.from, ..batch.access(AccessMode::READ).unwatched() };
        let mut now = Parcel::default();
        memory.load(&source, &mut now)?;
        let has_changed = |&lane: &usize| {
            now.bytes[source.bytes_of(lane)] != batch.parcel.bytes[source.bytes_of(lane)]
        };
        let Some(lane) = lanes(batch.mask).find(has_changed) else { return Ok(()) };
        let thread = batch.on_behalf_of.unwrap_or(lane);
        memory.object(Kind::SharedRace, batch.actor, |memory| {
            let place = memory.describe(batch.from[lane], batch.actor.warp, thread);
            let message =
                format!("a bulk copy reads {place}, which changed before the copy was waited for");
            Finding::new(Kind::SharedRace, batch.actor, thread, message)
        })
    }

    pub fn land(&self, memory: &mut View<'_, '_>) -> Outcome {
        self.finish_reading(memory)?;
        self.batch.land(memory, self.batch.mask)
    }
}

impl Batch {
    pub fn new(len: usize, actor: Actor, on_behalf_of: Option<usize>) -> Self {
        Self {
            to: [0; 32],
            from: [0; 32],
            mask: 0,
            len,
            parcel: Box::default(),
            reduction: None,
            actor,
            on_behalf_of,
            is_announced: false,
        }
    }

    /// An access to its destination. The piece of a bulk copy at a tensor's edge may have any size.
    pub fn access(&self, mode: AccessMode) -> Access<'_> {
        let access = Access::new(&self.to, self.mask, self.len, mode, self.actor);
        let alignment = if self.on_behalf_of.is_some() { 1 } else { access.alignment };
        Access { alignment, on_behalf_of: self.on_behalf_of, ..access }
    }

    /// For a copy to shared memory, as it starts.
    pub fn announce(&mut self, memory: &mut View<'_, '_>) -> Outcome {
        self.is_announced = true;
        if self.reduction.is_some() {
            return memory.atomic(&self.access(UPDATE), &mut Parcel::default(), |_, _, _| Ok(()));
        }
        let write = self.access(AccessMode::WRITE);
        let mut old = Parcel::default();
        memory.load(&Access { mode: AccessMode::WRITE, ..write.unwatched() }, &mut old)?;
        memory.store(&write, &self.parcel)?;
        old.marks_mut(0..32 * self.len).fill(SPOILED);
        memory.store(&write.unwatched(), &old)
    }

    pub fn land(&self, memory: &mut View<'_, '_>, mask: u32) -> Outcome {
        let Some(reduction) = self.reduction else {
            let write =
                Access { mask, is_watched: !self.is_announced, ..self.access(AccessMode::WRITE) };
            return memory.store(&write, &self.parcel);
        };
        let update = Access { mask, is_watched: !self.is_announced, ..self.access(UPDATE) };
        let size = reduction.ty.bytes().min(8);
        memory.atomic(&update, &mut Parcel::default(), |memory, lane, old| {
            let doubt = memory.doubt_of(&Access { mask: 1 << lane, ..update }, old, 0..self.len);
            memory.depend(self.actor, doubt, "a reduction")?;
            for start in update.bytes_of(lane).step_by(size).take(self.len / size) {
                let element = start..start + size;
                let value = reduction
                    .apply(old.number(element.clone()), self.parcel.number(element.clone()));
                old.set_number(element, value);
            }
            Ok(())
        })
    }
}
