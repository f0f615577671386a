//! Reading an input, and writing an output whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Reads a file, or standard input for `-`. It stops just past the limit, for the parser to refuse.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (mut bytes, limit) = (Vec::new(), cuvise::ptx::MAX_TEXT as u64 + 1);
        if path == "-" {
            return io::stdin().take(limit).read_to_end(&mut bytes).map(|_| bytes);
        }
        let file = File::open(path)?;
        if file.metadata()?.len() >= limit {
            return Err(io::Error::other("it is over the limit of 1 GiB"));
        }
        bytes.reserve_exact(file.metadata()?.len() as usize);
        file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file at `path` in one step.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let existing = fs::metadata(path).ok();
        // A device or a pipe cannot be replaced.
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // Made like any new file, so that the umask sets its permissions.
        let mut file = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        existing
            .into_iter()
            .try_for_each(|existing| file.as_file().set_permissions(existing.permissions()))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
