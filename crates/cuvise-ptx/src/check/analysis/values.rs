//! Single assignment: each use of a register is given the one value that it sees.
//!
//! A value stands for the result of the latest run of its definition. Two uses in one block that see
//! the same value therefore see the same bits, however often the register was written in between.
//! A register that might be read before it is written starts as zero, and the checked kernel must
//! see to that.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::flow::{BlockId, Flow};
use super::history::{History, Point};
use super::instructions_in;
use super::joins::Joins;
use crate::check::Field;
use crate::syntax::{Function, Space};
use crate::typed::{Address, Body, Instruction, Meaning, Name, Register};

/// A position among the values. Only a [`Value::Either`] refers to later ones.
pub(in crate::check) type ValueId = usize;

/// How a value comes about. Arithmetic wraps at its bits, and no shift is by that many or more.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::check) enum Value {
    /// Any number up to this one.
    AtMost(u64),
    Constant(u64),
    /// All of the kernel's parameter of this index. The indices after the last parameter's are those of
    /// [`Values::fields`].
    Parameter(usize),
    /// The address of a variable in its own space, by its position in [`Values::variables`].
    Variable(usize),
    /// Its generic address.
    Generic(usize),
    Add(ValueId, ValueId),
    Subtract(ValueId, ValueId),
    Multiply(ValueId, ValueId),
    And(ValueId, ValueId),
    /// `or` or `xor`.
    Combine(ValueId, ValueId),
    /// The unsigned quotient by a constant that is not zero, as of a shift to the right.
    Divide(ValueId, u64),
    /// The same, but signed, so it is that only if the sign bit is clear.
    DivideSigned(ValueId, u64),
    /// Extended with zeros.
    Widen(ValueId),
    /// Extended with its sign.
    WidenSigned(ValueId),
    /// Its low bits.
    Narrow(ValueId),
    /// Some address as a generic one, a generic one in its own space, or one in another block of the cluster. Its
    /// low bits stay the same.
    Relocate(ValueId),
    /// One of several.
    Either(Vec<ValueId>),
}

/// A register that a value was put in.
#[derive(Clone, Copy)]
pub(in crate::check) struct Holder<'a> {
    pub name: Name<'a>,
    pub register: Register,
}

pub(in crate::check) struct Values<'a> {
    pub all: Vec<Value>,
    /// The width of each.
    pub bits: Vec<u32>,
    /// The variables whose address is used.
    pub variables: Vec<Name<'a>>,
    /// The 64-bit words that are read from fixed places in parameters that are structs.
    pub fields: Vec<Field>,
    /// The registers that must start as zero.
    pub unset: Vec<Holder<'a>>,
    /// What the kernel converts to a global address, and so takes for a pointer.
    pub pointers: Vec<ValueId>,
    /// Whether any of the [joins](Joins) are.
    pub is_rough: bool,
    holders: FxHashMap<ValueId, Holder<'a>>,
    history: History,
    known: FxHashMap<(Value, u32), ValueId>,
    /// The address in each operand that is one, by the statement and the name of its base.
    bases: FxHashMap<(usize, &'a str), ValueId>,
}

impl Value {
    fn operands(&self) -> impl Iterator<Item = ValueId> {
        use Value::*;
        let (few, many) = match *self {
            AtMost(_) | Constant(_) | Parameter(_) | Variable(_) | Generic(_) => {
                ([None; 2], &[][..])
            }
            Add(a, b) | Subtract(a, b) | Multiply(a, b) | And(a, b) | Combine(a, b) => {
                ([Some(a), Some(b)], &[][..])
            }
            Divide(a, _)
            | DivideSigned(a, _)
            | Widen(a)
            | WidenSigned(a)
            | Narrow(a)
            | Relocate(a) => ([Some(a), None], &[][..]),
            Either(ref all) => ([None; 2], &all[..]),
        };
        few.into_iter().flatten().chain(many.iter().copied())
    }
}

impl<'a> Values<'a> {
    pub fn of(function: &Function<'a>, body: &Body<'a>, flow: &Flow) -> Self {
        let Joins { unset, by_block, is_rough } = Joins::of(body, flow);
        let mut values = Self {
            all: Vec::new(),
            bits: Vec::new(),
            variables: Vec::new(),
            fields: Vec::new(),
            unset: Vec::new(),
            pointers: Vec::new(),
            is_rough: is_rough.contains(&true),
            holders: FxHashMap::default(),
            history: History::new(flow, is_rough),
            known: FxHashMap::default(),
            bases: FxHashMap::default(),
        };
        for Holder { register, .. } in &unset {
            let zero = values.constant(0, register.ty.bits());
            values.history.define(flow, register.id, Point { block: 0, before: 0 }, zero);
        }
        values.unset = unset;
        let mut joined = Vec::new();
        for id in flow.walk() {
            let block = &flow.blocks[id];
            values.history.enter(flow, id);
            for &holder in &by_block[id] {
                let value = values.fresh(Value::Either(Vec::new()), holder.register.ty.bits());
                values.define(
                    flow,
                    holder,
                    Point { block: id, before: block.statements.start },
                    value,
                );
                joined.push((id, holder.register, value));
            }
            for (at, instruction) in instructions_in(body, block) {
                values.run(function, flow, instruction, Point { block: id, before: at });
            }
        }
        values.connect(flow, joined);
        values
    }

    /// Gives each join the values that reach it.
    fn connect(&mut self, flow: &Flow, joined: Vec<(BlockId, Register, ValueId)>) {
        let mut anything = FxHashMap::default();
        for (id, register, value) in joined {
            let at_end = |&block: &BlockId| {
                self.history.find(flow, register.id, Point { block, before: usize::MAX })
            };
            let inputs = match self.history.is_rough(register.id) {
                false => flow.blocks[id].predecessors.iter().filter_map(at_end).collect(),
                true => vec![*anything.entry(register.id).or_insert_with(|| self.any_of(register))],
            };
            self.all[value] = Value::Either(inputs);
        }
    }

    /// One of all that `register` ever has. As a chain of pairs, it is quick to bring up to date.
    fn any_of(&mut self, register: Register) -> ValueId {
        let bits = register.ty.bits();
        let nothing = self.fresh(Value::Either(Vec::new()), bits);
        let all = self.history.all(register.id);
        all.into_iter().fold(nothing, |any, it| self.fresh(Value::Either(vec![any, it]), bits))
    }

    /// Goes through the values in order, again and again, until `update` changes none. It says if it has
    /// changed one, and is spared those whose operands are as it last saw them.
    pub(super) fn settle(&self, mut update: impl FnMut(ValueId) -> bool) {
        let mut users = vec![Vec::new(); self.all.len()];
        for (id, value) in self.all.iter().enumerate() {
            value.operands().for_each(|operand| users[operand].push(id));
        }
        let mut due: BTreeSet<_> = (0..self.all.len()).collect();
        let mut next = 0;
        while let Some(&id) = due.range(next..).next().or(due.first()) {
            due.remove(&id);
            next = id + 1;
            if update(id) {
                due.extend(&users[id]);
            }
        }
    }

    fn run(
        &mut self,
        function: &Function<'a>,
        flow: &Flow,
        instruction: &Instruction<'a>,
        point: Point,
    ) {
        for operand in &instruction.operands {
            if let crate::typed::Operand::Address(Address { base: Some(base), .. }) = operand {
                let bits = base.register().map_or(address_bits(*base), |it| it.ty.bits());
                let value = self.name(flow, *base, bits, point);
                self.bases.insert((point.before, base.text), value);
            }
        }
        let result = self.meaning(function, flow, instruction, point);
        let mut results = Vec::new();
        for name in instruction.written() {
            let Some(register) = name.register() else { continue };
            let result = self.field(function, instruction, name, point.before).or(result);
            let bits = register.ty.bits();
            let is_whole = register.lanes == 1 && register.part.is_none();
            let new = result.filter(|&value| is_whole && self.bits[value] == bits);
            let mut value = new.unwrap_or_else(|| self.unknown(bits));
            if instruction.guard.is_some() {
                let old = self.history.find(flow, register.id, point);
                value = self.fresh(Value::Either(old.into_iter().chain([value]).collect()), bits);
            }
            results.push((Holder { name, register }, value));
        }
        for (holder, value) in results {
            self.define(flow, holder, Point { before: point.before + 1, ..point }, value);
        }
    }

    fn define(&mut self, flow: &Flow, holder: Holder<'a>, point: Point, value: ValueId) {
        self.history.define(flow, holder.register.id, point, value);
        if holder.register.lanes == 1 && holder.register.part.is_none() {
            self.holders.entry(value).or_insert(holder);
        }
    }

    /// The value that a whole register has just before statement `at`.
    pub fn read(&self, flow: &Flow, name: Name<'a>, at: usize) -> Option<ValueId> {
        let register = name.register().filter(|it| it.lanes == 1 && it.part.is_none())?;
        self.history.find(flow, register.id, Point { block: flow.block_of(at)?, before: at })
    }

    /// The value that a holder has at the end of `block`.
    pub(super) fn at_end(
        &self,
        flow: &Flow,
        holder: Holder<'a>,
        block: BlockId,
    ) -> Option<ValueId> {
        self.history.find(flow, holder.register.id, Point { block, before: usize::MAX })
    }

    /// The value of the base of an address in statement `at`.
    pub fn base(&self, address: &Address<'a>, at: usize) -> Option<ValueId> {
        self.bases.get(&(at, address.base?.text)).copied()
    }

    /// A register that has `value` just before statement `at`, if one is known to.
    pub fn holder(&self, flow: &Flow, value: ValueId, at: usize) -> Option<Holder<'a>> {
        self.holders.get(&value).copied().filter(|it| self.read(flow, it.name, at) == Some(value))
    }

    /// The value of a register, or the address of a variable, if it has `bits`.
    pub(super) fn name(&mut self, flow: &Flow, name: Name<'a>, bits: u32, point: Point) -> ValueId {
        let is_short_parameter = bits == 32 && matches!(name.meaning, Meaning::Parameter(_));
        if name.space().is_some() && bits >= address_bits(name) || is_short_parameter {
            let known = self.variables.iter().position(|it| it.meaning == name.meaning);
            let index = known.unwrap_or(self.variables.len());
            self.variables.extend(known.is_none().then_some(name));
            return self.shared(Value::Variable(index), bits);
        }
        let value = self.read(flow, name, point.before);
        value.filter(|&value| self.bits[value] == bits).unwrap_or_else(|| self.unknown(bits))
    }

    pub(super) fn constant(&mut self, value: u64, bits: u32) -> ValueId {
        self.shared(Value::Constant(value & mask(bits)), bits)
    }

    pub(super) fn unknown(&mut self, bits: u32) -> ValueId {
        self.fresh(Value::AtMost(mask(bits)), bits)
    }

    /// A value that equals no other.
    pub(super) fn fresh(&mut self, value: Value, bits: u32) -> ValueId {
        self.all.push(value);
        self.bits.push(bits);
        self.all.len() - 1
    }

    /// A value that its operands determine, and so is the same wherever it is computed.
    pub(super) fn shared(&mut self, value: Value, bits: u32) -> ValueId {
        if let Some(&known) = self.known.get(&(value.clone(), bits)) {
            return known;
        }
        let id = self.fresh(value.clone(), bits);
        self.known.insert((value, bits), id);
        id
    }
}

/// The greatest number of this many bits, or of 64.
pub(in crate::check) fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

/// The fewest bits that hold a variable's address in its own space.
fn address_bits(variable: Name<'_>) -> u32 {
    if variable.space() == Some(Space::Shared) { 32 } else { 64 }
}
