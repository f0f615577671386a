//! A real ptxas, which must accept all PTX, and alone knows what a kernel needs of the GPU.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::process::{Command, Output};

use cuvise_ptx::Arch;
use cuvise_ptx::internal::syntax::Header;

use crate::code::Kernel;

/// What each thread of a kernel needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub registers: u32,
    pub local_bytes: u32,
}

impl Usage {
    /// With no assembler: so few registers that they never limit a launch.
    pub fn guessed(kernel: &Kernel) -> Self {
        let most = kernel.max_registers.unwrap_or(u32::MAX).min(32);
        let function = kernel.function();
        let registers = (function.slots as u32).min(most).max(1);
        Self { registers, local_bytes: function.frame_bytes as u32 }
    }

    /// How many of its warps the registers of a multiprocessor hold. Each quarter of one has 16,384,
    /// which it gives out to warps 256 at a time.
    pub fn warps(self) -> u32 {
        4 * (16_384 / (32 * self.registers.max(1)).next_multiple_of(256))
    }
}

/// What the assembler has said of each module that it accepted, by the hash of its text.
#[derive(Default)]
pub(crate) struct Assembled {
    modules: HashMap<u64, Assembly>,
    hasher: RandomState,
}

struct Assembly {
    /// The limit that it was last assembled with.
    max_registers: Option<u32>,
    kernels: HashMap<String, Usage>,
}

impl Assembled {
    /// Gives the assembler's log if it refuses `text`.
    pub fn add(
        &mut self,
        ptxas: &Path,
        gpu: Arch,
        text: &str,
        max_registers: Option<u32>,
    ) -> io::Result<Result<(), String>> {
        let key = self.hasher.hash_one(text);
        if self.modules.get(&key).is_some_and(|known| known.max_registers == max_registers) {
            return Ok(Ok(()));
        }
        let Output { status, stderr, .. } = assemble(ptxas, gpu, text, max_registers)?;
        let log = String::from_utf8_lossy(&stderr).into_owned();
        if !status.success() {
            return Ok(Err(log));
        }
        self.modules.insert(key, Assembly { max_registers, kernels: read_usages(&log) });
        Ok(Ok(()))
    }

    /// The kernels of those modules that it has seen.
    pub fn usages(&self, texts: &[String]) -> HashMap<String, Usage> {
        let texts = if self.modules.is_empty() { &[] } else { texts };
        let modules = texts.iter().filter_map(|it| self.modules.get(&self.hasher.hash_one(it)));
        modules.flat_map(|module| module.kernels.clone()).collect()
    }
}

fn assemble(ptxas: &Path, gpu: Arch, text: &str, max_registers: Option<u32>) -> io::Result<Output> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("input.ptx"), text)?;
    // A target that ends in `a` or `f` needs that ending on the GPU's own name, which may be a newer one.
    let target = Header::parse(text).map(|header| header.target.to_string()).unwrap_or_default();
    let ending = target.rsplit(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default();
    let arch = format!("-arch={gpu}{ending}");
    let limit = max_registers.map(|count| format!("-maxrregcount={count}"));
    let run = |options: &[&str]| {
        Command::new(ptxas)
            .current_dir(&folder)
            .args(options)
            .args(&limit)
            .args([&arch, "input.ptx"])
            .output()
    };
    // A module that is meant for a linker assembles only as an object.
    let whole = run(&["-v"])?;
    if whole.status.success() { Ok(whole) } else { run(&["-v", "-c"]) }
}

fn read_usages(log: &str) -> HashMap<String, Usage> {
    let usage = |part: &str| {
        let (name, rest) = part.split_once('\'')?;
        let (frame, used) = rest.split_once(": Used ")?;
        let frame = frame.split_once(" bytes stack frame").and_then(|it| it.0.rsplit(' ').next());
        let local_bytes = frame.and_then(|it| it.parse().ok()).unwrap_or(0);
        let registers = used.split(' ').next()?.parse().ok()?;
        Some((name.to_owned(), Usage { registers, local_bytes }))
    };
    log.split("Compiling entry function '").skip(1).filter_map(usage).collect()
}
