//! What a kernel's accesses add up to, for each pointer and variable.

use super::{Need, Target};
use crate::check::analysis::Facts;
use crate::check::state::State;
use crate::check::{Footprint, MapUse};
use crate::cut::Usage;
use crate::syntax::Space;
use crate::typed::{Intent, Meaning};

pub(super) fn of(
    facts: &Facts<'_, '_>,
    needs: &[Need<'_, '_>],
    maps: &[MapUse],
    state: &State<'_>,
) -> Footprint {
    let mut footprint = Footprint::default();
    if !maps.is_empty() {
        let others = facts.function.parameters.len() + facts.pointer_fields().count();
        footprint.pointers.resize(others, Usage::default());
        footprint.pointers.extend(maps.iter().map(|map| map.usage));
    }
    let mut searched_constants = Usage::default();
    for need in needs {
        match need.target {
            Target::Argument(_) | Target::OneOf(_) => {
                for number in need.target.arguments().map(|it| facts.pointer_number(it)) {
                    let pointers = &mut footprint.pointers;
                    pointers.resize(pointers.len().max(number + 1), Usage::default());
                    add(&mut pointers[number], need);
                }
            }
            Target::Variable(_, storage) if state.named.contains_key(storage.name) => {
                if need.may_reach(storage.space) {
                    add(footprint.variables.entry(storage.name.to_owned()).or_default(), need);
                }
            }
            Target::Variable(..) => {}
            Target::Unknown => {
                if need.may_be_global() {
                    add(&mut footprint.searched, need);
                }
                if need.may_reach(Space::Const) {
                    add(&mut searched_constants, need);
                }
            }
        }
    }
    if footprint.searched == Usage::default() && searched_constants == Usage::default() {
        return footprint;
    }
    for name in state.all() {
        let searched = match facts.source.module.meaning(name) {
            Meaning::ModuleVariable(_, Space::Global) => footprint.searched,
            Meaning::ModuleVariable(_, Space::Const) => searched_constants,
            _ => continue,
        };
        let usage = footprint.variables.entry(name.to_owned()).or_default();
        usage.reads |= searched.reads;
        usage.writes |= searched.writes && state.may_write(name);
    }
    footprint.variables.retain(|_, usage| *usage != Usage::default());
    footprint
}

fn add(usage: &mut Usage, need: &Need<'_, '_>) {
    usage.reads |= need.intent != Intent::Write;
    usage.writes |= need.intent != Intent::Read;
}
