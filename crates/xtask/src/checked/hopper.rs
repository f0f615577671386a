//! Hopper's kernels before the real assemblers: CUB's algorithms, and the loops of Triton's products.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::machine_code::{Assembler, MachineCode};
use super::{Sample, samples, sweep};
use crate::judge::{Judge, in_parallel};
use crate::shell::{run, workspace};
use crate::{corpus, parts};

const NEWEST: &str = "13.5";
const ASSEMBLERS: [Assembler; 2] = [Assembler::new("12.9", 90), Assembler::new(NEWEST, 90)];

/// How many times the original's instructions the main loop may have, with all its tests.
const GOAL: f64 = 1.25;

/// A quick run takes one form of each of CUB's algorithms.
pub fn check(quick: bool) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let files = in_parallel(&[90, 120], |&gpu| compile_cub(scratch.path(), gpu, quick))?;
    let refused = sweep::sweep("CUB for sm_90 and sm_120", &files, 1, &Judge::each(&[NEWEST])?)?;
    ensure!(refused == 0, "some of CUB's kernels are refused");

    let files = corpus::ptx_files(&[workspace().join("tests/data/triton/hopper")])?;
    let mut products = samples(&files, 1)?;
    products.retain(|it| it.checked.is_ok() && it.original.contains("wgmma"));
    products.sort_by(|a, b| a.file.cmp(&b.file));
    ensure!(!products.is_empty(), "none of Triton's products is accepted");
    for assembler in ASSEMBLERS {
        println!("main loops by ptxas {}, checked against unchecked", assembler.release);
        in_parallel(&products, |it| compare(it, assembler))?
            .iter()
            .for_each(|it| println!("  {it}"));
    }
    Ok(())
}

fn compile_cub(folder: &Path, gpu: u16, quick: bool) -> Result<PathBuf> {
    let ptx = folder.join(format!("cub.sm_{gpu}.ptx"));
    let mut nvcc = Command::new(parts::newest_toolkit()?.join("bin/nvcc"));
    nvcc.args(["--ptx", &format!("-arch=sm_{gpu}"), "crates/xtask/kernels/cub.cu", "-o"]).arg(&ptx);
    run(nvcc.args((!quick).then_some("-DALL")).current_dir(workspace()))?;
    Ok(ptx)
}

/// Gives the figures, unless they miss a goal.
fn compare(sample: &Sample, assembler: Assembler) -> Result<String> {
    // The right launches of a warp-specialised kernel take the lean variant.
    let (text, plan) = match sample.original.contains("setmaxnreg") {
        true => sample.lean()?.checked?,
        false => sample.checked.clone()?,
    };
    let unchecked = assembler.assemble(&sample.original, &sample.name)?;
    let checked = assembler.assemble(&text, &plan.entry)?;
    let main_loop = |code: &MachineCode| {
        let loops = code.loops_around("HGMMA").map(|(instructions, _)| instructions);
        loops.min().context("a product has no loop")
    };
    let [before, after] = [main_loop(&unchecked)?, main_loop(&checked)?];
    let growth = after as f64 / before as f64;
    let figures = format!(
        "{}: {growth:.2}, {before} to {after} instructions; {} to {} registers, {} to {} bytes of spills",
        sample.file.file_stem().unwrap_or_default().display(),
        unchecked.registers,
        checked.registers,
        unchecked.spilled_bytes,
        checked.spilled_bytes,
    );
    ensure!(growth <= GOAL && checked.spilled_bytes <= unchecked.spilled_bytes, "{figures}");
    ensure!(!checked.has_hindered_products, "ptxas has its products wait: {figures}");
    Ok(figures)
}
