//! What to try, and in which order. These are pure functions of the code and the machine.

use super::input::Unit;
use crate::ptx::Fitter;
use crate::{Arch, CudaVersion, Error, ErrorKind, PtxVersion};

/// One way to get the inputs loaded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Attempt {
    /// What compiles the PTX.
    pub compiler: Compiler,
    /// Whether an input that has both machine code and PTX gives its machine code.
    pub machine_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compiler {
    Driver {
        limit: PtxVersion,
    },
    /// A toolkit's assembler, by its place in the list that the planner was given.
    Toolkit {
        index: usize,
        release: CudaVersion,
    },
}

impl Attempt {
    pub fn fitter(self, driver: CudaVersion, gpu: Arch) -> Fitter {
        match self.compiler {
            Compiler::Driver { limit } => Fitter::new(driver, gpu).limit(limit),
            Compiler::Toolkit { release, .. } => Fitter::new(release, gpu),
        }
    }
}

/// Machine code first, as it needs no compiling; then PTX, if that would be any different.
pub(super) fn with_driver(units: &[Unit<'_>], limit: PtxVersion) -> Vec<Attempt> {
    let has_choice = units.iter().any(|unit| unit.ptx.is_some() && unit.binary.is_some());
    let attempt = |machine_code| Attempt { compiler: Compiler::Driver { limit }, machine_code };
    [attempt(true)].into_iter().chain(has_choice.then(|| attempt(false))).collect()
}

/// Each assembler whose cubins the driver reads and that knows the GPU, newest first. These come
/// after the driver's attempts, and apart from them, so that a load which needs no toolkit does
/// not search for one.
pub(super) fn with_toolkits(
    units: &[Unit<'_>],
    assemblers: &[CudaVersion],
    driver: CudaVersion,
    gpu: Arch,
) -> Vec<Attempt> {
    if units.iter().all(|unit| unit.ptx.is_none()) {
        return Vec::new();
    }
    let mut usable: Vec<_> = assemblers.iter().copied().enumerate().collect();
    usable.retain(|(_, release)| release.major() <= driver.major() && gpu.is_compiled_by(*release));
    usable.sort_by_key(|&(_, release)| std::cmp::Reverse(release));
    usable.dedup_by_key(|&mut (_, release)| release);
    let attempt = |(index, release)| Attempt {
        compiler: Compiler::Toolkit { index, release },
        machine_code: false,
    };
    usable.into_iter().map(attempt).collect()
}

/// Whether another compiler, or another form of the code, could do better.
pub(super) fn is_worth_another(error: &Error) -> bool {
    // Text that is not PTX, or that the policy forbids, never reached a compiler.
    let is_our_own = error.refusal().is_some() && error.call().is_none() && error.log().is_none();
    !is_our_own
        && matches!(
            error.kind(),
            ErrorKind::InvalidCode | ErrorKind::IncompatibleCode | ErrorKind::Unsupported
        )
}
