//! What PTX is fitted to: a driver, a GPU and a policy.

use crate::{Arch, CudaVersion, PtxVersion};

/// How far `.target` may be lowered for a GPU that is older than the code.
///
/// ```
/// use cuvise_ptx::{Fitter, Policy};
///
/// let ptx = ".version 8.0\n.target sm_89\n";
/// let fitter = Fitter::new("12.2".parse()?, "sm_75".parse()?);
/// assert!(fitter.fit(ptx)?.changes()[0].is_warning());
/// assert!(fitter.policy(Policy::Strict).fit(ptx).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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

/// A driver and a GPU to fit PTX to. They need not be this machine's.
///
/// ```
/// use cuvise_ptx::{Arch, CudaVersion, Fitter};
///
/// let fitter = Fitter::new(CudaVersion::new(12, 2), Arch::new(86));
/// assert_eq!(fitter.fit(".version 9.0\n.target sm_80\n")?.text(), ".version 8.2\n.target sm_80\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
