//! Kernels in Rust, before real compilers: rustc builds them, and ptxas judges them.

mod toolchain;

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use cuvise_toolkit::Embed;

use self::toolchain::TOOLCHAINS;
use crate::shell::{run, workspace};

/// The crates of kernels in the workspace.
const CRATES: [&str; 2] = ["tests/rust/kernels", "examples/trace/kernels"];

/// Renews the PTX that is checked in.
pub fn check_in() -> Result<()> {
    for folder in CRATES {
        let mut xtask = Command::new(env::current_exe()?);
        xtask.arg("embed").arg(workspace().join(folder));
        run(TOOLCHAINS[0]
            .apply(&mut xtask)?
            .env("OUT_DIR", "/tmp/r/out")
            .env("CUVISE_CHECK_IN", "1"))?;
    }
    Ok(())
}

/// Does a build script's job. It is a process of its own, as `Embed` takes its compiler from the environment.
pub fn embed(folder: &Path) -> Result<()> {
    Ok(Embed::new(folder).build()?)
}
