//! Which files below a folder are embedded, and the name of each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::rust::is_of_kernels;
use crate::find::real;
use crate::{Error, Result, Target};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// A `.cu` file in the folder itself. It has to build.
    Main,
    /// Any other source. It may be a piece of another, or a part of someone else's project.
    Further,
    /// PTX with no source beside it.
    Ptx,
}

/// The files to embed by the name of their constant, and a warning for each that is passed over.
#[derive(Default)]
pub(super) struct Files {
    pub by_constant: BTreeMap<String, (Role, PathBuf)>,
    pub warnings: Vec<String>,
}

impl Files {
    /// `further` has the targets whose builds are checked in under names such as `k.sm_80.ptx`.
    pub fn below(root: &Path, excluded: &[PathBuf], further: &[Target]) -> Result<Self> {
        let mut files = Self::default();
        let mut found = BTreeSet::new();
        let mut sources = BTreeSet::new();
        for path in files.walk(root, excluded)? {
            let role = match path.extension().unwrap_or_default() {
                it if it == "cu" && path.parent() == Some(root) => Role::Main,
                it if it.eq_ignore_ascii_case("cu") => Role::Further,
                _ => Role::Ptx,
            };
            sources.extend((role != Role::Ptx).then(|| path.with_extension("")));
            found.insert((role, path));
        }
        for (role, path) in found {
            let stem = path.with_extension("");
            let target = stem.extension().and_then(|it| it.to_str()?.parse::<Target>().ok());
            if role == Role::Ptx && sources.contains(&stem) {
                continue;
            }
            match target.filter(|_| role == Role::Ptx && sources.contains(&stem.with_extension("")))
            {
                Some(target) if further.contains(&target) => {}
                Some(target) => files.pass_over(&path, &format!("`archs` has no further {target}")),
                None if is_among(excluded, &path) => {}
                None => {
                    files.add(constant(stem.strip_prefix(root).unwrap_or(&stem)), role, path)?
                }
            }
        }
        Ok(files)
    }

    fn add(&mut self, constant: String, role: Role, path: PathBuf) -> Result<()> {
        let Some((_, other)) = self.by_constant.get(&constant) else {
            self.by_constant.insert(constant, (role, path));
            return Ok(());
        };
        let clash = format!("{} and {} would both be {constant}", other.display(), path.display());
        if role == Role::Main {
            return Err(Error::invalid_argument(clash, "rename one"));
        }
        self.pass_over(&path, &clash);
        Ok(())
    }

    fn pass_over(&mut self, path: &Path, why: &str) {
        self.warnings.push(format!("{} is not embedded: {why}", path.display()));
    }

    /// Each `.cu` and `.ptx` file. A folder is entered once, and by its own name if it has one here.
    fn walk(&mut self, root: &Path, excluded: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut seen = BTreeSet::new();
        seen.extend(real(root).ancestors().skip(1).map(Path::to_owned));
        let mut pending = VecDeque::from([root.to_owned()]);
        while let Some(folder) = pending.pop_front() {
            if !seen.insert(real(&folder)) {
                continue;
            }
            let mut entries = BTreeSet::new();
            let listed = fs::read_dir(&folder).and_then(|mut listing| {
                listing.try_for_each(|entry| entry.map(|it| entries.extend([it.path()])))
            });
            match listed {
                Err(error) if folder == root => return Err(Error::io("read", root, error)),
                Err(error) => self.pass_over(&folder, &error.to_string()),
                Ok(()) => {}
            }
            for path in entries {
                let is_hidden =
                    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
                let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
                // Cargo's `target` has that tag, and a virtual environment has that file.
                let is_of_tool =
                    || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|it| path.join(it).exists());
                if is_hidden || path.is_dir() && (is_of_tool() || is_among(excluded, &path)) {
                    continue;
                }
                if !path.is_dir() {
                    paths.extend((extension == "cu" || extension == "ptx").then_some(path));
                } else if is_of_kernels(&path) {
                    self.pass_over(
                        &path,
                        "it is a crate of kernels, which needs an `Embed` of its own",
                    );
                } else if path.join(".git").exists() {
                    let why = "it is a repository of its own; `Embed::exclude` says so";
                    self.pass_over(&path, why);
                } else if path.is_symlink() {
                    pending.push_back(path);
                } else {
                    pending.push_front(path);
                }
            }
        }
        Ok(paths)
    }
}

fn is_among(paths: &[PathBuf], path: &Path) -> bool {
    !paths.is_empty() && paths.contains(&real(path))
}

/// `AUDIO_MIX_2` for `audio/mix-2`.
pub(super) fn constant(stem: &Path) -> String {
    let stem = stem.to_string_lossy();
    let lead = if stem.starts_with(|it: char| it.is_ascii_alphabetic()) { "" } else { "KERNEL_" };
    lead.to_owned()
        + &stem.replace(|it: char| !it.is_ascii_alphanumeric(), "_").to_ascii_uppercase()
}
