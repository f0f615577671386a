//! The last lines of a crate's checked-in PTX, which tell whether it is up to date with no target at hand.
//!
//! ```text
//! // cuvise-rust-reads-1 src/lib.rs    a file that rustc or Cargo read, from the crate's folder
//! // cuvise-rust-variable-1 NAME       a variable that `env!` read
//! // cuvise-rust-source-1 HASH         of those, of the options, and of the dependencies' releases and features
//! ```
//!
//! The compiler is no part of it, and nor is `cuvise-device`: the PTX is there for machines with other ones.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use cuvise_ptx::internal::check::{escape, unescape};

use super::package::{MANIFEST, Package, is_ours};
use crate::cache::Key;
use crate::embed::cargo::ToCargo;
use crate::find::real;
use crate::reads::State;
use crate::source::spell;

const READS: &str = "// cuvise-rust-reads-1 ";
const VARIABLE: &str = "// cuvise-rust-variable-1 ";
const STAMP: &str = "// cuvise-rust-source-1 ";

/// What some PTX was made from.
pub struct Inputs {
    /// From the crate's folder.
    files: BTreeSet<String>,
    variables: BTreeSet<String>,
}

impl Inputs {
    /// `sources` are all that a build has read, but for the manifests.
    pub fn new(
        package: &Package,
        sources: &BTreeSet<PathBuf>,
        variables: BTreeSet<String>,
    ) -> Self {
        let mut files = BTreeSet::from([MANIFEST.to_owned()]);
        for source in sources {
            let manifest = source.ancestors().map(|it| it.join(MANIFEST)).find(|it| it.is_file());
            if manifest.as_deref().is_some_and(is_ours) {
                continue;
            }
            // A file that is only included belongs to no crate, though it may lie in the program's.
            let is_root = source.file_name().is_some_and(|name| name == "lib.rs");
            let both = [Some(source), manifest.as_ref().filter(|_| is_root)];
            files.extend(both.into_iter().flatten().map(|path| relative(path, &package.folder)));
        }
        Self { files, variables }
    }

    /// Those of `ptx`, if none has changed.
    pub fn if_fresh(ptx: &str, package: &Package, options: &[String]) -> Option<Self> {
        let after = |lead| ptx.lines().filter_map(move |line| line.trim_end().strip_prefix(lead));
        let [files, variables] = [READS, VARIABLE].map(|lead| after(lead).map(unescape).collect());
        let inputs = Self { files, variables };
        (inputs.hash(package, options).to_hex() == *after(STAMP).next()?).then_some(inputs)
    }

    pub fn stamp(&self, package: &Package, options: &[String]) -> String {
        let files = self.files.iter().map(|file| format!("{READS}{}\n", escape(file)));
        let variables = self.variables.iter().map(|name| format!("{VARIABLE}{}\n", escape(name)));
        format!(
            "{}{STAMP}{}\n",
            String::from_iter(files.chain(variables)),
            self.hash(package, options)
        )
    }

    fn hash(&self, package: &Package, options: &[String]) -> blake3::Hash {
        let mut key = Key::new("embed rust").with_all(options).with_all(package.releases());
        for file in &self.files {
            let path = package.folder.join(file);
            key = key.with(file).with(State::read(&path).0.essence());
            if path.ends_with(MANIFEST) {
                key = key.with_all(package.inherited_features(&path));
            }
        }
        for name in &self.variables {
            key = key.with(name).with_all(env::var(name));
        }
        key.finish()
    }

    pub fn watch(&self, package: &Package, to_cargo: &mut ToCargo) {
        to_cargo.paths.extend(self.files.iter().map(|file| package.folder.join(file)));
        to_cargo.paths.extend([&package.workspace, &package.lock].map(PathBuf::clone));
        to_cargo.variables.extend(self.variables.iter().cloned());
    }
}

/// The PTX as it was before it was stamped.
pub fn without(ptx: &str) -> String {
    let is_kept = |line: &&str| ![READS, VARIABLE, STAMP].iter().any(|lead| line.starts_with(lead));
    ptx.lines().filter(is_kept).flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// The way from `folder` to `file`, which holds in every checkout. The file itself may be a link.
fn relative(file: &Path, folder: &Path) -> String {
    let file = real(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default());
    let mut ways = folder.ancestors().enumerate();
    let way = ways.find_map(|(steps, above)| {
        Some("../".repeat(steps) + &spell(file.strip_prefix(above).ok()?))
    });
    way.unwrap_or_else(|| spell(&file))
}
