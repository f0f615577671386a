//! What each atom stands for.

use rustc_hash::FxHashMap;

use super::poly::gcd;
use super::{Atom, Choice, Condition, Fact, Interval, Logic, Monomial, Poly, Term};
use crate::check::prove::Input;

/// Each but the last is a total function of earlier atoms, so it has a value wherever they do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AtomKind {
    Input(Input),
    /// A uniform polynomial of several terms, so that a multiple of it is one term.
    Named(Poly),
    /// Rounded down. The divisor is uniform, and counts as 1 if it is less.
    Quotient(Poly, Poly),
    Least(Poly, Poly),
    Greatest(Poly, Poly),
    /// Two to a uniform power, which is held between 0 and 62.
    Power(Poly),
    /// The least number of the form `2^k - 1` that is no less.
    Filled(Poly),
    /// Only its interval, its facts and its cases are known.
    Free,
}

pub(super) struct Known {
    pub meaning: AtomKind,
    pub interval: Interval,
    /// It leads each of them.
    pub facts: Vec<Fact>,
    /// What it is in each case of a choice.
    pub cases: Option<(Choice, Vec<Poly>)>,
    /// How many atoms lie on the longest way down its definition.
    depth: usize,
}

#[derive(Default)]
pub(super) struct Atoms {
    uniform: Vec<Known>,
    varying: Vec<Known>,
    by_meaning: FxHashMap<AtomKind, Atom>,
    is_overfull: bool,
}

impl AtomKind {
    pub fn operands(&self) -> impl Iterator<Item = &Poly> {
        let operands = match self {
            Self::Input(_) | Self::Free => [None, None],
            Self::Named(only) | Self::Power(only) | Self::Filled(only) => [Some(only), None],
            Self::Quotient(a, b) | Self::Least(a, b) | Self::Greatest(a, b) => [Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }
}

impl Atoms {
    pub fn get(&self, atom: Atom) -> &Known {
        match atom.0.checked_sub(Atom::FIRST_VARYING) {
            Some(position) => &self.varying[usize::from(position)],
            None => &self.uniform[usize::from(atom.0 - 1)],
        }
    }

    fn add(&mut self, known: Known, is_uniform: bool) -> Atom {
        let (all, numbers) = match is_uniform {
            true => (&mut self.uniform, 1..Atom::FIRST_VARYING),
            false => (&mut self.varying, Atom::FIRST_VARYING..u16::MAX),
        };
        if all.len() == numbers.len() {
            self.is_overfull = true;
        } else {
            all.push(known);
        }
        Atom(numbers.start + all.len() as u16 - 1)
    }
}

impl Logic {
    /// Whether it has run out of atoms. Nothing that it says can then be trusted.
    pub fn is_overfull(&self) -> bool {
        self.atoms.is_overfull
    }

    /// All varying atoms so far come before this one.
    pub fn next_varying(&self) -> Atom {
        Atom(Atom::FIRST_VARYING + self.atoms.varying.len() as u16)
    }

    pub fn meaning(&self, atom: Atom) -> &AtomKind {
        &self.atoms.get(atom).meaning
    }

    pub fn depth(&self, poly: &Poly) -> usize {
        poly.atoms().map(|atom| self.atoms.get(atom).depth).max().unwrap_or(0)
    }

    pub fn interval(&self, poly: &Poly) -> Interval {
        self.interval_with(poly, |atom| self.atoms.get(atom).interval)
    }

    pub(super) fn interval_with(&self, poly: &Poly, of: impl Fn(Atom) -> Interval) -> Interval {
        let of_term = |term: &Term| {
            let coefficient = Interval::exactly(term.coefficient);
            term.monomial.atoms().map(&of).fold(coefficient, Interval::times)
        };
        poly.terms().iter().map(of_term).fold(Interval::exactly(0), Interval::plus)
    }

    pub fn input(&mut self, input: Input, interval: Interval) -> Poly {
        self.define(AtomKind::Input(input), interval).0.into()
    }

    /// A varying atom that equals no other.
    pub fn free(&mut self, interval: Interval) -> Atom {
        let known =
            Known { meaning: AtomKind::Free, interval, facts: Vec::new(), cases: None, depth: 1 };
        self.atoms.add(known, false)
    }

    /// Notes a fact that holds wherever its leading atom has a value.
    pub fn characterise(&mut self, atom: Atom, poly: Poly, proviso: Condition) {
        if !atom.is_uniform() && poly.leading_atom() == Some(atom) {
            let fact = self.tightened(Fact { poly, proviso });
            self.varying_mut(atom).facts.push(fact);
        }
    }

    /// An atom that has each of `values` in its case of `choice`.
    pub fn chosen(&mut self, choice: Choice, values: Vec<Poly>) -> Atom {
        let interval = values.iter().map(|it| self.interval(it)).reduce(Interval::hull);
        let atom = self.free(interval.unwrap_or(Interval::exactly(0)));
        self.varying_mut(atom).cases = Some((choice, values));
        atom
    }

    fn varying_mut(&mut self, atom: Atom) -> &mut Known {
        &mut self.atoms.varying[usize::from(atom.0 - Atom::FIRST_VARYING)]
    }

    /// Also says whether it is new.
    fn define(&mut self, meaning: AtomKind, interval: Interval) -> (Atom, bool) {
        if let Some(&atom) = self.atoms.by_meaning.get(&meaning) {
            return (atom, false);
        }
        let is_uniform = meaning.operands().all(Poly::is_uniform);
        let depth = 1 + meaning.operands().map(|it| self.depth(it)).max().unwrap_or(0);
        let known =
            Known { meaning: meaning.clone(), interval, facts: Vec::new(), cases: None, depth };
        let atom = self.atoms.add(known, is_uniform);
        self.atoms.by_meaning.insert(meaning, atom);
        (atom, true)
    }

    /// The same number, as one term if it is uniform.
    pub fn named(&mut self, poly: &Poly) -> Poly {
        if poly.terms().len() < 2 || !poly.is_uniform() {
            return poly.clone();
        }
        let content = poly.content();
        let primitive = poly.map(|coefficient| coefficient / content);
        let interval = self.interval(&primitive);
        let (atom, _) = self.define(AtomKind::Named(primitive), interval);
        Term { monomial: atom.into(), coefficient: content }.into()
    }

    pub fn product(&mut self, a: &Poly, b: &Poly) -> Option<Poly> {
        if a.as_constant().is_some() || b.as_constant().is_some() {
            return a.times(b);
        }
        self.named(a).times(&self.named(b))
    }

    pub fn power(&mut self, exponent: &Poly) -> Poly {
        self.define(AtomKind::Power(exponent.clone()), Interval::new(1, 1 << 62)).0.into()
    }

    pub fn filled(&mut self, poly: &Poly) -> Poly {
        match poly.as_constant() {
            Some(constant) => (i128::MAX >> (constant.max(0).leading_zeros() - 1)).into(),
            None => self.define(AtomKind::Filled(poly.clone()), Interval::NATURAL).0.into(),
        }
    }

    /// Rounded down. `divisor` must be positive.
    pub fn over(&mut self, dividend: &Poly, divisor: i128) -> Poly {
        let (whole, rest) = dividend.divide(Term::constant(divisor));
        let carried = rest.coefficient(Monomial::ONE).div_euclid(divisor);
        let rest = &rest - carried * divisor;
        let whole = &whole + carried;

        // What the constant has beyond a common factor of the others cannot reach the next multiple.
        let (_, terms) = rest.partition(|term| term.monomial == Monomial::ONE);
        let common = gcd(terms.content(), divisor);
        let rest = rest.map(|coefficient| coefficient.div_euclid(common));
        let divisor = divisor / common;

        let interval = self.interval(&rest).over(divisor);
        if interval.least == interval.most {
            return &whole + interval.least;
        }
        &whole + &self.new_quotient(rest, Term::constant(divisor), interval)
    }

    /// Rounded down, if `divisor` is at least 1. It must be uniform.
    pub fn quotient(&mut self, dividend: &Poly, divisor: &Poly) -> Poly {
        if let Some(constant) = divisor.as_constant() {
            return self.over(dividend, constant.max(1));
        }
        let divisor = self.named(divisor).terms()[0];
        let (whole, rest) = dividend.divide(divisor);
        if matches!(rest.as_constant(), Some(0 | -1)) {
            return &whole + &rest;
        }
        let interval = self.interval(&rest).hull(Interval::exactly(0));
        &whole + &self.new_quotient(rest, divisor, interval)
    }

    fn new_quotient(&mut self, dividend: Poly, divisor: Term, interval: Interval) -> Poly {
        let meaning = AtomKind::Quotient(dividend.clone(), divisor.into());
        let (atom, is_new) = self.define(meaning, interval);
        let quotient = Poly::from(atom);
        if is_new
            && !atom.is_uniform()
            && let Some(multiple) = quotient.scaled(divisor)
        {
            let most = &Poly::from(divisor) - 1;
            let is_positive = self.holds(&most);
            let remainder = &dividend - &multiple;
            self.characterise(atom, &most - &remainder, is_positive);
            self.characterise(atom, remainder, is_positive);
        }
        quotient
    }

    pub fn least(&mut self, a: &Poly, b: &Poly) -> Poly {
        self.extreme(a, b, true)
    }

    pub fn greatest(&mut self, a: &Poly, b: &Poly) -> Poly {
        self.extreme(a, b, false)
    }

    fn extreme(&mut self, a: &Poly, b: &Poly, is_least: bool) -> Poly {
        let gap = self.interval(&(b - a));
        if gap.least >= 0 || gap.most <= 0 {
            return if (gap.least >= 0) == is_least { a.clone() } else { b.clone() };
        }
        let [one, other] = [a, b].map(|it| self.interval(it));
        let pick = if is_least { i128::min } else { i128::max };
        let interval = Interval::new(pick(one.least, other.least), pick(one.most, other.most));
        let meaning = if is_least { AtomKind::Least } else { AtomKind::Greatest };
        let (atom, is_new) = self.define(meaning(a.clone(), b.clone()), interval);
        let extreme = Poly::from(atom);
        if is_new && !atom.is_uniform() {
            for operand in [a, b] {
                let gap = if is_least { operand - &extreme } else { &extreme - operand };
                self.characterise(atom, gap, Condition::TRUE);
            }
            let choice = self.blind_choice();
            self.varying_mut(atom).cases = Some((choice, vec![a.clone(), b.clone()]));
        }
        extreme
    }
}
