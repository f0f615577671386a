//! In which rounds of a loop a masked access is made.
//!
//! Triton masks each load of a tile, by its guard or by giving it a size of 0. The masks that are followed here let
//! it be made in the first so many rounds: each is fixed for the loop, or compares a number that moves towards a limit.

use super::{Need, Rest};
use crate::check::analysis::{
    Counter, Definer, Definitions, Facts, Induction, Relation, SimpleLoop, Value, ValueId,
};
use crate::typed::{Instruction, Name, Opcode, Operand, Type};

/// Through how many instructions the masks of an access are followed.
const MAX_DEPTH: u32 = 6;

/// An access is made only while this holds.
pub(in crate::check) enum Mask<'a> {
    /// The predicate has this value when the loop is entered.
    Predicate(Name<'a>, bool),
    /// The size is not 0 then.
    Size(Name<'a>),
    /// Its number does not move.
    Comparison(Counter<'a>),
    /// It holds no more once it has failed, until its number wraps.
    While(Counter<'a>),
}

/// All of an access's masks.
pub(super) struct Masks<'a> {
    pub all: Vec<Mask<'a>>,
    /// Its size where they hold, if that is an operand.
    pub size: Option<u64>,
}

struct Finder<'s, 'f, 'a> {
    facts: &'s Facts<'f, 'a>,
    definitions: &'s Definitions<'f, 'a>,
    shape: &'s SimpleLoop,
    masks: Masks<'a>,
}

impl<'a> Masks<'a> {
    pub const NONE: Self = Self { all: Vec::new(), size: None };

    pub fn of<'f>(
        facts: &Facts<'f, 'a>,
        definitions: &Definitions<'f, 'a>,
        shape: &SimpleLoop,
        need: &Need<'f, 'a>,
    ) -> Option<Self> {
        let mut finder = Finder { facts, definitions, shape, masks: Self::NONE };
        if let Some(guard) = need.instruction.guard {
            finder.predicate(guard.predicate, !guard.is_negated, need.at, MAX_DEPTH)?;
        }
        match need.rest {
            Rest::Nothing => {}
            Rest::Unless(&Operand::Name(it)) => finder.predicate(it, false, need.at, MAX_DEPTH)?,
            Rest::Size(size) => {
                finder.size(size, need.at, MAX_DEPTH)?;
                finder.masks.size.filter(|it| (1..=need.alignment).contains(it))?;
            }
            _ => return None,
        }
        Some(finder.masks)
    }
}

impl<'f, 'a> Finder<'_, 'f, 'a> {
    /// Adds that `name` is `wanted` before the statement `at`.
    fn predicate(&mut self, name: Name<'a>, wanted: bool, at: usize, depth: u32) -> Option<()> {
        if let Some(held) = self.fixed(name, at) {
            self.masks.all.push(Mask::Predicate(held, wanted));
            return Some(());
        }
        let depth = depth.checked_sub(1)?;
        let (at, instruction) = self.definer(name, at)?;
        if let (Opcode::And, true, &[_, Operand::Name(one), Operand::Name(other)]) =
            (instruction.mnemonic.opcode, wanted, &instruction.operands[..])
        {
            self.predicate(one, true, at, depth)?;
            return self.predicate(other, true, at, depth);
        }
        let counter = Induction::of(self.facts, self.shape).comparison(at, !wanted)?;
        if counter.stride.constant_size() == Some(0) {
            self.masks.all.push(Mask::Comparison(counter));
            return Some(());
        }
        let goes_up = counter.stride.is_upward()?;
        let ends = match counter.relation {
            Relation::Less | Relation::AtMost => goes_up,
            Relation::Greater | Relation::AtLeast => !goes_up,
            Relation::Unequal => false,
        };
        ends.then(|| self.masks.all.push(Mask::While(counter)))
    }

    /// Adds that `size` is not 0 before the statement `at`.
    fn size(&mut self, size: &Operand<'a>, at: usize, depth: u32) -> Option<()> {
        if let Some(bytes) = self.facts.constant(size, at) {
            self.masks.size = Some(bytes);
            return Some(());
        }
        let &Operand::Name(name) = size else { return None };
        let depth = depth.checked_sub(1)?;
        if let Some(held) = self.fixed(name, at) {
            let value = self.facts.values.read(&self.facts.flow, name, at)?;
            self.masks.size = Some(self.only_size(value, depth)?);
            self.masks.all.push(Mask::Size(held));
            return Some(());
        }
        let (at, instruction) = self.definer(name, at)?;
        let (Opcode::Selp, [_, one, other, Operand::Name(choice)]) =
            (instruction.mnemonic.opcode, &instruction.operands[..])
        else {
            return None;
        };
        let (size, wanted) = match [one, other].map(|it| self.facts.constant(it, at)) {
            [_, Some(0)] => (one, true),
            [Some(0), _] => (other, false),
            _ => return None,
        };
        self.predicate(*choice, wanted, at, depth)?;
        self.size(size, at, depth)
    }

    /// The one number besides 0 that `value` can be.
    fn only_size(&self, value: ValueId, depth: u32) -> Option<u64> {
        match self.facts.values.all[value] {
            Value::Constant(size) => Some(size),
            Value::Either(ref both) if both.len() == 2 => {
                let depth = depth.checked_sub(1)?;
                let [one, other] = [both[0], both[1]].map(|it| self.only_size(it, depth));
                let (one, other) = (one?, other?);
                (one == other || one.min(other) == 0).then_some(one.max(other))
            }
            _ => None,
        }
    }

    /// A register that has, when the loop is entered, what `name` has in each round before the statement `at`.
    fn fixed(&self, name: Name<'a>, at: usize) -> Option<Name<'a>> {
        let value = self.facts.values.read(&self.facts.flow, name, at)?;
        let holder = Induction::of(self.facts, self.shape).invariant_holder(value)?;
        matches!(holder.register.ty, Type::Pred | Type::B32 | Type::U32 | Type::S32)
            .then_some(holder.name)
    }

    /// The instruction of the same round that has set `name`.
    fn definer(&self, name: Name<'a>, at: usize) -> Option<(usize, &'f Instruction<'a>)> {
        let flow = &self.facts.flow;
        let Definer::Instruction { instruction, at, .. } =
            self.definitions.all[self.definitions.read(flow, name, at)?]
        else {
            return None;
        };
        let is_plain =
            instruction.guard.is_none() && instruction.operands[0] == Operand::Name(name);
        (is_plain && self.shape.blocks.contains(&flow.block_of(at)?)).then_some((at, instruction))
    }
}
