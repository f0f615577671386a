//! Conditions on a launch.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{AtomKind, Logic, Monomial, Poly, Term};

/// A condition that nests deeper is taken to be false.
const MAX_DEPTH: u8 = 64;

/// A longer list stays one item of a list around it, so that a chain of them takes linear time.
const MAX_SPLICED: usize = 24;

/// The host works in 64 bits, which must leave room for a sum.
const MAX_CONSTANT: i128 = 1 << 61;
const LARGE_FACTOR: i128 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition(pub(super) u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// This uniform polynomial is at least 0.
    Holds(Poly),
    All(Rc<[Condition]>),
    Any(Rc<[Condition]>),
    /// It stands for a condition that has not been worked out yet.
    Lemma(usize),
}

struct Entry {
    node: Node,
    depth: u8,
    has_lemma: bool,
}

pub(super) struct ConditionTable {
    all: Vec<Entry>,
    by_node: FxHashMap<Node, Condition>,
}

impl Condition {
    pub const TRUE: Self = Self(0);
    pub const FALSE: Self = Self(1);
}

impl From<bool> for Condition {
    fn from(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }
}

impl Default for ConditionTable {
    fn default() -> Self {
        let mut conditions = Self { all: Vec::new(), by_node: FxHashMap::default() };
        conditions.add(Node::All([].into()));
        conditions.add(Node::Any([].into()));
        conditions
    }
}

impl ConditionTable {
    pub fn has_lemma(&self, condition: Condition) -> bool {
        self.all[condition.0 as usize].has_lemma
    }

    pub fn add(&mut self, node: Node) -> Condition {
        if let Some(&known) = self.by_node.get(&node) {
            return known;
        }
        let mut depth = 0;
        let mut has_lemma = matches!(node, Node::Lemma(_));
        if let Node::All(items) | Node::Any(items) = &node {
            for item in items.iter().map(|item| &self.all[item.0 as usize]) {
                depth = depth.max(item.depth + 1);
                has_lemma |= item.has_lemma;
            }
        }
        if depth > MAX_DEPTH {
            return Condition::FALSE;
        }
        let condition = Condition(self.all.len() as u32);
        self.by_node.insert(node.clone(), condition);
        self.all.push(Entry { node, depth, has_lemma });
        condition
    }
}

impl Logic {
    pub fn node(&self, condition: Condition) -> &Node {
        &self.conditions.all[condition.0 as usize].node
    }

    /// That a uniform polynomial is at least 0.
    pub fn holds(&mut self, poly: &Poly) -> Condition {
        let interval = self.interval(poly);
        if interval.least >= 0 || interval.most < 0 {
            return (interval.least >= 0).into();
        }
        let (constant, terms) = poly.partition(|term| term.monomial == Monomial::ONE);
        let factor = Some(terms.content()).filter(|&it| it >= LARGE_FACTOR).unwrap_or(1);
        let constant = constant.coefficient(Monomial::ONE).div_euclid(factor).min(MAX_CONSTANT);
        let (terms, _) = terms.divide(Term::constant(factor));
        self.conditions.add(Node::Holds(&terms + constant))
    }

    pub fn all(&mut self, items: impl IntoIterator<Item = Condition>) -> Condition {
        self.list(items, true)
    }

    pub fn any(&mut self, items: impl IntoIterator<Item = Condition>) -> Condition {
        self.list(items, false)
    }

    /// The order of the items is kept, as the host tries them in it.
    pub(super) fn list(
        &mut self,
        items: impl IntoIterator<Item = Condition>,
        is_all: bool,
    ) -> Condition {
        let neutral = Condition::from(is_all);
        let decisive = Condition::from(!is_all);
        let mut kept = Vec::new();
        for item in items.into_iter().filter(|&item| item != neutral) {
            let inner = match (self.node(item), is_all) {
                _ if item == decisive => return decisive,
                (Node::All(inner), true) | (Node::Any(inner), false)
                    if inner.len() <= MAX_SPLICED =>
                {
                    inner
                }
                _ => std::slice::from_ref(&item),
            };
            for &item in inner {
                let recent = &kept[kept.len().saturating_sub(4 * MAX_SPLICED)..];
                if !recent.contains(&item) {
                    kept.push(item);
                }
            }
        }
        match kept[..] {
            [] => neutral,
            [only] => only,
            _ if is_all => self.conditions.add(Node::All(kept.into())),
            _ => self.conditions.add(Node::Any(kept.into())),
        }
    }

    /// That a uniform polynomial is a multiple of a positive number.
    pub fn is_multiple(&mut self, poly: &Poly, divisor: i128) -> Condition {
        let rest = poly.map(|coefficient| coefficient.rem_euclid(divisor));
        match self.over(&rest, divisor).scaled(Term::constant(divisor)) {
            Some(below) => self.holds(&(&below - &rest)),
            None => Condition::FALSE,
        }
    }

    /// A number and a divisor, if `poly` is at least 0 exactly when the remainder is 0.
    pub fn as_multiple(&self, poly: &Poly) -> Option<(&Poly, &Poly)> {
        let atom = poly.leading_atom()?;
        let AtomKind::Quotient(dividend, divisor) = self.meaning(atom) else { return None };
        let lack = &divisor.times(&atom.into())? - dividend;
        let content = poly.content();
        (poly.map(|it| it / content) == lack).then_some((dividend, divisor))
    }
}
