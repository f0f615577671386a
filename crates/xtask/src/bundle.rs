//! Things to carry elsewhere: the simulator as a driver library, and the tests for a GPU host.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::candle;
use crate::shell::{cargo, output, run, workspace};

const MAX_BUNDLE_BYTES: u64 = 40 << 20;

/// Builds in release mode, and returns cargo's record of each thing built.
fn build(arguments: &[&str]) -> Result<Vec<Value>> {
    let messages = output(
        cargo()
            .args(["build", "--release", "--message-format=json-render-diagnostics"])
            .args(arguments),
    )?;
    let messages =
        messages.lines().map(serde_json::from_str::<Value>).collect::<Result<Vec<_>, _>>()?;
    Ok(messages.into_iter().filter(|message| message["reason"] == "compiler-artifact").collect())
}

/// Builds one benchmark, and returns its program.
pub fn benchmark(name: &str) -> Result<PathBuf> {
    let built = build(&["--package=cuvise-workspace", "--features=toolkits", "--bench", name])?;
    let program = built.iter().find_map(|artifact| artifact["executable"].as_str());
    Ok(program.context("cargo built no benchmark")?.into())
}

pub fn sim_driver(folder: &Path) -> Result<()> {
    let built = build(&["--package", "cuvise-sim-driver"])?;
    let library = built
        .iter()
        .find(|artifact| artifact["target"]["kind"][0] == "cdylib")
        .and_then(|artifact| artifact["filenames"][0].as_str());
    fs::create_dir_all(folder)?;
    let names: &[&str] =
        if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
    // The second name is a link to the first, so that a process which opens both gets one machine.
    names.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    fs::copy(library.context("cargo built no library")?, folder.join(names[0]))?;
    Ok(names[1..]
        .iter()
        .try_for_each(|name| fs::hard_link(folder.join(names[0]), folder.join(name)))?)
}

pub fn gpu_bundle() -> Result<()> {
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("gpu-bundle");
    let targets = [
        "--test=behaviour",
        "--test=conformance",
        "--test=bridge",
        "--test=fp8",
        "--test=candle",
        "--example=saxpy",
        "--bench=host",
        "--bench=transfer",
        "--bench=library",
    ];
    for artifact in build(
        &[&["--package", "cuvise-workspace", "--features", "gpu,toolkits"], &targets[..]].concat(),
    )? {
        let (Some(path), target) = (artifact["executable"].as_str(), &artifact["target"]) else {
            continue;
        };
        let folder = root.join(target["kind"][0].as_str().unwrap_or_default());
        fs::create_dir_all(&folder)?;
        run(Command::new("strip")
            .arg(path)
            .arg("-o")
            .arg(folder.join(target["name"].as_str().unwrap_or_default())))?;
    }
    candle::copy_for_tests(&root.join("candle"))?;
    fs::copy(workspace().join("crates/xtask/run-on-gpu.sh"), root.join("run"))?;

    let archive: PathBuf = workspace().canonicalize()?.join("target/gpu-bundle.tar.gz");
    fs::create_dir_all(workspace().join("target"))?;
    run(Command::new("tar")
        .arg("-czf")
        .arg(&archive)
        .arg("-C")
        .arg(stage.path())
        .arg("gpu-bundle"))?;
    let bytes = fs::metadata(&archive)?.len();
    ensure!(bytes < MAX_BUNDLE_BYTES, "the bundle has {bytes} bytes, over the limit of 40 MiB");
    println!("{} ({:.1} MiB)", archive.display(), bytes as f64 / f64::from(1 << 20));
    Ok(())
}
