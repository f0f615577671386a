//! CUDA releases, PTX versions, and which goes with which.

use std::str::FromStr;
use std::{error, fmt};

struct Release {
    cuda: CudaVersion,
    /// The newest that it takes.
    ptx: PtxVersion,
    /// The driver branch that brought it.
    branch: Option<u16>,
}

const RELEASES: &[Release] = &[
    release((11, 0), (7, 0), Some(450)),
    release((11, 1), (7, 1), Some(455)),
    release((11, 2), (7, 2), Some(460)),
    release((11, 3), (7, 3), Some(465)),
    release((11, 4), (7, 4), Some(470)),
    release((11, 5), (7, 5), Some(495)),
    release((11, 6), (7, 6), Some(510)),
    release((11, 7), (7, 7), Some(515)),
    release((11, 8), (7, 8), Some(520)),
    release((12, 0), (8, 0), Some(525)),
    release((12, 1), (8, 1), Some(530)),
    release((12, 2), (8, 2), Some(535)),
    release((12, 3), (8, 3), Some(545)),
    release((12, 4), (8, 4), Some(550)),
    release((12, 5), (8, 5), Some(555)),
    release((12, 6), (8, 5), Some(560)),
    release((12, 7), (8, 6), Some(565)),
    release((12, 8), (8, 7), Some(570)),
    release((12, 9), (8, 8), Some(575)),
    release((13, 0), (9, 0), Some(580)),
    release((13, 1), (9, 1), Some(590)),
    release((13, 2), (9, 2), Some(595)),
    release((13, 3), (9, 3), None),
    release((13, 4), (9, 4), None),
    release((13, 5), (9, 5), None),
];

/// The last minor version of PTX 1 to PTX 8.
const LAST_MINOR: [u16; 8] = [5, 3, 2, 3, 1, 5, 8, 8];

const fn release((major, minor): (u16, u16), ptx: (u16, u16), branch: Option<u16>) -> Release {
    Release { cuda: CudaVersion::new(major, minor), ptx: PtxVersion::new(ptx.0, ptx.1), branch }
}

macro_rules! version {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            major: u16,
            minor: u16,
        }

        impl $name {
            /// The version `major.minor`.
            pub const fn new(major: u16, minor: u16) -> Self {
                Self { major, minor }
            }

            /// The number before the dot.
            pub const fn major(self) -> u16 {
                self.major
            }

            /// The number after the dot.
            pub const fn minor(self) -> u16 {
                self.minor
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}.{}", self.major, self.minor))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

version! {
    /// A CUDA release, such as 12.2: the version of a driver or of a toolkit.
    ///
    /// It parses from `12.2`, or from a driver's own number such as `535.104.05`.
    ///
    /// ```
    /// use cuvise_ptx::CudaVersion;
    ///
    /// let release: CudaVersion = "535.104.05".parse()?;
    /// assert_eq!(release, CudaVersion::new(12, 2));
    /// assert_eq!(release.max_ptx().to_string(), "8.2");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    CudaVersion
}

version! {
    /// A version of the PTX language, as in `.version 8.2`.
    ///
    /// ```
    /// use cuvise_ptx::PtxVersion;
    ///
    /// let needed = PtxVersion::new(8, 3).first_release();
    /// assert_eq!(needed.to_string(), "12.3");
    /// assert_eq!(needed.driver_branch(), Some(545));
    /// ```
    PtxVersion
}

impl CudaVersion {
    /// The oldest driver that cuvise supports.
    pub const OLDEST: Self = RELEASES[0].cuda;

    /// Every release in this crate's table, oldest first.
    pub fn known() -> impl DoubleEndedIterator<Item = Self> {
        RELEASES.iter().map(|row| row.cuda)
    }

    /// Decodes the number that `cuDriverGetVersion` gives: 12020 is 12.2.
    pub const fn from_raw(raw: u32) -> Self {
        Self::new((raw / 1000) as u16, (raw % 1000 / 10) as u16)
    }

    /// The number that `cuDriverGetVersion` gives.
    pub const fn to_raw(self) -> u32 {
        self.major as u32 * 1000 + self.minor as u32 * 10
    }

    /// The newest PTX that this release compiles.
    ///
    /// Outside the table this extends its pattern, which no release has ever exceeded. A guess
    /// that is too high costs one retry, because the driver's log names its real limit.
    pub fn max_ptx(self) -> PtxVersion {
        let known = RELEASES.iter().rfind(|row| row.cuda <= self);
        match known {
            Some(row) if self <= RELEASES[RELEASES.len() - 1].cuda => row.ptx,
            _ => PtxVersion::new(self.major.saturating_sub(4), self.minor),
        }
    }

    /// The driver branch that brought this release, such as 535 for 12.2, where it is known.
    pub fn driver_branch(self) -> Option<u16> {
        RELEASES.iter().find(|row| row.cuda == self).and_then(|row| row.branch)
    }
}

impl PtxVersion {
    /// The newest version in this crate's table.
    pub(crate) const NEWEST_KNOWN: Self = RELEASES[RELEASES.len() - 1].ptx;

    /// The first CUDA release, from 11.0 on, that compiles this version.
    pub fn first_release(self) -> CudaVersion {
        match RELEASES.iter().find(|row| row.ptx >= self) {
            Some(row) => row.cuda,
            None => CudaVersion::new(self.major.saturating_add(4), self.minor),
        }
    }

    /// The newest version up to this one that was ever published. Compilers refuse the others.
    pub(crate) fn published(self) -> Self {
        let last = usize::from(self.major).checked_sub(1).and_then(|index| LAST_MINOR.get(index));
        Self::new(self.major, last.map_or(self.minor, |&last| self.minor.min(last)))
    }
}

impl FromStr for PtxVersion {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self::new(digits(major)?, digits(minor)?)))
            .filter(|version| (1..100).contains(&version.major) && version.minor < 100)
            .ok_or_else(|| ParseError::new(text, "a PTX version such as 8.2"))
    }
}

impl FromStr for CudaVersion {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let numbers: Option<Vec<u16>> = text.trim().split('.').map(digits).collect();
        let version = match numbers.as_deref() {
            Some(&[branch, ..]) if (450..=595).contains(&branch) => RELEASES
                .iter()
                .rfind(|row| row.branch.is_some_and(|first| first <= branch))
                .map(|row| row.cuda),
            Some(&[major @ 1..100]) => Some(Self::new(major, 0)),
            Some(&[major @ 1..100, minor @ 0..100] | &[major @ 1..100, minor @ 0..100, _]) => {
                Some(Self::new(major, minor))
            }
            _ => None,
        };
        version.ok_or_else(|| ParseError::new(text, "a CUDA version such as 12.2"))
    }
}

/// A number without the sign that `str::parse` would allow.
pub(crate) fn digits(text: &str) -> Option<u16> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Text that is not the version or architecture it was meant to be.
///
/// ```
/// let error = "ampere".parse::<cuvise_ptx::Arch>().unwrap_err();
/// assert_eq!(error.to_string(), "`ampere` is not a GPU architecture such as sm_86");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(40).collect(), expected }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not {}", self.text, self.expected)
    }
}

impl error::Error for ParseError {}
