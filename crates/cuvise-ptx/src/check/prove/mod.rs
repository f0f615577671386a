//! Which accesses a launch decides.

use rustc_hash::FxHashSet;

use super::analysis::{Dependence, Facts};
use super::select::Need;
use crate::syntax::Space;

/// The statements whose addresses depend on nothing that is loaded.
pub(super) fn proved<'a>(facts: &Facts<'_, 'a>, needs: &[Need<'_, 'a>]) -> FxHashSet<usize> {
    let loads = needs.iter().filter(|it| it.space != Some(Space::Param));
    let loaded = Dependence::on(facts, loads.map(|it| it.instruction));
    needs.iter().filter(|it| !it.inputs().any(|name| loaded.has(name))).map(|it| it.at).collect()
}
