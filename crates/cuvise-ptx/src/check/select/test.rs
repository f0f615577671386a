//! A test of some accesses, as selecting hands it to emitting.

use std::ops::Range;

use super::need::{Condition, Need};
use crate::check::analysis::{Holder, Term, ValueId};
use crate::check::{Bound, Reading};

/// One test, which stands before the first of the accesses that it covers.
pub(in crate::check) struct Test<'f, 'a> {
    /// In the order that they run.
    pub members: Vec<Need<'f, 'a>>,
    /// What to add to the first one's address for the lowest address of all.
    pub lowest: i64,
    /// The bytes from there to the end of the highest.
    pub span: u64,
    pub bounds: Bounds<'a>,
    /// `None` if the GPU need not test it.
    pub alignment: Option<Aligned>,
    /// Later tests that this one stands for.
    pub partners: Vec<Self>,
}

/// How a test finds whether its accesses lie inside their target.
pub(in crate::check) enum Bounds<'a> {
    /// They are proved to.
    Proved,
    /// They cannot: the target is too small, or takes no such access.
    Broken,
    /// They do if the quantity is below the ceiling, as unsigned numbers.
    Below(Quantity<'a>, Ceiling),
    /// They do if the lowest address is within one of the bounds at these positions.
    Either(Vec<usize>),
    /// They have no one target.
    Searched,
}

pub(in crate::check) enum Quantity<'a> {
    /// The lowest address. For a variable, its offset there.
    Offset,
    /// A register that the offset follows from. With none, the offset is constant and this is 0.
    Index(Option<Holder<'a>>, Reading),
    /// The same for the least and the greatest of several signed 32-bit indices, one of each member.
    Extremes { indices: Vec<Holder<'a>>, factor: u64 },
    /// The greatest of several 32-bit indices as unsigned numbers, in all rounds so far of a
    /// [tight loop](super::TightLoop). The least index that is right is 0.
    Greatest(Vec<Holder<'a>>, Reading),
}

#[derive(Clone, Copy)]
pub(in crate::check) enum Ceiling {
    Fixed(u64),
    /// The bound at this position, whose least quantity is subtracted first.
    Bound(usize),
}

/// The position of `bound` among `all`, to which it is added if it is new.
pub(super) fn position_of(bound: Bound, all: &mut Vec<Bound>) -> usize {
    all.iter().position(|known| *known == bound).unwrap_or_else(|| {
        all.push(bound);
        all.len() - 1
    })
}

impl Test<'_, '_> {
    pub fn with_partners(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.partners)
    }
}

/// The address `distance` bytes after that of a test's first member must be a multiple of `bytes`.
#[derive(Clone, Copy)]
pub(in crate::check) struct Aligned {
    pub distance: i64,
    pub bytes: u64,
}

/// Tests of one run of blocks that agree in this compare the same number, under the same guard.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    pub quantity: Compared,
    /// What the bounds can allow at most, which decides how many bits are compared.
    pub domain: Range<i64>,
    pub is_address: bool,
    pub guard: Condition,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Compared {
    Offset { terms: Vec<Term>, constant: i64 },
    Index { value: Option<ValueId>, is_short: bool },
}
