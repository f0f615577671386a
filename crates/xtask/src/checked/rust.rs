//! What real assemblers make of kernels in Rust, beside the same kernels in C++.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::machine_code::{Assembler, MachineCode};
use super::{Sample, joins, samples, sweep};
use crate::judge::Judge;
use crate::parts;
use crate::shell::{run, workspace};

const JUDGES: [&str; 3] = ["11.2", "12.2", "13.5"];
const ASSEMBLERS: [Assembler; 4] = [
    Assembler::new("13.5", 80),
    Assembler::new("13.5", 90),
    Assembler::new("12.9", 75),
    Assembler::new("13.5", 120),
];

/// How many times the instructions of C++ a hot loop may take for each element.
const GOAL: f64 = 1.15;

/// The kernels of `twins.cu`, each with the instruction that it runs once for each element.
const TWINS: [(&str, &str); 3] = [("saxpy", "FFMA"), ("reduce", "LDG"), ("matmul", "FFMA")];

/// `ours` have come from `Embed`, the first with the twins. `foreign` are straight from rustc.
pub fn check(ours: &[PathBuf], foreign: &[PathBuf], quick: bool) -> Result<()> {
    let refused =
        sweep::sweep("kernels in Rust", &[ours, foreign].concat(), 1, &Judge::each(&JUDGES)?)?;
    ensure!(refused == 0, "some kernels in Rust are refused");
    let assemblers = &ASSEMBLERS[..if quick { 2 } else { ASSEMBLERS.len() }];
    joins::check_files(ours, assemblers)?;

    let scratch = tempfile::tempdir()?;
    let twins = |index: &str| {
        let ptx = scratch.path().join(format!("{index}.ptx"));
        let mut nvcc = Command::new(parts::newest_toolkit()?.join("bin/nvcc"));
        nvcc.args(["--ptx", "-arch=sm_75", &format!("-DIndex={index}"), "kernels/twins.cu"]);
        run(nvcc.arg("-o").arg(&ptx).current_dir(workspace()))?;
        anyhow::Ok(fs::read_to_string(ptx)?)
    };
    let twins = [twins("size_t")?, twins("unsigned")?];
    let all = samples(&ours[..1], 1)?;
    for &assembler in assemblers {
        println!(
            "hot loops by ptxas {} for {}, in instructions for each element",
            assembler.release, assembler.gpu
        );
        for (name, opcode) in TWINS {
            let sample = all.iter().find(|it| it.name == name).context("a kernel is missing")?;
            compare(sample, &twins, opcode, assembler)?;
        }
    }
    Ok(())
}

fn compare(
    sample: &Sample,
    [wide, narrow]: &[String; 2],
    opcode: &str,
    assembler: Assembler,
) -> Result<()> {
    let cost = |code: MachineCode| {
        let widest = code
            .loops_around(opcode)
            .max_by_key(|&(instructions, elements)| (elements, instructions));
        let (instructions, elements) = widest.context("a kernel has no loop")?;
        anyhow::Ok(instructions as f64 / elements as f64)
    };
    // A proved launch runs this, which has no branch to a panic.
    let (text, plan) = sample.lean()?.checked?;
    let proved = cost(assembler.assemble(&text, &plan.entry)?)?;
    let [unchecked, wide, narrow] =
        [&sample.original, wide, narrow].map(|ptx| cost(assembler.assemble(ptx, &sample.name)?));
    let [unchecked, wide, narrow] = [unchecked?, wide?, narrow?];
    let figures = format!(
        "{}: {:.2}, {proved:.2} proved against {wide:.2} in C++; {unchecked:.2} with Rust's checks, and \
         {narrow:.2} in C++ with 32-bit indices",
        sample.name,
        proved / wide,
    );
    println!("  {figures}");
    ensure!(proved <= GOAL * wide, "over the goal of {GOAL}: {figures}");
    Ok(())
}
