//! The search for an upper bound of a polynomial, which takes its varying atoms out, the latest first.
//!
//! There are four steps. Whichever are chosen, the result is a bound.
//!
//! | Step | Why it holds |
//! |---|---|
//! | Add a multiple of a fact | The fact is at least 0, and so is the factor |
//! | Do that to a multiple of the polynomial, and divide the bound | The polynomial is whole, so the quotient may be rounded down |
//! | Round a fact `c * v + r >= 0` to `v + floor(u / c) >= 0` first, where `u` bounds `r` | `c` is at least 1, and `v` is whole |
//! | Take the greatest over the cases of a choice | The thread has taken one of them |

use super::bound::Bound;
use super::{Atom, Condition, Context, Fact, Logic, Monomial, Poly, Term};

/// How many facts are tried for one term.
const MAX_FACTS: usize = 6;

/// An end of an atom's interval that is further out than this bounds nothing of use.
const NEAR: i128 = 1 << 24;

impl Logic {
    /// A condition under which `poly` is at least 0 in `context`. It may have lemmas in it.
    pub fn prove(&mut self, poly: &Poly, context: Context) -> Condition {
        let outer = std::mem::replace(&mut self.effort.steps_of_claim, Self::STEPS_OF_CLAIM);
        let bound = self.upper(&-poly, context);
        self.effort.steps_of_claim = outer;
        self.at_most_zero(&bound)
    }

    fn upper(&mut self, poly: &Poly, context: Context) -> Bound {
        let (varying, uniform) = poly.split();
        let Some(atom) = varying.leading_atom() else { return Bound::Is(uniform.into()) };
        let content = varying.content();
        let key = (varying.map(|it| it / content), self.narrowed(context, atom));
        let bound = match self.bounds.get(&key).cloned() {
            Some(known) => known,
            None if !self.take_step() => return Bound::Unknown,
            None => {
                let found = self.deeper(|logic| logic.eliminate(&key.0, atom, key.1));
                let found = found.unwrap_or(Bound::Unknown);
                self.bounds.insert(key, found.clone());
                found
            }
        };
        self.map(&bound, &mut |_, leaf| match leaf.scaled(Term::constant(content)) {
            Some(scaled) => Bound::Is((&scaled + &uniform).into()),
            None => Bound::Unknown,
        })
    }

    /// `atom` leads `goal`.
    fn eliminate(&mut self, goal: &Poly, atom: Atom, context: Context) -> Bound {
        let sign = goal.terms()[0].coefficient.signum();
        let mut facts = self.facts_of(atom, -sign, context);
        facts.retain_mut(|fact| {
            fact.proviso = self.settle(fact.proviso);
            fact.proviso != Condition::FALSE
        });
        if facts.len() > MAX_FACTS {
            // The last is the atom's own.
            facts.drain(MAX_FACTS - 1..facts.len() - 1);
        }
        facts.extend(self.end_of_interval(atom, sign));

        let mut ways = Vec::new();
        for Fact { poly, proviso } in &facts {
            for factor in factors(goal, poly) {
                let way = self.with_multiple(goal, factor, poly, context);
                ways.push(self.given(*proviso, way));
            }
            let way = self.with_both_scaled(goal, poly, context);
            ways.push(self.given(*proviso, way));
            let way = self.with_rounded(goal, poly, context);
            ways.push(self.given(*proviso, way));
        }
        if self.wants_cases(atom, sign) {
            ways.push(self.by_cases(goal, atom, context));
        }
        self.least_of(ways)
    }

    /// Whether its own facts say nothing of the side that `sign` is for.
    fn is_open(&self, atom: Atom, sign: i128) -> bool {
        let facts = &self.atoms.get(atom).facts;
        facts.iter().all(|fact| fact.poly.terms()[0].coefficient.signum() == sign)
    }

    fn wants_cases(&self, atom: Atom, sign: i128) -> bool {
        self.has_cases(atom) && self.is_open(atom, sign)
    }

    /// Its upper end for a positive `sign`, and otherwise its lower one.
    fn end_of_interval(&self, atom: Atom, sign: i128) -> Option<Fact> {
        let known = self.atoms.get(atom);
        let end = if sign > 0 { known.interval.most } else { known.interval.least };
        let is_implied = |fact: &Fact| {
            fact.proviso == Condition::TRUE && fact.poly.terms()[0].coefficient.signum() != sign
        };
        if end.abs() > NEAR || known.facts.iter().any(is_implied) {
            return None;
        }
        let poly = (&Poly::from(atom) - end).map(|it| -sign * it);
        Some(Fact { poly, proviso: Condition::TRUE })
    }

    /// `factor` must have a positive coefficient.
    fn with_multiple(&mut self, goal: &Poly, factor: Term, fact: &Poly, context: Context) -> Bound {
        let is_natural = self.is_natural(factor.monomial, context);
        match fact.scaled(factor) {
            Some(multiple) if is_natural != Condition::FALSE => {
                let bound = self.upper(&(goal + &multiple), context);
                self.given(is_natural, bound)
            }
            _ => Bound::Unknown,
        }
    }

    /// For a goal such as `x / 3 - x`, where the fact is that of the quotient.
    fn with_both_scaled(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Bound {
        let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
        let cancels =
            |it: &Term| goal.coefficient(it.monomial).signum() == -it.coefficient.signum();
        let is_needed = own.monomial == its.monomial
            && own.coefficient > 0
            && own.over(its).is_none()
            && dividend_of(fact).is_some_and(|it| cancels(&it));
        let scale = its.coefficient.abs();
        let scaled = is_needed.then(|| goal.scaled(Term::constant(scale))).flatten();
        let Some(scaled) = scaled else { return Bound::Unknown };
        let bound = self.with_multiple(&scaled, Term::constant(own.coefficient), fact, context);
        self.map(&bound, &mut |logic, most| Bound::Is(logic.over(most, scale).into()))
    }

    fn is_natural(&mut self, monomial: Monomial, context: Context) -> Condition {
        let mut all = Condition::TRUE;
        for atom in monomial.atoms() {
            if self.atoms.get(atom).interval.least < 0 {
                let bound = self.upper(&-&Poly::from(atom), context);
                let is_natural = self.at_most_zero(&bound);
                all = self.all([all, is_natural]);
            }
        }
        all
    }

    fn with_rounded(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Bound {
        let lead = fact.terms()[0];
        let divisor = Term { monomial: lead.monomial.rest(), coefficient: lead.coefficient.abs() };
        if divisor == Term::constant(1) || !divisor.monomial.is_uniform() {
            return Bound::Unknown;
        }
        let (whole, rest) = fact.divide(divisor);
        if rest.leading_atom() == fact.leading_atom() {
            return Bound::Unknown;
        }
        let own = goal.terms()[0];
        let factor = Term { monomial: own.monomial.rest(), coefficient: own.coefficient.abs() };
        let divisor = Poly::from(divisor);
        let is_positive = self.holds(&(&divisor - 1));
        let of_rest = self.upper(&rest, context);
        let bound = self.map(&of_rest, &mut |logic, most| {
            let rounded = &whole + &logic.quotient(most, &divisor);
            logic.with_multiple(goal, factor, &rounded, context)
        });
        self.given(is_positive, bound)
    }

    fn by_cases(&mut self, goal: &Poly, atom: Atom, context: Context) -> Bound {
        let Some(cases) = self.cases(goal, atom, context) else { return Bound::Unknown };
        let mut all = Vec::new();
        for (value, case) in cases {
            let bound = self.upper(&value, case.context);
            all.push(Bound::unless(case.is_skipped, bound));
        }
        Bound::greatest(all)
    }
}

/// If `fact` is that of a quotient, the leading term of what was divided.
fn dividend_of(fact: &Poly) -> Option<Term> {
    fact.terms().get(1).copied().filter(|term| !term.monomial.is_uniform())
}

/// The factors to try `fact` with. Its leading term has the other sign than that of `goal`.
///
/// The usual one takes that term out. But a goal can have a remainder `x - d * q` beside another multiple of
/// `q`. Then one factor takes out `x`, and one leaves too little of `q` to matter.
fn factors(goal: &Poly, fact: &Poly) -> Vec<Term> {
    let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
    let Some(monomial) = own.monomial.over(its.monomial) else { return Vec::new() };
    let [wanted, given] = [own, its].map(|term| term.coefficient.unsigned_abs());
    let enough = Term { monomial, coefficient: wanted.div_ceil(given) as i128 };
    let mut factors = Vec::from_iter(wanted.is_multiple_of(given).then_some(enough));
    let dividend = dividend_of(fact).filter(|_| own.coefficient < 0 && given > 1);
    let Some(dividend) = dividend.filter(|it| it.monomial.atoms().all(|atom| goal.has(atom)))
    else {
        return factors;
    };
    let mut multiples = goal.terms().iter().filter_map(|term| term.over(dividend));
    let opposite = multiples.find(|it| it.monomial == monomial && it.coefficient < 0);
    factors.extend(opposite.map(|it| Term { coefficient: -it.coefficient, ..it }));
    factors.push(enough);
    factors.sort_unstable_by_key(|factor| factor.coefficient);
    factors.dedup();
    factors
}
