//! A driver and a GPU, and how the output of each release of a compiler reaches them.

use std::fmt;

use crate::{Arch, CudaVersion};

/// The machine that code is compiled for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub driver: CudaVersion,
    pub gpu: Arch,
}

/// How a compiler's output reaches a GPU, the best way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Way {
    MachineCode,
    /// The GPU is newer than the compiler.
    OlderTarget,
    /// The driver is of an older major release than the compiler, and refuses its machine code.
    Fitted,
    /// The compiler has dropped the GPU, so fitting has to lower the target.
    NewerTarget,
}

impl Machine {
    /// The driver of PTX that ships. A program fits that to its own, so no release is too new.
    pub const ANY_DRIVER: CudaVersion = CudaVersion::new(99, 0);

    /// The way from a compiler of `release`, and the architecture to ask it for.
    pub fn way(self, release: CudaVersion, supported: &[Arch]) -> (Way, Arch) {
        let gpu = self.gpu.as_named_by(release);
        let below = supported.iter().copied().filter(|arch| *arch <= gpu).max();
        match below {
            None => (Way::NewerTarget, supported.iter().copied().min().unwrap_or(gpu)),
            Some(arch) if release.major() > self.driver.major() => (Way::Fitted, arch),
            Some(arch) if arch == gpu => (Way::MachineCode, arch),
            Some(arch) => (Way::OlderTarget, arch),
        }
    }

    /// Whether a tool of `release` can give machine code that this machine loads.
    pub fn takes_code_of(self, release: CudaVersion) -> bool {
        self.way(release, &compiled_by(release)).0 == Way::MachineCode
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.driver {
            Self::ANY_DRIVER => write!(f, "{}", self.gpu),
            driver => write!(f, "{} on driver {driver}", self.gpu),
        }
    }
}

/// The architectures that the tools of `release` take, going by our table.
pub(crate) fn compiled_by(release: CudaVersion) -> Vec<Arch> {
    Arch::known()
        .filter(|arch| arch.as_named_by(release) == *arch && arch.is_compiled_by(release))
        .collect()
}
