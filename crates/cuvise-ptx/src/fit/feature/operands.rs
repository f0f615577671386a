//! The term of a row that tests operands.

use crate::typed::{Instruction, Meaning, Operand, Type};

/// The head of `features.tsv` says how each is written.
#[derive(Clone, Debug)]
pub(super) enum OperandTest {
    Count(usize),
    /// The operand at this position is of one of these kinds. The first is 1, and the last -1.
    Kind(isize, Vec<OperandKind>),
    /// It has a guard, and throws away the first of a pair of results.
    GuardedSink,
    /// It reads a special register whose name starts with one of these.
    Special(Vec<&'static str>),
    /// Their text, or that of a directive, holds one of these.
    Text(Vec<&'static str>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum OperandKind {
    /// A register of as many bits as this type.
    Register(Type),
    Constant(u64),
    Sink,
    Pair,
}

impl OperandTest {
    pub fn parse(term: &'static str) -> Option<Self> {
        Some(match term.split_at_checked(1)? {
            ("#", count) => Self::Count(count.parse().ok()?),
            ("=", rest) => {
                let (position, kinds) = rest.split_once(':')?;
                let kinds = kinds.split('|').map(OperandKind::parse).collect::<Option<_>>()?;
                Self::Kind(position.parse().ok()?, kinds)
            }
            ("@", "_") => Self::GuardedSink,
            ("%", _) => Self::Special(term.split('|').collect()),
            ("~", words) => Self::Text(words.split('|').collect()),
            _ => return None,
        })
    }

    pub fn may_match(&self, text: &str) -> bool {
        let most_operands = || 1 + memchr::memchr_iter(b',', text.as_bytes()).count();
        match self {
            Self::Count(count) => most_operands() >= *count,
            Self::Kind(position, _) => most_operands() >= position.unsigned_abs(),
            Self::GuardedSink => text.contains('_'),
            Self::Special(names) => {
                let mut starts = memchr::memchr_iter(b'%', text.as_bytes());
                starts.any(|start| names.iter().any(|name| text[start..].starts_with(name)))
            }
            Self::Text(words) => words.iter().any(|word| text.contains(word)),
        }
    }

    pub fn matches(&self, instruction: &Instruction<'_>) -> bool {
        let operands = &instruction.operands;
        match self {
            Self::Count(count) => operands.len() == *count,
            Self::Kind(position, kinds) => {
                let operand = match position {
                    1.. => operands.get(position.unsigned_abs() - 1),
                    _ => operands.iter().nth_back(position.unsigned_abs() - 1),
                };
                operand.is_some_and(|operand| kinds.iter().any(|kind| kind.matches(operand)))
            }
            Self::GuardedSink => {
                instruction.guard.is_some()
                    && matches!(operands.first(), Some(Operand::Pair(pair)) if pair[0] == Operand::Sink)
            }
            Self::Special(names) => instruction.read().iter().any(|name| {
                matches!(name.meaning, Meaning::Special(..))
                    && names.iter().any(|start| name.text.starts_with(start))
            }),
            Self::Text(_) => self.may_match(&instruction.to_string()),
        }
    }
}

impl OperandKind {
    fn parse(word: &str) -> Option<Self> {
        match word {
            "_" => Some(Self::Sink),
            "pair" => Some(Self::Pair),
            _ => Type::parse(word).map(Self::Register).or(word.parse().ok().map(Self::Constant)),
        }
    }

    fn matches(self, operand: &Operand<'_>) -> bool {
        match (self, operand) {
            (Self::Register(ty), Operand::Name(name) | Operand::Not(name)) => {
                name.register().is_some_and(|register| register.ty.bits() == ty.bits())
            }
            (Self::Constant(wanted), Operand::Integer(value)) => wanted == *value,
            (Self::Sink, Operand::Sink) | (Self::Pair, Operand::Pair(_)) => true,
            _ => false,
        }
    }
}
