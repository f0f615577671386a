//! A project from `cuvise new`, outside the checkout, used as a newcomer would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error, Result, ensure};

use super::toolchain::{OTHER_HOST, Toolchain};
use crate::shell::{cargo, run, workspace};

const KERNELS: &str = "kernels/src/lib.rs";
const MAIN: &str = "src/main.rs";
const NEEDS_TARGET: [&str; 2] = ["kernels.ptx is stale", "rustup target add nvptx64-nvidia-cuda"];

/// A kernel with a struct, and with constants from a file and from a variable.
const THIRD: &str = r#"
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub struct Gain(pub f32);

#[kernel]
pub fn amplify(x: &[f32], gain: Gain, mut y: Output<f32>) {
    if let Some((i, y)) = y.own() {
        *y = gain.0 * x[i] + include!("bias.txt") + env!("BIAS").len() as f32;
    }
}
"#;

const LAUNCH: &str = r#"fn main() -> Result<()> {
    let own = context()?;
    let stream = own.stream()?;
    let x = stream.to_device(&[3.0, 5.0, -8.0])?;
    let mut y = stream.zeroed(3)?;
    let amplify = gpu::kernels::Amplify::new(&own.library(gpu::KERNELS)?);
    amplify.run(&stream, Launch::linear(3), &x, kernels::Gain(2.0), &mut y)?;
    println!("{:?}", stream.to_host(&y)?);
"#;

struct Project {
    folder: PathBuf,
    /// Projects share it, as most of it is cuvise.
    target: PathBuf,
}

/// Runs `cuvise new`, and gives the project's folder.
pub fn new(parent: &Path, name: &str, options: &[&str]) -> Result<PathBuf> {
    let folder = parent.join("my projects").join(name);
    let mut cuvise = cargo();
    cuvise.args(["run", "--quiet", "--profile=test", "--package=cuvise-cli", "--", "new"]);
    run(cuvise.arg(&folder).arg("--from").arg(workspace()).args(options))?;
    // The same releases as ours, so that nothing need be fetched.
    fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(folder)
}

pub fn check(toolchain: Toolchain, scratch: &Path) -> Result<()> {
    // Optimising the simulator would take most of this check's time.
    fs::create_dir_all(scratch.join(".cargo"))?;
    let profile = "[profile.dev]\ndebug = false\npackage.cuvise-sim.opt-level = 0\n";
    fs::write(scratch.join(".cargo/config.toml"), profile)?;
    let target = workspace().join("target/projects");
    let rust = Project { folder: new(scratch, "in-rust", &[])?, target: target.clone() };
    let cuda = Project { folder: new(scratch, "in-cuda", &["--cuda"])?, target };
    for project in [&rust, &cuda] {
        let said = project
            .says(toolchain.bare()?.args(["run"]), &["runs on the simulator", "[12.0, 24.0]"])?;
        ensure!(!said.contains("warning"), "{said}");
        project.says(toolchain.bare()?.arg("test"), &["2 passed"])?;
    }
    follow_the_guide(&rust, toolchain)?;
    change_each_input(&rust, toolchain)?;
    build_in_other_ways(&rust, toolchain)?;
    println!(
        "new projects run and pass their tests, and a second kernel is added, broken and mended"
    );
    Ok(())
}

/// Adds, breaks and mends a kernel, with the guide's own text.
fn follow_the_guide(project: &Project, toolchain: Toolchain) -> Result<()> {
    let guide = fs::read_to_string(workspace().join("docs/guide.md"))?;
    let block_with = |words: &str| {
        let mut blocks = guide.split("```").skip(1).step_by(2);
        let block = blocks.find(|it| it.contains(words)).and_then(|it| it.split_once('\n'));
        Ok::<_, Error>(block.with_context(|| format!("the guide lacks `{words}`"))?.1)
    };
    let main = fs::read_to_string(project.folder.join(MAIN))?;
    ensure!(main.contains(block_with("gpu::kernels::Saxpy")?), "the guide shows another launch");

    let kernel = block_with("fn differences")?;
    let test = block_with("fn squares_differ")?;
    project.edit(KERNELS, |text| text + "\n" + kernel)?;
    project.edit(MAIN, |text| text + "\n" + test)?;
    project.says(toolchain.bare()?.arg("test"), &NEEDS_TARGET)?;
    project.says(
        toolchain.cargo()?.arg("test"),
        &[block_with("`differences` panicked")?, "1 failed"],
    )?;
    let mended = block_with("map_or")?;
    project.edit(KERNELS, |text| text.replace("        *y = x[i + 1] - x[i];\n", mended))?;
    project.says(toolchain.cargo()?.arg("test"), &["3 passed"]).map(drop)
}

fn change_each_input(project: &Project, toolchain: Toolchain) -> Result<()> {
    let cargo_run = |expected: &[&str]| project.says(toolchain.cargo()?.arg("run"), expected);
    project.edit("kernels/Cargo.toml", |text| {
        text + "bytemuck = { version = \"1\", features = [\"derive\"] }\n"
    })?;
    fs::write(project.folder.join("kernels/src/bias.txt"), "0.0")?;
    project.edit(MAIN, |text| text.replace("fn main() -> Result<()> {\n", LAUNCH))?;

    // Only the build for the GPU sees this mistake, so it is `Embed` that shows it.
    let mistake = "#[cfg(target_arch = \"nvptx64\")] const WRONG: u8 = \"\";";
    project.edit(KERNELS, |text| text + mistake + THIRD)?;
    cargo_run(&["\n  error[E0308]: mismatched types\n", "--> kernels/src/lib.rs:24:"])?;
    project.edit(KERNELS, |text| text.replace(mistake, ""))?;
    cargo_run(&["[6.0, 10.0, -16.0]"])?;

    // It is built again for each input, and for nothing else.
    fs::write(project.folder.join("kernels/notes.md"), "notes")?;
    let said = cargo_run(&["[6.0, 10.0, -16.0]"])?;
    ensure!(!said.contains("Compiling"), "{said}");
    project.edit("kernels/src/bias.txt", |_| "1.0".into())?;
    cargo_run(&["[7.0, 11.0, -15.0]"])?;
    project.says(toolchain.cargo()?.arg("run").env("BIAS", "ab"), &["[9.0, 13.0, -13.0]"])?;

    project.says(toolchain.cargo()?.arg("build").env("CUVISE_CHECK_IN", "1"), &["Finished"])?;
    let said = project.says(toolchain.bare()?.arg("run"), &["[7.0, 11.0, -15.0]"])?;
    ensure!(!said.contains("stale"), "{said}");
    project.says(toolchain.bare()?.arg("build").env("BIAS", "ab"), &NEEDS_TARGET)?;
    project.edit("kernels/src/bias.txt", |_| "2.0".into())?;
    project.says(toolchain.bare()?.arg("build"), &NEEDS_TARGET).map(drop)
}

/// Each of these has the kernels built, with flags or a wrapper that are not meant for them.
fn build_in_other_ways(project: &Project, toolchain: Toolchain) -> Result<()> {
    fs::remove_file(project.folder.join("kernels/kernels.ptx"))?;
    project.says(
        toolchain.cargo()?.args(["clippy", "--workspace", "--", "--deny=warnings"]),
        &["Finished"],
    )?;

    // rust-analyzer runs build scripts under a wrapper that compiles nothing else.
    let wrapper = project.target.join("analyzer");
    fs::write(&wrapper, "#!/bin/sh\ncase \"$*\" in *nvptx64*) exit 0 ;; esac\nexec \"$@\"\n")?;
    run(Command::new("chmod").arg("+x").arg(&wrapper))?;
    project.edit("kernels/src/bias.txt", |_| "3.0".into())?;
    project.says(toolchain.cargo()?.arg("check").env("RUSTC_WRAPPER", wrapper), &["Finished"])?;

    let mut for_windows = toolchain.cargo()?;
    for_windows.args(["check", "--target", OTHER_HOST]);
    project.says(for_windows.env("RUSTFLAGS", "-Ctarget-cpu=x86-64-v3"), &["Finished"]).map(drop)
}

impl Project {
    fn edit(&self, file: &str, change: impl FnOnce(String) -> String) -> Result<()> {
        let path = self.folder.join(file);
        Ok(fs::write(&path, change(fs::read_to_string(&path)?))?)
    }

    /// Runs Cargo on a machine with no driver and no toolkit, and gives what it prints. That must have these words.
    fn says(&self, cargo: &mut Command, expected: &[&str]) -> Result<String> {
        if !cargo.get_envs().any(|(name, _)| name == "BIAS") {
            cargo.env("BIAS", "");
        }
        cargo.current_dir(&self.folder).env("CARGO_TARGET_DIR", &self.target);
        cargo.env("CUVISE_TOOLKIT", &self.folder).env("CUVISE_DRIVER", self.folder.join("missing"));
        let output = cargo.output()?;
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        ensure!(
            expected.iter().all(|words| said.contains(words)),
            "{cargo:?} does not say {expected:?}:\n{said}"
        );
        Ok(said)
    }
}
