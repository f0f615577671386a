//! The simulator's benchmark, with the last release's simulator beside it.

use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, run, workspace};

const LAST_RELEASE: &str = "a8fcdbf";

pub fn bench() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let archive = folder.path().join("release.tar");
    run(Command::new("git")
        .current_dir(workspace())
        .args(["archive", LAST_RELEASE, "-o"])
        .arg(&archive))?;
    run(Command::new("tar").current_dir(&folder).arg("-xf").arg(&archive))?;
    let target = workspace().canonicalize()?.join("target/last-release");
    run(cargo()
        .current_dir(&folder)
        .args(["build", "--quiet", "--release", "--package=cuvise-sim-driver", "--target-dir"])
        .arg(&target))?;
    let library = target.join("release/libcuvise_sim_driver.so");
    run(cargo().args(["bench", "--quiet", "--bench=simulator"]).env("CUVISE_RELEASED_SIM", library))
}
