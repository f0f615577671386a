//! The target of a compile, and the options that we add for one release of NVRTC.

use crate::choose::machine::{Machine, Way};
use crate::compiler::exact_target;
use crate::error::Symptom;
use crate::source::Options;
use crate::tool::nvrtc::Nvrtc;
use crate::{Arch, CudaVersion, Emit, Error, Program, Result, Target};

pub(super) struct Aim {
    release: CudaVersion,
    emit: Emit,
    target: Target,
    is_machine_code: bool,
    /// The target for this GPU alone, for as long as we may still change to it.
    pub exact: Option<Target>,
    /// Whether the GPU has such a target, and this release does not.
    pub lacks_exact: bool,
}

impl Aim {
    pub fn new(
        nvrtc: &Nvrtc<'_>,
        machine: Machine,
        program: &Program,
        options: &Options,
    ) -> Result<Self> {
        let release = nvrtc.release;
        let emit = program.emit;
        let unsuitable = |why| Err(Error::unsuitable(nvrtc.path, format!("CUDA {release} {why}")));
        let (way, arch) = machine.way(release, &nvrtc.architectures());
        let has_cubin = way == Way::MachineCode && nvrtc.makes_cubin();
        if emit == Emit::Cubin && !has_cubin {
            let Machine { driver, gpu } = machine;
            return unsuitable(format!("makes no {gpu} machine code that driver {driver} loads"));
        }
        if emit == Emit::LtoIr && !nvrtc.makes_lto_ir() {
            return unsuitable("makes no LTO-IR".into());
        }
        let is_known = |target: &Target| target.is_known_to(release.max_ptx());
        let asked = options.arch().and_then(|arch| arch.parse::<Target>().ok());
        if let Some(target) = asked.filter(|target| target.min_ptx().is_some() && !is_known(target))
        {
            return Err(no_target(nvrtc, &target.to_string()));
        }

        let is_for_gpu = arch == machine.gpu.as_named_by(release);
        let generated = options.generated.iter().copied().filter(is_known);
        let generated = generated.filter(|target| *target != target.arch().into());
        let generated = generated.rev().find(|target| is_for_gpu && target.builds_for(arch));
        let is_free = options.arch().is_none() && generated.is_none() && !program.is_portable;
        let exact = exact_target(arch).filter(|_| is_for_gpu && is_free);
        Ok(Self {
            release,
            emit,
            target: generated.unwrap_or(arch.into()),
            is_machine_code: has_cubin && matches!(emit, Emit::Best | Emit::Cubin),
            exact: exact.filter(is_known),
            lacks_exact: exact.is_some_and(|exact| !is_known(&exact)),
        })
    }

    pub fn arch(&self) -> Arch {
        self.target.arch()
    }

    /// Changes to the target for this GPU alone. Gives whether that was possible.
    pub fn make_exact(&mut self) -> bool {
        let Some(exact) = self.exact.take() else { return false };
        self.target = exact;
        true
    }

    /// Ours where the program has none of the kind, and then the program's.
    pub fn options(&self, own: &Options) -> Vec<String> {
        let lacks = |names: &[&str]| own.value_of(names).is_none();
        let mut options = Vec::new();
        if own.arch().is_none() {
            let kind = if self.is_machine_code { "sm_" } else { "compute_" };
            options.push(format!("-arch={}", self.target).replace("sm_", kind));
        }
        if self.emit == Emit::LtoIr && lacks(&["dlto", "dlink-time-opt"]) {
            options.push("-dlto".into());
        }
        // To use the driver's cache, NVRTC would load the driver.
        if self.release >= CudaVersion::new(12, 9) && lacks(&["no-cache"]) {
            options.push("--no-cache".into());
        }
        // It would otherwise change a limit of the whole process.
        if cfg!(target_os = "linux") && lacks(&["modify-stack-limit"]) {
            options.push("--modify-stack-limit=false".into());
        }
        // The default from CUDA 12 on.
        if self.release.major() < 12 && lacks(&["std"]) {
            options.push("--std=c++17".into());
        }
        options.extend(own.passed.iter().cloned());
        options
    }
}

/// The word that this NVRTC is too old for `target`, so that another install must try.
pub(super) fn no_target(nvrtc: &Nvrtc<'_>, target: &str) -> Error {
    let why = format!("CUDA {} has no target {target}", nvrtc.release);
    Error::unsuitable(nvrtc.path, why).with_symptom(Symptom::NoTarget)
}
