//! Compiled code on disk. It may use `job`.
//!
//! An entry is one file, `v1/<key in hex>`: [`MAGIC`], the BLAKE3 hash of the payload keyed with
//! the key, and the payload. It appears by a rename, so there are no locks, and whatever a crash
//! leaves behind fails its checksum. Another format would get another folder.
//!
//! What a compile depends on is known only afterwards. So it is noted in `v1/<key in hex>.reads`,
//! a file of the same form, and the key of the result covers the state of all that the note lists.

pub(crate) mod fields;
mod key;
mod tally;
#[cfg(test)]
mod tests;

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, path};

use tempfile::NamedTempFile;

pub(crate) use self::key::{Key, identity};
use self::tally::Tally;
use crate::{Compiled, Error, Result};

const FORMAT: &str = "v1";
const MAGIC: &[u8] = b"cuvise cache 1\n";
const UNFINISHED: &str = "unfinished-";
pub(crate) const NOTE: &str = ".reads";

/// How exactly an entry's last use is recorded, and how long a writer may take.
const HOUR: Duration = Duration::from_secs(3600);

/// Where compiled code is kept. Any number of processes can share one cache. A damaged entry is a
/// miss, and a disk that is full or read-only costs only speed.
///
/// The default is `CUVISE_CACHE`, a folder or `off`; or else `cuvise` in the user's cache folder.
///
/// ```
/// use cuvise_toolkit::{Cache, Compiler};
///
/// let cache = Cache::at("/var/cache/my-program").with_limit(64 << 20);
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?).cache(cache);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
}

/// How much a [`Cache`] holds.
///
/// ```
/// let usage = cuvise_toolkit::Cache::default().usage();
/// println!("{} results in {} bytes", usage.entries(), usage.bytes());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    entries: usize,
    bytes: u64,
}

impl Usage {
    /// The number of results.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Their size, with that of the lists of the headers that they depend on.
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
        let entries = files.iter().filter(|(path, _)| is_key(name_of(path))).count();
        Usage { entries, bytes: files.iter().map(|(_, file)| file.len()).sum() }
    }

    /// Deletes every entry, and no other file.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if an entry cannot be deleted.
    pub fn clear(&self) -> Result<()> {
        if let Some(folder) = self.entries() {
            Tally::of(&folder).forget();
        }
        self.files().iter().try_for_each(|(path, _)| match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("delete", path, error))
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Compiled> {
        Compiled::decode(&self.read(key, "")?)
    }

    pub(crate) fn put(&self, key: &Key, compiled: &Compiled) {
        self.store(key, "", &compiled.encode());
    }

    /// A file that is deleted on drop, or by a later sweep if the process dies first.
    pub(crate) fn unfinished_file(&self) -> io::Result<NamedTempFile> {
        let folder = self.entries().ok_or(io::ErrorKind::NotFound)?;
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&folder)?;
        tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)
    }

    fn entries(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(FORMAT))
    }

    /// `suffix` is [`NOTE`] for a note, and empty for a result.
    pub(crate) fn read(&self, key: &Key, suffix: &str) -> Option<Vec<u8>> {
        let key = key.finish();
        let path = self.entries()?.join(format!("{key}{suffix}"));
        // Opening a pipe would block.
        fs::metadata(&path).ok().filter(Metadata::is_file)?;
        let mut file = File::open(&path).ok()?;
        let metadata =
            file.metadata().ok().filter(|file| is_private(file) && file.len() <= self.limit)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, payload) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        if blake3::keyed_hash(key.as_bytes(), payload) != *checksum {
            return None;
        }
        if is_old(&metadata) {
            let file = File::options().write(true).open(path);
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(payload.to_vec())
    }

    /// A failure to store costs only the next compile.
    pub(crate) fn store(&self, key: &Key, suffix: &str, payload: &[u8]) {
        let Some(folder) = self.entries() else { return };
        let key = key.finish();
        let checksum = blake3::keyed_hash(key.as_bytes(), payload);
        let entry = [MAGIC, checksum.as_bytes(), payload].concat();
        if entry.len() as u64 > self.limit {
            return;
        }
        let written = self.unfinished_file().and_then(|mut file| {
            file.write_all(&entry)?;
            Ok(file.persist(folder.join(format!("{key}{suffix}")))?)
        });
        let tally = Tally::of(&folder);
        if written.is_ok() && tally.add(entry.len() as u64).is_none_or(|bytes| bytes > self.limit) {
            tally.restart(self.sweep());
        }
    }

    /// Deletes what was abandoned, and what was used least recently. Gives the size of the rest.
    fn sweep(&self) -> u64 {
        let is_abandoned = |(path, file): &(PathBuf, Metadata)| is_unfinished(path) && is_old(file);
        let (mut doomed, mut kept): (Vec<_>, Vec<_>) =
            self.files().into_iter().partition(is_abandoned);
        // Others are writing these now.
        kept.retain(|(path, _)| !is_unfinished(path));
        kept.sort_unstable_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
        let mut bytes = 0;
        let first_too_many = kept.iter().position(|(_, file)| {
            bytes += file.len();
            bytes > self.limit
        });
        // Leaving an eighth free puts off the next sweep.
        if let Some(count) = first_too_many {
            doomed.extend(kept.split_off(count - count / 8));
        }
        for (path, _) in doomed {
            let _ = fs::remove_file(path);
        }
        kept.iter().map(|(_, file)| file.len()).sum()
    }

    /// The entries and their notes, finished or not.
    fn files(&self) -> Vec<(PathBuf, Metadata)> {
        let listing = self.entries().and_then(|folder| fs::read_dir(folder).ok());
        let ours = |entry: fs::DirEntry| {
            let path = entry.path();
            let name = name_of(&path);
            let is_ours = is_key(name.strip_suffix(NOTE).unwrap_or(name)) || is_unfinished(&path);
            let file = is_ours.then(|| entry.metadata())?.ok().filter(Metadata::is_file)?;
            Some((path, file))
        };
        listing.into_iter().flatten().flatten().filter_map(ours).collect()
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_key(name: &str) -> bool {
    blake3::Hash::from_hex(name).is_ok()
}

fn is_unfinished(path: &Path) -> bool {
    name_of(path).starts_with(UNFINISHED)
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
