//! The steps that give an upper bound of a polynomial, the *goal*. Whichever the search takes, and in whatever
//! order, the result is a bound.

use super::bound::Estimate;
use super::{Atom, AtomKind, Condition, Context, Logic, Monomial, Poly, Term};

impl Logic {
    /// Adds a multiple of a fact. The fact is at least 0, and so is the factor.
    pub(super) fn with_multiple(
        &mut self,
        goal: &Poly,
        factor: Term,
        fact: &Poly,
        context: Context,
    ) -> Estimate {
        let is_natural = self.is_natural(factor.monomial, context);
        match fact.scaled(factor) {
            Some(multiple) if factor.coefficient > 0 && is_natural != Condition::FALSE => {
                let bound = self.upper(&(goal + &multiple), context);
                self.given(is_natural, bound)
            }
            _ => Estimate::Unknown,
        }
    }

    fn is_natural(&mut self, monomial: Monomial, context: Context) -> Condition {
        let mut all = Condition::TRUE;
        for atom in monomial.atoms() {
            if self.atoms.get(atom).interval.least < 0 {
                let is_natural = self.at_least_zero(&atom.into(), context);
                all = self.all([all, is_natural]);
            }
        }
        all
    }

    pub(super) fn at_least_zero(&mut self, poly: &Poly, context: Context) -> Condition {
        let bound = self.upper(&-poly, context);
        self.at_most_zero(&bound)
    }

    /// Adds a fact to a multiple of the goal, as `x / 3 - x` needs. The goal is whole, so the bound's quotient
    /// may be rounded down.
    pub(super) fn with_both_scaled(
        &mut self,
        goal: &Poly,
        fact: &Poly,
        context: Context,
    ) -> Estimate {
        let [own, scale] = [goal, fact].map(|poly| poly.terms()[0].coefficient.abs());
        let Some(scaled) = goal.scaled(Term::constant(scale)) else { return Estimate::Unknown };
        let bound = self.with_multiple(&scaled, Term::constant(own), fact, context);
        self.map(&bound, &mut |logic, most| Estimate::Is(logic.over(most, scale).into()))
    }

    /// For a fact `divisor * whole + rest >= 0`, adds `whole + floor(u / divisor) >= 0`, where `u` bounds `rest`.
    /// That holds if the divisor is at least 1.
    pub(super) fn with_rounded(
        &mut self,
        goal: &Poly,
        divisor: Term,
        [whole, rest]: [&Poly; 2],
        context: Context,
    ) -> Estimate {
        let divisor = Poly::from(divisor);
        let is_positive = self.holds(&(&divisor - 1));
        let of_rest = self.upper(rest, context);
        let bound = self.map(&of_rest, &mut |logic, most| {
            let rounded = whole + &logic.quotient(most, &divisor);
            logic.with_multiple(goal, factor_of_lead(goal), &rounded, context)
        });
        self.given(is_positive, bound)
    }

    /// Puts the end of its interval in place of the leading atom.
    pub(super) fn with_interval(&mut self, goal: &Poly, atom: Atom, context: Context) -> Estimate {
        /// An end that is further out bounds nothing of use.
        const NEAR: i128 = 1 << 24;
        let interval = self.atoms.get(atom).interval;
        let (end, fact) = match goal.terms()[0].coefficient > 0 {
            true => (interval.most, &Poly::from(interval.most) - &atom.into()),
            false => (interval.least, &Poly::from(atom) - interval.least),
        };
        if end.abs() > NEAR {
            return Estimate::Unknown;
        }
        self.with_multiple(goal, factor_of_lead(goal), &fact, context)
    }

    /// A leading quotient is not negative if its dividend is not.
    pub(super) fn with_natural(&mut self, goal: &Poly, atom: Atom, context: Context) -> Estimate {
        let AtomKind::Quotient(dividend, _) = self.meaning(atom).clone() else {
            return Estimate::Unknown;
        };
        let is_natural = self.at_least_zero(&dividend, context);
        let bound = self.with_multiple(goal, factor_of_lead(goal), &atom.into(), context);
        self.given(is_natural, bound)
    }

    /// A leading [filled](Meaning::Filled) number does not fall as its operand rises.
    pub(super) fn with_filled(&mut self, goal: &Poly, atom: Atom, context: Context) -> Estimate {
        let AtomKind::Filled(operand) = self.meaning(atom).clone() else {
            return Estimate::Unknown;
        };
        let bound = self.upper(&operand, context);
        self.map(&bound, &mut |logic, most| {
            let fact = &logic.filled(most) - &atom.into();
            logic.with_multiple(goal, factor_of_lead(goal), &fact, context)
        })
    }

    /// Takes the greatest over the cases of a choice. The thread has taken one of them.
    pub(super) fn by_cases(&mut self, goal: &Poly, atom: Atom, context: Context) -> Estimate {
        let Some(cases) = self.cases(goal, atom, context) else { return Estimate::Unknown };
        let mut all = Vec::new();
        for (value, case) in cases {
            let bound = self.upper(&value, case.context);
            all.push(Estimate::unless(case.is_skipped, bound));
        }
        Estimate::greatest(all)
    }
}

/// What the leading atom is multiplied by, without its sign.
pub(super) fn factor_of_lead(poly: &Poly) -> Term {
    let lead = poly.terms()[0];
    Term { monomial: lead.monomial.rest(), coefficient: lead.coefficient.abs() }
}
