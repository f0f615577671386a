//! Choosing the [steps](super::step) towards an upper bound. They take the varying atoms out of a goal, the latest
//! first. A bad choice can only lose a proof.

use super::bound::Estimate;
use super::step::factor_of_lead;
use super::{Atom, AtomKind, Condition, Context, Fact, Interval, Logic, Monomial, Poly, Term};

/// How many facts are tried for one term.
const MAX_FACTS: usize = 8;

/// A block is seldom narrower than a divisor of this or more, by which it splits its threads.
const FEW: i128 = 8;

impl Logic {
    /// A condition under which `poly` is at least 0 in `context`. It may have lemmas in it.
    pub fn prove(&mut self, poly: &Poly, context: Context) -> Condition {
        let outer = std::mem::replace(&mut self.effort.steps_of_claim, Self::STEPS_OF_CLAIM);
        let had_strayed = std::mem::take(&mut self.effort.has_strayed);
        let condition = self.at_least_zero(poly, context);
        self.effort.has_strayed = had_strayed;
        self.effort.steps_of_claim = outer;
        condition
    }

    /// Goals that differ only in a factor and in uniform terms share their search.
    pub(super) fn upper(&mut self, poly: &Poly, context: Context) -> Estimate {
        let (varying, uniform) = poly.split();
        let Some(atom) = varying.leading_atom() else { return Estimate::Is(uniform.into()) };
        let content = varying.content();
        let key =
            (varying.map(|it| it / content), self.narrowed(context, atom), self.effort.has_strayed);
        let bound = match self.bounds.get(&key).cloned() {
            Some(known) => known,
            None if !self.take_step() => return Estimate::Unknown,
            None => {
                let found = self.deeper(|logic| logic.eliminate(&key.0, atom, key.1));
                let found = found.unwrap_or(Estimate::Unknown);
                self.bounds.insert(key, found.clone());
                found
            }
        };
        self.map(&bound, &mut |_, leaf| match leaf.scaled(Term::constant(content)) {
            Some(scaled) => Estimate::Is((&scaled + &uniform).into()),
            None => Estimate::Unknown,
        })
    }

    /// `atom` leads `goal`.
    fn eliminate(&mut self, goal: &Poly, atom: Atom, context: Context) -> Estimate {
        let sign = goal.terms()[0].coefficient.signum();
        let facts = self.facts_of(goal, -sign, context);
        let (near, far) = facts.into_iter().partition(|fact| is_near(goal, &fact.poly));
        let mut ways = self.with_each(goal, near, context);
        ways.extend(self.with_own_facts(goal, atom, context));
        if !self.effort.has_strayed {
            self.effort.has_strayed = true;
            ways.extend(self.with_each(goal, far, context));
            self.effort.has_strayed = false;
        }
        self.least_of(ways)
    }

    /// The bounds that need no branch to have told anything of `atom`.
    fn with_own_facts(&mut self, goal: &Poly, atom: Atom, context: Context) -> Vec<Estimate> {
        let lead = goal.terms()[0];
        let mut own = self.own_facts(atom, -lead.coefficient.signum());
        match self.meaning(atom) {
            AtomKind::Quotient(..) => {
                let way = |Fact { poly, proviso }| {
                    let way = self.with_quotient(goal, atom, &poly, context);
                    self.given(proviso, way)
                };
                return own.into_iter().map(way).collect();
            }
            AtomKind::Filled(_) if lead.coefficient > 0 => {
                return vec![self.with_filled(goal, atom, context)];
            }
            _ => {}
        }
        let is_open = own.is_empty();
        let is_bounded = own.iter().any(|it| it.proviso == Condition::TRUE);

        // Those that have the goal's very product of atoms leave the others nothing to do.
        let product = lead.monomial.varying();
        let has_product = |it: &Fact| it.poly.terms()[0].monomial.varying() == product;
        if product.rest() != Monomial::ONE && own.iter().any(has_product) {
            own.retain(has_product);
        }
        let mut ways = self.with_each(goal, own, context);
        ways.extend((!is_bounded).then(|| self.with_interval(goal, atom, context)));
        ways.extend(is_open.then(|| self.by_cases(goal, atom, context)));
        ways
    }

    fn with_each(&mut self, goal: &Poly, facts: Vec<Fact>, context: Context) -> Vec<Estimate> {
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

    fn with_fact(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Estimate {
        let exact = exact_factor(goal, fact);
        let mut ways = Vec::new();
        for factor in
            exact.into_iter().chain(second_factor(goal, fact).filter(|&it| Some(it) != exact))
        {
            ways.push(self.with_multiple(goal, factor, fact, context));
        }
        ways.push(self.with_divided(goal, fact, context));
        self.least_of(ways)
    }

    /// `fact` is one of the two that define the quotient `atom`. It is worth adding only if the goal has the
    /// dividend too, as a remainder `x - d * q` does.
    fn with_quotient(
        &mut self,
        goal: &Poly,
        atom: Atom,
        fact: &Poly,
        context: Context,
    ) -> Estimate {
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
            } else if exact.is_none() && own.monomial == its.monomial {
                factors.clear();
                ways.push(self.with_both_scaled(goal, fact, context));
            }
        }
        for (position, &factor) in factors.iter().enumerate() {
            if !factors[..position].contains(&factor) {
                ways.push(self.with_multiple(goal, factor, fact, context));
            }
        }
        // That a remainder is at most its dividend helps only where that may be the smaller.
        if exact.is_none() || exact != second {
            ways.push(self.with_divided(goal, fact, context));
        } else if self.may_be_small(atom) {
            ways.push(self.with_natural(goal, atom, context));
        }
        self.least_of(ways)
    }

    /// Whether the dividend of a quotient may never reach its divisor.
    fn may_be_small(&self, quotient: Atom) -> bool {
        let AtomKind::Quotient(dividend, divisor) = self.meaning(quotient) else { return false };
        let is_of_block = Interval::new(0, 1 << 20).contains(self.interval(dividend));
        divisor.as_constant().is_some_and(|it| it < FEW || !is_of_block)
    }

    /// Divides `fact` by what its leading atom is multiplied by.
    fn with_divided(&mut self, goal: &Poly, fact: &Poly, context: Context) -> Estimate {
        let divisor = factor_of_lead(fact);
        if divisor == Term::constant(1) || !divisor.monomial.is_uniform() {
            return Estimate::Unknown;
        }
        let (mut whole, mut rest) = fact.divide(divisor);
        // After a loop that was unrolled twice, half a step is left. It is of a remainder if it has a minus.
        if let Some(odd) = rest.lead().filter(|it| it.coefficient * 2 == divisor.coefficient)
            && let Some(quotient) =
                odd.monomial.over(divisor.monomial).filter(|it| !it.is_uniform())
            && quotient.atoms().all(|it| matches!(self.meaning(it), AtomKind::Quotient(..)))
        {
            whole = &whole + &Term { monomial: quotient, coefficient: 1 }.into();
            rest = &rest - &Term { coefficient: divisor.coefficient, ..odd }.into();
        }
        if rest.leading_atom() == fact.leading_atom() {
            return Estimate::Unknown;
        }
        self.with_rounded(goal, divisor, [&whole, &rest], context)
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
