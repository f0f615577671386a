//! Things to carry elsewhere: the simulator as a driver library, and the tests for a GPU host.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::optimised::build;
use crate::shell::{run, workspace};
use crate::{candle, gpt2, parts};

const MAX_BUNDLE_BYTES: u64 = 40 << 20;

/// What `run-on-gpu.sh` runs. Each program takes about 1.5 MiB of the limit, so a new test should join
/// one of these.
const BUNDLED: [&str; 19] = [
    "--test=behaviour",
    "--test=bridge",
    "--test=candle",
    "--test=conformance",
    "--test=generated",
    "--test=launchers",
    "--test=parts",
    "--test=random_programs",
    "--test=recorded_programs",
    "--test=rewrites",
    "--test=samples",
    "--test=simulator",
    "--example=all_reduce",
    "--example=cublas",
    "--example=exchange",
    "--example=profile",
    "--example=saxpy",
    "--bench=gpu",
    "--bench=library",
];

/// What it runs of `examples/gpt2`, and the place of each in the bundle.
const BUNDLED_OF_GPT2: [(&str, &str); 2] = [("answers", "test/gpt2"), ("speed", "bench/gpt2")];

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
    names[1..]
        .iter()
        .try_for_each(|name| fs::hard_link(folder.join(names[0]), folder.join(name)))?;
    if cfg!(unix) {
        fs::copy(workspace().join("crates/cuvise-sim-driver/run.sh"), folder.join("run"))?;
    }
    Ok(())
}

/// Packs the bundle. With `check`, it then runs on the simulator's library.
pub fn gpu_bundle(check: bool) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("gpu-bundle");
    let mut arguments = vec!["--package=cuvise-workspace", "--features=gpu,toolkits"];
    arguments.extend(BUNDLED);
    for artifact in build(&arguments)? {
        let target = &artifact["target"];
        let (Some(kind), Some(name)) = (target["kind"][0].as_str(), target["name"].as_str()) else {
            continue;
        };
        let (path, name) =
            match (artifact["executable"].as_str(), artifact["filenames"][0].as_str()) {
                (Some(program), _) => (program, name.to_owned()),
                (None, Some(library)) if kind == "example" => (library, format!("lib{name}.so")),
                _ => continue,
            };
        fs::create_dir_all(root.join(kind))?;
        run(Command::new("strip").arg(path).arg("-o").arg(root.join(kind).join(name)))?;
    }
    add_gpt2(&root)?;
    fs::copy(workspace().join("tests/outside/torch/exchange.py"), root.join("exchange.py"))?;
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
    if check { run_on_simulator(&root) } else { Ok(()) }
}

fn add_gpt2(bundle: &Path) -> Result<()> {
    let mut arguments = vec![gpt2::MANIFEST, "--locked", "--no-default-features", "--features=gpu"];
    arguments.extend(["--test=answers", "--bench=speed"]);
    let built = build(&arguments)?;
    for (name, place) in BUNDLED_OF_GPT2 {
        let artifact = built.iter().find(|artifact| artifact["target"]["name"] == name);
        let program = artifact.and_then(|artifact| artifact["executable"].as_str());
        let program = program.with_context(|| format!("cargo built no `{name}` for gpt2"))?;
        run(Command::new("strip").arg(program).arg("-o").arg(bundle.join(place)))?;
    }
    Ok(())
}

fn run_on_simulator(bundle: &Path) -> Result<()> {
    let driver = tempfile::tempdir()?;
    sim_driver(driver.path())?;
    for part in ["answers", "speed"] {
        let mut command = Command::new(bundle.join("run"));
        command.arg(part).arg(workspace().canonicalize()?.join(format!("target/{part}.txt")));
        command
            .env("LD_LIBRARY_PATH", driver.path())
            .env("CUVISE_TOOLKIT", parts::toolkit("cu13")?);
        run(command.env("CUVISE_SIM", "driver=13.0,gpu=h100,devices=2"))?;
    }
    Ok(())
}
