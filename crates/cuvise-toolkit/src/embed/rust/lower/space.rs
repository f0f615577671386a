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

/// What a register holds.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Nothing is known to write it yet.
    Unset,
    Null,
    /// An integer, or a pointer from out of sight. Added to a pointer, it is an integer.
    Other,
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
        match (self, other) {
            (Self::Unset, class) | (class, Self::Unset) => class,
            // 0 is a place in shared memory.
            (Self::Null, class) | (class, Self::Null) if class != Self::Shared => class,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, _) | (_, Self::Unset) => Self::Unset,
            (Self::Null, Self::Null | Self::Other) => Self::Other,
            (Self::Null | Self::Other, class) | (class, Self::Null | Self::Other)
                if class != Self::Null =>
            {
                class
            }
            _ => Self::Mixed,
        }
    }

    fn is_pointer(self) -> bool {
        matches!(self, Self::Global | Self::Shared | Self::Mixed)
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
                let class = own.or(if register.ty.bits() == 64 { class } else { Class::Other });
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
            _ => Class::Other,
        }
    }

    fn of_result(&self, Instruction { mnemonic, operands, .. }: &Instruction<'_>) -> Class {
        let sources = operands.get(1..).unwrap_or_default();
        let classes = Vec::from_iter(sources.iter().map(|it| self.get(it)));
        match (mnemonic.opcode, &classes[..], sources) {
            (Opcode::Cvta, ..) if mnemonic.has(StateSpace::Global) => Class::Global,
            (Opcode::Cvta, ..) if mnemonic.has(StateSpace::Shared) => Class::Shared,
            (Opcode::Cvta, ..) => Class::Mixed,
            (Opcode::Mov, &[class], _) => class,
            (Opcode::Selp, &[yes, no, _], _) => yes.or(no),
            _ if classes.contains(&Class::Unset) => Class::Unset,
            (Opcode::Add, &[a, b], _) if !mnemonic.has(Flag::Cc) => a.plus(b),
            (Opcode::Sub, &[a, b], _) if a == b && a != Class::Mixed => Class::Other,
            (Opcode::Sub, &[a, b], _) if !b.is_pointer() => a.plus(b),
            (Opcode::Mad, &[a, b, c], _) if !a.is_pointer() && !b.is_pointer() => {
                Class::Other.plus(c)
            }
            _ if classes.iter().any(|it| it.is_pointer()) => Class::Mixed,
            _ => Class::Other,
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
