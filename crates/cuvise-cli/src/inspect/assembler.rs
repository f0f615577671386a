//! An installed `ptxas`, which can confirm what our tables say.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use cuvise::ptx::Outline;
use cuvise::{Arch, CudaVersion};

pub struct Assembler {
    path: PathBuf,
    pub release: CudaVersion,
}

impl Assembler {
    pub fn at(path: PathBuf) -> Result<Self> {
        let banner = Command::new(&path).arg("--version").output();
        let banner = banner.with_context(|| format!("cannot run {}", path.display()))?.stdout;
        let release = String::from_utf8_lossy(&banner)
            .split_once("release ")
            .and_then(|(_, rest)| rest.split(',').next()?.parse().ok())
            .with_context(|| format!("{} is not ptxas", path.display()))?;
        Ok(Self { path, release })
    }

    /// Its first complaint, if it has any.
    pub fn objection(&self, ptx: &str, gpu: Arch) -> Result<Option<String>> {
        let folder = tempfile::tempdir()?;
        let input = folder.path().join("input.ptx");
        let target = Outline::parse(ptx)?.target();
        std::fs::write(&input, ptx)?;
        let arch = format!("-arch={}", if target.arch() == gpu { target } else { gpu.into() });
        let output = Command::new(&self.path)
            .args(["-c", "-O0", &arch])
            .arg(&input)
            .arg("-o")
            .arg(folder.path().join("output"))
            .output()?;
        let log =
            String::from_utf8_lossy(&output.stderr).replace(&input.display().to_string(), "input");
        Ok((!output.status.success()).then(|| {
            log.lines().find(|line| !line.contains("warning")).unwrap_or("ptxas crashed").to_owned()
        }))
    }
}
