//! What recorded work uses, and so what its graph keeps alive.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crate::memory::Span;
use crate::memory::allocation::{Access, Allocation};
use crate::order::tracker::Means;
use crate::ptx::internal::check::Record;
use crate::violation::{Launched, Recorded};
use crate::{Buffer, Kernel};

#[derive(Default)]
pub(super) struct Needs {
    buffers: HashMap<Key, Arc<Allocation>>,
    /// By the driver's handle.
    pub kernels: BTreeMap<usize, Kernel>,
    pub checks: Checks,
}

/// Tells accesses apart, so that each is kept once.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    allocation: usize,
    range: Range<u64>,
    write: bool,
}

/// What a graph's checked kernels need of a replay.
#[derive(Default)]
pub(crate) struct Checks {
    pub launches: Recorded,
    /// A record for each launch, whose address is fixed. A replay zeroes them first, and copies them to
    /// its stream's mailbox after.
    pub(super) chunks: Vec<Buffer<u64>>,
    /// Tells the launches that search a table what further views there are. Each replay writes it first.
    pub cell: Option<Buffer<u64>>,
    /// Whether a replay must not overlap the write of a constant.
    pub trusts_constants: bool,
}

impl Checks {
    pub(super) const CHUNK_RECORDS: usize = 512;

    /// Gives the address of the launch's record, unless that needs another chunk.
    pub(super) fn add(&mut self, launched: Launched<Vec<Span>>) -> Option<u64> {
        let count = self.launches.len();
        let chunk = self.chunks.get(count / Self::CHUNK_RECORDS)?;
        self.trusts_constants |= launched.kernel.plan.trusts_constants;
        Arc::make_mut(&mut self.launches).push(launched);
        Some(chunk.address() + (count % Self::CHUNK_RECORDS * Record::BYTES) as u64)
    }

    /// The addresses of the records that are used, in the order of their launches.
    pub fn records(&self) -> impl Iterator<Item = Range<u64>> {
        let used = self.chunks.iter().zip(self.launches.chunks(Self::CHUNK_RECORDS));
        used.map(|(chunk, its)| {
            chunk.address()..chunk.address() + (its.len() * Record::BYTES) as u64
        })
    }
}

impl Needs {
    pub fn add(&mut self, access: &Access<'_>) {
        let allocation = Arc::as_ptr(access.resource).addr();
        let key = Key { allocation, range: access.range.clone(), write: access.write };
        self.buffers.entry(key).or_insert_with(|| Arc::clone(access.resource));
    }

    /// The accesses of a replay. Each was admitted when it was recorded, so they claim the widest means.
    pub fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        self.buffers.iter().map(|(key, resource)| Access {
            resource,
            range: key.range.clone(),
            write: key.write,
            means: Means::PeerCopy,
        })
    }
}
