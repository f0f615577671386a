//! NVIDIA's real compilers, as judges of PTX.

mod jit;
pub mod nvrtc;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

use anyhow::Result;
use cuvise::ptx::Outline;
use cuvise::{Arch, CudaVersion};

use self::jit::Jit;
use crate::parts;

/// What a compiler said: `Err` has its log.
pub type Ruling = std::result::Result<(), String>;

/// How the log ends if the compiler never got to a ruling.
pub const KEEPS_CRASHING: &str = "keeps crashing";

pub struct Judge {
    pub name: String,
    pub release: CudaVersion,
    compiler: Compiler,
}

enum Compiler {
    Ptxas(PathBuf),
    /// The assembler inside an NVRTC, in this folder.
    Nvrtc(PathBuf),
    Jit(Mutex<Jit>),
}

impl Judge {
    /// The assembler of a release such as `12.2`.
    pub fn ptxas(release: &str) -> Result<Self> {
        let compiler = match parts::OLD_NVRTCS.iter().find(|it| parts::release_of(it) == release) {
            Some(version) => Compiler::Nvrtc(parts::old_nvrtc(version)?),
            None => Compiler::Ptxas(parts::ptxas(release)?),
        };
        Ok(Self { name: format!("ptxas {release}"), release: release.parse()?, compiler })
    }

    pub fn each(releases: &[&str]) -> Result<Vec<Self>> {
        releases.iter().copied().map(Self::ptxas).collect()
    }

    /// Every assembler that can be had, oldest first.
    pub fn assemblers() -> Result<Vec<Self>> {
        let versions = parts::OLD_NVRTCS.iter().chain(&parts::ASSEMBLERS);
        versions.map(|version| Self::ptxas(parts::release_of(version))).collect()
    }

    pub fn jit((version, release): (&str, &str)) -> Result<Self> {
        Ok(Self {
            name: format!("driver {version}"),
            release: release.parse()?,
            compiler: Compiler::Jit(Mutex::new(Jit::open(&parts::driver(version)?)?)),
        })
    }

    /// Whether it reads the text's own `.version` and `.target`. NVRTC writes its own.
    pub fn reads_header(&self) -> bool {
        !matches!(self.compiler, Compiler::Nvrtc(_))
    }

    /// Whether it compiles for `gpu`, under that name.
    pub fn has(&self, gpu: Arch) -> bool {
        // NVRTC 11.1 lacks its built-in headers for the GPUs of embedded boards.
        let is_embedded = [53, 62, 72, 87].contains(&gpu.number());
        gpu.is_compiled_by(self.release)
            && gpu.as_named_by(self.release) == gpu
            && (self.reads_header() || !is_embedded)
    }

    /// Compiles for `gpu`, under the text's own target if that names this GPU, suffix and all.
    pub fn compile_for(&self, ptx: &[u8], gpu: Arch) -> Result<Ruling> {
        let own = Outline::parse(ptx).ok().map(|outline| outline.target());
        let target = own.filter(|target| target.arch() == gpu).unwrap_or(gpu.into());
        self.compile(ptx, &target.to_string())
    }

    /// Compiles relocatable code, as the linker does.
    pub fn compile(&self, ptx: &[u8], arch: &str) -> Result<Ruling> {
        let folder = tempfile::tempdir()?;
        let mut command = match &self.compiler {
            Compiler::Jit(jit) => {
                let options = ["--compile-only", "--opt-level=1"];
                let jit = jit.lock().unwrap_or_else(|poison| poison.into_inner());
                return jit.compile(ptx, arch, &options);
            }
            Compiler::Ptxas(ptxas) => {
                let mut command = Command::new(ptxas);
                command.args(["-c", "-O1", "-arch", arch, "input.ptx"]);
                command
            }
            // A process of its own, as it may crash, and two releases may share a name.
            Compiler::Nvrtc(libraries) => {
                let mut command = Command::new(env::current_exe()?);
                command.arg("assemble-in-nvrtc").arg(libraries).args([arch, "input.ptx"]);
                command
            }
        };
        fs::write(folder.path().join("input.ptx"), ptx)?;
        self.run(&mut command, folder.path())
    }

    fn run(&self, command: &mut Command, folder: &Path) -> Result<Ruling> {
        // Releases up to 12.0 crash now and then on valid half-precision code.
        for _ in 0..20 {
            let output = command.current_dir(folder).output()?;
            let log = String::from_utf8_lossy(&output.stderr).into_owned();
            match output.status.code() {
                Some(0) => return Ok(Ok(())),
                // 12.0 also crashes on its way out, once it has refused.
                None if !log.contains("fatal") => {}
                _ => return Ok(Err(log)),
            }
        }
        Ok(Err(format!("{} {KEEPS_CRASHING}", self.name)))
    }
}

/// The first line of a log that is no warning.
pub fn complaint(log: &str) -> &str {
    log.lines().find(|line| !line.contains("warning")).unwrap_or_default()
}

/// Maps `items` on every core, keeping their order.
pub fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    f: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    use rayon::prelude::*;
    items.par_iter().with_max_len(1).map(&f).collect()
}
