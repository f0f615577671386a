//! A panic of a Rust kernel, as `Embed` leaves it in PTX: the call of a function that only traps.
//!
//! ```text
//! .func $panic0(.reg .b32 a, .reg .b32 b) { // cuvise-panic-1 src/lib.rs:12:9 bucket {u32} has {f32:.2?}
//!     trap;
//! }
//! ```
//!
//! The comment has the place, or `-`, and then the message. Each [`Hole`] in that takes the next of the
//! function's words, or the next two with the low one first. Any other brace is [escaped](escape), and so
//! is a space in the place.

use std::fmt::{self, Write};
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const LEAD: &str = " // cuvise-panic-1 ";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}');

/// Where a kernel panics, and what it says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Panic {
    /// `file:line:column`
    pub place: Option<String>,
    /// With its holes and its escapes.
    pub message: Arc<str>,
}

/// A value in a message that only the thread knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hole {
    /// Its type.
    pub ty: Primitive,
    /// How many decimal places it gets.
    pub precision: Option<u16>,
    /// What ends its format in Rust: `?`, `x`, `X`, `b` or `e`.
    pub style: Option<char>,
}

/// One of Rust's own types. A number has its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Primitive {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    Bool,
    Char,
}

/// Text as a comment of PTX can hold it: ASCII, on one line. Its braces are no holes.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The opposite of [`escape`].
pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Panic {
    /// How many words a thread can report.
    pub const WORDS: usize = 5;

    /// `body` is the text after a function's opening brace.
    pub(super) fn of_function(body: &str) -> Option<Self> {
        let line = body.strip_prefix(LEAD)?.lines().next()?;
        let (place, message) = line.split_once(' ').unwrap_or((line, ""));
        Some(Self { place: (place != "-").then(|| unescape(place)), message: message.into() })
    }

    /// The function that stands for it.
    pub fn function(&self, name: &str, words: usize) -> String {
        let parameters: Vec<_> = (0..words).map(|word| format!(".reg .b32 w{word}")).collect();
        let place = escape(self.place.as_deref().unwrap_or("-")).replace(' ', "%20");
        let message = &self.message;
        format!(".func {name}({}) {{{LEAD}{place} {message}\n\ttrap;\n}}\n", parameters.join(", "))
    }

    /// The message with these values. One that they lack is `_`.
    pub fn with(&self, mut words: &[u32]) -> String {
        let mut text = String::new();
        let mut rest = &*self.message;
        while let Some((before, hole, after)) = rest.split_once('{').and_then(|(before, after)| {
            let (hole, after) = after.split_once('}')?;
            Some((before, Hole::parse(hole)?, after))
        }) {
            text += &unescape(before);
            text += &match words.split_off(..hole.ty.words().min(words.len())) {
                Some(&[low, high]) => hole.with(u64::from(high) << 32 | u64::from(low)),
                Some(&[word]) if hole.ty.words() == 1 => hole.with(word.into()),
                _ => "_".into(),
            };
            rest = after;
        }
        text + &unescape(rest)
    }
}

impl Primitive {
    /// The type that Rust has this name for.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match (name, name.split_at_checked(1)?) {
            ("bool", _) => Self::Bool,
            ("char", _) => Self::Char,
            ("usize", _) => Self::Unsigned(64),
            ("isize", _) => Self::Signed(64),
            (_, ("u", bits @ ("8" | "16" | "32" | "64"))) => Self::Unsigned(bits.parse().ok()?),
            (_, ("i", bits @ ("8" | "16" | "32" | "64"))) => Self::Signed(bits.parse().ok()?),
            (_, ("f", bits @ ("32" | "64"))) => Self::Float(bits.parse().ok()?),
            _ => return None,
        })
    }

    /// Its size.
    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
            Self::Bool => 8,
            Self::Char => 32,
        }
    }

    /// How many words it takes.
    pub fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }
}

impl Hole {
    fn parse(text: &str) -> Option<Self> {
        let (ty, format) = text.split_once(':').unwrap_or((text, ""));
        let digits = format.trim_start_matches('.').trim_end_matches(|it: char| !it.is_numeric());
        let style = format.chars().next_back().filter(|it| !it.is_numeric());
        Some(Self { ty: Primitive::parse(ty)?, precision: digits.parse().ok(), style })
    }

    /// What Rust prints for a value with these bits.
    pub fn with(self, bits: u64) -> String {
        let unused = 64 - self.ty.bits();
        let bits = bits << unused >> unused;
        match (self.ty, self.style) {
            (Primitive::Float(32), _) => self.float(f32::from_bits(bits as u32)),
            (Primitive::Float(_), _) => self.float(f64::from_bits(bits)),
            (Primitive::Bool, _) => (bits != 0).to_string(),
            (Primitive::Char, style) => {
                let letter = char::from_u32(bits as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
                if style.is_some() { format!("{letter:?}") } else { letter.into() }
            }
            (_, Some('x')) => format!("{bits:x}"),
            (_, Some('X')) => format!("{bits:X}"),
            (_, Some('b')) => format!("{bits:b}"),
            (Primitive::Signed(_), _) => ((bits << unused).cast_signed() >> unused).to_string(),
            (Primitive::Unsigned(_), _) => bits.to_string(),
        }
    }

    fn float(self, value: impl fmt::Debug + fmt::Display + fmt::LowerExp) -> String {
        match (self.style, self.precision.map(usize::from)) {
            (Some('e'), Some(places)) => format!("{value:.places$e}"),
            (Some('e'), None) => format!("{value:e}"),
            (_, Some(places)) => format!("{value:.places$}"),
            (Some(_), None) => format!("{value:?}"),
            (None, None) => value.to_string(),
        }
    }
}

impl fmt::Display for Hole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Primitive::Unsigned(bits) => write!(f, "{{u{bits}")?,
            Primitive::Signed(bits) => write!(f, "{{i{bits}")?,
            Primitive::Float(bits) => write!(f, "{{f{bits}")?,
            Primitive::Bool => f.write_str("{bool")?,
            Primitive::Char => f.write_str("{char")?,
        }
        if self.precision.is_some() || self.style.is_some() {
            f.write_char(':')?;
        }
        self.precision.iter().try_for_each(|places| write!(f, ".{places}"))?;
        self.style.iter().try_for_each(|&style| f.write_char(style))?;
        f.write_char('}')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn place_and_message_come_back_from_the_function_whatever_their_letters() {
        let hole = Hole { ty: Primitive::Float(32), precision: Some(2), style: Some('?') };
        let message = format!("{}{hole} {{i8}} {{u64:x}}", escape("größe {u8}: 100%\n*/ "));
        let panic = Panic { place: Some("my files/ä.rs:1:2".into()), message: message.into() };
        let function = panic.function("f", 4);
        assert!(function.is_ascii() && function.lines().count() == 3, "{function}");
        assert_eq!(Panic::of_function(function.split_once('{').unwrap().1).as_ref(), Some(&panic));
        let words = [0.125_f32.to_bits(), 0xff, 1, 2];
        assert_eq!(panic.with(&words), "größe {u8}: 100%\n*/ 0.12 -1 200000001");
        assert_eq!(panic.with(&words[..3]), "größe {u8}: 100%\n*/ 0.12 -1 _");
    }
}
