//! Operands, with their names resolved.

use std::fmt;

use super::{Meaning, Name, Register};
use crate::syntax::{self, joined};

/// An instruction's operand. It displays as PTX.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register's value, or the address of a variable, a function or a label.
    Name(Name<'a>),
    /// `name+4`
    Offset(Name<'a>, i64),
    /// `!%p`
    Not(Name<'a>),
    /// `-%r`, which only `vmad` takes.
    Negated(Name<'a>),
    /// `_`: a result that is thrown away.
    Sink,
    /// A whole number, in two's complement.
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// A `0d` or decimal literal.
    Double(f64),
    /// `%r|%p`: two results.
    Pair(Box<[Self; 2]>),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// `(a, b)`: the results or the arguments of a call.
    List(Vec<Self>),
    /// `[a+4]`
    Address(Address<'a>),
    /// A form that compilers do not emit, such as `array[index]`.
    Unknown(syntax::Operand<'a>),
}

/// What stands between square brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct Address<'a> {
    /// A register or a variable. `None` makes the offset an absolute address.
    pub base: Option<Name<'a>>,
    /// The bytes that are added to the base.
    pub offset: i64,
    /// What follows for a texture or a tensor: a sampler, coordinates.
    pub coordinates: Vec<Operand<'a>>,
}

impl<'a> Operand<'a> {
    pub(super) fn resolve(
        operand: syntax::Operand<'a>,
        meaning: &impl Fn(&str) -> Meaning,
    ) -> Self {
        use syntax::Operand as Written;
        let name = |text| Name { text, meaning: meaning(text) };
        let plain = |text| if text == "_" { Self::Sink } else { Self::Name(name(text)) };
        let each = |items: Vec<_>| items.into_iter().map(|it| Self::resolve(it, meaning)).collect();
        match operand {
            Written::Name(text, 0) => plain(text),
            Written::Name(text, offset) => Self::Offset(name(text), offset),
            Written::Not(text) => Self::Not(name(text)),
            Written::Negated(text) => Self::Negated(name(text)),
            Written::Pair(first, second) => Self::Pair(Box::new([plain(first), plain(second)])),
            Written::VectorPair(first, second) => {
                Self::Pair(Box::new([Self::Vector(each(first)), plain(second)]))
            }
            Written::Integer(value) => Self::Integer(value),
            Written::Single(bits) => Self::Single(bits),
            Written::Double(value) => Self::Double(value),
            Written::Vector(items) => Self::Vector(each(items)),
            Written::List(items) => Self::List(each(items)),
            Written::Address(mut parts) => {
                let (base, offset) = match parts.first() {
                    Some(&Written::Name(text, offset)) => (Some(name(text)), offset),
                    Some(&Written::Integer(address)) => (None, address as i64),
                    _ => return Self::Unknown(Written::Address(parts)),
                };
                Self::Address(Address { base, offset, coordinates: each(parts.split_off(1)) })
            }
            Written::Generic(_) | Written::Masked(..) | Written::Element(..) => {
                Self::Unknown(operand)
            }
        }
    }

    /// The register, if that is all it is.
    pub fn register(&self) -> Option<Register> {
        match self {
            Self::Name(name) => name.register(),
            _ => None,
        }
    }

    /// The operands inside it.
    fn parts(&self) -> &[Self] {
        match self {
            Self::Pair(pair) => &pair[..],
            Self::Vector(items) | Self::List(items) => items,
            Self::Address(address) => &address.coordinates,
            _ => &[],
        }
    }

    /// Every name in it, left to right.
    pub fn names(&self) -> Vec<Name<'a>> {
        let own = match *self {
            Self::Name(name) | Self::Offset(name, _) => Some(name),
            Self::Not(name) | Self::Negated(name) => Some(name),
            Self::Address(Address { base, .. }) => base,
            _ => None,
        };
        own.into_iter().chain(self.parts().iter().flat_map(Self::names)).collect()
    }

    /// Whether its form is known, and each name in it is declared.
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown(_))
            && self.parts().iter().all(Self::is_known)
            && self.names().iter().all(|name| name.meaning != Meaning::Undeclared)
    }
}

impl Address<'_> {
    /// The address that lies `bytes` further on.
    #[must_use]
    pub fn plus(&self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add_unsigned(bytes), ..self.clone() }
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.base, self.offset) {
            (Some(base), 0) => write!(f, "[{base}")?,
            (Some(base), offset) => write!(f, "[{base}+{offset}")?,
            (None, address) => write!(f, "[{address}")?,
        }
        self.coordinates.iter().try_for_each(|coordinate| write!(f, ", {coordinate}"))?;
        f.write_str("]")
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Offset(name, offset) => write!(f, "{name}+{offset}"),
            Self::Not(name) => write!(f, "!{name}"),
            Self::Negated(name) => write!(f, "-{name}"),
            Self::Sink => f.write_str("_"),
            Self::Integer(value) => syntax::Operand::Integer(*value).fmt(f),
            Self::Single(bits) => syntax::Operand::Single(*bits).fmt(f),
            Self::Double(value) => syntax::Operand::Double(*value).fmt(f),
            Self::Pair(pair) => write!(f, "{}|{}", pair[0], pair[1]),
            Self::Vector(items) => write!(f, "{{{}}}", joined(items)),
            Self::List(items) => write!(f, "({})", joined(items)),
            Self::Address(address) => address.fmt(f),
            Self::Unknown(operand) => operand.fmt(f),
        }
    }
}
