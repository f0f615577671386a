//! Choosing the `.version` and `.target` for a driver and a GPU.

use crate::target::Specificity;
use crate::{Arch, PtxVersion, Target};

/// The file's version if the driver takes it, else exactly the driver's limit. Going further down
/// would refuse constructs that the driver knows.
pub(crate) fn version(written: PtxVersion, limit: PtxVersion) -> PtxVersion {
    let meant = effective(written);
    let fitted = meant.min(limit).published();
    if fitted == meant { written } else { fitted }
}

/// The version that a compiler takes `version` for: it reads 7.10 as 8.0.
pub(crate) fn effective(version: PtxVersion) -> PtxVersion {
    match (version.major(), version.minor()) {
        (major @ ..=8, minor @ 10..) => PtxVersion::new(major + minor / 10, minor % 10),
        _ => version,
    }
}

/// The targets worth trying, best first. All build for `gpu` and are known to `version`.
pub(crate) fn targets(written: Target, version: PtxVersion, gpu: Arch) -> Vec<Target> {
    let usable = |target: &Target| target.builds_for(gpu) && target.is_known_to(version);
    if usable(&written) {
        return vec![written];
    }
    let renamed = Target { arch: gpu, ..written };
    if written.arch.chip() == gpu.chip() && usable(&renamed) {
        return vec![renamed];
    }

    let ceiling = written.arch.min(gpu);
    let older = Arch::known().rev().filter(|&arch| arch < ceiling);
    let plain = [ceiling].into_iter().chain(older).map(Target::from).find(usable);
    // Code for a suffixed target may use instructions that only such a target has.
    let exact = Target { arch: gpu, suffix: Specificity::Exact };
    let exact = Some(exact).filter(|exact| written.suffix != Specificity::None && usable(exact));
    plain.into_iter().chain(exact).collect()
}

/// rustc writes the oldest header that it knows, whatever instructions the code has. These are the headers to try
/// in its place: with its own target first, and then with the GPU's.
pub(crate) fn raised(
    written: PtxVersion,
    target: Target,
    limit: PtxVersion,
    gpu: Arch,
) -> Vec<(PtxVersion, Target)> {
    /// The newest that rustc writes unless it is asked for another.
    const RUSTCS: PtxVersion = PtxVersion::new(7, 0);
    /// The last that has the shuffles and the votes with no `.sync` for every GPU.
    const LENIENT: PtxVersion = PtxVersion::new(6, 3);

    if written > RUSTCS || target.suffix != Specificity::None {
        return Vec::new();
    }
    let versions = [LENIENT.max(written).min(limit), limit.published()];
    let steps =
        [target, gpu.into()].into_iter().flat_map(|it| versions.map(|version| (version, it)));
    steps.filter_map(|(version, it)| Some((version, *targets(it, version, gpu).first()?))).collect()
}
