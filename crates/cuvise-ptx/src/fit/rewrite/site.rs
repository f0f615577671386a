//! An instruction as a rule sees it.

use crate::fit::feature::Level;
use crate::syntax::joined;
use crate::typed::{Instruction, Mnemonic, Opcode, Operand, Suffix, Type};

/// What a rule does, and the function that gives the older form where the rule applies.
///
/// The form has no guard, and `%%name` in it is a register or a label of its own. It must read its
/// sources before it writes its destination, which may be one of them.
pub(super) type Rule = (&'static str, fn(&Site<'_>) -> Option<String>);

/// Where an instruction stands.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    pub level: Level,
    /// Whether it is in a kernel, rather than in a device function.
    pub is_in_kernel: bool,
}

/// One instruction, without its guard.
pub(super) struct Site<'a> {
    pub opcode: Opcode,
    pub mnemonic: &'a Mnemonic<'a>,
    pub types: Vec<Type>,
    pub operands: &'a [Operand<'a>],
    pub place: Surroundings,
}

impl<'a> Site<'a> {
    pub fn new(instruction: &'a Instruction<'a>, place: Surroundings) -> Self {
        let Instruction { mnemonic, operands, .. } = instruction;
        Self { opcode: mnemonic.opcode, mnemonic, types: mnemonic.all().collect(), operands, place }
    }

    /// What most rules match on.
    pub fn parts(&self) -> (Opcode, &[Type], &'a [Operand<'a>]) {
        (self.opcode, &self.types, self.operands)
    }

    pub fn has(&self, suffix: impl Into<Suffix<'a>>) -> bool {
        self.mnemonic.has(suffix)
    }

    /// `Some` if each suffix is a type or is `expected`. A rule that writes a mnemonic of its own
    /// asks this, so that it never loses a modifier that it does not know.
    pub fn only(&self, expected: impl Fn(Suffix<'a>) -> bool) -> Option<()> {
        let is_fine = |&suffix: &Suffix<'a>| matches!(suffix, Suffix::Type(_)) || expected(suffix);
        self.mnemonic.suffixes.iter().all(is_fine).then_some(())
    }

    /// `Some` if each suffix is a type or is among `expected`.
    pub fn only_among<T: Into<Suffix<'a>> + Copy>(&self, expected: &[T]) -> Option<()> {
        self.only(|suffix| expected.iter().any(|&one| one.into() == suffix))
    }

    /// `Some` if each suffix is a type.
    pub fn only_types(&self) -> Option<()> {
        self.only(|_| false)
    }

    /// Whether the target is older than `sm_<number>`.
    pub fn is_before(&self, number: u16) -> bool {
        self.place.level.target.arch().number() < number
    }

    /// The instruction with each suffix replaced or dropped, if that changes any.
    pub fn respelled(&self, replace: impl Fn(Suffix<'a>) -> Option<Suffix<'a>>) -> Option<String> {
        let mnemonic = self.mnemonic.map(replace);
        (mnemonic != *self.mnemonic).then(|| format!("{mnemonic} {};", joined(self.operands)))
    }
}

/// Each of the operands that may be absent, after a comma.
pub(super) fn after_commas(rest: &[Operand<'_>]) -> String {
    rest.iter().map(|operand| format!(", {operand}")).collect()
}

/// A `mov` of `value` to `destination`, or nothing if that is `_`.
pub(super) fn move_unless_sink(ty: &str, destination: &Operand<'_>, value: &str) -> String {
    match destination {
        Operand::Sink => String::new(),
        _ => format!(" mov.{ty} {destination}, {value};"),
    }
}
