//! Upper bounds that the host can work out.

use std::rc::Rc;

use super::{Condition, Logic, Monomial, Poly};

/// Further ways to bound one number are dropped.
const MAX_WAYS: usize = 16;

/// A bound that has more polynomials for its cases is given up.
const MAX_LEAVES: usize = 48;

/// No launch is likely to make up for so low a constant. It comes from what a whole type can hold.
const HOPELESS: i128 = -(1 << 31);

#[derive(Clone)]
pub(super) enum Estimate {
    Unknown,
    /// A uniform polynomial.
    Is(Rc<Poly>),
    /// Each of them is a bound.
    Least(Rc<[Estimate]>),
    /// One of them is.
    Greatest(Rc<[Estimate]>),
    /// It is a bound only if the condition holds.
    Given(Condition, Rc<Estimate>),
    /// If the condition holds, there is nothing to bound.
    Unless(Condition, Rc<Estimate>),
}

impl Estimate {
    fn leaves(&self) -> usize {
        match self {
            Self::Unknown | Self::Is(_) => 1,
            Self::Least(all) | Self::Greatest(all) => all.iter().map(Self::leaves).sum(),
            Self::Given(_, inner) | Self::Unless(_, inner) => inner.leaves(),
        }
    }

    fn terms(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Is(poly) => poly.terms().len(),
            Self::Least(all) | Self::Greatest(all) => all.iter().map(Self::terms).sum(),
            Self::Given(_, inner) | Self::Unless(_, inner) => inner.terms(),
        }
    }

    /// If it is one polynomial, that and the condition for it.
    fn as_leaf(&self) -> Option<(Condition, &Poly)> {
        match self {
            Self::Is(poly) => Some((Condition::TRUE, poly)),
            Self::Given(condition, inner) => inner.as_leaf().map(|(_, poly)| (*condition, poly)),
            _ => None,
        }
    }

    pub fn unless(condition: Condition, bound: Self) -> Self {
        if condition == Condition::FALSE { bound } else { Self::Unless(condition, bound.into()) }
    }

    pub fn greatest(all: Vec<Self>) -> Self {
        let is_unknown = all.iter().any(|it| matches!(it, Self::Unknown));
        let greatest = Self::Greatest(all.into());
        if is_unknown || greatest.leaves() > MAX_LEAVES { Self::Unknown } else { greatest }
    }
}

impl Logic {
    pub(super) fn given(&mut self, condition: Condition, bound: Estimate) -> Estimate {
        match bound {
            _ if condition == Condition::TRUE => bound,
            _ if condition == Condition::FALSE => Estimate::Unknown,
            Estimate::Unknown => Estimate::Unknown,
            Estimate::Given(own, inner) => Estimate::Given(self.all([condition, own]), inner),
            Estimate::Least(all) => {
                Estimate::Least(all.iter().map(|it| self.given(condition, it.clone())).collect())
            }
            _ => Estimate::Given(condition, bound.into()),
        }
    }

    /// It leaves out those that are no better than another, which can only lose a proof.
    pub(super) fn least_of(&mut self, mut all: Vec<Estimate>) -> Estimate {
        all.retain(|it| !matches!(it, Estimate::Unknown));
        if all.len() < 2 {
            return all.pop().unwrap_or(Estimate::Unknown);
        }
        let mut kept = Vec::<Estimate>::new();
        for item in &all {
            let inner = match item {
                Estimate::Least(inner) => &inner[..],
                _ => std::slice::from_ref(item),
            };
            for bound in inner {
                if !kept.iter().any(|it| self.is_as_good(it, bound)) {
                    kept.retain(|it| !self.is_as_good(bound, it));
                    kept.push(bound.clone());
                }
            }
        }
        // The short ones are the likeliest to be tight.
        if kept.iter().map(Estimate::leaves).sum::<usize>() > MAX_WAYS {
            kept.sort_by_cached_key(Estimate::terms);
            let mut leaves = 0;
            kept.retain(|it| {
                let has_room = leaves < MAX_WAYS;
                leaves += it.leaves();
                has_room
            });
        }
        match kept.len() {
            0 | 1 => kept.pop().unwrap_or(Estimate::Unknown),
            _ => Estimate::Least(kept.into()),
        }
    }

    fn is_as_good(&self, one: &Estimate, other: &Estimate) -> bool {
        let (Some((needs, poly)), Some((other_needs, other))) = (one.as_leaf(), other.as_leaf())
        else {
            return false;
        };
        self.is_part_of(needs, other_needs) && self.is_usually_at_most(poly, other)
    }

    /// With what `change` makes of each polynomial in its place. That must not fall as the polynomial rises.
    pub(super) fn map(
        &mut self,
        bound: &Estimate,
        change: &mut dyn FnMut(&mut Self, &Poly) -> Estimate,
    ) -> Estimate {
        match bound {
            Estimate::Unknown => Estimate::Unknown,
            Estimate::Is(poly) => change(self, poly),
            Estimate::Least(all) => {
                let all: Vec<_> = all.iter().map(|it| self.map(it, change)).collect();
                match all.iter().all(|it| it.as_leaf().is_some()) {
                    true => Estimate::Least(all.into()),
                    false => self.least_of(all),
                }
            }
            Estimate::Greatest(all) => {
                Estimate::greatest(all.iter().map(|it| self.map(it, change)).collect())
            }
            Estimate::Given(condition, inner) => {
                let inner = self.map(inner, change);
                self.given(*condition, inner)
            }
            Estimate::Unless(condition, inner) => {
                Estimate::unless(*condition, self.map(inner, change))
            }
        }
    }

    /// That what `bound` is for is at most 0.
    pub(super) fn at_most_zero(&mut self, bound: &Estimate) -> Condition {
        match bound {
            Estimate::Unknown => Condition::FALSE,
            Estimate::Is(poly) if -poly.coefficient(Monomial::ONE) <= HOPELESS => Condition::FALSE,
            Estimate::Is(poly) => self.holds(&-&**poly),
            Estimate::Least(all) | Estimate::Greatest(all) => {
                let items: Vec<_> = all.iter().map(|it| self.at_most_zero(it)).collect();
                self.list(items, matches!(bound, Estimate::Greatest(_)))
            }
            Estimate::Given(condition, inner) => {
                let inner = self.at_most_zero(inner);
                self.all([inner, *condition])
            }
            Estimate::Unless(condition, inner) => {
                let inner = self.at_most_zero(inner);
                self.any([inner, *condition])
            }
        }
    }
}
