//! The toolkit's assembler, which is a program.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::log::refused;
use super::{folder_with, run};
use crate::job::Input;
use crate::{Compiled, CudaVersion, Error, Result, Target};

/// Releases up to 12.0 crash at random on some half-precision code.
const TRIES: usize = 4;

/// The assembler's spelling of one of the linker's options, if it has one.
pub(crate) fn option(option: &str) -> Option<&str> {
    match option {
        "-verbose" => Some("-v"),
        "-g" | "-lineinfo" => Some(option),
        _ if option.starts_with("-O") || option.starts_with("-maxrregcount=") => Some(option),
        _ => option.strip_prefix("-Xptxas="),
    }
}

pub(crate) fn release(path: &Path) -> Result<CudaVersion> {
    let (_, banner) = run(Command::new(path).arg("--version"))?;
    let release = || banner.split_once("release ")?.1.split(',').next()?.parse().ok();
    release().ok_or_else(|| Error::unsuitable(path, "it does not tell its release"))
}

/// Assembles a whole program.
pub(crate) fn assemble(
    path: &Path,
    release: CudaVersion,
    input: &Input<'_>,
    target: Target,
    options: &[String],
) -> Result<Compiled> {
    let folder = folder_with("input.ptx", &input.bytes)?;
    let mut command = Command::new(path);
    command.current_dir(folder.path()).args(["input.ptx", "-o", "output.cubin", "-arch"]);
    command.arg(target.to_string()).args(options.iter().filter_map(|linker| option(linker)));

    for _ in 0..TRIES {
        let (status, log) = run(&mut command)?;
        let log = log.replace("input.ptx", &input.name);
        if status.success() {
            let path = folder.path().join("output.cubin");
            let cubin = fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
            return Ok(Compiled { cubin, ..Compiled::new(release, &log) });
        }
        // 12.0 also crashes on its way out, once it has refused.
        if status.code().is_some() || log.contains("fatal") {
            let cause = format!("cannot assemble {} with ptxas {release}", input.name);
            return Err(refused(cause, log.contains("option"), &log));
        }
    }
    Err(Error::unsuitable(path, format!("it crashed {TRIES} times")))
}
