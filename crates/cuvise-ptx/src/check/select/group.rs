//! Accesses that one test covers.
//!
//! Accesses of one run of blocks, under one guard, are all made or none is. If their addresses are a
//! constant apart, they all lie inside a target exactly if the lowest and the highest do.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bounds::{Coverage, MAX_DISTANCE};
use super::need::{Condition, Need, Rest, Target};
use super::test::{Aligned, Quantity};
use crate::check::analysis::{Facts, Root, Term, Value, ValueId};
use crate::check::flatten::Flat;
use crate::typed::Intent;

/// The fewest accesses with different indices that are tested by their extremes.
const MIN_SPREAD: usize = 8;

pub(super) struct Group<'f, 'a> {
    pub members: Vec<Need<'f, 'a>>,
    /// The member with the greatest alignment. If it is aligned, all are.
    strictest: usize,
    /// For members that differ in one index, and not by constants.
    pub spread: Option<Quantity<'a>>,
}

/// What the members of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    root: Root,
    space: Option<u8>,
    is_remote: bool,
    terms: Vec<Term>,
    guard: Condition,
}

/// Accesses whose addresses differ only in `factor` times an index.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Spread {
    members: Vec<Indexed>,
    factor: u64,
}

/// One of those, by the position of its group.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Indexed {
    group: usize,
    index: ValueId,
}

/// What the members of a [`Spread`] have in common.
#[derive(PartialEq, Eq, Hash)]
struct Pattern {
    /// Without the index's term.
    rest: Key,
    constant: i64,
    factor: u64,
    mnemonic: String,
    sources: Arc<[String]>,
}

impl Key {
    fn of<'a>(facts: &Facts<'_, 'a>, need: &Need<'_, 'a>) -> Option<Self> {
        let is_plain = matches!(need.rest, Rest::Nothing)
            && need.known_space().is_some_and(|it| need.may_reach(it));
        Some(Self {
            root: need.target.root().filter(|_| is_plain)?,
            space: need.space.map(|space| space as u8),
            is_remote: need.is_remote,
            terms: need.sum.as_ref()?.terms.clone(),
            guard: need.guard(facts)?,
        })
    }
}

/// The constant in an address, as a signed number.
fn constant(need: &Need<'_, '_>) -> i64 {
    signed(need.sum.as_ref().map_or(0, |sum| sum.constant), need.bits)
}

fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// How far `need` lies after `first`, which has the same terms.
pub(in crate::check) fn distance(first: &Need<'_, '_>, need: &Need<'_, '_>) -> i64 {
    signed(constant(need).wrapping_sub(constant(first)) as u64, need.bits)
}

impl<'f, 'a> Group<'f, 'a> {
    /// Sorts the accesses of one run of blocks into groups.
    pub fn all_of(facts: &Facts<'f, 'a>, needs: Vec<Need<'f, 'a>>) -> Vec<Self> {
        let mut groups = Vec::<Self>::new();
        let mut open = FxHashMap::<Key, usize>::default();
        for need in needs {
            let key = Key::of(facts, &need);
            match key.as_ref().and_then(|key| open.get(key)).filter(|&&it| groups[it].takes(&need))
            {
                Some(&index) => groups[index].add(need),
                None => {
                    open.extend(key.map(|key| (key, groups.len())));
                    groups.push(Self { members: vec![need], strictest: 0, spread: None });
                }
            }
        }
        groups
    }

    fn takes(&self, need: &Need<'_, '_>) -> bool {
        let strictest = &self.members[self.strictest];
        let gap = distance(strictest, need).unsigned_abs();
        gap.is_multiple_of(strictest.alignment.min(need.alignment))
            && distance(&self.members[0], need).unsigned_abs() < MAX_DISTANCE
    }

    fn add(&mut self, need: Need<'f, 'a>) {
        if need.alignment > self.members[self.strictest].alignment {
            self.strictest = self.members.len();
        }
        self.members.push(need);
    }

    /// Joins many like accesses, such as those of one row of a tile each, whose addresses differ only
    /// in one signed 32-bit index. They must come from one place in the source, as a report cannot
    /// tell them apart.
    pub fn spread(facts: &Facts<'f, 'a>, flat: &Flat, groups: Vec<Self>) -> Vec<Self> {
        let sets = Self::spreads(facts, flat, &groups);
        let mut groups: Vec<_> = groups.into_iter().map(Some).collect();
        for Spread { members: set, factor } in sets {
            let is_free = |member: &Indexed| {
                groups[member.group].as_ref().is_some_and(|it| it.spread.is_none())
            };
            let Some(first) = groups[set[0].group].as_ref().filter(|_| set.iter().all(is_free))
            else {
                continue;
            };
            let at = first.members[0].at;
            let holder = |member: &Indexed| facts.values.holder(&facts.flow, member.index, at);
            let Some(indices) = set.iter().map(holder).collect() else { continue };
            let members = set.iter().filter_map(|member| groups[member.group].take());
            let members = members.flat_map(|group| group.members).collect();
            let spread = Some(Quantity::Extremes { indices, factor });
            groups[set[0].group] = Some(Self { members, strictest: 0, spread });
        }
        groups.into_iter().flatten().collect()
    }

    /// The sets of lone accesses that [`spread`](Self::spread) may join. An access may be in several.
    fn spreads(facts: &Facts<'f, 'a>, flat: &Flat, groups: &[Self]) -> Vec<Spread> {
        let mut alike = FxHashMap::<Pattern, Vec<Indexed>>::default();
        for (position, group) in groups.iter().enumerate() {
            let [need] = &group.members[..] else { continue };
            let Some(key) = Key::of(facts, need).filter(|it| matches!(it.root, Root::Parameter(_)))
            else {
                continue;
            };
            for (varying, term) in key.terms.iter().enumerate() {
                let Value::WidenSigned(index) = facts.values.all[term.value] else { continue };
                if facts.values.bits[index] != 32
                    || term.factor >= MAX_DISTANCE
                    || !term.factor.is_multiple_of(need.alignment)
                {
                    continue;
                }
                let mut rest = key.clone();
                rest.terms.remove(varying);
                let pattern = Pattern {
                    rest,
                    constant: constant(need),
                    factor: term.factor,
                    mnemonic: need.instruction.mnemonic.to_string(),
                    sources: flat.place(&need.instruction.span).sources,
                };
                alike.entry(pattern).or_default().push(Indexed { group: position, index });
            }
        }
        let spread = |(pattern, members): (Pattern, _)| Spread { members, factor: pattern.factor };
        let mut spreads: Vec<_> = alike.into_iter().map(spread).collect();
        spreads.retain(|spread| spread.members.len() >= MIN_SPREAD);
        spreads.sort();
        spreads
    }

    /// The bytes that some of the members cover, counted from the first one's address.
    fn cover(&self, is_counted: impl Fn(&Need<'f, 'a>) -> bool) -> Option<Range<i64>> {
        let bytes = |need: &Need<'f, 'a>| {
            let start = distance(&self.members[0], need);
            start..start + need.bytes as i64
        };
        let counted = self.members.iter().filter(|need| is_counted(need)).map(bytes);
        counted.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    pub fn shape(&self, facts: &Facts<'f, 'a>) -> Coverage<'_, 'f, 'a> {
        let first = &self.members[0];
        let strictest = &self.members[self.strictest];
        let Range { start: lowest, end } = self.cover(|_| true).unwrap_or_default();
        let written = self.cover(|need| need.intent != Intent::Read);

        // If the offset is aligned, the host can test the argument once for all threads.
        let proof = strictest.sum.as_ref().map(|sum| facts.numbers.alignment_of(sum));
        let proof = proof.filter(|proof| 1 << proof.zeros >= strictest.alignment);
        let misalignment = match (proof.map(|proof| proof.parameter), first.target) {
            _ if strictest.alignment == 1 => Some(0),
            (Some(None), _) => Some(0),
            (Some(Some(base)), Target::Argument(index)) if base == index => {
                Some(strictest.alignment - 1)
            }
            _ => None,
        };
        let alignment = misalignment
            .is_none()
            .then(|| Aligned { distance: distance(first, strictest), bytes: strictest.alignment });

        Coverage {
            first,
            lowest,
            start: constant(first).wrapping_add(lowest),
            span: (end - lowest) as u64,
            written: written.map(|bytes| bytes.start - lowest..bytes.end - lowest),
            misalignment: misalignment.unwrap_or(0),
            alignment,
        }
    }
}
