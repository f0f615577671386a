//! A program as NVRTC should get it: its text decoded and otherwise unaltered, and its options in
//! NVRTC's words. It runs no tool. It may use `job`, `cache` and `reads`.

mod depth;
mod options;
pub(crate) mod standard;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

pub(crate) use self::depth::check_depth;
pub(crate) use self::options::{Options, optional, split_option};
use crate::job::Text;
use crate::text::{decode, read_text};
use crate::{Error, Program, Result};

#[derive(Clone)]
pub(crate) struct Source {
    /// What `__FILE__` and the log call it.
    pub name: String,
    /// Where it lies, unless it is in memory.
    pub file: Option<PathBuf>,
    pub text: String,
    /// The headers in memory, by name.
    pub headers: BTreeMap<String, String>,
    pub options: Options,
}

impl Source {
    pub fn read(program: &Program) -> Result<Self> {
        let (name, file, text) = match &program.text {
            Text::Memory(bytes) => {
                let text = decode(&program.name, bytes)?;
                refuse_file_name(&text)?;
                (program.name.clone(), None, text)
            }
            Text::File(path) => {
                let path = path::absolute(path).map_err(|error| Error::io("read", path, error))?;
                let text = read_text(&path)?;
                (shown_name(&path, program.is_portable), Some(path), text)
            }
        };
        let mut headers = BTreeMap::new();
        for (name, text) in &program.headers {
            headers.insert(name.clone(), decode(name, text.as_bytes())?);
        }
        Ok(Self { name, file, text, headers, options: Options::parse(&program.options) })
    }
}

fn refuse_file_name(text: &str) -> Result<()> {
    if text.ends_with(".cu") && !text.contains(['\n', ';', '#', '}']) {
        let cause = format!("the source is `{text}`, which seems to be a file name");
        return Err(Error::invalid_argument(cause, "use `Program::file`"));
    }
    Ok(())
}

/// What `__FILE__` gives in a file. In portable output that leaves out the folder.
pub(crate) fn shown_name(path: &Path, is_portable: bool) -> String {
    match path.file_name() {
        Some(name) if is_portable => name.display().to_string(),
        _ => spell(path),
    }
}

/// A path as it can stand in an `#include`.
pub(crate) fn spell(path: &Path) -> String {
    let path: PathBuf = path.components().collect();
    let path = path.display().to_string();
    if cfg!(windows) { path.replace('\\', "/") } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_reads_the_same_however_it_was_saved() {
        let clean = "// café\nint a;\n";
        let utf16: Vec<_> =
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [
            utf16,
            format!("\u{feff}{clean}\0").into(),
            clean.replace('\n', "\r\n").into(),
            b"// caf\xe9\rint a;\r".into(),
        ];
        for bytes in saved {
            assert_eq!(Source::read(&Program::new(bytes)).unwrap().text, clean);
        }
        let error = Source::read(&Program::new("int a;\n\0int b;")).err().unwrap();
        assert!(error.cause().contains("line 2 has a NUL"), "{error}");
        let error = Source::read(&Program::new("i\0n\0t\0")).err().unwrap();
        assert!(error.cause().contains("UTF-16 with no byte-order mark"), "{error}");
    }
}
