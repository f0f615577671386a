//! The state that kernels may share, and which kernels use each piece of it.

use std::collections::BTreeSet;

use super::index::{Index, Kind, PartId, Sharing};
use super::literal;
use crate::syntax::names_in;

/// Stands for the addresses of functions, which mean something only within one module.
const FUNCTION_POINTERS: &str = "function pointers";

impl Index<'_> {
    /// The state that `kernel` uses, and that all its users must see one copy of.
    pub(crate) fn state_of(&self, kernel: &str) -> BTreeSet<&str> {
        let mut state = self.all_data_of(kernel);
        // Most kernels have none, and then the rest of the module is never read.
        state.retain(|name| !self.sharing().literals.contains(*name));
        state
    }

    /// The kernels that must see one copy of `state`.
    pub(super) fn sharers_of(&self, state: &str) -> impl Iterator<Item = &str> {
        let is_literal = self.sharing().literals.contains(state);
        self.users_of(state).filter(move |_| !is_literal)
    }

    /// The variables that a cut of `kernels` has, and that a cut of other kernels has too.
    pub fn duplicated_by(&self, kernels: &[&str]) -> Vec<String> {
        let data: BTreeSet<_> =
            kernels.iter().flat_map(|kernel| self.all_data_of(kernel)).collect();
        let is_duplicated = |name: &&str| {
            self.sharing().literals.contains(*name)
                && self.users_of(name).any(|user| !kernels.contains(&user))
        };
        data.into_iter().filter(is_duplicated).map(str::to_owned).collect()
    }

    fn users_of(&self, state: &str) -> impl Iterator<Item = &str> {
        self.sharing().users.get(state).into_iter().flatten().map(String::as_str)
    }

    fn sharing(&self) -> &Sharing {
        self.sharing.get_or_init(|| {
            let mut sharing = Sharing { literals: literal::find(self), ..Sharing::default() };
            for kernel in self.kernels() {
                for name in self.all_data_of(kernel.name()) {
                    sharing
                        .users
                        .entry(name.to_owned())
                        .or_default()
                        .push(kernel.name().to_owned());
                }
            }
            sharing
        })
    }

    fn all_data_of(&self, kernel: &str) -> BTreeSet<&str> {
        let mut data = BTreeSet::new();
        for id in self.parts_for(&[kernel]) {
            let references = self.references(id);
            if references.calls_indirectly || !references.addresses_taken.is_empty() {
                data.insert(FUNCTION_POINTERS);
            }
            // A function's own variables go by the name of the function.
            if self.parts[id].kind == Kind::State || references.declares_state {
                data.extend(self.names_declared_by(id));
            }
        }
        data
    }

    fn names_declared_by(&self, id: PartId) -> impl Iterator<Item = &str> {
        let names = names_in(&self.text, self.parts[id].span.clone());
        names.filter(move |name| self.declarations(name).any(|declaration| declaration == id))
    }
}
