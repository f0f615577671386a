//! The cheapest test of some accesses that lie a constant apart, or the proof that they need none.

use std::ops::Range;

use super::test::{Aligned, Bounds, Ceiling, Compared, Likeness, Quantity, position_of};
use super::{Need, Rest, Target};
use crate::check::analysis::{Facts, Parameters, Sum, Term, Value, ValueId, mask};
use crate::check::{Bound, Limit, Reading, Region};
use crate::syntax::Space;

/// Accesses that are further apart than this are tested apart, so that no distance wraps.
pub(super) const MAX_DISTANCE: u64 = 1 << 24;

/// The bytes that a group covers.
pub(super) struct Coverage<'s, 'f, 'a> {
    pub first: &'s Need<'f, 'a>,
    /// What to add to its address for the lowest address of all.
    pub lowest: i64,
    /// The constant in that address.
    pub start: i64,
    pub span: u64,
    /// The bytes that are written, counted from the lowest address.
    pub written: Option<Range<i64>>,
    /// The bits that the host must find to be zero in the pointer.
    pub misalignment: u64,
    /// What the GPU must test instead.
    pub alignment: Option<Aligned>,
}

/// A comparison of a quantity with a bound that the host works out.
pub(super) struct Comparison<'a> {
    pub quantity: Quantity<'a>,
    pub bound: Bound,
}

impl<'a> Coverage<'_, '_, 'a> {
    /// Whether the offset is all that there is to test. A report of a misaligned address needs the
    /// offset, which a test of an index does not have.
    fn is_simple(&self) -> bool {
        self.alignment.is_none() && !self.first.rest.is_variable()
    }

    /// The test, if the accesses are of one region. Without `has_room` for another bound, it takes a
    /// general one, which costs the GPU a little more.
    pub fn comparison(
        &self,
        facts: &Facts<'_, 'a>,
        spread: Option<Quantity<'a>>,
        has_room: bool,
    ) -> Option<Comparison<'a>> {
        let region = match self.first.target {
            _ if self.is_broken() => return None,
            Target::Argument(index) => Region::Pointer(facts.pointer_number(index)),
            Target::Variable(_, storage) if storage.bytes.is_none() => Region::DynamicShared,
            _ => return None,
        };
        let bound = self.bound_of(region);
        Some(match spread {
            Some(quantity) => Comparison { quantity, bound },
            None if !has_room => {
                let writes = self.written.is_some();
                let limits = vec![Limit { span: 1, writes, ..bound.limits[0] }];
                Comparison { quantity: Quantity::Offset, bound: Bound { limits, ..bound } }
            }
            None => self
                .index(facts, &bound)
                .unwrap_or(Comparison { quantity: Quantity::Offset, bound }),
        })
    }

    /// The test where there is no [`comparison`](Self::comparison).
    pub fn bounds(
        &self,
        facts: &Facts<'_, 'a>,
        all: &mut Vec<Bound>,
        has_room: bool,
    ) -> Bounds<'a> {
        match self.first.target {
            Target::Unknown => Bounds::Searched,
            Target::OneOf(arguments) if has_room => self.either(facts, all, arguments),
            Target::OneOf(_) => Bounds::Searched,
            Target::Variable(_, storage) if !self.is_broken() => {
                self.fixed_bounds(facts, storage.bytes.unwrap_or(0))
            }
            _ => Bounds::Broken,
        }
    }

    fn is_broken(&self) -> bool {
        self.first.known_space().is_none_or(|it| !self.first.may_reach(it))
    }

    /// The bound for the lowest address. What is only read need not be writable.
    fn bound_of(&self, region: Region) -> Bound {
        let limit = |bytes: &Range<i64>, writes| Limit {
            region,
            start: bytes.start,
            span: bytes.end - bytes.start,
            shift: 0,
            misalignment: self.misalignment,
            writes,
        };
        let whole = 0..self.span as i64;
        let read = (self.written.as_ref() != Some(&whole)).then(|| limit(&whole, false));
        let limits =
            read.into_iter().chain(self.written.iter().map(|it| limit(it, true))).collect();
        match region {
            Region::Pointer(pointer) => Bound::of_addresses(pointer, limits),
            Region::DynamicShared => Bound { limits, domain: 0..1 << 31, origin: None },
        }
    }

    /// What other tests must have in common with this one to be joined with it.
    pub fn likeness(&self, facts: &Facts<'_, 'a>, comparison: &Comparison<'a>) -> Option<Likeness> {
        let Comparison { quantity, bound } = comparison;
        let is_general = bound.limits[0].span < self.span as i64;
        if !self.is_simple() || !matches!(self.first.rest, Rest::Nothing) || is_general {
            return None;
        }
        let terms = self.offset_terms(facts)?;
        let quantity = match quantity {
            Quantity::Offset => Compared::Offset { terms, constant: self.start },
            Quantity::Index(_, reading) => Compared::Index {
                value: terms.first().map(|term| term.value),
                is_short: reading.is_short,
            },
            Quantity::Extremes { .. } | Quantity::Greatest(..) => return None,
        };
        Some(Likeness {
            quantity,
            domain: bound.domain.clone(),
            is_address: bound.origin.is_some(),
            guard: self.first.guard(facts)?,
        })
    }

    fn either(
        &self,
        facts: &Facts<'_, 'a>,
        all: &mut Vec<Bound>,
        arguments: Parameters,
    ) -> Bounds<'a> {
        if !matches!(self.first.rest, Rest::Nothing) || !self.first.may_be_global() {
            return Bounds::Searched;
        }
        let bound = |index| self.bound_of(Region::Pointer(facts.pointer_number(index)));
        Bounds::Either(arguments.iter().map(|index| position_of(bound(index), all)).collect())
    }

    fn fixed_bounds(&self, facts: &Facts<'_, 'a>, bytes: u64) -> Bounds<'a> {
        // A copy whose source is out of bounds is right if it reads none of it, and still writes.
        let impossible = match self.first.rest {
            Rest::Size(_) | Rest::Unless(_) | Rest::Bulk(..) => {
                Bounds::Below(Quantity::Offset, Ceiling::Fixed(0))
            }
            _ => Bounds::Broken,
        };
        let Some(room) = bytes.checked_sub(self.span) else { return impossible };
        let terms = self.offset_terms(facts);
        let start = u64::try_from(self.start).ok();
        let greatest =
            terms.as_ref().and_then(|terms| facts.numbers.greatest_of(terms)?.checked_add(start?));
        match greatest {
            Some(greatest) if greatest <= room && self.is_simple() => Bounds::Proved,
            // The test would do, but a compiler may refuse the access itself.
            _ if terms.is_some_and(|it| it.is_empty()) && start.is_none_or(|it| it > room) => {
                impossible
            }
            _ => Bounds::Below(
                Quantity::Offset,
                Ceiling::Fixed((room + 1).min(mask(self.first.bits))),
            ),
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

    /// A test of a register that the kernel has already, in place of the address that `plain` is for.
    fn index(&self, facts: &Facts<'_, 'a>, plain: &Bound) -> Option<Comparison<'a>> {
        // A pointer may lie inside its view. Dynamic shared memory has nothing before its start.
        let may_go_back = plain.origin.is_some();
        let start = self.start;
        if !self.is_simple() || start.unsigned_abs() >= MAX_DISTANCE || start < 0 && !may_go_back {
            return None;
        }
        let comparison = |holder, reading: Reading, domain| {
            let limit = |it: &Limit| Limit { start: start + it.start, shift: reading.shift, ..*it };
            let limits = plain.limits.iter().map(limit).collect();
            let bound = Bound { limits, domain, origin: None };
            Comparison { quantity: Quantity::Index(holder, reading), bound }
        };
        let reading =
            Reading { is_short: true, is_signed: true, shift: 0, bias: start, origin: None };
        let term = match self.offset_terms(facts)?[..] {
            [] => return Some(comparison(None, reading, 0..1)),
            [term] if term.factor.is_power_of_two() && term.factor < MAX_DISTANCE => term,
            _ => return None,
        };
        let signed = Reading { shift: term.factor.trailing_zeros(), ..reading };
        let unsigned = Reading { is_signed: false, ..signed };
        let Facts { values, numbers, .. } = facts;
        let greatest = numbers.greatest(term.value);
        let may_wrap =
            greatest.checked_mul(term.factor).is_none_or(|it| it > mask(self.first.bits - 1));
        let is_signed =
            matches!(values.all[term.value], Value::WidenSigned(index) if values.bits[index] == 32);
        // The count of a domain of 32 bits must have 32 bits too, so it leaves out an index that is
        // never right or never used. Without one, the count takes 64 bits.
        let (reading, domain) = match self.first.bits {
            _ if is_signed && may_go_back => (signed, 1 - (1 << 31)..1 << 31),
            _ if is_signed && start == 0 => (signed, 0..1 << 31),
            // An offset that wraps may be right, as compilers leave junk in bits that they shift out.
            _ if may_wrap && (term.factor > 1 || start > 0 || may_go_back) => return None,
            32 => (signed, 0..1 << 31),
            _ if greatest < mask(32) => (unsigned, 0..(1 << 32) - 1),
            _ if greatest == mask(32) => (unsigned, 0..1 << 32),
            _ => (Reading { is_short: false, ..unsigned }, 0..Bound::FAR),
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
        Some(comparison(Some(holder), reading, domain))
    }
}
