//! How one stream gets staging memory, and what it does when there is none.

use std::sync::Arc;

use parking_lot::Mutex;

use super::lease::PinnedBlock;
use super::ring::Ring;
use super::{Area, Lease, SMALL, Staging};
use crate::Result;
use crate::driver::handle::RawContext;
use crate::driver::release::DropPolicy;
use crate::order::violation::{Records, Room};
use crate::order::{HeldKind, State, Timeline};
use crate::ptx::internal::check::Record;

/// How many bytes of small uploads a stream may have waiting before it waits for the oldest.
const MAX_SMALL_IN_FLIGHT: usize = 1 << 20;

pub(crate) struct Stager {
    pub(super) timeline: Arc<Timeline>,
    staging: Arc<Staging>,
    block: Arc<PinnedBlock>,
    /// No other lock is taken under this one.
    ring: Mutex<Ring>,
}

impl Stager {
    pub fn open(
        staging: &Arc<Staging>,
        block: Arc<PinnedBlock>,
        timeline: &Arc<Timeline>,
    ) -> Arc<Self> {
        let stager = Arc::new(Self {
            timeline: Arc::clone(timeline),
            staging: Arc::clone(staging),
            block,
            ring: Mutex::default(),
        });
        staging.stagers.lock().insert(timeline.id(), Arc::clone(&stager));
        stager
    }

    /// Runs `drain`, which waits for the stream's work. Other streams can collect its leases meanwhile.
    pub fn close(&self, drain: impl FnOnce()) {
        self.give_up_segment();
        drain();
        self.staging.stagers.lock().remove(&self.timeline.id());
    }

    /// A lease that is free now, or that some stream has finished with.
    pub fn try_lease(&self, area: Area, bytes: usize) -> Option<Lease> {
        self.timeline.collect();
        self.block.lease(area, bytes).or_else(|| {
            for other in self.staging.next_few() {
                if area == Area::Small {
                    other.give_up_segment();
                }
                other.timeline.collect_passively();
            }
            self.block.lease(area, bytes)
        })
    }

    /// Like [`try_lease`](Self::try_lease), and also waits for this stream's own earlier copies.
    pub fn lease(&self, area: Area, bytes: usize) -> Result<Option<Lease>> {
        loop {
            let lease = self.try_lease(area, bytes);
            if lease.is_some() || !self.timeline.wait_for_next(area.held_as())? {
                return Ok(lease);
            }
        }
    }

    /// Copies `data` to memory that stays as it is until the operation of `state` has finished, if the
    /// ring has room.
    #[inline(always)]
    pub fn stage(&self, data: &[u8], state: &State) -> Option<*const u8> {
        self.ring.lock().push(data, state.operation())
    }

    /// Gives the ring room for `bytes`, though another thread may take that first.
    #[cold]
    pub fn extend_ring(&self, bytes: usize) -> Result<()> {
        let size =
            if self.block.has_plenty() { SMALL } else { self.ring.lock().modest_size(bytes) };
        while self.timeline.held_bytes(HeldKind::SmallLease) > MAX_SMALL_IN_FLIGHT
            && self.timeline.wait_for_next(HeldKind::SmallLease)?
        {}

        let segment = self.try_lease(Area::Small, size).unwrap_or_else(|| Lease::pageable(size));
        let mut ring = self.ring.lock();
        let full = if ring.has_room(bytes) { None } else { ring.replace(Some(segment)) };
        drop(ring);
        if let Some((full, operation)) = full {
            self.timeline.hold_with_checkpoint(operation, full.into_held());
        }
        Ok(())
    }

    /// Lets the ring's segment go back once it has been read. An idle stream would keep it for ever.
    fn give_up_segment(&self) {
        let given_up = self.ring.lock().replace(None);
        if let Some((segment, operation)) = given_up {
            self.timeline.hold(operation, segment.into_held(), None);
        }
    }

    /// Gives the stream's log room for so many records, though another thread may take that first.
    /// Pinning can wait for every stream, so it would sooner wait for this one.
    #[cold]
    pub fn extend_log(&self, context: &Arc<RawContext>, records: usize) -> Result<()> {
        let log = self.timeline.log();
        if !log.is_empty() {
            self.timeline.add_checkpoint()?;
        }
        let page = loop {
            let Room { is_enough, next_page } = log.room(records);
            let len = next_page.unwrap_or(records);
            let lease = next_page.and_then(|_| self.try_lease(Area::Small, len * Record::BYTES));
            match (lease, log.oldest()) {
                (Some(lease), _) => {
                    // SAFETY: the lease is pinned, and that long.
                    break unsafe { Records::new(context, lease.start(), len, lease) };
                }
                (None, _) if is_enough => return Ok(()),
                (None, Some(oldest)) => self.timeline.wait_for_release(oldest)?,
                (None, None) => {
                    let block = context.pin(len * Record::BYTES)?.deferred(DropPolicy::Slow);
                    // SAFETY: so is the block.
                    break unsafe { Records::new(context, block.get().cast(), len, block) };
                }
            }
        };
        page.map(|page| log.add_page(page))
    }
}
