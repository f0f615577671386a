//! Each rule against plain arithmetic, for every value of its operands at a small width.

use fastrand::Rng;

use super::{Number, Relation, Rules};
use crate::check::Input;
use crate::check::analysis::mask;
use crate::check::prove::logic::{Atom, AtomKind, Context, Interval, Logic, Model, Poly};

/// A rule, and the bits that it stands for, given those of two operands and their width. `None` is any bits.
#[derive(Clone, Copy)]
struct Operation {
    name: &'static str,
    rule: fn(&mut Rules<'_>, &Number, &Number, bool) -> Number,
    plain: fn(i128, i128, u32) -> Option<i128>,
}

const fn operation(
    name: &'static str,
    rule: fn(&mut Rules<'_>, &Number, &Number, bool) -> Number,
    plain: fn(i128, i128, u32) -> Option<i128>,
) -> Operation {
    Operation { name, rule, plain }
}

/// The amount of a shift is unsigned, whatever the sign of the operation.
fn amount(b: i128, bits: u32) -> i128 {
    b.rem_euclid(1 << bits).min(64)
}

const ADD: Operation = operation("add", |it, a, b, _| it.add(a, b), |a, b, _| Some(a + b));
const SUBTRACT: Operation =
    operation("sub", |it, a, b, _| it.subtract(a, b), |a, b, _| Some(a - b));
const MULTIPLY: Operation =
    operation("mul", |it, a, b, _| it.multiply(a, b), |a, b, _| Some(a.wrapping_mul(b)));
const HIGH: Operation = operation(
    "mul.hi",
    |it, a, b, sign| it.multiply_high(a, b, sign),
    |a, b, bits| Some((a * b) >> bits),
);
const SHIFT_RIGHT: Operation = operation(
    "shr",
    |it, a, b, sign| it.shift_right_by(a, b, sign),
    |a, b, bits| Some(a >> amount(b, bits)),
);

const OPERATIONS: [Operation; 16] = [
    ADD,
    SUBTRACT,
    MULTIPLY,
    HIGH,
    SHIFT_RIGHT,
    operation("shl", |it, a, b, _| it.shift_left_by(a, b), |a, b, bits| Some(a << amount(b, bits))),
    operation("div", |it, a, b, sign| it.divide(a, b, sign), |a, b, _| a.checked_div(b)),
    operation("rem", |it, a, b, sign| it.remainder(a, b, sign), |a, b, _| a.checked_rem(b)),
    operation("min", |it, a, b, sign| it.least(a, b, sign), |a, b, _| Some(a.min(b))),
    operation("max", |it, a, b, sign| it.greatest(a, b, sign), |a, b, _| Some(a.max(b))),
    operation("and", |it, a, b, _| it.and(a, b), |a, b, _| Some(a & b)),
    operation("or", |it, a, b, _| it.or(a, b), |a, b, _| Some(a | b)),
    operation("xor", |it, a, b, _| it.xor(a, b), |a, b, _| Some(a ^ b)),
    operation(
        "abs",
        |it, a, _, _| it.magnitude(a),
        |a, _, bits| Some(read(a as u64, bits, true).abs()),
    ),
    operation(
        "cvt.s",
        |it, a, _, _| halved_narrow(it, a, true),
        |a, _, bits| Some(read(a as u64, bits - 1, true) >> 1),
    ),
    operation(
        "cvt.u",
        |it, a, _, _| halved_narrow(it, a, false),
        |a, _, bits| Some(read(a as u64, bits - 1, false) >> 1),
    ),
];

/// Drops a bit, widens the rest, and shifts a new bit back in.
fn halved_narrow(rules: &mut Rules<'_>, number: &Number, is_signed: bool) -> Number {
    let narrow = rules.resize(number, is_signed, number.bits - 1);
    let wide = rules.resize(&narrow, is_signed, 2 * number.bits);
    let half = rules.shift_right(&wide, 1, is_signed);
    rules.resize(&half, is_signed, number.bits)
}

fn read(bits: u64, width: u32, is_signed: bool) -> i128 {
    let value = i128::from(bits & mask(width));
    if is_signed && value >> (width - 1) == 1 { value - (1 << width) } else { value }
}

/// Some operands, and operations on them and on earlier results.
struct Sketch {
    logic: Logic,
    bits: u32,
    /// Each with its values.
    atoms: Vec<(Atom, Vec<i128>)>,
    numbers: Vec<Number>,
    /// How many of those are operands.
    given: usize,
    steps: Vec<(Operation, [usize; 2], bool)>,
}

#[derive(Clone, Copy)]
enum Form {
    Constant(u64),
    /// `factor * x + addend`, for `x` between two ends.
    Varying([i128; 4]),
    Uniform([i128; 4]),
    Wild,
}

fn forms(bits: u32) -> Vec<Form> {
    let turn = 1 << bits;
    let linear = [
        [1, 0, 0, turn - 1],
        [1, 0, -turn / 2, turn / 2 - 1],
        [1, 0, -turn - 2, turn + 2],
        [1, 0, 0, 3],
        [2, 0, 0, turn / 2 + 1],
        [4, 1, -3, 5],
        [-1, -1, 0, turn + 1],
        [-1, 0, -2, 5],
        [1, turn / 2, turn / 2, turn],
    ];
    let constants = (0..turn as u64).map(Form::Constant);
    constants
        .chain(linear.map(Form::Varying))
        .chain(linear.map(Form::Uniform))
        .chain([Form::Wild])
        .collect()
}

impl Sketch {
    fn new(bits: u32, forms: &[Form]) -> Self {
        let mut logic = Logic::new(0);
        let mut atoms = Vec::new();
        let mut numbers = Vec::new();
        for (position, &form) in forms.iter().enumerate() {
            let mut rules = Rules { logic: &mut logic, context: Context::ROOT };
            let number = match form {
                Form::Constant(value) => rules.constant(value, bits),
                Form::Wild => rules.unknown(bits),
                Form::Varying([factor, addend, least, most])
                | Form::Uniform([factor, addend, least, most]) => {
                    let interval = Interval::new(least, most);
                    let atom = match form {
                        Form::Varying(_) => rules.logic.free(interval).into(),
                        _ => rules.logic.input(Input::Grid(position as u8), interval),
                    };
                    rules.exact(&atom.map(|it| it * factor) + addend, bits)
                }
            };
            for atom in number.poly.atoms() {
                let Interval { least, most } = logic.interval(&atom.into());
                atoms.push((atom, (least..=most.min(least + 4096)).collect()));
            }
            numbers.push(number);
        }
        Self { logic, bits, atoms, given: numbers.len(), numbers, steps: Vec::new() }
    }

    fn rules(&mut self) -> Rules<'_> {
        Rules { logic: &mut self.logic, context: Context::ROOT }
    }

    fn apply(&mut self, operation: Operation, operands: [usize; 2], is_signed: bool) -> usize {
        let [a, b] = operands.map(|it| self.numbers[it].clone());
        let result = (operation.rule)(&mut self.rules(), &a, &b, is_signed);
        self.numbers.push(result);
        self.steps.push((operation, operands, is_signed));
        self.numbers.len() - 1
    }

    /// Calls `visit` with each model and the bits of each number in it, unless a proviso fails. Gives how often
    /// it has.
    fn check(&self, mut visit: impl FnMut(&Model, &[u64])) -> usize {
        let count = self.atoms.iter().map(|(_, values)| values.len()).product();
        let mut visits = 0;
        for mut choice in 0..count {
            let mut model = Model::default();
            for (atom, values) in &self.atoms {
                model.0.insert(*atom, values[choice % values.len()]);
                choice /= values.len();
            }
            if let Some(bits) = self.run(&mut model) {
                visit(&model, &bits);
                visits += 1;
            }
        }
        visits
    }

    fn run(&self, model: &mut Model) -> Option<Vec<u64>> {
        let Self { logic, bits, .. } = self;
        let given = self.numbers[..self.given].iter();
        let mut all: Vec<_> =
            given.map(|it| model.value(logic, &it.poly) as u64 & mask(*bits)).collect();
        for (&(operation, operands, is_signed), number) in
            self.steps.iter().zip(&self.numbers[self.given..])
        {
            let [a, b] = operands.map(|it| read(all[it], *bits, is_signed));
            let expected = (operation.plain)(a, b, *bits);
            let is_new = |atom: &Atom| {
                *logic.meaning(*atom) == AtomKind::Free && !model.0.contains_key(atom)
            };
            let new = number.poly.atoms().find(is_new);
            let is_right = |model: &Model, expected: i128| {
                self.is_right(model, number, expected as u64 & mask(*bits))
            };
            if let Some(atom) = new {
                let Interval { least, most } = logic.interval(&atom.into());
                (least..=most.min(least + (2 << bits))).find(|&value| {
                    model.0.insert(atom, value);
                    expected.is_some_and(|it| is_right(model, it))
                });
            }
            if !model.holds(logic, number.proviso) {
                return None;
            }
            let name = operation.name;
            assert!(
                expected.is_some_and(|it| is_right(model, it)),
                "{name} of {a} and {b}: {number:?}\n{:?}",
                self.numbers
            );
            all.push(expected? as u64 & mask(*bits));
        }
        Some(all)
    }

    fn is_right(&self, model: &Model, number: &Number, expected: u64) -> bool {
        let value = model.value(&self.logic, &number.poly);
        value as u64 & mask(self.bits) == expected
            && number.interval.contains(Interval::exactly(value))
            && expected & !number.ones == 0
            && number.poly.atoms().all(|atom| model.has_facts_of(&self.logic, atom))
    }
}

fn each_pair(bits: u32, mut test: impl FnMut([Form; 2], bool) -> usize) -> usize {
    let forms = forms(bits);
    let pairs = forms.iter().flat_map(|&a| forms.iter().map(move |&b| [a, b]));
    pairs.map(|pair| test(pair, false) + test(pair, true)).sum()
}

#[test]
fn each_operation_is_right_for_all_operands_of_four_bits() {
    for operation in OPERATIONS {
        let visits = each_pair(4, |pair, is_signed| {
            let mut sketch = Sketch::new(4, &pair);
            sketch.apply(operation, [0, 1], is_signed);
            sketch.check(|_, _| ())
        });
        assert!(visits > 20_000, "{} has a result for only {visits}", operation.name);
    }
}

#[test]
fn each_comparison_gives_only_true_facts_for_all_operands_of_four_bits() {
    let visits = each_pair(4, |pair, is_signed| {
        let mut sketch = Sketch::new(4, &pair);
        let [a, b] = [0, 1].map(|it| sketch.numbers[it].clone());
        let mut visits = 0;
        for relation in
            [Relation::Equal, Relation::Less { is_signed }, Relation::AtMost { is_signed }]
        {
            let facts = [
                sketch.rules().facts(relation, &a, &b),
                sketch.rules().facts(relation.opposite(), &b, &a),
            ];
            sketch.check(|model, bits| {
                let [a, b] = [0, 1].map(|it| read(bits[it], 4, is_signed));
                let holds = match relation {
                    Relation::Less { .. } => a < b,
                    Relation::AtMost { .. } => a <= b,
                    _ => a == b,
                };
                for fact in facts[usize::from(!holds)]
                    .iter()
                    .filter(|it| model.holds(&sketch.logic, it.proviso))
                {
                    assert!(
                        model.value(&sketch.logic, &fact.poly) >= 0,
                        "{relation:?} of {a} and {b}"
                    );
                    visits += 1;
                }
            });
        }
        visits
    });
    assert!(visits > 300_000, "{visits}");
}

#[test]
fn seeded_chains_of_operations_are_right_for_all_operands() {
    let mut visits = 0;
    for seed in 0..6000 {
        let random = &mut Rng::with_seed(seed);
        let bits = random.u32(3..6);
        let forms = forms(bits);
        let (constants, others) = forms.split_at(1 << bits);
        let small = &constants[..5];
        let mut sketch = Sketch::new(
            bits,
            &[constants, small, others, others].map(|all| all[random.usize(..all.len())]),
        );
        for _ in 0..4 {
            let count = sketch.numbers.len();
            let operands = [count - 1 - random.usize(..2), random.usize(..count)];
            sketch.apply(OPERATIONS[random.usize(..OPERATIONS.len())], operands, random.bool());
        }
        visits += sketch.check(|_, _| ());
    }
    assert!(visits > 300_000, "{visits}");
}

/// Whether it has taken the last result for a quotient by a number that is no power of two.
fn has_found_divisor(sketch: &Sketch) -> bool {
    sketch.numbers.iter().flat_map(|it| it.poly.atoms()).any(|atom| {
        matches!(sketch.logic.meaning(atom), AtomKind::Quotient(_, by) if by.as_constant().is_some_and(|it| it.count_ones() > 1))
    })
}

#[test]
fn every_reciprocal_of_eight_bits_is_right_in_each_form_that_compilers_give_it() {
    let mut found = 0;
    for (reciprocal, shift) in (32..256).flat_map(|it| (0..6).map(move |shift| (it, shift))) {
        for form in 0..4 {
            let constants = [reciprocal, shift, 1].map(Form::Constant);
            let mut sketch =
                Sketch::new(8, &[&[Form::Varying([1, 0, -20, 255])], &constants[..]].concat());
            let is_signed = form % 2 == 1;
            let mut high = sketch.apply(HIGH, [0, 1], is_signed);
            if form == 2 {
                let rest = sketch.apply(SUBTRACT, [0, high], false);
                let half = sketch.apply(SHIFT_RIGHT, [rest, 3], false);
                high = sketch.apply(ADD, [half, high], false);
            } else if form == 3 {
                high = sketch.apply(ADD, [high, 0], true);
            }
            sketch.apply(SHIFT_RIGHT, [high, 2], is_signed);
            found += usize::from(sketch.check(|_, _| ()) > 0 && has_found_divisor(&sketch));
        }
    }
    assert!(found > 100, "{found}");
}

#[test]
fn reciprocal_with_a_factor_folded_in_is_right_around_its_limit() {
    for (factor, divisor) in [(1, 7), (3, 7), (4, 9), (6, 11), (64, 201), (5, 1001)] {
        let reciprocal = (1_u64 << 34).div_ceil(divisor) * factor;
        let limit = i128::from((1 << 34) / (reciprocal * divisor - (factor << 34)));
        let dividend = Form::Varying([1, 0, -1, 1 << 36]);
        let mut sketch =
            Sketch::new(64, &[dividend, Form::Constant(reciprocal), Form::Constant(34)]);
        let around =
            [-1, limit - 2000, 2 * limit].into_iter().flat_map(|start| start..start + 4000);
        sketch.atoms[0].1 = around.collect();
        let product = sketch.apply(MULTIPLY, [0, 1], false);
        sketch.apply(SHIFT_RIGHT, [product, 2], false);
        assert!(
            sketch.check(|_, _| ()) > 2000 && has_found_divisor(&sketch),
            "{factor} over {divisor}"
        );
    }
}

#[test]
fn polynomial_of_a_constant_is_its_number() {
    let mut sketch = Sketch::new(64, &[Form::Constant(u64::MAX)]);
    let number = sketch.numbers[0].clone();
    assert_eq!(sketch.rules().fit(&number, true).poly, Poly::from(-1));
    assert_eq!(sketch.rules().fit(&number, false).poly, Poly::from(i128::from(u64::MAX)));
}
