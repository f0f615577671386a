//! A program with its own headers read into memory, so that what is hashed is what is compiled.
//!
//! NVRTC refuses byte-order marks and UTF-16, and looks for `#include "x"` in the working
//! directory. So each include is resolved here and respelled: one of the user's files by its
//! absolute path, under which NVRTC gets its decoded text, and any other as `<x>`.

mod directive;
mod standard;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use self::directive::Include;
use crate::job::Text;
use crate::{Error, ErrorKind, Program, Result};

pub(crate) struct Source {
    /// The name that NVRTC gets, and that its log shows.
    pub name: String,
    pub text: String,
    pub headers: BTreeMap<String, String>,
    pub options: Vec<String>,
    /// Each text as it was written, in an order that does not depend on where the files lie.
    pub originals: Vec<String>,
    /// The files that were read, and those that would be if they existed.
    pub watched: Vec<PathBuf>,
    /// Whether NVRTC can read nothing else but the toolkit's headers.
    pub is_complete: bool,
}

/// Options through which NVRTC reads or writes files that we do not see.
const OPAQUE_OPTIONS: [&str; 6] =
    ["include", "pre-include", "pch", "use-pch", "create-pch", "time"];

/// The name and the value of an option: `arch` and `sm_86` for `-arch=sm_86`.
pub(crate) fn split_option(option: &str) -> (&str, &str) {
    let option = option.trim().trim_start_matches('-');
    let (name, value) = match option.strip_prefix('I') {
        Some(folder) => ("I", folder.trim_start_matches('=')),
        None => option.split_once(['=', ' ']).unwrap_or((option, "")),
    };
    (name, value.trim())
}

impl Source {
    pub fn read(program: &Program) -> Result<Self> {
        let mut reader = Reader::new(program);
        let (name, text, home) = match &program.text {
            Text::Memory(bytes) => {
                (program.name.clone(), decode(&program.name, bytes)?, Home::Memory(""))
            }
            Text::File(path) => {
                let path = path::absolute(path).map_err(|error| Error::io("read", path, &error))?;
                (spell(&path), reader.load(&path)?, Home::Disk(path))
            }
        };
        if matches!(home, Home::Memory(_))
            && text.ends_with(".cu")
            && !text.contains(['\n', ';', '#', '}'])
        {
            let cause = format!("the source is `{text}`, which seems to be a file name");
            return Err(Error::new(ErrorKind::InvalidArgument, cause, "use `Program::file`"));
        }
        reader.source.text = reader.respell(text, &home);
        reader.source.name = name;
        while let Some((name, home)) = reader.pending.pop() {
            let text = match &home {
                Home::Disk(path) => reader.load(path)?,
                Home::Memory(_) => decode(&name, reader.in_memory[name.as_str()].as_bytes())?,
            };
            let text = reader.respell(text, &home);
            reader.source.headers.insert(name, text);
        }
        Ok(reader.source)
    }
}

/// Where a text came from, which decides what `#include "x"` means in it.
enum Home<'a> {
    Disk(PathBuf),
    Memory(&'a str),
}

struct Reader<'a> {
    source: Source,
    in_memory: BTreeMap<&'a str, &'a str>,
    folders: Vec<PathBuf>,
    /// The name of each file met so far, by its real path, so that `#pragma once` works.
    names: BTreeMap<PathBuf, String>,
    pending: Vec<(String, Home<'a>)>,
    hides_folders: bool,
}

impl<'a> Reader<'a> {
    fn new(program: &'a Program) -> Self {
        let (mut folders, mut options, mut is_complete) = (Vec::new(), Vec::new(), true);
        let mut given = program.options.iter();
        while let Some(option) = given.next() {
            match split_option(option) {
                ("I" | "include-path", folder) => {
                    let folder = if folder.is_empty() {
                        given.next().map_or("", String::as_str)
                    } else {
                        folder
                    };
                    let folder = path::absolute(folder).unwrap_or_default();
                    options.push(format!("-I{}", folder.display()));
                    folders.push(folder);
                }
                (name, _) => {
                    is_complete &= !OPAQUE_OPTIONS.contains(&name);
                    options.push(option.clone());
                }
            }
        }
        let in_memory: BTreeMap<_, _> =
            program.headers.iter().map(|(name, text)| (&**name, &**text)).collect();
        let pending = in_memory.keys().map(|name| (name.to_string(), Home::Memory(name))).collect();
        let (name, text, headers, originals, watched) = Default::default();
        let source = Source { name, text, headers, options, originals, watched, is_complete };
        let hides_folders = program.hides_folders;
        Self { source, in_memory, folders, names: BTreeMap::new(), pending, hides_folders }
    }

    fn load(&mut self, path: &Path) -> Result<String> {
        self.source.watched.push(path.to_owned());
        let bytes = fs::read(path).map_err(|error| Error::io("read", path, &error))?;
        decode(&path.display().to_string(), &bytes)
    }

    fn respell(&mut self, text: String, home: &Home<'_>) -> String {
        let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
        if let (Home::Disk(path), true) = (home, self.hides_folders) {
            out += &format!("#line 1 \"{}\"\n", path.file_name().unwrap_or_default().display());
        }
        for include in directive::includes(&text) {
            let Include::Literal { span, name, is_quoted } = include else {
                self.source.is_complete = false;
                continue;
            };
            out.push_str(&text[copied..span.start]);
            out.push_str(&match self.resolve(name, home, is_quoted) {
                Some(name) => format!("\"{name}\""),
                None => format!("<{name}>"),
            });
            copied = span.end;
        }
        out.push_str(&text[copied..]);
        self.source.originals.push(text);
        out
    }

    /// The name under which NVRTC gets the header, or none if it is left to the toolkit.
    fn resolve(&mut self, name: &str, home: &Home<'_>, is_quoted: bool) -> Option<String> {
        let (sibling, beside) = match home {
            Home::Memory(own) if is_quoted => {
                (own.rsplit_once('/').map(|(folder, _)| format!("{folder}/{name}")), None)
            }
            Home::Disk(path) if is_quoted => (None, path.parent()),
            _ => (None, None),
        };
        let mut names = sibling.as_deref().into_iter().chain([name]);
        if let Some(name) = names.find(|name| self.in_memory.contains_key(name)) {
            return Some(name.to_owned());
        }
        let name = name.replace('\\', "/");
        let whole = Path::new(&name).is_absolute().then_some(Path::new(""));
        for folder in
            whole.into_iter().chain(beside).chain(self.folders.iter().map(PathBuf::as_path))
        {
            let path = folder.join(&name);
            if !path.is_file() {
                self.source.watched.push(path);
                continue;
            }
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            let name = self.names.entry(real).or_insert_with(|| {
                self.pending.push((spell(&path), Home::Disk(path.clone())));
                spell(&path)
            });
            return Some(name.clone());
        }
        let text = standard::header(&name)?;
        self.source.headers.insert(name.clone(), text);
        Some(name)
    }
}

/// A path as it can stand in an `#include`.
fn spell(path: &Path) -> String {
    let path: PathBuf = path.components().collect();
    let path = path.display().to_string();
    if cfg!(windows) { path.replace('\\', "/") } else { path }
}

/// The text of a file as someone saved it, with `\n` line ends.
fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let bytes = cuvise_ptx::from_utf16(bytes).map_or_else(|| bytes.to_vec(), String::into_bytes);
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|latin| latin.as_bytes().iter().copied().map(char::from).collect());
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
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
