//! The ways in which memory is accessed, in the terms of PTX's memory model.

use std::fmt;

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Read,
    Write,
    /// Reads and writes in one step.
    Update,
    /// A compare-and-swap.
    Swap,
}

/// The threads for which an access is atomic, or a fence holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// An ordinary access, which the manual calls weak.
    Thread,
    Block,
    Cluster,
    /// The whole launch. A launch has one GPU, so this is the system's scope too.
    Gpu,
}

/// An intent and a scope. They share a byte because the race check keeps one for each word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct AccessMode(u8);

/// What an atomic access or a fence does for the accesses around it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ordering {
    pub acquires: bool,
    pub releases: bool,
}

/// A warp at an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Actor {
    /// Its number in its team.
    pub warp: usize,
    /// The number of the instruction in its program.
    pub place: u32,
}

impl Intent {
    #[inline(always)]
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

impl AccessMode {
    pub const READ: Self = Self::new(Intent::Read, Scope::Thread);
    pub const WRITE: Self = Self::new(Intent::Write, Scope::Thread);

    /// What the check between streams tells apart: whether an access writes, and whether it is atomic.
    pub const COARSE: [Self; 4] = [
        Self::READ,
        Self::WRITE,
        Self::new(Intent::Read, Scope::Gpu),
        Self::new(Intent::Update, Scope::Gpu),
    ];

    /// Its position in [`COARSE`](Self::COARSE).
    #[inline(always)]
    pub fn coarse(self) -> usize {
        2 * usize::from(self.is_atomic()) + usize::from(self.writes())
    }

    pub const fn new(intent: Intent, scope: Scope) -> Self {
        Self((scope as u8) << 2 | intent as u8)
    }

    #[inline(always)]
    pub fn intent(self) -> Intent {
        [Intent::Read, Intent::Write, Intent::Update, Intent::Swap][usize::from(self.0 & 3)]
    }

    #[inline(always)]
    pub fn scope(self) -> Scope {
        [Scope::Thread, Scope::Block, Scope::Cluster, Scope::Gpu][usize::from(self.0 >> 2 & 3)]
    }

    #[inline(always)]
    pub fn writes(self) -> bool {
        self.intent().writes()
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        self.scope() != Scope::Thread
    }

    /// Whether two accesses to the same bytes need an order, when `distance` is the narrowest scope
    /// that holds both threads.
    pub fn conflicts_with(self, other: Self, distance: Scope) -> bool {
        // A loop around a compare-and-swap starts with an ordinary read, whose value the swap checks.
        let is_guess = |read: Self, swap: Self| !read.writes() && swap.intent() == Intent::Swap;
        (self.writes() || other.writes())
            && self.scope().min(other.scope()) < distance
            && !is_guess(self, other)
            && !is_guess(other, self)
    }
}

impl Ordering {
    pub const BOTH: Self = Self { acquires: true, releases: true };
}

impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Update | Self::Swap => "atomic access",
        })
    }
}

impl fmt::Display for AccessMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope() {
            Scope::Block => f.write_str("block-scoped ")?,
            Scope::Cluster => f.write_str("cluster-scoped ")?,
            Scope::Thread | Scope::Gpu => {}
        }
        if self.is_atomic() && matches!(self.intent(), Intent::Read | Intent::Write) {
            f.write_str("atomic ")?;
        }
        self.intent().fmt(f)
    }
}
