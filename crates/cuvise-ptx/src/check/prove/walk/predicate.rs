//! What a predicate's value tells a thread, and when it cannot have a value.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Path, Value, Walk};
use crate::check::prove::logic::{Condition, Context, Fact};
use crate::check::prove::rules::{Number, Relation};
use crate::typed::Name;

/// How many parts of a predicate are looked at for one branch.
const MAX_PARTS: usize = 64;

/// A position among the predicates, and whether this stands for the opposite.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PredicateId(usize, bool);

#[derive(Clone)]
pub(super) enum Predicate {
    True,
    Unknown,
    Related(Relation, [Rc<Number>; 2]),
    Both(PredicateId, PredicateId),
    /// The one of the way that the thread came. What all the ways know is in the context.
    Joined(Rc<[(Path, PredicateId)]>, Context),
}

pub(super) struct Predicates {
    all: Vec<Predicate>,
    branches: FxHashMap<(PredicateId, Context), Branch>,
    /// How many parts may still be looked at.
    parts: usize,
}

/// What comes of finding that a predicate holds.
#[derive(Clone, Copy)]
struct Branch {
    context: Context,
    /// As in a [`Path`], for this step alone.
    is_skipped: Condition,
    is_never_taken: Condition,
}

impl PredicateId {
    pub const TRUE: Self = Self(0, false);
    pub const UNKNOWN: Self = Self(1, false);

    pub fn negated(self) -> Self {
        Self(self.0, !self.1)
    }
}

impl Default for Predicates {
    fn default() -> Self {
        let all = vec![Predicate::True, Predicate::Unknown];
        Self { all, branches: FxHashMap::default(), parts: 0 }
    }
}

impl Predicates {
    pub fn add(&mut self, predicate: Predicate) -> PredicateId {
        self.all.push(predicate);
        PredicateId(self.all.len() - 1, false)
    }
}

impl Branch {
    fn plain(context: Context, is_impossible: bool) -> Self {
        Self { context, is_skipped: is_impossible.into(), is_never_taken: is_impossible.into() }
    }
}

impl Value {
    pub(super) fn predicate(&self) -> PredicateId {
        match self {
            Self::Predicate(predicate) => *predicate,
            _ => PredicateId::UNKNOWN,
        }
    }
}

impl<'a> Walk<'_, '_, 'a> {
    pub(super) fn predicate_in(&self, name: Name<'a>, at: usize) -> PredicateId {
        let id = self.definitions.read(&self.facts.flow, name, at);
        id.map_or(PredicateId::UNKNOWN, |id| self.values[id].predicate())
    }

    /// `path`, for the threads in which `predicate` has this value.
    pub(super) fn branch(&mut self, predicate: PredicateId, truth: bool, path: Path) -> Path {
        self.predicates.parts = MAX_PARTS;
        let branch =
            self.suppose(if truth { predicate } else { predicate.negated() }, path.context);
        Path {
            context: branch.context,
            is_skipped: self.logic.any([path.is_skipped, branch.is_skipped]),
            is_never_taken: self.logic.any([path.is_never_taken, branch.is_never_taken]),
            equation: self.equation(predicate, truth).or(path.equation),
        }
    }

    fn equation(&mut self, predicate: PredicateId, truth: bool) -> Option<Rc<Number>> {
        match self.predicates.all[predicate.0].clone() {
            Predicate::Related(Relation::Equal, [a, b]) if truth != predicate.1 => {
                Some(self.rules(Context::ROOT).subtract(&a, &b).into())
            }
            _ => None,
        }
    }

    fn suppose(&mut self, predicate: PredicateId, context: Context) -> Branch {
        if let Some(&known) = self.predicates.branches.get(&(predicate, context)) {
            return known;
        }
        let Some(parts) = self.predicates.parts.checked_sub(1) else {
            return Branch::plain(context, false);
        };
        self.predicates.parts = parts;
        let branch = match (self.predicates.all[predicate.0].clone(), predicate.1) {
            (Predicate::True, is_negated) => Branch::plain(context, is_negated),
            (Predicate::Unknown, _) => Branch::plain(context, false),
            (Predicate::Related(relation, [a, b]), false) => self.relate(relation, &a, &b, context),
            (Predicate::Related(relation, [a, b]), true) => {
                self.relate(relation.opposite(), &b, &a, context)
            }
            (Predicate::Both(one, other), false) => {
                let first = self.suppose(one, context);
                let second = self.suppose(other, first.context);
                self.after(first, second)
            }
            (Predicate::Both(one, other), true) => {
                let ways = [one, other].map(|it| self.suppose(it.negated(), context));
                self.one_of(&ways, context, context)
            }
            (Predicate::Joined(ways, common), is_negated) => {
                let take = |(path, own): &(Path, PredicateId)| {
                    let Path { context, is_skipped, is_never_taken, .. } = *path;
                    let last = self.suppose(PredicateId(own.0, own.1 != is_negated), context);
                    self.after(Branch { context, is_skipped, is_never_taken }, last)
                };
                let ways: Vec<_> = ways.iter().map(take).collect();
                self.one_of(&ways, common, context)
            }
        };
        self.predicates.branches.insert((predicate, context), branch);
        branch
    }

    fn relate(&mut self, relation: Relation, a: &Number, b: &Number, context: Context) -> Branch {
        let mut facts = self.rules(context).facts(relation, a, b);
        for fact in &mut facts {
            fact.proviso = self.logic.for_use(fact.proviso, context);
        }
        let mut branch = Branch::plain(context, false);
        for Fact { poly, proviso } in &facts {
            let is_false = self.logic.claim(&-poly - 1, context);
            let is_false = self.logic.all([is_false, *proviso]);
            branch.is_never_taken = self.logic.any([branch.is_never_taken, is_false]);
            if poly.is_uniform() {
                branch.is_skipped = self.logic.any([branch.is_skipped, is_false]);
            }
        }
        Branch { context: self.logic.extend(context, facts), ..branch }
    }

    fn after(&mut self, first: Branch, second: Branch) -> Branch {
        Branch {
            context: second.context,
            is_skipped: self.logic.any([first.is_skipped, second.is_skipped]),
            is_never_taken: self.logic.any([first.is_never_taken, second.is_never_taken]),
        }
    }

    /// A thread in `context` has gone one of these ways, which all start from `common`. What one of them
    /// shows holds in each launch that skips the others.
    fn one_of(&mut self, ways: &[Branch], common: Context, mut context: Context) -> Branch {
        let is_skipped = self.logic.all(ways.iter().map(|it| it.is_skipped));
        let is_never_taken = self.logic.all(ways.iter().map(|it| it.is_never_taken));
        for (position, way) in ways.iter().enumerate().take(MAX_PARTS) {
            let others = ways[..position].iter().chain(&ways[position + 1..]);
            let is_alone = self.logic.all(others.map(|it| it.is_skipped));
            if is_alone == Condition::FALSE {
                continue;
            }
            for facts in self.logic.facts_since(way.context, common).iter().rev() {
                let provided = |fact: &Fact| Fact {
                    poly: fact.poly.clone(),
                    proviso: self.logic.all([is_alone, fact.proviso]),
                };
                let facts = facts.iter().map(provided).collect();
                context = self.logic.extend(context, facts);
            }
        }
        let shared = self.shared_facts(ways, common);
        Branch { context: self.logic.extend(context, shared), is_skipped, is_never_taken }
    }

    /// What each of the ways shows, as they do where a compiler has copied a comparison into all of them.
    fn shared_facts(&mut self, ways: &[Branch], common: Context) -> Vec<Fact> {
        let taken = ways.iter().filter(|way| way.is_skipped != Condition::TRUE);
        let facts_of = |way: &Branch| self.logic.facts_since(way.context, common).concat();
        let all = Vec::from_iter(taken.take(MAX_PARTS + 1).map(facts_of));
        if !(2..=MAX_PARTS).contains(&all.len()) {
            return Vec::new();
        }
        let in_each = |Fact { poly, .. }: &Fact| {
            let proviso =
                |facts: &Vec<Fact>| Some(facts.iter().find(|it| it.poly == *poly)?.proviso);
            let provisos = all.iter().map(proviso).collect::<Option<Vec<_>>>()?;
            Some(Fact { poly: poly.clone(), proviso: self.logic.all(provisos) })
        };
        all[0].iter().filter_map(in_each).collect()
    }
}
