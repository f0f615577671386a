//! Putting into words why a module does not fit a driver and a GPU.

use std::cell::LazyCell;

use super::rewrite::Obstacle;
use crate::lines::Lines;
use crate::target::Specificity;
use crate::{Arch, CudaVersion, Fitter, Policy, Refusal, RefusalKind, Target};

/// Why one construct does not fit, and its offset in the clean text.
#[derive(Clone, Debug)]
pub(crate) struct Objection {
    pub at: usize,
    pub refusal: Refusal,
}

impl Fitter {
    pub(crate) fn check_policy(&self, from: Target, to: Target) -> Result<(), Refusal> {
        let gpu = self.gpu;
        let (cause, leave) = match self.policy {
            Policy::Strict if gpu.chip() < from.arch.chip() => (
                format!(
                    "`.target {from}` is newer than this {gpu} GPU, and the strict policy forbids lowering it"
                ),
                "use the default policy",
            ),
            Policy::Default if to.arch < Arch::VOLTA && from.arch >= Arch::VOLTA => (
                format!(
                    "`.target {from}` lets threads of a warp wait for each other, which can deadlock on {gpu}"
                ),
                "opt in with `Policy::AllowPreVolta` (`--policy allow-pre-volta`)",
            ),
            _ => return Ok(()),
        };
        let fix =
            format!("compile the source for {gpu} or older{}, or {leave}", with_toolkit_for(gpu));
        Err(Refusal::new(RefusalKind::Policy, cause, fix).about(&format!(".target {from}"), None))
    }

    /// Why no code at all runs on this driver and GPU.
    pub(crate) fn unsupported(&self) -> Option<Refusal> {
        let Self { driver, gpu, .. } = *self;
        let (cause, fix) = if driver < CudaVersion::OLDEST {
            let fix = update_to(CudaVersion::OLDEST);
            (format!("CUDA {driver} is older than any supported driver"), fix)
        } else if gpu.is_dropped_by(driver) {
            let fix = match CudaVersion::known().rfind(|&release| !gpu.is_dropped_by(release)) {
                Some(last) => format!("install a driver for CUDA {last} or older"),
                None => "use a newer GPU".to_owned(),
            };
            (format!("drivers for CUDA {driver} no longer support {gpu}"), fix)
        } else {
            return None;
        };
        Some(Refusal::new(RefusalKind::Unsupported, cause, fix))
    }

    /// `obstacles` are in the order of `text`, which was compiled for `written`.
    pub(crate) fn objections(
        &self,
        text: &str,
        written: Target,
        obstacles: &[Obstacle],
    ) -> Vec<Objection> {
        let lines = LazyCell::new(|| Lines::new(text));
        let object = |obstacle: &Obstacle| Objection {
            at: obstacle.at,
            refusal: self.refuse(obstacle, written).on_line(lines.locate(obstacle.at)),
        };
        obstacles.iter().map(object).collect()
    }

    fn refuse(&self, Obstacle { construct, features, .. }: &Obstacle, written: Target) -> Refusal {
        let gpu = self.gpu;
        if let Some(absent) = features.iter().rfind(|feature| feature.version_on(gpu).is_none()) {
            let cause = format!("`{construct}` needs {}", absent.gpus());
            let change = match written.arch <= gpu {
                true => "put it behind `#if __CUDA_ARCH__` in the source".into(),
                false => format!("compile the source for {gpu}{}", with_toolkit_for(gpu)),
            };
            let fix = format!("{change}, or run on a GPU that has the feature");
            return Refusal::new(RefusalKind::NeedsOtherGpu, cause, fix)
                .about(construct, None)
                .lacked_by(gpu);
        }
        match features.iter().filter_map(|feature| feature.version_on(gpu)).max() {
            Some(needs) if needs > self.limit => {
                let cause = format!("`{construct}` needs PTX {needs}");
                Refusal::new(RefusalKind::NeedsNewerDriver, cause, update_to(needs.first_release()))
                    .about(construct, Some(needs))
            }
            _ => {
                let cause =
                    format!("`{construct}` is newer than the file's own `.version` or `.target`");
                let is_exact = features.iter().any(|feature| !feature.is_in_plain_target(gpu));
                let suffix = if is_exact { Specificity::Exact } else { Specificity::None };
                let fix = format!("compile the source again for {}", Target { arch: gpu, suffix });
                Refusal::new(RefusalKind::Malformed, cause, fix).about(construct, None)
            }
        }
    }
}

/// Which toolkit it takes to compile for `gpu`, if the newest will not do.
fn with_toolkit_for(gpu: Arch) -> String {
    match CudaVersion::known().rfind(|&release| gpu.is_compiled_by(release)) {
        Some(last) if Some(last) != CudaVersion::known().next_back() => {
            format!(", with CUDA {last} or older as later toolkits have dropped it")
        }
        _ => String::new(),
    }
}

fn update_to(release: CudaVersion) -> String {
    match release.driver_branch() {
        Some(branch) => format!("update to driver {branch} (CUDA {release}) or later"),
        None => format!("update to a driver for CUDA {release} or later"),
    }
}
