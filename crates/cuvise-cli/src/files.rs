//! Reading an input, and writing an output whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use cuvise_image::internal::is_binary;

/// Enough to tell an image from text.
const MAGIC_BYTES: u64 = 32;

/// Reads a file, or standard input for `-`. Text stops just past its limit, for the parser to
/// refuse. An image may be of any size, as shared libraries are.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (mut reader, size): (Box<dyn Read>, _) = match path == "-" {
            true => (Box::new(io::stdin()), 0),
            false => (Box::new(File::open(path)?), fs::metadata(path)?.len()),
        };
        let mut bytes = Vec::new();
        reader.by_ref().take(MAGIC_BYTES).read_to_end(&mut bytes)?;
        let limit = if is_binary(&bytes) { u64::MAX } else { cuvise::ptx::MAX_TEXT as u64 };
        if size > limit {
            return Err(io::Error::other("it is over the limit of 1 GiB"));
        }
        bytes.try_reserve_exact(size as usize)?;
        reader.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file at `path`, or the one that it links to, in one step.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        // A device or a pipe cannot be replaced.
        if path.exists() && !path.is_file() {
            return fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // Made like any new file, so that the umask sets its permissions.
        let mut file = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        if let Ok(old) = fs::metadata(&path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
