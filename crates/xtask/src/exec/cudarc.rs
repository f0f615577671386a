//! Programs on cudarc in each of its linking modes, and the manual's recipes for candle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use regex::Regex;

use super::{Rig, expect, expect_failure, link};
use crate::parts;
use crate::shell::{cargo, run, workspace};

const TOO_NEW: &str = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION";

/// The version of cudarc that candle takes.
const CUDARC: &str = "0.19.10";

/// A folder in which cudarc finds NVIDIA's driver and NVRTC to link to.
fn cuda_home(name: &str, nvrtc: &Path) -> Result<PathBuf> {
    let home = workspace().join("target").join(name).join("cuda");
    link(parts::driver(parts::DRIVERS[2].0)?.join("libcuda.so.1"), home.join("lib64/libcuda.so"))?;
    link(nvrtc, home.join("lib64/libnvrtc.so"))?;
    Ok(home)
}

/// `libraries` comes after the simulator on the loader's path.
fn starts(rig: &Rig, driver: &str, libraries: &Path) -> Result<[Command; 3]> {
    let path = env::join_paths([&rig.cuvise.driver_folder()?, libraries])?;
    let mut all = [rig.by_itself(driver), rig.by_itself(driver), rig.under_exec(driver)?];
    all.iter_mut().for_each(|start| _ = start.env("LD_LIBRARY_PATH", &path));
    Ok(all)
}

pub fn check(rig: &Rig, quick: bool) -> Result<()> {
    let nvrtc = parts::toolkit("cu12")?.join("nvidia/cuda_nvrtc/lib");
    let home = cuda_home("outside", &nvrtc.join("libnvrtc.so.12"))?;
    let built = workspace().join("target/outside/debug");
    for mode in ["dynamic-loading", "dynamic-linking"] {
        run(cargo()
            .args(["build", "--quiet", "--manifest-path=tests/outside/cudarc/Cargo.toml"])
            .args(["--target-dir=target/outside", "--features", mode])
            .args((!quick).then_some("--features=bridge"))
            .env("CUDA_HOME", &home))?;
        let program = built.join("cudarc-client");
        let [mut by_itself, mut installing, mut under_exec] = starts(rig, "12.2", &nvrtc)?;
        expect_failure(by_itself.arg(&program), TOO_NEW)?;
        expect(installing.arg(&program).arg("install"), "cudarc ran saxpy")?;
        expect(under_exec.arg(&program), "cudarc ran saxpy")?;
        if !quick {
            let [mut start, ..] = starts(rig, "12.2", &nvrtc)?;
            expect(start.arg(built.join("bridge")), "[1, 2, 3]")?;
        }
        println!("cudarc with {mode} is rescued by `cuvise exec`, and by the one call");
    }
    // Even a check wants the static libraries to exist.
    for name in
        ["stdc++", "cudart_static", "nvrtc_static", "nvptxcompiler_static", "nvrtc-builtins_static"]
    {
        fs::write(home.join(format!("lib64/lib{name}.a")), "!<arch>\n")?;
    }
    // The workspace has the third mode, `dynamic-loading`.
    for mode in ["cudarc/dynamic-linking", "cudarc/static-linking"] {
        let check = ["check", "--quiet", "--package=cuvise-cudarc", "--features", mode];
        run(cargo().args(check).env("CUDA_HOME", &home))?;
    }
    println!("cuvise-cudarc compiles with each of cudarc's linking modes");
    Ok(())
}

/// Builds the programs of docs/cudarc.md with CUDA 13.5, and runs them on driver 13.0. The first run takes long.
pub fn check_candle(rig: &Rig) -> Result<()> {
    let manual = fs::read_to_string(workspace().join("docs/cudarc.md"))?;
    let blocks = |language| {
        let starts = manual.split(language).skip(1);
        starts.filter_map(|rest: &str| Some(rest.split_once("```")?.0)).collect::<Vec<_>>()
    };
    let project = workspace().join("target/candle-recipes");
    fs::create_dir_all(project.join("src/bin"))?;
    let dependencies = blocks("```toml\n").concat().replace("../cuvise/", "../../");
    let manifest =
        format!("[workspace]\n[package]\nname = \"recipes\"\nedition = \"2024\"\n{dependencies}");
    fs::write(project.join("Cargo.toml"), manifest)?;
    let [installing, own_kernels] =
        blocks("```rust,ignore\n").try_into().ok().context("there are two recipes")?;
    fs::write(project.join("src/bin/installing.rs"), installing)?;
    fs::write(
        project.join("src/bin/plain.rs"),
        installing.replace("cuvise_exec::install()?;", ""),
    )?;
    fs::write(project.join("src/bin/own_kernels.rs"), own_kernels)?;
    fs::copy(workspace().join("kernels/saxpy.ptx"), project.join("src/bin/saxpy.ptx"))?;

    // nvcc needs a path with no space in it.
    let toolkit = project.join("toolkit");
    link(parts::newest_toolkit()?, &toolkit)?;
    let home = cuda_home("candle-recipes", &toolkit.join("lib/libnvrtc.so.13"))?;
    link(toolkit.join("lib/libcudart.so.13"), home.join("lib64/libcudart.so"))?;
    idle_libraries(&home.join("lib64"))?;
    let path = env::var_os("PATH").unwrap_or_default();
    run(cargo()
        .args(["build", "--quiet", "--config=profile.dev.debug=false", "--target-dir=."])
        .current_dir(&project)
        .env(
            "PATH",
            env::join_paths([toolkit.join("bin")].into_iter().chain(env::split_paths(&path)))?,
        )
        .envs([("CUDARC_CUDA_VERSION", "13000"), ("CUDA_COMPUTE_CAP", "86")])
        .env("CUDA_HOME", &toolkit)
        .env("LIBRARY_PATH", home.join("lib64")))?;

    link(toolkit.join("lib/libcudart.so.13"), home.join("lib64/libcudart.so.13"))?;
    let program = |name| project.join("debug").join(name);
    let [mut by_itself, mut installing, mut under_exec] = starts(rig, "13.0", &home.join("lib64"))?;
    expect_failure(by_itself.arg(program("plain")), TOO_NEW)?;
    expect(installing.arg(program("installing")), "")?;
    expect(under_exec.arg(program("plain")), "")?;
    let [mut start, ..] = starts(rig, "13.0", &home.join("lib64"))?;
    expect(start.arg(program("own_kernels")), "")?;
    println!("candle is rescued by `cuvise exec` and by the one call, and runs a library's kernel");
    Ok(())
}

/// cuBLAS and cuRAND, with functions that do nothing. candle starts both, and NVIDIA's need NVIDIA's driver.
fn idle_libraries(folder: &Path) -> Result<()> {
    let bindings = parts::crate_source("cudarc", CUDARC)?.join("src");
    let function = Regex::new(r"pub unsafe fn ((?:cublas|curand)\w+)\(")?;
    for (module, library) in [("cublas", "cublas"), ("cublaslt", "cublasLt"), ("curand", "curand")]
    {
        let declared = fs::read_to_string(bindings.join(module).join("sys/mod.rs"))?;
        let names: BTreeSet<_> =
            function.captures_iter(&declared).map(|it| it[1].to_owned()).collect();
        let source: String =
            names.iter().map(|name| format!("int {name}() {{ return 0; }}\n")).collect();
        fs::write(folder.join("idle.c"), source)?;
        let options = ["-shared", "idle.c", "-o", &format!("lib{library}.so")];
        run(Command::new("gcc").args(options).current_dir(folder))?;
    }
    Ok(())
}
