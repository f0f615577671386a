//! What each parameter of a kernel is used as.
//!
//! A declaration often says only how many bits a parameter has. Its uses say more. Where they
//! disagree or say nothing, any argument of the right size is taken.

use std::fmt;

use super::analysis::{Facts, Value};
use crate::typed::{Instruction, Opcode, Operand, Type};

/// What a parameter must be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A buffer, or null.
    Pointer,
    /// A whole number.
    Integer,
    /// A floating-point number.
    Float,
    /// Either of the first two.
    NotFloat,
    /// Anything of its size.
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    as_float: bool,
    as_integer: bool,
    /// It is used as an integer in a way that a pointer would not be.
    as_number: bool,
}

pub(super) fn of(facts: &Facts<'_, '_>) -> Vec<Kind> {
    let mut evidence = vec![Evidence::default(); facts.function.parameters.len()];
    for (at, instruction) in facts.instructions() {
        let Some(ty) = computes_in(instruction) else { continue };
        let inputs = instruction.operands.iter().skip(instruction.result_count());
        let inputs: Vec<_> = inputs.map(|operand| value_of(facts, operand, at)).collect();
        let opcode = instruction.mnemonic.opcode;
        // A pointer may be compared with a number only if that is null.
        let meets_number = opcode == Opcode::Setp
            && inputs.iter().flatten().any(|&it| facts.origins.is_number(it));
        for (position, value) in inputs.iter().enumerate() {
            let Some(&Value::Parameter(index)) = value.map(|it| &facts.values.all[it]) else {
                continue;
            };
            let Some(found) = evidence.get_mut(index) else { continue };
            found.as_float |= is_float(ty);
            found.as_integer |= ty.is_integer();
            found.as_number |= ty.is_integer()
                && (meets_number
                    || matches!(opcode, Opcode::Mul | Opcode::Mad | Opcode::Div) && position < 2);
        }
    }
    let kind = |(index, found): (usize, Evidence)| {
        let parameter = &facts.function.parameters[index];
        let ty = Type::parse(parameter.ty).filter(|_| parameter.extents.is_empty());
        match ty {
            None => Kind::Unknown,
            Some(_) if facts.origins.is_pointer(index) => Kind::Pointer,
            Some(ty) if is_float(ty) => Kind::Float,
            Some(ty) if found.as_float && (found.as_integer || ty.is_integer()) => Kind::Unknown,
            Some(_) if found.as_float => Kind::Float,
            // Half precision is converted with integer instructions.
            Some(Type::B16) => Kind::Unknown,
            Some(ty) if !ty.is_integer() && !found.as_integer => Kind::Unknown,
            Some(ty) if ty.bits() == 64 && !found.as_number => Kind::NotFloat,
            Some(_) => Kind::Integer,
        }
    };
    evidence.into_iter().enumerate().map(kind).collect()
}

fn value_of<'a>(facts: &Facts<'_, 'a>, operand: &Operand<'a>, at: usize) -> Option<usize> {
    let Operand::Name(name) = operand else { return None };
    facts.values.read(&facts.flow, *name, at)
}

/// The type of the inputs, if the instruction does more with them than to move their bits.
fn computes_in(instruction: &Instruction<'_>) -> Option<Type> {
    use Opcode::*;
    let computes = matches!(
        instruction.mnemonic.opcode,
        Abs | Add
            | Cos
            | Cvt
            | Div
            | Ex2
            | Fma
            | Lg2
            | Mad
            | Max
            | Min
            | Mul
            | Neg
            | Rcp
            | Rem
            | Rsqrt
            | Set
            | Setp
            | Sin
            | Sqrt
            | Sub
            | Tanh
    );
    instruction.mnemonic.all::<Type>().last().filter(|_| computes)
}

fn is_float(ty: Type) -> bool {
    matches!(ty, Type::F16 | Type::Bf16 | Type::F32 | Type::F64)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pointer => "a pointer",
            Self::Integer => "an integer",
            Self::Float => "a float",
            Self::NotFloat => "an integer or a pointer",
            Self::Unknown => "plain bytes",
        })
    }
}
