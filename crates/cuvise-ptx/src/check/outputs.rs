//! Finding a kernel's pure outputs: the arguments that it never reads, and writes at places that do
//! not depend on what is in memory.
//!
//! Two launches with the same arguments set the same bytes of such an output. So a graph need not
//! clear it between replays. No check relies on this.

use std::collections::BTreeSet;

use super::analysis::{Dependence, Facts};
use super::select::{Need, Target};
use super::source::Source;
use super::{allow, flatten};
use crate::cut::{Builds, Index};
use crate::syntax::{self, Space};
use crate::typed::Intent;

/// The indices of the parameters of `kernel` that are pure outputs in every build in `ptx`. `None` if
/// it lacks the kernel, or if not all of its accesses can be traced.
pub fn pure_outputs(ptx: &[u8], kernel: &str) -> Option<BTreeSet<usize>> {
    let builds = Builds::new([ptx]).ok()?;
    let having = builds.all().iter().filter(|build| build.has_kernel(kernel));
    having.map(|build| outputs_in(build, kernel)).reduce(|one, other| Some(&one? & &other?))?
}

fn outputs_in(build: &Index<'_>, kernel: &str) -> Option<BTreeSet<usize>> {
    let text = build.cut(&[kernel]);
    let parsed = syntax::Module::parse(&text).ok()?;
    let source = Source::new(&text, &parsed.items);
    allow::module(&source).ok()?;
    let flat = flatten::flatten(&source, source.kernel(kernel).ok()?).ok()?;
    let function = flat.function().ok()?;
    let body = source.module.body_in(&flat.text, &function).ok()?;
    outputs_of(&Facts::of(&source, &function, &body))
}

fn outputs_of(facts: &Facts<'_, '_>) -> Option<BTreeSet<usize>> {
    let mut needs = Vec::new();
    for (at, instruction) in facts.instructions() {
        needs.extend(Need::all_of(facts, instruction, at).ok()?);
    }
    // What can differ between two launches with the same arguments.
    let loads = needs.iter().filter(|need| need.known_space() != Some(Space::Param));
    let varying = Dependence::on(facts, loads.map(|need| need.instruction));
    let varies = |need: &Need<'_, '_>| {
        facts.flow.block_of(need.at).is_some_and(|block| varying.decides_entry(block))
            || need.inputs().any(|name| varying.has(name))
    };

    let mut pure = BTreeSet::new();
    let mut impure = BTreeSet::new();
    for need in &needs {
        let is_pure = need.intent == Intent::Write && !varies(need);
        let verdict = if is_pure { &mut pure } else { &mut impure };
        match need.target {
            // A pointer in a struct may point into any argument.
            _ if need.target.arguments().any(|it| it >= facts.function.parameters.len()) => {
                return None;
            }
            Target::Argument(index) => verdict.extend([index]),
            Target::OneOf(parameters) => verdict.extend(parameters.iter()),
            Target::Unknown if need.may_be_global() => return None,
            Target::Unknown | Target::Variable(..) => {}
        }
    }
    Some(&pure - &impure)
}
