//! Loading what a library has cut out, with checks or without.
//!
//! A kernel with no state has one module for each variant. Kernels with state must see one copy of it,
//! whichever is asked for first, so their one module has them all.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::Source;
use super::family::Cut;
use crate::code::checked::Compiled;
use crate::code::linker::Recipe;
use crate::code::module::Symbols;
use crate::ptx::internal::check::{Checked, Demands, Plan, Variant};
use crate::{CheckedKernel, Error, KernelAttribute, Module, Result};

/// The most threads that a block has.
const MAX_THREADS: u32 = 1024;

/// On every GPU, that many threads can have this many registers each.
const FEW_REGISTERS: i32 = 32;

#[derive(Clone)]
pub(crate) struct Built {
    pub module: Module,
    /// For each kernel, how to run it with checks. Empty if they were not asked for.
    plans: Arc<HashMap<String, Result<Arc<Plan>>>>,
}

impl Built {
    pub fn unchecked(recipe: &Recipe, cut: &Cut<'_>) -> Result<Self> {
        if cut.has_state() {
            return Self::checked(recipe, cut);
        }
        Ok(Self { module: load(recipe, cut, None)?, plans: Arc::default() })
    }

    pub fn checked(recipe: &Recipe, cut: &Cut<'_>) -> Result<Self> {
        let attempt = Self::fitting_blocks(
            recipe,
            cut,
            Demands { is_for_launches: true, ..Demands::default() },
        );
        match attempt {
            // If the checked kernels are refused, the unchecked ones must still load.
            Err(error) if cut.has_state() && error.is_lasting() => {
                let module = load(recipe, cut, None)?;
                Ok(Self::with_plans(module, cut, std::iter::repeat(Err(error))))
            }
            attempt => attempt,
        }
    }

    fn fitting_blocks<'c>(recipe: &Recipe, cut: &Cut<'c>, demands: Demands<'c>) -> Result<Self> {
        let demands = Demands { stack_size: Some(recipe.context.0.stack_size()), ..demands };
        let loaded = Self::with_checks(recipe, cut, &demands)?;
        let threads = loaded.blocks_lost(recipe, cut)?;
        if threads.is_empty() {
            return Ok(loaded);
        }
        Self::with_checks(recipe, cut, &Demands { threads, ..demands })
    }

    fn with_checks(recipe: &Recipe, cut: &Cut<'_>, demands: &Demands<'_>) -> Result<Self> {
        let checked = cut.checked(demands)?;
        let module = load(recipe, cut, Some(&checked))?;
        let plans = checked.plans.into_iter().map(|plan| plan.map(Arc::new).map_err(Error::from));
        Ok(Self::with_plans(module, cut, plans))
    }

    /// The kernels whose checks take registers that a large block needs, each with the size of block that
    /// its original allows. Only the driver's compiler can tell, and it is asked about an original only
    /// if registers limit the checked kernel.
    fn blocks_lost<'c>(&self, recipe: &Recipe, cut: &Cut<'c>) -> Result<HashMap<&'c str, u32>> {
        let mut lost = HashMap::new();
        for &name in cut.kernels {
            let Ok(plan) = &self.plans[name] else { continue };
            let mut threads = MAX_THREADS;
            for plan in with_twin(plan).filter(|it| it.variant != Variant::Original) {
                let checked = self.module.kernel(&plan.entry)?;
                if checked.attribute(KernelAttribute::REGISTERS)? > FEW_REGISTERS {
                    threads = threads.min(checked.0.function.max_threads);
                }
            }
            let required = plan
                .signature
                .required_block()
                .map(|it| it.into_iter().fold(1, u32::saturating_mul));
            let wanted =
                required.or(plan.signature.max_threads()).unwrap_or(MAX_THREADS).min(MAX_THREADS);
            if threads >= wanted {
                continue;
            }
            let originals = if cut.build().has_state(name) {
                self.module.clone()
            } else {
                load(recipe, cut, None)?
            };
            let allowed = originals.function(name)?.max_threads;
            lost.extend((allowed > threads).then_some((name, allowed)));
        }
        Ok(lost)
    }

    fn with_plans(
        module: Module,
        cut: &Cut<'_>,
        plans: impl Iterator<Item = Result<Arc<Plan>>>,
    ) -> Self {
        let names = cut.kernels.iter().map(|&name| name.to_owned());
        Self { module, plans: Arc::new(names.zip(plans).collect()) }
    }

    /// The kernel `symbol` of `home`, which [`checked`](Self::checked) has loaded as this, to be called `name`.
    pub fn checked_kernel(
        &self,
        recipe: &Recipe,
        home: &Source,
        symbol: &str,
        name: &str,
    ) -> Result<CheckedKernel> {
        let plan = self.plans[symbol].clone()?;
        let conditions = plan.conditions.clone().expect("a first plan has its conditions");
        let later = Later {
            module: self.module.clone(),
            recipe: recipe.clone(),
            home: home.clone(),
            name: name.to_owned(),
            plan,
        };
        let first = later.compile(conditions.usual_variant())?;
        Ok(CheckedKernel::new(first, conditions, Arc::new(move |variant| later.compile(variant))))
    }
}

/// All that it takes to get any variant of one kernel.
struct Later {
    recipe: Recipe,
    home: Source,
    name: String,
    /// What was loaded first.
    module: Module,
    plan: Arc<Plan>,
}

impl Later {
    fn compile(&self, variant: Variant) -> Result<Compiled> {
        let Self { recipe, name, module, plan, .. } = self;
        let symbol = plan.signature.name();
        let kernels = [symbol];
        let cut = Cut::new(&self.home, &kernels);
        let is_deep_enough = plan.stack_size.is_none_or(|it| it >= recipe.context.0.stack_size());
        if let Some(plan) = with_twin(plan).find(|it| it.variant == variant && is_deep_enough) {
            return Compiled::new(module, name, Arc::clone(plan), &plan.entry);
        }
        let compiled = match variant {
            Variant::Original if cut.has_state() => {
                Compiled::new(module, name, plan.of_original().into(), &plan.entry)
            }
            _ if cut.has_state() => Compiled::new(module, name, Arc::clone(plan), &plan.entry),
            Variant::Original => load(recipe, &cut, None)
                .and_then(|it| Compiled::new(&it, name, plan.of_original().into(), symbol)),
            _ => Built::fitting_blocks(recipe, &cut, Demands { variant, ..Demands::default() })
                .and_then(|it| Compiled::new(&it.module, name, it.plans[symbol].clone()?, symbol)),
        };
        compiled.map_err(|error| error.during(format!("cannot compile `{name}` for this launch")))
    }
}

fn with_twin(plan: &Arc<Plan>) -> impl Iterator<Item = &Arc<Plan>> {
    std::iter::once(plan).chain(&plan.lean_twin)
}

/// Loads the `checked` text of `cut`, or else its own.
fn load(recipe: &Recipe, cut: &Cut<'_>, checked: Option<&Checked>) -> Result<Module> {
    let text = checked.map_or_else(|| Cow::Owned(cut.text()), |it| Cow::Borrowed(&it.text[..]));
    let unchecked = cut.kernels.iter().map(|&kernel| {
        let variables = cut.build().variables_of(kernel).into_iter();
        (kernel.to_owned(), variables.map(|(name, usage)| (name.to_owned(), usage)).collect())
    });
    let plans = checked.iter().flat_map(|checked| checked.plans.iter().flatten());
    let plans = plans.flat_map(|plan| std::iter::once(plan).chain(plan.lean_twin.as_deref()));
    let twins = plans.map(|plan| (plan.entry.clone(), plan.footprint.variables.clone()));
    let mut loaded = recipe.load(cut.source, &text, &unchecked.chain(twins).collect())?;
    loaded.symbols = Symbols {
        duplicated: cut.build().duplicated_by(cut.kernels),
        kernel_hint: Some("Or ask the library for it: this module was made for another".into()),
        variable_hint: Some(
            "A library's module has only the variables that its kernels use, so take that of a kernel \
             that uses this one"
                .into(),
        ),
        ..loaded.symbols
    };
    Ok(Module::new(&recipe.context, loaded))
}
