//! What the checks cost in machine code and in the assembler's time, beside the same kernel with none.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::machine_code::{Assembler, MachineCode};
use super::{Sample, loops, our_files, proved, samples};
use crate::judge::in_parallel;
use crate::shell::{run, workspace};
use crate::{candle, parts};

const ASSEMBLER: Assembler = Assembler::new("12.9", 90);

/// How many times as long ptxas may take on any checked kernel.
const TIME_GOAL: f64 = 5.0;

/// How many times the code of plain pointers a kernel may have, if they are in a struct.
const STRUCT_GOAL: f64 = 1.3;

/// How many times a kernel's spills may grow, beyond a few words.
const SPILL_GOAL: u64 = 5;
const FEW_WORDS: u64 = 256;

/// A time over the goal is taken again up to this often, as another process may have had the core.
const TIMINGS: usize = 3;

/// A quick run takes one of candle's kernels in so many.
const QUICK_STRIDE: usize = 7;

/// Matrix products, each with the instruction that its inner loop is for.
const LOOPS: [(&str, &str); 2] = [("sgemm", "FFMA"), ("mm", "HMMA")];

struct Pair {
    name: String,
    unchecked: MachineCode,
    checked: MachineCode,
}

impl Pair {
    fn of(sample: &Sample) -> Result<Self> {
        let (text, plan) = sample.checked.clone()?;
        let mut pair = Self {
            name: sample.name.clone(),
            unchecked: ASSEMBLER.assemble(&sample.original, &sample.name)?,
            checked: ASSEMBLER.assemble(&text, &plan.entry)?,
        };
        for _ in 1..TIMINGS {
            if pair.slowdown() > TIME_GOAL {
                let again = ASSEMBLER.assemble(&text, &plan.entry)?.time;
                pair.checked.time = pair.checked.time.min(again);
            }
        }
        Ok(pair)
    }

    fn growth(&self) -> f64 {
        self.checked.instructions.len() as f64 / self.unchecked.instructions.len() as f64
    }

    fn slowdown(&self) -> f64 {
        self.checked.time.div_duration_f64(self.unchecked.time)
    }

    fn overlap(&self) -> f64 {
        self.checked.loads_in_flight() as f64 / self.unchecked.loads_in_flight() as f64
    }
}

pub fn bench(quick: bool) -> Result<()> {
    loops::bench()?;
    let stride = if quick { QUICK_STRIDE } else { 1 };
    proved::bench("our kernels", &our_files()?, 1)?;
    proved::bench("candle's kernels", &candle::files(90, quick)?, stride)?;
    println!("ptxas {} for {}, checked against unchecked", ASSEMBLER.release, ASSEMBLER.gpu);
    let scratch = tempfile::tempdir()?;
    let mut files = our_files()?;
    files.push(compile_large(scratch.path())?);
    let ours = pairs_of(&files, 1)?;
    let named = |name| ours.iter().find(|it| it.name == name).context("a kernel is missing");
    for (name, opcode) in LOOPS {
        print_loop(named(name)?, opcode)?;
    }
    let [plain, in_struct] = [named("plain")?, named("in_struct")?];
    let structs =
        in_struct.checked.instructions.len() as f64 / plain.checked.instructions.len() as f64;
    println!(
        "pointers in a struct: {structs:.2} times the code of plain ones (goal {STRUCT_GOAL})"
    );

    let candle = pairs_of(&candle::files(90, quick)?, stride)?;
    print_spread("code of candle's kernels", candle.iter(), Pair::growth);
    let overlapping = candle.iter().filter(|it| it.unchecked.loads_in_flight() >= 4);
    print_spread("loads in flight, where they have four or more", overlapping, Pair::overlap);
    let all = || ours.iter().chain(&candle);
    print_spread("time of ptxas, with our kernels too", all(), Pair::slowdown);

    let mut misses = Vec::from_iter((structs > STRUCT_GOAL).then_some("structs"));
    for pair @ Pair { name, unchecked, checked } in all() {
        if checked.spilled_bytes > unchecked.spilled_bytes {
            println!(
                "{name} spills {} bytes with {} registers, and did {} with {}",
                checked.spilled_bytes,
                checked.registers,
                unchecked.spilled_bytes,
                unchecked.registers
            );
        }
        let spills_too_much =
            checked.spilled_bytes > SPILL_GOAL * unchecked.spilled_bytes + FEW_WORDS;
        misses.extend((spills_too_much || pair.slowdown() > TIME_GOAL).then_some(&**name));
    }
    ensure!(misses.is_empty(), "over the goal: {}", misses.join(", "));
    Ok(())
}

fn compile_large(folder: &Path) -> Result<PathBuf> {
    let ptx = folder.join("large.ptx");
    let mut nvcc = Command::new(parts::newest_toolkit()?.join("bin/nvcc"));
    nvcc.args(["--ptx", "-arch=sm_80", "crates/xtask/kernels/large.cu", "-o"]).arg(&ptx);
    run(nvcc.current_dir(workspace()))?;
    Ok(ptx)
}

fn pairs_of(files: &[PathBuf], stride: usize) -> Result<Vec<Pair>> {
    let mut checked = samples(files, stride)?;
    checked.retain(|sample| sample.checked.is_ok());
    in_parallel(&checked, Pair::of)
}

fn print_loop(pair: &Pair, opcode: &str) -> Result<()> {
    let Pair { name, unchecked, checked } = pair;
    let inner =
        |code: &MachineCode| code.loops_around(opcode).min().context("a product has no loop");
    let (before, products_before) = inner(unchecked)?;
    let (after, products_after) = inner(checked)?;
    // Either may have been unrolled further.
    let growth = (after * products_before) as f64 / (before * products_after) as f64;
    println!(
        "inner loop of `{name}`: {growth:.2}, {before} to {after} instructions, {} to {} registers",
        unchecked.registers, checked.registers
    );
    Ok(())
}

fn print_spread<'p>(title: &str, pairs: impl Iterator<Item = &'p Pair>, ratio: fn(&Pair) -> f64) {
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let at = |percent: usize| pairs[(pairs.len() - 1) * percent / 100];
    println!(
        "{title}, of {}: least {:.2} ({}), first tenth {:.2}, median {:.2}, last tenth {:.2}, most {:.2} ({})",
        pairs.len(),
        ratio(at(0)),
        at(0).name,
        ratio(at(10)),
        ratio(at(50)),
        ratio(at(90)),
        ratio(at(100)),
        at(100).name,
    );
}
