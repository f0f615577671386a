//! What real ptxas makes of a kernel, as the disassembler prints it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cuvise::ptx::{Fitter, Outline};
use cuvise::{Arch, Policy};
use regex::{Captures, Regex};

use crate::parts;
use crate::shell::output;

/// One release of ptxas, and the GPU that it assembles for.
#[derive(Clone, Copy)]
pub struct Assembler {
    pub release: &'static str,
    pub gpu: Arch,
}

#[derive(Default)]
pub struct MachineCode {
    /// With no padding.
    pub instructions: Vec<Instruction>,
    /// The position of the instruction that follows each label.
    labels: HashMap<String, usize>,
    pub spilled_bytes: u64,
    pub registers: u64,
    /// Whether ptxas says that it has made a `wgmma` wait where the PTX does not.
    pub has_hindered_products: bool,
    /// How long ptxas took.
    pub time: Duration,
}

pub struct Instruction {
    /// Such as `!P0`.
    pub guard: Option<String>,
    /// Such as `STG.E`.
    pub opcode: String,
    pub operands: String,
    /// The line that the PTX's `.loc` gives it, or 0.
    pub line: usize,
}

impl Assembler {
    pub const fn new(release: &'static str, gpu: u16) -> Self {
        Self { release, gpu: Arch::new(gpu) }
    }

    /// No current compiler writes PTX for GPUs before sm_75, so theirs is lowered.
    fn fitter(self) -> Result<Fitter> {
        Ok(Fitter::new(self.release.parse()?, self.gpu).policy(Policy::AllowPreVolta))
    }

    /// Whether `ptx` can be fitted to it.
    pub fn takes(self, ptx: &str) -> Result<bool> {
        Ok(self.fitter()?.fit(ptx).is_ok())
    }

    /// Fits and assembles the kernel `entry`.
    pub fn assemble(self, ptx: &str, entry: &str) -> Result<MachineCode> {
        let folder = tempfile::tempdir()?;
        let (log, time) = self.run(ptx, &[entry], folder.path())?;
        let number_before = |words| {
            let before =
                log.split_once(words).and_then(|(before, _)| before.split_whitespace().last());
            before
                .and_then(|number| number.parse().ok())
                .with_context(|| format!("no `{words}` in {log}"))
        };
        Ok(MachineCode {
            spilled_bytes: number_before("bytes spill stores")?,
            registers: number_before("registers")?,
            has_hindered_products: log.contains("(C75"),
            time,
            ..MachineCode::parse(&self.disassemble(folder.path())?)?
        })
    }

    /// The instructions of several kernels, from one run.
    pub fn assemble_each(self, ptx: &str, entries: &[&str]) -> Result<Vec<MachineCode>> {
        let folder = tempfile::tempdir()?;
        self.run(ptx, entries, folder.path())?;
        let listing = self.disassemble(folder.path())?;
        let sections = listing.split(".section\t.text.").filter_map(|it| it.split_once(','));
        let sections: HashMap<_, _> = sections.collect();
        let code = |entry| MachineCode::parse(sections.get(entry).context("a kernel has no code")?);
        entries.iter().map(code).collect()
    }

    /// Gives what ptxas has said, and how long it took.
    fn run(self, ptx: &str, entries: &[&str], folder: &Path) -> Result<(String, Duration)> {
        let entries = entries.join(",");
        let fitted = self.fitter()?.fit(ptx)?;
        fs::write(folder.join("input.ptx"), fitted.text())?;
        let own = Outline::parse(fitted.text())?.target();
        let target = if own.arch() == self.gpu { own } else { self.gpu.into() };
        let mut ptxas = Command::new(parts::ptxas(self.release)?);
        ptxas.args(["-v", "-arch", &target.to_string(), "-e", &entries]).current_dir(folder);
        ptxas.args(ptx.contains(".loc\t").then_some("-lineinfo"));
        let start = Instant::now();
        let assembled = ptxas.args(["input.ptx", "-o", "output.cubin"]).output()?;
        let time = start.elapsed();
        let log = String::from_utf8_lossy(&assembled.stderr).into_owned();
        ensure!(assembled.status.success(), "ptxas refuses `{entries}`: {log}");
        Ok((log, time))
    }

    fn disassemble(self, folder: &Path) -> Result<String> {
        let mut nvdisasm = Command::new(parts::nvdisasm(self.release)?);
        output(nvdisasm.args(["-c", "-g"]).arg(folder.join("output.cubin")))
    }
}

impl MachineCode {
    fn parse(listing: &str) -> Result<Self> {
        let mut code = Self::default();
        let mut line = 0;
        for text in listing.lines().map(str::trim) {
            if let Some(label) = text.strip_suffix(':') {
                code.labels.insert(label.into(), code.instructions.len());
            } else if let Some((_, number)) = text.split_once("\", line ") {
                line = number.split(' ').next().unwrap_or_default().parse()?;
            } else {
                code.instructions.extend(Instruction::parse(text, line));
            }
        }
        Ok(code)
    }

    /// Each instruction, with positions for its labels. Where a module's variables lie depends on what else it
    /// has, so that is left out.
    pub fn listing(&self) -> Vec<String> {
        static PLACES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"c\[0x[34]\]\[[^\]]*\]|[.$\w]+").unwrap());
        let plain = |found: &Captures<'_>| match self.labels.get(&found[0]) {
            Some(position) => position.to_string(),
            None => found[0].split('[').next().unwrap_or_default().to_owned(),
        };
        let line = |Instruction { guard, opcode, operands, .. }: &Instruction| {
            format!("{guard:?} {opcode} {}", PLACES.replace_all(operands, plain))
        };
        self.instructions.iter().map(line).collect()
    }

    /// The places that the instruction at `position` names.
    pub fn targets_of(&self, position: usize) -> impl Iterator<Item = usize> {
        let operands = &self.instructions[position].operands;
        let words = operands.split(|letter| "`()\"*, ".contains(letter));
        words.filter_map(|word| self.labels.get(word).copied())
    }

    /// The instructions of each loop that has an `opcode`, and how many of those it has.
    pub fn loops_around(&self, opcode: &str) -> impl Iterator<Item = (usize, usize)> {
        let branches = (0..self.instructions.len()).filter(|&at| self.instructions[at].is("BRA"));
        let loops =
            branches.filter_map(|end| self.instructions.get(self.targets_of(end).next()?..=end));
        let counted =
            loops.map(move |body| (body.len(), body.iter().filter(|it| it.is(opcode)).count()));
        counted.filter(|(_, count)| *count > 0)
    }

    /// The most loads of global memory that are issued before the result of the first is needed.
    pub fn loads_in_flight(&self) -> usize {
        let mut results = Vec::new();
        let mut most = 0;
        for (at, instruction) in self.instructions.iter().enumerate() {
            let registers = || instruction.operands.split(|letter: char| !letter.is_alphanumeric());
            if instruction.is("BRA") || registers().any(|register| results.contains(&register)) {
                results.clear();
            }
            if instruction.is("LDG") && !self.reads_record(at) {
                results.extend(registers().next());
                most = most.max(results.len());
            }
        }
        most
    }

    /// Whether a load is that of a stop, which has the guard of the exit that follows it.
    fn reads_record(&self, at: usize) -> bool {
        let [load, rest @ ..] = &self.instructions[at..] else { return false };
        let exit = rest.iter().find(|it| it.is("EXIT"));
        load.guard.is_some() && exit.is_some_and(|exit| exit.guard == load.guard)
    }
}

impl Instruction {
    /// Older GPUs issue pairs, which are printed in braces.
    fn parse(text: &str, line: usize) -> Option<Self> {
        let (_, text) = text.strip_prefix("/*")?.split_once("*/")?;
        let text = text.trim_matches(['{', '}', ';', ' ']);
        let (guard, text) = match text.strip_prefix('@').and_then(|it| it.split_once(' ')) {
            Some((guard, rest)) => (Some(guard.into()), rest.trim()),
            None => (None, text),
        };
        let (opcode, operands) = text.split_once(' ').unwrap_or((text, ""));
        let operands = operands.trim().into();
        // ptxas pads the loops of sm_70 with shuffles that never run.
        let is_padding = opcode == "NOP" || guard.as_deref() == Some("!PT");
        (!is_padding).then(|| Self { guard, opcode: opcode.into(), operands, line })
    }

    pub fn is(&self, opcode: &str) -> bool {
        self.opcode.split('.').next() == Some(opcode)
    }

    pub fn is_one_of(&self, opcodes: &[&str]) -> bool {
        opcodes.iter().any(|opcode| self.is(opcode))
    }
}
