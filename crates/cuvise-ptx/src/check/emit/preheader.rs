//! The tests that stand before a loop.
//!
//! For the counter and for each address, it finds how many strides fit into the room that lies ahead: up to
//! the values that end the loop, or up to the edge of the view. An address is wrong if it has no more strides
//! to go than the counter, as the loop then makes one more round. Counts have 32 bits, so that no division is
//! a call, and one that would have more is cut down. That can only make a test fail.

use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::analysis::{Counter, Formula, Relation, Stride, Walk, Widening, mask};
use crate::check::select::{Entry, Hoisted, Moving, Preheader};
use crate::check::{Plan, Reading};

/// A [`Stride`] whose amount has been computed. The strings are operands.
struct Steps {
    factor: i64,
    amount: String,
    /// `s` or `u`, for the amount.
    sign: char,
    /// The amount without its sign, and at least 1.
    size: Divisor,
    /// Whether the amount is below 0.
    is_negative: String,
}

enum Divisor {
    Constant(u32),
    Register(String),
}

/// How a loop goes on after its first round.
struct Rounds {
    /// Whether it does.
    has_second: String,
    /// How many more follow the second. All ones if they are not counted.
    further: String,
}

fn sign(is_signed: bool) -> char {
    if is_signed { 's' } else { 'u' }
}

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    pub(super) fn preheader(&mut self, preheader: &Preheader<'f, 'a>) {
        let condition = match preheader.entry {
            Entry::Label(_) => None,
            Entry::Branch(at) => condition_of(self.facts.instruction_at(at)),
        };
        let rounds = preheader.counter.as_ref().map(|counter| self.count_rounds(counter));
        for hoisted in &preheader.tests {
            self.test_all_rounds(hoisted, rounds.as_ref());
            if let Some(condition) = &condition {
                self.put(format!("and.pred %ck_bad, %ck_bad, {condition};"));
            }
            let origin = self.selection.bounds[hoisted.bound].origin;
            let site = self.site_of(&hoisted.test, Reading { origin, ..Reading::whole(64) });
            self.fail(site, Note::Long, std::iter::empty());
        }
        self.stop();
    }

    /// Sets `%ck_bad` if any round's address is outside, and leaves the first such in `%ck_a64`.
    fn test_all_rounds(&mut self, hoisted: &Hoisted<'f, 'a>, rounds: Option<&Rounds>) {
        let first = self.formula(&hoisted.first, 64);
        let behind = self.test_first(&first, hoisted.bound);
        let Some(Walk { stride, index }) = &hoisted.walk else {
            return self.put(format!("mov.b64 %ck_a64, {first};"));
        };
        let Rounds { has_second, further } = rounds.expect("an address moves only with a counter");

        let steps = self.steps(stride);
        let (inside, outside) = self.leave_view(&steps, index.as_ref(), &first, &behind);
        self.put(format!("selp.b64 %ck_a64, {first}, {outside}, %ck_bad;"));
        self.put(format!("setp.ne.and.u32 %ck_p, {}, 0, {has_second};", steps.amount));
        self.put(format!("setp.le.and.u32 %ck_p, {inside}, {further}, %ck_p;"));
        self.put("or.pred %ck_bad, %ck_bad, %ck_p;");
    }

    /// A register with how many rounds of its loop an address is sure to be right for.
    pub(super) fn count_right_rounds(&mut self, address: &Moving<'a>) -> String {
        let first = self.formula(&address.first, 64);
        let behind = self.test_first(&first, address.bound);
        let mut low_bits = self.compute(32, "cvt.u32.u64", &[&first]);
        let mut rounds = "-1".to_owned();
        if let Some(Walk { stride, index }) = &address.walk {
            let steps = self.steps(stride);
            let (inside, _) = self.leave_view(&steps, index.as_ref(), &first, &behind);
            let inside = self.compute(32, "min.u32", &[&inside, "-2"]);
            rounds = self.compute(32, "add.u32", &[&inside, "1"]);
            let step = self.compute(32, "mul.lo.s32", &[&steps.amount, &steps.factor.to_string()]);
            low_bits = self.compute(32, "or.b32", &[&low_bits, &step]);
        }
        let misalignment =
            self.compute(32, "and.b32", &[&low_bits, &(address.alignment - 1).to_string()]);
        self.put(format!("setp.ne.or.u32 %ck_bad, {misalignment}, 0, %ck_bad;"));
        self.compute(32, "selp.b32", &["0", &rounds, "%ck_bad"])
    }

    /// Sets `%ck_bad` if the address `first` is outside its bound, whose count it leaves in `%ck_c64`. Gives how far
    /// it lies after the least that is right.
    fn test_first(&mut self, first: &str, bound: usize) -> String {
        let word = Plan::BOUNDS + 2 * bound;
        self.load_word(64, "%ck_b64", word);
        self.load_word(64, "%ck_c64", word + 1);
        let behind = self.compute(64, "sub.s64", &[first, "%ck_b64"]);
        self.put(format!("setp.ge.u64 %ck_bad, {behind}, %ck_c64;"));
        behind
    }

    /// After that, how many strides stay inside, and the address after one more.
    fn leave_view(
        &mut self,
        steps: &Steps,
        index: Option<&Widening<'a>>,
        first: &str,
        behind: &str,
    ) -> (String, String) {
        let last = self.compute(64, "sub.s64", &["%ck_c64", "1"]);
        let ahead = self.compute(64, "sub.s64", &[&last, behind]);
        let room = self.room(steps, 64, &ahead, behind);
        if let Some(index) = index {
            return self.leave_by_index(steps, index, &room, first);
        }
        let inside = self.divide(&room, &steps.size);
        let outside = self.advance(steps, 64, first, &inside);
        (inside, outside)
    }

    /// How many strides stay within `room` and do not wrap the index, and the address after one more.
    fn leave_by_index(
        &mut self,
        steps: &Steps,
        index: &Widening<'a>,
        room: &str,
        address: &str,
    ) -> (String, String) {
        let first = self.formula(&index.first, 32);
        let least = if index.is_signed { "0x80000000" } else { "0" };
        let below = self.compute(32, "xor.b32", &[&first, least]);
        let above = self.compute(32, "not.b32", &[&below]);
        let unwrapped = self.compute(32, "selp.b32", &[&below, &above, &steps.is_negative]);
        let room = self.compute(32, "min.u32", &[room, &unwrapped]);
        let inside = self.divide(&room, &steps.size);

        let next = self.advance(steps, 32, &first, &inside);
        let widen = format!("cvt.{0}64.{0}32", sign(index.is_signed));
        let [next, first] = [next, first].map(|it| self.compute(64, &widen, &[&it]));
        let change = self.compute(64, "sub.s64", &[&next, &first]);
        let outside =
            self.compute(64, "mad.lo.s64", &[&change, &steps.factor.to_string(), address]);
        (inside, outside)
    }

    fn count_rounds(&mut self, counter: &Counter<'a>) -> Rounds {
        let &Counter { bits, is_signed, relation, .. } = counter;
        let first = self.formula(&counter.first, bits);
        let end = self.formula(&counter.end, bits);
        let subtract = format!("sub.s{bits}");
        let before_end = self.compute(bits, &subtract, &[&end, "1"]);
        let after_end = self.compute(bits, &format!("add.s{bits}"), &[&end, "1"]);
        let most = mask(bits - u32::from(is_signed));
        let [least, most] = [!most, most].map(|it| self.formula(&Formula::Constant(it), bits));
        // The loop goes on for the values from the low one up to the high one, which may wrap between them.
        let (comparison, low, high) = match relation {
            Relation::Less => ("lt", &least, &before_end),
            Relation::AtMost => ("le", &least, &end),
            Relation::Greater => ("gt", &after_end, &most),
            Relation::AtLeast => ("ge", &end, &most),
            Relation::Unequal => ("ne", &after_end, &before_end),
        };
        let goes_on = format!("setp.{comparison}.{}{bits}", sign(is_signed));
        let has_second = self.compute(1, &goes_on, &[&first, &end]);

        let steps = self.steps(&counter.stride);
        let above = self.compute(bits, &subtract, &[high, &first]);
        let below = self.compute(bits, &subtract, &[&first, low]);
        let room = self.room(&steps, bits, &above, &below);
        let further = self.divide(&room, &steps.size);
        let last = self.advance(&steps, bits, &first, &further);
        let misses_end = self.compute(1, &goes_on, &[&last, &end]);
        let further = self.compute(32, "selp.b32", &["-1", &further, &misses_end]);
        Rounds { has_second, further }
    }

    fn steps(&mut self, stride: &Stride<'a>) -> Steps {
        let sign = sign(stride.is_signed);
        let amount = self.formula(&stride.amount, 32);
        let is_negative = self.compute(1, &format!("setp.lt.{sign}32"), &[&amount, "0"]);
        let size = match stride.constant_size() {
            Some(size) => Divisor::Constant(size.max(1)),
            None => {
                let negated = self.compute(32, "sub.s32", &["0", &amount]);
                let size = self.compute(32, "selp.b32", &[&negated, &amount, &is_negative]);
                Divisor::Register(self.compute(32, "max.u32", &[&size, "1"]))
            }
        };
        Steps { factor: stride.factor, amount, sign, size, is_negative }
    }

    /// How many times the factor fits into the distance `above` or `below`, whichever `steps` go into.
    fn room(&mut self, steps: &Steps, bits: u32, above: &str, below: &str) -> String {
        let [forward, backward] = if steps.factor > 0 { [above, below] } else { [below, above] };
        let choose = format!("selp.b{bits}");
        let room = self.compute(bits, &choose, &[backward, forward, &steps.is_negative]);
        if bits == 32 {
            return room;
        }
        let zeros = steps.factor.trailing_zeros();
        let room = self.compute(64, "shr.u64", &[&room, &zeros.to_string()]);
        let room = self.compute(64, "min.u64", &[&room, "0xffffffff"]);
        let room = self.compute(32, "cvt.u32.u64", &[&room]);
        self.divide(&room, &Divisor::Constant((steps.factor.unsigned_abs() >> zeros) as u32))
    }

    /// ptxas does not make a shift of a division by itself.
    fn divide(&mut self, number: &str, divisor: &Divisor) -> String {
        let (mnemonic, operand) = match divisor {
            Divisor::Constant(it) if it.is_power_of_two() => ("shr.u32", it.ilog2().to_string()),
            Divisor::Constant(it) => ("div.u32", it.to_string()),
            Divisor::Register(it) => ("div.u32", it.clone()),
        };
        self.compute(32, mnemonic, &[number, &operand])
    }

    /// `first` after `count + 1` strides. In 32 bits, the factor plays no part.
    fn advance(&mut self, steps: &Steps, bits: u32, first: &str, count: &str) -> String {
        let Steps { factor, amount, sign, .. } = steps;
        if bits == 32 {
            let second = self.compute(32, "add.s32", &[first, amount]);
            return self.compute(32, "mad.lo.s32", &[count, amount, &second]);
        }
        let amount = self.compute(64, &format!("cvt.{sign}64.{sign}32"), &[amount]);
        let stride = self.compute(64, "mul.lo.s64", &[&amount, &factor.to_string()]);
        let second = self.compute(64, "add.s64", &[first, &stride]);
        let count = self.compute(64, "cvt.u64.u32", &[count]);
        self.compute(64, "mad.lo.s64", &[&count, &stride, &second])
    }

    /// Computes it into a new register.
    fn formula(&mut self, formula: &Formula<'a>, bits: u32) -> String {
        let (mnemonic, operands) = match formula {
            Formula::Constant(value) => {
                (format!("mov.b{bits}"), vec![format!("{:#x}", value & mask(bits))])
            }
            Formula::Register(name) => (format!("mov.b{bits}"), vec![name.to_string()]),
            Formula::Add(both) => {
                (format!("add.s{bits}"), both.iter().map(|it| self.formula(it, bits)).collect())
            }
            Formula::Multiply(both) => {
                (format!("mul.lo.s{bits}"), both.iter().map(|it| self.formula(it, bits)).collect())
            }
            Formula::Widen { narrow, is_signed } => {
                (format!("cvt.{0}64.{0}32", sign(*is_signed)), vec![self.formula(narrow, 32)])
            }
            Formula::Narrow(wide) => ("cvt.u32.u64".into(), vec![self.formula(wide, 64)]),
        };
        self.compute(bits, &mnemonic, &[&operands.join(", ")])
    }
}
