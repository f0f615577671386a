//! The stamp of format 1, `// cuvise-source-1 HASH`, which is read and no longer written.
//!
//! Its hash covers the target, the options, and the text of each file that a scan for plain
//! `#include` lines reaches, in the order of that scan. The scan is part of the format.

mod directive;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::find::real;
use crate::reads::mention::{self, Mention};
use crate::source::Source;
use crate::text::read_text;

pub(super) const STAMP: &str = "// cuvise-source-1 ";

/// What the scan finds now.
#[derive(Default)]
pub(super) struct Scan {
    pub texts: Vec<String>,
    /// The real path of each header.
    pub files: BTreeSet<PathBuf>,
    /// Every path that it tried.
    pub tried: Vec<PathBuf>,
    /// Whether the compiler may read a file of the user's that the scan does not reach.
    pub may_miss: bool,
}

impl Scan {
    /// It fails if a header cannot be read.
    pub fn of(source: &Source) -> Option<Self> {
        let options = &source.options;
        let may_miss = !options.pre_includes.is_empty() || options.with_unseen_files().is_some();
        let mut scan = Self { may_miss, ..Self::default() };
        let mut pending = vec![source.file.clone()?];
        while let Some(path) = pending.pop() {
            let text = read_text(&path).ok()?;
            let mut names = BTreeSet::new();
            for include in directive::includes(&text) {
                let Some(Mention { name, is_quoted, .. }) = include else {
                    scan.may_miss = true;
                    continue;
                };
                let beside = path.parent().filter(|_| is_quoted);
                pending.extend(scan.follow(&name, beside, &options.folders));
                names.insert(name);
            }
            let joined = text.replace("\\\n", "");
            scan.may_miss |= mention::includes(&joined).any(|it| !names.contains(&it.name));
            scan.texts.push(text);
        }
        Some(scan)
    }

    /// The file that `name` stands for, if it is met for the first time.
    fn follow(
        &mut self,
        name: &str,
        beside: Option<&Path>,
        folders: &[PathBuf],
    ) -> Option<PathBuf> {
        let name = name.replace('\\', "/");
        let whole = Path::new(&name).is_absolute().then_some(Path::new(""));
        for folder in whole.into_iter().chain(beside).chain(folders.iter().map(PathBuf::as_path)) {
            let path = folder.join(&name);
            self.tried.push(path.clone());
            if path.is_file() {
                return self.files.insert(real(&path)).then_some(path);
            }
        }
        // A header of the toolkit can include one from those folders.
        self.may_miss |= !folders.is_empty();
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::embed::cargo::ToCargo;
    use crate::{Embed, Toolkits};

    /// The files in `tests/stamp-format-1` were stamped by the last release that wrote this format.
    #[test]
    fn ptx_with_this_stamp_builds_with_no_toolkit_until_an_option_changes() {
        let out = tempfile::tempdir().unwrap();
        let embed = Embed::new("tests/stamp-format-1/kernels").toolkits(Toolkits::at(&out));
        let embed = embed.option("-Itests/stamp-format-1/include");
        let mut to_cargo = ToCargo::default();
        embed.generate(out.path(), &mut to_cargo).unwrap();
        let ptx = std::fs::read_to_string(out.path().join("kernels.PLAIN.ptx")).unwrap();
        assert!(ptx.contains(&63f32.to_bits().to_string()));

        let lines = to_cargo.lines(out.path(), &out.path().join("watched"));
        let warnings = Vec::from_iter(lines.lines().filter(|line| line.contains("warning")));
        assert!(
            matches!(warnings[..], [one] if one.contains("by_macro.ptx may not cover")),
            "{lines}"
        );

        let error = embed.option("-DOTHER").generate(out.path(), &mut to_cargo).unwrap_err();
        assert!(error.cause().contains("is stale"), "{error}");
    }
}
