//! Tokens.

use super::Span;
use crate::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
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

/// Written without branches, so that [`run`] becomes vector code.
#[inline(always)]
fn is_name(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    is_letter | (byte.wrapping_sub(b'0') < 10) | (byte == b'_') | (byte == b'$')
}

#[inline(always)]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | 0x0c | 0x1a)
}

/// How many leading bytes are `within`. It tests 16 at a time, so a short run takes no loop.
#[inline(always)]
fn run(bytes: &[u8], within: impl Fn(u8) -> bool) -> usize {
    let mut rest = bytes;
    while let Some((chunk, after)) = rest.split_first_chunk::<16>() {
        let mut outside = [0; 16];
        for (outside, &byte) in outside.iter_mut().zip(chunk) {
            *outside = if within(byte) { 0 } else { 0xff };
        }
        // Left to itself, the optimiser would assemble the number from sixteen scalar tests.
        let outside = u128::from_le_bytes(*std::hint::black_box(&outside));
        if outside != 0 {
            return bytes.len() - rest.len() + outside.trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    bytes.len() - rest.iter().skip_while(|&&byte| within(byte)).count()
}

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

    /// At the start of `span`, and blind to what follows it.
    pub fn within(text: &'a str, span: Span) -> Self {
        Self::new(text.get(..span.end).unwrap_or(text), span.start)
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

    /// Moves past spaces, comments and line markers, and returns the new position.
    #[inline(always)]
    pub fn skip_blank(&mut self) -> Result<usize, Refusal> {
        loop {
            match self.byte(0) {
                b'0'.. => return Ok(self.at),
                b' ' if self.byte(1) == b' ' => self.at += run(self.rest(), |byte| byte == b' '),
                byte if is_blank(byte) => self.at += 1,
                b'/' | b'#' if self.skip_comment()? => {}
                _ => return Ok(self.at),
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
    #[inline(always)]
    pub fn skip_to(&mut self, end: u8) -> Result<(), Refusal> {
        loop {
            self.at += run(self.rest(), |byte| (byte != end) & (byte != b'/') & (byte != b'"'));
            match self.byte(0) {
                b'"' => drop(self.quoted()?),
                b'/' if self.skip_comment()? => {}
                b'/' => self.at += 1,
                _ => return Ok(()),
            }
        }
    }

    /// Takes a name that starts here, with its dotted suffixes.
    #[inline(always)]
    pub fn word(&mut self) -> &'a str {
        self.name(|byte| is_name(byte) | (byte == b'.'))
    }

    /// Takes a directive if one comes next.
    #[inline(always)]
    pub fn directive(&mut self) -> Result<Option<&'a str>, Refusal> {
        let before = self.at;
        self.skip_blank()?;
        if self.byte(0) == b'.' && !self.byte(1).is_ascii_digit() {
            return Ok(Some(self.name(is_name)));
        }
        self.at = before;
        Ok(None)
    }

    #[inline(always)]
    fn name(&mut self, within: impl Fn(u8) -> bool + Copy) -> &'a str {
        let start = self.at;
        self.at += 1;
        loop {
            self.at += run(self.rest(), within);
            match (self.byte(0), self.byte(1)) {
                (b':', b':') => self.at += 2,
                // As in `.sp::2:4`. No statement after a label starts with a digit.
                (b':', b'0'..=b'9') => self.at += 1,
                _ => return self.slice(start..self.at),
            }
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
            (b'%', next) if is_name(next) => Token::Word(self.word()),
            (b'.', _) => Token::Directive(self.name(is_name)),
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

    /// Takes `punct` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, punct: u8) -> Result<bool, Refusal> {
        let before = self.at;
        self.skip_blank()?;
        let found = self.byte(0) == punct;
        self.at = if found { self.at + 1 } else { before };
        Ok(found)
    }

    /// Takes an integer if one comes next.
    pub fn integer(&mut self) -> Result<Option<u64>, Refusal> {
        // Most are one digit.
        let start = usize::from(self.byte(0) == b' ');
        if let (digit @ b'0'..=b'9', b' ' | b']') = (self.byte(start), self.byte(start + 1)) {
            self.at += start + 1;
            return Ok(Some((digit - b'0').into()));
        }
        let mut ahead = self.clone();
        let Token::Number(text) = ahead.next()? else { return Ok(None) };
        *self = ahead;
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

/// The words of a mnemonic, without their dots and any blanks or comments between them.
pub(crate) fn words_of(mnemonic: &str) -> Vec<&str> {
    let mut lexer = Lexer::new(mnemonic, 0);
    let mut words = Vec::new();
    while lexer.skip_blank().is_ok_and(|at| at < mnemonic.len()) {
        words.extend(lexer.word().split('.').filter(|word| !word.is_empty()));
    }
    words
}

/// The names in `span`, outside comments and strings, as far as its tokens are whole.
pub(crate) fn names_in(text: &str, span: Span) -> impl Iterator<Item = &str> {
    tokens_in(text, span).filter_map(|(_, token)| match token {
        Token::Word(name) => Some(name),
        _ => None,
    })
}

/// Each token in `span`, with where it starts, up to the first that is damaged.
pub(crate) fn tokens_in(text: &str, span: Span) -> impl Iterator<Item = (usize, Token<'_>)> {
    let mut lexer = Lexer::within(text, span);
    let read = move || Some((lexer.skip_blank().ok()?, lexer.next().ok()?));
    std::iter::from_fn(read).take_while(|(_, token)| *token != Token::End)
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
