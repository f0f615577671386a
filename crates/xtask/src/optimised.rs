//! Optimised builds of the workspace.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{cargo, output};

/// Builds in release mode, and returns cargo's record of each thing built.
pub fn build(arguments: &[&str]) -> Result<Vec<Value>> {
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
