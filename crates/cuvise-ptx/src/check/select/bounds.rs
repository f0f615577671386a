//! The cheapest test of some accesses that lie a constant apart, or the proof that they need none.

use super::test::{Bound, Bounds, Choice, Compared, Likeness, Limits, Quantity};
use super::{Need, Rest, Target};
use crate::check::analysis::{Facts, Parameters, Sum, Term, Value, ValueId, mask};
use crate::check::{Limit, Reading, Region};
use crate::syntax::Space;

/// Accesses that are further apart than this are tested apart, so that no distance wraps.
pub(super) const MAX_DISTANCE: u64 = 1 << 24;

/// Once a kernel has this many limits, tests use a general one for each argument. That keeps its
/// parameters short, and costs the GPU a little more.
const PLENTY_OF_LIMITS: usize = 64;

/// The bytes that a group covers.
pub(super) struct Shape<'s, 'f, 'a> {
    pub first: &'s Need<'f, 'a>,
    /// The constant in the lowest address.
    pub start: i64,
    pub span: u64,
    pub misalignment: u64,
    pub writes: bool,
    /// Whether the offset is all that there is to test.
    pub is_simple: bool,
}

impl<'a> Shape<'_, '_, 'a> {
    pub fn bounds(
        &self,
        facts: &Facts<'_, 'a>,
        limits: &mut Limits,
        spread: Option<Quantity<'a>>,
    ) -> Bounds<'a> {
        let region = match self.first.target {
            Target::Unknown => return Bounds::Searched,
            Target::OneOf(arguments) => return self.either(limits, arguments),
            _ if self.first.known_space().is_none_or(|it| !self.first.may_reach(it)) => {
                return Bounds::Broken;
            }
            Target::Argument(index) => Region::Argument(index),
            Target::Variable(_, storage) => match storage.bytes {
                Some(bytes) => return self.fixed_bounds(facts, bytes),
                None => Region::DynamicShared,
            },
        };
        let Self { misalignment, writes, span, .. } = *self;
        let most = mask(self.first.bits);
        let plain = Limit { region, reach: span, shift: 0, misalignment, writes, most };
        let has_room = limits.0.len() < PLENTY_OF_LIMITS;
        match (spread, self.index(facts, plain).filter(|_| has_room && self.is_simple)) {
            (Some(extremes), _) => Bounds::Below(extremes, limits.bound_for(plain)),
            (None, Some((index, limit))) => Bounds::Below(index, limits.bound_for(limit)),
            (None, None) if has_room => Bounds::Below(Quantity::Offset, limits.bound_for(plain)),
            (None, None) => {
                Bounds::Below(Quantity::Offset, limits.bound_for(Limit { reach: 1, ..plain }))
            }
        }
    }

    /// What other tests must have in common with this one to be joined with it.
    pub fn likeness(
        &self,
        facts: &Facts<'_, 'a>,
        bounds: &Bounds<'a>,
        limits: &Limits,
    ) -> Option<Likeness> {
        let Bounds::Below(quantity, Bound::Limit(position)) = bounds else { return None };
        let limit = limits.0[*position];
        if !self.is_simple || !matches!(self.first.rest, Rest::Nothing) || limit.reach < self.span {
            return None;
        }
        let terms = self.offset_terms(facts)?;
        let quantity = match quantity {
            Quantity::Offset => Compared::Offset { terms, constant: self.start },
            Quantity::Index(_, reading) => Compared::Index {
                value: terms.first().map(|term| term.value),
                is_short: reading.is_short,
            },
            Quantity::Extremes { .. } => return None,
        };
        Some(Likeness { quantity, most: limit.most, guard: self.first.guard(facts)? })
    }

    fn either(&self, limits: &mut Limits, arguments: Parameters) -> Bounds<'a> {
        let is_plain = matches!(self.first.rest, Rest::Nothing) && self.first.may_be_global();
        if !is_plain || limits.0.len() >= PLENTY_OF_LIMITS {
            return Bounds::Searched;
        }
        let Self { span: reach, writes, .. } = *self;
        let limit = |index| {
            let region = Region::Argument(index);
            let limit = Limit { region, reach, shift: 0, misalignment: 0, writes, most: u64::MAX };
            Choice { argument: index, limit: limits.position_of(limit) }
        };
        Bounds::Either(arguments.iter().map(limit).collect())
    }

    fn fixed_bounds(&self, facts: &Facts<'_, 'a>, bytes: u64) -> Bounds<'a> {
        // A copy whose source is out of bounds is right if it reads none of it, and still writes.
        let impossible = match self.first.rest {
            Rest::Size(_) | Rest::Unless(_) => Bounds::Below(Quantity::Offset, Bound::Fixed(0)),
            _ => Bounds::Broken,
        };
        let Some(room) = bytes.checked_sub(self.span) else { return impossible };
        let terms = self.offset_terms(facts);
        let start = u64::try_from(self.start).ok();
        let greatest =
            terms.as_ref().and_then(|terms| facts.numbers.greatest_of(terms)?.checked_add(start?));
        match greatest {
            Some(greatest) if greatest <= room && self.is_simple => Bounds::Proved,
            // The test would do, but a compiler may refuse the access itself.
            _ if terms.is_some_and(|it| it.is_empty()) && start.is_none_or(|it| it > room) => {
                impossible
            }
            _ => {
                Bounds::Below(Quantity::Offset, Bound::Fixed((room + 1).min(mask(self.first.bits))))
            }
        }
    }

    /// The terms of the offset, if the target's address is one of the address's own.
    fn offset_terms(&self, facts: &Facts<'_, 'a>) -> Option<Vec<Term>> {
        let all = &facts.values.all;
        let is_base = |value: ValueId| match (self.first.target, &all[value]) {
            (Target::Argument(index), value) => *value == Value::Parameter(index),
            (Target::Variable(index, storage), &Value::Generic(variable)) => {
                variable == index && self.first.space.is_none() && storage.space != Space::Global
            }
            (Target::Variable(index, storage), &Value::Variable(variable)) => {
                variable == index && (self.first.space.is_some() || storage.space == Space::Global)
            }
            _ => false,
        };
        self.first.sum.as_ref().and_then(|sum: &Sum| sum.without(is_base))
    }

    /// A test of a register that the kernel has already, in place of the offset.
    fn index(&self, facts: &Facts<'_, 'a>, plain: Limit) -> Option<(Quantity<'a>, Limit)> {
        let start = u64::try_from(self.start).ok().filter(|&start| start < MAX_DISTANCE)?;
        let limit = Limit { reach: start + self.span, ..plain };
        let reading = Reading { is_short: true, is_signed: true, shift: 0, bias: self.start };
        let term = match self.offset_terms(facts)?[..] {
            [] => return Some((Quantity::Index(None, reading), Limit { most: 1, ..limit })),
            [term] if term.factor.is_power_of_two() && term.factor < MAX_DISTANCE => term,
            _ => return None,
        };
        let shift = term.factor.trailing_zeros();
        let reading = Reading { shift, ..reading };
        let Facts { values, numbers, .. } = facts;
        let greatest = numbers.greatest(term.value);
        let may_wrap =
            greatest.checked_mul(term.factor).is_none_or(|it| it > mask(self.first.bits - 1));
        let (reading, most) = match values.all[term.value] {
            // A negative index is as large as 2^31 or more, and is wrong unless a constant follows.
            Value::WidenSigned(index) if start == 0 && values.bits[index] == 32 => {
                (reading, 1 << 31)
            }
            // An offset that wraps may be right, as compilers leave junk in bits that they shift out.
            _ if may_wrap && (shift > 0 || start > 0) => return None,
            _ if self.first.bits == 32 => (reading, plain.most),
            _ if greatest < mask(32) => (Reading { is_signed: false, ..reading }, mask(32)),
            _ => (
                Reading { is_short: greatest == mask(32), is_signed: false, ..reading },
                plain.most,
            ),
        };
        // Each of these has the same low 32 bits.
        let mut alike = vec![term.value];
        while let Some(&(Value::Widen(inner) | Value::WidenSigned(inner) | Value::Narrow(inner))) =
            alike.last().map(|&last| &values.all[last])
            && reading.is_short
            && values.bits[inner] >= 32
        {
            alike.push(inner);
        }
        let holder =
            alike.iter().rev().find_map(|&it| values.holder(&facts.flow, it, self.first.at))?;
        Some((Quantity::Index(Some(holder), reading), Limit { shift, most, ..limit }))
    }
}
