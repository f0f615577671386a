//! The folders of the source are its layers, and each keeps to what its opening says that it may use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const CRATES: [&str; 5] = ["cuvise", "cuvise-exec", "cuvise-ptx", "cuvise-sim", "cuvise-toolkit"];
const MAX_LOOSE_FILES: usize = 8;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn source_of(name: &str) -> PathBuf {
    root().join("crates").join(name).join("src")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.is_dir() {
        true => entries(path).flat_map(|entry| rust_files(&entry)).collect(),
        false => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned())),
    }
}

/// Without its comments and its unit tests.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| !line.starts_with("mod tests {"));
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// The folders that the opening of this one allows.
fn may_use(folder: &Path) -> BTreeSet<String> {
    let opening = fs::read_to_string(folder.join("mod.rs")).unwrap();
    let Some((_, rest)) = opening.split_once("It may use") else {
        assert!(
            opening.contains("It uses no other folder"),
            "{folder:?} does not say what it uses"
        );
        return BTreeSet::new();
    };
    rest.split('.').next().unwrap().split('`').skip(1).step_by(2).map(String::from).collect()
}

/// The folder of each name that `crate::` can be followed by.
fn homes(source: &Path) -> BTreeMap<String, String> {
    let mut homes = BTreeMap::new();
    let folders = entries(source).filter(|it| it.is_dir());
    for folder in folders.map(|it| it.file_name().unwrap().to_str().unwrap().to_owned()) {
        let code = code_of(&source.join("lib.rs"));
        let start = format!("use {folder}::");
        let exports = code.split(&start).skip(1).flat_map(|it| it.split(';').next());
        let names = exports.flat_map(|it| words(it.rsplit("::").next().unwrap()));
        homes.extend(names.chain([&folder[..]]).map(|name| (name.to_owned(), folder.clone())));
    }
    homes
}

#[test]
fn few_files_are_loose() {
    for folder in CRATES.map(source_of).into_iter().chain([root().join("tests")]) {
        let loose = entries(&folder).filter(|it| it.is_file()).count();
        assert!(loose <= MAX_LOOSE_FILES, "{folder:?} has {loose} loose files");
    }
}

#[test]
fn each_folder_uses_only_the_layers_below_it() {
    for source in CRATES.map(source_of) {
        let homes = homes(&source);
        let mut layers: Vec<_> = entries(&source).filter(|it| it.is_dir()).collect();
        for folder in &layers {
            let allowed = may_use(folder);
            for file in rust_files(folder).into_iter().filter(|it| !it.ends_with("tests.rs")) {
                for path in code_of(&file).split("crate::").skip(1) {
                    let end = path.strip_prefix('{').map_or(0, |it| it.find('}').unwrap());
                    for name in words(&path[..=end]).filter(|_| end > 0).chain(words(path).take(1))
                    {
                        let home = homes.get(name).filter(|home| !folder.ends_with(home));
                        assert!(
                            home.is_none_or(|it| allowed.contains(it)),
                            "{file:?} uses `{name}`"
                        );
                    }
                }
            }
        }
        while !layers.is_empty() {
            let is_lowest =
                |it: &PathBuf| may_use(it).iter().all(|used| !layers.contains(&source.join(used)));
            let lowest = layers.iter().position(is_lowest);
            layers.remove(lowest.unwrap_or_else(|| panic!("these use each other: {layers:?}")));
        }
    }
}

/// These list their tests, and the compiler would drop a `#[test]` there without a word.
#[test]
fn program_with_a_harness_of_its_own_has_no_test_attribute() {
    for folder in ["behaviour", "conformance", "simulator"] {
        for file in rust_files(&root().join("tests").join(folder)) {
            assert!(!code_of(&file).contains("#[test]"), "{file:?} must list its tests in `TESTS`");
        }
    }
}
