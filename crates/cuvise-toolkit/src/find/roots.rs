//! The folders that may hold an install, in the order of the search.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use super::component::recognise;
use super::layout::{Platform, below, names_in};
use super::process;

/// What leads the search to a folder. The search goes in this order.
///
/// ```
/// for toolkit in cuvise_toolkit::Toolkits::find().iter() {
///     println!("{}, found through {}", toolkit.root().display(), toolkit.origin());
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// It was passed to [`Toolkits::at`](super::Toolkits::at).
    Given,
    /// `CUVISE_TOOLKIT`, which ends the search.
    Pinned,
    /// One of its libraries is in the process already.
    Process,
    /// The folder of the executable.
    Executable,
    /// `VIRTUAL_ENV`.
    VirtualEnv,
    /// `CONDA_PREFIX`, and the wheels in it.
    Conda,
    /// `CUDA_HOME`.
    CudaHome,
    /// `CUDA_PATH`.
    CudaPath,
    /// The wheels of `pip install --user`.
    UserSite,
    /// The wheels of a Python on `PATH`, or in `PYTHONPATH`.
    Python,
    /// `nvcc` or `ptxas` on `PATH`.
    Path,
    /// `LD_LIBRARY_PATH`.
    LibraryPath,
    /// Where NVIDIA's installers and Linux distributions put it, and `NVHPC_ROOT`.
    System,
}

impl Origin {
    pub(super) fn promises_toolkit(self) -> bool {
        matches!(self, Self::Given | Self::Pinned | Self::CudaHome | Self::CudaPath)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Given => "the given folder",
            Self::Pinned => "CUVISE_TOOLKIT",
            Self::Process => "process",
            Self::Executable => "executable",
            Self::VirtualEnv => "VIRTUAL_ENV",
            Self::Conda => "CONDA_PREFIX",
            Self::CudaHome => "CUDA_HOME",
            Self::CudaPath => "CUDA_PATH",
            Self::UserSite => "user site",
            Self::Python => "Python",
            Self::Path => "PATH",
            Self::LibraryPath => "LD_LIBRARY_PATH",
            Self::System => "system",
        })
    }
}

/// All that the search depends on, apart from the files.
pub(super) struct Surroundings {
    pub platform: Platform,
    pub variables: HashMap<OsString, OsString>,
    pub executable: Option<PathBuf>,
    pub loaded: Vec<PathBuf>,
    /// `/`, or the system's drive.
    pub system: PathBuf,
}

impl Surroundings {
    pub fn of_process() -> Self {
        let spell = |name: OsString| if cfg!(windows) { name.to_ascii_uppercase() } else { name };
        Self {
            platform: Platform::HOST,
            variables: env::vars_os().map(|(name, value)| (spell(name), value)).collect(),
            executable: env::current_exe().ok(),
            loaded: process::libraries(),
            system: if cfg!(windows) { r"C:\" } else { "/" }.into(),
        }
    }

    fn folder(&self, variable: &str) -> Option<PathBuf> {
        let value = self.variables.get(&OsString::from(variable))?;
        (!value.is_empty()).then(|| value.into())
    }

    fn folders(&self, variable: &str) -> Vec<PathBuf> {
        let list = self.folder(variable).unwrap_or_default();
        env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
    }

    /// The first of these programs that `folder` has.
    fn program_in(&self, folder: &Path, names: [&str; 2]) -> Option<PathBuf> {
        let files = names.map(|name| folder.join(self.platform.program(name)));
        files.into_iter().find(|file| file.is_file())
    }

    pub fn roots(&self) -> Vec<(Origin, PathBuf)> {
        let platform = self.platform;
        if let Some(folder) = self.folder("CUVISE_TOOLKIT") {
            return named(Origin::Pinned, &folder, platform);
        }
        let path = self.folders("PATH");
        let with_wheels = |variable| {
            let prefix = self.folder(variable).filter(|prefix| prefix.is_absolute());
            let wheels = prefix.iter().flat_map(|prefix| site_packages(prefix, platform));
            prefix.clone().into_iter().chain(wheels).collect()
        };
        let toolkit = |name| self.folder(name).map(past_debian_shell).map_or(vec![], with_hpc_sdk);
        let steps: [(Origin, Vec<PathBuf>); 11] = [
            (Origin::Process, self.in_process()),
            (Origin::Executable, self.beside_executable()),
            (Origin::VirtualEnv, with_wheels("VIRTUAL_ENV")),
            (Origin::Conda, with_wheels("CONDA_PREFIX")),
            (Origin::CudaHome, toolkit("CUDA_HOME")),
            (Origin::CudaPath, toolkit("CUDA_PATH")),
            (Origin::UserSite, self.user_sites()),
            (Origin::Python, self.pythons(&path)),
            (Origin::Path, self.on_path(&path)),
            (Origin::LibraryPath, self.on_library_path()),
            (Origin::System, self.of_system()),
        ];
        let roots = steps
            .into_iter()
            .flat_map(|(origin, roots)| roots.into_iter().map(move |root| (origin, root)));
        // A relative folder would depend on the working directory.
        roots.filter(|(_, root)| root.is_absolute()).collect()
    }

    fn in_process(&self) -> Vec<PathBuf> {
        let root_of = |library: &PathBuf| {
            recognise(library.file_name()?.to_str()?, self.platform)?;
            Some(self.platform.root_above(library.parent()?))
        };
        self.loaded.iter().filter_map(root_of).collect()
    }

    fn beside_executable(&self) -> Vec<PathBuf> {
        let folder = self.executable.as_deref().and_then(Path::parent);
        // `/usr/bin/program` has not shipped `/usr/lib`, and is not searched ahead of the rest.
        let usr = self.system.join("usr");
        let Some(folder) = folder.filter(|it| it.parent() != Some(&usr)) else { return Vec::new() };
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        prefix.into_iter().chain([folder]).map(Path::to_owned).collect()
    }

    fn user_sites(&self) -> Vec<PathBuf> {
        let base = self.folder("PYTHONUSERBASE");
        if self.platform.is_windows {
            let base = base.or_else(|| Some(self.folder("APPDATA")?.join("Python")));
            let pythons = base.iter().flat_map(|base| numbered(base, "Python"));
            return pythons.map(|python| python.join("site-packages")).collect();
        }
        let base = base.or_else(|| Some(self.folder("HOME")?.join(".local")));
        base.iter().flat_map(|base| site_packages(base, self.platform)).collect()
    }

    /// The `site-packages` of each Python on `PATH`, told from where the program lies.
    fn pythons(&self, path: &[PathBuf]) -> Vec<PathBuf> {
        let mut prefixes = Vec::new();
        for folder in path {
            let Some(python) = self.program_in(folder, ["python3", "python"]) else { continue };
            if folder.ends_with("shims") {
                prefixes.extend(folder.parent().into_iter().flat_map(|root| self.of_pyenv(root)));
                continue;
            }
            let prefix = prefix_of(folder);
            // A link leads to the real install, but a virtual environment does not see into that.
            let is_own = prefix.join("pyvenv.cfg").exists() || !python.is_symlink();
            let real = (!is_own).then(|| python.canonicalize().ok()).flatten();
            prefixes.push(prefix.to_owned());
            prefixes.extend(real.and_then(|real| Some(prefix_of(real.parent()?).to_owned())));
        }
        // On most distributions the system's pip installs here.
        let usr = self.system.join("usr");
        if let Some(index) = prefixes.iter().position(|prefix| *prefix == usr) {
            prefixes.insert(index, usr.join("local"));
        }
        prefixes.dedup();
        let sites = prefixes.iter().flat_map(|prefix| site_packages(prefix, self.platform));
        self.folders("PYTHONPATH").into_iter().chain(sites).collect()
    }

    /// The prefixes that pyenv has selected, for the shell or for the user.
    fn of_pyenv(&self, root: &Path) -> Vec<PathBuf> {
        let shell = self.folder("PYENV_VERSION").map(|name| name.display().to_string());
        let names =
            shell.or_else(|| fs::read_to_string(root.join("version")).ok()).unwrap_or_default();
        let names = names.split([':', '\n', '\r', ' ']).filter(|name| !name.is_empty());
        // `3.11` selects the newest 3.11.x.
        let prefix = |name| match root.join("versions").join(name) {
            exact if exact.is_dir() => Some(exact),
            _ => numbered(&root.join("versions"), &format!("{name}.")).into_iter().next(),
        };
        names.filter_map(prefix).collect()
    }

    fn on_path(&self, path: &[PathBuf]) -> Vec<PathBuf> {
        let root_of = |folder: &PathBuf| {
            let tool = self.program_in(folder, ["ptxas", "nvcc"])?;
            let tool = if tool.is_symlink() { tool.canonicalize().ok()? } else { tool };
            Some(self.platform.root_above(tool.parent()?))
        };
        path.iter().filter_map(root_of).flat_map(with_hpc_sdk).collect()
    }

    fn on_library_path(&self) -> Vec<PathBuf> {
        let folders = self.folders("LD_LIBRARY_PATH").into_iter();
        let folders = folders.filter(|folder| !folder.ends_with("stubs"));
        folders.map(|folder| self.platform.root_above(&folder)).collect()
    }

    fn of_system(&self) -> Vec<PathBuf> {
        if self.platform.is_windows {
            let programs =
                self.folder("PROGRAMFILES").unwrap_or_else(|| self.system.join("Program Files"));
            return numbered(&below(&programs, "NVIDIA GPU Computing Toolkit/CUDA"), "v");
        }
        let mut roots = Vec::new();
        for parent in ["usr/local", "opt"].map(|parent| self.system.join(parent)) {
            roots.push(parent.join("cuda"));
            roots.extend(numbered(&parent, "cuda-"));
        }
        roots.push(self.system.join("usr"));
        let processor = if self.platform.is_arm { "Linux_aarch64" } else { "Linux_x86_64" };
        let installed = numbered(&self.system.join("opt/nvidia/hpc_sdk").join(processor), "");
        let sdks = self.folder("NVHPC_ROOT").into_iter().chain(installed);
        roots.extend(sdks.flat_map(|sdk| in_hpc_sdk(&sdk)));
        roots
    }
}

/// A folder that the user named, and the wheels in it.
pub(super) fn named(origin: Origin, folder: &Path, platform: Platform) -> Vec<(Origin, PathBuf)> {
    let folder = past_debian_shell(std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
    let wheels = site_packages(&folder, platform);
    [with_hpc_sdk(folder), wheels].concat().into_iter().map(|root| (origin, root)).collect()
}

fn with_hpc_sdk(folder: PathBuf) -> Vec<PathBuf> {
    [in_hpc_sdk(&folder), vec![folder]].concat()
}

/// The toolkits of NVIDIA's HPC SDK, if `folder` is one release of that, or its `compilers` or `cuda`.
fn in_hpc_sdk(folder: &Path) -> Vec<PathBuf> {
    let is_part = folder.ends_with("compilers") || folder.ends_with("cuda");
    let sdk = folder.parent().filter(|_| is_part).unwrap_or(folder);
    if sdk.join("compilers").is_dir() { numbered(&sdk.join("cuda"), "") } else { Vec::new() }
}

/// Debian's `/usr/lib/cuda` is almost empty, and stands for `/usr`.
fn past_debian_shell(folder: PathBuf) -> PathBuf {
    let is_shell =
        folder.ends_with("lib/cuda") && folder.with_file_name("nvidia-cuda-toolkit").is_dir();
    folder.ancestors().nth(if is_shell { 2 } else { 0 }).unwrap_or(&folder).to_owned()
}

fn prefix_of(programs: &Path) -> &Path {
    let is_below = programs.ends_with("bin") || programs.ends_with("Scripts");
    programs.parent().filter(|_| is_below).unwrap_or(programs)
}

/// The folders of Python packages below a prefix, the newest Python first.
fn site_packages(prefix: &Path, platform: Platform) -> Vec<PathBuf> {
    let sites: Vec<_> = match platform.is_windows {
        true => vec![below(prefix, "Lib/site-packages")],
        false => ["lib", "lib64"]
            .iter()
            .flat_map(|lib| numbered(&prefix.join(lib), "python"))
            .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)))
            .collect(),
    };
    sites.into_iter().filter(|site| site.is_dir()).collect()
}

/// The entries of `folder` whose name is `stem` and then a number, the highest first.
fn numbered(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let number_of = |name: &str| {
        let rest = name
            .strip_prefix(stem)
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
        let numbers = rest.split(|c: char| !c.is_ascii_digit());
        Some(numbers.filter_map(|number| number.parse().ok()).collect::<Vec<u32>>())
    };
    let mut names: Vec<_> =
        names_in(folder).filter_map(|name| Some((number_of(&name)?, name))).collect();
    names.sort_unstable();
    names.into_iter().rev().map(|(_, name)| folder.join(name)).collect()
}
