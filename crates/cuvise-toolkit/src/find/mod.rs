//! Finding installs. This reads folders and the environment, and runs and loads nothing.
//! It uses no other folder.

mod component;
mod layout;
mod process;
mod roots;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub use self::component::Component;
pub(crate) use self::component::Version;
use self::layout::Platform;
pub(crate) use self::layout::{Headers, real};
pub use self::roots::Origin;
use self::roots::Surroundings;
use crate::CudaVersion;

/// From this release on NVRTC carries the CUDA headers inside it.
pub(crate) const BUNDLES_HEADERS: CudaVersion = CudaVersion::new(13, 3);

/// The parts of one major CUDA release that lie in one place.
///
/// ```
/// use cuvise_toolkit::{Component, Toolkits};
///
/// # let install = tempfile::tempdir()?;
/// # std::fs::create_dir(install.path().join("lib64"))?;
/// # std::fs::write(install.path().join("lib64/libnvrtc.so.12.9.86"), "")?;
/// # let folder = install.path();
/// let toolkits = Toolkits::at(folder); // such as /usr/local/cuda-12.9
/// let toolkit = toolkits.iter().next().unwrap();
/// assert_eq!(toolkit.release(), Some("12.9".parse()?));
/// assert!(toolkit.path(Component::Nvrtc).is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit {
    origin: Origin,
    root: PathBuf,
    parts: BTreeMap<Component, Part>,
    /// NVRTC's companion libraries, which it fails to find in some installs.
    pub(crate) builtins: Vec<PathBuf>,
    /// Every folder of headers.
    pub(crate) includes: Vec<PathBuf>,
    /// What those folders hold.
    headers: Vec<Headers>,
}

#[derive(Clone, Debug)]
struct Part {
    path: PathBuf,
    version: Option<Version>,
}

impl Toolkit {
    /// What led to it.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The toolkit root, conda prefix or `site-packages` folder. `CUVISE_TOOLKIT` takes this.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The file of a component, or for the headers their folder.
    pub fn path(&self, component: Component) -> Option<&Path> {
        self.parts.get(&component).map(|part| part.path.as_path())
    }

    /// Every component that it has.
    pub fn components(&self) -> impl Iterator<Item = (Component, &Path)> {
        self.parts.iter().map(|(component, part)| (*component, part.path.as_path()))
    }

    /// Its release, if file names or package records tell it. Where minor releases are mixed, this
    /// is the compiler's.
    pub fn release(&self) -> Option<CudaVersion> {
        self.parts.values().find_map(|part| part.version?.exact())
    }

    pub(crate) fn has_folder_of(&self, headers: Headers) -> bool {
        self.headers.contains(&headers)
    }

    /// Whether it has these headers in a folder, or inside its NVRTC.
    pub(crate) fn has_headers(&self, headers: Headers) -> bool {
        let nvrtc = self.version(Component::Nvrtc).map(Version::at_most);
        self.has_folder_of(headers) || headers != Headers::Curand && nvrtc >= Some(BUNDLES_HEADERS)
    }

    /// Its nvcc, which lies beside its ptxas.
    pub(crate) fn nvcc(&self) -> Option<PathBuf> {
        let nvcc = self.path(Component::Ptxas)?.with_file_name(Platform::HOST.program("nvcc"));
        nvcc.is_file().then_some(nvcc)
    }

    /// What is known of a component's release, from its own name or else from its neighbours.
    pub(crate) fn version(&self, component: Component) -> Option<Version> {
        let own = self.parts.get(&component)?.version;
        let any = || self.parts.values().find_map(|part| part.version);
        own.and_then(Version::exact).or(self.release()).map(Version::from).or_else(any)
    }
}

impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts.keys().find_map(|component| self.version(*component)) {
            Some(version) => write!(f, "CUDA {version}")?,
            None => f.write_str("CUDA")?,
        }
        write!(f, " in {} ({})", self.root.display(), self.origin)
    }
}

/// A folder that the search looked in.
///
/// ```
/// for place in cuvise_toolkit::Toolkits::find().places() {
///     if let Some(problem) = place.problem() {
///         println!("{}: {problem}", place.path().display());
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Place {
    origin: Origin,
    path: PathBuf,
    exists: bool,
    is_empty: bool,
}

impl Place {
    /// What led to it.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it has any part of a toolkit.
    pub fn has_toolkit(&self) -> bool {
        !self.is_empty
    }

    /// What is wrong, if a setting promises a toolkit here and there is none.
    pub fn problem(&self) -> Option<String> {
        let what = if self.exists { "has no CUDA toolkit in it" } else { "is not a folder" };
        (self.is_empty && self.origin.promises_toolkit())
            .then(|| format!("{} is {}, which {what}", self.origin, self.path.display()))
    }
}

/// The installs on a machine, in the order of [`Origin`].
///
/// ```
/// for toolkit in cuvise_toolkit::Toolkits::find().iter() {
///     println!("{toolkit}");
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Toolkits {
    toolkits: Vec<Toolkit>,
    places: Vec<Place>,
}

impl Toolkits {
    /// Searches the machine, or only `CUVISE_TOOLKIT` if that is set.
    pub fn find() -> Self {
        Self::search(&Surroundings::of_process())
    }

    /// The installs in one toolkit root, conda prefix, virtual environment or `site-packages`.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        let platform = Platform::HOST;
        Self::scan(roots::named(Origin::Given, folder.as_ref(), platform), platform)
    }

    fn search(surroundings: &Surroundings) -> Self {
        Self::scan(surroundings.roots(), surroundings.platform)
    }

    fn scan(roots: Vec<(Origin, PathBuf)>, platform: Platform) -> Self {
        let mut found = Self::default();
        let mut seen = BTreeMap::new();
        for (origin, path) in roots {
            if found.places.iter().any(|place| place.origin == origin && place.path == path) {
                continue;
            }
            let real = path.is_dir().then(|| real(&path));
            let exists = real.is_some();
            let is_empty = real.is_none_or(|real| {
                *seen.entry(real).or_insert_with(|| {
                    let toolkits = scan::root(origin, &path, platform);
                    let is_empty = toolkits.is_empty();
                    toolkits.into_iter().for_each(|toolkit| found.add(toolkit));
                    is_empty
                })
            });
            found.places.push(Place { origin, path, exists, is_empty });
        }
        found.share_curand();
        // A virtual environment has nothing itself, and keeps its promise through `site-packages`.
        let mut promised = Vec::new();
        let kept: Vec<_> = found.toolkits.iter().map(|toolkit| toolkit.origin).collect();
        found.places.retain(|place| {
            let is_repeat = promised.contains(&place.origin) || kept.contains(&place.origin);
            promised.push(place.origin);
            !(is_repeat && place.problem().is_some())
        });
        found
    }

    /// cuRAND's headers do not depend on the release, so a wheel of them serves every install.
    fn share_curand(&mut self) {
        let mut sites = self.places.iter().filter(|place| place.exists);
        let Some(folder) = sites.find_map(|place| scan::curand_wheel(&place.path)) else { return };
        for toolkit in self.toolkits.iter_mut().filter(|it| !it.has_folder_of(Headers::Curand)) {
            toolkit.includes.push(folder.clone());
            toolkit.headers.push(Headers::Curand);
        }
    }

    /// Adds an install, unless it is a piece of an earlier one, as its `bin` folder would be.
    fn add(&mut self, new: Toolkit) {
        let covers =
            |old: &Toolkit| new.components().all(|(name, path)| old.path(name) == Some(path));
        if !self.toolkits.iter().any(covers) {
            self.toolkits.push(new);
        }
    }

    /// Each install.
    pub fn iter(&self) -> impl Iterator<Item = &Toolkit> {
        self.toolkits.iter()
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.places.iter().any(|place| place.origin == Origin::Pinned)
    }

    /// Whether only one folder was searched, by the user's choice.
    fn is_confined(&self) -> bool {
        self.places.iter().any(|place| matches!(place.origin, Origin::Pinned | Origin::Given))
    }

    /// The wheels in the Python environment that `pip install` would add to.
    pub(crate) fn where_pip_installs(&self) -> impl Iterator<Item = &Toolkit> {
        let has = |origin| self.places.iter().any(|place| place.origin == origin);
        let origins: &[Origin] = if self.is_confined() {
            &[Origin::Pinned, Origin::Given]
        } else if has(Origin::VirtualEnv) {
            &[Origin::VirtualEnv]
        } else if has(Origin::Conda) {
            &[Origin::Conda]
        } else {
            &[Origin::Python]
        };
        self.toolkits.iter().filter(move |toolkit| {
            let is_there =
                |place: &Place| origins.contains(&place.origin) && place.path == toolkit.root;
            let is_site =
                ["site-packages", "dist-packages"].iter().any(|it| toolkit.root.ends_with(it));
            is_site && self.places.iter().any(is_there)
        })
    }

    /// Each folder that was looked in.
    pub fn places(&self) -> &[Place] {
        &self.places
    }
}
