//! The toolkit's assembler, which is a program.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::log::refused;
use super::{folder_with, run, text};
use crate::job::Input;
use crate::{Compiled, CudaVersion, Error, Result};

/// Releases up to 12.0 crash at random on some half-precision code.
const TRIES: usize = 4;

pub(crate) struct Ptxas<'a> {
    path: &'a Path,
    pub release: CudaVersion,
}

/// The assembler's spelling of one of the linker's options, if it has one.
pub(crate) fn option(option: &str) -> Option<&str> {
    match option {
        "-verbose" => Some("-v"),
        "-g" | "-lineinfo" => Some(option),
        _ if option.starts_with("-O") || option.starts_with("-maxrregcount=") => Some(option),
        _ => option.strip_prefix("-Xptxas="),
    }
}

impl<'a> Ptxas<'a> {
    pub fn load(path: &'a Path) -> Result<Self> {
        let banner = text(&run(Command::new(path).arg("--version"))?.stdout);
        let release = banner
            .split_once("release ")
            .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        Ok(Self {
            path,
            release: release
                .ok_or_else(|| Error::unsuitable(path, "it does not tell its release"))?,
        })
    }

    /// Assembles a whole program for `arch`, such as `sm_90a`.
    pub fn assemble(&self, input: &Input<'_>, arch: &str, options: &[String]) -> Result<Compiled> {
        let folder = folder_with("input.ptx", &input.bytes)?;
        let mut command = Command::new(self.path);
        command.current_dir(folder.path()).args(["input.ptx", "-o", "output.cubin", "-arch", arch]);
        command.args(options.iter().filter_map(|linker| option(linker)));

        for _ in 0..TRIES {
            let output = run(&mut command)?;
            let log =
                text(&[output.stdout, output.stderr].concat()).replace("input.ptx", &input.name);
            match output.status.code() {
                // 12.0 also crashes on its way out, once it has refused.
                None if !log.contains("fatal") => {}
                Some(0) => {
                    let path = folder.path().join("output.cubin");
                    let cubin = fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
                    return Ok(Compiled { cubin, ..Compiled::new(self.release, &log) });
                }
                _ => {
                    let cause =
                        format!("cannot assemble {} with ptxas {}", input.name, self.release);
                    return Err(refused(cause, log.contains("option"), &log));
                }
            }
        }
        Err(Error::unsuitable(self.path, format!("it crashed {TRIES} times")))
    }
}
