//! The tests that cannot fail in any launch which has enough dynamic shared memory.
//!
//! The loop around a `wgmma` has few instructions, and most of its tests are of that kind. So a kernel that has
//! one leaves them out, and the host sees to it that a launch has that much.

use rustc_hash::{FxHashMap, FxHashSet};

use super::logic::{AtomKind, Condition, Logic, Monomial, Node, Poly, Term};
use super::{Candidate, Input, Tested};
use crate::check::Floor;
use crate::check::analysis::Facts;
use crate::check::select::Need;
use crate::syntax::Space;
use crate::typed::Opcode;

/// No GPU has as much, so a test that needs more stays.
const MAX_BYTES: u32 = 1 << 18;

#[derive(Default)]
pub(in crate::check) struct Floors {
    /// What is enough for all of these.
    pub floor: Floor,
    /// By statement, and by position among its accesses.
    accesses: FxHashSet<(usize, usize)>,
    /// The statements whose [asynchronous operands](crate::check::select::asynchronous_operands) are right.
    operands: FxHashSet<usize>,
}

impl Floors {
    pub fn are_worth_finding(facts: &Facts<'_, '_>) -> bool {
        facts.instructions().any(|(_, it)| it.mnemonic.opcode == Opcode::WgmmaMmaAsync)
    }

    pub fn has_access(&self, need: &Need<'_, '_>) -> bool {
        self.accesses.contains(&(need.at, need.position))
    }

    pub fn has_operands(&self, at: usize) -> bool {
        self.operands.contains(&at)
    }

    /// There is one of `kinds` for each of the first `sites`. The others are for loops that must end.
    pub(super) fn of<'n, 'f: 'n, 'a: 'f>(
        facts: &Facts<'_, '_>,
        logic: &Logic,
        sites: &[Candidate<'_, '_>],
        kinds: impl ExactSizeIterator<Item = Tested<'n, 'f, 'a>>,
    ) -> Self {
        let mut floors = Self::default();
        let all_loops_end = sites[kinds.len()..].iter().all(|it| it.holds == Condition::TRUE);
        if !all_loops_end || !Self::are_worth_finding(facts) {
            return floors;
        }
        let mut known = FxHashMap::default();
        for (site, kind) in sites.iter().zip(kinds) {
            let Some(floor) = enough_for(logic, site.holds, &mut known) else { continue };
            match kind {
                Tested::Access(need) if need.known_space() == Some(Space::Shared) => {
                    floors.accesses.insert((need.at, need.position))
                }
                Tested::AsynchronousOperands => floors.operands.insert(site.at),
                _ => continue,
            };
            floors.floor = higher(floors.floor, floor);
        }
        floors
    }
}

fn higher(mut one: Floor, other: Floor) -> Floor {
    one.bytes = one.bytes.max(other.bytes);
    for (map, before) in other.before_tiles {
        let known = one.before_tiles.entry(map).or_default();
        *known = before.max(*known);
    }
    one
}

/// Some dynamic shared memory with which, or with more, `condition` holds whatever else a launch has.
fn enough_for(
    logic: &Logic,
    condition: Condition,
    known: &mut FxHashMap<Condition, Option<Floor>>,
) -> Option<Floor> {
    if let Some(floor) = known.get(&condition) {
        return floor.clone();
    }
    let floor = match logic.node(condition) {
        Node::All(items) => items.iter().try_fold(Floor::default(), |all, &it| {
            Some(higher(all, enough_for(logic, it, known)?))
        }),
        Node::Any(items) => {
            items.iter().filter_map(|&it| enough_for(logic, it, known)).min_by_key(|it| it.bytes)
        }
        Node::Holds(poly) => enough_for_sign(logic, poly),
        Node::Lemma(_) => None,
    };
    known.insert(condition, floor.clone());
    floor
}

/// The same for a `poly` that must not be negative.
fn enough_for_sign(logic: &Logic, poly: &Poly) -> Option<Floor> {
    let constant = poly.coefficient(Monomial::ONE);
    let mut size = None;
    let mut tile = None;
    for &Term { monomial, coefficient } in (poly - constant).terms() {
        let [atom] = Vec::from_iter(monomial.atoms())[..] else { return None };
        match (logic.meaning(atom), coefficient) {
            (AtomKind::Input(Input::SharedBytes), 1..) => size = Some(coefficient),
            (&AtomKind::Input(Input::TileBytes(map)), -1) if tile.is_none() => tile = Some(map),
            _ => return None,
        }
    }
    let bytes = u32::try_from((-constant.div_euclid(size?)).max(0)).ok();
    let bytes = bytes.filter(|&it| it <= MAX_BYTES)?;
    Some(Floor { bytes, before_tiles: tile.map(|map| (map, bytes)).into_iter().collect() })
}
