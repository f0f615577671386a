//! Running other programs.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The root of the workspace, as an absolute path.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask is in `crates`")
}

/// The cargo that runs this task, started in the workspace.
pub fn cargo() -> Command {
    cargo_of(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// The same for another cargo.
pub fn cargo_of(program: impl AsRef<OsStr>) -> Command {
    let mut cargo = Command::new(program);
    cargo.current_dir(workspace());
    // These describe xtask itself. Passed on, they would make build scripts run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// `cargo run` for one of the workspace's programs. With the tests' profile, it shares what they built.
pub fn cargo_run(target: &str) -> Command {
    let mut cargo = cargo();
    cargo.args(["run", "--quiet", "--profile=test", target, "--"]);
    cargo
}

/// Runs a command to its end; a failing exit status is an error.
pub fn run(command: &mut Command) -> Result<()> {
    let line = line_of(command);
    let status = command.status().with_context(|| format!("cannot start {line}"))?;
    ensure!(status.success(), "{line} ended with {status}");
    Ok(())
}

/// Like [`run`], and returns the standard output.
pub fn output(command: &mut Command) -> Result<String> {
    command.stderr(Stdio::inherit());
    let line = line_of(command);
    let output = command.output().with_context(|| format!("cannot start {line}"))?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "{line} ended with {}\n{text}", output.status);
    Ok(text)
}

fn line_of(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
