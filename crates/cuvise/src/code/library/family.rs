//! Loading kernels that share state: as one module, with as many of them as load.
//!
//! The result depends on the family alone, never on which member was asked for.

use std::collections::HashMap;

use super::catalog::Source;
use crate::Result;
use crate::ptx::internal::check::{Checked, Demands, check_with};
use crate::ptx::internal::cut::Index;

/// Kernels that must be in one module. Most families have one member.
pub(super) struct Family<'a> {
    pub source: &'a Source,
    pub members: Vec<&'a str>,
}

/// Some kernels of one build, to be loaded as a module.
#[derive(Debug)]
pub struct Cut<'a> {
    /// What errors and reports call the input.
    pub source: &'a str,
    pub(super) home: &'a Source,
    pub(super) kernels: &'a [&'a str],
}

/// What came of loading a family.
pub(super) struct Outcome<M> {
    /// Each member's module, which is the same for all that have one, or why it has none.
    members: HashMap<String, Result<M>>,
}

impl<'a> Cut<'a> {
    pub(super) fn new(home: &'a Source, kernels: &'a [&'a str]) -> Self {
        let source = home.group.as_ref().map_or(&home.name, |group| &group.name);
        Self { source, home, kernels }
    }

    pub(super) fn build(&self) -> &'a Index<'static> {
        self.home.build()
    }

    /// The PTX, not yet fitted.
    pub fn text(&self) -> String {
        self.build().cut(self.kernels)
    }

    /// The same with checks in it.
    ///
    /// # Errors
    ///
    /// If the text is damaged, or its one kernel has no state and cannot be checked.
    pub fn checked(&self, demands: &Demands<'_>) -> Result<Checked> {
        let checked = check_with(self.build(), self.kernels, demands)?;
        match &checked.plans[..] {
            [Err(refusal)] if !self.has_state() => Err(refusal.clone().into()),
            _ => Ok(checked),
        }
    }

    /// Whether the kernels have variables or function pointers, which must exist once.
    pub(super) fn has_state(&self) -> bool {
        self.kernels.iter().any(|kernel| self.build().has_state(kernel))
    }
}

impl<M: Clone> Outcome<M> {
    pub fn module_of(&self, kernel: &str) -> Result<M> {
        self.members[kernel].clone()
    }
}

impl Family<'_> {
    /// An error is one that may pass, such as a lack of memory. Lasting ones are in the outcome.
    pub fn load<M: Clone>(&self, load: &impl Fn(&Cut<'_>) -> Result<M>) -> Result<Outcome<M>> {
        let attempt = |kernels: &[&str]| {
            if let Some(conflict) = self.source.build().conflict(kernels) {
                return Ok(Err(conflict.clone().into()));
            }
            match load(&Cut::new(self.source, kernels)) {
                Err(error) if !error.is_lasting() => Err(error),
                verdict => Ok(verdict),
            }
        };
        let mut members = HashMap::new();
        let mut wanted = self.members.clone();
        let mut module = attempt(&wanted)?;
        // Only the compiler knows all that it refuses, so each member is tried alone.
        if module.is_err() && wanted.len() > 1 {
            for member in std::mem::take(&mut wanted) {
                match attempt(&[member])? {
                    Ok(_) => wanted.push(member),
                    Err(error) => _ = members.insert(member.to_owned(), Err(error)),
                }
            }
            if !wanted.is_empty() {
                module = attempt(&wanted)?;
            }
        }
        members.extend(wanted.into_iter().map(|member| (member.to_owned(), module.clone())));
        Ok(Outcome { members })
    }
}
