//! An instruction as a rule sees it.

use crate::feature::Level;
use crate::syntax::{Instruction, Operand};

/// One instruction, without its guard. In a rule's output, `%$name` is a fresh register.
pub(super) struct Site<'a> {
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    pub level: Level,
}

impl<'a> Site<'a> {
    pub fn new(text: &'a str, instruction: &Instruction<'a>, level: Level) -> Option<Self> {
        let mut words = instruction.mnemonic.split('.').map(str::trim);
        let operands = instruction.parse_operands(text).ok()?;
        Some(Self { opcode: words.next()?, modifiers: words.collect(), operands, level })
    }

    /// `Some` if the opcode is one of the space-separated `opcodes`.
    pub fn is(&self, opcodes: &str) -> Option<()> {
        opcodes.split(' ').any(|opcode| opcode == self.opcode).then_some(())
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// The last modifier.
    pub fn ty(&self) -> &'a str {
        self.modifiers.last().copied().unwrap_or_default()
    }

    /// The mnemonic with each modifier mapped; an empty one is dropped.
    pub fn mnemonic(&self, map: impl Fn(&'a str) -> &'a str) -> String {
        let modifiers =
            self.modifiers.iter().map(|&modifier| map(modifier)).filter(|m| !m.is_empty());
        [self.opcode].into_iter().chain(modifiers).collect::<Vec<_>>().join(".")
    }

    /// The instruction with each modifier mapped, if that changes any.
    pub fn respelled(&self, map: impl Fn(&'a str) -> &'a str) -> Option<String> {
        let changes = self.modifiers.iter().any(|&modifier| map(modifier) != modifier);
        changes.then(|| format!("{} {};", self.mnemonic(map), joined(&self.operands)))
    }
}

pub(super) fn joined<T: ToString>(operands: impl IntoIterator<Item = T>) -> String {
    operands.into_iter().map(|operand| operand.to_string()).collect::<Vec<_>>().join(", ")
}
