//! The harness for tests that some GPUs cannot run. There such a test shows as ignored, with what it
//! needs, which `#[test]` cannot do. So each module lists its tests with `tests_of!`.

#![allow(dead_code, reason = "each test program has some of the needs")]

use std::process::{Command, ExitCode};

use cuvise::sys::CUdevice_attribute;
use cuvise::{CudaVersion, Device, Driver, Result};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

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
                let pools = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
                let has_pools = driver >= CudaVersion::new(11, 2) && gpu.attribute(pools)? == 1;
                (!has_pools).then(|| "memory pools".into())
            }
        })
    }
}

impl Test {
    fn full_name(&self) -> String {
        format!("{}::{}", self.module.rsplit("::").next().unwrap(), self.name)
    }

    fn try_it(&self, shows_output: bool) -> Result<Completion, Failed> {
        for need in self.needs.iter().filter(|_| cfg!(feature = "gpu")) {
            if let Some(lack) = need.lack(&Driver::load()?.device(0)?)? {
                return Ok(Completion::ignored_with(format!("it needs {lack}")));
            }
        }
        if shows_output {
            (self.run)();
            return Ok(Completion::Completed);
        }
        // Only a child process keeps the reports of planted bugs off the screen.
        let mut child = Command::new(std::env::current_exe()?);
        let output = child.args(["--nocapture", "--exact", &self.full_name()]).output()?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match output.status.success() && printed.contains(" 1 passed") {
            true => Ok(Completion::Completed),
            false => Err(format!("{}: {printed}", output.status).into()),
        }
    }
}

pub fn run(modules: &[&'static [Test]]) -> ExitCode {
    let arguments = Arguments::from_args();
    let shows_output = arguments.nocapture;
    let tests = modules.iter().copied().flatten();
    let trials = tests
        .map(|test| Trial::ignorable_test(test.full_name(), move || test.try_it(shows_output)));
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
