//! Several builds of one source in one text, and which of them suits a GPU best.

use crate::target::Specificity;
use crate::{Arch, Target};

/// The line that stands before each build. Builds are one text, and not a list, so that `Embed`'s
/// constants are `&str` and every function that takes PTX takes them.
const MARKER: &str = "// cuvise-build\n";

/// Puts the PTX of one source, built for several architectures, into one text.
///
/// Whatever is made from it takes all its kernels from one build, the best that fits. That is the newest for the GPU or an older one,
/// and failing that the oldest for a newer one. Lines are counted within a build.
///
/// Only cuvise reads the result. One build alone comes back unchanged.
///
/// ```
/// use cuvise_ptx::{Fitter, join_builds};
///
/// let builds = [".version 8.0\n.target sm_60\n", ".version 8.0\n.target sm_80\n"];
/// let both = join_builds(builds);
/// assert_eq!(Fitter::new("12.2".parse()?, "sm_75".parse()?).fit(&both)?.text(), builds[0]);
/// assert_eq!(Fitter::new("12.2".parse()?, "sm_86".parse()?).fit(&both)?.text(), builds[1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn join_builds(builds: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let builds: Vec<_> = builds.into_iter().collect();
    if let [only] = &builds[..] {
        return only.as_ref().to_owned();
    }
    let mut joined = String::new();
    for build in builds.iter().flat_map(|build| split(build.as_ref())) {
        // NVRTC ends its text with a NUL, which is padding only at the very end.
        let build = build.trim_start_matches('\u{feff}').trim_end_matches('\0');
        joined.extend([MARKER, build, if build.ends_with('\n') { "" } else { "\n" }]);
    }
    joined
}

/// The builds in clean text. There is always at least one.
pub(crate) fn split(text: &str) -> Vec<&str> {
    match text.strip_prefix(MARKER) {
        Some(builds) => builds.split(MARKER).collect(),
        None => vec![text],
    }
}

/// A key that sorts builds best first.
pub(crate) fn rank(target: Target, gpu: Arch) -> impl Ord {
    let must_be_lowered = !target.builds_for(gpu);
    let distance = target.arch.chip().number().abs_diff(gpu.chip().number());
    let specialisation = match target.suffix {
        Specificity::None => 0,
        Specificity::Family => 1,
        Specificity::Exact => 2,
    };
    // A suffix helps on the GPU that it was meant for, and is in the way on any other.
    (must_be_lowered, distance, if must_be_lowered { specialisation } else { -specialisation })
}
