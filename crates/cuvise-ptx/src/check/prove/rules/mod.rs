//! What each integer operation makes of its operands, at any width.
//!
//! A register's bits are a polynomial modulo two to its width. Sums and products keep that with no
//! condition. An operation that takes the bits for a whole number must first [fit](Rules::fit) them.

mod bits;
mod compare;
mod divide;
#[cfg(test)]
mod tests;

pub use self::compare::Relation;
use super::logic::{Condition, Context, Interval, Logic, Monomial, Poly, Term};
use crate::check::analysis::mask;

/// A polynomial with more terms, or whose atoms nest deeper, is given up.
const MAX_TERMS: usize = 24;
const MAX_DEPTH: usize = 24;

/// The bits of a register. All that it says holds in the launches for which `proviso` does.
#[derive(Clone, Debug)]
pub struct Number {
    /// It has the same low bits.
    pub poly: Poly,
    pub bits: u32,
    /// Of `poly`.
    pub interval: Interval,
    /// The bits that can be set.
    pub ones: u64,
    pub proviso: Condition,
    /// Whether it comes from a number that is not understood, and so is likely to wrap.
    pub is_wild: bool,
}

pub struct Rules<'l> {
    pub logic: &'l mut Logic,
    /// Where the operation is.
    pub context: Context,
}

/// Which ends of a type a polynomial must keep within.
#[derive(Clone, Copy, PartialEq)]
enum Ends {
    Both,
    /// It is then at least the register's number.
    Lower,
    /// It is then at most that.
    Upper,
}

impl Number {
    /// Whether `poly` always has the same low bits as its own.
    pub fn has_bits_of(&self, poly: &Poly) -> bool {
        (&self.poly - poly)
            .terms()
            .iter()
            .all(|term| term.coefficient.trailing_zeros() >= self.bits)
    }

    /// Its bits, if they are always the same.
    pub fn as_constant(&self) -> Option<u64> {
        self.poly.as_constant().map(|constant| constant as u64 & mask(self.bits))
    }
}

impl Rules<'_> {
    pub fn constant(&mut self, value: u64, bits: u32) -> Number {
        self.exact(i128::from(value).into(), bits)
    }

    pub fn exact(&mut self, poly: Poly, bits: u32) -> Number {
        let interval = self.logic.interval(&poly);
        self.result(poly, bits, interval, &[])
    }

    /// Any bits at all.
    pub fn unknown(&mut self, bits: u32) -> Number {
        self.unknown_in(Interval::of_type(bits, true), bits)
    }

    pub fn unknown_in(&mut self, interval: Interval, bits: u32) -> Number {
        let atom = self.logic.free(interval);
        Number { is_wild: true, ..self.exact(atom.into(), bits) }
    }

    /// What is computed from `operands`, and so rests on their provisos.
    pub fn result(
        &mut self,
        poly: Poly,
        bits: u32,
        interval: Interval,
        operands: &[&Number],
    ) -> Number {
        if poly.terms().len() > MAX_TERMS || self.logic.depth(&poly) > MAX_DEPTH {
            let unknown = self.unknown(bits);
            return operands.iter().fold(unknown, |it, operand| self.resting_on(it, operand));
        }
        let half = 1 << (bits - 1);
        let (poly, interval) = match poly.terms().iter().all(|it| it.coefficient.abs() <= half) {
            true => (poly, interval),
            false => {
                let reduced = poly.map(|it| (it + half).rem_euclid(2 * half) - half);
                let interval = self.logic.interval(&reduced);
                (reduced, interval)
            }
        };
        let zeros = poly.terms().iter().map(|it| it.coefficient.trailing_zeros()).min();
        let mut ones = u64::MAX.unbounded_shl(zeros.unwrap_or(u32::MAX));
        if let Some(constant) = poly.as_constant() {
            ones = constant as u64;
        } else if Interval::of_type(bits, false).contains(interval) {
            ones &= u64::MAX.unbounded_shr((interval.most as u64).leading_zeros());
        }
        Number {
            poly,
            bits,
            interval,
            ones: ones & mask(bits),
            proviso: self.logic.all(operands.iter().map(|it| it.proviso)),
            is_wild: operands.iter().any(|it| it.is_wild),
        }
    }

    pub fn add(&mut self, a: &Number, b: &Number) -> Number {
        let sum = self.result(&a.poly + &b.poly, a.bits, a.interval.plus(b.interval), &[a, b]);
        if a.ones & b.ones == 0 { sum.within(a.ones | b.ones) } else { sum }
    }

    pub fn subtract(&mut self, a: &Number, b: &Number) -> Number {
        self.result(&a.poly - &b.poly, a.bits, a.interval.plus(b.interval.negated()), &[a, b])
    }

    pub fn multiply(&mut self, a: &Number, b: &Number) -> Number {
        let Some(poly) = self.logic.product(&a.poly, &b.poly) else { return self.unknown(a.bits) };
        let product = self.result(poly, a.bits, a.interval.times(b.interval), &[a, b]);
        match b.as_constant().filter(|it| it.is_power_of_two()) {
            Some(power) => product.within(a.ones.wrapping_mul(power)),
            None => product,
        }
    }

    pub fn least(&mut self, a: &Number, b: &Number, is_signed: bool) -> Number {
        self.extreme([a, b], is_signed, i128::min, Logic::least)
    }

    pub fn greatest(&mut self, a: &Number, b: &Number, is_signed: bool) -> Number {
        self.extreme([a, b], is_signed, i128::max, Logic::greatest)
    }

    fn extreme(
        &mut self,
        operands: [&Number; 2],
        is_signed: bool,
        of_ends: fn(i128, i128) -> i128,
        of_polys: fn(&mut Logic, &Poly, &Poly) -> Poly,
    ) -> Number {
        let [a, b] = operands.map(|it| self.fit(it, is_signed));
        let [one, other] = [a.interval, b.interval];
        let interval =
            Interval::new(of_ends(one.least, other.least), of_ends(one.most, other.most));
        // Two numbers that are meant to be negative stay so.
        let is_high = |it: &Number| it.poly.coefficient(Monomial::ONE) > 1 << (it.bits - 1);
        let turn = i128::from(is_high(&a) && is_high(&b)) << a.bits;
        let poly = of_polys(self.logic, &(&a.poly - turn), &(&b.poly - turn));
        self.result(poly, a.bits, interval.plus(Interval::exactly(-turn)), &[&a, &b])
    }

    pub fn magnitude(&mut self, number: &Number) -> Number {
        let whole = self.fit(number, true);
        let either = self.logic.greatest(&whole.poly, &-&whole.poly);
        let poly = self.logic.greatest(&either, &Poly::default());
        let most = whole.interval.most.max(-whole.interval.least);
        self.result(poly, number.bits, Interval::new(0, most), &[&whole])
    }

    /// Its low bits, or all of them with its sign or with zeros above.
    pub fn resize(&mut self, number: &Number, is_signed: bool, bits: u32) -> Number {
        if bits <= number.bits {
            let narrow = self.result(number.poly.clone(), bits, number.interval, &[number]);
            return narrow.within(number.ones);
        }
        let whole = self.fit(number, is_signed);
        let wide = self.result(whole.poly.clone(), bits, whole.interval, &[&whole]);
        wide.within(number.ones | !mask(number.bits))
    }

    /// The same bits, with a polynomial that is their very number.
    pub fn fit(&mut self, number: &Number, is_signed: bool) -> Number {
        self.fit_at(number, is_signed, Ends::Both)
    }

    /// Two numbers with the same low bits are equal if both lie within one type.
    fn fit_at(&mut self, number: &Number, is_signed: bool, ends: Ends) -> Number {
        let range = Interval::of_type(number.bits, is_signed);
        let mut fitted = number.clone();
        let is_negated = !is_signed
            && number.interval.least < 0
            && number.poly.terms().iter().all(|term| term.coefficient < 0)
            && number
                .poly
                .atoms()
                .all(|it| it.is_uniform() || self.logic.interval(&it.into()).least >= 0);
        if number.interval.most < range.least || number.interval.least > range.most || is_negated {
            let turn = (range.least - number.interval.least).signum() << number.bits;
            fitted.poly = &number.poly + turn;
            fitted.interval = number.interval.plus(Interval::exactly(turn));
        }
        if range.contains(fitted.interval) {
            return fitted;
        }
        let is_large = |term: &Term| {
            term.monomial != Monomial::ONE && term.coefficient.abs() >> (number.bits * 3 / 4) > 0
        };
        if number.is_wild || number.poly.terms().iter().any(is_large) {
            return self.wrapped(number, is_signed);
        }
        if fitted.interval.least < range.least && ends != Ends::Upper {
            self.provide(&mut fitted, &|poly| poly - range.least);
        }
        if fitted.interval.most > range.most && ends != Ends::Lower {
            self.provide(&mut fitted, &|poly| &-poly + range.most);
        }
        if ends == Ends::Both {
            fitted.interval = fitted.interval.meet(range);
        }
        fitted
    }

    /// Like [`fit`](Self::fit), for a number that may wrap.
    fn wrapped(&mut self, number: &Number, is_signed: bool) -> Number {
        let range = Interval::of_type(number.bits, is_signed);
        if range.contains(number.interval) {
            return number.clone();
        }
        let turns = self.logic.over(&(&number.poly - range.least), 1 << number.bits);
        match turns.scaled(Term::constant(1 << number.bits)) {
            Some(excess) => Number { poly: &number.poly - &excess, interval: range, ..*number },
            None => Number { proviso: number.proviso, ..self.unknown_in(range, number.bits) },
        }
    }

    /// For a result that was worked out from what is known of `operand`.
    fn resting_on(&mut self, result: Number, operand: &Number) -> Number {
        Number { proviso: self.logic.all([result.proviso, operand.proviso]), ..result }
    }

    /// Makes it a proviso of `number` that what `margin` makes of its polynomial is at least 0.
    fn provide(&mut self, number: &mut Number, margin: &dyn Fn(&Poly) -> Poly) {
        let claim = self.logic.claim(margin(&number.poly), self.context);
        number.proviso = self.logic.all([number.proviso, claim]);
    }

    /// The same, for a number that has been fitted and must be at least `least`.
    fn at_least(&mut self, mut number: Number, least: i128) -> Number {
        if number.interval.least < least {
            self.provide(&mut number, &|poly| poly - least);
            number.interval = number.interval.meet(Interval::new(least, number.interval.most));
        }
        number
    }
}

impl Number {
    /// For one that has no bits set but those of `ones`.
    fn within(mut self, ones: u64) -> Self {
        self.ones &= ones;
        if Interval::of_type(self.bits, false).contains(self.interval) {
            self.interval = self.interval.meet(Interval::new(0, self.ones.into()));
        }
        self
    }
}
