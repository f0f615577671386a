//! The pinned memory of a mailbox, which kernels and the host both reach.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Result;
use crate::handle::{RawContext, Shared};
use crate::ptx::internal::check::mailbox::{
    BYTES, CELL, CLAIM, LATEST, RECORD, Record, SLOT_BYTES, SLOTS,
};
use crate::release::Manner;
use crate::staging::{Area, Staging, pin};

pub(crate) struct Pinned {
    start: Shared<*mut u8>,
    context: Arc<RawContext>,
    _owner: Box<dyn Any + Send + Sync>,
}

/// One slot of it.
pub(super) struct Slot<'a> {
    memory: &'a Pinned,
    index: usize,
}

impl Pinned {
    /// It calls the driver only if `staging` has no room.
    pub fn new(context: &Arc<RawContext>, staging: &Arc<Staging>) -> Result<Self> {
        context.check_not_reset()?;
        let (start, owner): (*mut u8, Box<dyn Any + Send + Sync>) =
            match staging.lease(Area::Small, BYTES) {
                Some(lease) => (lease.start(), Box::new(lease)),
                None => {
                    let block = pin(context, BYTES)?.deferred(Manner::Slow);
                    (block.get().cast(), Box::new(block))
                }
            };
        // SAFETY: the memory is this long, and ours alone.
        unsafe { start.write_bytes(0, BYTES) };
        let memory = Self { start: Shared(start), context: Arc::clone(context), _owner: owner };
        for slot in memory.slots() {
            slot.word(CELL).store(slot.at(0).expose_provenance() as u64, Relaxed);
        }
        Ok(memory)
    }

    pub(super) fn address(&self) -> u64 {
        self.start.get().expose_provenance() as u64
    }

    /// There are none after a reset, which has freed the memory.
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot<'_>> {
        let count = if self.context.is_reset() { 0 } else { SLOTS as usize };
        (0..count).map(|index| Slot { memory: self, index })
    }
}

impl Slot<'_> {
    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.start.get().wrapping_add(self.index * SLOT_BYTES + offset)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the word is inside the memory and aligned, and the GPU writes it whole.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }

    /// The number of the latest of its launches to fail, or 0.
    pub fn latest(&self) -> u64 {
        self.word(LATEST).load(SeqCst)
    }

    /// Takes out its record and frees it, if that is of a launch up to `finished`.
    pub fn take(&self, finished: u64) -> Option<Record> {
        if !(1..=finished).contains(&self.word(RECORD).load(Acquire)) {
            return None;
        }
        let words = std::array::from_fn(|index| self.word(RECORD + 8 * index).swap(0, Relaxed));
        // SAFETY: as in `word`.
        unsafe { AtomicU32::from_ptr(self.at(CLAIM).cast()) }.store(0, SeqCst);
        Some(Record::from_words(words))
    }
}
