//! Programs that know nothing of cuvise, run on the simulator's C library.

use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, run, workspace};
use crate::{bundle, parts};

pub fn check() -> Result<()> {
    let driver = workspace().canonicalize()?.join("target/sim-driver");
    bundle::sim_driver(&driver)?;
    let nvrtc = parts::wheel("nvidia-cuda-nvrtc-cu12==12.9.86")?.join("nvidia/cuda_nvrtc/lib");
    let search_path = std::env::join_paths([&driver, &nvrtc])?;

    let mut cudarc = cargo();
    cudarc.args([
        "run",
        "--quiet",
        "--manifest-path=tests/outside/cudarc/Cargo.toml",
        "--target-dir=target/outside",
    ]);
    run(cudarc.env("LD_LIBRARY_PATH", &search_path).env("CUVISE_SIM", "driver=12.9"))?;

    let mut bridge = cargo();
    run(bridge
        .args(["run", "--quiet", "--example=cudarc"])
        .env("LD_LIBRARY_PATH", &search_path)
        .env("CUVISE_SIM", "driver=12.2"))?;

    run(cargo()
        .args(["test", "--quiet", "--features=toolkits", "--test=bridge"])
        .env("LD_LIBRARY_PATH", &search_path)
        .env("CUVISE_SIM", "driver=11.8,gpu=sm_89"))?;

    let mut python = Command::new("python3");
    python.arg(workspace().join("tests/outside/saxpy.py")).env("LD_LIBRARY_PATH", &search_path);
    let bindings = parts::site_packages(
        "cuda-bindings-12.9.2",
        &["cuda-bindings==12.9.2", "cuda-pathfinder==1.2.3"],
    )?;
    run(python.env("PYTHONPATH", bindings).env("CUVISE_SIM", "driver=12.9"))
}
