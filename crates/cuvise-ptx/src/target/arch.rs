//! GPU architectures, PTX targets, and which builds for which.

use std::fmt;
use std::str::FromStr;

use super::version::{CudaVersion, ParseError, PtxVersion, digits};

/// Every architecture since Kepler, and the first version that can name it.
const ARCHS: &[(u16, PtxVersion)] = &[
    (30, PtxVersion::new(3, 0)),
    (35, PtxVersion::new(3, 1)),
    (37, PtxVersion::new(4, 1)),
    (50, PtxVersion::new(4, 0)),
    (52, PtxVersion::new(4, 1)),
    (53, PtxVersion::new(4, 2)),
    (60, PtxVersion::new(5, 0)),
    (61, PtxVersion::new(5, 0)),
    (62, PtxVersion::new(5, 0)),
    (70, PtxVersion::new(5, 1)),
    (72, PtxVersion::new(6, 1)),
    (75, PtxVersion::new(6, 3)),
    (80, PtxVersion::new(7, 0)),
    (86, PtxVersion::new(7, 1)),
    (87, PtxVersion::new(7, 4)),
    (88, PtxVersion::new(9, 0)),
    (89, PtxVersion::new(7, 8)),
    (90, PtxVersion::new(7, 8)),
    (100, PtxVersion::new(8, 6)),
    (101, PtxVersion::new(8, 6)),
    (103, PtxVersion::new(8, 8)),
    (107, PtxVersion::new(9, 4)),
    (110, PtxVersion::new(9, 0)),
    (120, PtxVersion::new(8, 7)),
    (121, PtxVersion::new(8, 8)),
];

/// From each release on: the oldest GPU that a toolkit generates code for.
const TOOLKIT_FLOOR: &[(CudaVersion, u16)] =
    &[(CudaVersion::new(11, 0), 35), (CudaVersion::new(12, 0), 50), (CudaVersion::new(13, 0), 75)];

/// The same for drivers. Branch 580 still runs the GPUs that its toolkit dropped.
const DRIVER_FLOOR: &[(CudaVersion, u16)] =
    &[(CudaVersion::new(11, 0), 30), (CudaVersion::new(12, 0), 50), (CudaVersion::new(13, 1), 75)];

/// A GPU's architecture, or compute capability: `sm_86` is 8.6.
///
/// It parses from `sm_86`, `compute_86`, `86` and `8.6`. A suffix, as in `sm_90a`, is ignored.
///
/// ```
/// use cuvise_ptx::Arch;
///
/// let gpu: Arch = "8.6".parse()?;
/// assert_eq!(gpu, Arch::new(86));
/// assert!(Arch::new(80).runs_on(gpu));
/// assert!(!Arch::new(61).is_compiled_by("13.0".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(u16);

impl Arch {
    /// The first architecture whose threads are scheduled independently.
    pub(crate) const VOLTA: Self = Self(70);

    /// One chip had both names: sm_101 up to CUDA 12.9, and sm_110 since.
    const THOR: [Self; 2] = [Self(101), Self(110)];

    /// The architecture `sm_<number>`.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// 86 for `sm_86`.
    pub const fn number(self) -> u16 {
        self.0
    }

    /// 8 for `sm_86`.
    pub const fn major(self) -> u16 {
        self.0 / 10
    }

    /// 6 for `sm_86`.
    pub const fn minor(self) -> u16 {
        self.0 % 10
    }

    /// Every architecture in this crate's table, oldest first.
    pub fn known() -> impl DoubleEndedIterator<Item = Self> {
        ARCHS.iter().map(|&(number, _)| Self(number))
    }

    /// The name that `release` has for this GPU. That is the same name, except for the chip that was
    /// sm_101 up to CUDA 12.9 and has been sm_110 since.
    pub fn as_named_by(self, release: CudaVersion) -> Self {
        let thor = Self::THOR[usize::from(release.major() >= 13)];
        if Self::THOR.contains(&self) { thor } else { self }
    }

    /// Whether the toolkit of `release` generates machine code for this GPU.
    pub fn is_compiled_by(self, release: CudaVersion) -> bool {
        !self.is_below(TOOLKIT_FLOOR, release)
            && Target::from(self.as_named_by(release)).is_known_to(release.max_ptx())
    }

    /// Whether drivers had stopped supporting this GPU by `release`.
    pub fn is_dropped_by(self, release: CudaVersion) -> bool {
        self.is_below(DRIVER_FLOOR, release)
    }

    fn is_below(self, floors: &[(CudaVersion, u16)], release: CudaVersion) -> bool {
        floors.iter().any(|&(since, floor)| release >= since && self.0 < floor)
    }

    /// The newest name of this chip.
    pub(crate) fn chip(self) -> Self {
        if self == Self::THOR[0] { Self::THOR[1] } else { self }
    }

    /// Whether machine code or a family target for `self` also runs on `gpu`.
    pub fn runs_on(self, gpu: Self) -> bool {
        self.chip().major() == gpu.chip().major() && self.chip() <= gpu.chip()
    }
}

/// The ending of a target's name, which trades portability for instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Specificity {
    /// Builds for this GPU and every later one.
    None,
    /// `f`: builds for this GPU and later ones of its family.
    Family,
    /// `a`: builds for this GPU alone.
    Exact,
}

/// What a `.target` directive names: `sm_86`, `sm_90a` or `sm_100f`.
///
/// ```
/// use cuvise_ptx::{Arch, Target};
///
/// let hopper_only: Target = "sm_90a".parse()?;
/// assert!(hopper_only.builds_for(Arch::new(90)));
/// assert!(!hopper_only.builds_for(Arch::new(100)));
/// assert_eq!(hopper_only.min_ptx(), Some("8.0".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub(crate) arch: Arch,
    pub(crate) suffix: Specificity,
}

impl Target {
    /// The architecture, without a suffix.
    pub fn arch(self) -> Arch {
        self.arch
    }

    /// Whether PTX for this target can be compiled for `gpu`.
    pub fn builds_for(self, gpu: Arch) -> bool {
        match self.suffix {
            Specificity::None => self.arch <= gpu,
            Specificity::Family => self.arch.runs_on(gpu),
            Specificity::Exact => self.arch.chip() == gpu.chip(),
        }
    }

    /// The first PTX version that can name this target, unless it is not in this crate's table.
    pub fn min_ptx(self) -> Option<PtxVersion> {
        let plain = match self.arch.0 {
            10..=13 | 20 | 21 => PtxVersion::new(1, 0),
            32 => PtxVersion::new(4, 0),
            82 => PtxVersion::new(6, 2),
            number => ARCHS.iter().find(|(known, _)| *known == number)?.1,
        };
        let suffix = match self.suffix {
            Specificity::None => PtxVersion::new(1, 0),
            Specificity::Exact if self.arch.0 >= 90 => PtxVersion::new(8, 0),
            Specificity::Family if self.arch.0 >= 100 => PtxVersion::new(8, 8),
            _ => return None,
        };
        Some(suffix.max(plain))
    }

    /// Whether a file of this PTX version may name the target. A version newer than the table is
    /// trusted with targets that the table lacks.
    pub fn is_known_to(self, version: PtxVersion) -> bool {
        match self.min_ptx() {
            Some(first) => first <= version,
            None => version > PtxVersion::NEWEST_KNOWN && self.arch.0 >= 100,
        }
    }
}

impl From<Arch> for Target {
    fn from(arch: Arch) -> Self {
        Self { arch, suffix: Specificity::None }
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.strip_prefix("sm_").or(text.strip_prefix("compute_")).unwrap_or(text);
        let (number, suffix) = match (name.strip_suffix('a'), name.strip_suffix('f')) {
            (Some(number), _) => (number, Specificity::Exact),
            (_, Some(number)) => (number, Specificity::Family),
            _ => (name, Specificity::None),
        };
        match digits(number) {
            Some(number @ 10..1000) => Ok(Self { arch: Arch(number), suffix }),
            _ => Err(ParseError::new(text, "a GPU architecture such as sm_86")),
        }
    }
}

impl FromStr for Arch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = match text.trim().split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => text.trim().to_ascii_lowercase(),
        };
        name.parse().map(Target::arch)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Specificity::None => "",
            Specificity::Family => "f",
            Specificity::Exact => "a",
        };
        f.pad(&format!("sm_{}{suffix}", self.arch.0))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Target::from(*self), f)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
