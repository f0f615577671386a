//! The `pip install` that mends a lack. Each names only what is missing or too old, with bounds
//! that make pip act, and goes with the wheels that are installed already.

use super::machine::Machine;
use crate::find::{BUNDLES_HEADERS, Headers, Version};
use crate::{Component, CudaVersion, Toolkit, Toolkits};

/// The first release whose runtime wheel has the library for kernels that launch kernels.
pub(crate) const CUDADEVRT_WHEEL: CudaVersion = CudaVersion::new(12, 9);

/// The first release whose CUB compiles in NVRTC. Its CCCL wheel suits the earlier compilers of CUDA
/// 12 too, some of whose own wheels lack even libcu++.
const CCCL_FOR_NVRTC: CudaVersion = CudaVersion::new(12, 5);

/// What a wheel holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Tool(Component),
    Headers(Headers),
}

impl Content {
    fn all_of(component: Component) -> Vec<Self> {
        match component {
            Component::Headers => Headers::OF_COMPILER.map(Self::Headers).into(),
            tool => vec![Self::Tool(tool)],
        }
    }

    /// NVRTC and its headers.
    fn of_compiler() -> Vec<Self> {
        [vec![Self::Tool(Component::Nvrtc)], Self::all_of(Component::Headers)].concat()
    }

    fn is_in(self, toolkit: &Toolkit) -> bool {
        match self {
            Self::Tool(component) => toolkit.path(component).is_some(),
            Self::Headers(headers) => toolkit.has_headers(headers),
        }
    }

    /// Its wheel's name, without `nvidia-` and `-cuNN`.
    fn wheel(self, major: u16) -> &'static str {
        use Component::{Libdevice, NvJitLink, Nvrtc, Nvvm, Ptxas};
        match (self, major) {
            (Self::Tool(Nvrtc), _) => "cuda-nvrtc",
            (Self::Tool(Nvvm | Libdevice), 13..) => "nvvm",
            (Self::Headers(Headers::Crt), 13..) => "cuda-crt",
            (Self::Tool(Nvvm | Libdevice | Ptxas) | Self::Headers(Headers::Crt), _) => "cuda-nvcc",
            (Self::Tool(NvJitLink), _) => "nvjitlink",
            (Self::Headers(Headers::Cccl), _) => "cuda-cccl",
            (Self::Headers(Headers::Curand), _) => "curand",
            (Self::Tool(_) | Self::Headers(Headers::Runtime), _) => "cuda-runtime",
        }
    }

    /// What pip is asked for: `release` or a later one of its major release, or else just that.
    fn requirement(self, release: CudaVersion, is_exact: bool) -> String {
        let major = release.major();
        let name = match major {
            ..13 => format!("nvidia-{}-cu{major}", self.wheel(major)),
            _ => format!("nvidia-{}", self.wheel(major)),
        };
        match self {
            // cuRAND has version numbers of its own.
            Self::Headers(Headers::Curand) if major == 13 => format!("{name}~=10.4.0"),
            Self::Headers(Headers::Curand) => name,
            // So has CCCL from 13.3 on, and for CUDA 11 it has one wheel.
            Self::Headers(Headers::Cccl) if release >= BUNDLES_HEADERS => {
                format!("{name}~={major}.0")
            }
            Self::Headers(Headers::Cccl) if major < 12 => name,
            Self::Headers(Headers::Cccl) if release < CCCL_FOR_NVRTC => {
                self.requirement(CCCL_FOR_NVRTC, is_exact)
            }
            _ if is_exact => format!("{name}~={release}.0"),
            _ if major < 13 && release.minor() == 0 => name,
            _ => format!("{name}~={release}"),
        }
    }
}

fn requirements(parts: &[Content], release: CudaVersion, is_exact: bool) -> String {
    let mut all = Vec::new();
    for requirement in parts.iter().map(|part| part.requirement(release, is_exact)) {
        if !all.contains(&requirement) {
            all.push(requirement);
        }
    }
    all.join(" ")
}

fn command(parts: &[Content], release: CudaVersion, is_exact: bool) -> String {
    format!("pip install {}", requirements(parts, release, is_exact))
}

/// The command that installs `components` for a machine, whatever is installed now.
pub(crate) fn install_command(machine: Machine, components: &[Component]) -> String {
    let first = first_release(machine, CudaVersion::OLDEST);
    // An assembler older than the driver would be of no help to it.
    let matching = CudaVersion::known().rfind(|release| *release <= machine.driver);
    let matching = matching.filter(|release| release.major() == first.major());
    let release = matching.map_or(first, |matching| matching.max(first));
    command(&Vec::from_iter(components.iter().copied().flat_map(Content::all_of)), release, false)
}

/// The first release from `least` on, within the major release that suits the machine best.
fn first_release(machine: Machine, least: CudaVersion) -> CudaVersion {
    let suitable = || CudaVersion::known().filter(|release| machine.takes_code_of(*release));
    let major = suitable().next_back().unwrap_or(machine.driver).major();
    let first = suitable().find(|release| release.major() == major);
    first.unwrap_or(CudaVersion::new(major, 0)).max(least)
}

/// Fixes for the machine that has these installs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wheels<'a> {
    pub machine: Machine,
    pub toolkits: &'a Toolkits,
}

impl<'a> Wheels<'a> {
    /// The wheels that pip would add to, if they are of `first` or later in its major release.
    fn installed(self, first: CudaVersion) -> Option<(&'a Toolkit, CudaVersion)> {
        self.toolkits.where_pip_installs().find_map(|toolkit| {
            let release = toolkit.release()?;
            (release.major() == first.major() && release >= first).then_some((toolkit, release))
        })
    }

    /// The command that completes an install with `parts`, unless it has them all in releases
    /// that serve. The wheels of one install may be of several releases.
    fn complete(self, parts: &[Content], least: CudaVersion) -> Option<String> {
        let first = first_release(self.machine, least);
        let Some((toolkit, release)) = self.installed(first) else {
            return Some(command(parts, first, false));
        };
        let is_too_old = |part: Content| {
            let Content::Tool(tool) = part else { return false };
            // A linker reads nothing that is newer than itself.
            let needed = if tool == Component::NvJitLink { release } else { first };
            toolkit.version(tool).map(Version::at_most) < Some(needed)
        };
        let is_lacking = |part: &Content| !part.is_in(toolkit) || is_too_old(*part);
        let lacking = Vec::from_iter(parts.iter().copied().filter(is_lacking));
        (!lacking.is_empty()).then(|| command(&lacking, release, true))
    }

    /// The command that gives a working `tool` of release `least` or later, and all that it needs.
    pub fn for_tool(self, tool: Component, least: CudaVersion) -> String {
        let mut parts = vec![Content::Tool(tool)];
        match tool {
            Component::Nvrtc => parts.extend(Content::all_of(Component::Headers)),
            Component::Cudadevrt => parts.push(Content::Tool(Component::NvJitLink)),
            _ => {}
        }
        self.complete(&parts, least).unwrap_or_else(|| {
            // It is installed, so it must be damaged.
            let first = first_release(self.machine, least);
            let release = self.installed(first).map_or(first, |(_, release)| release);
            parts.retain(|part| matches!(part, Content::Tool(_)));
            format!("pip install --force-reinstall {}", requirements(&parts, release, true))
        })
    }

    /// What to do so that `name` is found, if it may be a header of CUDA's that is not installed.
    pub fn for_header(self, name: &str) -> Option<String> {
        let mut parts = Content::of_compiler();
        if self.toolkits.iter().any(|toolkit| parts.iter().all(|part| part.is_in(toolkit))) {
            parts.clear();
        }
        // Its wheel serves every install, so one that is otherwise whole needs no more.
        let has_curand = self.toolkits.iter().any(|toolkit| toolkit.has_headers(Headers::Curand));
        if name.starts_with("curand") && (!has_curand || !parts.is_empty()) {
            parts.push(Content::Headers(Headers::Curand));
        }
        if parts.is_empty() {
            return None;
        }
        self.complete(&parts, CudaVersion::OLDEST).map(|command| self.where_it_is_found(command))
    }

    /// What to do so that NVRTC gets a CUB that it can compile.
    pub fn for_newer_cub(self) -> String {
        let first = first_release(self.machine, CudaVersion::new(12, 0));
        let mut parts = Content::of_compiler();
        let installed = self.installed(first);
        if let Some((toolkit, _)) = installed {
            parts.retain(|part| *part == Content::Headers(Headers::Cccl) || !part.is_in(toolkit));
        }
        let release = installed.map_or(first, |(_, release)| release);
        self.where_it_is_found(command(&parts, release, installed.is_some()))
    }

    /// `command`, after what it takes for the search to reach the wheels that it installs.
    pub fn where_it_is_found(self, command: String) -> String {
        if !self.toolkits.is_pinned() || self.toolkits.where_pip_installs().next().is_some() {
            return command;
        }
        let unset = if cfg!(windows) { "set CUVISE_TOOLKIT=&" } else { "unset CUVISE_TOOLKIT;" };
        format!("{unset} {command}")
    }
}
