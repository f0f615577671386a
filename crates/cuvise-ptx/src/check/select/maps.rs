//! Which of a kernel's parameters are tensor maps.
//!
//! The GPU keeps a tensor copy inside the tensor that its map describes. So the map must be one that the host has
//! made of a view, and must lie where no kernel can change it: among the parameters.

use rustc_hash::FxHashSet;

use super::operands::coordinates_of;
use crate::check::allow::OWN_MAPS;
use crate::check::analysis::{Facts, Value, ValueId};
use crate::check::source::Why;
use crate::check::{Field, MapUse};
use crate::cut::Usage;
use crate::typed::{Extent, Instruction, Intent, Meaning, Memory};

/// Through how many values the address of a map is followed.
const MAX_VALUES: usize = 64;

const MAP_BYTES: u64 = 128;
const MAP_ALIGNMENT: u64 = 64;

const UNTRACED: Why = Why {
    reason: "its tensor map is not one of a few parameters that are aligned to 64 bytes, and any other may describe any memory",
    ..OWN_MAPS
};

/// All that its copies use, in order. The error has the position of its statement.
pub(super) fn all_of(facts: &Facts<'_, '_>) -> Result<Vec<MapUse>, (usize, Why)> {
    let mut all = Vec::<MapUse>::new();
    for (at, instruction) in facts.instructions() {
        for map in maps_of(facts, instruction, at).ok_or((at, UNTRACED))? {
            match all.iter_mut().find(|it| it.field == map.field) {
                Some(known) if known.rank == map.rank => {
                    known.usage.reads |= map.usage.reads;
                    known.usage.writes |= map.usage.writes;
                    known.reductions.retain(|it| !map.reductions.contains(it));
                    known.reductions.extend(map.reductions);
                }
                Some(_) => return Err((at, "another copy takes its map for another rank".into())),
                None => all.push(map),
            }
        }
    }
    Ok(all)
}

/// The positions among `all` of the maps that the statement `at` can use.
pub(in crate::check) fn positions_of<'a>(
    facts: &Facts<'_, 'a>,
    all: &[MapUse],
    instruction: &Instruction<'a>,
    at: usize,
) -> Vec<usize> {
    let own = maps_of(facts, instruction, at).unwrap_or_default();
    own.iter().filter_map(|own| all.iter().position(|it| it.field == own.field)).collect()
}

/// `None` if it is a tensor copy whose map is not known.
fn maps_of<'a>(
    facts: &Facts<'_, 'a>,
    instruction: &Instruction<'a>,
    at: usize,
) -> Option<Vec<MapUse>> {
    let Memory::Accesses(accesses) = instruction.memory() else { return Some(Vec::new()) };
    let Some(access) = accesses.iter().find(|it| it.extent == Extent::Tensor) else {
        return Some(Vec::new());
    };
    let usage =
        Usage { reads: access.intent != Intent::Write, writes: access.intent != Intent::Read };
    let rank = coordinates_of(instruction).len();
    let base = facts.values.base(access.address, at)?;
    let fields = fields_at(facts, base, access.address.offset as u64)?;
    let reductions = || Vec::from_iter(instruction.mnemonic.get());
    Some(
        fields
            .into_iter()
            .map(|field| MapUse { field, rank, usage, reductions: reductions() })
            .collect(),
    )
}

/// Each place among the parameters whose generic address `base + offset` can be. It can be nothing else.
fn fields_at(facts: &Facts<'_, '_>, base: ValueId, offset: u64) -> Option<Vec<Field>> {
    let Facts { values, numbers, .. } = facts;
    let mut fields = Vec::new();
    let mut seen = FxHashSet::default();
    let mut pending = vec![(base, offset)];
    while let Some((value, offset)) = pending.pop() {
        let sum = numbers.sum(value);
        let [term] = sum.terms[..] else { return None };
        let offset = offset.wrapping_add(sum.constant);
        if term.factor != 1 || values.bits[value] != 64 || seen.len() >= MAX_VALUES {
            return None;
        }
        if !seen.insert((term.value, offset)) {
            continue;
        }
        match values.all[term.value] {
            Value::Either(ref all) => pending.extend(all.iter().map(|&it| (it, offset))),
            Value::Generic(variable) => {
                let Meaning::Parameter(id) = values.variables[variable].meaning else {
                    return None;
                };
                let parameter = facts.function.parameters.get(id.0)?;
                let is_right = offset <= parameter.size()?.checked_sub(MAP_BYTES)?
                    && (offset | parameter.alignment()?).is_multiple_of(MAP_ALIGNMENT);
                let offset = is_right.then_some(offset as usize)?;
                fields.push(Field { argument: id.0, offset });
            }
            _ => return None,
        }
    }
    (!fields.is_empty()).then_some(fields)
}
