//! Checking `examples/gpt2`, which is a workspace of its own.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::parts;
use crate::shell::{cargo, run};

pub const MANIFEST: &str = "--manifest-path=examples/gpt2/Cargo.toml";

/// Lints the example, and holds it against transformers: a tiny model against recorded answers, then
/// those answers and distilgpt2 against transformers itself. `quick` stops after the first, and
/// leaves out the hub client, which takes longer to build than all the rest.
pub fn check(quick: bool) -> Result<()> {
    run(cargo().args(["fmt", MANIFEST, "--check"]))?;
    let features: &[&str] =
        if quick { &["--no-default-features", "--features=gpu"] } else { &["--all-features"] };
    run(example("clippy").args(features).args(["--all-targets", "--", "--deny", "warnings"]))?;
    let test = |features: &[&str]| -> Result<Command> {
        let mut command = example("test");
        command.arg("--test=answers").args(features).env("CUVISE_PTXAS", parts::ptxas("12.9")?);
        command.args(["--", "--include-ignored"]);
        Ok(command)
    };
    if quick {
        return run(&mut test(&["--no-default-features"])?);
    }

    let mut folders = vec![parts::transformers()?.join("bin")];
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    run(test(&["--features=transformers"])?
        .arg("--show-output")
        .env("PATH", env::join_paths(folders)?))
}

fn example(subcommand: &str) -> Command {
    let mut cargo = cargo();
    cargo.args([subcommand, MANIFEST, "--quiet", "--locked"]);
    cargo
}
