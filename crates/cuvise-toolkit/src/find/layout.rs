//! Where the parts lie below the root of an install, on each platform.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug)]
pub(super) struct Platform {
    pub is_windows: bool,
    pub is_arm: bool,
}

/// The wheels of CUDA 11 and 12, each a folder in `site-packages/nvidia`. Later releases share one
/// folder, such as `cu13`.
pub(super) const WHEELS: [&str; 6] =
    ["cuda_cccl", "cuda_nvcc", "cuda_nvrtc", "cuda_runtime", "curand", "nvjitlink"];

/// The sets of headers that are packaged apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Headers {
    /// These are [`Component::Headers`](super::Component).
    Runtime,
    Crt,
    Cccl,
    Curand,
}

impl Headers {
    /// Those of a whole install of the compiler.
    pub const OF_COMPILER: [Self; 3] = [Self::Runtime, Self::Crt, Self::Cccl];

    pub(super) const ALL: [Self; 4] = [Self::Runtime, Self::Crt, Self::Cccl, Self::Curand];

    pub(super) fn are_in(self, folder: &Path) -> bool {
        let mark = match self {
            Self::Runtime => "cuda_runtime.h",
            Self::Crt => "crt/host_config.h",
            Self::Cccl => "cuda/std/version",
            Self::Curand => "curand_kernel.h",
        };
        folder.join(mark).is_file()
    }
}

impl Platform {
    pub const HOST: Self =
        Self { is_windows: cfg!(windows), is_arm: cfg!(target_arch = "aarch64") };

    /// Folders of libraries. No folder of stubs is among them.
    pub fn library_folders(self) -> impl Iterator<Item = &'static str> {
        let of_system: &[_] = match self.is_windows {
            true => &["bin", "nvvm/bin", "DLLs", "lib"],
            false => &["lib64", "lib", "nvvm/lib64", "lib/nvidia-cuda-toolkit/libdevice"],
        };
        let of_processor: &[_] = match (self.is_windows, self.is_arm) {
            (true, false) => &["bin/x64", "bin/x86_64", "nvvm/bin/x64", "lib/x64"],
            (true, true) => &["bin/arm64", "nvvm/bin/arm64", "lib/arm64"],
            (false, false) => &["targets/x86_64-linux/lib", "lib/x86_64-linux-gnu"],
            (false, true) => {
                &["targets/sbsa-linux/lib", "targets/aarch64-linux/lib", "lib/aarch64-linux-gnu"]
            }
        };
        ["nvvm/libdevice"].iter().chain(of_system).chain(of_processor).copied()
    }

    pub fn header_folders(self) -> &'static [&'static str] {
        match (self.is_windows, self.is_arm) {
            (true, false) => &["include", "include/targets/x64"],
            (true, true) => &["include", "include/targets/arm64"],
            (false, false) => &["include", "targets/x86_64-linux/include"],
            (false, true) => {
                &["include", "targets/sbsa-linux/include", "targets/aarch64-linux/include"]
            }
        }
    }

    /// The file name of a program.
    pub fn program(self, name: &str) -> String {
        if self.is_windows { format!("{name}.exe") } else { name.to_owned() }
    }

    /// The root of the install that a folder of libraries or programs belongs to.
    pub fn root_above(self, folder: &Path) -> PathBuf {
        let known = self.library_folders().chain(["bin"]).filter(|known| folder.ends_with(known));
        let depth = known.map(|known| known.split('/').count()).max().unwrap_or(0);
        let root = folder.ancestors().nth(depth).unwrap_or(folder);
        let wheels = root.parent().filter(|parent| parent.ends_with("nvidia") && is_wheel(root));
        let conda = Some(root).filter(|root| self.is_windows && root.ends_with("Library"));
        wheels.or(conda).and_then(Path::parent).unwrap_or(root).to_owned()
    }
}

fn is_wheel(folder: &Path) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    WHEELS.contains(&name) || wheel_major(name).is_some()
}

/// 13 for `cu13`.
pub(super) fn wheel_major(name: &str) -> Option<u16> {
    name.strip_prefix("cu")?.parse().ok()
}

/// `folder/relative`, with the platform's own separators.
pub(super) fn below(folder: &Path, relative: &str) -> PathBuf {
    relative.split('/').fold(folder.to_owned(), |path, name| path.join(name))
}

/// The path with its links resolved, if it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The names in a folder, in no order. A folder that cannot be read is empty.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
