//! A running total of the cache's size, so that storing an entry need not list all the others.
//!
//! The file `v1/tally` holds numbers of 8 little-endian bytes: the time of the last sweep, the size
//! that it left, and the size of each file stored since. Appending needs no lock. An entry that
//! slips past the count is counted by the next sweep.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A sweep is due after this long, or after this many files, whatever the total is.
const MOST_SECONDS: u64 = 24 * 3600;
const MOST_FILES: usize = 8192;

pub(super) struct Tally(PathBuf);

impl Tally {
    pub fn of(folder: &Path) -> Self {
        Self(folder.join("tally"))
    }

    /// Counts a new file. Gives the total, unless that can no longer be relied on.
    pub fn add(&self, bytes: u64) -> Option<u64> {
        let mut file = File::options().read(true).append(true).open(&self.0).ok()?;
        file.write_all(&bytes.to_le_bytes()).ok()?;
        file.rewind().ok()?;
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).ok()?;

        let ([swept, sizes @ ..], []) = contents.as_chunks() else { return None };
        let age = seconds_now().checked_sub(u64::from_le_bytes(*swept))?;
        if age > MOST_SECONDS || sizes.len() > MOST_FILES {
            return None;
        }
        sizes.iter().try_fold(0_u64, |total, size| total.checked_add(u64::from_le_bytes(*size)))
    }

    /// Starts again after a sweep that left `bytes`.
    pub fn restart(&self, bytes: u64) {
        let _ = fs::write(&self.0, [seconds_now(), bytes].map(u64::to_le_bytes).as_flattened());
    }

    pub fn forget(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
