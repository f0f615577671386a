//! Loading what a library has cut out, with checks or without.
//!
//! A kernel with no state has one module for each. Kernels with state must see one copy of it,
//! whichever is asked for first, so their one module has both.

use std::collections::HashMap;
use std::sync::Arc;

use super::family::{Cut, is_lasting};
use crate::load::Recipe;
use crate::module::CutSymbols;
use crate::ptx::internal::check::Plan;
use crate::{Error, Module, Result};

#[derive(Clone)]
pub(crate) struct Loaded {
    pub module: Module,
    /// For each kernel, how to run it with checks. Empty if they were not asked for.
    plans: Arc<HashMap<String, Result<Arc<Plan>>>>,
}

impl Loaded {
    pub fn unchecked(recipe: &Recipe, cut: &Cut<'_>) -> Result<Self> {
        if cut.has_state() {
            return Self::checked(recipe, cut);
        }
        Ok(Self { module: load(recipe, cut, None)?, plans: Arc::default() })
    }

    pub fn checked(recipe: &Recipe, cut: &Cut<'_>) -> Result<Self> {
        let attempt = cut.checked().and_then(|checked| {
            let module = load(recipe, cut, Some(&checked.text))?;
            let plans =
                checked.plans.into_iter().map(|plan| plan.map(Arc::new).map_err(Error::from));
            Ok(Self::with_plans(module, cut, plans))
        });
        match attempt {
            // If the checked kernels are refused, the unchecked ones must still load.
            Err(error) if cut.has_state() && is_lasting(&error) => {
                let module = load(recipe, cut, None)?;
                Ok(Self::with_plans(module, cut, std::iter::repeat(Err(error))))
            }
            attempt => attempt,
        }
    }

    fn with_plans(
        module: Module,
        cut: &Cut<'_>,
        plans: impl Iterator<Item = Result<Arc<Plan>>>,
    ) -> Self {
        let names = cut.kernels.iter().map(|&name| name.to_owned());
        Self { module, plans: Arc::new(names.zip(plans).collect()) }
    }

    /// The plan of a kernel of a module that [`checked`](Self::checked) has loaded.
    pub fn plan(&self, kernel: &str) -> Result<Arc<Plan>> {
        self.plans[kernel].clone()
    }
}

/// Loads the `checked` text of `cut`, or else its own.
fn load(recipe: &Recipe, cut: &Cut<'_>, checked: Option<&str>) -> Result<Module> {
    let text = cut.text();
    let duplicated = cut.build.duplicated_by(cut.kernels);
    let symbols = CutSymbols { duplicated, ptx: text.as_bytes().into() };
    recipe.load(cut.source, checked.unwrap_or(&text), symbols)
}
