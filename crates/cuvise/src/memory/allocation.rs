//! One block of memory, and freeing it after its last use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::growable::Reservation;
use crate::handle::{Owned, RawContext};
use crate::order::tracker::Use;
use crate::order::{Keepsake, Lane, Ledger, Queue, Sink};
use crate::sys::CUdeviceptr;
use crate::{Result, Stream, process};

pub(crate) struct Allocation {
    pub ledger: Ledger,
    pub address: CUdeviceptr,
    pub bytes: usize,
    pub context: Arc<RawContext>,
    /// The stream whose cache may take the block back.
    pub home: Option<Arc<Lane>>,
    /// Whether it is pinned or managed, and so open to the host and to every context.
    pub is_host_visible: bool,
    /// How many shared and mutable [`Loan`]s there are.
    loans: [AtomicUsize; 2],
    pub memory: Option<Memory>,
}

/// What must be given back.
pub(crate) enum Memory {
    /// Pool memory, which can be freed in stream order, and the pool that it needs.
    Pooled(Owned<CUdeviceptr>, Keepsake),
    /// A range of addresses with memory mapped into it.
    Reserved(Arc<Reservation>),
    /// Another library's memory, and what owns it.
    Adopted(Keepsake),
    /// Anything else: dropping it frees it.
    Other(Keepsake),
}

impl Allocation {
    pub fn new(
        context: &Arc<RawContext>,
        address: CUdeviceptr,
        bytes: usize,
        memory: Memory,
    ) -> Self {
        Self {
            ledger: Ledger::new(None),
            address,
            bytes,
            context: Arc::clone(context),
            home: None,
            is_host_visible: false,
            loans: Default::default(),
            memory: Some(memory),
        }
    }

    /// Whether a use would conflict with a [`Loan`].
    pub fn is_lent_against(&self, write: bool) -> bool {
        let [shared, mutable] = &self.loans;
        mutable.load(SeqCst) > 0 || write && shared.load(SeqCst) > 0
    }

    /// Whether peer access to its context covers it.
    pub fn is_open_to_peers(&self) -> bool {
        !matches!(self.memory, Some(Memory::Reserved(_) | Memory::Adopted(_)))
    }

    /// Allocates with `cuMemAlloc`.
    pub fn plain(context: &Arc<RawContext>, bytes: usize) -> Result<Self> {
        // SAFETY: the driver checks the size.
        let owned = context.own(|api| unsafe { fetch!(api, cuMemAlloc_v2(bytes)) }, free)?;
        Ok(Self::new(context, owned.get(), bytes, Memory::Other(Arc::new(owned))))
    }
}

/// A use by the host or by another library, which the ledger does not know of while it lasts. Rust's
/// borrow keeps other work away, except for a graph: that borrows nothing, and must look for loans.
#[derive(Debug)]
pub struct Loan<'a>(&'a AtomicUsize);

impl<'a> Loan<'a> {
    /// Take it before ordering the use: a replay that has missed it is then in the ledger.
    pub(crate) fn new(allocation: &'a Allocation, write: bool) -> Self {
        let count = &allocation.loans[usize::from(write)];
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn free(api: &crate::api::Api, address: CUdeviceptr) -> Result<()> {
    // SAFETY: `Owned` calls this once, and `retire` holds it back until all uses have finished.
    unsafe { call!(api, cuMemFree_v2(address)) }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let memory = self.memory.take();
        if process::is_forked() {
            return std::mem::forget(memory);
        }
        // Reading the ledger takes a stream's lock, which a callback must not wait for.
        let ledger = std::mem::replace(&mut self.ledger, Ledger::new(None));
        let home = self.home.take();
        if let Some(memory) = memory {
            process::clean_up(move || retire(memory, &ledger.pending(), home.as_ref()));
        }
    }
}

/// Frees `memory` after `pending`, without blocking.
fn retire(memory: Memory, pending: &[Use<Queue>], home: Option<&Arc<Lane>>) {
    let keepsake: Keepsake = match memory {
        Memory::Pooled(mut block, pool) => {
            let lane = pending.last().map(|last| &last.timeline).or(home);
            let stream = lane
                .and_then(Stream::upgrade)
                .filter(|stream| Arc::ptr_eq(Sink::context(stream), &block.context));
            if stream.is_some_and(|stream| free_in_order(&stream, &block, pending).is_ok()) {
                return block.disown();
            }
            Arc::new((block, pool))
        }
        Memory::Reserved(reservation) => reservation,
        Memory::Adopted(keepsake) | Memory::Other(keepsake) => keepsake,
    };
    for pending in pending {
        pending.timeline.keep_until(pending.operation, &keepsake);
    }
}

fn free_in_order(
    stream: &Stream,
    block: &Owned<CUdeviceptr>,
    pending: &[Use<Queue>],
) -> Result<()> {
    for other in pending.iter().filter(|other| !Arc::ptr_eq(&other.timeline, &stream.0)) {
        if let Some((_, event)) = other.timeline.event_after(other.operation)? {
            stream.wait_raw(&event)?;
        }
    }
    block.context.with(|api| {
        stream
            .0
            // SAFETY: the stream is now ordered after every use, and nothing can name the block again.
            .submit(&[], |_| unsafe { call!(api, cuMemFreeAsync(block.get(), stream.as_raw())) })
    })
}
