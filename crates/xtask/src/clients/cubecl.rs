//! cubecl-cuda's own tests, which its crate ships.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Computer;
use super::tally::{Excuse, Tally};
use crate::shell::{cargo, run};
use crate::{optimised, parts};

const VERSION: &str = "0.10.0";

/// Those of the newest instructions, and of barriers, warps and atomics.
const SAMPLE: &[&str] = &[
    "mma",
    "f32_ty::test_tensormap",
    "f32_ty::test_barrier",
    "f32_ty::test_plane",
    "fp4",
    "fp6",
    "sync",
];

const EXCUSES: &[Excuse] = &[(
    "global::read_from_i8x4",
    "cubecl's own bounds check, which its test settings turn on, replaces the read by zero",
)];

/// Gives the crate's folder, and the program of its tests.
fn build() -> Result<(PathBuf, PathBuf)> {
    let folder = parts::cached(&format!("cubecl-cuda-{VERSION}"), |folder| {
        let source = parts::crate_source("cubecl-cuda", VERSION)?;
        run(Command::new("cp").arg("-r").arg(source).arg(folder))
    })?;
    let mut tests = cargo();
    tests.current_dir(&folder).args(["test", "--quiet", "--locked", "--lib", "--no-run"]);
    tests.env("CUDARC_CUDA_VERSION", "13000").env("CARGO_PROFILE_DEV_DEBUG", "false");
    let program = optimised::program(&optimised::artifacts(&mut tests)?);
    Ok((folder, program.context("cargo built no tests of cubecl-cuda")?))
}

pub fn check(computer: &Computer, gpus: &[&str], quick: bool) -> Result<()> {
    let (folder, program) = build()?;
    for gpu in gpus {
        // Some of its kernels race, or load a matrix that is less aligned than the manual asks.
        let output = computer
            .command(&program, &format!("gpu={gpu},findings=warn"))
            .args(if quick { SAMPLE } else { &[] })
            .current_dir(&folder)
            .env("CUDA_PATH", &computer.toolkit)
            .env("LD_LIBRARY_PATH", computer.toolkit.join("lib"))
            .output()?;
        let log = String::from_utf8_lossy(&output.stdout);
        ensure!(log.contains("test result:"), "{log}{}", String::from_utf8_lossy(&output.stderr));
        let mut tally = Tally::default();
        for line in log.lines() {
            match line.strip_prefix("test ").and_then(|line| line.split_once(" ... ")) {
                Some((name, "ok")) => _ = tally.passed.insert(name.to_owned()),
                Some((name, "FAILED")) => _ = tally.failed.insert(name.to_owned()),
                _ => {}
            }
        }
        tally.judge(&format!("cubecl-cuda on {gpu}"), EXCUSES, &log)?;
    }
    Ok(())
}
