//! A hash of everything that a result depends on.

use std::path::Path;
use std::time::UNIX_EPOCH;

#[derive(Clone)]
pub(crate) struct Key(blake3::Hasher);

impl Key {
    /// A key for one kind of job.
    pub fn new(job: &str) -> Self {
        Self(blake3::Hasher::new()).with(job)
    }

    pub fn with(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.update(&(field.as_ref().len() as u64).to_le_bytes()).update(field.as_ref());
        self
    }

    /// Adds a list, in such a way that no item can pass for one of the next list.
    pub fn with_all(self, fields: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        fields.into_iter().fold(self, |key, field| key.with("+").with(field)).with(".")
    }

    /// Adds the path, size and times of a file or folder, which stand for contents too large to
    /// read each time. Some installers give every file the same time of modification.
    pub fn with_file(self, path: &Path) -> Self {
        let identity = std::fs::metadata(path).ok().map(|file| {
            let nanoseconds = |time: std::io::Result<std::time::SystemTime>| {
                Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos())
            };
            let times =
                [file.modified(), file.created()].map(|time| nanoseconds(time).unwrap_or(0));
            format!("{} {} {}", file.len(), times[0], times[1])
        });
        self.with(path.as_os_str().as_encoded_bytes()).with(identity.unwrap_or_default())
    }

    pub fn finish(&self) -> blake3::Hash {
        self.0.finalize()
    }
}
