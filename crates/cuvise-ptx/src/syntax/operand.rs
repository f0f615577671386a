//! Operands and initialisers, with constant expressions folded.

use std::fmt;

use super::Span;
use super::lexer::{Lexer, Token, parse_integer};
use crate::Refusal;

/// An instruction's operand, or a variable's initial value. It displays as PTX.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Operand<'a> {
    /// A register, variable, label or function, plus an offset. `_` is the sink.
    Name(&'a str, i64),
    /// `!%p`
    Not(&'a str),
    /// `-%r`, which only `vmad` takes.
    Negated(&'a str),
    /// `%r|%p`
    Pair(&'a str, &'a str),
    /// `{a, b}|%p`, as a texture gives.
    VectorPair(Vec<Self>, &'a str),
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    Double(f64),
    /// `[a]`, or `[a, b]` for a texture or tensor.
    Address(Vec<Self>),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// `(a, b)`, as in a call.
    List(Vec<Self>),
    /// `generic(a)` in an initialiser.
    Generic(Box<Self>),
    /// `0xff00(a)` in an initialiser: one byte of a value.
    Masked(u64, Box<Self>),
    /// `array[index]`
    Element(&'a str, Box<Self>),
}

/// Binary operators, with how tightly each binds. Longer spellings come first.
#[rustfmt::skip]
const OPERATORS: &[(&str, u8)] = &[
    ("<<", 8), (">>", 8), ("<=", 7), (">=", 7), ("==", 6), ("!=", 6), ("&&", 2), ("||", 1),
    ("*", 10), ("/", 10), ("%", 10), ("+", 9), ("-", 9), ("<", 7), (">", 7), ("&", 5), ("^", 4),
    ("|", 3),
];

impl<'a> Operand<'a> {
    /// Parses the comma-separated operands that fill `span`.
    ///
    /// # Errors
    ///
    /// If they are damaged, or nest too deeply.
    pub fn parse_list(text: &'a str, span: Span) -> Result<Vec<Self>, Refusal> {
        list(&mut Lexer::within(text, span), Token::End, 0)
    }
}

fn list<'a>(
    lexer: &mut Lexer<'a>,
    end: Token<'_>,
    depth: usize,
) -> Result<Vec<Operand<'a>>, Refusal> {
    let mut items = Vec::new();
    while lexer.peek()? != end {
        if !items.is_empty() && !lexer.eat(b',')? {
            return Err(lexer.error(lexer.at, "expected a comma between operands"));
        }
        items.push(expression(lexer, 0, depth)?);
    }
    lexer.next()?;
    Ok(items)
}

fn expression<'a>(
    lexer: &mut Lexer<'a>,
    tighter_than: u8,
    depth: usize,
) -> Result<Operand<'a>, Refusal> {
    let mut left = primary(lexer, depth)?;
    loop {
        let at = lexer.skip_blank()?;
        let rest = lexer.slice(at..lexer.text.len());
        let operator = OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling));
        let Some(&(operator, binding)) = operator.filter(|found| found.1 > tighter_than) else {
            return Ok(left);
        };
        lexer.at += operator.len();
        let right = expression(lexer, binding, lexer.deeper(depth)?)?;
        left = apply(operator, ungrouped(left), ungrouped(right)).ok_or_else(|| {
            lexer.error(at, format!("`{operator}` does not apply to these operands"))
        })?;
    }
}

fn primary<'a>(lexer: &mut Lexer<'a>, depth: usize) -> Result<Operand<'a>, Refusal> {
    // Each level here takes several stack frames, so it counts for more.
    let depth = lexer.deeper(depth + 3)?;
    let enclosed =
        |lexer: &mut Lexer<'a>, close| match &mut list(lexer, Token::Punct(close), depth)?[..] {
            [only] => Ok(Box::new(std::mem::replace(only, Operand::Integer(0)))),
            _ => Err(lexer.error(lexer.at, "expected one operand")),
        };
    Ok(match lexer.next()? {
        Token::Word("WARP_SZ") => Operand::Integer(32),
        Token::Word("generic") if lexer.eat(b'(')? => Operand::Generic(enclosed(lexer, b')')?),
        Token::Word(name) if lexer.eat(b'[')? => Operand::Element(name, enclosed(lexer, b']')?),
        Token::Word(name) => Operand::Name(name, 0),
        Token::Number(text) => match literal(text) {
            Some(Operand::Integer(mask)) if lexer.eat(b'(')? => {
                Operand::Masked(mask, enclosed(lexer, b')')?)
            }
            Some(value) => value,
            None => {
                let cause = format!("`{text:.40}` is not a number that fits 64 bits");
                return Err(lexer.error(lexer.at, cause));
            }
        },
        Token::Punct(b'[') => Operand::Address(list(lexer, Token::Punct(b']'), depth)?),
        Token::Punct(b'{') => Operand::Vector(list(lexer, Token::Punct(b'}'), depth)?),
        Token::Punct(b'(') => Operand::List(list(lexer, Token::Punct(b')'), depth)?),
        Token::Punct(sign @ (b'-' | b'+' | b'~' | b'!')) => {
            match (sign, ungrouped(primary(lexer, depth)?)) {
                (b'+', value) => value,
                (b'-', Operand::Integer(value)) => Operand::Integer(value.wrapping_neg()),
                (b'-', Operand::Double(value)) => Operand::Double(-value),
                (b'-', Operand::Single(bits)) => Operand::Single(bits ^ (1 << 31)),
                (b'~', Operand::Integer(value)) => Operand::Integer(!value),
                (b'!', Operand::Integer(value)) => Operand::Integer((value == 0).into()),
                (b'!', Operand::Name(name, 0)) => Operand::Not(name),
                (b'-', Operand::Name(name, 0)) => Operand::Negated(name),
                _ => return Err(lexer.error(lexer.at, "this sign needs a constant")),
            }
        }
        _ => return Err(lexer.error(lexer.at, "expected an operand")),
    })
}

fn ungrouped(operand: Operand<'_>) -> Operand<'_> {
    match operand {
        Operand::List(mut items) if items.len() == 1 => ungrouped(items.remove(0)),
        other => other,
    }
}

fn literal(text: &str) -> Option<Operand<'static>> {
    let hex = || u64::from_str_radix(&text[2..], 16).ok();
    match text.as_bytes() {
        [b'0', b'f' | b'F', ..] => hex()?.try_into().ok().map(Operand::Single),
        [b'0', b'd' | b'D', ..] => Some(Operand::Double(f64::from_bits(hex()?))),
        [b'0', b'x' | b'X', ..] => parse_integer(text).map(Operand::Integer),
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Operand::Double),
        _ => parse_integer(text).map(Operand::Integer),
    }
}

fn apply<'a>(operator: &str, left: Operand<'a>, right: Operand<'a>) -> Option<Operand<'a>> {
    use Operand::{Double, Generic, Integer, Name, Pair, Vector, VectorPair};
    Some(match (left, operator, right) {
        (Name(a, 0), "|", Name(b, 0)) => Pair(a, b),
        (Vector(items), "|", Name(b, 0)) => VectorPair(items, b),
        (Name(name, at), "+", Integer(by)) => Name(name, at.wrapping_add(by as i64)),
        (Name(name, at), "-", Integer(by)) => Name(name, at.wrapping_sub(by as i64)),
        (Generic(inner), _, right) => Generic(Box::new(apply(operator, *inner, right)?)),
        (Double(a), "+", Double(b)) => Double(a + b),
        (Double(a), "-", Double(b)) => Double(a - b),
        (Double(a), "*", Double(b)) => Double(a * b),
        (Double(a), "/", Double(b)) => Double(a / b),
        (Integer(a), _, Integer(b)) => Integer(fold(operator, a as i64, b as i64)? as u64),
        _ => return None,
    })
}

fn fold(operator: &str, a: i64, b: i64) -> Option<i64> {
    Some(match operator {
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)? as i64,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "<<" => a.wrapping_shl(b as u32),
        ">>" => a.wrapping_shr(b as u32),
        "&" => a & b,
        "^" => a ^ b,
        "|" => a | b,
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "&&" => (a != 0 && b != 0).into(),
        _ => (a != 0 || b != 0).into(),
    })
}

/// The items with commas between them, as operands are written.
pub(crate) fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name, 0) => f.write_str(name),
            Self::Name(name, offset) => write!(f, "{name}+{offset}"),
            Self::Not(name) => write!(f, "!{name}"),
            Self::Negated(name) => write!(f, "-{name}"),
            Self::Pair(a, b) => write!(f, "{a}|{b}"),
            Self::VectorPair(items, b) => write!(f, "{{{}}}|{b}", joined(items)),
            Self::Integer(value) => write!(f, "{}", *value as i64),
            Self::Single(bits) => write!(f, "0f{bits:08X}"),
            Self::Double(value) => write!(f, "0d{:016X}", value.to_bits()),
            Self::Address(items) => write!(f, "[{}]", joined(items)),
            Self::Vector(items) => write!(f, "{{{}}}", joined(items)),
            Self::List(items) => write!(f, "({})", joined(items)),
            Self::Generic(inner) => write!(f, "generic({inner})"),
            Self::Masked(mask, inner) => write!(f, "{mask:#x}({inner})"),
            Self::Element(name, index) => write!(f, "{name}[{index}]"),
        }
    }
}
