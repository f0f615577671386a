//! What PTX is fitted to: a driver, a GPU and a policy.

use crate::{Arch, CudaVersion, PtxVersion};

/// How far `.target` may be lowered for a GPU that is older than the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Lower it with a warning, but not from sm_70 or later to below sm_70.
    #[default]
    Default,
    /// Never lower it for an older GPU, because `__CUDA_ARCH__` choices are baked in.
    Strict,
    /// Lower it below sm_70 too. Threads of a warp then stop making progress independently, so
    /// code such as a spinlock can deadlock.
    AllowPreVolta,
}

/// A driver and a GPU to fit PTX to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fitter {
    pub(crate) driver: CudaVersion,
    pub(crate) gpu: Arch,
    pub(crate) limit: PtxVersion,
    pub(crate) policy: Policy,
}

impl Fitter {
    /// Fits for the JIT compiler of `driver`, under the default policy.
    pub fn new(driver: CudaVersion, gpu: Arch) -> Self {
        Self {
            driver,
            gpu: gpu.as_named_by(driver),
            limit: driver.max_ptx(),
            policy: Policy::Default,
        }
    }

    /// Sets the policy.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the newest PTX version to allow, for a driver that takes less than its release should.
    #[must_use]
    pub fn limit(self, limit: PtxVersion) -> Self {
        Self { limit, ..self }
    }
}
