//! `cuvise exec`: sets the loader's variables, and becomes the program.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod inherited;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod start;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod unpack;

use std::ffi::OsString;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use cuvise::toolkit::Cache;

/// The folder of the cache that has the libraries.
const FOLDER: &str = "cuvise-exec";

#[derive(clap::Args)]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), allow(dead_code))]
pub struct Arguments {
    /// Use the simulator as the driver, as in --sim=driver=12.2,gpu=a100 [default: CUVISE_SIM]
    ///
    /// The usual settings are driver (11.0 or later; 13.0 by default), gpu (sm_86 by default, another
    /// architecture, or gtx1080, v100, t4, a100, rtx3090, rtx4090, h100, b200 or rtx5090), devices, memory,
    /// and findings=warn, which lets a program outlive the bugs that the simulator finds.
    #[arg(long, value_name = "SETTINGS", require_equals = true)]
    sim: Option<Option<String>>,
    /// Leave the PTX as it is, to see what the program does by itself on the simulated driver
    #[arg(long, requires = "sim")]
    no_fit: bool,
    /// List each change on standard error
    #[arg(long, short)]
    verbose: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    start::start(arguments)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn run(_: &Arguments) -> Result<ExitCode> {
    anyhow::bail!(
        "`cuvise exec` needs Linux with glibc\n  \
         fix: in a Rust program, call `cuvise_exec::install()` at the start of `main`"
    )
}

pub fn remove_libraries(cache: &Cache) -> Result<()> {
    let Some(folder) = cache.folder().map(|folder| folder.join(FOLDER)) else { return Ok(()) };
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot delete {}", folder.display())),
    }
}
