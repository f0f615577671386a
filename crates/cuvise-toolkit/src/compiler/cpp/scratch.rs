//! What a compile keeps on disk while it runs: headers that NVRTC has to find there, and its listing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::Cache;
use crate::tool::code_page;

/// Each area lies this deep, so that no ordinary `../` leads out to the files of others.
const DEPTH: &str = "_/_/_/_/_/_/_/_";

const PREFIX: &str = "cuvise-";

const SHARED_MEMORY: &str = "/dev/shm";

/// Where a compile may write.
#[derive(Clone, Copy)]
pub(super) enum Location {
    Temporary,
    Cache,
    /// All that is left to write in, in a read-only container.
    SharedMemory,
}

impl Location {
    /// In the order that they are tried.
    pub const ALL: &[Self] = if cfg!(target_os = "linux") {
        &[Self::Temporary, Self::Cache, Self::SharedMemory]
    } else {
        &[Self::Temporary, Self::Cache]
    };

    /// A new file here, which is deleted on drop.
    pub fn file(self, cache: &Cache) -> io::Result<NamedTempFile> {
        match self {
            Self::Temporary => NamedTempFile::with_prefix(PREFIX),
            Self::Cache => cache.unfinished_file(),
            Self::SharedMemory => NamedTempFile::with_prefix_in(PREFIX, SHARED_MEMORY),
        }
    }

    fn folder(self, cache: &Cache) -> io::Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        match self {
            Self::Temporary => builder.tempdir(),
            Self::Cache => builder.tempdir_in(cache.folder().ok_or(io::ErrorKind::NotFound)?),
            Self::SharedMemory => builder.tempdir_in(SHARED_MEMORY),
        }
    }
}

/// A private folder for headers. It is deleted on drop.
pub(super) struct Scratch(TempDir);

impl Scratch {
    /// A new folder, in the first place that takes one and that NVRTC can name.
    pub fn new(cache: &Cache) -> Option<Self> {
        let mut folders = Location::ALL.iter().filter_map(|place| place.folder(cache).ok());
        folders.find(|folder| code_page::can_spell(folder.path())).map(Self)
    }

    pub fn area(&self, name: &str) -> PathBuf {
        self.0.path().join(name).join(DEPTH)
    }

    /// Whether `path` is spelled as one of ours.
    pub fn has(&self, path: &Path) -> bool {
        path.starts_with(self.0.path())
    }

    /// Whether a path that is spelled as one of ours leads to a file elsewhere.
    pub fn is_left_by(&self, path: &Path) -> bool {
        let ends = path.canonicalize().ok().zip(self.0.path().canonicalize().ok());
        ends.is_some_and(|(path, root)| !path.starts_with(root))
    }

    /// Writes the header `name` in an area, and gives its path.
    pub fn write(&self, area: &str, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.area(area).join(name);
        if !self.has(&path) || name.matches("..").count() > DEPTH.split('/').count() {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        fs::create_dir_all(self.area(area))?;
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        File::create_new(&path)?.write_all(text.as_bytes())?;
        Ok(path)
    }
}
