//! Giving each access the state space of its pointer, where that is certain.
//!
//! rustc has only generic addresses. ptxas keeps those, and they cost more: 64 bits for shared memory, and no wide
//! loads. So pointers are followed from where they are made, through one function. One into shared memory then stays
//! an offset there, and becomes generic only where it leaves our sight.

use std::collections::HashMap;

use cuvise_ptx::internal::typed::{
    Comparison, Flag, Instruction, Name, Opcode, Operand, RegisterId, StateSpace, Suffix,
};

use super::edit::Edits;
use super::unit::Code;

/// What a register holds. Each class from `Null` to `Difference` includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// Nothing is known to write it yet.
    Unset,
    Null,
    Integer,
    /// It may be a pointer from out of sight. Added to a pointer, though, it is an integer.
    Other,
    /// Such a pointer may have been taken from it. Added to a pointer, it may then give an integer.
    Difference,
    Global,
    Shared,
    /// It may be made of several pointers.
    Mixed,
}

struct Classes(HashMap<RegisterId, Class>);

pub fn specialise(code: &Code<'_, '_>, edits: &mut Edits) {
    let classes = Classes::of(code);
    for (_, instruction) in code.instructions() {
        if let Some(text) = classes.rewrite(instruction, edits) {
            edits.replace(&instruction.span, &text);
        }
    }
}

impl Class {
    fn or(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            // 0 is a place in shared memory.
            (Self::Unset, class) | (Self::Null, class @ Self::Global) => class,
            (_, class) if self == other || !class.is_pointer() => class,
            _ => Self::Mixed,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (low, high) if low <= Self::Other || !high.is_pointer() => high.max(Self::Integer),
            _ => Self::Mixed,
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Other => Self::Difference,
            _ if self.is_pointer() => Self::Mixed,
            _ => self.max(Self::Integer),
        }
    }

    fn is_pointer(self) -> bool {
        self >= Self::Global
    }
}

impl Classes {
    /// A class only ever rises, so this ends.
    fn of(code: &Code<'_, '_>) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        for (at, instruction) in code.instructions() {
            for register in instruction.read().into_iter().filter_map(Name::register) {
                readers.entry(register.id).or_default().push(at);
            }
        }
        let mut classes = Self(HashMap::new());
        let mut pending = Vec::from_iter(code.instructions().map(|(at, _)| at));
        pending.reverse();
        while let Some(instruction) = pending.pop().and_then(|at| code.instruction(at)) {
            let class = classes.of_result(instruction);
            for register in instruction.written().into_iter().filter_map(Name::register) {
                let own = classes.0.entry(register.id).or_insert(Class::Unset);
                let class = own.or(if register.ty.bits() == 64 { class } else { Class::Integer });
                if std::mem::replace(own, class) != class {
                    pending.extend(readers.get(&register.id).into_iter().flatten());
                }
            }
        }
        classes
    }

    fn get(&self, operand: &Operand<'_>) -> Class {
        match (operand, operand.register()) {
            (_, Some(register)) => self.0.get(&register.id).copied().unwrap_or(Class::Unset),
            (Operand::Integer(0), _) => Class::Null,
            (Operand::Integer(_), _) => Class::Integer,
            _ => Class::Other,
        }
    }

    fn of_result(&self, Instruction { mnemonic, operands, .. }: &Instruction<'_>) -> Class {
        let sources = operands.get(1..).unwrap_or_default();
        let classes = Vec::from_iter(sources.iter().map(|it| self.get(it)));
        match (mnemonic.opcode, &classes[..]) {
            (Opcode::Cvta, ..) if mnemonic.has(StateSpace::Global) => Class::Global,
            (Opcode::Cvta, ..) if mnemonic.has(StateSpace::Shared) => Class::Shared,
            (Opcode::Cvta, ..) => Class::Mixed,
            (Opcode::Mov, &[class]) => class,
            (Opcode::Selp, &[yes, no, _]) => yes.or(no),
            _ if classes.contains(&Class::Unset) => Class::Unset,
            (Opcode::Add, &[a, b]) if !mnemonic.has(Flag::Cc) => a.plus(b),
            (Opcode::Sub, [Class::Global, Class::Global] | [Class::Shared, Class::Shared]) => {
                Class::Other
            }
            (Opcode::Sub, &[a, b]) if !mnemonic.has(Flag::Cc) => a.plus(b.negated()),
            (Opcode::Neg | Opcode::Not, &[a]) => a.negated(),
            (Opcode::Mad, &[a, b, c]) if !a.max(b).is_pointer() => Class::Integer.plus(c),
            _ if classes.iter().any(|it| it.is_pointer()) => Class::Mixed,
            (Opcode::Mul | Opcode::Shl | Opcode::Shr | Opcode::Div, ..) => Class::Integer,
            _ => classes.into_iter().fold(Class::Integer, Class::max),
        }
    }

    /// What takes the place of an instruction, if anything does.
    fn rewrite(&self, instruction: &Instruction<'_>, edits: &mut Edits) -> Option<String> {
        let Instruction { guard, mnemonic, operands, .. } = instruction;
        let is_shared = |operand: &Operand<'_>| self.get(operand) == Class::Shared;
        let (results, sources) = operands.split_at(instruction.result_count());
        let is_equality = matches!(mnemonic.get(), Some(Comparison::Eq | Comparison::Ne));
        let keeps_offsets = results.first().is_some_and(is_shared)
            || (mnemonic.opcode == Opcode::Sub || is_equality) && sources.iter().all(is_shared);

        let mut new = mnemonic.clone();
        let mut before = String::new();
        let mut generic = |operand: &Operand<'_>| match is_shared(operand) && !keeps_offsets {
            true => {
                let register = edits.register(64);
                before += &format!("cvta.shared.u64 {register}, {operand};\n");
                register
            }
            false => operand.to_string(),
        };
        let mut all = Vec::from_iter(results.iter().map(Operand::to_string));
        for source in sources {
            all.push(match source {
                Operand::Vector(items) => {
                    format!("{{{}}}", Vec::from_iter(items.iter().map(&mut generic)).join(", "))
                }
                other => generic(other),
            });
        }

        let base = sources.iter().find_map(|operand| match operand {
            Operand::Address(address) if mnemonic.get::<StateSpace>().is_none() => address.base,
            _ => None,
        });
        let space = match base.map(|base| self.get(&Operand::Name(base))) {
            Some(Class::Global) => Some(StateSpace::Global),
            Some(Class::Shared) => Some(StateSpace::Shared),
            _ => None,
        };
        let first = new
            .suffixes
            .iter()
            .take_while(|it| matches!(it, Suffix::Order(_) | Suffix::Scope(_)))
            .count();
        new.suffixes.splice(first..first, space.map(Suffix::Space));
        if mnemonic.opcode == Opcode::Cvta && keeps_offsets {
            new.opcode = Opcode::Mov;
            new = new.without(StateSpace::Shared);
        }
        let guard = guard.map(|guard| format!("{guard} ")).unwrap_or_default();
        (new != *mnemonic || !before.is_empty())
            .then(|| format!("{before}{guard}{new} {};", all.join(", ")))
    }
}
