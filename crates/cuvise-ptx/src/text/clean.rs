//! Turning a file as someone saved it into the ASCII that compilers take. Lines never move.

use std::borrow::Cow;
use std::fmt::Write;

use encoding_rs::{Encoding, UTF_8};

use super::{rustc, sniff};
use crate::{Change, MAX_TEXT, Refusal, RefusalKind};

const BOM: &[u8] = b"\xef\xbb\xbf";
const END_OF_FILE: u8 = 0x1a;
const VERTICAL_TAB: u8 = 0x0b;
const NO_BREAK_SPACE: &[u8] = b"\xc2\xa0";

/// Cleans `input`, and notes in `changes` what that took. Clean text is borrowed.
pub(crate) fn clean<'a>(
    input: &'a [u8],
    changes: &mut Vec<Change>,
) -> Result<Cow<'a, str>, Refusal> {
    if input.len() > MAX_TEXT {
        let cause = format!("the input is {} bytes, over the limit of 1 GiB", input.len());
        return Err(Refusal::new(RefusalKind::Malformed, cause, "split it into several modules"));
    }
    if let Some(refusal) = sniff::binary(input) {
        return Err(refusal);
    }
    // PTX is ASCII outside its comments and strings, so no encoding of single bytes needs decoding.
    let Some((encoding, _)) = Encoding::for_bom(input).filter(|(it, _)| *it != UTF_8) else {
        return Ok(rustc::mend(clean_bytes(input, changes)?, changes));
    };
    changes.push(Change::Cleaned { what: "converted from UTF-16" });
    // An odd byte at the end is padding, such as the NUL of a C string.
    let (text, ..) = encoding.decode(&input[..input.len() / 2 * 2]);
    Ok(rustc::mend(clean_bytes(text.as_bytes(), changes)?, changes).into_owned().into())
}

fn clean_bytes<'a>(mut text: &'a [u8], changes: &mut Vec<Change>) -> Result<Cow<'a, str>, Refusal> {
    while let Some(rest) = text.strip_prefix(BOM) {
        note(changes, "removed a byte-order mark");
        text = rest;
    }
    let end = text.iter().rposition(|byte| !is_padding(*byte)).map_or(0, |last| last + 1);
    if let Some(cut) = memchr::memchr2(0, END_OF_FILE, &text[end..]) {
        note(changes, "removed trailing NULs");
        text = &text[..end + cut];
    }
    if let Some(offset) = memchr::memchr(0, text) {
        // Some compilers would silently drop everything after it.
        return Err(stray_byte(text, offset, "a NUL byte inside the text".into()));
    }
    match str::from_utf8(text) {
        Ok(clean) if clean.is_ascii() && memchr::memchr2(b'\r', VERTICAL_TAB, text).is_none() => {
            Ok(clean.into())
        }
        _ => transliterate(text, changes).map(Cow::Owned),
    }
}

fn is_padding(byte: u8) -> bool {
    byte == 0 || byte == END_OF_FILE || byte.is_ascii_whitespace()
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    LineComment,
    BlockComment,
    Quotes,
}

/// Normalises line ends and takes out every byte that is not ASCII.
fn transliterate(text: &[u8], changes: &mut Vec<Change>) -> Result<String, Refusal> {
    let mut out = String::with_capacity(text.len());
    let mut within = Within::Code;
    let mut rest = text;
    while let [byte, tail @ ..] = rest {
        rest = match (within, rest) {
            (_, [b'\r' | b'\n', ..]) => {
                if within != Within::BlockComment {
                    within = Within::Code;
                }
                out.push('\n');
                if *byte == b'\r' {
                    note(changes, "normalised line ends");
                    // A file converted twice ends its lines in CR CR LF.
                    tail.strip_prefix(b"\n").or(tail.strip_prefix(b"\r\n")).unwrap_or(tail)
                } else {
                    tail
                }
            }
            (Within::Quotes, [0x80..=0xff | VERTICAL_TAB, ..]) => {
                note(changes, "escaped non-ASCII text in strings");
                let _ = write!(out, "\\{byte:03o}");
                tail
            }
            (Within::LineComment | Within::BlockComment, [0x80..=0xff, ..]) => {
                note(changes, "replaced non-ASCII text in comments");
                out.push('?');
                tail
            }
            (_, [0x80..=0xff | VERTICAL_TAB, ..]) => {
                let blanks = [NO_BREAK_SPACE, BOM, b"\xa0", &[VERTICAL_TAB]];
                let Some(tail) = blanks.iter().find_map(|blank| rest.strip_prefix(*blank)) else {
                    let cause = format!("the byte {byte:#04x} is not ASCII, and not in a comment");
                    let offset = out.len();
                    out.push_str(&String::from_utf8_lossy(&rest[..rest.len().min(4096)]));
                    return Err(stray_byte(out.as_bytes(), offset, cause));
                };
                note(changes, "replaced unusual spaces");
                out.push(' ');
                tail
            }
            (Within::Quotes, [b'\\', 0x80..=0xff, ..]) => {
                // A Windows path: this backslash must not swallow that of the escape after it.
                out.push_str("\\\\");
                tail
            }
            _ => {
                let verbatim;
                (within, verbatim) = match (within, rest) {
                    (Within::Code, [b'/', b'/', ..]) => (Within::LineComment, 2),
                    (Within::Code, [b'/', b'*', ..]) => (Within::BlockComment, 2),
                    (Within::Code, [b'"', ..]) => (Within::Quotes, 1),
                    (Within::BlockComment, [b'*', b'/', ..]) => (Within::Code, 2),
                    (Within::Quotes, [b'\\', b'"' | b'\\', ..]) => (Within::Quotes, 2),
                    (Within::Quotes, [b'"', ..]) => (Within::Code, 1),
                    _ => (within, 1),
                };
                out.extend(rest[..verbatim].iter().map(|&byte| char::from(byte)));
                &rest[verbatim..]
            }
        };
    }
    Ok(out)
}

fn stray_byte(text: &[u8], offset: usize, cause: String) -> Refusal {
    match memchr::memmem::find(&text[..offset], b".version") {
        Some(_) => Refusal::malformed(text, offset, cause),
        None => sniff::headerless(text),
    }
}

fn note(changes: &mut Vec<Change>, what: &'static str) {
    let change = Change::Cleaned { what };
    if !changes.contains(&change) {
        changes.push(change);
    }
}
