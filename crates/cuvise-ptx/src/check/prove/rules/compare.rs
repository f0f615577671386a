//! What a thread knows once it has found that two registers are related.

use super::{Ends, Number, Rules};
use crate::check::prove::logic::{Fact, Interval, Poly};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Equal,
    Different,
    /// The first is the lesser.
    Less {
        is_signed: bool,
    },
    AtMost {
        is_signed: bool,
    },
}

impl Relation {
    /// What holds of the two in the other order, exactly when this does not hold.
    pub fn opposite(self) -> Self {
        match self {
            Self::Equal => Self::Different,
            Self::Different => Self::Equal,
            Self::Less { is_signed } => Self::AtMost { is_signed },
            Self::AtMost { is_signed } => Self::Less { is_signed },
        }
    }
}

impl Rules<'_> {
    pub fn facts(&mut self, relation: Relation, a: &Number, b: &Number) -> Vec<Fact> {
        let (is_signed, gap) = match relation {
            Relation::Less { is_signed } => (is_signed, 1),
            Relation::AtMost { is_signed } => (is_signed, 0),
            Relation::Equal | Relation::Different => {
                let mut sides = vec![self.subtract(a, b), self.subtract(b, a)];
                if let (Relation::Different, Some(low)) =
                    (relation, sides.iter().position(|it| it.interval.most <= 0))
                {
                    sides.remove(low);
                }
                return sides.into_iter().map(|it| self.fact_of_difference(relation, it)).collect();
            }
        };
        // The host can work out a number that wraps, if that is no wider than its own.
        let [low, high] = match a.poly.is_uniform() && b.poly.is_uniform() && a.bits < 64 {
            true => [a, b].map(|it| self.wrapped(it, is_signed)),
            false => {
                [self.fit_at(a, is_signed, Ends::Upper), self.fit_at(b, is_signed, Ends::Lower)]
            }
        };
        let proviso = self.logic.all([low.proviso, high.proviso]);
        let mut facts = vec![Fact { poly: &(&high.poly - &low.poly) - gap, proviso }];

        // Compilers write `0 <= a && a < b` so. As unsigned, a small negative `a` is above such a `b`.
        let subtracts = a.poly.terms().iter().any(|term| term.coefficient < 0);
        if !is_signed && a.interval.least < 0 && subtracts && !a.poly.is_uniform() && !a.is_wild {
            let signed = Interval::of_type(a.bits, true);
            let mut a = a.clone();
            let mut high = high;
            self.provide(&mut a, &|poly| poly - signed.least);
            self.provide(&mut high, &|poly| &-poly + signed.most);
            facts.push(Fact { poly: a.poly, proviso: self.logic.all([a.proviso, high.proviso]) });
        }
        facts
    }

    /// A multiple of a whole turn that is above minus one turn is at least 0. A number that is no such
    /// multiple is not 0.
    fn fact_of_difference(&mut self, relation: Relation, mut difference: Number) -> Fact {
        let (least, gap) = match relation {
            Relation::Equal => (1 - (1 << difference.bits), 0),
            _ => (0, 1),
        };
        if difference.interval.least < least {
            self.provide(&mut difference, &|poly: &Poly| poly - least);
        }
        Fact { poly: &difference.poly - gap, proviso: difference.proviso }
    }
}
