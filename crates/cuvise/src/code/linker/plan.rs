//! What to try, and in which order. These are pure functions of the code and the machine.

use super::input::Unit;
use crate::{Error, PtxVersion};

/// One way to get the inputs loaded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Attempt {
    /// The newest PTX version to hand over.
    pub limit: PtxVersion,
    /// Whether an input that has both machine code and PTX gives its machine code.
    pub machine_code: bool,
}

/// What a compiler's log says that we can act on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Complaint {
    /// The PTX is newer than this, which is the compiler's limit.
    NewerThan(PtxVersion),
    /// An input, such as cudadevrt, is of a later release than the linker.
    LinkerTooOld,
    /// A kernel launches kernels, for which it needs cudadevrt.
    NoDeviceRuntime,
}

impl Complaint {
    pub fn of(error: &Error) -> Option<Self> {
        let log = error.log()?;
        let launches = ["__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer"];
        if launches.iter().any(|function| log.contains(function)) {
            return Some(Self::NoDeviceRuntime);
        }
        if log.contains("newer than tool") {
            return Some(Self::LinkerTooOld);
        }
        crate::ptx::internal::limit_in_log(log).map(Self::NewerThan)
    }
}

/// Machine code first, as it needs no compiling; then PTX, if that would be any different.
pub(super) fn attempts(units: &[Unit<'_>], limit: PtxVersion) -> Vec<Attempt> {
    let has_choice = units.iter().any(|unit| unit.ptx.is_some() && unit.binary.is_some());
    let attempt = |machine_code| Attempt { limit, machine_code };
    [attempt(true)].into_iter().chain(has_choice.then(|| attempt(false))).collect()
}

/// Whether a toolkit could succeed after the driver's last error. It cannot mend PTX that the driver
/// read as it was written.
#[cfg(feature = "toolkit")]
pub(super) fn is_worth_a_toolkit(error: &Error, units: &[Unit<'_>], limit: PtxVersion) -> bool {
    let is_newer =
        |ptx: &[u8]| crate::ptx::Outline::parse(ptx).is_ok_and(|outline| outline.version() > limit);
    let mut texts = units.iter().filter_map(|unit| unit.ptx.as_deref());
    is_worth_another(error)
        && match error.kind() {
            crate::ErrorKind::Unsupported => texts.next().is_some(),
            _ => Complaint::of(error) == Some(Complaint::LinkerTooOld) || texts.any(is_newer),
        }
}

/// Whether another compiler, or another form of the code, could do better.
pub(super) fn is_worth_another(error: &Error) -> bool {
    // Text that is not PTX, or that the policy forbids, never reached a compiler.
    let is_our_own = error.refusal().is_some() && error.call().is_none() && error.log().is_none();
    !is_our_own && error.is_lasting()
}
