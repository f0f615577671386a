//! Plain numbers for the atoms, by which tests judge what the logic says.

use rustc_hash::FxHashMap;

use super::{Atom, AtomKind, Condition, Interval, Logic, Node, Poly};

/// The values of the inputs and of the free atoms.
#[derive(Clone, Debug, Default)]
pub struct Model(pub FxHashMap<Atom, i128>);

impl Model {
    /// It also holds each atom to its interval.
    pub fn value(&self, logic: &Logic, poly: &Poly) -> i128 {
        let product = |atoms: &mut dyn Iterator<Item = Atom>| {
            atoms.map(|it| self.atom(logic, it)).product::<i128>()
        };
        poly.terms().iter().map(|it| it.coefficient * product(&mut it.monomial.atoms())).sum()
    }

    fn atom(&self, logic: &Logic, atom: Atom) -> i128 {
        let of = |poly| self.value(logic, poly);
        let value = match logic.meaning(atom) {
            AtomKind::Input(_) | AtomKind::Free => self.0[&atom],
            AtomKind::Named(poly) => of(poly),
            AtomKind::Quotient(a, b) => of(a).div_euclid(of(b).max(1)),
            AtomKind::Least(a, b) => of(a).min(of(b)),
            AtomKind::Greatest(a, b) => of(a).max(of(b)),
            AtomKind::Power(exponent) => 1 << of(exponent).clamp(0, 62),
            AtomKind::Filled(a) => {
                (0..).map(|bits| (1 << bits) - 1).find(|&it| it >= of(a)).unwrap()
            }
        };
        assert!(logic.atoms.get(atom).interval.contains(Interval::exactly(value)));
        value
    }

    /// A claim holds if it does for this very thread.
    pub fn holds(&self, logic: &Logic, condition: Condition) -> bool {
        match logic.node(condition) {
            Node::Holds(poly) => self.value(logic, poly) >= 0,
            Node::All(items) => items.iter().all(|&it| self.holds(logic, it)),
            Node::Any(items) => items.iter().any(|&it| self.holds(logic, it)),
            Node::Lemma(position) => {
                self.value(logic, &logic.lemmas.said[*position].as_ref().unwrap().0) >= 0
            }
        }
    }

    /// Whether each fact of `atom` holds that has its proviso.
    pub fn has_facts_of(&self, logic: &Logic, atom: Atom) -> bool {
        let mut facts = logic.atoms.get(atom).facts.iter();
        facts.all(|fact| !self.holds(logic, fact.proviso) || self.value(logic, &fact.poly) >= 0)
    }
}
