//! Refusing source that is nested deeply enough to overflow NVRTC's stack, which ends the process.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Source, read_text};
use crate::reads::{Lookup, mention};
use crate::{Error, Result};

/// With the stack that it is given, NVRTC takes 30,000 levels of the costliest kinds.
const LIMIT: usize = 20_000;

/// Checks a program, and the headers of its own that it names plainly. This has to come before the
/// compiler can tell what it reads.
pub(crate) fn check_depth(source: &Source) -> Result<()> {
    let lookups = |text: &str, file: Option<&Path>| {
        let folder = file.and_then(Path::parent);
        Vec::from_iter(mention::includes(text).map(|mention| Lookup::new(mention, folder)))
    };
    check_text(&source.name, &source.text)?;
    let mut pending = lookups(&source.text, source.file.as_deref());
    for (name, text) in &source.headers {
        check_text(name, text)?;
        pending.extend(lookups(text, None));
    }
    pending.extend(source.options.pre_includes.iter().map(|name| Lookup::pre_included(name)));
    let mut seen = BTreeSet::new();
    while let Some(lookup) = pending.pop() {
        let Some(path) = lookup.find(&source.options.folders) else { continue };
        let is_new = path.canonicalize().is_ok_and(|real| seen.insert(real));
        if let Some(text) = is_new.then(|| read_text(&path).ok()).flatten() {
            check_text(&path.display().to_string(), &text)?;
            pending.extend(lookups(&text, Some(&path)));
        }
    }
    Ok(())
}

/// Counts what the compiler recurses over: brackets, and in each the operators, `if`s and loops
/// that are still open. Macros are not expanded.
fn check_text(name: &str, text: &str) -> Result<()> {
    // Each level takes a character at least.
    let Some(at) = (text.len() > LIMIT).then(|| first_too_deep(text.as_bytes())).flatten() else {
        return Ok(());
    };
    let line = text.as_bytes()[..at].iter().filter(|byte| **byte == b'\n').count() + 1;
    let cause = format!("{name} is nested more than {LIMIT} levels deep at line {line}");
    Err(Error::invalid_code(cause, "split the expression or the statement into smaller ones"))
}

/// How deep the text is within one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The depth at the opening bracket.
    outside: usize,
    /// What stays open to the end of the statement: `if`, loops, `?`, `=` and `<`.
    statement: usize,
    /// What the last statement had open, which an `else` takes up again.
    ended: usize,
    /// The operators and casts that wait for their operand.
    prefixes: usize,
}

impl Level {
    fn depth(self) -> usize {
        self.outside + self.statement + self.prefixes
    }

    fn end_statement(&mut self) {
        *self = Self { outside: self.outside, ended: self.statement, ..Self::default() };
    }
}

fn first_too_deep(text: &[u8]) -> Option<usize> {
    let mut outer = Vec::new();
    let mut level = Level::default();
    let mut is_directive = false;
    let mut previous: &[u8] = b"";
    let mut at = 0;
    while at < text.len() {
        let token = &text[at..at + token_length(&text[at..])];
        match token {
            b"(" | b"[" | b"{" => {
                // `(int)(x)` is one cast deeper than `(x)`, and `(a) + (b)` is no deeper than `(a)`.
                level.prefixes += usize::from(previous == b")");
                outer.push(level);
                level = Level { outside: level.depth() + 1, ..Level::default() };
            }
            b")" | b"]" => level = outer.pop().unwrap_or_default(),
            b"}" => {
                level = outer.pop().unwrap_or_default();
                level.end_statement();
            }
            b";" | b"," => level.end_statement(),
            b"#" => is_directive = true,
            b"\n" if is_directive => {
                is_directive = false;
                level.end_statement();
            }
            b"else" => level.statement = level.statement.max(level.ended),
            b"if" | b"for" | b"while" | b"do" | b"switch" | b"?" | b"=" | b"<" => {
                level.statement += 1;
            }
            b">" => level.statement = level.statement.saturating_sub(1),
            // A chain such as `(a) + (b) + (c)` is read in a loop.
            b"+" | b"-" | b"*" | b"&" if previous == b")" => level.prefixes = 0,
            b"+" | b"-" | b"*" | b"&" | b"!" | b"~" | b"sizeof" => level.prefixes += 1,
            [first, ..] if is_word(*first) => level.prefixes = 0,
            _ => {}
        }
        if level.depth() > LIMIT {
            return Some(at);
        }
        if !token.trim_ascii().is_empty() {
            previous = token;
        }
        at += token.len();
    }
    None
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the word, comment, literal or single character that `text` starts with.
fn token_length(text: &[u8]) -> usize {
    let up_to = |end: &[u8]| memchr::memmem::find(&text[1..], end).map(|at| at + 1);
    match text {
        [b'\\', b'\n', ..] | [b'=' | b'!' | b'<' | b'>', b'=', ..] => 2,
        [b'<', b'<', ..] | [b'&', b'&', ..] | [b'-', b'>', ..] => 2,
        [b'/', b'/', ..] => up_to(b"\n").unwrap_or(text.len()),
        [b'/', b'*', ..] => up_to(b"*/").map_or(text.len(), |at| at + 2),
        [b'R', b'"', rest @ ..] => {
            let tag = rest.split(|byte| *byte == b'(').next().unwrap_or_default();
            let end = [b")", tag, b"\""].concat();
            up_to(&end).map_or(1, |at| at + end.len())
        }
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = 1;
            while text.get(at).is_some_and(|byte| byte != quote && *byte != b'\n') {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
            text.len().min(at + 1)
        }
        // A number may have apostrophes in it.
        [b'0'..=b'9', ..] => {
            text.iter().take_while(|byte| is_word(**byte) || **byte == b'\'').count()
        }
        _ => text.iter().take_while(|byte| is_word(**byte)).count().max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_nesting_is_refused_only_past_the_limit() {
        for level in ["(", "{", "!", "- ", "x ? 1 : ", "if (x) ", "(int)", "x = ", "A<", "f("] {
            assert!(check_text("k.cu", &level.repeat(LIMIT / 2 - 1)).is_ok(), "{level}");
            let error = check_text("k.cu", &format!("\n{}", level.repeat(LIMIT + 2))).unwrap_err();
            assert!(error.cause().ends_with("20000 levels deep at line 2"), "{level}: {error}");
        }
        for level in ["if (x) y; else ", "if (x) { y; } else "] {
            assert!(check_text("k.cu", &level.repeat(LIMIT + 2)).is_err(), "{level}");
        }
    }

    #[test]
    fn long_flat_source_is_not_refused() {
        let flat = [
            "x = f(-1, !y);",
            "if (x) { y = 1; }",
            "-1, ",
            "x * -y + (float)z + (x) - ",
            "x == 1 || !y && z != 2 || ",
            "#define A (x < 1) \\\n ? 1 : 2\n",
            "// (\n",
            "/* { */",
            "\"(\\\"(\" '(' 1'000 R\"x()\"(\n)x\"",
        ];
        for piece in flat {
            assert!(check_text("k.cu", &piece.repeat(LIMIT + 2)).is_ok(), "{piece}");
        }
    }
}
