//! The builds of one source, and which to take a kernel from.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::Index;
use crate::{Arch, Fitter, Refusal, Signature, builds, text};

/// The PTX of one source, built for one or more architectures.
#[derive(Debug)]
pub struct Builds(Vec<Index<'static>>);

impl Builds {
    /// Cleans and indexes `inputs`. Each is one build, or [several](crate::join_builds).
    ///
    /// # Errors
    ///
    /// If an input is not PTX, or is damaged.
    pub fn new(inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self, Refusal> {
        let mut all = Vec::new();
        for input in inputs {
            let text = text::clean(input.as_ref(), &mut Vec::new())?;
            for build in builds::split(&text) {
                all.push(Index::of_clean(build.to_owned().into())?);
            }
        }
        Ok(Self(all))
    }

    /// The builds, in the order given.
    pub fn all(&self) -> &[Index<'static>] {
        &self.0
    }

    /// Each build by itself.
    pub fn into_each(self) -> Vec<Self> {
        self.0.into_iter().map(|build| Self(vec![build])).collect()
    }

    /// The builds, best for `gpu` first.
    pub fn ranked(&self, gpu: Arch) -> Vec<&Index<'static>> {
        let mut ranked: Vec<_> = self.0.iter().collect();
        ranked.sort_by_key(|build| builds::rank(build.target(), gpu));
        ranked
    }

    /// Each kernel that any build has, as the best such build for `gpu` declares it.
    pub fn kernels(&self, gpu: Arch) -> Vec<&Signature> {
        let mut seen = FxHashSet::default();
        let all = self.ranked(gpu).into_iter().flat_map(Index::kernels);
        all.filter(|kernel| seen.insert(kernel.name())).collect()
    }

    /// `kernel`, and all that share state with it in any build, directly or through others. They
    /// are sorted by name, so each of them gives the same list.
    pub fn family<'b>(&'b self, kernel: &'b str) -> Vec<&'b str> {
        let mut family = BTreeSet::new();
        let mut shared = BTreeSet::new();
        let mut pending = vec![kernel];
        while let Some(member) = pending.pop() {
            if !family.insert(member) {
                continue;
            }
            let having = self.0.iter().filter(|build| build.has_kernel(member));
            for state in having.flat_map(|build| build.state_of(member)) {
                if shared.insert(state) {
                    pending.extend(self.0.iter().flat_map(|build| build.sharers_of(state)));
                }
            }
        }
        family.into_iter().collect()
    }

    /// Whether `kernel` uses, in any build, state of which there must be one copy.
    pub fn has_state(&self, kernel: &str) -> bool {
        let mut having = self.0.iter().filter(|build| build.has_kernel(kernel));
        having.any(|build| !build.state_of(kernel).is_empty())
    }

    /// The builds that have any of `kernels`, in the order to try them: those in which the most fit
    /// by our tables first, and among equals the best for the GPU.
    pub fn candidates(&self, kernels: &[&str], fitter: &Fitter) -> Vec<&Index<'static>> {
        let mut candidates = self.ranked(fitter.gpu);
        candidates.retain(|build| kernels.iter().any(|kernel| build.has_kernel(kernel)));
        if candidates.len() > 1 {
            candidates.sort_by_cached_key(|build| {
                let fits = |kernel: &&&str| build.has_kernel(kernel) && fits(build, kernel, fitter);
                Reverse(kernels.iter().filter(fits).count())
            });
        }
        candidates
    }
}

fn fits(build: &Index<'_>, kernel: &str, fitter: &Fitter) -> bool {
    let cut = build.cut(&[kernel]);
    fitter.fit_clean(&cut).is_ok_and(|fitted| fitted.doubt().is_none())
}
