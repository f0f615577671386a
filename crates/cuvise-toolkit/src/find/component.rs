//! The parts of a toolkit, and what their file names say.

use std::fmt;

use super::layout::Platform;
use crate::CudaVersion;

/// A part of a toolkit. It displays as its name in lower case.
///
/// ```
/// use cuvise_toolkit::{Component, Toolkits};
///
/// let can_assemble = Toolkits::find().iter().any(|it| it.path(Component::Ptxas).is_some());
/// assert_eq!(Component::Ptxas.to_string(), "ptxas");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Component {
    /// The CUDA C++ compiler.
    Nvrtc,
    /// The PTX assembler.
    Ptxas,
    /// The compiler from LLVM IR to PTX.
    Nvvm,
    /// The folder with `cuda_runtime.h` and `cuda_fp16.h`.
    Headers,
    /// The runtime library.
    Cudart,
    /// The linker.
    NvJitLink,
    /// The maths library, as LLVM bitcode.
    Libdevice,
    /// The static library for kernels that launch kernels.
    Cudadevrt,
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Component {
    /// The packages that may hold it, the likeliest first. Each is a pip name without `nvidia-` and
    /// `-cuNN`, or a conda name.
    pub(super) fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Nvrtc => &["cuda-nvrtc", "cudatoolkit"],
            Self::Ptxas => &["cuda-nvcc-tools", "cuda-nvcc"],
            Self::Nvvm | Self::Libdevice => {
                &["nvvm", "cuda-nvvm-impl", "cuda-nvvm-tools", "cuda-nvcc", "cudatoolkit"]
            }
            Self::NvJitLink => &["nvjitlink", "libnvjitlink"],
            Self::Headers | Self::Cudart | Self::Cudadevrt => {
                &["cuda-runtime", "cuda-cudart", "cudatoolkit"]
            }
        }
    }
}

/// A CUDA release, of which a file name may tell only the major number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub major: u16,
    pub minor: Option<u16>,
}

impl Version {
    pub fn exact(self) -> Option<CudaVersion> {
        self.minor.map(|minor| CudaVersion::new(self.major, minor))
    }

    /// The newest release that this could be.
    pub fn at_most(self) -> CudaVersion {
        let newest = || CudaVersion::known().rfind(|known| known.major() == self.major);
        self.exact().or_else(newest).unwrap_or(CudaVersion::new(self.major, 0))
    }

    /// From `12` or `12.9.86`.
    pub fn dotted(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next().flatten() })
    }

    /// From `12`, `129` or `1210`, as Windows names run the numbers together.
    fn joined(text: &str) -> Option<Self> {
        let (major, minor) = text.split_at_checked(2)?;
        Some(Self { major: major.parse().ok()?, minor: minor.parse().ok() })
    }
}

impl From<CudaVersion> for Version {
    fn from(release: CudaVersion) -> Self {
        Self { major: release.major(), minor: Some(release.minor()) }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.major)?;
        self.minor.map_or(Ok(()), |minor| write!(f, ".{minor}"))
    }
}

/// What a file in a library folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum File {
    Component(Component),
    Builtins,
}

/// How each library's name starts on Linux, and in lower case on Windows.
const LIBRARIES: [(File, &str, &str); 5] = [
    (File::Component(Component::Nvrtc), "libnvrtc.so", "nvrtc64_"),
    (File::Builtins, "libnvrtc-builtins.so", "nvrtc-builtins64_"),
    (File::Component(Component::NvJitLink), "libnvJitLink.so", "nvjitlink_"),
    (File::Component(Component::Nvvm), "libnvvm.so", "nvvm64_"),
    (File::Component(Component::Cudart), "libcudart.so", "cudart64_"),
];

/// What the file called `name` is, and what the name tells of its release.
pub(super) fn recognise(name: &str, platform: Platform) -> Option<(File, Option<Version>)> {
    let lower_case = platform.is_windows.then(|| name.to_ascii_lowercase());
    let name = lower_case.as_deref().unwrap_or(name);
    match (name, platform.is_windows) {
        ("libdevice.10.bc", _) => return Some((File::Component(Component::Libdevice), None)),
        ("libcudadevrt.a", false) | ("cudadevrt.lib", true) => {
            return Some((File::Component(Component::Cudadevrt), None));
        }
        _ => {}
    }
    let (file, rest) = LIBRARIES.iter().find_map(|(file, linux, windows)| {
        Some((*file, name.strip_prefix(if platform.is_windows { windows } else { linux })?))
    })?;
    let rest = if platform.is_windows { rest.strip_suffix(".dll")? } else { rest };
    let numbers: Vec<_> = rest.split(['.', '_']).filter(|number| !number.is_empty()).collect();
    // This leaves out `.alt` builds, backups and debug files.
    if numbers.iter().any(|number| number.parse::<u32>().is_err()) {
        return None;
    }
    let version = match platform.is_windows {
        true => numbers.first().and_then(|number| Version::joined(number)),
        false => Version::dotted(&numbers.join(".")),
    };
    // `libnvrtc.so.11.2` and `cudart64_110.dll` stayed the same through many minor releases.
    let is_exact = |version: &Version| {
        let is_early_nvrtc = file == File::Component(Component::Nvrtc)
            && version.exact().is_some_and(|release| release < CudaVersion::new(11, 2));
        file == File::Builtins || numbers.len() > 2 || is_early_nvrtc
    };
    let version = version
        // NVVM numbers itself apart from CUDA.
        .filter(|_| file != File::Component(Component::Nvvm))
        .map(|version| Version { minor: version.minor.filter(|_| is_exact(&version)), ..version });
    Some((file, version))
}
