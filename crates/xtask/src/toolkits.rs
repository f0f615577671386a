//! Installs real toolkits, and runs what needs them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use cuvise_image::Cubin;
use serde_json::Value;

use crate::optimised;
use crate::shell::{cargo, cargo_run, output, run};
use crate::{parts, simulator};

/// What a user of conda installs to compile at run time.
const CONDA: [&str; 7] = [
    "cuda-crt-dev_linux-64",
    "cuda-version=13.1",
    "cuda-nvrtc",
    "cuda-nvvm-impl",
    "cuda-nvvm-tools",
    "cuda-cudart-dev",
    "cuda-cccl",
];

/// With `quick`, only a sample of the pairs of headers and of the random edits is tried.
pub fn test(quick: bool) -> Result<()> {
    let mut tests = cargo();
    tests.args(["test", "--features", "toolkits", "--test", "toolkits"]);
    for name in ["cu11", "cu12.0", "cu12.4", "cu12", "cu13"] {
        tests.env(format!("TOOLKIT_{name}"), parts::toolkit(name)?);
    }
    tests.env("TOOLKIT_conda", parts::conda("environnement à part", &CONDA)?);
    tests.env("TOOLKIT_curand", parts::wheel("nvidia-curand-cu12==10.3.10.19")?);
    tests.env("EXTENT", if quick { "sample" } else { "all" });
    run(tests.env_remove("LD_LIBRARY_PATH"))?;

    let mut example = cargo_run("--example=compile");
    run(example.env("CUVISE_TOOLKIT", parts::toolkit("cu12")?).env("CUVISE_CACHE", "off"))?;
    program_compiles_and_diagnoses()
}

fn program_compiles_and_diagnoses() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let driver = simulator::folder()?.join("libcuda.so.1");
    let cuvise = |arguments: &str| {
        let mut command = cargo_run("--bin=cuvise");
        command.args(arguments.split(' '));
        command.env("CUVISE_TOOLKIT", parts::toolkit("cu13")?);
        command.env("CUVISE_CACHE", folder.path().join("cache"));
        command.env("CUVISE_DRIVER", &driver);
        output(command.env("CUVISE_SIM", "driver=12.2,gpu=sm_86"))
    };
    let ptx = cuvise("compile kernels/saxpy.cu --emit ptx")?;
    ensure!(ptx.contains(".version 8.2") && ptx.contains(".target sm_86"), "{ptx}");

    let cubin = folder.path().join("saxpy.cubin");
    cuvise(&format!("compile kernels/saxpy.cu --driver 13.0 --emit cubin -o {}", cubin.display()))?;
    ensure!(Cubin::parse(&fs::read(cubin)?)?.arch() == "sm_86".parse()?);

    let cache: Value = serde_json::from_str(&cuvise("cache --json")?)?;
    ensure!(cache["entries"] == 2, "{cache}");

    let for_hopper = "compile kernels/saxpy.cu --driver 13.0 --gpu sm_90a";
    ensure!(cuvise(for_hopper)?.contains(".target sm_90a"));
    let for_family = "compile kernels/saxpy.cu --driver 13.0 --gpu sm_100f -- -O3";
    ensure!(cuvise(for_family)?.contains(".target sm_100f"));

    let report = cuvise("doctor")?;
    ensure!(report.lines().count() <= 24, "the report fills more than a screen:\n{report}");
    for wanted in [
        "fitted and launched PTX",
        "which ran",
        "unset CUVISE_TOOLKIT; pip install nvidia-cuda-nvrtc-cu12",
    ] {
        ensure!(report.contains(wanted), "the report lacks `{wanted}`:\n{report}");
    }
    print!("{report}");
    driver_that_sees_no_gpu_is_passed_over(&simulator::folder()?)
}

/// As on WSL, NVIDIA's Linux driver comes first on the search path, and one that works after it.
fn driver_that_sees_no_gpu_is_passed_over(simulator: &Path) -> Result<()> {
    let real = parts::driver(parts::DRIVERS[0].0)?;
    let mut doctor = cargo_run("--bin=cuvise");
    doctor.args(["doctor", "--json"]);
    doctor.env("LD_LIBRARY_PATH", env::join_paths([&real, simulator])?);
    let report: Value = serde_json::from_str(&output(doctor.env("CUDA_VISIBLE_DEVICES", ""))?)?;
    let name = report["driver"]["gpus"][0]["name"].as_str();
    ensure!(name.is_some_and(|name| name.starts_with("Simulated")), "{report}");
    Ok(())
}

pub fn bench() -> Result<()> {
    // Cargo would have the search list its own folders, with their thousands of files.
    let folder = tempfile::tempdir()?;
    fs::copy(optimised::benchmark("toolkit")?, folder.path().join("bench"))?;
    let mut bench = Command::new(folder.path().join("bench"));
    bench.arg("--bench").env("CRITERION_HOME", folder.path()).env_remove("LD_LIBRARY_PATH");
    run(bench.env("CUDA_HOME", parts::toolkit("cu13")?).env("CUDA_PATH", parts::toolkit("cu12")?))
}
