//! Fitting PTX to a driver and a GPU. `feature` says what each construct needs, and `rewrite` gives it an
//! older form. `mod.rs` chooses among the builds of an input.
//!
//! It may use `target`, `text`, `syntax`, `typed` and `cut`.

pub(crate) mod blame;
mod feature;
pub(crate) mod fitter;
pub(crate) mod objection;
pub(crate) mod pass;
pub(crate) mod retarget;
pub(crate) mod rewrite;
pub(crate) mod select;

use std::borrow::Cow;

use crate::cut::Index;
use crate::syntax::Header;
use crate::text::{builds, clean};
use crate::{Fitted, Fitter, Refusal};

impl Fitter {
    /// Fits `input`, which may be UTF-8, Latin-1 or UTF-16 with a byte-order mark, with any line ends.
    /// Clean PTX that already fits comes back borrowed. Of [several builds](crate::join_builds), it takes the best
    /// that fits.
    ///
    /// ```
    /// # let fitter = cuvise_ptx::Fitter::new("12.2".parse()?, "sm_86".parse()?);
    /// let saved_on_windows = "\u{feff}.version 8.0\r\n.target sm_80\r\n";
    /// assert_eq!(fitter.fit(saved_on_windows)?.text(), ".version 8.0\n.target sm_80\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A [`Refusal`], with the line, if the input is not PTX, is damaged, or has a construct with no
    /// form that this driver and GPU take. Also if the policy forbids lowering its target, or the
    /// driver does not support the GPU.
    pub fn fit<'a>(&self, input: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<Fitted<'a>, Refusal> {
        let mut fitted = self.fit_anyway(input)?;
        fitted.doubt.take().map_or(Ok(fitted), Err)
    }

    /// Like [`fit`](Self::fit), for a caller that has the driver at hand to judge. Where only
    /// this crate's tables object, the text comes back with the objection as its
    /// [`doubt`](Fitted::doubt).
    ///
    /// # Errors
    ///
    /// A [`Refusal`] if the input is not PTX or is damaged, if the policy forbids lowering its
    /// target, or if no target builds for the GPU.
    pub fn fit_anyway<'a>(
        &self,
        input: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Result<Fitted<'a>, Refusal> {
        let mut cleanings = Vec::new();
        let mut fitted = match clean(input.as_ref(), &mut cleanings)? {
            Cow::Borrowed(text) => self.fit_best_build(text)?,
            Cow::Owned(text) => self.fit_best_build(&text)?.into_owned(),
        };
        fitted.changes.splice(..0, cleanings);
        Ok(fitted)
    }

    /// The best build that fits. If none does, it is the best build, with its doubt or its refusal.
    fn fit_best_build<'a>(&self, text: &'a str) -> Result<Fitted<'a>, Refusal> {
        let mut builds = builds::split(text);
        builds.sort_by_cached_key(|build| {
            Header::parse(build).ok().map(|header| builds::rank(header.target, self.gpu))
        });
        let fits = |fitted: &Fitted<'_>| fitted.doubt.is_none();
        let best = self.fit_clean(builds[0]);
        if best.as_ref().is_ok_and(fits) {
            return best;
        }
        let mut others = builds[1..].iter().filter_map(|build| self.fit_clean(build).ok());
        match others.find(fits) {
            Some(other) => Ok(other),
            None => best?.with_culprits(builds[0]),
        }
    }
}

impl Fitted<'_> {
    /// Has the doubt name the kernels that it concerns. `original` is the text that was fitted.
    fn with_culprits(mut self, original: &str) -> Result<Self, Refusal> {
        if !self.objections.is_empty() {
            let index = Index::of_clean(original.into())?;
            let names: Vec<_> = index.blame(&self).iter().map(|it| it.name.to_owned()).collect();
            let others = index.kernels().len() - names.len();
            self.doubt = self.doubt.map(|doubt| doubt.blaming(names, others));
        }
        Ok(self)
    }
}
