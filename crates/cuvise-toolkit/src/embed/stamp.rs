//! The last lines of checked-in PTX, which tell whether it is up to date with no compiler at hand.
//!
//! ```text
//! // cuvise-reads-2 source util.h       a path that the compiler looked at, and where it starts
//! // cuvise-reads-2 toolkit cuda_fp16.h a header that it took from the toolkit
//! // cuvise-toolkit-2 12.9 HASH         of those headers, in a toolkit of that release
//! // cuvise-source-2 HASH               of the target, the options, the source and the other paths
//! ```
//!
//! In place of the last hash stands `unknown`, if the compiler's inputs could not all be known.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use super::build::Build;
use super::nvcc;
use super::stamp_format_1::{self, Scan};
use crate::cache::Key;
use crate::reads::{Lookup, Reads, State};
use crate::source::spell;
use crate::{CudaVersion, Toolkit};

const STAMP: &str = "// cuvise-source-2 ";
pub(super) const READS: &str = "// cuvise-reads-2 ";
const TOOLKIT: &str = "// cuvise-toolkit-2 ";
const UNKNOWN: &str = "unknown";

/// The starts of the headers from the toolkit, and of paths that are given whole.
const IN_TOOLKIT: &str = "toolkit";
const ABSOLUTE: &str = "absolute";

/// What is known of the PTX that is checked in.
pub(super) enum Standing {
    Missing,
    /// It has no stamp.
    Foreign,
    /// With the paths that this depends on.
    Fresh(Vec<PathBuf>),
    /// Its stamp of format 1 matches, and may not cover all that the compiler reads.
    Doubtful(Scan),
    /// Its stamp says that what it was made from is not known.
    Unknown,
    Stale,
}

impl Build<'_> {
    /// The folders that paths are written relative to, so that they hold in every checkout.
    fn starts(&self) -> Vec<(String, PathBuf)> {
        let beside = self.source.file.as_deref().and_then(Path::parent);
        let mut starts = Vec::from_iter(beside.map(|folder| ("source".into(), folder.to_owned())));
        let folders = self.source.options.folders.iter().enumerate();
        starts.extend(folders.map(|(number, folder)| (format!("I{number}"), folder.clone())));
        starts
    }

    /// The lines for a compile that depended on `reads`, or on what is not known.
    pub fn stamp(&self, reads: Option<&Reads>, toolkit: &Toolkit, release: CudaVersion) -> String {
        let Some(reads) = reads else { return format!("{STAMP}{UNKNOWN}\n") };
        let starts = self.starts();
        let package = env::current_dir().unwrap_or_default();
        let mut own = BTreeSet::new();
        let mut of_toolkit = BTreeSet::new();
        for (path, state) in &reads.0 {
            let below = |start: &Path| path.strip_prefix(start).ok().map(spell);
            if let Some(name) = toolkit.includes.iter().find_map(|folder| below(folder)) {
                of_toolkit.extend(matches!(state, State::File { .. }).then_some(name));
                continue;
            }
            // A path below several starts is noted for each, as they may move apart.
            let lines = starts
                .iter()
                .filter_map(|(label, start)| Some(format!("{label} {}", below(start)?)));
            let mut lines = Vec::from_iter(lines);
            // The headers of the host's compiler differ from one machine to the next.
            if lines.is_empty() && !nvcc::is_of_host(path) {
                let in_package = below(&package).map(|rest| format!("package {rest}"));
                lines.push(in_package.unwrap_or_else(|| format!("{ABSOLUTE} {}", spell(path))));
            }
            own.extend(lines.into_iter().map(|line| (line, state.essence().to_vec())));
        }

        let mut text: String = own.iter().map(|(line, _)| format!("{READS}{line}\n")).collect();
        let names = Vec::from_iter(of_toolkit.iter().map(String::as_str));
        if let Some((hash, _)) = hash_in(toolkit, &names).filter(|_| !names.is_empty()) {
            text.extend(names.iter().map(|name| format!("{READS}{IN_TOOLKIT} {name}\n")));
            text += &format!("{TOOLKIT}{release} {hash}\n");
        }
        let hash = self.hash(own.iter().map(|(line, essence)| (&**line, &**essence)));
        text + &format!("{STAMP}{hash}\n")
    }

    fn key(&self) -> Key {
        Key::new("embed").with(self.target.to_string()).with_all(self.options)
    }

    fn hash<'a>(&self, states: impl Iterator<Item = (&'a str, &'a [u8])>) -> blake3::Hash {
        let fields = states.flat_map(|(line, essence)| [line.as_bytes(), essence]);
        self.key().with(&self.source.text).with_all(fields).finish()
    }

    pub fn standing(&self, ptx: &str) -> Standing {
        let hash_after =
            |lead| ptx.lines().rev().find_map(|line| line.trim_end().strip_prefix(lead));
        if let Some(hash) = hash_after(STAMP) {
            return self.judge(ptx, hash);
        }
        let Some(hash) = hash_after(stamp_format_1::STAMP) else { return Standing::Foreign };
        let matches = |scan: &Scan| self.key().with_all(&scan.texts).finish().to_hex() == *hash;
        match Scan::of(&self.source).filter(matches) {
            Some(scan) if scan.may_miss => Standing::Doubtful(scan),
            Some(scan) => Standing::Fresh(scan.tried),
            None => Standing::Stale,
        }
    }

    /// Judges `ptx`, whose stamp has `hash`. The installs are sought only if they matter.
    fn judge(&self, ptx: &str, hash: &str) -> Standing {
        if hash == UNKNOWN {
            return Standing::Unknown;
        }
        let starts = self.starts();
        let mut own = Vec::new();
        let mut names = Vec::new();
        let mut paths = Vec::new();
        for line in ptx.lines().filter_map(|line| line.strip_prefix(READS)) {
            let (label, rest) = line.split_once(' ').unwrap_or((line, ""));
            if label == IN_TOOLKIT {
                names.push(rest);
                continue;
            }
            let start = starts.iter().find(|(known, _)| known == label).map(|(_, start)| start);
            let path =
                start.cloned().unwrap_or_else(|| env::current_dir().unwrap_or_default()).join(rest);
            own.push((format!("{label} {rest}"), State::read(&path).0));
            paths.push(path);
        }
        if self.hash(own.iter().map(|(line, state)| (&**line, state.essence()))).to_hex() != *hash {
            return Standing::Stale;
        }

        // The PTX is there for machines with another toolkit, or with none. Only in one of the
        // same release does a different header mean that someone has changed it.
        let noted = ptx.lines().find_map(|line| line.strip_prefix(TOOLKIT)?.split_once(' '));
        let Some((release, hash)) = noted else { return Standing::Fresh(paths) };
        let same =
            self.compiler.installs().iter().filter(|it| it.release() == release.parse().ok());
        let found = Vec::from_iter(same.filter_map(|toolkit| hash_in(toolkit, &names)));
        match found.iter().find(|(now, _)| now.to_hex() == *hash.trim_end()) {
            Some((_, headers)) => Standing::Fresh([&paths[..], headers].concat()),
            None if found.is_empty() => Standing::Fresh(paths),
            None => Standing::Stale,
        }
    }
}

/// The hash of these headers in a toolkit that has them all, and their paths.
fn hash_in(toolkit: &Toolkit, names: &[&str]) -> Option<(blake3::Hash, Vec<PathBuf>)> {
    let find = |name: &&str| Lookup::of(name, None).find(&toolkit.includes);
    let paths = names.iter().map(find).collect::<Option<Vec<_>>>()?;
    let states = paths.iter().map(|path| State::read(path).0.essence().to_vec());
    Some((Key::new("toolkit").with_all(states).finish(), paths))
}
