//! The shared libraries that this program carries, and the files that the loader needs them in.
//!
//! Those outlive the command, since its children may start at any time. Each build has a folder of its own.

use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cuvise::toolkit::Cache;
use cuvise_cdylib::include_cdylib;

use super::FOLDER;

/// The loader passes over a longer name in `LD_AUDIT`, with no word.
const MAX_PATH: usize = 254;

pub struct Library {
    bytes: Option<&'static [u8]>,
    file: &'static str,
    /// Another name for it, such as a linker looks for.
    link: Option<&'static str>,
}

pub static AUDITOR: Library =
    Library { bytes: include_cdylib!(cuvise_audit), file: "libcuvise_audit.so", link: None };

pub static SIMULATOR: Library = Library {
    bytes: include_cdylib!(cuvise_sim_driver),
    file: "libcuda.so.1",
    link: Some("libcuda.so"),
};

impl Library {
    /// Gives its file. That is in the cache, or in the temporary folder if the cache is off or cannot have it.
    pub fn unpack(&self) -> Result<PathBuf> {
        let bytes = self.bytes.context(
            "this `cuvise` was built without the libraries of `exec`\n  \
             fix: build it with Cargo, for a target that is linked dynamically",
        )?;
        // SAFETY: the call has no precondition.
        let user = unsafe { libc::geteuid() };
        let in_cache = Cache::default().folder().map(|folder| folder.join(FOLDER));
        let temporary = std::path::absolute(std::env::temp_dir())?.join(format!("{FOLDER}-{user}"));
        let mut failures = String::new();
        for root in in_cache.into_iter().chain([temporary]) {
            match self.unpack_in(&root, user, bytes) {
                Ok(path) => return Ok(path),
                Err(error) => failures += &format!("\n  {}: {error}", root.display()),
            }
        }
        bail!(
            "found no folder for {}{failures}\n  \
             fix: set CUVISE_CACHE to a folder of your own, from which programs may run",
            self.file
        )
    }

    fn unpack_in(&self, root: &Path, user: u32, bytes: &[u8]) -> Result<PathBuf> {
        let folder = root.join(format!("{}-{}", env!("CARGO_PKG_VERSION"), bytes.len()));
        let path = folder.join(self.file);
        let name = path.as_os_str().as_bytes();
        ensure!(
            name.len() <= MAX_PATH && !name.iter().any(|byte| b":;$".contains(byte)),
            "the loader takes no path that is this long, or has `:`, `;` or `$` in it"
        );
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let owned = fs::symlink_metadata(root)?;
        ensure!(owned.uid() == user && owned.mode() & 0o022 == 0, "another user can write to it");

        fs::create_dir_all(&folder)?;
        if !fs::read(&path).is_ok_and(|held| held == bytes) {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(0o755))?;
            file.persist(&path)?;
        }
        match self.link.map(|link| symlink(self.file, folder.join(link))) {
            Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => Err(error)?,
            _ => {}
        }
        // SAFETY: the path is a C string.
        let may_run = unsafe { libc::access(CString::new(name)?.as_ptr(), libc::X_OK) } == 0;
        ensure!(may_run, "its file system lets no program run");
        Ok(path)
    }
}
