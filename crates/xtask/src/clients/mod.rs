//! Other projects' test suites and programs on the simulator's C library, each in one process and
//! unmodified. Their answers were confirmed on real GPUs.

mod cubecl;
mod numba;
mod tally;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{run, workspace};
use crate::simulator::Cuvise;
use crate::{parts, simulator};

const PYTHON_PACKAGES: &[&str] = &[
    "cffi==2.1.1",
    "cuda-bindings==13.5.1",
    "cuda-core==1.3.1",
    "cuda-pathfinder==1.10.2",
    "cuda-toolkit==13.5.1",
    "filecheck==1.0.6",
    "iniconfig==2.3.1",
    "llvmlite==0.50.0",
    "ml_dtypes==0.7.0",
    "numba==0.68.1",
    "numba-cuda==0.30.4",
    "numpy==2.4.6",
    "packaging==26.4",
    "pluggy==1.7.0",
    "pycparser==3.12",
    "pygments==2.21.1",
    "pytest==9.2.0",
    "setuptools==84.2.1",
    "triton==3.9.0",
];

const GPUS: &[&str] = &["sm_86", "sm_90", "sm_120"];

/// A computer that has the simulator for its driver.
struct Computer {
    cuvise: Cuvise,
    /// The CUDA toolkit, by a path with no space in it, which nvcc needs.
    toolkit: PathBuf,
    python: PathBuf,
    scratch: tempfile::TempDir,
}

impl Computer {
    fn new() -> Result<Self> {
        let cuvise = Cuvise::built()?;
        let scratch = tempfile::tempdir()?;
        let toolkit = scratch.path().join("cuda");
        run(Command::new("ln").arg("-s").arg(parts::newest_toolkit()?).arg(&toolkit))?;

        // numba-cuda installs a `.pth` file, which only a folder of packages has read.
        let venv = scratch.path().join("venv");
        run(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&venv))?;
        let lib =
            std::fs::read_dir(venv.join("lib"))?.next().context("the environment has no lib")??;
        let packages = lib.path().join("site-packages");
        std::fs::remove_dir(&packages)?;
        let wheels = [PYTHON_PACKAGES, &parts::HEADERS, &[parts::CCCL]].concat();
        let installed = parts::site_packages("clients-13.5", &wheels)?;
        run(Command::new("ln").arg("-s").args([installed, packages]))?;
        Ok(Self { cuvise, toolkit, python: venv.join("bin/python"), scratch })
    }

    /// A program under `cuvise exec`, on a machine with these settings.
    fn command(&self, program: impl AsRef<Path>, settings: &str) -> Command {
        self.command_with(&["--sim"], program, settings)
    }

    fn command_with(&self, options: &[&str], program: impl AsRef<Path>, settings: &str) -> Command {
        let mut command = self.cuvise.exec(options);
        command.arg(program.as_ref()).current_dir(&self.scratch);
        command.env("CUVISE_SIM", format!("driver=13.5,{settings}"));
        command
    }

    fn script(&self, name: &str, settings: &str) -> Result<()> {
        let mut python = self.command(&self.python, settings);
        python.env("TRITON_HOME", self.scratch.path()).env("TRITON_DEFAULT_FP_FUSION", "1");
        run(python.arg(sources().join(name)))
    }

    fn cub(&self, gpu: &str) -> Result<()> {
        let program = self.scratch.path().join("cub");
        run(self
            .command(self.toolkit.join("bin/nvcc"), "")
            .args(["-O1", "-cudart=none", "-cudadevrt=none", "-lcuda", &format!("-arch={gpu}")])
            .args([sources().join("cub.cu"), sources().join("runtime.cpp")])
            .arg("-L")
            .arg(simulator::folder()?)
            .arg("-o")
            .arg(&program))?;
        run(&mut self.command(program, &format!("gpu={gpu}")))
    }
}

fn sources() -> PathBuf {
    workspace().join("tests/outside/clients")
}

pub fn check(quick: bool) -> Result<()> {
    let computer = Computer::new()?;
    let (for_programs, for_cubecl) =
        if quick { (&["sm_90"][..], &["sm_120"][..]) } else { (GPUS, GPUS) };
    // The suites mostly use one core each.
    std::thread::scope(|scope| {
        let numba = scope.spawn(|| numba::check(&computer, quick));
        // A finding of any check fails these programs.
        computer.script("exports.py", "driver=12.9")?;
        computer.script("cuda_core.py", "")?;
        for gpu in for_programs {
            computer.script("triton_kernels.py", &format!("gpu={gpu}"))?;
            computer.cub(gpu)?;
        }
        cubecl::check(&computer, for_cubecl, quick)?;
        numba.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
