//! The tests and the benchmarks, packed for a GPU host.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::optimised::build;
use crate::shell::{run, workspace};
use crate::{candle, exec, gpt2, parts, simulator};

const MAX_BUNDLE_MIB: f64 = 25.0;

/// Something that cargo builds for the bundle.
struct Target {
    kind: &'static str,
    name: &'static str,
    /// Its name in the bundle.
    file: &'static str,
}

/// Each program has its own copy of cuvise, so a new test joins one of these. See `tests/bundle`.
const OF_WORKSPACE: [Target; 4] = [
    Target { kind: "test", name: "behaviour", file: "behaviour" },
    Target { kind: "test", name: "bundled_tests", file: "tests" },
    Target { kind: "bench", name: "bundled_programs", file: "programs" },
    Target { kind: "example", name: "exchange", file: "libexchange.so" },
];

const PROGRAM: Target = Target { kind: "bin", name: "cuvise", file: "cuvise" };

/// `examples/gpt2` is a workspace of its own.
const OF_GPT2: [Target; 2] = [
    Target { kind: "test", name: "answers", file: "gpt2-answers" },
    Target { kind: "bench", name: "speed", file: "gpt2-speed" },
];

/// Each script in the workspace, and its name in the bundle.
const SCRIPTS: [(&str, &str); 3] = [
    ("crates/xtask/run-on-gpu.sh", "run"),
    ("crates/xtask/gpu-steps.sh", "steps.sh"),
    ("tests/outside/torch/exchange.py", "exchange.py"),
];

/// Packs the bundle. With `check`, it then runs on the simulator's library.
pub fn gpu_bundle(check: bool) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("gpu-bundle");
    fs::create_dir(&root)?;
    add_targets(&root, &["--package=cuvise-workspace", "--features=bundle"], &OF_WORKSPACE)?;
    add_targets(&root, &["--package=cuvise-cli"], &[PROGRAM])?;
    let of_gpt2 = [gpt2::MANIFEST, "--locked", "--no-default-features", "--features=gpu"];
    add_targets(&root, &of_gpt2, &OF_GPT2)?;
    for (script, file) in SCRIPTS {
        fs::copy(workspace().join(script), root.join(file))?;
    }
    candle::copy_for_tests(&root.join("candle"))?;
    exec::build_for_gpu(&root.join("exec"))?;

    let archive = workspace().join("target/gpu-bundle.tar.xz");
    fs::create_dir_all(workspace().join("target"))?;
    run(Command::new("tar").arg("-cJf").arg(&archive).arg("gpu-bundle").current_dir(&stage))?;
    let size = fs::metadata(&archive)?.len() as f64 / f64::from(1 << 20);
    println!("{} ({size:.1} MiB of {MAX_BUNDLE_MIB})", archive.display());
    ensure!(size < MAX_BUNDLE_MIB, "the bundle is over its limit of {MAX_BUNDLE_MIB} MiB");
    if check { run_on_simulator(&root) } else { Ok(()) }
}

/// Builds the targets with these options of cargo's, and puts them into the bundle, stripped.
fn add_targets(bundle: &Path, options: &[&str], targets: &[Target]) -> Result<()> {
    let mut arguments = options.to_vec();
    let flags: Vec<_> = targets.iter().map(|it| format!("--{}={}", it.kind, it.name)).collect();
    arguments.extend(flags.iter().map(String::as_str));
    let built = build(&arguments)?;
    for Target { kind, name, file } in targets {
        let path = built
            .iter()
            .find(|it| it["target"]["kind"][0] == *kind && it["target"]["name"] == *name)
            .and_then(|artifact| artifact["filenames"][0].as_str())
            .with_context(|| format!("cargo built no {kind} `{name}`"))?;
        run(Command::new("strip").arg(path).arg("-o").arg(bundle.join(file)))?;
    }
    Ok(())
}

fn run_on_simulator(bundle: &Path) -> Result<()> {
    let driver = tempfile::tempdir()?;
    simulator::write_to(driver.path())?;
    for part in ["answers", "speed"] {
        let mut command = Command::new(bundle.join("run"));
        command.arg(part).arg(workspace().join(format!("target/{part}.txt")));
        command
            .env("LD_LIBRARY_PATH", driver.path())
            .env("CUVISE_TOOLKIT", parts::toolkit("cu13")?);
        run(command.env("CUVISE_SIM", "driver=13.0,gpu=h100,devices=2"))?;
    }
    Ok(())
}
