//! Optimised builds of the workspace, and finding what cargo has built.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{cargo, output};

/// Runs cargo, and returns its record of each thing built.
pub fn artifacts(cargo: &mut Command) -> Result<Vec<Value>> {
    let messages = output(cargo.arg("--message-format=json-render-diagnostics"))?;
    let messages =
        messages.lines().map(serde_json::from_str::<Value>).collect::<Result<Vec<_>, _>>()?;
    Ok(messages.into_iter().filter(|message| message["reason"] == "compiler-artifact").collect())
}

/// The first of them that is a program.
pub fn program(artifacts: &[Value]) -> Option<PathBuf> {
    artifacts.iter().find_map(|artifact| artifact["executable"].as_str()).map(PathBuf::from)
}

/// Builds in release mode.
pub fn build(arguments: &[&str]) -> Result<Vec<Value>> {
    artifacts(cargo().args(["build", "--release"]).args(arguments))
}

/// Builds one benchmark, and returns its program.
pub fn benchmark(name: &str) -> Result<PathBuf> {
    let built = build(&["--package=cuvise-workspace", "--features=toolkits", "--bench", name])?;
    program(&built).context("cargo built no benchmark")
}
