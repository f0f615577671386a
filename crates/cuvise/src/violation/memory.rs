//! Records in pinned memory, which kernels write and the host reads.

use std::any::Any;
use std::ops::Range;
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

    /// Whether any of these is filled. Their launches must have finished.
    pub(super) fn has_any(&self, indices: Range<usize>) -> bool {
        let records = self.all().get(indices).unwrap_or_default();
        records.iter().any(|[first, _]| first.load(Acquire) != 0)
    }

    /// Takes out what a launch that has finished left in its record.
    pub(super) fn take(&self, index: usize) -> Option<Record> {
        let words = self.all().get(index)?;
        let record = Record::from_words(words.each_ref().map(|word| word.load(Acquire)));
        if record.site == 0 {
            return None;
        }
        words.iter().for_each(|word| word.store(0, Release));
        Some(record)
    }

    /// A reset has freed them all.
    fn all(&self) -> &[[AtomicU64; 2]] {
        if self.context.is_reset() {
            return &[];
        }
        // SAFETY: the memory is this long and aligned. Kernels may write it, which atomics allow for.
        unsafe { std::slice::from_raw_parts(self.start.get().cast(), self.len) }
    }
}
