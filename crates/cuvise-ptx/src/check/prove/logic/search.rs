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
use super::{Atom, Condition, Context, Fact, Interval, Logic, Meaning, Monomial, Poly, Term};

/// How many facts are tried for one term.
const MAX_FACTS: usize = 8;

/// A block is seldom narrower than a divisor of this or more, by which it splits its threads.
const FEW: i128 = 8;

/// An end of an atom's interval that is further out than this bounds nothing of use.
const NEAR: i128 = 1 << 24;

impl Logic {
    /// A condition under which `poly` is at least 0 in `context`. It may have lemmas in it.
    pub fn prove(&mut self, poly: &Poly, context: Context) -> Condition {
        let outer = std::mem::replace(&mut self.effort.steps_of_claim, Self::STEPS_OF_CLAIM);
        let had_strayed = std::mem::take(&mut self.effort.has_strayed);
        let bound = self.upper(&-poly, context);
        self.effort.has_strayed = had_strayed;
        self.effort.steps_of_claim = outer;
        self.at_most_zero(&bound)
    }

    fn upper(&mut self, poly: &Poly, context: Context) -> Bound {
        let (varying, uniform) = poly.split();
        let Some(atom) = varying.leading_atom() else { return Bound::Is(uniform.into()) };
        let content = varying.content();
        let key =
            (varying.map(|it| it / content), self.narrowed(context, atom), self.effort.has_strayed);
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
        let facts = self.facts_of(goal, -sign, context);
        let (near, far) = facts.into_iter().partition(|fact| is_near(goal, &fact.poly));
        let mut ways = self.with_each(goal, near, context);
        let may_stray = !self.effort.has_strayed;
        let own = self.own_facts(atom, -sign);
        let is_bounded = own.iter().any(|it| it.proviso == Condition::TRUE);
        let is_quotient = matches!(self.meaning(atom), Meaning::Quotient(..));
        if is_quotient {
            for Fact { poly, proviso } in &own {
                let way = self.with_quotient(goal, atom, poly, context);
                ways.push(self.given(*proviso, way));
            }
        } else {
            // Those that have the goal's very product of atoms leave the others nothing to do.
            let product = goal.terms()[0].monomial.varying();
            let has_product = |it: &Fact| it.poly.terms()[0].monomial.varying() == product;
            let is_served = product.rest() != Monomial::ONE && own.iter().any(has_product);
            let facts = own.iter().filter(|it| !is_served || has_product(it)).cloned().collect();
            ways.extend(self.with_each(goal, facts, context));
        }
        if !is_bounded && !is_quotient {
            ways.push(self.with_interval(goal, atom, context));
        }
        if let (Meaning::Filled(operand), 1) = (self.meaning(atom), sign) {
            let bound = self.upper(&operand.clone(), context);
            ways.push(self.map(&bound, &mut |logic, most| {
                let fact = &logic.filled(most) - &atom.into();
                logic.with_fact(goal, &fact, context)
            }));
        }
        if own.is_empty() && self.has_cases(atom) {
            ways.push(self.by_cases(goal, atom, context));
        }
        if may_stray {
            self.effort.has_strayed = true;
            ways.extend(self.with_each(goal, far, context));
            self.effort.has_strayed = false;
        }
        self.least_of(ways)
    }

    fn with_each(&mut self, goal: &Poly, facts: Vec<Fact>, context: Context) -> Vec<Bound> {
        let mut ways = Vec::new();
        for Fact { poly, proviso } in facts {
            let proviso = if ways.len() < MAX_FACTS { self.settle(proviso) } else { break };
            if proviso != Condition::FALSE {
                let way = self.with_fact(goal, &poly, context);
                ways.push(self.given(proviso, way));
            }
        }
        ways
    }

    fn with_fact(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Bound {
        let exact = exact_factor(goal, fact);
        let mut ways = Vec::new();
        for factor in
            exact.into_iter().chain(second_factor(goal, fact).filter(|&it| Some(it) != exact))
        {
            ways.push(self.with_multiple(goal, factor, fact, context));
        }
        ways.push(self.with_rounded(goal, fact, context));
        self.least_of(ways)
    }

    /// `fact` is one of the two that define the quotient `atom`. It is worth adding only if the goal has the
    /// dividend too, as a remainder `x - d * q` does.
    fn with_quotient(&mut self, goal: &Poly, atom: Atom, fact: &Poly, context: Context) -> Bound {
        let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
        let exact = exact_factor(goal, fact);
        let second = second_factor(goal, fact);
        let is_shared = |other: Atom| {
            goal.has(other)
                || self
                    .meaning(other)
                    .operands()
                    .any(|it| it.atoms().any(|it| !it.is_uniform() && goal.has(it)))
        };
        let mut factors = Vec::new();
        let mut ways = Vec::new();
        if fact.atoms().any(|it| it != atom && !it.is_uniform() && is_shared(it)) {
            factors.extend(exact.into_iter().chain(second));
            if own.coefficient < 0
                && let Some(monomial) = own.monomial.over(its.monomial)
            {
                // There may be another multiple of `q` beside the remainder.
                let enough =
                    own.coefficient.unsigned_abs().div_ceil(its.coefficient.unsigned_abs());
                factors.push(Term { monomial, coefficient: enough as i128 });
            } else if exact.is_none() {
                factors.clear();
                ways.push(self.with_both_scaled(goal, fact, context));
            }
        }
        for (position, &factor) in factors.iter().enumerate() {
            if !factors[..position].contains(&factor) {
                ways.push(self.with_multiple(goal, factor, fact, context));
            }
        }
        ways.push(match exact.is_some() && exact == second && own.coefficient < 0 {
            true => self.with_natural(goal, atom, context),
            false => self.with_rounded(goal, fact, context),
        });
        self.least_of(ways)
    }

    /// A remainder is at most its dividend, which helps only where that may be the smaller.
    fn with_natural(&mut self, goal: &Poly, quotient: Atom, context: Context) -> Bound {
        let Meaning::Quotient(dividend, divisor) = self.meaning(quotient) else {
            return Bound::Unknown;
        };
        let is_of_block = Interval::new(0, 1 << 20).contains(self.interval(dividend));
        if divisor.as_constant().is_none_or(|it| it >= FEW && is_of_block) {
            return Bound::Unknown;
        }
        let shortfall = self.upper(&-dividend, context);
        let is_natural = self.at_most_zero(&shortfall);
        let way = self.with_fact(goal, &quotient.into(), context);
        self.given(is_natural, way)
    }

    fn with_interval(&mut self, goal: &Poly, atom: Atom, context: Context) -> Bound {
        let Interval { least, most } = self.atoms.get(atom).interval;
        let (end, fact) = match goal.terms()[0].coefficient > 0 {
            true => (most, &Poly::from(most) - &atom.into()),
            false => (least, &Poly::from(atom) - least),
        };
        if end.abs() > NEAR { Bound::Unknown } else { self.with_fact(goal, &fact, context) }
    }

    fn with_multiple(&mut self, goal: &Poly, factor: Term, fact: &Poly, context: Context) -> Bound {
        let is_natural = self.is_natural(factor.monomial, context);
        match fact.scaled(factor) {
            Some(multiple) if factor.coefficient > 0 && is_natural != Condition::FALSE => {
                let bound = self.upper(&(goal + &multiple), context);
                self.given(is_natural, bound)
            }
            _ => Bound::Unknown,
        }
    }

    /// For a goal such as `x / 3 - x`, where the fact is that of the quotient.
    fn with_both_scaled(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Bound {
        let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
        let scale = its.coefficient.abs();
        let scaled = goal.scaled(Term::constant(scale)).filter(|_| own.monomial == its.monomial);
        let Some(scaled) = scaled else { return Bound::Unknown };
        let bound =
            self.with_multiple(&scaled, Term::constant(own.coefficient.abs()), fact, context);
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
        let (mut whole, mut rest) = fact.divide(divisor);
        // After a loop that was unrolled twice, half a step is left. It is of a remainder if it has a minus.
        if let Some(odd) = rest.lead().filter(|it| it.coefficient * 2 == divisor.coefficient)
            && let Some(quotient) =
                odd.monomial.over(divisor.monomial).filter(|it| !it.is_uniform())
            && quotient.atoms().all(|it| matches!(self.meaning(it), Meaning::Quotient(..)))
        {
            whole = &whole + &Term { monomial: quotient, coefficient: 1 }.into();
            rest = &rest - &Term { coefficient: divisor.coefficient, ..odd }.into();
        }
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

/// The factor with which `fact` takes out the leading term of `goal`.
fn exact_factor(goal: &Poly, fact: &Poly) -> Option<Term> {
    goal.terms()[0].over(-fact.terms()[0])
}

/// The one with which it takes out its next varying term, where the leading one is that of a remainder.
fn second_factor(goal: &Poly, fact: &Poly) -> Option<Term> {
    let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
    let monomial = own.monomial.over(its.monomial)?;
    let next = fact.terms().get(1).filter(|it| !it.monomial.is_uniform() && own.coefficient < 0)?;
    let mut factors = goal.terms().iter().filter_map(|term| term.over(-*next));
    factors.find(|it| it.monomial == monomial && it.coefficient > 0)
}

/// Whether each varying term of `fact` works against one of `goal`. A way may have only one step with any
/// other fact.
fn is_near(goal: &Poly, fact: &Poly) -> bool {
    let [own, its] = [goal, fact].map(|poly| poly.terms()[0]);
    let cofactor = own.monomial.over(its.monomial);
    fact.terms().iter().filter(|term| !term.monomial.is_uniform()).all(|term| {
        goal.terms().iter().any(|own| {
            let is_alike = match cofactor {
                Some(_) => own.monomial.over(term.monomial) == cofactor,
                None => own.monomial.varying() == term.monomial.varying(),
            };
            is_alike && own.coefficient.signum() != term.coefficient.signum()
        })
    })
}
