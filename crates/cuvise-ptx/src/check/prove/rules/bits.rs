//! `and`, `or` and `xor`, which compilers use for remainders and for sums with no carry.

use super::{Number, Rules};
use crate::check::analysis::mask;
use crate::check::prove::logic::{Atom, Interval, Poly, Term};

/// A mask with more runs of ones is not taken apart.
const MAX_RUNS: usize = 3;

/// A mask that keeps this many low bits is taken to cut nothing off.
const WIDE: u32 = 24;

/// What stays below this is bounded well enough by its bits alone.
const SMALL: u64 = 1 << 18;

impl Rules<'_> {
    pub fn and(&mut self, a: &Number, b: &Number) -> Number {
        for (number, constant) in [(a, b), (b, a)] {
            if let Some(masked) = constant.as_constant().and_then(|it| self.masked(number, it)) {
                return self.resting_on(masked, constant);
            }
        }
        let wholes = [a, b].map(|it| self.fit(it, false));
        let (atom, result) = self.with_ones(a.ones & b.ones, [a, b]);
        for whole in wholes {
            self.note(atom, &whole.poly - &result.poly, [&whole, &result]);
        }
        result
    }

    pub fn or(&mut self, a: &Number, b: &Number) -> Number {
        self.combine(a, b, 1)
    }

    pub fn xor(&mut self, a: &Number, b: &Number) -> Number {
        if b.as_constant() == Some(mask(b.bits)) {
            return self.subtract(b, a);
        }
        self.combine(a, b, 2)
    }

    /// `a + b`, less so many times the bits that both have.
    fn combine(&mut self, a: &Number, b: &Number, times: u64) -> Number {
        let ones = a.ones | b.ones;
        let sum = self.add(a, b);
        if a.ones & b.ones == 0 {
            return sum;
        }
        let is_small = ones < SMALL.min(mask(a.bits - 1));
        let constant = b.as_constant().filter(|_| !is_small || a.poly.is_uniform());
        if let Some(common) = constant.and_then(|it| self.masked(a, it)) {
            let times = self.constant(times, a.bits);
            let excess = self.multiply(&common, &times);
            return self.subtract(&sum, &excess).within(ones);
        }
        if is_small {
            return self.with_ones(ones, [a, b]).1;
        }
        let [one, other] = [a, b].map(|it| self.fit(it, false));
        let greatest = self.logic.greatest(&one.poly, &other.poly);
        let limits = [&one.poly + &other.poly, self.logic.filled(&greatest)];
        let (atom, result) = self.with_ones(ones, [a, b]);
        for limit in limits {
            self.note(atom, &limit - &result.poly, [&one, &other]);
        }
        result
    }

    /// Any number that has no other bits set.
    fn with_ones(&mut self, ones: u64, operands: [&Number; 2]) -> (Atom, Number) {
        let zeros = ones.trailing_zeros() % u64::BITS;
        let atom = self.logic.free(Interval::new(0, (ones >> zeros).into()));
        let poly = Poly::from(Term { monomial: atom.into(), coefficient: 1 << zeros });
        let result = self.result(poly, operands[0].bits, Interval::new(0, ones.into()), &operands);
        (atom, result.within(ones))
    }

    fn note(&mut self, atom: Atom, fact: Poly, [a, b]: [&Number; 2]) {
        let proviso = self.logic.all([a.proviso, b.proviso]);
        self.logic.characterise(atom, fact, proviso);
    }

    /// `None` if `kept` has too many runs.
    fn masked(&mut self, number: &Number, kept: u64) -> Option<Number> {
        let dropped = number.ones & !kept;
        let mut left = number.ones & kept;
        let zero = Interval::exactly(0);
        let mut sum = self.result(Poly::default(), number.bits, zero, &[number]);
        for _ in 0..MAX_RUNS {
            if left == 0 {
                break;
            }
            let first = left.trailing_zeros();
            let end = (dropped >> first << first).trailing_zeros().min(number.bits);
            let start = if dropped.trailing_zeros() > first { 0 } else { first };
            let field = self.field(number, start, end)?.within(left & mask(end));
            sum = self.add(&sum, &field);
            left &= !mask(end);
        }
        (left == 0).then_some(sum)
    }

    /// Its bits from `start` to before `end`, in their places.
    fn field(&mut self, number: &Number, start: u32, end: u32) -> Option<Number> {
        let mut number = number.clone();
        let bits = number.bits;
        let is_whole = end == bits || !number.is_wild && end >= WIDE.min(bits * 3 / 4);
        if is_whole && end < bits {
            let low = self.resize(&number, false, end);
            number = self.resize(&low, false, bits);
        }
        let mut field = self.logic.over(&number.poly, 1 << start);
        let mut interval = number.interval.over(1 << start);
        if !is_whole {
            let count = 1 << (end - start);
            field = &field - &self.logic.over(&field, count).scaled(Term::constant(count))?;
            interval = Interval::new(0, count - 1);
        }
        let interval = interval.times(Interval::exactly(1 << start));
        Some(self.result(field.scaled(Term::constant(1 << start))?, bits, interval, &[&number]))
    }
}
