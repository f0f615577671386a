//! Finding the loads that come before an atomic on the same word.

use cuvise_ptx::internal::typed::{Body, Instruction, Opcode, Operand, Operation, RegisterId};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many copies of an address are looked through.
const MAX_COPIES: usize = 8;

/// The addresses of a function's atomics that can change a part of a word.
#[derive(Default)]
pub(super) struct Words<'a> {
    /// For a register that is a copy or a conversion, what of.
    sources: FxHashMap<RegisterId, Base<'a>>,
    addresses: FxHashSet<(Base<'a>, i64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base<'a> {
    Register(RegisterId),
    Variable(&'a str),
}

impl<'a> Words<'a> {
    pub fn of(body: &Body<'a>) -> Self {
        use Operation::{And, Cas, Or, Xor};
        let is_partial = |it: &&Instruction<'_>| {
            matches!(it.mnemonic.opcode, Opcode::Atom | Opcode::Red)
                && matches!(it.mnemonic.get(), Some(Cas | And | Or | Xor))
        };
        let mut words = Self::default();
        if !body.instructions().any(|it| is_partial(&it)) {
            return words;
        }
        for copy in body
            .instructions()
            .filter(|it| matches!(it.mnemonic.opcode, Opcode::Mov | Opcode::Cvta))
        {
            if let [to, Operand::Name(from)] = &copy.operands[..] {
                let from =
                    from.register().map_or(Base::Variable(from.text), |it| Base::Register(it.id));
                words.sources.extend(to.register().map(|to| (to.id, from)));
            }
        }
        let atomics = body.instructions().filter(is_partial);
        words.addresses = atomics.filter_map(|it| words.address_in(&it.operands)).collect();
        words
    }

    /// Whether the address among `operands` is one of them.
    pub fn has(&self, operands: &[Operand<'a>]) -> bool {
        self.address_in(operands).is_some_and(|address| self.addresses.contains(&address))
    }

    fn address_in(&self, operands: &[Operand<'a>]) -> Option<(Base<'a>, i64)> {
        let (name, offset) = operands.iter().find_map(|operand| match operand {
            Operand::Address(address) => Some((address.base?, address.offset)),
            _ => None,
        })?;
        let own = name.register().map_or(Base::Variable(name.text), |it| Base::Register(it.id));
        let source = |base: &Base<'a>| match base {
            Base::Register(id) => self.sources.get(id).copied(),
            Base::Variable(_) => None,
        };
        Some((std::iter::successors(Some(own), source).take(MAX_COPIES).last()?, offset))
    }
}
