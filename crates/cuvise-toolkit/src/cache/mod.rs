//! Compiled code on disk.
//!
//! An entry is one file, `v1/<key in hex>`: [`MAGIC`], the BLAKE3 hash of the payload keyed with
//! the key, and the payload. It appears by a rename, so there are no locks, and whatever a crash
//! leaves behind fails its checksum. Another format would get another folder.

mod key;
#[cfg(test)]
mod tests;

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, path};

pub(crate) use self::key::Key;
use crate::{Compiled, Error, Result};

const FORMAT: &str = "v1";
const MAGIC: &[u8] = b"cuvise cache 1\n";
const UNFINISHED: &str = "unfinished-";

/// How exactly an entry's last use is recorded, and how long a writer may take.
const HOUR: Duration = Duration::from_secs(3600);

/// Where compiled code is kept. Any number of processes can share one cache. A damaged entry is a
/// miss, and a disk that is full or read-only costs only speed.
///
/// The default is `CUVISE_CACHE`, a folder or `off`; or else `cuvise` in the user's cache folder.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
}

/// How much a [`Cache`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    entries: usize,
    bytes: u64,
}

impl Usage {
    /// The number of files.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Their size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Default for Cache {
    fn default() -> Self {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let of_user = || {
            let folder = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            let folders = folder.into_iter().chain(env::home_dir().map(|home| home.join(".cache")));
            folders.map(|folder| folder.join("cuvise")).find(|folder| folder.is_absolute())
        };
        match variable("CUVISE_CACHE").or_else(of_user) {
            Some(folder) if !folder.as_os_str().eq_ignore_ascii_case("off") => Self::at(folder),
            _ => Self::off(),
        }
    }
}

impl Cache {
    /// A cache in `folder`, which is made when first needed.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self { folder: path::absolute(folder).ok(), ..Self::off() }
    }

    /// A cache that keeps nothing.
    pub fn off() -> Self {
        Self { folder: None, limit: 512 << 20 }
    }

    /// Sets the size above which the entries used least recently are deleted. It starts at 512 MiB.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// The size limit, in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Its folder, unless it is off.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// How much it holds.
    pub fn usage(&self) -> Usage {
        let files = self.files();
        Usage { entries: files.len(), bytes: files.iter().map(|(_, file)| file.len()).sum() }
    }

    /// Deletes every entry, and no other file.
    pub fn clear(&self) -> Result<()> {
        self.files().iter().try_for_each(|(path, _)| match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("delete", path, &error))
            }
            _ => Ok(()),
        })
    }

    /// The entry for `key`, or else what `make` gives, which is then stored.
    pub(crate) fn get_or(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Compiled>,
    ) -> Result<Compiled> {
        let Some(folder) = self.entries() else { return make() };
        let key = key.finish();
        let path = folder.join(key.to_hex().as_str());
        if let Some(compiled) = self.read(&path, &key) {
            return Ok(compiled);
        }
        let compiled = make()?;
        // A failure to store costs only the next compile.
        let _ = self.write(&folder, &path, &key, &compiled.encode());
        self.evict();
        Ok(compiled)
    }

    fn entries(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(FORMAT))
    }

    fn read(&self, path: &Path, key: &blake3::Hash) -> Option<Compiled> {
        // Opening a pipe would block.
        fs::metadata(path).ok().filter(Metadata::is_file)?;
        let mut file = File::open(path).ok()?;
        let metadata =
            file.metadata().ok().filter(|file| is_private(file) && file.len() <= self.limit)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, payload) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        if blake3::keyed_hash(key.as_bytes(), payload) != *checksum {
            return None;
        }
        if is_old(&metadata) {
            let _ = File::options()
                .write(true)
                .open(path)
                .and_then(|file| file.set_modified(SystemTime::now()));
        }
        Compiled::decode(payload)
    }

    fn write(
        &self,
        folder: &Path,
        path: &Path,
        key: &blake3::Hash,
        payload: &[u8],
    ) -> io::Result<()> {
        let checksum = blake3::keyed_hash(key.as_bytes(), payload);
        let entry = [MAGIC, checksum.as_bytes(), payload].concat();
        if entry.len() as u64 > self.limit {
            return Ok(());
        }
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(folder)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)?;
        file.write_all(&entry)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    fn evict(&self) {
        let mut files = self.files();
        files.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
        let mut kept = 0;
        for (path, file) in files {
            let is_abandoned = !is_entry(&path) && is_old(&file);
            kept += if is_abandoned { 0 } else { file.len() };
            if is_abandoned || kept > self.limit {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// The entries, finished or not.
    fn files(&self) -> Vec<(PathBuf, Metadata)> {
        let listing = self.entries().and_then(|folder| fs::read_dir(folder).ok());
        let ours = listing.into_iter().flatten().flatten().filter(|entry| {
            is_entry(&entry.path()) || entry.file_name().to_string_lossy().starts_with(UNFINISHED)
        });
        ours.filter_map(|entry| {
            Some((entry.path(), entry.metadata().ok().filter(Metadata::is_file)?))
        })
        .collect()
    }
}

fn is_entry(path: &Path) -> bool {
    path.file_name().is_some_and(|name| blake3::Hash::from_hex(name.as_encoded_bytes()).is_ok())
}

fn is_old(file: &Metadata) -> bool {
    file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > HOUR))
}

/// Whether no other user can have written the file. Safe code loads its machine code.
#[cfg(unix)]
fn is_private(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` has no precondition.
    file.uid() == unsafe { libc::geteuid() } && file.mode() & 0o022 == 0
}

/// The user's profile is private through the access list that its files inherit.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}
