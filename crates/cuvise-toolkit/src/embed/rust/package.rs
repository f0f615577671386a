//! What Cargo's files say of a crate of kernels.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::compile::{cargo, output_of};
use crate::find::real;
use crate::text::read_text;
use crate::{Error, Result};

pub const MANIFEST: &str = "Cargo.toml";
const DEVICE: &str = "cuvise-device";

pub struct Package {
    pub name: String,
    /// That of its library.
    pub crate_name: String,
    /// With its links resolved.
    pub folder: PathBuf,
    /// The manifest of its workspace, which may be its own.
    pub workspace: PathBuf,
    pub lock: PathBuf,
}

/// One package of `Cargo.lock`.
struct Locked {
    name: String,
    version: String,
    source: Option<String>,
    dependencies: Vec<String>,
}

/// Whether `folder` is a crate of kernels. The package that is being built never is.
pub fn is_of_kernels(folder: &Path) -> bool {
    env::var_os("CARGO_MANIFEST_DIR").is_none_or(|own| real(own.as_ref()) != real(folder))
        && read_text(&folder.join(MANIFEST)).is_ok_and(|text| text.contains(DEVICE))
}

/// Whether a manifest is that of one of our crates, which a stamp leaves out as it does a compiler.
pub fn is_ours(manifest: &Path) -> bool {
    let name = with_toml(manifest, |it| text_at(it, &["package", "name"]));
    name.is_some_and(|name| name == DEVICE || name == "cuvise-macros")
}

impl Package {
    pub fn read(folder: &Path) -> Result<Self> {
        let folder = real(folder);
        let manifest = folder.join(MANIFEST);
        // This also has Cargo say what is wrong with a manifest.
        let mut locate = cargo("locate-project", &manifest);
        let workspace = output_of(locate.args(["--workspace", "--message-format=plain"]), &folder)?;
        let workspace = PathBuf::from(String::from_utf8_lossy(&workspace.stdout).trim_end());
        let name =
            with_toml(&manifest, |it| text_at(it, &["package", "name"])).ok_or_else(|| {
                let cause = format!("{} has no `[package]`", manifest.display());
                Error::invalid_argument(cause, "give `Embed` the folder of one crate")
            })?;
        let library = with_toml(&manifest, |it| text_at(it, &["lib", "name"]));
        let crate_name = library.unwrap_or_else(|| name.replace('-', "_"));
        Ok(Self {
            name,
            crate_name,
            folder,
            lock: workspace.with_file_name("Cargo.lock"),
            workspace,
        })
    }

    pub fn is_used_by_program(&self) -> bool {
        let manifest = env::var_os("CARGO_MANIFEST_PATH").unwrap_or_default();
        let has = |it: &DeValue<'_>| at(it, &["dependencies", &self.name]).map(drop);
        with_toml(manifest.as_ref(), has).is_some()
    }

    /// The features that a manifest's dependencies get from the workspace.
    pub fn inherited_features(&self, manifest: &Path) -> Vec<String> {
        let inherited = |manifest: &DeValue<'_>| {
            let all = manifest.get("dependencies")?.get_ref().as_table()?.iter();
            let names = all.filter(|(_, value)| value.get_ref().get("workspace").is_some());
            Some(Vec::from_iter(names.map(|(name, _)| name.get_ref().to_string())))
        };
        let names = with_toml(manifest, inherited).unwrap_or_default();
        let describe = |workspace: &DeValue<'_>, name: &str| {
            let entry = at(workspace, &["workspace", "dependencies", name])?;
            let has_defaults = at(entry, &["default-features"]).and_then(DeValue::as_bool);
            let features = texts_at(entry, "features").join(",");
            Some(format!("{name} {} {features}", has_defaults.unwrap_or(true)))
        };
        let all =
            |it: &DeValue<'_>| Some(names.iter().filter_map(|name| describe(it, name)).collect());
        with_toml(&self.workspace, all).unwrap_or_default()
    }

    /// The releases that it depends on, but for `cuvise-device` and what that needs.
    pub fn releases(&self) -> Vec<String> {
        let locked = |package: &DeValue<'_>| {
            Some(Locked {
                name: text_at(package, &["name"])?,
                version: text_at(package, &["version"])?,
                source: text_at(package, &["source"]),
                dependencies: texts_at(package, "dependencies"),
            })
        };
        let all = with_toml(&self.lock, |lock| {
            at(lock, &["package"])?.as_array()?.iter().map(|it| locked(it.get_ref())).collect()
        });
        let all: Vec<_> = all.unwrap_or_default();
        let describe = |&position: &usize| {
            let Locked { name, version, source, .. } = &all[position];
            let commit = source.as_ref()?.split_once('#').map_or("", |it| it.1);
            Some(format!("{name} {version} {commit}"))
        };
        let own = &reached(&all, &self.name) - &reached(&all, DEVICE);
        Vec::from_iter(BTreeSet::from_iter(own.iter().filter_map(describe)))
    }
}

/// The positions of `root` and of all that it depends on.
fn reached(all: &[Locked], root: &str) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![root];
    while let Some(entry) = pending.pop() {
        // It has a version only where the name is not enough.
        let mut words = entry.split(' ');
        let name = words.next();
        let version = words.next();
        for (position, package) in all.iter().enumerate() {
            let is_meant =
                name == Some(&package.name) && version.is_none_or(|it| it == package.version);
            if is_meant && reached.insert(position) {
                pending.extend(package.dependencies.iter().map(String::as_str));
            }
        }
    }
    reached
}

fn with_toml<T>(path: &Path, read: impl FnOnce(&DeValue<'_>) -> Option<T>) -> Option<T> {
    read(&DeValue::Table(DeTable::parse(&read_text(path).ok()?).ok()?.into_inner()))
}

fn at<'v, 't>(value: &'v DeValue<'t>, keys: &[&str]) -> Option<&'v DeValue<'t>> {
    keys.iter().try_fold(value, |table, key| Some(table.get(*key)?.get_ref()))
}

fn text_at(value: &DeValue<'_>, keys: &[&str]) -> Option<String> {
    at(value, keys)?.as_str().map(str::to_owned)
}

fn texts_at(value: &DeValue<'_>, key: &str) -> Vec<String> {
    let items = at(value, &[key]).and_then(DeValue::as_array).into_iter().flatten();
    items.filter_map(|item| text_at(item.get_ref(), &[])).collect()
}
