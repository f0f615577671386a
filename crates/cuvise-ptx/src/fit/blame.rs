//! Which kernels of a module are to blame when it does not fit.

use crate::cut::Index;
use crate::{Fitted, Fitter, Refusal};

/// A kernel or a device function that cannot be fitted.
#[derive(Clone, Debug)]
pub struct Unfit<'i> {
    /// What it is called.
    pub name: &'i str,
    /// The first objection to anything that it reaches.
    pub refusal: Refusal,
}

impl Index<'_> {
    /// Fits the whole module, leaving any doubt to the caller and to [`blame`](Self::blame).
    ///
    /// # Errors
    ///
    /// As for [`Fitter::fit_anyway`].
    pub fn fit(&self, fitter: &Fitter) -> Result<Fitted<'_>, Refusal> {
        fitter.fit_clean(self.text())
    }

    /// The kernels that `fitted`, which was made of this whole module, has objections to.
    pub fn blame(&self, fitted: &Fitted<'_>) -> Vec<Unfit<'_>> {
        self.unfit_among(self.kernel_names(), fitted)
    }

    /// The same for the device functions that no kernel reaches.
    pub fn blame_uncalled(&self, fitted: &Fitted<'_>) -> Vec<Unfit<'_>> {
        self.unfit_among(self.uncalled().into_iter(), fitted)
    }

    fn unfit_among<'n>(
        &self,
        names: impl Iterator<Item = &'n str>,
        fitted: &Fitted<'_>,
    ) -> Vec<Unfit<'n>> {
        if fitted.objections.is_empty() {
            return Vec::new();
        }
        let unfit = |name| Some(Unfit { name, refusal: self.objection_to(name, fitted)?.clone() });
        names.filter_map(unfit).collect()
    }

    /// The first objection to anything that `name` reaches.
    fn objection_to<'f>(&self, name: &str, fitted: &'f Fitted<'_>) -> Option<&'f Refusal> {
        let objections = &fitted.objections;
        self.spans_for(name).find_map(|span| {
            let next = objections.get(objections.partition_point(|it| it.at < span.start))?;
            span.contains(&next.at).then_some(&next.refusal)
        })
    }

    /// The module without what `fitted`, which was made of all of it, has objections to, and without
    /// whatever reaches that. Functions and variables that no kernel uses stay.
    pub fn without_unfit(&self, fitted: &Fitted<'_>) -> String {
        let is_fit = |name: &&str| self.objection_to(name, fitted).is_none();
        let names: Vec<_> = self.names().filter(is_fit).collect();
        self.cut(&names)
    }
}
