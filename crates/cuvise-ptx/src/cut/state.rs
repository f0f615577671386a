//! The state that kernels may share, and which kernels use each piece of it.

use std::collections::BTreeSet;

use super::index::{Index, PartId, PartKind, Sharing};
use super::literal;
use crate::syntax::names_in;

/// Stands for the addresses of functions, which mean something only within one module.
const FUNCTION_POINTERS: &str = "function pointers";

/// What a kernel may do with some memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Usage {
    pub reads: bool,
    pub writes: bool,
}

impl Index<'_> {
    /// `kernel`, and all that share state with it, directly or through others. They are sorted by name,
    /// so each of them gives the same list.
    pub fn family<'i>(&'i self, kernel: &'i str) -> Vec<&'i str> {
        let mut family = BTreeSet::new();
        let mut shared = BTreeSet::new();
        let mut pending = vec![kernel];
        while let Some(member) = pending.pop() {
            if family.insert(member) {
                let new = self.state_of(member).into_iter().filter(|state| shared.insert(*state));
                pending.extend(new.flat_map(|state| self.users_of(state)));
            }
        }
        family.into_iter().collect()
    }

    /// Whether `kernel` uses state of which there must be one copy.
    pub fn has_state(&self, kernel: &str) -> bool {
        !self.state_of(kernel).is_empty()
    }

    /// The variables that `function` names, itself or through others, but for literals. It is taken to
    /// read each, and to write those whose address can reach a store.
    pub fn variables_of(&self, function: &str) -> Vec<(&str, Usage)> {
        let mut variables = self.state_of(function);
        variables.remove(FUNCTION_POINTERS);
        let mut written = BTreeSet::new();
        for id in self.parts_for(&[function]).into_iter().filter(|_| !variables.is_empty()) {
            written
                .extend(self.sharing().changes.get(&id).into_iter().flatten().map(String::as_str));
            let references = self.references(id);
            if references.declares_global {
                written.extend(references.own_names.iter().map(|name| &**name));
            }
        }
        let with_usage = |name| (name, Usage { reads: true, writes: written.contains(name) });
        variables.into_iter().map(with_usage).collect()
    }

    /// Whether the address of this variable can get into memory, or to another function.
    pub(crate) fn has_escaped(&self, variable: &str) -> bool {
        self.sharing().escaped.contains(variable)
    }

    /// The functions that `function` reaches, and that another module must define.
    pub fn imports_of(&self, function: &str) -> Vec<&str> {
        let is_defined = |id: PartId| !matches!(self.parts[id].kind, PartKind::Function(None));
        let declared = self.parts_for(&[function]).into_iter().filter(|&id| !is_defined(id));
        let names = declared.flat_map(|id| self.names_declared_by(id));
        names.filter(|name| !self.declarations(name).any(is_defined)).collect()
    }

    /// The state that `kernel` uses, and that all its users must see one copy of.
    pub(crate) fn state_of(&self, kernel: &str) -> BTreeSet<&str> {
        let mut state = self.all_data_of(kernel);
        // Most kernels have none, and then the rest of the module is never read.
        state.retain(|name| !self.sharing().literals.contains(*name));
        state
    }

    /// The variables that a cut of `kernels` has, and that a cut of other kernels has too.
    pub fn duplicated_by(&self, kernels: &[&str]) -> Vec<String> {
        let data: BTreeSet<_> =
            kernels.iter().flat_map(|kernel| self.all_data_of(kernel)).collect();
        let kernels: BTreeSet<_> = kernels.iter().collect();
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
            let mut sharing = literal::find(self);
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
            data.extend(references.own_names.iter().map(|name| &**name));
        }
        data
    }

    pub(super) fn names_declared_by(&self, id: PartId) -> impl Iterator<Item = &str> {
        let names = names_in(&self.text, self.parts[id].span.clone());
        names.filter(move |name| self.declarations(name).any(|declaration| declaration == id))
    }
}
