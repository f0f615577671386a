//! The check pass: PTX in, PTX out that cannot reach memory it was not given.
//!
//! **The guarantee.** A checked kernel reads only the views of its launch and its own variables, and
//! writes only the mutable ones. An access that would do otherwise is not made, and is reported.
//! `docs/design.md` says what is trusted, and argues for each optimisation.
//!
//! | Step | Job |
//! |---|---|
//! | `allow` | Refuses what is not known to be checkable |
//! | `flatten` | Prints the kernel anew, with its calls inlined and every name replaced |
//! | `analysis` | Learns about the values in that text |
//! | `select` | Decides which test each access needs |
//! | `emit` | Adds the tests, and the code that reports a failure |
//!
//! The compiler sees only instructions that were printed from their decoded form. The host's side
//! of the bargain is in a [`Plan`], and a report arrives in a [`mailbox`].

mod allow;
mod analysis;
mod emit;
mod flatten;
mod kinds;
pub mod mailbox;
mod outputs;
mod plan;
mod select;
mod site;
mod source;

use std::collections::BTreeSet;

pub use self::kinds::Kind;
pub use self::outputs::pure_outputs;
pub use self::plan::{Extent, Limit, Plan, Table};
pub use self::site::{Cause, Member, Place, Reading, Region, Site, Subject};
use self::source::Source;
use crate::Refusal;
use crate::cut::{Builds, Index};
use crate::syntax::{self, Function, Header, Item, Replacement, Span, names_in};

/// What follows the name of a checked kernel that stands beside its original.
pub const TWIN_SUFFIX: &str = "$checked";

/// How the names of the variables that the pass adds begin. The host must not write them.
pub const OWN_VARIABLES: &str = "$ck_";

/// A module of checked kernels.
#[derive(Debug)]
pub struct Checked {
    /// The PTX, not yet fitted.
    pub text: String,
    /// For each kernel that was asked for, how to launch it or why it cannot be checked.
    pub plans: Vec<Result<Plan, Refusal>>,
}

/// Cuts `kernels` out of `build`, which is one of `builds`, and puts checks into them.
///
/// A checked kernel takes the place and the name of its original. But one that
/// [has state](Builds::has_state) must share that with its original, and so is added as a twin.
///
/// # Errors
///
/// If the text is damaged, or `build` lacks one of the kernels.
pub fn check(builds: &Builds, build: &Index<'_>, kernels: &[&str]) -> Result<Checked, Refusal> {
    let text = build.cut(kernels);
    let parsed = syntax::Module::parse(&text)?;
    let source = Source::new(&text, &parsed.items);

    let mut module = Edits::default();
    let mut plans = Vec::new();
    let mut entries = Vec::new();
    for &name in kernels {
        let kernel = source.kernel(name)?;
        let is_twin = builds.has_state(name);
        let entry = if is_twin { format!("{name}{TWIN_SUFFIX}") } else { name.to_owned() };
        let family = builds.family(name);
        let state = family.iter().flat_map(|member| build.state_of(member)).collect();
        if is_twin {
            entries.push(name.to_owned());
        }
        plans.push(check_kernel(&source, kernel, &entry, &state).map(|(code, plan)| {
            module.add(&source, kernel, code, is_twin);
            entries.push(entry);
            plan
        }));
    }
    module.remove_promises(&parsed.items);
    module.allow_atomics(&Header::parse(&text)?);

    // The second cut drops the functions that were inlined, and the kernels that were refused.
    let entries: Vec<_> = entries.iter().map(String::as_str).collect();
    let text = Index::of_clean(module.apply(&text).into())?.cut(&entries);
    Ok(Checked { text, plans })
}

fn check_kernel<'a>(
    source: &Source<'_, 'a>,
    kernel: &Function<'a>,
    entry: &str,
    state: &BTreeSet<&str>,
) -> Result<(String, Plan), Refusal> {
    allow::module(source)?;
    let flat = flatten::flatten(source, kernel)?;
    let function = flat.function()?;
    let body = source.module.body_in(&flat.text, &function)?;
    let facts = analysis::Facts::of(source, &function, &body);
    allow::sizes(&facts).map_err(|reason| source.refuse(kernel.at, kernel.name, reason))?;
    let selection = select::select(&facts, &flat)?;
    let mut plan = selection.plan(kernel, entry, kinds::of(&facts));
    if !plan.fit_parameters(kernel, source.version()) {
        let reason = "its parameters leave no room for the limits of its buffers";
        return Err(source.refuse(kernel.at, kernel.name, reason));
    }
    let code = emit::emit(&facts, &flat, &selection, state, &mut plan);
    if plan.sites.len() > mailbox::MAX_SITES {
        return Err(source.refuse(kernel.at, kernel.name, "it needs over 131,071 tests"));
    }
    Ok((code, plan))
}

/// Changes to a module's text.
#[derive(Default)]
struct Edits {
    /// Each has no more lines than what it replaces.
    replacements: Vec<Replacement>,
    appendix: String,
}

impl Edits {
    fn replace(&mut self, span: Span, with: &str) {
        self.replacements.push(Replacement { span, with: with.to_owned() });
    }

    fn add(&mut self, source: &Source<'_, '_>, kernel: &Function<'_>, code: String, is_twin: bool) {
        // An inlined function may use what is declared between the kernel and itself.
        let is_declared_later = |name| source.declared_at(name).is_some_and(|at| at > kernel.end);
        let stays = !is_twin && !names_in(&code, 0..code.len()).any(is_declared_later);
        if !is_twin {
            for span in source.declarations_of(kernel.name) {
                let is_definition = span.end == kernel.end;
                self.replace(span, if stays && is_definition { &code } else { "" });
            }
        }
        if !stays {
            self.appendix.extend([&code, "\n"]);
        }
    }

    /// Removes the debug information, which describes code that is gone, and the pragmas.
    fn remove_promises(&mut self, items: &[Item<'_>]) {
        for item in items {
            match item {
                Item::Section { name: ".debug_str", .. } => {}
                Item::Section { span, .. } | Item::Other { name: ".pragma", span } => {
                    self.replace(span.clone(), "");
                }
                _ => {}
            }
        }
    }

    /// A report takes an atomic, which is all that sm_10 lacks of sm_11.
    fn allow_atomics(&mut self, header: &Header) {
        if header.target.arch().number() == 10 {
            header.target_spans.iter().for_each(|span| self.replace(span.clone(), "sm_11"));
        }
    }

    fn apply(mut self, text: &str) -> String {
        self.replacements.sort_by_key(|replacement| replacement.span.start);
        let mut out = String::new();
        let mut copied = 0;
        for Replacement { span, with } in self.replacements {
            out.extend([&text[copied..span.start], &with]);
            out.extend(text[span.clone()].matches('\n').skip(with.matches('\n').count()));
            copied = span.end;
        }
        out.extend([&text[copied..], "\n", &self.appendix]);
        out
    }
}
