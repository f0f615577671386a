//! Records in pinned memory, which kernels write and the host reads.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::Result;
use crate::handle::{RawContext, Shared};
use crate::ptx::internal::check::Record;
use crate::release::Manner;
use crate::staging::{Lease, pin};

/// Each is zeros unless its launch has failed.
pub(crate) struct Records {
    start: Shared<*mut u8>,
    len: usize,
    context: Arc<RawContext>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Records {
    /// They take `lease`, which must be pinned, if it has room for them. Otherwise they pin memory of their own.
    pub fn new(context: &Arc<RawContext>, lease: Option<Lease>, len: usize) -> Result<Self> {
        context.check_not_reset()?;
        let bytes = len * Record::BYTES;
        let (start, owner): (*mut u8, Box<dyn Any + Send + Sync>) =
            match lease.filter(|it| it.bytes() >= bytes) {
                Some(lease) => (lease.start(), Box::new(lease)),
                None => {
                    let block = pin(context, bytes)?.deferred(Manner::Slow);
                    (block.get().cast(), Box::new(block))
                }
            };
        // SAFETY: the memory is this long, and ours alone.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { start: Shared(start), len, context: Arc::clone(context), _owner: owner })
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn address_of(&self, index: usize) -> u64 {
        (self.start.get().expose_provenance() + index * Record::BYTES) as u64
    }

    /// Takes out what a launch that has finished left in its record. A reset has freed them all.
    pub(super) fn take(&self, index: usize) -> Option<Record> {
        if index >= self.len || self.context.is_reset() {
            return None;
        }
        // SAFETY: the record is inside the memory and aligned, and no kernel writes it any more.
        let words =
            unsafe { &*self.start.get().add(index * Record::BYTES).cast::<[AtomicU64; 2]>() };
        let record = Record::from_words(words.each_ref().map(|word| word.load(Acquire)));
        if record.site == 0 {
            return None;
        }
        words.iter().for_each(|word| word.store(0, Release));
        Some(record)
    }
}
