//! The builds of one source, and which to take.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use crate::cut::Index;
use crate::target::Specificity;
use crate::text::{builds, clean};
use crate::{Arch, Fitter, Refusal, Signature};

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
            let text = clean(input.as_ref(), &mut Vec::new())?;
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

    /// The position of the build that all of a library's kernels come from. Builds may lay their data out
    /// differently, so no two are mixed.
    ///
    /// It is the best for the GPU, among those with the fewest kernels that fit only in another. If there
    /// are builds for `wanted`, only they count.
    pub fn choose(&self, fitter: &Fitter, wanted: Option<Arch>) -> usize {
        let mut positions = wanted.map(|arch| self.built_for(arch)).unwrap_or_default();
        if positions.is_empty() {
            positions.extend(0..self.0.len());
        }
        positions.sort_by_key(|&position| builds::rank(self.0[position].target(), fitter.gpu));
        let mut tried = Vec::new();
        for &position in &positions {
            let unfit = if positions.len() > 1 { unfit(&self.0[position], fitter) } else { None };
            match unfit {
                None if tried.is_empty() => return position,
                unfit => tried.push((position, unfit.unwrap_or_default())),
            }
        }
        let fits_somewhere = |kernel: &&&str| {
            tried
                .iter()
                .any(|(it, unfit)| self.0[*it].has_kernel(kernel) && !unfit.contains(*kernel))
        };
        let best =
            tried.iter().min_by_key(|(_, unfit)| unfit.iter().filter(fits_somewhere).count());
        best.map_or(0, |(position, _)| *position)
    }

    /// The positions of the builds that `arch` stands for. Those with a suffix count only if it has no other.
    pub fn built_for(&self, arch: Arch) -> Vec<usize> {
        let target = |&position: &usize| self.0[position].target();
        let mut all: Vec<_> = (0..self.0.len()).filter(|it| target(it).arch() == arch).collect();
        let is_plain = |position: &usize| target(position).suffix == Specificity::None;
        if all.iter().any(is_plain) {
            all.retain(is_plain);
        }
        all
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

/// The kernels that do not fit by our tables. `None` if all of the build does.
fn unfit<'b>(build: &'b Index<'_>, fitter: &Fitter) -> Option<FxHashSet<&'b str>> {
    match build.fit(fitter) {
        Ok(fitted) => {
            fitted.doubt().map(|_| build.blame(&fitted).iter().map(|it| it.name).collect())
        }
        Err(_) => Some(build.kernel_names().collect()),
    }
}

fn fits(build: &Index<'_>, kernel: &str, fitter: &Fitter) -> bool {
    let cut = build.cut(&[kernel]);
    fitter.fit_clean(&cut).is_ok_and(|fitted| fitted.doubt().is_none())
}
