//! One test for several targets.
//!
//! `y[i] = x[i]` holds one index to two limits. It is within both exactly if it is within their
//! intersection, which the host can find.

use rustc_hash::FxHashMap;

use super::bounds::{Comparison, Coverage};
use super::group::Group;
use super::test::{Bounds, Ceiling, Likeness, Test, position_of};
use crate::check::Bound;
use crate::check::analysis::Facts;

/// Once a kernel has this many bounds, its tests take general ones and are not joined. That keeps its
/// parameters short, and its launch quick.
pub(super) const PLENTY_OF_BOUNDS: usize = 64;

const MAX_JOINED: usize = 16;

/// The tests of one run's groups. Their bounds are added to `all`.
pub(super) fn join<'f, 'a>(
    facts: &Facts<'f, 'a>,
    groups: Vec<Group<'f, 'a>>,
    all: &mut Vec<Bound>,
) -> Vec<Test<'f, 'a>> {
    let mut tests = Vec::<Test<'f, 'a>>::new();
    // The bounds that later tests may still add limits to, by the position of their test.
    let mut unfinished = FxHashMap::<usize, Bound>::default();
    // What those have been so far. Like ones will share their place.
    let mut distinct = Vec::new();
    let mut open = FxHashMap::<Likeness, usize>::default();
    for mut group in groups {
        let spread = group.spread.take();
        let shape = group.shape(facts);
        let has_room = all.len() + distinct.len() < PLENTY_OF_BOUNDS;
        let mut leader = None;
        let bounds = match shape.comparison(facts, spread, has_room) {
            None => shape.bounds(facts, all, has_room),
            Some(comparison) => {
                let likeness = shape.likeness(facts, &comparison).filter(|_| has_room);
                let Comparison { quantity, bound } = comparison;
                leader = likeness.as_ref().and_then(|it| open.get(it).copied());
                leader = leader.filter(|&it| tests[it].partners.len() < MAX_JOINED);
                let mut position = 0;
                match (leader.and_then(|it| unfinished.get_mut(&it)), likeness) {
                    (Some(joined), _) => {
                        joined.limits.extend(bound.limits);
                        position_of(joined.clone(), &mut distinct);
                    }
                    (None, Some(likeness)) => {
                        open.insert(likeness, tests.len());
                        position_of(bound.clone(), &mut distinct);
                        unfinished.insert(tests.len(), bound);
                    }
                    (None, None) => position = position_of(bound, all),
                }
                Bounds::Below(quantity, Ceiling::Bound(position))
            }
        };
        let Coverage { lowest, span, alignment, .. } = shape;
        let test =
            Test { members: group.members, lowest, span, bounds, alignment, partners: Vec::new() };
        match leader {
            Some(leader) => tests[leader].partners.push(test),
            None if matches!(test.bounds, Bounds::Proved) => {}
            None => tests.push(test),
        }
    }
    for (index, test) in tests.iter_mut().enumerate() {
        if let (Some(bound), Bounds::Below(_, ceiling)) =
            (unfinished.remove(&index), &mut test.bounds)
        {
            *ceiling = Ceiling::Bound(position_of(bound, all));
        }
    }
    tests
}
