//! What is known of a value when the kernel is built, and the arithmetic on that.

use cuvise_ptx::internal::typed::{
    Comparison, Flag, Instruction, Opcode, Operand, Type, VariableId,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Number(u64),
    Address(Base<'a>, i64),
    /// Only the thread knows it, in this register of so many bits.
    Register(String, u32),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base<'a> {
    /// A variable or a function of the module.
    Symbol(&'a str),
    /// A variable or an argument of the function that is so many calls deep.
    Frame(usize, VariableId),
}

impl Value<'_> {
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Address(..))
    }
}

/// The low bits of `number` that `ty` has, with its sign above them if it has one.
pub fn extend(number: u64, ty: Type) -> u64 {
    let unused = 64_u32.saturating_sub(ty.bits());
    match is_signed(ty) {
        true => ((number << unused).cast_signed() >> unused).cast_unsigned(),
        false => number << unused >> unused,
    }
}

pub fn is_signed(ty: Type) -> bool {
    matches!(ty, Type::S8 | Type::S16 | Type::S32 | Type::S64)
}

/// The result of an instruction on integers, if that is constant.
pub fn fold<'a>(
    instruction: &Instruction<'a>,
    value_of: impl Fn(&Operand<'a>) -> Value<'a>,
) -> Option<Value<'a>> {
    use Opcode::*;
    use Value::{Address, Number};

    let Instruction { mnemonic, operands, .. } = instruction;
    let ty = mnemonic.all::<Type>().last()?;
    let is_bits = |ty| matches!(ty, Type::Pred | Type::B8 | Type::B16 | Type::B32 | Type::B64);
    let is_whole = mnemonic.all::<Type>().all(|ty| ty.is_integer() || is_bits(ty));
    let (result, sources) = operands.split_first().filter(|_| is_whole)?;
    result.register()?;
    let sources = Vec::from_iter(sources.iter().map(value_of));
    let value = match (mnemonic.opcode, &sources[..]) {
        (Mov | Cvta, [value]) => value.clone(),
        (Selp, [_, no, Number(0)]) => no.clone(),
        (Selp, [yes, _, Number(_)]) => yes.clone(),
        // LLVM adds with `or` where the alignment shows the bits to be clear.
        (Add | Or, [Address(base, offset), Number(more)]) => {
            Address(*base, offset.wrapping_add_unsigned(*more))
        }
        (Setp, [Address(..), Number(0)]) => Number(compare(mnemonic.get()?, 1, 0, ty)?.into()),
        (Cvt, [Number(a)]) => Number(extend(extend(*a, ty), mnemonic.get()?)),
        (Not, [Number(a)]) => Number(!a),
        (opcode, [Number(a), Number(b)]) => {
            let [a, b] = [a, b].map(|it| extend(*it, ty));
            Number(match opcode {
                Add => a.wrapping_add(b),
                Sub => a.wrapping_sub(b),
                Mul if mnemonic.has(Flag::Lo) || mnemonic.has(Flag::Wide) => a.wrapping_mul(b),
                And => a & b,
                Or => a | b,
                Xor => a ^ b,
                Shl => a.unbounded_shl(b as u32),
                Shr if !is_signed(ty) => a.unbounded_shr(b as u32),
                Setp => compare(mnemonic.get()?, a, b, ty)?.into(),
                _ => return None,
            })
        }
        _ => return None,
    };
    match value {
        Number(number) => Some(Number(extend(number, result.register()?.ty))),
        other => other.is_constant().then_some(other),
    }
}

fn compare(comparison: Comparison, a: u64, b: u64, ty: Type) -> Option<bool> {
    let order = if is_signed(ty) { a.cast_signed().cmp(&b.cast_signed()) } else { a.cmp(&b) };
    Some(match comparison {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Le => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Ge => order.is_ge(),
        _ => return None,
    })
}
