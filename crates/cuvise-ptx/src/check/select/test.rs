//! A test of some accesses, as selecting hands it to emitting.

use super::need::{Condition, Need};
use crate::check::analysis::{Holder, Term, ValueId};
use crate::check::{Limit, Reading};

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
    pub(super) likeness: Option<Likeness>,
}

/// How a test finds whether its accesses lie inside their target.
pub(in crate::check) enum Bounds<'a> {
    /// They are proved to.
    Proved,
    /// They cannot: the target is too small, or takes no such access.
    Broken,
    /// They do if the quantity is below the bound, as unsigned numbers.
    Below(Quantity<'a>, Bound),
    /// They do if the offset from one of these arguments is below its limit.
    Either(Vec<Choice>),
    /// They have no one target.
    Searched,
}

pub(in crate::check) enum Quantity<'a> {
    /// The lowest address less the target's.
    Offset,
    /// A register that the offset follows from. With none, the offset is constant and this is 0.
    Index(Option<Holder<'a>>, Reading),
    /// The same for the least and the greatest of several signed 32-bit indices, one of each member.
    Extremes { indices: Vec<Holder<'a>>, factor: u64 },
}

#[derive(Clone, Copy)]
pub(in crate::check) enum Bound {
    Fixed(u64),
    /// By its position among the limits.
    Limit(usize),
}

/// The limits that tests have asked for, each once.
#[derive(Default)]
pub(super) struct Limits(pub Vec<Limit>);

impl Limits {
    pub fn bound_for(&mut self, limit: Limit) -> Bound {
        Bound::Limit(self.position_of(limit))
    }

    pub fn position_of(&mut self, limit: Limit) -> usize {
        self.0.iter().position(|it| *it == limit).unwrap_or_else(|| {
            self.0.push(limit);
            self.0.len() - 1
        })
    }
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

/// One of the arguments that an address may come from.
#[derive(Clone, Copy)]
pub(in crate::check) struct Choice {
    pub argument: usize,
    /// By its position among the limits.
    pub limit: usize,
}

/// Tests of one run of blocks that agree in this compare the same number, under the same guard.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    pub quantity: Compared,
    /// The greatest limit, which decides how many bits are compared.
    pub most: u64,
    pub guard: Condition,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Compared {
    Offset { terms: Vec<Term>, constant: i64 },
    Index { value: Option<ValueId>, is_short: bool },
}
