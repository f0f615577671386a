//! The harness for tests that some GPUs cannot run. There such a test shows as ignored, with what it
//! needs, which `#[test]` cannot do. So each module lists its tests with `tests_of!`.

#![allow(dead_code, reason = "each test program has some of the needs")]

use std::process::ExitCode;

use cuvise::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
use cuvise::{CudaVersion, Device, Driver, Result};
use libtest_mimic::{Arguments, Completion, Trial};

/// Lists ordinary functions as tests, each with what it `needs` of a real GPU.
macro_rules! tests_of {
    ($($(#[needs($need:expr)])? $name:ident,)*) => {
        &[$(Test {
            module: module_path!(),
            name: stringify!($name),
            needs: &[$($need)?],
            run: $name,
        }),*]
    };
}
pub(crate) use tests_of;

pub struct Test {
    pub module: &'static str,
    pub name: &'static str,
    pub needs: &'static [Need],
    pub run: fn(),
}

/// What the real GPU must have. On the simulator, a test chooses a machine that has it.
#[derive(Clone, Copy)]
pub enum Need {
    ArchFrom(u16),
    ExactArch(u16),
    DriverFrom(CudaVersion),
    Pools,
}

impl Need {
    /// What `gpu` lacks, in words.
    fn lack(self, gpu: &Device) -> Result<Option<String>> {
        let arch = gpu.arch().number();
        let driver = gpu.driver().version();
        Ok(match self {
            Self::ArchFrom(oldest) => (arch < oldest).then(|| format!("sm_{oldest} or later")),
            Self::ExactArch(only) => (arch != only).then(|| format!("sm_{only} itself")),
            Self::DriverFrom(oldest) => {
                (driver < oldest).then(|| format!("a driver for CUDA {oldest}"))
            }
            Self::Pools => {
                let has_pools = driver >= CudaVersion::new(11, 2)
                    && gpu.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 1;
                (!has_pools).then(|| "memory pools".into())
            }
        })
    }
}

impl Test {
    fn trial(&'static self) -> Trial {
        let module = self.module.rsplit("::").next().unwrap();
        Trial::ignorable_test(format!("{module}::{}", self.name), || {
            if cfg!(feature = "gpu") {
                for need in self.needs {
                    if let Some(lack) = need.lack(&Driver::load()?.device(0)?)? {
                        return Ok(Completion::ignored_with(format!("it needs {lack}")));
                    }
                }
            }
            (self.run)();
            Ok(Completion::Completed)
        })
    }
}

pub fn run(modules: &[&'static [Test]]) -> ExitCode {
    let trials = modules.iter().copied().flatten().map(Test::trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
