//! The simulator as a driver library, and the `cuvise` program that carries it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::optimised::{artifacts, build, program};
use crate::shell::{cargo, output, workspace};

/// A `cuvise` program, and the cache that it unpacks its libraries in.
pub struct Cuvise {
    pub program: PathBuf,
    pub cache: PathBuf,
}

impl Cuvise {
    /// The workspace's own. It has the tests' profile, so it shares what they built.
    pub fn built() -> Result<Self> {
        let built =
            artifacts(cargo().args(["build", "--quiet", "--profile=test", "--bin=cuvise"]))?;
        let program = program(&built).context("cargo built no `cuvise`")?;
        Ok(Self { program, cache: workspace().join("target/cuvise-cache") })
    }

    /// `cuvise exec` with these options, to which the program is still to be added.
    pub fn exec(&self, options: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("exec").args(options).arg("--").env("CUVISE_CACHE", &self.cache);
        command
    }

    /// The folder that has its simulator as `libcuda.so.1` and `libcuda.so`.
    pub fn driver_folder(&self) -> Result<PathBuf> {
        let driver = output(self.exec(&["--sim"]).args(["printenv", "CUVISE_DRIVER"]))?;
        Ok(Path::new(driver.trim_end()).parent().context("the driver has no folder")?.to_owned())
    }
}

/// That folder, of the workspace's own program.
pub fn folder() -> Result<PathBuf> {
    Cuvise::built()?.driver_folder()
}

/// Writes an optimised simulator under the driver's names. On Linux, `run` starts a program on it.
pub fn write_to(folder: &Path) -> Result<()> {
    let built = build(&["--package=cuvise-cli", "--package=cuvise-sim-driver"])?;
    let library = built.iter().find(|artifact| artifact["target"]["name"] == "cuvise_sim_driver");
    let library = library.and_then(|artifact| artifact["filenames"][0].as_str());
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
        fs::copy(program(&built).context("cargo built no `cuvise`")?, folder.join("cuvise"))?;
        fs::copy(workspace().join("crates/cuvise-sim-driver/run.sh"), folder.join("run"))?;
    }
    Ok(())
}
