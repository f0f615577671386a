//! What holds for a value in every run: it as a sum, its greatest size, and its alignment.

use super::origin::Origins;
use super::values::{Value, ValueId, Values, mask};
use crate::typed::Name;

/// A sum of more terms than this counts as one term.
const MAX_TERMS: usize = 8;

/// No access needs more zero bits than this.
const MAX_ZEROS: u32 = 6;

pub(in crate::check) struct Numbers {
    sums: Vec<Sum>,
    /// As unsigned numbers.
    greatest: Vec<u64>,
    alignments: Vec<Option<Alignment>>,
}

/// Multiples of values, and a constant. It wraps at the bits of the value that it equals.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::check) struct Sum {
    /// In the order of their values, none of which comes twice or has the factor 0.
    pub terms: Vec<Term>,
    pub constant: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::check) struct Term {
    pub value: ValueId,
    pub factor: u64,
}

/// The value, less the parameter if there is one, is a multiple of two to the power of `zeros`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::check) struct Alignment {
    pub parameter: Option<usize>,
    pub zeros: u32,
}

impl Sum {
    fn of(value: ValueId) -> Self {
        Self { terms: vec![Term { value, factor: 1 }], constant: 0 }
    }

    /// `self + factor * other`
    pub fn plus(&self, other: &Self, factor: u64, bits: u32) -> Self {
        let mut terms = self.terms.clone();
        for term in &other.terms {
            let index =
                terms.binary_search_by_key(&term.value, |it| it.value).unwrap_or_else(|index| {
                    terms.insert(index, Term { factor: 0, ..*term });
                    index
                });
            let sum = terms[index].factor.wrapping_add(term.factor.wrapping_mul(factor));
            terms[index].factor = sum & mask(bits);
        }
        terms.retain(|term| term.factor != 0);
        let constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        Self { terms, constant: constant & mask(bits) }
    }

    /// The other terms, if exactly one passes `is_base` and its factor is 1.
    pub fn without(&self, is_base: impl Fn(ValueId) -> bool) -> Option<Vec<Term>> {
        let (bases, rest): (Vec<Term>, _) = self.terms.iter().partition(|term| is_base(term.value));
        matches!(bases[..], [Term { factor: 1, .. }]).then_some(rest)
    }
}

impl Alignment {
    fn absolute(zeros: u32) -> Self {
        Self { parameter: None, zeros: zeros.min(MAX_ZEROS) }
    }

    /// The zero bits of the value itself.
    fn own_zeros(self) -> u32 {
        if self.parameter.is_some() { 0 } else { self.zeros }
    }

    fn plus(self, other: Self) -> Self {
        match (self.parameter, other.parameter) {
            (Some(_), Some(_)) => Self::absolute(0),
            (a, b) => Self { parameter: a.or(b), zeros: self.zeros.min(other.zeros) },
        }
    }

    /// What holds whichever of the two it is.
    fn or(self, other: Self) -> Self {
        match self.parameter == other.parameter {
            true => Self { zeros: self.zeros.min(other.zeros), ..self },
            false => Self::absolute(0),
        }
    }
}

impl Numbers {
    /// `alignment_of` gives the bytes that a variable is aligned to.
    pub fn of<'a>(
        values: &Values<'a>,
        origins: &Origins,
        alignment_of: impl Fn(Name<'a>) -> u64,
    ) -> Self {
        let count = values.all.len();
        let mut numbers =
            Self { sums: Vec::new(), greatest: Vec::new(), alignments: vec![None; count] };
        for id in 0..count {
            numbers.sums.push(numbers.find_sum(values, id));
            numbers.greatest.push(numbers.find_greatest(values, id));
        }
        // Around a loop, assume what holds on entry, and weaken it until it holds all the way round.
        let variables: Vec<_> = values.variables.iter().map(|&name| alignment_of(name)).collect();
        values.settle(|id| {
            let old = numbers.alignments[id];
            let new = numbers.find_alignment(values, origins, &variables, id);
            numbers.alignments[id] = old.into_iter().chain(new).reduce(Alignment::or);
            numbers.alignments[id] != old
        });
        numbers
    }

    pub fn sum(&self, value: ValueId) -> &Sum {
        &self.sums[value]
    }

    pub fn greatest(&self, value: ValueId) -> u64 {
        self.greatest[value]
    }

    /// The most that `terms` can add up to with no wrapping, if that fits 64 bits.
    pub fn greatest_of(&self, terms: &[Term]) -> Option<u64> {
        terms.iter().try_fold(0_u64, |total, term| {
            total.checked_add(self.greatest[term.value].checked_mul(term.factor)?)
        })
    }

    pub fn alignment_of(&self, sum: &Sum) -> Alignment {
        let of_term = |term: &Term| {
            let own = self.alignments[term.value].unwrap_or(Alignment::absolute(0));
            match term.factor {
                1 => own,
                factor => Alignment::absolute(own.own_zeros() + factor.trailing_zeros()),
            }
        };
        let constant = Alignment::absolute(sum.constant.trailing_zeros());
        sum.terms.iter().map(of_term).fold(constant, Alignment::plus)
    }

    fn find_sum(&self, values: &Values<'_>, id: ValueId) -> Sum {
        let bits = values.bits[id];
        let sums = &self.sums;
        let sum = match values.all[id] {
            Value::Constant(constant) => Sum { terms: Vec::new(), constant },
            Value::Add(a, b) => sums[a].plus(&sums[b], 1, bits),
            Value::Subtract(a, b) => sums[a].plus(&sums[b], u64::MAX, bits),
            Value::Multiply(a, b) | Value::Multiply(b, a) if sums[b].terms.is_empty() => {
                Sum::default().plus(&sums[a], sums[b].constant, bits)
            }
            _ => Sum::of(id),
        };
        if sum.terms.len() > MAX_TERMS { Sum::of(id) } else { sum }
    }

    /// A result that may wrap, or that comes round a loop, can be anything that its form allows.
    fn find_greatest(&self, values: &Values<'_>, id: ValueId) -> u64 {
        let all_ones = mask(values.bits[id]);
        let of = |value: ValueId| match (self.greatest.get(value), &values.all[value]) {
            (None, &Value::Widen(narrow)) => Some(mask(values.bits[narrow])),
            (known, _) => known.copied(),
        };
        let if_positive =
            |value: ValueId| of(value).filter(|&it| it <= mask(values.bits[value] - 1));
        let greatest = || match values.all[id] {
            Value::AtMost(most) | Value::Constant(most) => Some(most),
            Value::Add(a, b) => of(a)?.checked_add(of(b)?),
            Value::Multiply(a, b) => of(a)?.checked_mul(of(b)?),
            Value::And(a, b) => Some(of(a)?.min(of(b)?)),
            Value::Combine(a, b) => {
                let filled = (of(a)? | of(b)?).checked_add(1)?.checked_next_power_of_two()? - 1;
                Some(filled.min(of(a)?.saturating_add(of(b)?)))
            }
            Value::Divide(a, by) => Some(of(a)? / by),
            Value::DivideSigned(a, by) => Some(if_positive(a)? / by),
            Value::Widen(a) | Value::Narrow(a) => of(a),
            Value::WidenSigned(a) => if_positive(a),
            Value::Either(ref all) => {
                all.iter().try_fold(None, |most, &it| Some(most.max(Some(of(it)?))))?
            }
            Value::Parameter(_)
            | Value::Variable(_)
            | Value::Generic(_)
            | Value::Subtract(..)
            | Value::Relocate(_) => None,
        };
        greatest().map_or(all_ones, |greatest| greatest.min(all_ones))
    }

    /// `None` until something is known of the operands.
    fn find_alignment(
        &self,
        values: &Values<'_>,
        origins: &Origins,
        variables: &[u64],
        id: ValueId,
    ) -> Option<Alignment> {
        let of = |value: ValueId| self.alignments[value];
        let zeros = |value: ValueId| of(value).map(Alignment::own_zeros);
        Some(Alignment::absolute(match values.all[id] {
            Value::Parameter(index) if origins.is_pointer(index) => {
                return Some(Alignment { parameter: Some(index), zeros: MAX_ZEROS });
            }
            Value::Add(a, b) => return Some(of(a)?.plus(of(b)?)),
            Value::Subtract(a, b) => return Some(of(a)?.plus(Alignment::absolute(zeros(b)?))),
            Value::Either(ref all) => {
                return all.iter().filter_map(|&it| of(it)).reduce(Alignment::or);
            }
            Value::Constant(constant) => constant.trailing_zeros(),
            Value::Variable(index) | Value::Generic(index) => variables[index].trailing_zeros(),
            Value::Multiply(a, b) => zeros(a)? + zeros(b)?,
            Value::And(a, b) => zeros(a)?.max(zeros(b)?),
            Value::Combine(a, b) => zeros(a)?.min(zeros(b)?),
            Value::Widen(a) | Value::WidenSigned(a) | Value::Narrow(a) | Value::Relocate(a) => {
                zeros(a)?
            }
            Value::Divide(a, by) | Value::DivideSigned(a, by) if by.is_power_of_two() => {
                zeros(a)?.saturating_sub(by.trailing_zeros())
            }
            Value::AtMost(_)
            | Value::Parameter(_)
            | Value::Divide(..)
            | Value::DivideSigned(..) => 0,
        }))
    }
}
