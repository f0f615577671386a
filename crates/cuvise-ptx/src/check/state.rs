//! The variables of its module that a kernel can reach.

use std::collections::BTreeMap;

use crate::cut::Usage;

pub(super) struct State<'s> {
    /// Those that it names, itself or through its functions. It writes one only if the address can reach a
    /// store.
    pub named: BTreeMap<&'s str, Usage>,
    /// Those of its family whose address it may find in memory. They are sorted.
    pub escaped: &'s [&'s str],
    /// The literals whose address it may find there. Nothing writes them, so they are not among [`all`](Self::all).
    pub constants: &'s [&'s str],
}

impl<'s> State<'s> {
    /// A name can come twice.
    pub fn all(&self) -> impl Iterator<Item = &'s str> {
        self.named.keys().chain(self.escaped).copied()
    }

    /// Whether a right kernel can write it through an address that is not traced.
    pub fn may_write(&self, name: &str) -> bool {
        self.named.get(name).is_some_and(|it| it.writes)
            || self.escaped.binary_search(&name).is_ok()
    }
}
