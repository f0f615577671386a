//! The steps that access memory.

use cuvise_ptx::internal::syntax::Space;
use smallvec::SmallVec;

use crate::gpu::access::{AccessMode, Ordering};
use crate::gpu::lanes::{Destination, Lanes, Registers, Slot};
use crate::gpu::number::{Reduction, Ty};
use crate::gpu::tensor::Field;
use crate::gpu::window::{WINDOW, space_of, window};

/// A register plus an offset.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Slot,
    pub offset: i64,
}

impl Address {
    /// What turns the register's value into a generic address.
    #[inline(always)]
    fn resolver(self) -> impl Fn(u64) -> u64 {
        let window = self.space.map_or(0, window);
        let bits = if window == 0 { u64::MAX } else { WINDOW - 1 };
        let is_global = self.space == Some(Space::Global);
        move |base| {
            let address = base.wrapping_add_signed(self.offset);
            // A global access reaches no window, so it gets an address at which nothing lies.
            let is_astray = is_global && space_of(address) != Space::Global;
            address & if is_astray { WINDOW - 1 } else { bits } | window
        }
    }

    /// The generic address in one lane.
    #[inline]
    pub fn of(self, registers: &Registers, lane: usize) -> u64 {
        self.resolver()(registers[self.base][lane])
    }

    /// The generic address in each lane.
    #[inline(always)]
    pub fn all(self, registers: &Registers) -> Lanes {
        let resolve = self.resolver();
        let mut addresses = [0; 32];
        for (address, &base) in addresses.iter_mut().zip(&registers[self.base]) {
            *address = resolve(base);
        }
        addresses
    }
}

pub(crate) struct Load {
    pub to: SmallVec<[Destination; 1]>,
    pub at: Address,
    /// The type of each element.
    pub ty: Ty,
    pub mode: AccessMode,
    pub ordering: Ordering,
    /// A bit for each byte that the program uses, if the compiler has widened the load past those.
    pub used_bytes: Option<u32>,
    /// Whether it reads the word for an atomic, and so may lie partly outside.
    pub is_for_atomic: bool,
}

pub(crate) struct Store {
    pub at: Address,
    pub from: SmallVec<[Slot; 1]>,
    /// The bytes of each element.
    pub size: usize,
    pub mode: AccessMode,
    pub ordering: Ordering,
}

pub(crate) struct Atomic {
    /// Empty for `red`.
    pub to: Vec<Destination>,
    pub at: Address,
    pub operands: Vec<Slot>,
    /// For a compare-and-swap, what memory must hold.
    pub expected: Vec<Slot>,
    pub reduction: Reduction,
    pub mode: AccessMode,
    pub ordering: Ordering,
}

pub(crate) enum Stack {
    /// With a size of zero, it gives the top of the stack.
    Allocate {
        to: Destination,
        size: Slot,
        alignment: Slot,
    },
    Restore(Slot),
}

/// The steps of asynchronous copies. Small and bulk copies form groups of their own.
pub(crate) enum Copying {
    Small(SmallCopy),
    CommitSmall,
    /// Waits for all but the newest `keep` groups, or for every copy.
    WaitForSmall {
        keep: Option<u32>,
    },
    Bulk(BulkCopy),
    Message(Message),
    CommitBulk,
    WaitForBulk {
        keep: u32,
        /// Whether it waits only until the sources have been read.
        is_for_reading: bool,
    },
}

/// Registers that are sent to shared memory, where `barrier` waits for them.
pub(crate) struct Message {
    pub to: Address,
    pub from: Vec<Slot>,
    /// The bytes of each.
    pub size: usize,
    pub reduction: Option<Reduction>,
    pub barrier: Address,
}

/// `cp.async`
pub(crate) struct SmallCopy {
    pub to: Address,
    pub from: Address,
    pub size: usize,
    pub source_size: SourceSize,
}

/// How much of a small copy's source is read. Zeros make up the rest.
#[derive(Clone, Copy)]
pub(crate) enum SourceSize {
    Whole,
    Given(Slot),
    /// Nothing where this predicate is true, and else all.
    NoneIf(Slot),
}

/// `cp.async.bulk` and `cp.reduce.async.bulk`
pub(crate) struct BulkCopy {
    pub source: BulkSource,
    /// How the bytes combine with those that are there. A tensor's type comes from its map.
    pub reduction: Option<Reduction>,
    pub completion: Completion,
    /// The ranks of the blocks that each get a copy, as a mask.
    pub multicast: Option<Slot>,
}

pub(crate) enum BulkSource {
    Bytes(BulkBytes),
    FromTensor { to: Address, tensor: TensorPlace },
    ToTensor { tensor: TensorPlace, from: Address },
}

pub(crate) struct BulkBytes {
    pub to: Address,
    pub from: Address,
    pub size: Slot,
    /// How many bytes at the start and at the end are left out.
    pub margins: [Slot; 2],
    /// A bit for each byte that is copied, of every 16.
    pub byte_mask: Slot,
}

/// A box in a tensor.
pub(crate) struct TensorPlace {
    pub map: Address,
    pub coordinates: Vec<Slot>,
    /// For the `im2col` mode, the position in the filter.
    pub filter_offsets: Option<Vec<Slot>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Completion {
    Group,
    Barrier(Address),
}

pub(crate) struct Mbarrier {
    pub at: Address,
    pub change: BarrierChange,
    /// What an arrival or a test gives.
    pub to: Option<Destination>,
}

#[derive(Clone, Copy)]
pub(crate) enum BarrierChange {
    Init {
        count: Slot,
    },
    Invalidate,
    /// `bytes` more are expected first. With `drops`, later phases expect `count` fewer arrivals.
    Arrive {
        count: Slot,
        bytes: Slot,
        drops: bool,
    },
    CompleteBytes(Slot),
    /// Whether the phase has ended that a state, or its parity alone, names.
    Test {
        phase: Slot,
        is_parity: bool,
    },
}

pub(crate) enum MapEdit {
    Replace { at: Address, field: Field, value: Slot },
    Copy { to: Address, from: Address },
}
