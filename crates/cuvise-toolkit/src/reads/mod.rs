//! What a compile depended on: each path that the compiler looked at, and what it found there.
//!
//! The compiler itself tells which files it read, in its [`Listing`]. It may use `cache`.

mod listing;
pub(crate) mod mention;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub(crate) use self::listing::{Listing, Visit};
use self::mention::Mention;
use crate::cache::{Key, fields};
use crate::text::decode;

/// A file that changed more recently than this could change again and keep its times.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// Why it cannot be known what a compile depended on.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Untraceable {
    #[error("`{0}` may use files that the compiler does not list")]
    UnseenFiles(String),
    #[error("no folder takes the compiler's list of the files that it read")]
    NowhereToWrite,
    #[error("the compiler did not list the files that it read")]
    Unlisted,
    #[error("a macro hides which header `{0}` asks for")]
    HiddenProbe(String),
    #[error("{0} changed during the compile")]
    Changed(PathBuf),
    #[error("it is not known how {0} was found")]
    Unexplained(PathBuf),
}

/// One search for a header.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lookup {
    pub name: String,
    /// The folder that is tried first, for a name in quotes.
    pub beside: Option<PathBuf>,
    /// Whether it is that of an `#include_next`, which passes over the first candidates.
    pub is_next: bool,
}

impl Lookup {
    pub fn new(mention: Mention, folder: Option<&Path>) -> Self {
        let beside = folder.filter(|_| mention.is_quoted).map(Path::to_owned);
        Self { name: mention.name, beside, is_next: mention.is_next }
    }

    pub fn of(name: &str, beside: Option<PathBuf>) -> Self {
        Self { name: name.into(), beside, is_next: false }
    }

    /// The search for a header that `--pre-include` names.
    pub fn pre_included(name: &str) -> Self {
        Self::of(name, std::env::current_dir().ok())
    }

    /// Each path where the header may be, in the order of the search.
    pub fn candidates(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        // Code that was written on Windows may have backslashes.
        let name = PathBuf::from(self.name.replace('\\', "/"));
        if name.is_absolute() {
            return vec![name];
        }
        self.beside.iter().chain(folders).map(|folder| folder.join(&name)).collect()
    }

    pub fn find(&self, folders: &[PathBuf]) -> Option<PathBuf> {
        self.candidates(folders).into_iter().find(|path| path.is_file())
    }
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    Absent,
    /// A folder, a device, or a file that cannot be read.
    Other,
    File {
        /// Of the decoded text, so that the line ends of a checkout make no difference.
        hash: blake3::Hash,
        /// For as long as the file has this signature, it need not be read again.
        signature: Option<String>,
    },
}

impl State {
    /// The state of a path now, and its text if it is a file of text.
    pub fn read(path: &Path) -> (Self, Option<String>) {
        let Ok(metadata) = fs::metadata(path) else { return (Self::Absent, None) };
        let Some(bytes) = metadata.is_file().then(|| fs::read(path).ok()).flatten() else {
            return (Self::Other, None);
        };
        let text = decode("", &bytes).ok();
        let hash = blake3::hash(text.as_ref().map_or(&bytes, String::as_bytes));
        let is_settled = !changed_since(&metadata, SystemTime::now() - CLOCK_STEP);
        (Self::File { hash, signature: signature(&metadata).filter(|_| is_settled) }, text)
    }

    /// Whatever of it can change the result of a compile.
    pub fn essence(&self) -> &[u8] {
        match self {
            Self::Absent => b"absent",
            Self::Other => b"other",
            Self::File { hash, .. } => hash.as_bytes(),
        }
    }

    fn now(&self, path: &Path) -> Self {
        if let Self::File { signature: Some(known), .. } = self
            && fs::metadata(path).is_ok_and(|now| signature(&now).as_ref() == Some(known))
        {
            return self.clone();
        }
        Self::read(path).0
    }
}

/// No program can set the time at which a file's status last changed, so this tells any edit.
#[cfg(unix)]
fn signature(file: &Metadata) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    let changed = (file.ctime(), file.ctime_nsec());
    let modified = (file.mtime(), file.mtime_nsec());
    Some(format!("{} {} {} {changed:?} {modified:?}", file.dev(), file.ino(), file.len()))
}

/// Elsewhere an edit can keep all that the metadata shows.
#[cfg(not(unix))]
fn signature(_: &Metadata) -> Option<String> {
    None
}

#[cfg(unix)]
fn file_id(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn file_id(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}

#[cfg(unix)]
fn changed_since(file: &Metadata, time: SystemTime) -> bool {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(file.ctime().max(0).unsigned_abs(), file.ctime_nsec() as u32);
    time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| changed > time)
}

#[cfg(not(unix))]
fn changed_since(file: &Metadata, time: SystemTime) -> bool {
    file.modified().is_ok_and(|modified| modified > time)
}

/// Whether `path`, or else the nearest folder above it, has stayed as it was at `time`.
pub(crate) fn is_unchanged(path: &Path, time: SystemTime) -> bool {
    let nearest = path.ancestors().find_map(|path| fs::metadata(path).ok());
    !nearest.is_some_and(|nearest| changed_since(&nearest, time))
}

/// The paths that a compile looked at. Of a name such as `cub/block/a.h` that is absent from a
/// folder, only the first absent part is kept, as that stands for all below it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reads(pub BTreeMap<PathBuf, State>);

impl Reads {
    /// Adds a path where the compiler may have sought `name`, in a compile that began at `start`.
    /// Gives whether it is certain that the compiler found it as it is now.
    pub fn add(&mut self, path: &Path, name: &str, start: SystemTime) -> bool {
        if self.0.contains_key(path) {
            return true;
        }
        let state = State::read(path).0;
        let is_certain = !matches!(state, State::File { .. }) || is_unchanged(path, start);
        let parts = if Path::new(name).is_absolute() { 1 } else { Path::new(name).iter().count() };
        let absent = path.ancestors().take(parts).take_while(|path| !path.exists()).last();
        self.0.insert(absent.unwrap_or(path).to_owned(), state);
        is_certain
    }

    /// The same paths as they are now.
    pub fn now(&self) -> Self {
        let mut now = self.clone();
        now.0.iter_mut().for_each(|(path, state)| *state = state.now(path));
        now
    }

    /// The key of what the job of `key` gives while the paths are in these states.
    pub fn key(&self, key: &Key) -> Key {
        let states = self.0.iter().map(|(path, state)| (path.as_os_str(), state.essence()));
        let fields = states.flat_map(|(path, essence)| [path.as_encoded_bytes(), essence]);
        self.copies().iter().fold(key.clone().with_all(fields), Key::with)
    }

    /// `#pragma once` tells a link from a copy. So wherever several paths have one text, this gives
    /// for each the first of them that is the same file.
    fn copies(&self) -> Vec<String> {
        let mut by_text = BTreeMap::<_, Vec<_>>::new();
        for (path, state) in self.0.iter().filter(|(_, it)| matches!(it, State::File { .. })) {
            by_text.entry(state.essence()).or_default().push(path);
        }
        let paths = by_text.into_values().filter(|paths| paths.len() > 1).flatten();
        let mut first = HashMap::new();
        paths
            .enumerate()
            .map(|(at, path)| first.entry(file_id(path)).or_insert(at).to_string())
            .collect()
    }

    /// Three fields for each path: itself, its essence and its signature. A path must be Unicode.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let mut all = Vec::new();
        for (path, state) in &self.0 {
            let signature = match state {
                State::File { signature: Some(signature), .. } => signature.as_bytes(),
                _ => b"",
            };
            all.extend([path.to_str()?.as_bytes(), state.essence(), signature]);
        }
        Some(fields::join(all))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = fields::split(bytes)?;
        let mut reads = Self::default();
        for [path, essence, signature] in fields.as_chunks().0 {
            let signature = str::from_utf8(signature).ok().filter(|it| !it.is_empty());
            let signature = signature.map(str::to_owned);
            let state = match *essence {
                b"absent" => State::Absent,
                b"other" => State::Other,
                hash => State::File { hash: blake3::Hash::from_slice(hash).ok()?, signature },
            };
            reads.0.insert(str::from_utf8(path).ok()?.into(), state);
        }
        Some(reads)
    }

    /// The files among the paths.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self.0.iter().filter(|(_, state)| matches!(state, State::File { .. }));
        files.map(|(path, _)| path.as_path())
    }
}
