//! Using the crates as a stranger would: from their packages, from a git URL, and with an older Rust.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, output, run, workspace};
use crate::{exec, parts, simulator};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Cargo's options that leave those packages out.
pub const UNPUBLISHED: [&str; 5] = [
    "--exclude=xtask",
    "--exclude=cuvise-workspace",
    "--exclude=cuvise-examples",
    "--exclude=test-kernels",
    "--exclude=trace*",
];

pub fn check_oldest_rust() -> Result<()> {
    let version = env!("CARGO_PKG_RUST_VERSION");
    let compiler = format!("rust={version}");
    let library = format!("rust-std-{}-unknown-linux-gnu={version}", std::env::consts::ARCH);
    let rust = parts::conda(&format!("rust-{version}"), &["--no-deps", &compiler, &library])?;
    run(cargo()
        .args(["check", "--quiet", "--workspace", "--lib", "--bins", "--exclude=xtask"])
        .args(["--target-dir=target/oldest-rust"])
        .env("RUSTC", rust.join("bin/rustc")))
}

pub fn check() -> Result<()> {
    let root = workspace();
    let stage = tempfile::tempdir()?;
    let stage = stage.path();
    // In a folder that it has used before, Cargo would take the earlier packages of the same version.
    run(cargo()
        .args(["package", "--quiet", "--allow-dirty", "--workspace", "--target-dir"])
        .arg(stage.join("packaging"))
        .args(UNPUBLISHED))?;

    let mut patches = String::from("[patch.crates-io]\n");
    for entry in fs::read_dir(root.join("crates"))? {
        let name = entry?.file_name().display().to_string();
        if name == "xtask" {
            continue;
        }
        let archive = stage.join(format!("packaging/package/{name}-{VERSION}.crate"));
        run(Command::new("tar").arg("-xzf").arg(archive).current_dir(stage))?;
        let folder = stage.join(format!("{name}-{VERSION}"));
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(folder.join(file).is_file(), "the package of {name} lacks {file}");
        }
        patches += &format!("{name} = {{ path = {folder:?} }}\n");
    }
    fs::write(stage.join("patches.toml"), patches)?;

    let url = format!("file://{}", root.display());
    main_job(stage, &format!("{VERSION:?}"))?;
    install(stage, &["--path", &format!("cuvise-cli-{VERSION}")])?;
    fs::write(stage.join("patches.toml"), "")?;
    main_job(stage, &format!("{{ git = {url:?} }}"))?;
    install(stage, &["--git", &url, "cuvise-cli"])?;
    run(Command::new(stage.join("bin/cuvise"))
        .args(["new", "demo", "--from", &url])
        .current_dir(stage))?;
    run(outside(stage, "test")?.args(["--manifest-path", "demo/Cargo.toml"]))?;
    println!("the packages and the git URL both give a working library and program");
    Ok(())
}

/// A cargo outside the workspace, on a machine whose driver is the simulator.
fn outside(stage: &Path, subcommand: &str) -> Result<Command> {
    let mut cargo = cargo();
    cargo.current_dir(stage).args([subcommand, "--quiet", "--config", "patches.toml"]);
    cargo.env("CARGO_TARGET_DIR", stage.join("target"));
    cargo
        .env("CUVISE_DRIVER", simulator::folder()?.join("libcuda.so.1"))
        .env("CUVISE_SIM", "driver=11.8");
    Ok(cargo)
}

/// Builds and runs the README's program, with `cuvise = SOURCE` as its only dependency.
fn main_job(stage: &Path, source: &str) -> Result<()> {
    let readme = fs::read_to_string(workspace().join("README.md"))?;
    let program = readme.split("```").nth(1).and_then(|block| block.split_once('\n'));
    fs::create_dir_all(stage.join("job/src/kernels"))?;
    fs::write(stage.join("job/src/main.rs"), program.context("the README has no program")?.1)?;
    fs::copy(workspace().join("kernels/saxpy.ptx"), stage.join("job/src/kernels/saxpy.ptx"))?;
    let manifest =
        format!("[package]\nname = \"job\"\nedition = \"2024\"\n[dependencies]\ncuvise = {source}");
    fs::write(stage.join("job/Cargo.toml"), manifest)?;
    run(outside(stage, "run")?.args(["--manifest-path", "job/Cargo.toml"]))
}

fn install(stage: &Path, source: &[&str]) -> Result<()> {
    run(outside(stage, "install")?.args(["--debug", "--force", "--root", "."]).args(source))?;
    let fit = ["fit", "kernels/saxpy.ptx", "--driver", "11.8", "--gpu", "sm_86"];
    let ptx = output(Command::new(stage.join("bin/cuvise")).args(fit).current_dir(workspace()))?;
    ensure!(ptx.contains(".version 7.8"), "{ptx}");

    // `exec` must need nothing of the build.
    let build = stage.join("target");
    let aside = stage.join("aside");
    fs::rename(&build, &aside)?;
    exec::check_installed(&stage.join("bin/cuvise"))?;
    Ok(fs::rename(aside, build)?)
}
