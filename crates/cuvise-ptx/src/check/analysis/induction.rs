//! What each round of a simple loop adds to a value.
//!
//! A value that a register holds at the loop's head is either *carried*, if the loop writes that register,
//! or *invariant*. Before the loop, the register of a carried value holds what the first round will see.
//! All of this is arithmetic modulo the values' bits, so it holds however they wrap.

use std::cell::Cell;

use super::formula::Formula;
use super::loops::SimpleLoop;
use super::{BlockId, Facts, Holder, Sum, Term, Value, ValueId, instructions_in, mask};
use crate::typed::{Comparison, Name, Opcode, Operand, Suffix, Type};

/// How many values one question may visit. They share operands, so there could be very many visits.
const MAX_VISITS: u32 = 512;

/// A stride's factor is under this, so its product with an amount cannot wrap.
const MAX_FACTOR: u64 = 1 << 24;

pub(in crate::check) struct Induction<'i, 'f, 'a> {
    facts: &'i Facts<'f, 'a>,
    shape: &'i SimpleLoop,
    visits_left: Cell<u32>,
}

/// What each round adds: `factor` times an amount of 32 bits. For a value of 32 bits, the factor is 1.
pub(in crate::check) struct Stride<'a> {
    pub factor: i64,
    pub amount: Formula<'a>,
    pub is_signed: bool,
    /// The amount once more, to compare with others.
    pub sum: Sum,
}

/// How an address moves.
pub(in crate::check) struct Walk<'a> {
    pub stride: Stride<'a>,
    /// With one, the amount is added to this index, and the address moves by the factor times the change
    /// in the widened index. That is the same until the index wraps.
    pub index: Option<Widening<'a>>,
}

/// An index of 32 bits that is extended to 64.
pub(in crate::check) struct Widening<'a> {
    pub first: Formula<'a>,
    pub is_signed: bool,
}

/// A loop goes round again as long as `counter relation end` holds.
pub(in crate::check) struct Counter<'a> {
    /// What the first round compares.
    pub first: Formula<'a>,
    pub stride: Stride<'a>,
    pub relation: Relation,
    pub end: Formula<'a>,
    pub bits: u32,
    pub is_signed: bool,
    /// Where the kernel puts the result.
    pub predicate: Name<'a>,
}

#[derive(Clone, Copy)]
pub(in crate::check) enum Relation {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Unequal,
}

impl Stride<'_> {
    /// Whether it is above 0, if it is constant.
    pub fn is_upward(&self) -> Option<bool> {
        let amount = self.sum.terms.is_empty().then_some(self.sum.constant as u32)?;
        Some((self.is_signed && amount.cast_signed() < 0) == (self.factor < 0))
    }

    /// The size of the amount, if that is constant.
    pub fn constant_size(&self) -> Option<u32> {
        let amount = self.sum.terms.is_empty().then_some(self.sum.constant as u32)?;
        Some(if self.is_signed { (amount as i32).unsigned_abs() } else { amount })
    }
}

impl Relation {
    /// The one that holds where `comparison` does, or with `is_negated` where it does not.
    fn of(comparison: Comparison, is_negated: bool) -> Option<Self> {
        use Comparison::*;
        Some(match (comparison, is_negated) {
            (Lt | Lo, false) | (Ge | Hs, true) => Self::Less,
            (Le | Ls, false) | (Gt | Hi, true) => Self::AtMost,
            (Gt | Hi, false) | (Le | Ls, true) => Self::Greater,
            (Ge | Hs, false) | (Lt | Lo, true) => Self::AtLeast,
            (Ne, false) | (Eq, true) => Self::Unequal,
            _ => return None,
        })
    }

    fn swapped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Unequal => Self::Unequal,
        }
    }
}

fn constant(constant: u64) -> Sum {
    Sum { terms: Vec::new(), constant }
}

fn only(value: ValueId) -> Sum {
    Sum { terms: vec![Term { value, factor: 1 }], constant: 0 }
}

impl<'i, 'f, 'a> Induction<'i, 'f, 'a> {
    /// It serves one question. The kernel's joins must be exact.
    pub fn of(facts: &'i Facts<'f, 'a>, shape: &'i SimpleLoop) -> Self {
        Self { facts, shape, visits_left: Cell::new(MAX_VISITS) }
    }

    /// What `value` is in the first round.
    pub fn first(&self, value: ValueId) -> Option<Formula<'a>> {
        self.formula(&self.linear(value)?)
    }

    pub fn is_invariant(&self, value: ValueId) -> bool {
        self.visit().is_some()
            && match (self.holder(value), &self.facts.values.all[value]) {
                (Some(holder), _) => self.at_end(holder, self.shape.before) == Some(value),
                (_, Value::Constant(_)) => true,
                (_, &(Value::Add(a, b) | Value::Subtract(a, b) | Value::Multiply(a, b))) => {
                    self.is_invariant(a) && self.is_invariant(b)
                }
                (_, &(Value::Widen(a) | Value::WidenSigned(a) | Value::Narrow(a))) => {
                    self.is_invariant(a)
                }
                _ => false,
            }
    }

    /// A register that has `value` all through the loop.
    pub fn invariant_holder(&self, value: ValueId) -> Option<Holder<'a>> {
        self.holder(value).filter(|_| self.is_invariant(value))
    }

    /// How an address of 64 bits moves. `None` too if it does not.
    pub fn walk(&self, address: ValueId) -> Option<Walk<'a>> {
        let mut moving = self.linear(address)?.terms;
        moving.retain(|term| !self.is_invariant(term.value));
        if let [Term { value, factor }] = moving[..]
            && self.holder(value).is_none()
            && let Some((index, is_signed)) = self.widened(value)
        {
            let stride = Stride { factor: factor as i64, ..self.stride(index)? };
            let index = Some(Widening { first: self.first(index)?, is_signed });
            return (stride.factor.unsigned_abs() < MAX_FACTOR).then_some(Walk { stride, index });
        }
        Some(Walk { stride: self.stride(address)?, index: None })
    }

    /// What decides if the branch at the end of `exit` stays in the loop.
    pub fn counter(&self, exit: BlockId) -> Option<Counter<'a>> {
        let Facts { body, flow, .. } = self.facts;
        let branch = self.facts.last_of(exit).filter(|it| it.mnemonic.opcode == Opcode::Bra)?;
        let guard = branch.guard?;
        let next = flow.block_of(flow.blocks[exit].statements.end)?;
        let leaves_if_taken = self.shape.blocks.contains(&next);

        let sets = |name: &Name<'a>| name.register() == guard.predicate.register();
        let all = instructions_in(body, &flow.blocks[exit]);
        let (at, _) = all.filter(|(_, it)| it.written().iter().any(sets)).last()?;
        let counter = self.comparison(at, guard.is_negated != leaves_if_taken)?;
        (counter.stride.constant_size() != Some(0)).then_some(counter)
    }

    /// The same for the predicate that the statement `at` sets, or with `is_negated` for its opposite. Its stride may be 0.
    pub fn comparison(&self, at: usize, is_negated: bool) -> Option<Counter<'a>> {
        let Facts { flow, values, .. } = self.facts;
        let setp = self.facts.instruction_at(at);
        let (Opcode::Setp, None, &[Suffix::Comparison(comparison), Suffix::Type(ty)]) =
            (setp.mnemonic.opcode, setp.guard, &setp.mnemonic.suffixes[..])
        else {
            return None;
        };
        let [Operand::Name(predicate), left, right] = &setp.operands[..] else { return None };
        let is_signed = match (ty, comparison) {
            (Type::U32 | Type::U64 | Type::B32 | Type::B64, _) => false,
            (_, Comparison::Lo | Comparison::Ls | Comparison::Hi | Comparison::Hs) => return None,
            (Type::S32 | Type::S64, _) => true,
            _ => return None,
        };
        let bits = ty.bits();
        let relation = Relation::of(comparison, is_negated)?;

        let value_of = |operand: &Operand<'a>| match *operand {
            Operand::Name(name) => {
                values.read(flow, name, at).filter(|&it| values.bits[it] == bits)
            }
            _ => None,
        };
        let as_end = |operand: &Operand<'a>| match *operand {
            Operand::Integer(end) => Some(Formula::Constant(end)),
            _ => self.first(value_of(operand).filter(|&it| self.is_invariant(it))?),
        };
        let (counter, relation, end) = match as_end(right) {
            Some(end) => (value_of(left)?, relation, end),
            None => (value_of(right)?, relation.swapped(), as_end(left)?),
        };
        let first = self.first(counter)?;
        let stride = match self.is_invariant(counter) {
            true => Stride {
                factor: 1,
                amount: Formula::Constant(0),
                is_signed: true,
                sum: constant(0),
            },
            false => self.stride(counter)?,
        };
        Some(Counter { first, stride, relation, end, bits, is_signed, predicate: *predicate })
    }

    /// `None` too if it is known to be 0.
    fn stride(&self, value: ValueId) -> Option<Stride<'a>> {
        let Facts { values, numbers, .. } = self.facts;
        let bits = values.bits[value];
        let step = self.step(value)?;
        let expand = |sum: Sum, term: &Term| sum.plus(numbers.sum(term.value), term.factor, bits);
        let sum = step.terms.iter().fold(constant(step.constant), expand);
        match (bits, &sum.terms[..], sum.constant) {
            (_, [], 0) => None,
            (32, [], _) => Some(Stride {
                factor: 1,
                amount: Formula::Constant(sum.constant),
                is_signed: true,
                sum,
            }),
            (32, ..) => {
                Some(Stride { factor: 1, amount: self.formula(&step)?, is_signed: true, sum })
            }
            (64, [], bytes) => {
                let zeros = bytes.trailing_zeros().min(MAX_FACTOR.ilog2() - 1);
                let amount = u64::from(i32::try_from(bytes as i64 >> zeros).ok()? as u32);
                let sum = constant(amount);
                Some(Stride {
                    factor: 1 << zeros,
                    amount: Formula::Constant(amount),
                    is_signed: true,
                    sum,
                })
            }
            (64, &[Term { value, factor }], 0) if (factor as i64).unsigned_abs() < MAX_FACTOR => {
                let is_small = numbers.greatest(value) <= mask(32);
                let (narrow, is_signed) =
                    self.widened(value).or(is_small.then_some((value, false)))?;
                let wide = self.first(Some(value).filter(|&it| self.is_invariant(it))?)?;
                let amount = Formula::Narrow(wide.into());
                let sum = numbers.sum(narrow).clone();
                Some(Stride { factor: factor as i64, amount, is_signed, sum })
            }
            _ => None,
        }
    }

    /// What each round adds to `value`, as a sum of invariants.
    fn step(&self, value: ValueId) -> Option<Sum> {
        let bits = self.facts.values.bits[value];
        let mut step = Sum::default();
        for term in self.linear(value)?.terms.iter().filter(|it| !self.is_invariant(it.value)) {
            step = step.plus(&self.step_of_term(term.value)?, term.factor, bits);
        }
        Some(step)
    }

    fn step_of_term(&self, value: ValueId) -> Option<Sum> {
        let Facts { values, numbers, .. } = self.facts;
        let bits = values.bits[value];
        if let Some(holder) = self.holder(value) {
            let next = self.linear(self.at_end(holder, self.shape.latch)?)?;
            let step = next.plus(&only(value), u64::MAX, bits);
            return step.terms.iter().all(|it| self.is_invariant(it.value)).then_some(step);
        }
        match values.all[value] {
            Value::Multiply(a, b) | Value::Multiply(b, a) if self.is_invariant(b) => {
                let step = self.step(a).filter(|it| it.terms.is_empty())?;
                Some(Sum::default().plus(&self.linear(b)?, step.constant, bits))
            }
            Value::Narrow(wide) if bits == 32 => {
                let step = self.step(wide)?;
                let mut low = Sum::default().plus(&constant(step.constant), 1, bits);
                for term in step.terms {
                    let (narrow, _) = self.widened(term.value)?;
                    low = low.plus(numbers.sum(narrow), term.factor, bits);
                }
                low.terms.iter().all(|it| self.is_invariant(it.value)).then_some(low)
            }
            _ => None,
        }
    }

    /// `value` as a sum, in which a value that the head has in a register is one term.
    fn linear(&self, value: ValueId) -> Option<Sum> {
        self.visit()?;
        let values = &self.facts.values;
        let bits = Some(values.bits[value]).filter(|bits| matches!(bits, 32 | 64))?;
        Some(match values.all[value] {
            Value::Constant(value) => constant(value),
            _ if self.holder(value).is_some() => only(value),
            Value::Add(a, b) => self.linear(a)?.plus(&self.linear(b)?, 1, bits),
            Value::Subtract(a, b) => self.linear(a)?.plus(&self.linear(b)?, u64::MAX, bits),
            Value::Multiply(a, b) => match [(a, &values.all[b]), (b, &values.all[a])] {
                [(other, &Value::Constant(factor)), _] | [_, (other, &Value::Constant(factor))] => {
                    Sum::default().plus(&self.linear(other)?, factor, bits)
                }
                _ => only(value),
            },
            _ => only(value),
        })
    }

    fn formula(&self, sum: &Sum) -> Option<Formula<'a>> {
        sum.terms.iter().try_fold(Formula::Constant(sum.constant), |formula, term| {
            Some(formula.plus(self.formula_of_term(term.value)?, term.factor))
        })
    }

    fn formula_of_term(&self, value: ValueId) -> Option<Formula<'a>> {
        if let Some(holder) = self.holder(value) {
            return Some(Formula::Register(holder.name));
        }
        Some(match self.facts.values.all[value] {
            Value::Multiply(a, b) => Formula::Multiply([self.first(a)?, self.first(b)?].into()),
            Value::Narrow(wide) => Formula::Narrow(self.first(wide)?.into()),
            _ => {
                let (narrow, is_signed) = self.widened(value)?;
                Formula::Widen { narrow: self.first(narrow)?.into(), is_signed }
            }
        })
    }

    /// The 32 bits that `value` extends, and whether it does so with their sign.
    fn widened(&self, value: ValueId) -> Option<(ValueId, bool)> {
        let values = &self.facts.values;
        match values.all[value] {
            Value::Widen(narrow) if values.bits[narrow] == 32 => Some((narrow, false)),
            Value::WidenSigned(narrow) if values.bits[narrow] == 32 => Some((narrow, true)),
            _ => None,
        }
    }

    /// A register that has `value` at the head.
    fn holder(&self, value: ValueId) -> Option<Holder<'a>> {
        let Facts { flow, values, .. } = self.facts;
        values.holder(flow, value, flow.blocks[self.shape.head].statements.start)
    }

    fn at_end(&self, holder: Holder<'a>, block: BlockId) -> Option<ValueId> {
        self.facts.values.at_end(&self.facts.flow, holder, block)
    }

    fn visit(&self) -> Option<()> {
        self.visits_left.set(self.visits_left.get().checked_sub(1)?);
        Some(())
    }
}
