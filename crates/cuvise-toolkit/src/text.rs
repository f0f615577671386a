//! Reading source as someone saved it: UTF-8, UTF-16 with a byte-order mark, or else Latin-1.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, mem};

use crate::{Error, Result};

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|error| Error::io("read", path, error))?;
    decode(&path.display().to_string(), &bytes)
}

/// The text of a file as someone saved it, with `\n` line ends. The stamps in checked-in PTX are
/// hashes of this text, so it is part of their format.
pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let text = match Encoding::for_bom(bytes) {
        // An odd byte at the end is padding, such as the NUL of a C string.
        Some((utf16, _)) if utf16 != UTF_8 => utf16.decode(&bytes[..bytes.len() / 2 * 2]).0,
        _ => str::from_utf8(bytes).map_or_else(|_| mem::decode_latin1(bytes), Cow::Borrowed),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    let text = match text.contains('\r') {
        true => text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"),
        false => text.to_owned(),
    };
    let Some((before, _)) = text.split_once('\0') else { return Ok(text) };
    let line = before.split('\n').count();
    let cause =
        format!("{name} is binary, or UTF-16 with no byte-order mark: line {line} has a NUL byte");
    Err(Error::invalid_code(cause, "save source as UTF-8; a binary image needs no compiling"))
}
