//! Quotients and remainders, in each of the ways that compilers write them.

use super::{Number, Rules};
use crate::check::prove::logic::{AtomKind, Interval, Monomial, Poly, Term};

/// A smaller factor is not taken for the reciprocal of a divisor.
const MIN_RECIPROCAL: i128 = 32;

/// A reciprocal that is this large may have a factor of the dividend in it, of up to `MAX_FOLDED`.
const MIN_FOLDED_RECIPROCAL: i128 = 1 << 24;
const MAX_FOLDED: i128 = 64;

/// How many shifts a division by a constant is made of, at most.
const MAX_SHIFTS: usize = 3;

impl Rules<'_> {
    pub fn divide(&mut self, a: &Number, b: &Number, is_signed: bool) -> Number {
        let [a, b] = self.natural_and_positive(a, b, is_signed);
        let interval = Interval::new(0, a.interval.most / b.interval.least);
        if b.poly.is_uniform() {
            let quotient = self.floor(&a.poly, &b.poly);
            return self.result(quotient, a.bits, interval, &[&a, &b]);
        }
        self.described(interval, [&a, &b], |quotient| {
            let mut facts = vec![&a.poly - quotient];
            if let Some(multiple) = quotient.times(&b.poly) {
                let remainder = &a.poly - &multiple;
                facts.extend([&(&b.poly - 1) - &remainder, remainder]);
            }
            facts
        })
    }

    pub fn remainder(&mut self, a: &Number, b: &Number, is_signed: bool) -> Number {
        let [a, b] = self.natural_and_positive(a, b, is_signed);
        let interval = Interval::new(0, a.interval.most.min(b.interval.most - 1));
        if !b.poly.is_uniform() {
            let facts = |remainder: &Poly| vec![&(&b.poly - 1) - remainder, &a.poly - remainder];
            return self.described(interval, [&a, &b], facts);
        }
        let quotient = self.logic.quotient(&a.poly, &b.poly);
        let divisor = self.logic.named(&b.poly);
        match quotient.times(&divisor) {
            Some(multiple) => self.result(&a.poly - &multiple, a.bits, interval, &[&a, &b]),
            None => self.unknown(a.bits),
        }
    }

    /// A loop's count of rounds often has the greater of two numbers in its dividend. Rounding keeps their
    /// order, so that can be taken after dividing.
    fn floor(&mut self, dividend: &Poly, divisor: &Poly) -> Poly {
        let lead =
            dividend.lead().filter(|it| it.coefficient == 1 && it.monomial.rest() == Monomial::ONE);
        let atom = lead.and_then(|it| it.monomial.lead()).filter(|it| !it.is_uniform());
        if let Some(atom) = atom
            && let AtomKind::Greatest(a, b) = self.logic.meaning(atom)
            && let [Some(a), Some(b)] = [a, b].map(|it| dividend.with(atom, it))
            && (a.is_uniform() || b.is_uniform())
        {
            let [a, b] = [a, b].map(|it| self.logic.quotient(&it, divisor));
            return self.logic.greatest(&a, &b);
        }
        self.logic.quotient(dividend, divisor)
    }

    /// For such operands, rounding towards zero is rounding down.
    fn natural_and_positive(&mut self, a: &Number, b: &Number, is_signed: bool) -> [Number; 2] {
        [(a, 0), (b, 1)].map(|(number, least)| {
            let whole = self.fit(number, is_signed);
            self.at_least(whole, least)
        })
    }

    /// A result that is known only by its interval, and by polynomials of it that are at least 0.
    fn described(
        &mut self,
        interval: Interval,
        operands: [&Number; 2],
        facts: impl FnOnce(&Poly) -> Vec<Poly>,
    ) -> Number {
        let atom = self.logic.free(interval);
        let result = self.result(atom.into(), operands[0].bits, interval, &operands);
        for fact in facts(&atom.into()) {
            self.logic.characterise(atom, fact, result.proviso);
        }
        result
    }

    /// By a constant, which may exceed its width.
    pub fn shift_right(&mut self, number: &Number, by: u32, is_signed: bool) -> Number {
        let bits = number.bits;
        if by >= bits && !is_signed {
            return self.constant(0, bits);
        }
        // A signed division by a constant looks at the sign, which for an index is clear.
        if by >= bits - 1 && !number.is_wild && !number.poly.is_uniform() {
            let whole = self.fit(number, true);
            let natural = self.at_least(whole, 0);
            return self.result(Poly::default(), bits, Interval::exactly(0), &[&natural]);
        }
        let by = by.min(bits - 1);
        let whole = self.fit(number, is_signed);
        let shifted = self.over_power(whole, by, MAX_FOLDED);
        let sign = if is_signed { u64::MAX << (bits - 1 - by) } else { 0 };
        shifted.within(number.ones >> by | sign)
    }

    /// The upper half of their product.
    pub fn multiply_high(&mut self, a: &Number, b: &Number, is_signed: bool) -> Number {
        let bits = a.bits;
        let whole = self.fit(a, is_signed);
        // A negative constant is a large reciprocal less one turn, and the compiler adds that back.
        let is_turned = is_signed && b.as_constant().is_some_and(|it| it >> (bits - 1) == 1);
        let factor = self.fit(b, is_signed && !is_turned);
        let Some(poly) = self.logic.product(&whole.poly, &factor.poly) else {
            return self.unknown(bits);
        };
        let product = Number {
            poly,
            interval: whole.interval.times(factor.interval),
            proviso: self.logic.all([whole.proviso, factor.proviso]),
            is_wild: a.is_wild || b.is_wild,
            ..*a
        };
        let high = self.over_power(product, bits, 1);
        if is_turned { self.subtract(&high, &whole) } else { high }
    }

    /// Of the polynomial of `whole`, rounded down.
    fn over_power(&mut self, mut whole: Number, exponent: u32, most_folded: i128) -> Number {
        let quotient = self.by_reciprocal(&mut whole, exponent, most_folded);
        let quotient = quotient.unwrap_or_else(|| self.floor(&whole.poly, &(1 << exponent).into()));
        self.result(quotient, whole.bits, whole.interval.over(1 << exponent), &[&whole])
    }

    /// Takes `m * y >> s` for `p * y / d`. They are `e * y / (d << s)` apart, where `e = m * d - (p << s)`.
    /// If `e * y` is from 0 to below `1 << s`, that is less than `1 / d`, so both round down alike.
    fn by_reciprocal(&mut self, whole: &mut Number, by: u32, most_folded: i128) -> Option<Poly> {
        let mut dividend = whole.poly.clone();
        let mut power = 1_i128 << by;
        for _ in 0..MAX_SHIFTS {
            let reciprocal = dividend.content();
            let folded = if reciprocal < MIN_FOLDED_RECIPROCAL { 1 } else { most_folded };
            let is_likely = (MIN_RECIPROCAL..power).contains(&reciprocal) && reciprocal % 2 == 1
                || (MIN_FOLDED_RECIPROCAL..power * folded).contains(&reciprocal);
            for numerator in (1..=folded).take_while(|_| is_likely) {
                let divisor = (numerator * power - 1) / reciprocal + 1;
                let error = reciprocal * divisor - numerator * power;
                if error > 0 && power / error * 4 * numerator >= reciprocal {
                    let small = dividend.map(|it| it / reciprocal);
                    self.provide(whole, &|_| small.clone());
                    self.provide(whole, &|_| &-&small + (power - 1) / error);
                    return Some(
                        self.logic.over(&small.scaled(Term::constant(numerator))?, divisor),
                    );
                }
            }
            (dividend, power) = self.unnested(&dividend, power)?;
        }
        None
    }

    /// `(x / a + y) / b` is `(x + a * y) / (a * b)`.
    fn unnested(&self, dividend: &Poly, divisor: i128) -> Option<(Poly, i128)> {
        let lead = dividend.lead().filter(|it| it.coefficient == 1)?;
        let atom = lead.monomial.lead().filter(|_| lead.monomial.rest() == Monomial::ONE)?;
        let AtomKind::Quotient(inner, by) = self.logic.meaning(atom) else { return None };
        let by = by.as_constant()?;
        let rest = (dividend - &lead.into()).scaled(Term::constant(by))?;
        Some((inner + &rest, divisor.checked_mul(by).filter(|&it| it < 1 << 100)?))
    }

    pub fn shift_right_by(&mut self, number: &Number, by: &Number, is_signed: bool) -> Number {
        if let Some(constant) = by.as_constant() {
            let shifted = self.shift_right(number, constant.min(64) as u32, is_signed);
            return self.resting_on(shifted, by);
        }
        let whole = self.fit(number, is_signed);
        let Some(power) = self.power(by, number.bits) else {
            let natural = self.at_least(whole, 0);
            let interval = Interval::new(0, natural.interval.most);
            return self.described(interval, [&natural; 2], |it| vec![&natural.poly - it]);
        };
        let quotient = self.logic.quotient(&whole.poly, &power.poly);
        self.result(
            quotient,
            number.bits,
            whole.interval.hull(Interval::exactly(0)),
            &[&whole, &power],
        )
    }

    pub fn shift_left_by(&mut self, number: &Number, by: &Number) -> Number {
        let power = match by.as_constant() {
            Some(by) => Some(self.constant(1_u64.unbounded_shl(by.min(64) as u32), number.bits)),
            None => self.power(by, number.bits),
        };
        match power {
            Some(power) => {
                let product = self.multiply(number, &power);
                self.resting_on(product, by)
            }
            None => self.unknown(number.bits),
        }
    }

    /// Two to the power of `exponent`, if the launch decides that.
    fn power(&mut self, exponent: &Number, bits: u32) -> Option<Number> {
        if !exponent.poly.is_uniform() {
            return None;
        }
        let mut whole = self.fit(exponent, false);
        let most = (bits - 1).min(62);
        self.provide(&mut whole, &|poly| &-poly + i128::from(most));
        let power = self.logic.power(&whole.poly);
        Some(self.result(power, bits, Interval::new(1, 1 << most), &[&whole]))
    }
}
