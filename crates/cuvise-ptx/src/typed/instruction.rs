//! An instruction, and the registers that it reads and writes.

use std::fmt;

use super::{Flag, Mnemonic, Name, Opcode, Operand};
use crate::syntax::{Span, joined};

/// One instruction. It displays as PTX, with its guard and its semicolon.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    /// Threads for which this does not hold skip the instruction.
    pub guard: Option<Guard<'a>>,
    /// The opcode and its suffixes.
    pub mnemonic: Mnemonic<'a>,
    /// In the order written, so any destination is the first.
    pub operands: Vec<Operand<'a>>,
    /// From the guard to the semicolon, both included.
    pub span: Span,
}

/// `@%p` or `@!%p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guard<'a> {
    /// The register that is tested.
    pub predicate: Name<'a>,
    /// Whether the instruction runs where the register is false.
    pub is_negated: bool,
}

/// The operands of a `call`, by their role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call<'i, 'a> {
    /// The registers or parameter variables that take what is returned.
    pub results: &'i [Operand<'a>],
    /// A function, or a register that holds the address of one.
    pub callee: Name<'a>,
    /// Registers, constants or parameter variables.
    pub arguments: &'i [Operand<'a>],
    /// For a call through a register: its prototype, or the list of functions that it may be.
    pub candidates: Option<Name<'a>>,
}

impl<'a> Instruction<'a> {
    /// Whether every suffix and every operand is understood.
    pub fn is_known(&self) -> bool {
        self.mnemonic.is_known()
            && self.operands.iter().all(Operand::is_known)
            && self.guard.is_none_or(|guard| guard.predicate.register().is_some())
    }

    /// Its operands, if it is a `call`.
    pub fn call(&self) -> Option<Call<'_, 'a>> {
        if self.mnemonic.opcode != Opcode::Call {
            return None;
        }
        let (results, rest) = leading_list(&self.operands);
        let [Operand::Name(callee), rest @ ..] = rest else { return None };
        let (arguments, rest) = leading_list(rest);
        let candidates = match rest {
            [] => None,
            [Operand::Name(candidates)] => Some(*candidates),
            _ => return None,
        };
        Some(Call { results, callee: *callee, arguments, candidates })
    }

    /// How many of the leading operands take results. One that goes to memory does not count.
    pub fn result_count(&self) -> usize {
        use Opcode::*;
        let is_address = |operand: &Operand<'_>| matches!(operand, Operand::Address(_));
        let before_address = self.operands.iter().position(is_address);
        let count = match self.mnemonic.opcode {
            Call => usize::from(matches!(self.operands.first(), Some(Operand::List(_)))),
            Bar | Barrier => usize::from(self.mnemonic.has(Flag::Red)),
            Tcgen05 if !self.mnemonic.has(Flag::Ld) => 0,
            Bra | BrxIdx | BarWarp | Nanosleep | Pmevent | Setmaxnreg | Stackrestore => 0,
            CpAsyncWaitGroup | CpAsyncBulkWaitGroup | WgmmaWaitGroup | Fabric => 0,
            Spcompress => 2,
            _ => before_address.unwrap_or(1),
        };
        count.min(self.operands.len())
    }

    /// The names that it gives a value to.
    pub fn written(&self) -> Vec<Name<'a>> {
        self.operands[..self.result_count()].iter().flat_map(Operand::names).collect()
    }

    /// The names whose value or address it uses, its guard included.
    pub fn read(&self) -> Vec<Name<'a>> {
        let accumulates = self.mnemonic.opcode == Opcode::WgmmaMmaAsync;
        let skipped = if accumulates { 0 } else { self.result_count() };
        let sources = self.operands[skipped..].iter().flat_map(Operand::names);
        self.guard.map(|guard| guard.predicate).into_iter().chain(sources).collect()
    }
}

/// The items of the list that `operands` starts with, if any, and the operands after it.
fn leading_list<'i, 'a>(operands: &'i [Operand<'a>]) -> (&'i [Operand<'a>], &'i [Operand<'a>]) {
    match operands {
        [Operand::List(items), rest @ ..] => (items, rest),
        _ => (&[], operands),
    }
}

impl Guard<'_> {
    /// The guard that holds exactly where this one does not.
    #[must_use]
    pub fn opposite(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }
}

impl fmt::Display for Guard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}{}", if self.is_negated { "!" } else { "" }, self.predicate)
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(guard) = self.guard {
            write!(f, "{guard} ")?;
        }
        match &self.operands[..] {
            [] => write!(f, "{};", self.mnemonic),
            operands => write!(f, "{} {};", self.mnemonic, joined(operands)),
        }
    }
}
