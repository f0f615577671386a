//! What one folder holds.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::component::{Component, File, Version, recognise};
use super::layout::{Headers, Platform, WHEELS, below, names_in, wheel_major};
use super::{Origin, Part, Toolkit};
use crate::CudaVersion;

/// The installs at `root`, the newest first.
pub(super) fn root(origin: Origin, root: &Path, platform: Platform) -> Vec<Toolkit> {
    let own = match platform.is_windows {
        true => vec![root.join("Library"), root.to_owned()],
        false => vec![root.to_owned()],
    };
    let mut trees = vec![(Tree::read(&own, platform), root.join("conda-meta"), None)];

    let site = root.parent().filter(|_| root.ends_with("nvidia")).unwrap_or(root);
    let wheels = site.join("nvidia");
    for name in names_in(&wheels) {
        if let Some(major) = wheel_major(&name) {
            trees.push((Tree::read(&[wheels.join(name)], platform), site.to_owned(), Some(major)));
        }
    }
    let separate = WHEELS.map(|name| wheels.join(name));
    let separate = Vec::from_iter(separate.into_iter().filter(|folder| folder.is_dir()));
    trees.push((Tree::read(&separate, platform), site.to_owned(), None));

    let mut toolkits = Vec::new();
    for (mut tree, records, major) in trees.into_iter().filter(|(tree, ..)| !tree.files.is_empty())
    {
        tree.date(&packages(&records), major);
        toolkits.extend(tree.into_toolkits(origin, root));
    }
    toolkits.sort_by_key(|toolkit| std::cmp::Reverse(toolkit.release()));
    toolkits
}

/// The files of folders that were installed together. They may be of several major releases.
#[derive(Default)]
struct Tree {
    files: Vec<(File, Part)>,
    includes: Vec<PathBuf>,
    headers: Vec<Headers>,
}

impl Tree {
    fn read(prefixes: &[PathBuf], platform: Platform) -> Self {
        let mut tree = Self::default();
        for prefix in prefixes {
            let top: Vec<_> = names_in(prefix).collect();
            let is_there = |folder: &&str| {
                let first = folder.split('/').next().unwrap_or_default();
                top.iter().any(|name| name.eq_ignore_ascii_case(first))
            };
            for folder in platform.library_folders().filter(is_there) {
                let folder = below(prefix, folder);
                tree.add_libraries(&folder, names_in(&folder), platform);
            }
            tree.add_libraries(prefix, top.iter().cloned(), platform);
            for folder in platform.header_folders().iter().copied().filter(is_there) {
                let folder = below(prefix, folder);
                tree.add_headers(folder.join("cccl"));
                tree.add_headers(folder);
            }
            if let Some(folder) = math_libraries(prefix) {
                for headers in platform.header_folders() {
                    tree.add_headers(below(&folder, headers));
                }
            }
            // A folder of programs may be huge, so it is not listed.
            let ptxas = platform.program("ptxas");
            let mut places = [prefix.join("bin").join(&ptxas), prefix.join(&ptxas)].into_iter();
            if let Some(path) = places.find(|path| path.is_file()) {
                tree.files.push((File::Component(Component::Ptxas), Part { path, version: None }));
            }
        }
        tree
    }

    fn add_libraries(
        &mut self,
        folder: &Path,
        names: impl Iterator<Item = String>,
        platform: Platform,
    ) {
        let mut known: Vec<_> =
            names.filter_map(|name| Some((recognise(&name, platform)?, name))).collect();
        // The soname comes first: `libnvrtc.so.12`, then `libnvrtc.so.12.9.86`, then `libnvrtc.so`.
        known.sort_by(|(_, one), (_, other)| {
            (one.ends_with(".so"), one).cmp(&(other.ends_with(".so"), other))
        });
        for ((file, version), name) in known {
            let major = |version: Option<Version>| version.map(|version| version.major);
            let is_same_release = |other| match file {
                File::Builtins => other == version,
                File::Component(_) => major(other) == major(version),
            };
            let is_repeat = |(other, part): &(File, Part)| {
                *other == file && (version.is_none() || is_same_release(part.version))
            };
            let path = folder.join(name);
            if self.files.iter().any(is_repeat) || !path.is_file() {
                continue;
            }
            // The file behind a link has the whole version in its name.
            let target = fs::read_link(&path).ok();
            let told =
                target.and_then(|target| recognise(target.file_name()?.to_str()?, platform)?.1);
            self.files.push((file, Part { path, version: version.max(told) }));
        }
    }

    fn add_headers(&mut self, folder: PathBuf) {
        let found = Vec::from_iter(Headers::ALL.into_iter().filter(|it| it.are_in(&folder)));
        if found.is_empty() {
            return;
        }
        let real = folder.canonicalize().ok();
        if self.includes.iter().any(|known| known.canonicalize().ok() == real) {
            return;
        }
        if found.contains(&Headers::Runtime) {
            let part = Part { path: folder.clone(), version: version_of_headers(&folder) };
            self.files.push((File::Component(Component::Headers), part));
        }
        self.headers.extend(found);
        self.includes.push(folder);
    }

    /// Completes the versions that file names left open.
    fn date(&mut self, packages: &[(String, Version)], major: Option<u16>) {
        let builtins = self.files.iter().filter(|(file, _)| *file == File::Builtins);
        let builtins = Vec::from_iter(builtins.filter_map(|(_, part)| part.version));
        let majors: Vec<_> =
            self.files.iter().filter_map(|(_, part)| Some(part.version?.major)).collect();
        // Records of `cu13` wheels lie beside those of older ones, and say nothing about those.
        let is_separate_wheel =
            |path: &Path| WHEELS.iter().any(|wheel| path.iter().any(|name| name == *wheel));
        for (file, part) in &mut self.files {
            let File::Component(component) = *file else { continue };
            if part.version.and_then(Version::exact).is_some() {
                continue;
            }
            let major = part.version.map(|version| version.major).or(major);
            let agrees = |version: &Version| match major {
                Some(major) => version.major == major,
                None => version.major < 13 || !is_separate_wheel(&part.path),
            };
            let recorded = component.packages().iter().find_map(|wanted| {
                let records = packages.iter().filter(|(name, _)| name == wanted);
                let versions = records.map(|(_, version)| *version).filter(agrees);
                versions.max_by_key(|version| (majors.contains(&version.major), *version))
            });
            let companions = builtins.iter().copied().filter(agrees);
            let companion = companions.max().filter(|_| component == Component::Nvrtc);
            part.version =
                companion.or(recorded).or(major.map(|major| Version { major, minor: None }));
        }
    }

    /// One toolkit for each major release. A part of unknown release goes with the newest.
    fn into_toolkits(self, origin: Origin, root: &Path) -> Vec<Toolkit> {
        let major_of = |part: &Part| part.version.map(|version| version.major);
        let newest = self.files.iter().filter_map(|(_, part)| major_of(part)).max();
        let majors = match newest {
            Some(newest) => Vec::from_iter((CudaVersion::OLDEST.major()..=newest).map(Some)),
            None => vec![None],
        };
        let toolkit = |major: Option<u16>| {
            let mut parts = BTreeMap::new();
            let mut builtins = Vec::new();
            for (file, part) in
                self.files.iter().filter(|(_, part)| major_of(part).or(newest) == major)
            {
                match file {
                    File::Builtins => builtins.push(part.path.clone()),
                    File::Component(component) => {
                        parts.entry(*component).or_insert_with(|| part.clone());
                    }
                }
            }
            // The headers of another major release would not compile.
            let has_own = parts.contains_key(&Component::Headers)
                || !self.files.iter().any(|(file, _)| *file == File::Component(Component::Headers));
            let includes = if has_own { self.includes.clone() } else { Vec::new() };
            let headers = if has_own { self.headers.clone() } else { Vec::new() };
            Toolkit { origin, root: root.to_owned(), parts, builtins, includes, headers }
        };
        majors.into_iter().map(toolkit).filter(|toolkit| !toolkit.parts.is_empty()).collect()
    }
}

/// The HPC SDK has cuRAND in `math_libs/12.4`, for the toolkit in `cuda/12.4`.
fn math_libraries(toolkit: &Path) -> Option<PathBuf> {
    if toolkit.ends_with("cuda") {
        return Some(toolkit.with_file_name("math_libs"));
    }
    let parent = toolkit.parent().filter(|parent| parent.ends_with("cuda"))?;
    Some(parent.with_file_name("math_libs").join(toolkit.file_name()?))
}

/// The folder of a cuRAND wheel in `site`, which may hold no other part of a toolkit.
pub(super) fn curand_wheel(site: &Path) -> Option<PathBuf> {
    let folders = ["nvidia/curand/include", "nvidia/cu13/include"].map(|it| below(site, it));
    let is_alone = |folder: &PathBuf| Headers::OF_COMPILER.iter().all(|it| !it.are_in(folder));
    folders.into_iter().find(|folder| Headers::Curand.are_in(folder) && is_alone(folder))
}

/// The packages that pip or conda has recorded in `folder`, named as in [`Component::packages`].
fn packages(folder: &Path) -> Vec<(String, Version)> {
    let parse = |record: String| {
        let (name, version) = match record.strip_suffix(".dist-info") {
            Some(wheel) => {
                let (name, version) = wheel.strip_prefix("nvidia_")?.split_once('-')?;
                let tagged = name.rsplit_once('_').filter(|(_, tag)| wheel_major(tag).is_some());
                (tagged.map_or(name, |(name, _)| name), version)
            }
            None => record.strip_suffix(".json")?.rsplit_once('-')?.0.rsplit_once('-')?,
        };
        Some((name.replace('_', "-"), Version::dotted(version)?))
    };
    names_in(folder).filter_map(parse).collect()
}

fn version_of_headers(folder: &Path) -> Option<Version> {
    let mut start = Vec::with_capacity(16 << 10);
    let file = fs::File::open(folder.join("cuda_runtime_api.h")).ok()?;
    file.take(16 << 10).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let number = start.split_once("#define CUDART_VERSION")?.1.split_whitespace().next()?;
    Some(CudaVersion::from_raw(number.parse().ok()?).into())
}
