//! The tests that stand before a loop.
//!
//! For the counter and for each address, it finds how many strides fit into the room that lies ahead: up to
//! the values that end the loop, or up to the edge of the view. An address is wrong if it has no more strides
//! to go than the counter, as the loop then makes one more round. Counts have 32 bits, so that no division is
//! a call, and one that would have more is cut down. That can only make a test fail.

use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::analysis::{Counter, Formula, Relation, Stride, Walk, Widening, mask};
use crate::check::select::{Aligned, Entry, Hoisted, Mask, Preheader};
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

/// The rounds in which all the masks of an access may hold.
struct Unmasked {
    /// If not, there are none.
    has_first: String,
    /// The number of the last, from 0. All ones if there is no last.
    last: String,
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

    /// Sets `%ck_bad` if any round's address is wrong, and leaves the first such in `%ck_a64`.
    fn test_all_rounds(&mut self, hoisted: &Hoisted<'f, 'a>, rounds: Option<&Rounds>) {
        let masked = rounds.filter(|_| !hoisted.masks.is_empty());
        let masked = masked.map(|rounds| self.count_unmasked(&hoisted.masks, rounds));
        let first = self.formula(&hoisted.first, 64);
        let word = Plan::BOUNDS + 2 * hoisted.bound;
        self.load_word(64, "%ck_b64", word);
        self.load_word(64, "%ck_c64", word + 1);
        let behind = self.compute(64, "sub.s64", &[&first, "%ck_b64"]);
        self.put(format!("setp.ge.u64 %ck_bad, {behind}, %ck_c64; mov.b64 %ck_a64, {first};"));
        if let Some(Aligned { distance, bytes }) = hoisted.test.alignment {
            let low = self.compute(32, "cvt.u32.u64", &[&first]);
            self.put(format!("add.s32 %ck_a32, {low}, {};", distance - hoisted.test.lowest));
            self.put(format!("and.b32 %ck_a32, %ck_a32, {};", bytes - 1));
            self.put("setp.ne.or.u32 %ck_bad, %ck_a32, 0, %ck_bad;");
        }
        if let Some(walk) = &hoisted.walk {
            let Rounds { has_second, further } =
                rounds.expect("an address moves only with a counter");
            let steps = self.steps(&walk.stride);
            let (inside, outside) = self.leave_view(hoisted, &steps, &first, &behind);
            self.put(format!("selp.b64 %ck_a64, {first}, {outside}, %ck_bad;"));
            self.put(format!("setp.ne.and.u32 %ck_p, {}, 0, {has_second};", steps.amount));
            self.put(format!("setp.le.and.u32 %ck_p, {inside}, {further}, %ck_p;"));
            if let Some(Unmasked { last, .. }) = &masked {
                self.put(format!(
                    "setp.lt.u32 %ck_q, {inside}, {last}; setp.eq.or.u32 %ck_q, {last}, -1, %ck_q;"
                ));
                self.put("and.pred %ck_p, %ck_p, %ck_q;");
            }
            self.put("or.pred %ck_bad, %ck_bad, %ck_p;");
        }
        if let Some(Unmasked { has_first, .. }) = masked {
            self.put(format!("and.pred %ck_bad, %ck_bad, {has_first};"));
        }
    }

    /// A mask whose number may wrap before the loop ends is taken to hold in each round.
    fn count_unmasked(&mut self, masks: &[Mask<'a>], rounds: &Rounds) -> Unmasked {
        let mut has_first = self.compute(1, "setp.eq.u32", &["0", "0"]);
        let mut last = self.compute(32, "mov.b32", &["-1"]);
        for mask in masks {
            let holds = match mask {
                Mask::Predicate(name, true) => name.to_string(),
                Mask::Predicate(name, false) => self.compute(1, "not.pred", &[name.text]),
                Mask::Size(name) => self.compute(1, "setp.ne.b32", &[name.text, "0"]),
                Mask::Comparison(counter) => self.count_rounds(counter).has_second,
                Mask::While(counter) => {
                    let own = self.count_rounds(counter);
                    let unwrapped = self.count_unwrapped(counter);
                    let Rounds { has_second, further } = rounds;
                    let wraps =
                        self.compute(1, "setp.ge.and.u32", &[further, &unwrapped, has_second]);
                    let own_last = self.compute(32, "selp.b32", &["-1", &own.further, &wraps]);
                    last = self.compute(32, "min.u32", &[&last, &own_last]);
                    self.compute(1, "or.pred", &[&own.has_second, &wraps])
                }
            };
            has_first = self.compute(1, "and.pred", &[&has_first, &holds]);
        }
        Unmasked { has_first, last }
    }

    /// How many strides a counter can make and not wrap.
    fn count_unwrapped(&mut self, counter: &Counter<'a>) -> String {
        let bits = counter.bits;
        let first = self.formula(&counter.first, bits);
        let least = format!("{:#x}", u64::from(counter.is_signed) << (bits - 1));
        let below = self.compute(bits, &format!("xor.b{bits}"), &[&first, &least]);
        let above = self.compute(bits, &format!("not.b{bits}"), &[&below]);
        let steps = self.steps(&counter.stride);
        let room = self.room(&steps, bits, &above, &below);
        self.divide(&room, &steps.size)
    }

    /// How many strides stay inside and aligned, and the address after one more. The bound's count is in `%ck_c64`.
    fn leave_view(
        &mut self,
        hoisted: &Hoisted<'f, 'a>,
        steps: &Steps,
        first: &str,
        behind: &str,
    ) -> (String, String) {
        let last = self.compute(64, "sub.s64", &["%ck_c64", "1"]);
        let ahead = self.compute(64, "sub.s64", &[&last, behind]);
        let mut room = self.room(steps, 64, &ahead, behind);
        if let Some(Aligned { bytes, .. }) = hoisted.test.alignment {
            let stride =
                self.compute(32, "mul.lo.s32", &[&steps.amount, &steps.factor.to_string()]);
            let excess = self.compute(32, "and.b32", &[&stride, &(bytes - 1).to_string()]);
            let is_aligned = self.compute(1, "setp.eq.u32", &[&excess, "0"]);
            room = self.compute(32, "selp.b32", &[&room, "0", &is_aligned]);
        }
        if let Some(Walk { index: Some(index), .. }) = &hoisted.walk {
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
