//! Tokens.

use super::Span;
use crate::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A name, with any dotted suffixes: `%tid.x`, `ld.shared::cta.u32`.
    Word(&'a str),
    /// One dotted word, with its dot: `.reg`.
    Directive(&'a str),
    Number(&'a str),
    /// The text between quotes, escapes untouched.
    Quoted(&'a str),
    Punct(u8),
    End,
}

const NAME: u8 = 1;
/// A name's bytes and the dot.
const WORD: u8 = 2;
const BLANK: u8 = 4;

static CLASS: [u8; 256] = {
    let mut class = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        class[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' => NAME | WORD,
            b'.' => WORD,
            b' ' | b'\t' | b'\n' | b'\r' | 0x0c | 0x1a => BLANK,
            _ => 0,
        };
        byte += 1;
    }
    class
};

/// A position in ASCII text.
#[derive(Clone, Debug)]
pub(super) struct Lexer<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        Self { text, at }
    }

    pub fn error(&self, at: usize, cause: impl Into<String>) -> Refusal {
        Refusal::malformed(self.text.as_bytes(), at, cause)
    }

    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub fn slice(&self, span: Span) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }

    #[inline]
    fn skip_class(&mut self, class: u8) {
        let rest = self.rest();
        let other = rest.iter().position(|&byte| CLASS[usize::from(byte)] & class == 0);
        self.at += other.unwrap_or(rest.len());
    }

    /// `skip_class` for runs that may be long, as mangled names are: one branch to 8 bytes.
    #[inline]
    fn skip_run(&mut self, class: u8) {
        let is_within = |chunk: &&[u8; 8]| {
            chunk.iter().fold(class, |all, &byte| all & CLASS[usize::from(byte)]) != 0
        };
        self.at += 8 * self.rest().as_chunks().0.iter().take_while(is_within).count();
        self.skip_class(class);
    }

    /// Moves past spaces, comments and line markers, and returns the new position.
    #[inline]
    pub fn skip_blank(&mut self) -> Result<usize, Refusal> {
        loop {
            self.skip_class(BLANK);
            if !matches!(self.byte(0), b'/' | b'#') || !self.skip_comment()? {
                return Ok(self.at);
            }
        }
    }

    fn skip_comment(&mut self) -> Result<bool, Refusal> {
        match self.rest() {
            [b'/', b'*', body @ ..] => match memchr::memmem::find(body, b"*/") {
                Some(length) => self.at += length + 4,
                None => return Err(self.error(self.at, "this comment is never closed")),
            },
            [b'/', b'/', ..] | [b'#', b' ', b'0'..=b'9', ..] => self.skip_line(),
            rest if rest.starts_with(b"#line") => self.skip_line(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn skip_line(&mut self) {
        let rest = self.rest();
        self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
    }

    /// Moves to the next `end` that is outside comments and strings, or to the end of the text.
    #[inline]
    pub fn skip_to(&mut self, end: u8) -> Result<(), Refusal> {
        loop {
            let rest = self.rest();
            self.at += memchr::memchr3(end, b'/', b'"', rest).unwrap_or(rest.len());
            match self.byte(0) {
                b'"' => drop(self.quoted()?),
                b'/' if self.skip_comment()? => {}
                b'/' => self.at += 1,
                _ => return Ok(()),
            }
        }
    }

    /// Takes a name that starts here, with its dotted suffixes.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.name(WORD)
    }

    #[inline]
    fn name(&mut self, class: u8) -> &'a str {
        let start = self.at;
        self.at += 1;
        loop {
            self.skip_run(class);
            if self.byte(0) != b':' || self.byte(1) != b':' {
                return self.slice(start..self.at);
            }
            self.at += 2;
        }
    }

    fn number(&mut self) -> &'a str {
        let start = self.at;
        let decimal = !self.byte(1).is_ascii_alphabetic() || self.byte(1) | 0x20 == b'e';
        while self.byte(0).is_ascii_alphanumeric()
            || self.byte(0) == b'.' && !matches!(self.byte(1) | 0x20, b'a'..=b'd' | b'f'..=b'z')
        {
            let signed_exponent =
                decimal && self.byte(0) | 0x20 == b'e' && matches!(self.byte(1), b'+' | b'-');
            self.at += if signed_exponent { 2 } else { 1 };
        }
        self.slice(start..self.at)
    }

    fn quoted(&mut self) -> Result<&'a str, Refusal> {
        let start = self.at;
        self.at += 1;
        let mut last_quote = None;
        loop {
            match (self.byte(0), self.byte(1)) {
                (b'"', _) => break,
                (b'\\', escaped @ (b'"' | b'\\')) => {
                    last_quote = if escaped == b'"' { Some(self.at + 1) } else { last_quote };
                    self.at += 2;
                }
                // A Windows folder ends in a backslash that escapes nothing.
                (0 | b'\n', _) => {
                    self.at = last_quote
                        .ok_or_else(|| self.error(start, "this string is never closed"))?;
                    break;
                }
                _ => self.at += 1,
            }
        }
        self.at += 1;
        Ok(self.slice(start + 1..self.at - 1))
    }

    pub fn next(&mut self) -> Result<Token<'a>, Refusal> {
        self.skip_blank()?;
        Ok(match (self.byte(0), self.byte(1)) {
            _ if self.at >= self.text.len() => Token::End,
            (b'0'..=b'9', _) | (b'.', b'0'..=b'9') => Token::Number(self.number()),
            (b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', _) => Token::Word(self.word()),
            (b'%', next) if CLASS[usize::from(next)] & NAME != 0 => Token::Word(self.word()),
            (b'.', _) => Token::Directive(self.name(NAME)),
            (b'"', _) => Token::Quoted(self.quoted()?),
            (byte, _) => {
                self.at += 1;
                Token::Punct(byte)
            }
        })
    }

    pub fn peek(&self) -> Result<Token<'a>, Refusal> {
        self.clone().next()
    }

    /// Takes a token whose first byte passes `starts`, if one comes next. It reads no token twice.
    #[inline]
    pub fn next_if(&mut self, starts: impl Fn(u8) -> bool) -> Result<Option<Token<'a>>, Refusal> {
        let before = self.at;
        self.skip_blank()?;
        if starts(self.byte(0)) {
            return self.next().map(Some);
        }
        self.at = before;
        Ok(None)
    }

    /// Takes `punct` if it comes next.
    #[inline]
    pub fn eat(&mut self, punct: u8) -> Result<bool, Refusal> {
        let before = self.at;
        self.skip_blank()?;
        let found = self.byte(0) == punct;
        self.at = if found { self.at + 1 } else { before };
        Ok(found)
    }

    /// Takes an integer if one comes next.
    pub fn integer(&mut self) -> Result<Option<u64>, Refusal> {
        let Some(Token::Number(text)) = self.next_if(|byte| byte.is_ascii_digit())? else {
            return Ok(None);
        };
        match parse_integer(text) {
            Some(value) => Ok(Some(value)),
            None => Err(self.error(self.at, format!("`{text:.40}` is not a 64-bit integer"))),
        }
    }

    /// Moves past the `close` that matches an `open` already taken.
    pub fn skip_group(&mut self, open: u8, close: u8) -> Result<(), Refusal> {
        let start = self.at;
        let mut depth = 1;
        while depth > 0 {
            let rest = self.rest();
            let stop = |&byte: &u8| byte == open || byte == close || byte == b'/' || byte == b'"';
            self.at += rest.iter().position(stop).unwrap_or(rest.len());
            match self.next()? {
                Token::Punct(byte) if byte == open => depth = self.deeper(depth)?,
                Token::Punct(byte) if byte == close => depth -= 1,
                Token::End => return Err(self.unclosed(start, open)),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn unclosed(&self, at: usize, open: u8) -> Refusal {
        self.error(at, format!("this `{}` is never closed", char::from(open)))
    }

    pub fn deeper(&self, depth: usize) -> Result<usize, Refusal> {
        if depth < crate::MAX_DEPTH {
            return Ok(depth + 1);
        }
        Err(self.error(self.at, format!("nesting is deeper than the limit of {depth}")))
    }
}

pub(super) fn parse_integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', _, ..] => (&text[1..], 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
