//! Conditions as the host works them out at a launch.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::logic::{Atom, Condition, Logic, Meaning, Monomial, Node, Poly};

/// A launch needs no allocation unless its conditions have more steps.
const USUAL_STEPS: usize = 2048;

/// The value of a number that overflowed, or that comes from one which did. No inequality holds of it.
const LOST: i64 = i64::MIN;
const NOT_YET: i64 = i64::MIN + 1;

/// A number that a launch gives its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// How many blocks it has along an axis.
    Grid(u8),
    /// How many threads each has along an axis.
    Block(u8),
    /// The bytes of dynamic shared memory.
    SharedBytes,
    /// An integer of up to 8 bytes, which lies inside an argument.
    #[allow(missing_docs)]
    Scalar { argument: usize, offset: usize, bytes: usize, is_signed: bool },
    /// The address of a [pointer](crate::check::Plan::fields), modulo [`Input::ALIGNMENT`].
    Misalignment(usize),
    /// 0 if a pointer is null, and otherwise 1.
    IsGiven(usize),
    /// How many bytes from a pointer on may be read.
    Readable(usize),
    /// How many may be written.
    Writable(usize),
}

impl Input {
    /// No condition can tell apart two addresses that differ by a multiple of this, if neither is null.
    pub const ALIGNMENT: u64 = 256;
    /// No condition is for a launch with a pointer that is this high.
    pub const ADDRESSES: u64 = 1 << 62;
}

/// A position among the steps.
pub(super) type StepId = u32;

/// A truth is 0 or 1.
#[derive(Debug)]
enum Step {
    Input(Input),
    Lost,
    Sum(Sum),
    Product(StepId, StepId),
    Quotient(StepId, StepId),
    Least(StepId, StepId),
    Greatest(StepId, StepId),
    Power(StepId),
    Filled(StepId),
    IsNatural(Sum),
    All(Box<[StepId]>),
    Any(Box<[StepId]>),
}

#[derive(Debug)]
struct Sum {
    constant: i64,
    terms: Box<[(i64, StepId)]>,
}

/// Each step comes after those that it needs.
#[derive(Debug, Default)]
pub(super) struct Program(Vec<Step>);

pub(super) struct Compiler<'l> {
    logic: &'l Logic,
    pub program: Program,
    conditions: FxHashMap<Condition, StepId>,
    monomials: FxHashMap<Monomial, StepId>,
}

/// The steps of a program for one launch. Each is worked out once, when it is first needed.
pub(super) struct Run<'p, F> {
    steps: &'p [Step],
    values: &'p mut [i64],
    input: &'p F,
}

impl Program {
    /// All that it can ask of a launch.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.0.iter().filter_map(|step| match step {
            Step::Input(input) => Some(*input),
            _ => None,
        })
    }

    /// `work` may ask for the steps up to `last`.
    #[inline]
    pub fn run<F: Fn(Input) -> i64, T>(
        &self,
        last: StepId,
        input: &F,
        work: impl FnOnce(&mut Run<'_, F>) -> T,
    ) -> T {
        let steps = &self.0[..=last as usize];
        let mut values = SmallVec::<[i64; USUAL_STEPS]>::new();
        values.resize(steps.len(), NOT_YET);
        work(&mut Run { steps, values: &mut values, input })
    }

    pub fn last(&self) -> StepId {
        self.0.len() as StepId - 1
    }
}

impl<F: Fn(Input) -> i64> Run<'_, F> {
    #[inline(always)]
    pub fn holds(&mut self, id: StepId) -> bool {
        self.value(id) == 1
    }

    #[inline(always)]
    fn value(&mut self, id: StepId) -> i64 {
        match self.values[id as usize] {
            NOT_YET => self.work_out(id),
            known => known,
        }
    }

    #[inline(always)]
    fn number(&mut self, id: StepId) -> Option<i64> {
        Some(self.value(id)).filter(|&it| it != LOST)
    }

    fn work_out(&mut self, id: StepId) -> i64 {
        let value = self.result(id).filter(|&it| it != NOT_YET).unwrap_or(LOST);
        self.values[id as usize] = value;
        value
    }

    #[inline(always)]
    fn result(&mut self, id: StepId) -> Option<i64> {
        Some(match self.steps[id as usize] {
            Step::Input(input) => (self.input)(input),
            Step::Lost => return None,
            Step::Sum(ref sum) => self.sum(sum)?,
            Step::Product(a, b) => self.number(a)?.checked_mul(self.number(b)?)?,
            Step::Quotient(a, b) => self.number(a)?.div_euclid(self.number(b)?.max(1)),
            Step::Least(a, b) => self.number(a)?.min(self.number(b)?),
            Step::Greatest(a, b) => self.number(a)?.max(self.number(b)?),
            Step::Power(exponent) => 1 << self.number(exponent)?.clamp(0, 62),
            Step::Filled(a) => i64::MAX >> (self.number(a)?.max(0).leading_zeros() - 1),
            Step::IsNatural(ref sum) => (self.sum(sum)? >= 0).into(),
            Step::All(ref items) => items.iter().all(|&it| self.holds(it)).into(),
            Step::Any(ref items) => items.iter().any(|&it| self.holds(it)).into(),
        })
    }

    #[inline(always)]
    fn sum(&mut self, sum: &Sum) -> Option<i64> {
        let mut total = sum.constant;
        for &(coefficient, id) in &sum.terms {
            total = total.checked_add(self.number(id)?.checked_mul(coefficient)?)?;
        }
        Some(total)
    }
}

impl<'l> Compiler<'l> {
    pub fn new(logic: &'l Logic) -> Self {
        Self {
            logic,
            program: Program::default(),
            conditions: FxHashMap::default(),
            monomials: FxHashMap::default(),
        }
    }

    fn add(&mut self, step: Step) -> StepId {
        self.program.0.push(step);
        self.program.last()
    }

    /// It must be settled.
    pub fn condition(&mut self, condition: Condition) -> StepId {
        if let Some(&known) = self.conditions.get(&condition) {
            return known;
        }
        let step = match self.logic.node(condition) {
            Node::Holds(poly) => self.sum(poly).map_or(Step::Lost, Step::IsNatural),
            Node::All(items) => Step::All(items.iter().map(|&it| self.condition(it)).collect()),
            Node::Any(items) => Step::Any(items.iter().map(|&it| self.condition(it)).collect()),
            Node::Lemma(_) => Step::Lost,
        };
        let id = self.add(step);
        self.conditions.insert(condition, id);
        id
    }

    fn sum(&mut self, poly: &Poly) -> Option<Sum> {
        let mut constant = 0;
        let mut terms = Vec::new();
        for term in poly.terms() {
            let coefficient = i64::try_from(term.coefficient).ok()?;
            match term.monomial.lead() {
                None => constant = coefficient,
                Some(atom) => terms.push((coefficient, self.monomial(atom, term.monomial))),
            }
        }
        Some(Sum { constant, terms: terms.into() })
    }

    fn poly(&mut self, poly: &Poly) -> StepId {
        match self.sum(poly) {
            Some(Sum { constant: 0, terms }) if let [(1, only)] = *terms => only,
            sum => self.add(sum.map_or(Step::Lost, Step::Sum)),
        }
    }

    /// `atom` leads it.
    fn monomial(&mut self, atom: Atom, monomial: Monomial) -> StepId {
        if let Some(&known) = self.monomials.get(&monomial) {
            return known;
        }
        let step = match (monomial.rest().lead(), self.logic.meaning(atom)) {
            (Some(next), _) => Step::Product(
                self.monomial(atom, atom.into()),
                self.monomial(next, monomial.rest()),
            ),
            (None, Meaning::Input(input)) => Step::Input(*input),
            (None, Meaning::Named(poly)) => self.sum(poly).map_or(Step::Lost, Step::Sum),
            (None, Meaning::Quotient(a, b)) => Step::Quotient(self.poly(a), self.poly(b)),
            (None, Meaning::Least(a, b)) => Step::Least(self.poly(a), self.poly(b)),
            (None, Meaning::Greatest(a, b)) => Step::Greatest(self.poly(a), self.poly(b)),
            (None, Meaning::Power(exponent)) => Step::Power(self.poly(exponent)),
            (None, Meaning::Filled(a)) => Step::Filled(self.poly(a)),
            (None, Meaning::Free) => Step::Lost,
        };
        let id = self.add(step);
        self.monomials.insert(monomial, id);
        id
    }
}
