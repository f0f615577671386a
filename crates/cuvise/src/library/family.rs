//! Loading kernels that share state: as one module, from one build, with as many of them as load.
//!
//! The result depends on the family alone, never on which member was asked for.

use std::collections::HashMap;

use crate::ptx::Fitter;
use crate::ptx::internal::check::{Checked, Demands, check_with};
use crate::ptx::internal::cut::{Builds, Index};
use crate::{Error, ErrorKind, Result};

/// Kernels that must be in one module. Most families have one member.
pub(super) struct Family<'a> {
    pub source: &'a str,
    pub builds: &'a Builds,
    pub members: Vec<&'a str>,
}

/// Some kernels of one build, to be loaded as a module.
#[derive(Debug)]
pub struct Cut<'a> {
    /// What errors and reports call the input.
    pub source: &'a str,
    pub(super) builds: &'a Builds,
    pub(super) build: &'a Index<'static>,
    pub(super) kernels: &'a [&'a str],
}

/// What came of loading a family.
pub(super) struct Outcome<M> {
    /// Each member's module, which is the same for all that have one, or why it has none.
    members: HashMap<String, Result<M>>,
}

impl Cut<'_> {
    /// The PTX, not yet fitted.
    pub fn text(&self) -> String {
        self.build.cut(self.kernels)
    }

    /// The same with checks in it.
    ///
    /// # Errors
    ///
    /// If the text is damaged, or its one kernel has no state and cannot be checked.
    pub fn checked(&self, demands: &Demands<'_>) -> Result<Checked> {
        let checked = check_with(self.builds, self.build, self.kernels, demands)?;
        match &checked.plans[..] {
            [Err(refusal)] if !self.has_state() => Err(refusal.clone().into()),
            _ => Ok(checked),
        }
    }

    /// Whether the kernels have variables or function pointers, which must exist once.
    pub(super) fn has_state(&self) -> bool {
        self.kernels.iter().any(|kernel| self.builds.has_state(kernel))
    }
}

impl<M: Clone> Outcome<M> {
    pub fn module_of(&self, kernel: &str) -> Result<M> {
        self.members[kernel].clone()
    }

    fn loaded(&self) -> usize {
        self.members.values().filter(|module| module.is_ok()).count()
    }
}

impl Family<'_> {
    /// An error is one that may pass, such as a lack of memory. Lasting ones are in the outcome.
    pub fn load<M: Clone>(
        &self,
        fitter: &Fitter,
        load: &impl Fn(&Cut<'_>) -> Result<M>,
    ) -> Result<Outcome<M>> {
        let mut best: Option<Outcome<M>> = None;
        for build in self.builds.candidates(&self.members, fitter) {
            let present = self.members.iter().filter(|member| build.has_kernel(member)).count();
            if best.as_ref().is_some_and(|best| best.loaded() >= present) {
                continue;
            }
            let outcome = self.load_from(build, load)?;
            if best.as_ref().is_none_or(|best| outcome.loaded() > best.loaded()) {
                best = Some(outcome);
            }
        }
        Ok(best.expect("each member is a kernel of some build"))
    }

    fn load_from<M: Clone>(
        &self,
        build: &Index<'static>,
        load: &impl Fn(&Cut<'_>) -> Result<M>,
    ) -> Result<Outcome<M>> {
        let attempt = |kernels: &[&str]| match load(&Cut {
            source: self.source,
            builds: self.builds,
            build,
            kernels,
        }) {
            Err(error) if !is_lasting(&error) => Err(error),
            verdict => Ok(verdict),
        };
        let mut members = HashMap::new();
        let mut wanted = Vec::new();
        for &member in &self.members {
            match build.has_kernel(member) {
                true => wanted.push(member),
                false => {
                    _ = members.insert(member.to_owned(), Err(self.left_behind(member, build)))
                }
            }
        }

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

    fn left_behind(&self, member: &str, build: &Index<'_>) -> Error {
        let target = build.target();
        let other = self.members.iter().find(|other| build.has_kernel(other)).unwrap_or(&member);
        Error::new(
            ErrorKind::IncompatibleCode,
            format!(
                "it shares state with `{other}`, which comes from the build for {target}, and that \
                 build has no `{member}`"
            ),
            "define all the kernels that share a variable in one build that fits this driver and GPU",
        )
    }
}

/// Whether the same code would meet the same error again.
pub(super) fn is_lasting(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidCode | ErrorKind::IncompatibleCode | ErrorKind::Unsupported
    )
}
