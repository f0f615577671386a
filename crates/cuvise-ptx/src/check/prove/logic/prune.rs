//! Making a condition shorter, so that the host has less to work out.
//!
//! An unrolled loop gives many inequalities, of which the last implies the others. That is so only if the
//! launch's numbers are not negative, so the host looks at those first.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Atom, AtomKind, Condition, Interval, Logic, Node, Poly, Term};

/// With how many of the items that are kept each new one is compared.
const MAX_RIVALS: usize = 24;

/// The most steps for one comparison.
const MAX_STEPS: usize = 200;

struct Implication<'l> {
    logic: &'l Logic,
    steps: usize,
    /// Pairs of polynomials whose order rests on the signs of their atoms.
    ordered: Vec<[&'l Poly; 2]>,
}

impl Logic {
    /// Whether `low` is at most `high` if no atom is negative.
    pub(super) fn is_usually_at_most(&self, low: &Poly, high: &Poly) -> bool {
        let is_beaten = |sign: i128, one: &Poly, other: &Poly| {
            one.terms().iter().any(|term| {
                term.monomial.lead().is_some_and(|it| self.atoms.get(it).interval.most > 1 << 12)
                    && sign * (term.coefficient - other.coefficient(term.monomial)) > 0
            })
        };
        if is_beaten(1, low, high) || is_beaten(-1, high, low) {
            return false;
        }
        let natural = |atom| self.atoms.get(atom).interval.meet(Interval::NATURAL);
        self.interval_with(&(high - low), natural).least >= 0
    }

    /// Whether `whole` is `part`, or has all its items.
    pub(super) fn is_part_of(&self, part: Condition, whole: Condition) -> bool {
        let whole = self.items(&whole);
        self.items(&part).iter().all(|item| whole.contains(item))
    }

    fn items<'l>(&'l self, condition: &'l Condition) -> &'l [Condition] {
        match self.node(*condition) {
            Node::All(items) => items,
            _ => std::slice::from_ref(condition),
        }
    }

    /// That `is_skipped` holds or else all of `all` do, for a launch in which no atom of `natural` is negative.
    /// They must be settled.
    pub fn all_unless(
        &mut self,
        is_skipped: Condition,
        all: &[Condition],
        natural: &mut BTreeSet<Atom>,
    ) -> Condition {
        let mut known = FxHashMap::from_iter([(is_skipped, Condition::FALSE)]);
        if let Node::Any(items) = self.node(is_skipped) {
            known.extend(items.iter().take(MAX_RIVALS).map(|&it| (it, Condition::FALSE)));
        }
        let mut items = Vec::new();
        self.flatten(all, &mut FxHashSet::default(), &mut items);

        // An inequality that must hold anyway need not be asked for again inside a list.
        let (mut plain, lists): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|&it| matches!(self.node(it), Node::Holds(_)));
        known.extend(plain.iter().map(|&it| (it, Condition::TRUE)));
        plain.extend(lists.into_iter().map(|it| self.shortened(it, natural, &mut known)));
        let all = self.all_pruned(&plain, natural);
        let all = self.shortened(all, natural, &mut FxHashMap::default());
        self.any([is_skipped, all])
    }

    fn all_pruned(&mut self, all: &[Condition], natural: &mut BTreeSet<Atom>) -> Condition {
        let mut items = Vec::new();
        self.flatten(all, &mut FxHashSet::default(), &mut items);
        let mut kept = Vec::<Condition>::new();
        for item in items {
            let mut implies = |one, other| self.implies(one, other, natural);
            let first = kept.len().saturating_sub(MAX_RIVALS);
            if !kept[first..].iter().rev().any(|&rival| implies(rival, item)) {
                kept.extract_if(first.., |&mut rival| implies(item, rival)).for_each(drop);
                kept.push(item);
            }
        }
        self.all(kept)
    }

    /// Leaves out the items that always hold if no atom of `natural` is negative. `known` has what some become.
    fn shortened(
        &mut self,
        condition: Condition,
        natural: &BTreeSet<Atom>,
        known: &mut FxHashMap<Condition, Condition>,
    ) -> Condition {
        if let Some(&known) = known.get(&condition) {
            return known;
        }
        let (items, is_all) = match self.node(condition) {
            Node::Holds(poly) if self.is_truism(poly, natural) => return Condition::TRUE,
            Node::Any(items) if self.has_opposites(items) => return Condition::TRUE,
            Node::Holds(_) | Node::Lemma(_) => return condition,
            Node::All(items) => (items.clone(), true),
            Node::Any(items) => (items.clone(), false),
        };
        if !self.take_visits(items.len()) {
            return condition;
        }
        let items = items.iter().map(|&it| self.shortened(it, natural, known)).collect::<Vec<_>>();
        let shorter = self.list(items, is_all);
        known.insert(condition, shorter);
        shorter
    }

    fn is_truism(&self, poly: &Poly, natural: &BTreeSet<Atom>) -> bool {
        let of = |atom| match natural.contains(&atom) {
            true => self.atoms.get(atom).interval.meet(Interval::NATURAL),
            false => self.atoms.get(atom).interval,
        };
        // A remainder is not negative.
        let remainder = poly.leading_atom().and_then(|atom| match self.meaning(atom) {
            AtomKind::Quotient(dividend, divisor) => {
                let divisor = Term::constant(divisor.as_constant()?);
                Some(dividend - &Poly::from(atom).scaled(divisor)?)
            }
            _ => None,
        });
        remainder.as_ref() == Some(poly) || self.interval_with(poly, of).least >= 0
    }

    /// Whether two of them cannot both fail: whole numbers that are both negative have a sum below -1.
    fn has_opposites(&self, items: &[Condition]) -> bool {
        let polys = items.iter().take(MAX_RIVALS).filter_map(|&it| match self.node(it) {
            Node::Holds(poly) => Some(poly),
            _ => None,
        });
        polys.clone().any(|one| polys.clone().any(|other| (one + other).as_constant() >= Some(-1)))
    }

    fn flatten(
        &self,
        all: &[Condition],
        seen: &mut FxHashSet<Condition>,
        items: &mut Vec<Condition>,
    ) {
        for &item in all {
            match self.node(item) {
                _ if !seen.insert(item) => {}
                Node::All(inner) => self.flatten(inner, seen, items),
                _ => items.push(item),
            }
        }
    }

    /// If it does, `natural` gains the atoms that must not be negative for that.
    fn implies(&self, one: Condition, other: Condition, natural: &mut BTreeSet<Atom>) -> bool {
        let mut comparison = Implication { logic: self, steps: MAX_STEPS, ordered: Vec::new() };
        if !comparison.implies(one, other) {
            return false;
        }
        for [low, high] in comparison.ordered {
            let gap = high - low;
            natural.extend(gap.atoms().filter(|&it| self.atoms.get(it).interval.least < 0));
        }
        true
    }
}

impl Implication<'_> {
    fn implies(&mut self, one: Condition, other: Condition) -> bool {
        if one == other {
            return true;
        }
        if self.steps == 0 {
            return false;
        }
        self.steps -= 1;
        let before = self.ordered.len();
        let does = match (self.logic.node(one), self.logic.node(other)) {
            (Node::Holds(low), Node::Holds(high)) => {
                self.ordered.push([low, high]);
                self.logic.is_usually_at_most(low, high)
            }
            (_, Node::All(all)) => all.iter().all(|&it| self.implies(one, it)),
            (Node::Any(all), _) => all.iter().all(|&it| self.implies(it, other)),
            (_, Node::Any(all)) => all.iter().any(|&it| self.implies(one, it)),
            (Node::All(all), _) => all.iter().any(|&it| self.implies(it, other)),
            _ => false,
        };
        if !does {
            self.ordered.truncate(before);
        }
        does
    }
}
