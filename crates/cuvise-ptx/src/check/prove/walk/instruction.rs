//! Which rule each instruction has. The result of any other is unknown.
//!
//! A form counts only if it has exactly the suffixes written here. `.sat`, `.cc` and the like therefore fall
//! through.

use std::rc::Rc;

use super::predicate::{Predicate, PredicateId};
use super::{Basis, Value, Walk};
use crate::check::analysis::{Definer, DefinitionId, mask};
use crate::check::prove::logic::{Context, Interval};
use crate::check::prove::rules::{Number, Relation, Rules};
use crate::typed::{
    Address, Comparison, Flag, Instruction, Name, Opcode, Operand, Operation, Register, StateSpace,
    Suffix, Type,
};

/// The most numbers whose `or` is compared part by part.
const MAX_PARTS: usize = 8;

/// One result of one instruction.
struct Step<'s, 'w, 'f, 'a> {
    walk: &'s mut Walk<'w, 'f, 'a>,
    instruction: &'f Instruction<'a>,
    at: usize,
    id: DefinitionId,
    /// Which of its results this is.
    position: usize,
    /// The width of that register.
    bits: u32,
    context: Context,
}

/// The bits of an integer type, and whether it is signed.
pub(super) fn integer(ty: Type) -> Option<(u32, bool)> {
    use Type::*;
    matches!(ty, B8 | B16 | B32 | B64 | U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64)
        .then(|| (ty.bits(), matches!(ty, S8 | S16 | S32 | S64)))
}

impl<'a> Walk<'_, '_, 'a> {
    pub(super) fn evaluate(&mut self, id: DefinitionId, context: Context) -> Value {
        let Definer::Instruction { instruction, at, name } = self.definitions.all[id] else {
            return Value::Unknown;
        };
        let is_plain = |it: &Register| it.lanes == 1 && it.part.is_none() && it.ty.bits() <= 64;
        let Some(register) = name.register().filter(is_plain) else { return Value::Unknown };
        let bits = register.ty.bits();
        let results = match &instruction.operands[0] {
            Operand::Vector(all) => &all[..],
            Operand::Pair(both) => &both[..],
            only => std::slice::from_ref(only),
        };
        let is_own = |it: &Operand<'_>| *it == Operand::Name(name);
        let position =
            results.iter().position(is_own).filter(|&it| !results[it + 1..].iter().any(is_own));
        let Some(position) = position.filter(|_| self.bases[id] < Basis::Unset || bits == 1) else {
            return self.unknown(bits, context);
        };

        self.loaded_operands = 0;
        let mut step = Step { walk: self, instruction, at, id, position, bits, context };
        let value = match bits {
            1 => step.predicate().map(Value::Predicate),
            _ => step.number().filter(|it| it.bits == bits).map(|it| Value::Number(it.into())),
        };
        // Two such operands may stand for one atom, and yet differ.
        let value = value.filter(|_| self.loaded_operands < 2);
        let value = value.unwrap_or_else(|| self.unknown(bits, context));
        let Some(guard) = instruction.guard else { return value };
        let old = self.definitions.read(&self.facts.flow, name, at);
        let mut both = [value, old.map_or(Value::Unknown, |old| self.values[old].clone())];
        if guard.is_negated {
            both.reverse();
        }
        let predicate = self.predicate_in(guard.predicate, at);
        self.select(predicate, both, bits, context)
    }

    pub(super) fn unknown(&mut self, bits: u32, context: Context) -> Value {
        match bits {
            2..=64 => Value::Number(self.rules(context).unknown(bits).into()),
            _ => Value::Unknown,
        }
    }

    /// An operand of statement `at`, if it has `bits`.
    pub fn number(&mut self, operand: &Operand<'a>, bits: u32, at: usize) -> Option<Rc<Number>> {
        match *operand {
            Operand::Integer(value) => Some(self.rules(Context::ROOT).constant(value, bits).into()),
            Operand::Name(name) if name.register().is_some() => {
                let id = self.definitions.read(&self.facts.flow, name, at)?;
                let Value::Number(number) = &self.values[id] else { return None };
                self.loaded_operands += usize::from(self.bases[id] > Basis::Launch);
                (number.bits == bits).then(|| Rc::clone(number))
            }
            Operand::Name(name) => {
                let poly = self.given_value(name, bits)?;
                Some(self.rules(Context::ROOT).exact(poly, bits).into())
            }
            Operand::Offset(name, offset) if name.space().is_some() => {
                self.displaced(name, offset, bits, at).map(Rc::new)
            }
            _ => None,
        }
    }

    pub fn address(&mut self, address: &Address<'a>, bits: u32, at: usize) -> Option<Number> {
        self.displaced(address.base?, address.offset, bits, at)
    }

    fn displaced(&mut self, base: Name<'a>, offset: i64, bits: u32, at: usize) -> Option<Number> {
        let base = self.number(&Operand::Name(base), bits, at)?;
        let mut rules = self.rules(Context::ROOT);
        let offset = rules.constant(offset as u64, bits);
        Some(rules.add(&base, &offset))
    }
}

impl Step<'_, '_, '_, '_> {
    fn rules(&mut self) -> Rules<'_> {
        self.walk.rules(self.context)
    }

    fn get(&mut self, index: usize, bits: u32) -> Option<Rc<Number>> {
        self.walk.number(self.instruction.operands.get(index)?, bits, self.at)
    }

    fn literal(&self, index: usize) -> Option<u32> {
        match self.instruction.operands.get(index)? {
            Operand::Integer(value) => u32::try_from(*value).ok(),
            _ => None,
        }
    }

    fn number(&mut self) -> Option<Number> {
        let Instruction { mnemonic, operands, .. } = self.instruction;
        match (mnemonic.opcode, &mnemonic.suffixes[..]) {
            (Opcode::Ld, _) => self.load(),
            (Opcode::Mov, [Suffix::Type(ty)]) => self.moved(integer(*ty)?.0),
            _ if operands[0].register().is_none() => None,
            (Opcode::Cvt, [Suffix::Type(to), Suffix::Type(from)]) => self.convert(*to, *from),
            (Opcode::Cvta, [.., Suffix::Space(space), Suffix::Type(ty)]) => {
                let address = self.get(1, ty.bits())?;
                if *space == StateSpace::Global {
                    // Every GPU with 64-bit addresses maps global memory at its own addresses.
                    return Some(Rc::unwrap_or_clone(address));
                }
                self.walk.relocated(&address, space.base(), !mnemonic.has(Flag::To), self.context)
            }
            (Opcode::Selp, [Suffix::Type(ty)]) => self.selected(integer(*ty)?.0),
            (opcode, [Suffix::Type(ty)]) => self.arithmetic(opcode, *ty),
            (Opcode::Mul, [Suffix::Flag(half), Suffix::Type(ty)]) => self.product(*half, *ty),
            (Opcode::Mad, [Suffix::Flag(half), Suffix::Type(ty)]) => {
                let product = self.product(*half, *ty)?;
                let addend = self.get(3, product.bits)?;
                Some(self.rules().add(&product, &addend))
            }
            _ => None,
        }
    }

    /// A register that is wider than the type gets its sign, or zeros.
    fn load(&mut self) -> Option<Number> {
        let Instruction { mnemonic, operands, .. } = self.instruction;
        let (bits, is_signed) = integer(mnemonic.get()?)?;
        let bytes = bits as usize / 8;
        let parameter = match &operands[..] {
            [_, Operand::Address(address)] if mnemonic.has(StateSpace::Param) => {
                let address = address.plus((self.position * bytes) as u64);
                let address = self.walk.address(&address, 64, self.at);
                address.and_then(|it| self.walk.parameter(&it, bytes, self.id, self.context))
            }
            _ => None,
        };
        let any = Interval::of_type(bits, is_signed || bits >= 32 && bits == self.bits);
        let loaded = parameter.unwrap_or_else(|| self.rules().unknown_in(any, bits));
        let wide = self.bits;
        Some(self.rules().resize(&loaded, is_signed, wide))
    }

    fn moved(&mut self, bits: u32) -> Option<Number> {
        let half = bits / 2;
        match &self.instruction.operands[..] {
            [Operand::Vector(parts), _] if parts.len() == 2 => {
                let whole = self.get(1, bits)?;
                let shift = self.position as u32 * half;
                let mut rules = self.rules();
                let part = if shift == 0 {
                    Rc::unwrap_or_clone(whole)
                } else {
                    rules.shift_right(&whole, shift, false)
                };
                Some(rules.resize(&part, false, half))
            }
            [Operand::Name(_), Operand::Vector(parts)] if parts.len() == 2 => {
                let low = self.walk.number(&parts[0], half, self.at)?;
                let high = self.walk.number(&parts[1], half, self.at)?;
                let mut rules = self.rules();
                let [low, high] = [low, high].map(|it| rules.resize(&it, false, bits));
                let scale = rules.constant(1 << half, bits);
                let high = rules.multiply(&high, &scale);
                Some(rules.add(&low, &high))
            }
            [Operand::Name(_), _] => self.get(1, bits).map(Rc::unwrap_or_clone),
            _ => None,
        }
    }

    /// Either register may be wider than its type.
    fn convert(&mut self, to: Type, from: Type) -> Option<Number> {
        let [(to, is_to_signed), (from, is_signed)] = [integer(to)?, integer(from)?];
        let held = self.instruction.operands.get(1)?.register().map_or(from, |it| it.ty.bits());
        let source = self.get(1, held).filter(|_| held >= from)?;
        let wide = self.bits;
        let mut rules = self.rules();
        let source = rules.resize(&source, false, from);
        let result = rules.resize(&source, is_signed, to);
        Some(rules.resize(&result, is_to_signed, wide))
    }

    fn selected(&mut self, bits: u32) -> Option<Number> {
        let both = [self.get(1, bits)?, self.get(2, bits)?].map(Value::Number);
        let predicate = self.truth(3)?;
        // The result is one of them.
        self.walk.loaded_operands = 0;
        match self.walk.select(predicate, both, bits, self.context) {
            Value::Number(number) => Some(Rc::unwrap_or_clone(number)),
            _ => None,
        }
    }

    fn product(&mut self, half: Flag, ty: Type) -> Option<Number> {
        let (bits, is_signed) = integer(ty)?;
        let [a, b] = [self.get(1, bits)?, self.get(2, bits)?];
        let mut rules = self.rules();
        match half {
            Flag::Lo => Some(rules.multiply(&a, &b)),
            Flag::Hi => Some(rules.multiply_high(&a, &b, is_signed)),
            Flag::Wide if bits < 64 => {
                let [a, b] = [a, b].map(|it| rules.resize(&it, is_signed, 2 * bits));
                Some(rules.multiply(&a, &b))
            }
            _ => None,
        }
    }

    fn arithmetic(&mut self, opcode: Opcode, ty: Type) -> Option<Number> {
        let (bits, is_signed) = integer(ty)?;
        let a = self.get(1, bits)?;
        let b = match opcode {
            Opcode::Abs => return Some(self.rules().magnitude(&a)),
            Opcode::Neg => self.rules().constant(0, bits).into(),
            Opcode::Not => self.rules().constant(u64::MAX, bits).into(),
            Opcode::Bfe => return self.extracted(&a, is_signed),
            Opcode::Bfi => return self.inserted(&a),
            Opcode::Shl | Opcode::Shr => self.get(2, 32)?,
            _ => self.get(2, bits)?,
        };
        let mut rules = self.rules();
        Some(match opcode {
            Opcode::Add => rules.add(&a, &b),
            Opcode::Sub => rules.subtract(&a, &b),
            Opcode::Neg | Opcode::Not => rules.subtract(&b, &a),
            Opcode::Div => rules.divide(&a, &b, is_signed),
            Opcode::Rem => rules.remainder(&a, &b, is_signed),
            Opcode::Min => rules.least(&a, &b, is_signed),
            Opcode::Max => rules.greatest(&a, &b, is_signed),
            Opcode::And => rules.and(&a, &b),
            Opcode::Or => rules.or(&a, &b),
            Opcode::Xor => rules.xor(&a, &b),
            Opcode::Shl => rules.shift_left_by(&a, &b),
            Opcode::Shr => rules.shift_right_by(&a, &b, is_signed),
            _ => return None,
        })
    }

    /// The start and the length of a field that lies inside a register, from these operands on.
    fn field(&self, index: usize, bits: u32) -> Option<(u32, u32)> {
        let field = (self.literal(index)?, self.literal(index + 1)?);
        (field.1 > 0 && field.0.checked_add(field.1)? <= bits).then_some(field)
    }

    fn extracted(&mut self, number: &Number, is_signed: bool) -> Option<Number> {
        let (start, length) = self.field(2, number.bits)?;
        let mut rules = self.rules();
        let kept = rules.constant(mask(length) << start, number.bits);
        let masked = rules.and(number, &kept);
        let field = rules.shift_right(&masked, start, false);
        if !is_signed {
            return Some(field);
        }
        // Triton makes a mask of one bit so.
        let sign = rules.shift_right(&field, length - 1, false);
        let turn = rules.constant(1_u64.unbounded_shl(length), number.bits);
        let excess = rules.multiply(&sign, &turn);
        Some(rules.subtract(&field, &excess))
    }

    fn inserted(&mut self, field: &Number) -> Option<Number> {
        let bits = field.bits;
        let (start, length) = self.field(3, bits)?;
        let rest = self.get(2, bits)?;
        let mut rules = self.rules();
        let [low, others, scale] =
            [mask(length), !(mask(length) << start), 1 << start].map(|it| rules.constant(it, bits));
        let [field, rest] = [rules.and(field, &low), rules.and(&rest, &others)];
        let field = rules.multiply(&field, &scale);
        Some(rules.add(&field, &rest))
    }

    fn truth(&mut self, index: usize) -> Option<PredicateId> {
        Some(match *self.instruction.operands.get(index)? {
            Operand::Name(name) => self.walk.predicate_in(name, self.at),
            Operand::Not(name) => self.walk.predicate_in(name, self.at).negated(),
            Operand::Integer(0) => PredicateId::TRUE.negated(),
            Operand::Integer(1 | u64::MAX) => PredicateId::TRUE,
            _ => return None,
        })
    }

    fn predicate(&mut self) -> Option<PredicateId> {
        use Suffix::{Comparison as Compare, Operation as Then, Type as Of};
        let mnemonic = &self.instruction.mnemonic;
        let (own, operation, other) = match (mnemonic.opcode, &mnemonic.suffixes[..]) {
            (Opcode::Mov, [Of(Type::Pred)]) => return self.truth(1),
            (Opcode::Not, [Of(Type::Pred)]) => return self.truth(1).map(PredicateId::negated),
            (Opcode::And, [Of(Type::Pred)]) => (self.truth(1)?, Operation::And, self.truth(2)?),
            (Opcode::Or, [Of(Type::Pred)]) => (self.truth(1)?, Operation::Or, self.truth(2)?),
            (Opcode::Xor, [Of(Type::Pred)]) => (self.truth(1)?, Operation::Xor, self.truth(2)?),
            (Opcode::Setp, [Compare(comparison), Of(ty)]) => {
                return self.compared(*comparison, *ty);
            }
            (Opcode::Setp, [Compare(comparison), Then(operation), Of(ty)]) => {
                let own = self.compared(*comparison, *ty).unwrap_or(PredicateId::UNKNOWN);
                (own, *operation, self.truth(3)?)
            }
            _ => return None,
        };
        match operation {
            Operation::And => Some(self.walk.predicates.add(Predicate::Both(own, other))),
            Operation::Or => {
                let neither = Predicate::Both(own.negated(), other.negated());
                Some(self.walk.predicates.add(neither).negated())
            }
            Operation::Xor if other == PredicateId::TRUE => Some(own.negated()),
            Operation::Xor if other == PredicateId::TRUE.negated() => Some(own),
            _ => None,
        }
    }

    /// A second result is the opposite of the first.
    fn compared(&mut self, comparison: Comparison, ty: Type) -> Option<PredicateId> {
        let (bits, is_signed) = integer(ty)?;
        let mut operands = [self.get(1, bits)?, self.get(2, bits)?];
        if std::mem::take(&mut self.walk.loaded_operands) > 0 {
            return None;
        }
        let (relation, is_negated) = match comparison {
            Comparison::Eq => (Relation::Equal, false),
            Comparison::Ne => (Relation::Equal, true),
            Comparison::Lt => (Relation::Less { is_signed }, false),
            Comparison::Ge => (Relation::Less { is_signed }, true),
            Comparison::Le => (Relation::AtMost { is_signed }, false),
            Comparison::Gt => (Relation::AtMost { is_signed }, true),
            Comparison::Lo if !is_signed => (Relation::Less { is_signed }, false),
            Comparison::Hs if !is_signed => (Relation::Less { is_signed }, true),
            Comparison::Ls if !is_signed => (Relation::AtMost { is_signed }, false),
            Comparison::Hi if !is_signed => (Relation::AtMost { is_signed }, true),
            _ => return None,
        };
        let is_opposite = is_negated != (self.position == 1);
        if let Some(holds) = self.of_each_part(relation, operands[1].as_constant(), bits) {
            return Some(if is_opposite { holds.negated() } else { holds });
        }
        if relation == Relation::Equal
            && operands[1].as_constant() == Some(0)
            && let Some(truth) = self.walk.as_truth(&operands[0], self.context)
        {
            operands[0] = truth.into();
        }
        let predicate = self.walk.predicates.add(Predicate::Related(relation, operands));
        Some(if is_opposite { predicate.negated() } else { predicate })
    }

    /// The `or` of some numbers is 0 if they all are, and is negative if any is.
    fn of_each_part(
        &mut self,
        relation: Relation,
        constant: Option<u64>,
        bits: u32,
    ) -> Option<PredicateId> {
        let is_of_sign = match (relation, constant?) {
            (Relation::Equal, 0) => false,
            (Relation::Less { is_signed: true }, 0) => true,
            (Relation::AtMost { is_signed: true }, ones) if ones == mask(bits) => true,
            _ => return None,
        };
        let zero = Rc::new(self.rules().constant(0, bits));
        let mut pending = vec![(&self.instruction.operands[1], self.at)];
        let mut parts = Vec::new();
        while let Some((operand, at)) = pending.pop() {
            let definer = match *operand {
                Operand::Name(name) => self.walk.definer_of(name, at),
                _ => None,
            };
            match definer.filter(|(it, _)| {
                it.mnemonic.opcode == Opcode::Or && parts.len() + pending.len() < MAX_PARTS
            }) {
                Some((or, at)) => pending.extend(or.operands.iter().skip(1).map(|it| (it, at))),
                None => parts.push(self.walk.number(operand, bits, at)?),
            }
        }
        if parts.len() < 2 || !matches!(self.instruction.operands[2], Operand::Integer(_)) {
            return None;
        }
        let mut all = PredicateId::TRUE;
        for part in parts {
            let relation =
                if is_of_sign { Relation::AtMost { is_signed: true } } else { Relation::Equal };
            let own =
                self.walk.predicates.add(Predicate::Related(relation, [Rc::clone(&zero), part]));
            all = self.walk.predicates.add(Predicate::Both(all, own));
        }
        Some(if is_of_sign { all.negated() } else { all })
    }
}
