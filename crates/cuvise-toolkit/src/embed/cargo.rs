//! What a build script tells Cargo: its warnings, and what to watch.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use crate::find::real;

/// What can change the toolkit that is found, leaving out `PATH`, which changes too often.
const VARIABLES: [&str; 5] =
    ["CUVISE_TOOLKIT", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"];

#[derive(Default)]
pub(super) struct ToCargo {
    pub warnings: Vec<String>,
    /// Files, and the places where a file would matter if it appeared.
    pub paths: BTreeSet<PathBuf>,
    /// The variables that a source has read.
    pub variables: BTreeSet<String>,
    /// Whether a toolkit was sought.
    pub has_compiled: bool,
    /// Whether something was read that cannot be watched.
    pub must_always_run: bool,
}

impl ToCargo {
    pub fn warn(&mut self, text: &str) {
        for line in text.lines() {
            if !(line.starts_with("note: ") && self.warnings.iter().any(|known| known == line)) {
                self.warnings.push(line.into());
            }
        }
    }

    /// `scratch` is a path in `out` that nothing else uses.
    pub fn lines(&self, out: &Path, scratch: &Path) -> String {
        let mut watched = BTreeSet::new();
        let mut awaited = Vec::new();
        // What the build script writes itself would have it run every time.
        for path in self.paths.iter().filter(|path| !path.starts_with(out)) {
            // Cargo takes a missing file for a changed one, so its folder is watched instead.
            // One further up could be as large as `/usr`.
            let mut near = path.ancestors().take(if cfg!(unix) { 2 } else { usize::MAX });
            match near.find(|path| path.exists()) {
                Some(nearest) if !real(out).starts_with(real(nearest)) => {
                    watched.extend([nearest.to_owned()])
                }
                _ if path.exists() => {}
                _ => awaited.push(path),
            }
        }
        if self.must_always_run {
            watched.insert(scratch.join("never"));
        } else if !awaited.is_empty() {
            match link_to_each(scratch, &awaited) {
                Ok(()) => watched.extend([scratch.to_owned()]),
                Err(_) => watched.extend(awaited.into_iter().cloned()),
            }
        }

        let mut text = String::new();
        let is_covered =
            |path: &Path| path.ancestors().skip(1).any(|above| watched.contains(above));
        let leaves = |path: &Path| path.components().any(|part| part.as_os_str() == "..");
        for path in watched.iter().filter(|path| leaves(path) || !is_covered(path)) {
            let _ = writeln!(text, "cargo::rerun-if-changed={}", path.display());
        }
        let of_toolkit = VARIABLES.into_iter().filter(|_| self.has_compiled);
        for name in
            of_toolkit.chain(["CUVISE_CHECK_IN"]).chain(self.variables.iter().map(|it| &**it))
        {
            let _ = writeln!(text, "cargo::rerun-if-env-changed={name}");
        }
        for line in &self.warnings {
            let _ = writeln!(text, "cargo::warning={line}");
        }
        text
    }
}

/// Makes a folder that Cargo sees change when one of `paths` appears, as it follows the links there
/// that lead somewhere. This serves where their own folder is missing too, or holds the build
/// and so always changes.
#[cfg(unix)]
fn link_to_each(folder: &Path, paths: &[&PathBuf]) -> io::Result<()> {
    use std::fs::{self, File};

    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir(folder)?;
    for (number, path) in paths.iter().enumerate() {
        std::os::unix::fs::symlink(path, folder.join(number.to_string()))?;
    }
    File::open(folder)?.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
}

#[cfg(not(unix))]
fn link_to_each(_: &Path, _: &[&PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
