//! Programs that know nothing of cuvise: clients of the simulator's C library, and a profiler.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, cargo_run, output, run, workspace};
use crate::{parts, simulator};

pub fn check() -> Result<()> {
    let driver = simulator::folder()?;
    let nvrtc = parts::wheel("nvidia-cuda-nvrtc-cu12==12.9.86")?.join("nvidia/cuda_nvrtc/lib");
    let search_path = std::env::join_paths([&driver, &nvrtc])?;

    run(cargo_run("--example=cudarc")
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
    run(python.env("PYTHONPATH", bindings).env("CUVISE_SIM", "driver=12.9"))?;

    profiler()
}

/// Attaches a tool that is built against NVIDIA's NVTX headers to the example `profile`.
fn profiler() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let tool = scratch.path().join("libtool.so");
    run(Command::new("gcc")
        .args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"])
        .arg(&tool)
        .arg("-I")
        .arg(parts::wheel("nvidia-nvtx==13.5.76")?.join("nvidia/cu13/include"))
        .arg(workspace().join("tests/outside/nvtx_tool.c")))?;
    let with = |library: &Path| {
        output(cargo_run("--example=profile").env("NVTX_INJECTION64_PATH", library))
    };

    let printed = with(&tool)?;
    let handles =
        printed.lines().find_map(|line| line.strip_prefix("context ")?.split_once(", stream "));
    let (context, stream) = handles.context("the example printed no handles")?;
    let calls: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("nvtx: ")).collect();
    let expected = [
        &format!("context {context} is engine"),
        &format!("stream {stream} is requests"),
        "start one request as 10000000001",
        "start upload as 10000000002",
        "end 10000000002",
        "end 10000000001",
    ];
    ensure!(calls == expected, "the profiler got {calls:#?}");

    // A tool that is missing, or is no tool, stops nothing.
    for library in [&scratch.path().join("missing.so"), Path::new("libc.so.6")] {
        ensure!(!with(library)?.contains("nvtx:"));
    }
    println!("a profiler gets the ranges and the names");
    Ok(())
}
