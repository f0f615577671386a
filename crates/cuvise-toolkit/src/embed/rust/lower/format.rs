//! Reading what `format_args!` has made, so that no GPU need run `core::fmt`.
//!
//! Its layout is private to `core`. This is the one from Rust 1.93 on: a template of bytes, and a list of pairs
//! of a value's address and the function that prints it. That function's symbol gives the value's type.

use cuvise_ptx::internal::check::{Hole, Primitive};

use super::edit::Edits;
use super::fold::{Base, Value};
use super::trace::Trace;
use super::unit::demangle;

/// How many references and inner formats are followed.
const MAX_DEPTH: usize = 8;

/// Where a vtable has its first method.
const FIRST_METHOD: i64 = 24;

pub enum Piece<'a> {
    Text(String, Options),
    Value(Hole, Value<'a>, Options),
    /// A value of this type, which only its own code can print.
    Other(String),
}

/// What stands after the colon of a placeholder.
#[derive(Clone, Copy, Default)]
pub struct Options {
    flags: u32,
    pub width: Option<u16>,
    precision: Option<u16>,
}

impl Options {
    pub fn has_plus(self) -> bool {
        self.flags & 1 << 21 != 0
    }

    pub fn is_alternate(self) -> bool {
        self.flags & 1 << 23 != 0
    }

    pub fn has_zeros(self) -> bool {
        self.flags & 1 << 24 != 0
    }

    pub fn fill(self) -> char {
        char::from_u32(self.flags & 0x1f_ffff).filter(|_| self.flags != 0).unwrap_or(' ')
    }

    /// The `x` or the `X` of `{:x?}`.
    fn hexadecimal(self) -> Option<char> {
        [(25, 'x'), (26, 'X')].into_iter().find(|it| self.flags >> it.0 & 1 == 1).map(|it| it.1)
    }

    /// `<`, `>` or `^`.
    pub fn alignment(self) -> Option<char> {
        ['<', '>', '^'].get(self.flags as usize >> 29 & 3).copied().filter(|_| self.flags != 0)
    }
}

pub struct Reader<'r, 'u, 'm, 'a> {
    pub trace: &'r mut Trace<'u, 'm, 'a>,
    pub edits: &'r mut Edits,
}

impl<'a> Reader<'_, '_, '_, 'a> {
    pub fn word(&mut self, start: &Value<'a>, offset: i64) -> Value<'a> {
        self.trace.load(start, offset, 64, self.edits)
    }

    /// The pieces of the `fmt::Arguments` at this address. `None` if its format is not constant.
    pub fn pieces(&mut self, arguments: &Value<'a>) -> Option<Vec<Piece<'a>>> {
        self.format(arguments, MAX_DEPTH)
    }

    fn format(&mut self, arguments: &Value<'a>, depth: usize) -> Option<Vec<Piece<'a>>> {
        let unit = self.trace.unit;
        let template = self.word(arguments, 0);
        let values = self.word(arguments, 8);
        // A plain string has its length there, above a set bit.
        if let Value::Number(tagged) = values {
            let text = unit.string(&template, &Value::Number(tagged >> 1));
            return Some(vec![Piece::Text(text.filter(|_| tagged & 1 == 1)?, Options::default())]);
        }
        let Value::Address(base, mut offset) = template else { return None };
        let mut take = |len: u64| {
            let bytes = unit.bytes(&Value::Address(base, offset), len);
            offset += len.cast_signed();
            bytes
        };
        let number = |bytes: Vec<u8>| bytes.iter().rfold(0, |all, &it| all << 8 | u32::from(it));

        let mut pieces = Vec::new();
        let mut next = 0;
        loop {
            let len = match number(take(1)?) {
                0 => return Some(pieces),
                len @ ..0x80 => len,
                0x80 => number(take(2)?),
                head @ 0xc0.. => {
                    let mut field =
                        |bit: u32, len| (head >> bit & 1 == 1).then(|| take(len)).flatten();
                    let [flags, width, precision, index] = [(0, 4), (1, 2), (2, 2), (3, 2)]
                        .map(|(bit, len)| field(bit, len).map(number));
                    let is_fixed = head >> 4 & 3 == 0;
                    let flags = flags.unwrap_or(0);
                    // A field that is 0 is left out, and only its flag tells.
                    let given = |field: Option<u32>, flag: u32| {
                        field.or((flags >> flag & 1 == 1).then_some(0)).map(|it| it as u16)
                    };
                    let options =
                        Options { flags, width: given(width, 27), precision: given(precision, 28) };
                    let pair = 16 * i64::from(index.unwrap_or(next));
                    next = index.unwrap_or(next) + 1;
                    let value = self.word(&values, pair);
                    let printer = self.word(&values, pair + 8);
                    pieces.extend(match is_fixed {
                        true => self.printed(&value, &printer, options, depth.checked_sub(1)?)?,
                        false => {
                            vec![Piece::Other("a value whose width or precision varies".into())]
                        }
                    });
                    continue;
                }
                _ => return None,
            };
            pieces
                .push(Piece::Text(String::from_utf8(take(len.into())?).ok()?, Options::default()));
        }
    }

    /// What the function `printer` would print for the value at `address`.
    fn printed(
        &mut self,
        address: &Value<'a>,
        printer: &Value<'a>,
        options: Options,
        depth: usize,
    ) -> Option<Vec<Piece<'a>>> {
        let Value::Address(Base::Symbol(symbol), 0) = *printer else { return None };
        let name = demangle(symbol);
        let (mut ty, style) = type_and_style(&name)?;
        let mut address = address.clone();
        while let Some(target) = ty.strip_prefix("&mut ").or(ty.strip_prefix('&')) {
            let start = self.word(&address, 0);
            // Symbols of the older kind do not say what `T` is, so its second word must tell.
            let is_wide = ["str", "T"].contains(&target) || target.starts_with("dyn ");
            let extra = if is_wide { self.word(&address, 8) } else { Value::Unknown };
            if let Some(text) = self.trace.unit.string(&start, &extra) {
                let text = if style.is_some() { format!("{text:?}") } else { text };
                let end =
                    options.precision.filter(|_| style.is_none()).map_or(usize::MAX, usize::from);
                return Some(vec![Piece::Text(text.chars().take(end).collect(), options)]);
            }
            if let Value::Address(Base::Symbol(_), _) = extra {
                let method = self.word(&extra, FIRST_METHOD);
                return self.printed(&start, &method, options, depth.checked_sub(1)?);
            }
            (ty, address) = (target, start);
        }
        if ty.starts_with("core::fmt::Arguments") {
            return self.format(&address, depth);
        }
        let Some(ty) = Primitive::parse(ty) else { return Some(vec![Piece::Other(ty.into())]) };
        let is_integer = matches!(ty, Primitive::Signed(_) | Primitive::Unsigned(_));
        let style = options.hexadecimal().filter(|_| is_integer).or(style);
        let value = self.trace.load(&address, 0, ty.bits(), self.edits);
        Some(vec![Piece::Value(Hole { ty, precision: options.precision, style }, value, options)])
    }
}

/// `("u8", Some('?'))` for `<u8 as core::fmt::Debug>::fmt`, or for `<impl core::fmt::Debug for u8>::fmt`.
fn type_and_style(function: &str) -> Option<(&str, Option<char>)> {
    let function = function.split_once(">::fmt")?.0;
    let (ty, name) = match function.split_once("<impl core::fmt::") {
        Some((_, rest)) => rest.split_once(" for ").map(|(name, ty)| (ty, name))?,
        None => function.strip_prefix('<')?.rsplit_once(" as core::fmt::")?,
    };
    let style = match name {
        "Display" => None,
        "Debug" => Some('?'),
        "LowerHex" => Some('x'),
        "UpperHex" => Some('X'),
        "Binary" => Some('b'),
        "LowerExp" => Some('e'),
        _ => return Some((name, None)),
    };
    Some((ty, style))
}
