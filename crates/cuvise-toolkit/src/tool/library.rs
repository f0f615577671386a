//! Loading a compiler's library, and remembering which file that was.
//!
//! A library stays loaded when its file is replaced, and the system's loader goes on giving the old
//! one for that path. What it makes must not be stored under the new file's name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cuvise_sys::Library;
use tempfile::NamedTempFile;

use crate::cache::identity;
use crate::{Error, Result};

/// The identity that each library had when it was loaded, or none if it was replaced before we knew.
static LOADED: Mutex<BTreeMap<PathBuf, Option<String>>> = Mutex::new(BTreeMap::new());

/// Loads a library that the search found.
pub(super) fn open(path: &Path) -> Result<Library> {
    let before = identity(path);
    // SAFETY: a file with one of these names, in a place that the user set up, is NVIDIA's.
    let library = unsafe { Library::open(path) }.map_err(|error| {
        let reason = error.to_string();
        Error::unsuitable(path, reason.trim_start_matches(&format!("{}: ", path.display())))
            .with_source(error)
    })?;
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.entry(path.to_owned()).or_insert_with(|| is_mapped(path).then_some(before));
    Ok(library)
}

/// A second instance of a library, with state of its own, if the system lets us load a copy of it.
pub(super) fn open_copy(path: &Path) -> Option<&'static Library> {
    static COPIES: Mutex<BTreeMap<PathBuf, Option<&'static Library>>> = Mutex::new(BTreeMap::new());
    let load = || {
        // Windows could not delete the copy once it is loaded.
        let copy = cfg!(unix).then(|| NamedTempFile::with_prefix("cuvise-").ok())??;
        std::fs::copy(path, &copy).ok()?;
        // SAFETY: as for the file that it is a copy of.
        let library = unsafe { Library::open(copy.path()) }.ok()?;
        Some(&*Box::leak(Box::new(library)))
    };
    *COPIES.lock().unwrap_or_else(PoisonError::into_inner).entry(path.into()).or_insert_with(load)
}

/// Whether the tool that has just run was the file at `path` with this identity.
pub(crate) fn has_run(path: &Path, expected: &str) -> bool {
    let loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let is_loaded = loaded.get(path).is_none_or(|then| then.as_deref() == Some(expected));
    is_loaded && identity(path) == expected
}

/// Whether the file that is at `path` now is in this process. Another part of the program, such as
/// PyTorch, may have loaded the one before it.
#[cfg(target_os = "linux")]
fn is_mapped(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let Ok(maps) = std::fs::read("/proc/self/maps") else { return true };
    let (Ok(file), Ok(real)) = (path.metadata(), path.canonicalize()) else { return false };
    let inode = file.ino().to_string();
    let real = format!(" {}", real.display());
    // Some layered file systems show another inode here, and a hard link shows another path.
    let is_ours = |line: &str| line.split(' ').nth(4) == Some(&inode) || line.ends_with(&real);
    String::from_utf8_lossy(&maps).lines().any(is_ours)
}

#[cfg(not(target_os = "linux"))]
fn is_mapped(_: &Path) -> bool {
    true
}
