//! An opcode with its suffixes, such as `ld.global.v4.f32`.

use std::fmt;

use super::{
    Cache, Comparison, Flag, Opcode, Operation, Order, Qualifier, Rounding, Scope, StateSpace, Type,
};
use crate::syntax::words_of;

/// The most words that an opcode has: `cp.async.bulk.prefetch.tensor`.
const MAX_OPCODE_WORDS: usize = 5;

/// An opcode and its suffixes. It displays as PTX.
#[derive(Clone, Debug, PartialEq)]
pub struct Mnemonic<'a> {
    /// What the instruction does.
    pub opcode: Opcode,
    /// In the order written, which tells a destination's type or space from a source's.
    pub suffixes: Vec<Suffix<'a>>,
}

/// One dotted word after an opcode. It displays without its dot.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Suffix<'a> {
    Type(Type),
    Space(StateSpace),
    Rounding(Rounding),
    Comparison(Comparison),
    Operation(Operation),
    Order(Order),
    Scope(Scope),
    Cache(Cache),
    Flag(Flag),
    /// `v4`: how many elements are moved.
    Vector(u8),
    /// `x4`: how many matrices are moved.
    Count(u8),
    Shape(Shape),
    /// `kind::tf32`, with the text after the first `::`.
    Qualified(Qualifier, &'a str),
    Unknown(&'a str),
}

/// The dimensions of a matrix operation: `m16n8k16`, or `m8n8` for one that only moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    pub m: u16,
    pub n: u16,
    pub k: Option<u16>,
}

impl<'a> Mnemonic<'a> {
    /// `None` if the opcode is not one that we know.
    pub fn parse(text: &'a str) -> Option<Self> {
        let words = words_of(text);
        let (opcode, length) = longest_opcode(&words)?;
        let suffixes = words[length..].iter().map(|word| Suffix::parse(word, opcode)).collect();
        Some(Self { opcode, suffixes })
    }

    pub(super) fn is_known(&self) -> bool {
        !self.suffixes.iter().any(|suffix| matches!(suffix, Suffix::Unknown(_)))
    }

    /// Whether it has this suffix.
    pub fn has(&self, suffix: impl Into<Suffix<'a>>) -> bool {
        self.suffixes.contains(&suffix.into())
    }

    /// Whether it has a suffix that starts with `qualifier` and `::`.
    pub fn is_qualified(&self, qualifier: Qualifier) -> bool {
        self.suffixes.iter().any(|it| matches!(*it, Suffix::Qualified(own, _) if own == qualifier))
    }

    /// Its suffixes of one family, in order: `mnemonic.all::<Type>()`.
    pub fn all<T: TryFrom<Suffix<'a>>>(&self) -> impl Iterator<Item = T> {
        self.suffixes.iter().filter_map(|&suffix| suffix.try_into().ok())
    }

    /// Its first suffix of one family: `mnemonic.get::<Rounding>()`.
    pub fn get<T: TryFrom<Suffix<'a>>>(&self) -> Option<T> {
        self.all().next()
    }

    /// The N of `.vN` or of `.xN`, or else 1.
    pub fn count(&self) -> u8 {
        let count = self.suffixes.iter().find_map(|suffix| match suffix {
            Suffix::Vector(count) | Suffix::Count(count) => Some(*count),
            _ => None,
        });
        count.unwrap_or(1)
    }

    /// A copy with each suffix replaced by what `replace` gives for it, or dropped.
    #[must_use]
    pub fn map(&self, replace: impl Fn(Suffix<'a>) -> Option<Suffix<'a>>) -> Self {
        let suffixes = self.suffixes.iter().copied().filter_map(replace).collect();
        Self { opcode: self.opcode, suffixes }
    }

    /// A copy with `to` wherever `from` was.
    #[must_use]
    pub fn replace(&self, from: impl Into<Suffix<'a>>, to: impl Into<Suffix<'a>>) -> Self {
        let from = from.into();
        let to = to.into();
        self.map(|suffix| Some(if suffix == from { to } else { suffix }))
    }

    /// A copy that lacks `unwanted`.
    #[must_use]
    pub fn without(&self, unwanted: impl Into<Suffix<'a>>) -> Self {
        let unwanted = unwanted.into();
        self.map(|suffix| (suffix != unwanted).then_some(suffix))
    }
}

/// The opcode that takes up the most of `words`, and how many that is.
fn longest_opcode(words: &[&str]) -> Option<(Opcode, usize)> {
    let mut name = String::new();
    let mut longest = None;
    for (index, word) in words.iter().take(MAX_OPCODE_WORDS).enumerate() {
        name.push_str(word);
        longest = Opcode::parse(&name).map(|opcode| (opcode, index + 1)).or(longest);
        name.push('.');
    }
    longest
}

impl<'a> Suffix<'a> {
    fn parse(word: &'a str, opcode: Opcode) -> Self {
        use Opcode::{Set, Setp, Vset, Vset2, Vset4};
        // Anywhere else, `lo` and `hi` are halves of a product.
        let compares = matches!(opcode, Set | Setp | Vset | Vset2 | Vset4);
        let number = |letter| word.strip_prefix(letter)?.parse().ok();
        let qualified = || {
            let (qualifier, value) = word.split_once("::")?;
            Some(Self::Qualified(Qualifier::parse(qualifier)?, value))
        };
        Type::parse(word)
            .map(Self::Type)
            .or_else(|| StateSpace::parse(word).map(Self::Space))
            .or_else(|| Rounding::parse(word).map(Self::Rounding))
            .or_else(|| Comparison::parse(word).filter(|_| compares).map(Self::Comparison))
            .or_else(|| Operation::parse(word).map(Self::Operation))
            .or_else(|| Order::parse(word).map(Self::Order))
            .or_else(|| Scope::parse(word).map(Self::Scope))
            .or_else(|| Cache::parse(word).map(Self::Cache))
            .or_else(|| Flag::parse(word).map(Self::Flag))
            .or_else(|| number('v').map(Self::Vector))
            .or_else(|| number('x').map(Self::Count))
            .or_else(|| Shape::parse(word).map(Self::Shape))
            .or_else(qualified)
            .unwrap_or(Self::Unknown(word))
    }
}

impl Shape {
    fn parse(word: &str) -> Option<Self> {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = match rest.split_once('k') {
            Some((n, k)) => (n, Some(k.parse().ok()?)),
            None => (rest, None),
        };
        Some(Self { m: m.parse().ok()?, n: n.parse().ok()?, k })
    }
}

/// Converts between a family of modifiers and its variant of [`Suffix`].
macro_rules! families {
    ($($variant:ident($family:ty)),*) => {$(
        impl From<$family> for Suffix<'_> {
            fn from(member: $family) -> Self {
                Self::$variant(member)
            }
        }

        impl TryFrom<Suffix<'_>> for $family {
            type Error = ();

            fn try_from(suffix: Suffix<'_>) -> Result<Self, ()> {
                if let Suffix::$variant(member) = suffix { Ok(member) } else { Err(()) }
            }
        }
    )*};
}

families!(
    Type(Type),
    Space(StateSpace),
    Rounding(Rounding),
    Comparison(Comparison),
    Operation(Operation),
    Order(Order),
    Scope(Scope),
    Cache(Cache),
    Flag(Flag),
    Shape(Shape)
);

impl fmt::Display for Suffix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type(word) => word.fmt(f),
            Self::Space(word) => word.fmt(f),
            Self::Rounding(word) => word.fmt(f),
            Self::Comparison(word) => word.fmt(f),
            Self::Operation(word) => word.fmt(f),
            Self::Order(word) => word.fmt(f),
            Self::Scope(word) => word.fmt(f),
            Self::Cache(word) => word.fmt(f),
            Self::Flag(word) => word.fmt(f),
            Self::Vector(count) => write!(f, "v{count}"),
            Self::Count(count) => write!(f, "x{count}"),
            Self::Shape(Shape { m, n, k: Some(k) }) => write!(f, "m{m}n{n}k{k}"),
            Self::Shape(Shape { m, n, k: None }) => write!(f, "m{m}n{n}"),
            Self::Qualified(qualifier, value) => write!(f, "{qualifier}::{value}"),
            Self::Unknown(word) => f.write_str(word),
        }
    }
}

impl fmt::Display for Mnemonic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.opcode.fmt(f)?;
        self.suffixes.iter().try_for_each(|suffix| write!(f, ".{suffix}"))
    }
}
