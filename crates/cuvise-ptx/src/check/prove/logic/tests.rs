//! Seeded claims about a few small numbers, whose conditions are tried against every value of those.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Atom, Case, Condition, Context, Fact, Interval, Logic, Model, Poly};
use crate::check::Input;
use crate::check::prove::program::Compiler;

const SCALARS: Interval = Interval::new(-2, 5);
const VARYING: [Interval; 2] = [Interval::new(0, 9), Interval::new(-3, 4)];

/// Two scalars and a length, some varying atoms, and what is known of them.
struct World {
    logic: Logic,
    uniform: Vec<Poly>,
    free: Vec<Atom>,
    varying: Vec<Poly>,
    facts: Vec<Fact>,
    /// An atom, what must be at least 0 for it to be the first of these, and the other.
    chosen: Option<(Atom, [Poly; 3])>,
}

impl World {
    fn new(random: &mut Rng) -> Self {
        let mut logic = Logic::new(100_000);
        let uniform = [0, 1].map(|axis| logic.input(Input::Grid(axis), SCALARS)).into();
        let free: Vec<_> = VARYING.map(|interval| logic.free(interval)).into();
        let varying = free.iter().map(|&atom| atom.into()).collect();
        let mut world = Self { logic, uniform, free, varying, facts: Vec::new(), chosen: None };
        for _ in 0..random.usize(..4) {
            world.add_atom(random);
        }
        for _ in 0..random.usize(..4) {
            let margin = &world.uniform[random.usize(..2)] + random.i128(0..3);
            let proviso =
                if random.u8(..4) == 0 { world.logic.holds(&margin) } else { Condition::TRUE };
            world.facts.push(Fact { poly: world.poly(random), proviso });
        }
        world
    }

    fn add_atom(&mut self, random: &mut Rng) {
        let [a, b] = [(); 2].map(|()| self.poly(random));
        let constant = random.i128(2..7);
        let divisor = match random.bool() {
            true => self.uniform[0].map(|it| it * (constant / 3 + 1)),
            false => constant.into(),
        };
        let is_positive = self.logic.holds(&(&divisor - 1));
        let atom = match random.u8(..7) {
            0 => self.logic.least(&a, &b),
            1 => self.logic.greatest(&a, &b),
            2 => self.logic.filled(&a),
            3 if self.chosen.is_none() => self.choose([self.poly(random), a, b]),
            4 | 5 if is_positive != Condition::FALSE => {
                let quotient = self.logic.quotient(&a, &divisor);
                self.varying.extend(quotient.times(&divisor).map(|multiple| &a - &multiple));
                quotient
            }
            _ => self.logic.over(&a, constant),
        };
        self.varying.push(atom);
    }

    fn choose(&mut self, [test, first, second]: [Poly; 3]) -> Poly {
        let case = |poly: Poly| {
            let is_skipped =
                if poly.is_uniform() { self.logic.holds(&(&-&poly - 1)) } else { Condition::FALSE };
            let fact = Fact { poly, proviso: Condition::TRUE };
            Case { context: self.logic.extend(Context::ROOT, vec![fact]), is_skipped }
        };
        let cases = [test.clone(), &-&test - 1].map(case).into();
        let choice = self.logic.choice(Context::ROOT, cases);
        let atom = self.logic.chosen(choice, vec![first.clone(), second.clone()]);
        self.chosen = Some((atom, [test, first, second]));
        atom.into()
    }

    fn poly(&self, random: &mut Rng) -> Poly {
        let mut sum = Poly::from(random.i128(-4..8));
        for _ in 0..random.usize(1..4) {
            let [varying, uniform] =
                [&self.varying, &self.uniform].map(|all| &all[random.usize(..all.len())]);
            let part = match random.u8(..12) {
                0 | 1 => Some(uniform.clone()),
                2 | 3 => varying.times(uniform),
                4 => varying.times(&self.varying[0]),
                _ => Some(varying.clone()),
            };
            let factor = random.choice([1, 1, -1, -1, 2, -2, 3, 4, -4]).unwrap();
            sum = &sum + &part.unwrap_or_default().map(|it| it * factor);
        }
        sum
    }

    /// The least that `poly` is in a launch with these scalars, in the threads for which the facts hold.
    fn least(&self, poly: &Poly, scalars: [i128; 2]) -> Option<i128> {
        let logic = &self.logic;
        let mut model = Model(self.uniform.iter().flat_map(Poly::atoms).zip(scalars).collect());
        let mut values = Vec::new();
        for x in VARYING[0].least..=VARYING[0].most {
            for y in VARYING[1].least..=VARYING[1].most {
                model.0.extend(self.free.iter().copied().zip([x, y]));
                if let Some((atom, [test, first, second])) = &self.chosen {
                    let taken = if model.value(logic, test) >= 0 { first } else { second };
                    model.0.insert(*atom, model.value(logic, taken));
                }
                let holds = |it: &Fact| {
                    !model.holds(logic, it.proviso) || model.value(logic, &it.poly) >= 0
                };
                values.extend(self.facts.iter().all(holds).then(|| model.value(logic, poly)));
            }
        }
        values.into_iter().min()
    }
}

#[test]
fn least_length_that_a_condition_takes_is_enough_for_every_thread() {
    let mut proved = 0;
    let mut tight = 0;
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let mut world = World::new(random);
        let goals = [(); 3].map(|()| world.poly(random));
        let goals =
            [goals[0].clone(), &goals[0] + &world.uniform[1], goals[random.usize(..3)].clone()];
        let logic = &mut world.logic;
        let length = logic.input(Input::SharedBytes, Interval::new(-1 << 20, 1 << 20));
        let context =
            world.facts.iter().fold(Context::ROOT, |it, fact| logic.extend(it, vec![fact.clone()]));
        let each = goals.each_ref().map(|goal| {
            let claim = logic.claim(goal + &length, context);
            logic.settle(claim)
        });
        let mut natural = BTreeSet::new();
        let mut needs = vec![logic.all_unless(Condition::FALSE, &each, &mut natural)];
        needs.extend(natural.into_iter().map(|atom| logic.holds(&atom.into())));
        let all = logic.all(needs);
        let mut compiler = Compiler::new(logic);
        let steps = [each[0], all].map(|condition| compiler.condition(condition));
        let program = compiler.program;

        for _ in 0..8 {
            let scalars = [(); 2].map(|()| random.i128(SCALARS.least..=SCALARS.most));
            for (step, goals) in steps.into_iter().zip([&goals[..1], &goals]) {
                let leasts = goals.iter().filter_map(|goal| world.least(goal, scalars));
                let Some(needed) = leasts.min().map(|it| -it).filter(|it| it.abs() < 1 << 19)
                else {
                    continue;
                };
                let holds_with = |length: i128| {
                    let input = |input| if let Input::Grid(axis) = input { scalars[usize::from(axis)] } else { length } as i64;
                    program.run(step, &input, |run| run.holds(step))
                };
                assert!(!holds_with(needed - 1), "seed {seed} with {scalars:?}");
                proved += usize::from(holds_with(1 << 20));
                tight += usize::from(holds_with(needed));
            }
        }
    }
    assert!(proved > 12_000 && tight > 5_000, "{proved} are proved, and {tight} tightly");
}

#[test]
fn hypothesis_holds_by_induction_only_if_all_that_it_rests_on_does() {
    let mut logic = Logic::new(100);
    let scalar = logic.input(Input::Grid(0), SCALARS);
    let base = logic.holds(&scalar);
    let [one, other] = [(); 2].map(|()| logic.hypothesis());
    let step = logic.all([other, base]);
    logic.state(one, step);
    logic.state(other, one);
    assert_eq!([one, other].map(|it| logic.settle(it)), [base; 2]);

    let unstated = logic.hypothesis();
    assert_eq!(logic.settle(unstated), Condition::FALSE);
}

#[test]
fn inequality_whose_sum_overflows_on_the_host_does_not_hold() {
    let mut logic = Logic::new(100);
    let [a, b] = [0, 1].map(|axis| logic.input(Input::Grid(axis), Interval::of_type(64, true)));
    let length = logic.input(Input::SharedBytes, Interval::of_type(32, false));
    let conditions =
        [&length - &a.times(&b).unwrap(), &(&length - &a) - &b].map(|it| logic.holds(&it));
    let mut compiler = Compiler::new(&logic);
    let steps = conditions.map(|it| compiler.condition(it));
    let holds = |step, scalar: i64| {
        let input = |input| if input == Input::SharedBytes { 100 } else { scalar };
        compiler.program.run(step, &input, |run| run.holds(step))
    };
    assert!(steps.into_iter().all(|step| holds(step, 10)));
    assert!(!holds(steps[0], 1 << 32) && !holds(steps[1], i64::MAX));
}
