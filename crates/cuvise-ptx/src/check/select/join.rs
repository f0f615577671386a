//! One test for several targets.
//!
//! `y[i] = x[i]` compares one index with two limits. It is below both exactly if it is below the
//! lesser, which the host can find.

use rustc_hash::FxHashMap;

use super::test::{Bound, Bounds, Likeness, Limits, Test};
use crate::check::Limit;

/// With this many bounds, no more tests are joined, as each new set of limits takes another.
const PLENTY_OF_BOUNDS: usize = 64;

const MAX_JOINED: usize = 16;

/// Joins what it can of one run's tests. They then refer to `bounds`, and no longer to `limits`.
pub(super) fn join<'f, 'a>(
    tests: Vec<Test<'f, 'a>>,
    limits: &Limits,
    bounds: &mut Vec<Vec<Limit>>,
) -> Vec<Test<'f, 'a>> {
    let mut joined = Vec::<Test<'f, 'a>>::new();
    let mut open = FxHashMap::<Likeness, usize>::default();
    for mut test in tests {
        let likeness =
            test.likeness.take().filter(|_| bounds.len() + open.len() < PLENTY_OF_BOUNDS);
        match likeness.as_ref().and_then(|it| open.get(it)) {
            Some(&first) if joined[first].partners.len() < MAX_JOINED => {
                joined[first].partners.push(test)
            }
            _ => {
                open.extend(likeness.map(|likeness| (likeness, joined.len())));
                joined.push(test);
            }
        }
    }
    let mut position_of = |set: Vec<Limit>| {
        bounds.iter().position(|known| *known == set).unwrap_or_else(|| {
            bounds.push(set);
            bounds.len() - 1
        })
    };
    for test in &mut joined {
        let own = |test: &Test<'_, '_>| match test.bounds {
            Bounds::Below(_, Bound::Limit(position)) => Some(limits.0[position]),
            _ => None,
        };
        let set = test.with_partners().filter_map(own).collect();
        match &mut test.bounds {
            Bounds::Below(_, Bound::Limit(position)) => *position = position_of(set),
            Bounds::Either(choices) => {
                for choice in choices {
                    choice.limit = position_of(vec![limits.0[choice.limit]]);
                }
            }
            _ => {}
        }
    }
    joined
}
