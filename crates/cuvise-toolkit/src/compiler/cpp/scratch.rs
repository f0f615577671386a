//! What a compile keeps on disk while it runs: headers that NVRTC has to find there, and its listing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::iter;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::Cache;
use crate::tool::code_page;

/// Each area lies this deep, so that no ordinary `../` leads out to the files of others.
const DEPTH: &str = "_/_/_/_/_/_/_/_";

const PREFIX: &str = "cuvise-";

/// All that is left to write in, in a read-only container.
const SHARED_MEMORY: Option<&str> = if cfg!(target_os = "linux") { Some("/dev/shm") } else { None };

/// A new file in each place that takes one, made when it is asked for and deleted on drop.
pub(super) fn files(cache: &Cache) -> impl Iterator<Item = NamedTempFile> {
    let temporary = iter::once_with(|| NamedTempFile::with_prefix(PREFIX));
    let in_cache = iter::once_with(|| cache.unfinished_file());
    let in_memory = SHARED_MEMORY.into_iter().map(|it| NamedTempFile::with_prefix_in(PREFIX, it));
    temporary.chain(in_cache).chain(in_memory).flatten()
}

/// A private folder for headers. It is deleted on drop.
pub(super) struct Scratch(TempDir);

impl Scratch {
    /// A new folder, in the first place that takes one and that NVRTC can name.
    pub fn new(cache: &Cache) -> Option<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temporary = tempfile::env::temp_dir();
        let places = [Some(&*temporary), cache.folder(), SHARED_MEMORY.map(Path::new)];
        let mut folders = places.into_iter().flatten().flat_map(|place| builder.tempdir_in(place));
        folders.find(|folder| code_page::can_spell(folder.path())).map(Self)
    }

    pub fn area(&self, name: &str) -> PathBuf {
        self.0.path().join(name).join(DEPTH)
    }

    /// Whether `path` is spelled as one of ours, and does not lead to a file elsewhere.
    pub fn has(&self, path: &Path) -> bool {
        let ends = || path.canonicalize().ok().zip(self.0.path().canonicalize().ok());
        path.starts_with(&self.0) && ends().is_none_or(|(path, root)| path.starts_with(root))
    }

    /// Writes the header `name` in an area, and gives its path.
    pub fn write(&self, area: &str, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.area(area).join(name);
        if !path.starts_with(&self.0) || name.matches("..").count() > DEPTH.split('/').count() {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        fs::create_dir_all(self.area(area))?;
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        File::create_new(&path)?.write_all(text.as_bytes())?;
        Ok(path)
    }
}
