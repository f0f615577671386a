//! Reading source as someone saved it.

use std::fs;
use std::path::Path;

use crate::{Error, ErrorKind, Result};

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|error| Error::io("read", path, &error))?;
    decode(&path.display().to_string(), &bytes)
}

/// The text of a file as someone saved it, with `\n` line ends.
pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let text = cuvise_ptx::internal::decode(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    let text = match text.contains('\r') {
        true => text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"),
        false => text.to_owned(),
    };
    match text.split_once('\0') {
        None => Ok(text),
        Some((before, _)) => Err(Error::new(
            ErrorKind::InvalidCode,
            format!(
                "{name} is not source text: line {} has a NUL byte",
                before.split('\n').count()
            ),
            "give CUDA C++; PTX and binary images need no compiling",
        )),
    }
}
