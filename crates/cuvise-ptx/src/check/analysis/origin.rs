//! Which argument or variable an address was computed from.
//!
//! This only chooses what an address is tested against. If it chose wrongly, a right access would be
//! reported, so where there is doubt it chooses nothing, and the address is searched for.
//!
//! PTX does not say which 64-bit parameters are pointers. A first round takes each for one, and
//! keeps those that are the sole source of some address. A second traces with those alone.

use super::flow::Flow;
use super::instructions_in;
use super::values::{Value, ValueId, Values};
use crate::syntax::Space;
use crate::typed::{Body, Memory, StateSpace};

/// What an address can be traced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::check) enum Root {
    Parameter(usize),
    /// By its position in [`Values::variables`].
    Variable(usize),
}

/// The most parameters that an address is tested against one by one.
const MAX_CHOICES: u32 = 3;

/// Some of the first 64 parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::check) struct Parameters(u64);

impl Parameters {
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..64).filter(move |index| self.0 >> index & 1 == 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// Zero, as a null pointer or a register that was never set is. Also: not yet known.
    Nothing,
    /// An index or a size.
    Number,
    /// 64 bits that may be a number or a pointer, such as those that were loaded.
    Word,
    Pointer(Root),
    /// One of a few parameters that are pointers.
    OneOf(Parameters),
    /// One of other pointers, or made of several.
    Mixed,
}

pub(in crate::check) struct Origins {
    all: Vec<Origin>,
    /// The parameters that are pointers. `None` during the first round.
    pointers: Option<Vec<usize>>,
}

impl Origin {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, origin) | (origin, Self::Nothing) => origin,
            _ if self == other => self,
            (Self::Number | Self::Word, Self::Number | Self::Word) => Self::Word,
            _ => {
                let both = self.parameters().zip(other.parameters()).map(|(a, b)| a.0 | b.0);
                both.filter(|it| it.count_ones() <= MAX_CHOICES)
                    .map_or(Self::Mixed, |it| Self::OneOf(Parameters(it)))
            }
        }
    }

    fn parameters(self) -> Option<Parameters> {
        match self {
            Self::Pointer(Root::Parameter(index)) if index < 64 => Some(Parameters(1 << index)),
            Self::OneOf(parameters) => Some(parameters),
            _ => None,
        }
    }
}

impl Origins {
    pub fn of(body: &Body<'_>, flow: &Flow, values: &Values<'_>) -> Self {
        let first = Self::trace(values, None);
        let mut addresses = values.pointers.clone();
        for (at, instruction) in flow.blocks.iter().flat_map(|block| instructions_in(body, block)) {
            let Memory::Accesses(accesses) = instruction.memory() else { continue };
            let is_global =
                |space: Option<StateSpace>| space.is_none_or(|it| it.base() == Space::Global);
            let global = accesses.iter().filter(|access| is_global(access.space));
            addresses.extend(global.filter_map(|access| values.base(access.address, at)));
        }
        let parameter = |address| match first.root(address) {
            Some(Root::Parameter(index)) => Some(index),
            _ => None,
        };
        let mut pointers: Vec<_> = addresses.iter().copied().filter_map(parameter).collect();
        let choices = addresses.iter().filter_map(|&address| first.choices(address));
        pointers.extend(choices.flat_map(Parameters::iter));
        pointers.sort_unstable();
        pointers.dedup();
        Self::trace(values, Some(pointers))
    }

    pub fn root(&self, value: ValueId) -> Option<Root> {
        match self.all[value] {
            Origin::Pointer(root) => Some(root),
            _ => None,
        }
    }

    pub fn choices(&self, value: ValueId) -> Option<Parameters> {
        match self.all[value] {
            Origin::OneOf(parameters) => Some(parameters),
            _ => None,
        }
    }

    pub fn is_number(&self, value: ValueId) -> bool {
        self.all[value] == Origin::Number
    }

    pub fn is_pointer(&self, parameter: usize) -> bool {
        self.pointers.as_ref().is_none_or(|pointers| pointers.contains(&parameter))
    }

    /// Repeats until nothing changes. Each round finds a value's origin anew, so a sum may count as a
    /// number until the pointer in it is known. Only a choice among values keeps what earlier rounds
    /// found, which ends the iteration, since every cycle goes through one.
    fn trace(values: &Values<'_>, pointers: Option<Vec<usize>>) -> Self {
        let mut origins = Self { all: vec![Origin::Nothing; values.all.len()], pointers };
        values.settle(|id| {
            let origin = origins.find(values, id);
            std::mem::replace(&mut origins.all[id], origin) != origin
        });
        origins
    }

    fn find(&self, values: &Values<'_>, id: ValueId) -> Origin {
        use Origin::{Mixed, Nothing, Number, OneOf, Pointer, Word};
        let of = |value: ValueId| self.all[value];
        let is_long = values.bits[id] == 64;
        let is_offset = |origin| {
            matches!(origin, Nothing | Number) || origin == Word && self.pointers.is_some()
        };
        let add = |a, b| match (a, b) {
            (base @ (Pointer(_) | OneOf(_)), other) | (other, base @ (Pointer(_) | OneOf(_)))
                if is_offset(other) =>
            {
                base
            }
            (Pointer(_) | OneOf(_) | Mixed, _) | (_, Pointer(_) | OneOf(_) | Mixed) => Mixed,
            _ => a.or(b),
        };
        // A mask that keeps under five eighths of the bits leaves too few for a pointer.
        let is_small_mask = |value: ValueId| match values.all[value] {
            Value::Constant(mask) => mask >> (values.bits[id] * 5 / 8) == 0,
            _ => false,
        };
        match values.all[id] {
            // Rough joins mix values that never meet, so they name a pointer only if all are that one.
            Value::Constant(0) if values.is_rough => Number,
            Value::Constant(0) => Nothing,
            Value::AtMost(u64::MAX) if is_long => Word,
            Value::Constant(_) | Value::AtMost(_) => Number,
            Value::Parameter(index) if is_long && self.is_pointer(index) => {
                Pointer(Root::Parameter(index))
            }
            Value::Parameter(_) if is_long => Word,
            Value::Parameter(_) => Number,
            Value::Variable(index) | Value::Generic(index) => Pointer(Root::Variable(index)),
            Value::And(a, b) if is_small_mask(a) || is_small_mask(b) => Number,
            Value::Add(a, b) | Value::And(a, b) | Value::Combine(a, b) => add(of(a), of(b)),
            Value::Subtract(a, b) => match of(b) {
                Pointer(_) if of(a) == of(b) => Number,
                Pointer(_) | OneOf(_) | Mixed => Mixed,
                offset => add(of(a), offset),
            },
            // A pointer that was shifted down may be shifted up again.
            Value::Divide(a, _) | Value::DivideSigned(a, _) if is_long && of(a) != Number => Word,
            Value::Multiply(a, b) if of(a) == Word || of(b) == Word => Word,
            // So may one that is put together from its halves.
            Value::Multiply(_, b) if values.all[b] == Value::Constant(1 << 32) => Word,
            Value::Divide(..) | Value::DivideSigned(..) | Value::Multiply(..) => Number,
            Value::Narrow(a) => match of(a) {
                Pointer(Root::Variable(index))
                    if values.variables[index].space() != Some(Space::Global) =>
                {
                    of(a)
                }
                _ => Number,
            },
            Value::Widen(a) | Value::WidenSigned(a) | Value::Relocate(a) => of(a),
            Value::Either(ref all) => match all.iter().map(|&it| of(it)).fold(of(id), Origin::or) {
                OneOf(_) if values.is_rough => Mixed,
                origin => origin,
            },
        }
    }
}
