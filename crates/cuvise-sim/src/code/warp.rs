//! The steps in which threads wait for each other.

use cuvise_ptx::internal::typed::Operation;
use smallvec::SmallVec;

use crate::gpu::lanes::{Destination, Slot};
use crate::gpu::number::{Reduction, Ty};

/// An instruction that waits for the lanes in a mask, which may arrive at different places in the
/// code.
pub(crate) struct Exchange {
    pub kind: ExchangeKind,
    pub members: Slot,
    /// The first is the value that lanes share.
    pub inputs: SmallVec<[Slot; 3]>,
    /// A value, and perhaps a predicate.
    pub outputs: SmallVec<[Destination; 2]>,
}

#[derive(Clone, Copy)]
pub(crate) enum ExchangeKind {
    Synchronise,
    Elect,
    Shuffle(Shuffle),
    Vote(Vote),
    Match { ty: Ty, wants_all: bool },
    Reduce { reduction: Reduction, is_absolute: bool, keeps_nan: bool },
}

#[derive(Clone, Copy)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

/// One of a block's 16 barriers.
pub(crate) struct Barrier {
    pub id: Slot,
    /// How many threads take part, if not all.
    pub threads: Option<Slot>,
    pub waits: bool,
    /// Whether the threads promise to be at one and the same instruction.
    pub is_aligned: bool,
    pub tally: Option<Tally>,
}

/// What `bar.red` counts.
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    pub operation: Operation,
    pub predicate: Slot,
    pub to: Destination,
}
