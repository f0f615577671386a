//! What the instructions that compute addresses mean. The result of any other is unknown.
//!
//! A form counts only if it has exactly the suffixes written here and its operands have exactly the
//! bits of its type. `.sat`, `.hi` and the like therefore fall through to unknown.

use super::flow::Flow;
use super::history::Point;
use super::values::{Value, ValueId, Values, mask};
use crate::check::Field;
use crate::syntax::Function;
use crate::typed::{
    Address, Flag, Instruction, Meaning, Name, Opcode, Operand, Special, StateSpace, Suffix, Type,
};

/// The most threads that a block has, in all and along z.
const MAX_THREADS: u32 = 1024;
const MAX_DEPTH: u32 = 64;

/// Through how many sums and choices the address of a parameter is followed.
const MAX_RELOCATED: u32 = 4;

/// The operands of one instruction.
struct Operands<'o, 'a> {
    values: &'o mut Values<'a>,
    function: &'o Function<'a>,
    flow: &'o Flow,
    operands: &'o [Operand<'a>],
    point: Point,
}

impl<'a> Values<'a> {
    /// The value that `instruction` gives to its one result.
    pub(super) fn meaning(
        &mut self,
        function: &Function<'a>,
        flow: &Flow,
        instruction: &Instruction<'a>,
        point: Point,
    ) -> Option<ValueId> {
        let result = match instruction.operands.first()? {
            Operand::Vector(only) if only.len() == 1 => only[0].register()?,
            operand => operand.register()?,
        };
        let mut it =
            Operands { values: self, function, flow, operands: &instruction.operands, point };
        let suffixes = &instruction.mnemonic.suffixes[..];
        match (instruction.mnemonic.opcode, suffixes) {
            (Opcode::Ld, _) => it.load(instruction, result.ty.bits()),
            (Opcode::Mov, [Suffix::Type(ty)]) if ty.bits() <= 64 => it.get(1, ty.bits()),
            (Opcode::Cvt, [Suffix::Type(to), Suffix::Type(from)]) => it.convert(*to, *from),
            (Opcode::Cvta, [.., Suffix::Space(space), Suffix::Type(ty)]) => {
                let address = it.get(1, ty.bits())?;
                if *space != StateSpace::Global {
                    let is_to_generic = !instruction.mnemonic.has(Flag::To);
                    return Some(it.relocate(address, *space, is_to_generic, MAX_RELOCATED));
                }
                // Every GPU with 64-bit addresses maps global memory at its own addresses.
                it.values.pointers.push(address);
                Some(address)
            }
            (Opcode::Mapa, [.., Suffix::Type(ty)]) => {
                let address = it.get(1, ty.bits())?;
                Some(it.values.fresh(Value::Relocate(address), ty.bits()))
            }
            (opcode, [Suffix::Type(ty)]) => it.arithmetic(opcode, *ty),
            (opcode @ (Opcode::Mul | Opcode::Mad), [Suffix::Flag(half), Suffix::Type(ty)]) => {
                let product = it.product(*half, *ty)?;
                let bits = it.values.bits[product];
                if opcode == Opcode::Mul {
                    return Some(product);
                }
                let addend = it.get(3, bits)?;
                Some(it.values.shared(Value::Add(product, addend), bits))
            }
            _ => None,
        }
    }

    /// The value that `instruction` gives to `result`, if it loads a word of a struct that the kernel
    /// was given.
    pub(super) fn field(
        &mut self,
        function: &Function<'a>,
        instruction: &Instruction<'a>,
        result: Name<'a>,
        at: usize,
    ) -> Option<ValueId> {
        let Instruction { mnemonic, operands, .. } = instruction;
        let (Opcode::Ld, [results, Operand::Address(address)]) = (mnemonic.opcode, &operands[..])
        else {
            return None;
        };
        let position = match results {
            Operand::Vector(all) => all.iter().rposition(|it| *it == Operand::Name(result))?,
            _ => 0,
        };
        let mut offset = address.offset.wrapping_add(8 * position as i64) as u64;
        let mut base = self.base(address, at)?;
        while let Value::Add(inner, more) = self.all[base] {
            let Value::Constant(more) = self.all[more] else { return None };
            offset = offset.wrapping_add(more);
            base = inner;
        }
        let variable = match (&self.all[base], mnemonic.get::<StateSpace>()) {
            (&Value::Variable(variable), Some(StateSpace::Param)) => variable,
            (&Value::Generic(variable), None) => variable,
            _ => return None,
        };
        let Meaning::Parameter(id) = self.variables[variable].meaning else { return None };
        let parameter = function.parameters.get(id.0).filter(|it| !it.extents.is_empty())?;
        let is_inside = offset.is_multiple_of(8) && offset.checked_add(8)? <= parameter.size()?;
        if !is_inside || mnemonic.get::<Type>()?.bits() != 64 {
            return None;
        }
        let field = Field { argument: id.0, offset: offset as usize };
        let known = self.fields.iter().position(|it| *it == field);
        let index = known.unwrap_or(self.fields.len());
        self.fields.extend(known.is_none().then_some(field));
        Some(self.shared(Value::Parameter(function.parameters.len() + index), 64))
    }
}

/// The bits of an integer type that arithmetic is done in, and whether it is signed.
fn integer(ty: Type) -> Option<(u32, bool)> {
    use Type::*;
    matches!(ty, B16 | B32 | B64 | U16 | U32 | U64 | S16 | S32 | S64)
        .then(|| (ty.bits(), matches!(ty, S16 | S32 | S64)))
}

impl Operands<'_, '_> {
    fn get(&mut self, index: usize, bits: u32) -> Option<ValueId> {
        Some(match *self.operands.get(index)? {
            Operand::Integer(value) if bits > 1 => self.values.constant(value, bits),
            Operand::Name(name) => match name.meaning {
                Meaning::Special(special, axis) => {
                    let most = self.most_of(special, axis)?.into();
                    self.values.fresh(Value::AtMost(most), bits)
                }
                _ => self.values.name(self.flow, name, bits, self.point),
            },
            Operand::Offset(name, offset) if name.space().is_some() => {
                let base = self.values.name(self.flow, name, bits, self.point);
                let offset = self.values.constant(offset as u64, bits);
                self.values.shared(Value::Add(base, offset), bits)
            }
            _ => return None,
        })
    }

    fn constant(&mut self, index: usize, bits: u32) -> Option<u64> {
        let value = self.get(index, bits)?;
        match self.values.all[value] {
            Value::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The driver refuses a launch that breaks `.reqntid` or `.maxntid`.
    fn most_of(&self, special: Special, axis: Option<u8>) -> Option<u32> {
        let threads = |axis: u8| {
            let required =
                self.function.extent(".reqntid").and_then(|it| it.get(usize::from(axis)).copied());
            let allowed = self
                .function
                .extent(".maxntid")
                .map(|it| it.into_iter().fold(1, u32::saturating_mul));
            let most = if axis == 2 { MAX_DEPTH } else { MAX_THREADS };
            required.or(allowed).filter(|&threads| threads > 0).unwrap_or(most).min(most)
        };
        match (special, axis) {
            (Special::Tid, Some(axis)) => Some(threads(axis) - 1),
            (Special::Ntid, Some(axis)) => Some(threads(axis)),
            (Special::Ctaid | Special::Nctaid, Some(0)) => Some(i32::MAX as u32),
            (Special::Ctaid | Special::Nctaid, Some(_)) => Some(u16::MAX.into()),
            (Special::Laneid, None) => Some(31),
            _ => None,
        }
    }

    fn load(&mut self, instruction: &Instruction<'_>, bits: u32) -> Option<ValueId> {
        let ty: Type = instruction.mnemonic.get()?;
        if let Some(Operand::Address(Address { base: Some(base), offset: 0, .. })) =
            self.operands.get(1)
            && let Meaning::Parameter(id) = base.meaning
            && let Some(parameter) = self.function.parameters.get(id.0)
            && parameter.extents.is_empty()
            && parameter.size() == Some(u64::from(bits / 8))
            && ty.bits() == bits
        {
            return Some(self.values.shared(Value::Parameter(id.0), bits));
        }
        let is_signed = match ty {
            _ if ty.bits() >= bits => return None,
            Type::U8 | Type::U16 | Type::U32 | Type::B8 | Type::B16 | Type::B32 => false,
            Type::S8 | Type::S16 | Type::S32 => true,
            _ => return None,
        };
        let any = Value::AtMost(mask(ty.bits()));
        if !is_signed {
            return Some(self.values.fresh(any, bits));
        }
        let loaded = self.values.fresh(any, ty.bits());
        Some(self.widen(loaded, true, bits))
    }

    fn convert(&mut self, to: Type, from: Type) -> Option<ValueId> {
        let (to, _) = integer(to)?;
        let (from, is_signed) = integer(from)?;
        let value = self.get(1, from)?;
        Some(match to.cmp(&from) {
            std::cmp::Ordering::Less => self.values.shared(Value::Narrow(value), to),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.widen(value, is_signed, to),
        })
    }

    fn widen(&mut self, value: ValueId, is_signed: bool, bits: u32) -> ValueId {
        let spare = 64 - self.values.bits[value];
        match (&self.values.all[value], is_signed) {
            (&Value::Constant(it), false) => self.values.constant(it, bits),
            (&Value::Constant(it), true) => {
                self.values.constant(((it << spare) as i64 >> spare) as u64, bits)
            }
            // The parameters lie at the start of their space, so 32 bits hold all of such an address.
            (&Value::Variable(it), false) if self.is_parameter(it) && bits == 64 => {
                self.values.shared(Value::Variable(it), bits)
            }
            (_, false) => self.values.shared(Value::Widen(value), bits),
            (_, true) => self.values.shared(Value::WidenSigned(value), bits),
        }
    }

    fn is_parameter(&self, variable: usize) -> bool {
        matches!(self.values.variables[variable].meaning, Meaning::Parameter(_))
    }

    fn relocate(
        &mut self,
        address: ValueId,
        space: StateSpace,
        is_to_generic: bool,
        depth: u32,
    ) -> ValueId {
        let bits = self.values.bits[address];
        let is_own = |index: usize| self.values.variables[index].space() == Some(space.base());
        match self.values.all[address] {
            Value::Variable(index) if is_to_generic && is_own(index) && bits == 64 => {
                self.values.shared(Value::Generic(index), bits)
            }
            Value::Generic(index) if !is_to_generic && is_own(index) => {
                self.values.shared(Value::Variable(index), bits)
            }
            // A tensor map is found by its generic address, which may be that of a field or of one of two.
            Value::Add(base, offset)
                if space == StateSpace::Param
                    && matches!(self.values.all[offset], Value::Constant(_))
                    && depth > 0 =>
            {
                let base = self.relocate(base, space, is_to_generic, depth - 1);
                self.values.shared(Value::Add(base, offset), bits)
            }
            Value::Either(ref both)
                if space == StateSpace::Param && both.len() == 2 && depth > 0 =>
            {
                let both =
                    [both[0], both[1]].map(|it| self.relocate(it, space, is_to_generic, depth - 1));
                self.values.fresh(Value::Either(both.into()), bits)
            }
            _ => self.values.fresh(Value::Relocate(address), bits),
        }
    }

    fn product(&mut self, half: Flag, ty: Type) -> Option<ValueId> {
        let (bits, is_signed) = integer(ty)?;
        let factors = [self.get(1, bits)?, self.get(2, bits)?];
        let ([a, b], bits) = match half {
            Flag::Lo => (factors, bits),
            Flag::Wide if bits < 64 => {
                (factors.map(|it| self.widen(it, is_signed, 2 * bits)), 2 * bits)
            }
            _ => return None,
        };
        Some(self.values.shared(Value::Multiply(a, b), bits))
    }

    /// LLVM writes `2^k * (u32)x` as `(x << k) & (0xffffffff << k)`.
    fn scaled_low_half(&mut self, shifted: ValueId, ones: ValueId) -> Option<Value> {
        let values = &mut *self.values;
        let &Value::Multiply(whole, scale) = &values.all[shifted] else { return None };
        let &Value::Constant(factor) = &values.all[scale] else { return None };
        let expected = mask(32).checked_mul(factor).filter(|_| factor.is_power_of_two())?;
        if values.bits[whole] != 64 || values.all[ones] != Value::Constant(expected) {
            return None;
        }
        let low = values.shared(Value::Narrow(whole), 32);
        Some(Value::Multiply(values.shared(Value::Widen(low), 64), scale))
    }

    fn arithmetic(&mut self, opcode: Opcode, ty: Type) -> Option<ValueId> {
        let (bits, is_signed) = integer(ty)?;
        let a = self.get(1, bits)?;
        let divide = |by| if is_signed { Value::DivideSigned(a, by) } else { Value::Divide(a, by) };
        let is_positive = |constant: &u64| (1..=mask(bits - 1)).contains(constant);
        let mut power = |index| {
            self.constant(index, 32)
                .filter(|&shift| shift < u64::from(bits))
                .map(|shift| 1 << shift)
        };
        let value = match opcode {
            Opcode::Shl => {
                let factor = power(2)?;
                Value::Multiply(a, self.values.constant(factor, bits))
            }
            Opcode::Shr => divide(power(2)?),
            Opcode::Bfe if !is_signed => {
                let quotient = divide(power(2)?);
                let ones = power(3)? - 1;
                Value::And(self.values.shared(quotient, bits), self.values.constant(ones, bits))
            }
            Opcode::Div => divide(self.constant(2, bits).filter(is_positive)?),
            Opcode::Rem if !is_signed => {
                let divisor = self.constant(2, bits).filter(is_positive)?;
                return Some(self.values.fresh(Value::AtMost(divisor - 1), bits));
            }
            Opcode::Selp | Opcode::Min | Opcode::Max => {
                let either = Value::Either(vec![a, self.get(2, bits)?]);
                return Some(self.values.fresh(either, bits));
            }
            Opcode::Neg => Value::Subtract(self.values.constant(0, bits), a),
            Opcode::Add => Value::Add(a, self.get(2, bits)?),
            Opcode::Sub => Value::Subtract(a, self.get(2, bits)?),
            Opcode::And => {
                let b = self.get(2, bits)?;
                self.scaled_low_half(a, b).unwrap_or(Value::And(a, b))
            }
            Opcode::Or | Opcode::Xor => {
                // `Combine` stands for both, so two with the same operands need not be equal.
                let combined = Value::Combine(a, self.get(2, bits)?);
                return Some(self.values.fresh(combined, bits));
            }
            _ => return None,
        };
        Some(match value {
            // This stands for a shift, which rounds down, and a division, which rounds towards zero.
            // So two with the same operands need not be equal.
            Value::DivideSigned(..) => self.values.fresh(value, bits),
            _ => self.values.shared(value, bits),
        })
    }
}
