//! numba-cuda's own tests, which its wheel ships.

use anyhow::{Result, ensure};

use super::tally::{Excuse, Tally};
use super::{Computer, sources};

const ALL: &[&str] = &["cudadrv", "cudapy"];
const SAMPLE: &[&str] = &[
    "cudadrv",
    "cudapy.test_cooperative_groups",
    "cudapy.test_exception",
    "cudapy.test_reduction",
    "cudapy.test_sm",
    "cudapy.test_sync",
    "cudapy.test_warp_ops",
];

const EXCUSES: &[Excuse] = &[
    ("test_ipc.py", "numba-cuda reads a field that this cuda-bindings no longer has"),
    ("CUDAAndCPUCachingTest", "they count the files of Numba's cache for the CPU"),
    ("test_set_registers_no_max", "it wants the registers that the real assembler would use"),
    ("test_issue_9229", "its 5,700 million threads are over the limit `grid_steps`"),
];

pub fn check(computer: &Computer, quick: bool) -> Result<()> {
    let under_exec = run(computer, &["--sim"], if quick { SAMPLE } else { ALL })?;
    if !quick {
        let by_itself = run(computer, &["--sim", "--no-fit"], ALL)?;
        ensure!(
            under_exec == by_itself,
            "other tests of numba-cuda pass when its PTX is not fitted"
        );
    }
    Ok(())
}

/// `options` are those of `cuvise exec`.
fn run(computer: &Computer, options: &[&str], modules: &[&str]) -> Result<Tally> {
    // Some of its kernels race, or go out of bounds where a GPU lets them.
    let output = computer
        .command_with(options, &computer.python, "gpu=rtx3090,findings=warn")
        .args(["-m", "pytest", "-q", "-rpfE", "--tb=short", "-p", "no:cacheprovider"])
        .args(["-p", "numba_fixture", "-o", "consider_namespace_packages=true", "--pyargs"])
        .args(modules.iter().map(|module| format!("numba.cuda.tests.{module}")))
        .env("PYTHONPATH", sources())
        .env("PYTHONPYCACHEPREFIX", computer.scratch.path().join("bytecode"))
        .output()?;
    let log = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{log}{errors}pytest ended with {}",
        output.status
    );

    let mut tally = Tally::default();
    for line in log.lines().skip_while(|line| !line.contains("short test summary")) {
        let Some(start) = line.find(".py::").and_then(|at| line[..at].rfind(' ')) else { continue };
        let name = line[start + 1..].split(" - ").next().unwrap_or_default().to_owned();
        if line.starts_with("PASSED") { &mut tally.passed } else { &mut tally.failed }.insert(name);
    }
    tally.judge(&format!("numba-cuda under `exec {}`", options.join(" ")), EXCUSES, &log)?;
    Ok(tally)
}
