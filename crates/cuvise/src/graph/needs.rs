//! What recorded work uses, and so what its graph keeps alive.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crate::memory::allocation::{Access, Allocation};
use crate::order::tracker::Means;
use crate::{Buffer, Kernel};

#[derive(Default)]
pub(super) struct Needs {
    buffers: HashMap<Key, Arc<Allocation>>,
    /// By the driver's handle.
    pub kernels: BTreeMap<usize, Kernel>,
    /// `None` if it has no checked kernel.
    pub checks: Option<Checks>,
}

/// Tells accesses apart, so that each is kept once.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    allocation: usize,
    range: Range<u64>,
    write: bool,
}

/// What a graph's checked kernels need of a replay.
pub(crate) struct Checks {
    /// Tells them where to report, and what further views there are. Each replay writes it first.
    pub cell: Buffer<u64>,
    /// Whether a replay must not overlap the write of a constant.
    pub trusts_constants: bool,
    /// Whether any of them looks addresses up in a table.
    pub has_table: bool,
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
