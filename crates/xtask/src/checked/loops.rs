//! What the tests of a lean kernel cost in its hot loop, where its addresses come from loaded indices.

use anyhow::{Context, Result, ensure};

use super::machine_code::{Assembler, MachineCode};
use super::{Sample, samples};
use crate::shell::workspace;

const ASSEMBLERS: [Assembler; 2] = [Assembler::new("12.9", 80), Assembler::new("12.9", 90)];

/// How many times the original's instructions a lean loop may take for each element.
const GOAL: f64 = 1.25;

/// The kernels of `kernels/indexed.cu`, each with the instruction that it runs once for each element.
const KERNELS: [(&str, &str); 7] = [
    ("spmv_thread", "FFMA"),
    ("spmv_warp", "FFMA"),
    ("spmv_long", "FFMA"),
    ("embedding", "STG"),
    ("embedding_long", "STG"),
    ("gather", "STG"),
    ("scatter", "STG"),
];

/// The loop that takes the most elements in a round.
struct HotLoop {
    instructions: usize,
    elements: usize,
}

impl HotLoop {
    fn of(code: &MachineCode, opcode: &str) -> Result<Self> {
        let widest = code.loops_around(opcode).max_by_key(|(_, elements)| *elements);
        let (instructions, elements) = widest.context("a kernel has no loop")?;
        Ok(Self { instructions, elements })
    }

    fn cost(&self) -> f64 {
        self.instructions as f64 / self.elements as f64
    }
}

pub fn bench() -> Result<()> {
    let all = samples(&[workspace().join("kernels/indexed.ptx")], 1)?;
    let mut misses = Vec::new();
    for assembler in ASSEMBLERS {
        let Assembler { release, gpu } = assembler;
        println!("ptxas {release} for {gpu}, lean against unchecked");
        for (name, opcode) in KERNELS {
            let sample = all.iter().find(|it| it.name == name).context("a kernel is missing")?;
            if measure(&sample.lean()?, opcode, assembler)? > GOAL {
                misses.push(format!("{name} on {gpu}"));
            }
        }
    }
    ensure!(misses.is_empty(), "hot loops over the goal of {GOAL}: {}", misses.join(", "));
    Ok(())
}

/// Prints how the hot loop has grown, and gives that for each element.
fn measure(sample: &Sample, opcode: &str, assembler: Assembler) -> Result<f64> {
    let (text, plan) = sample.checked.clone()?;
    let unchecked = assembler.assemble(&sample.original, &sample.name)?;
    let lean = assembler.assemble(&text, &plan.entry)?;
    let before = HotLoop::of(&unchecked, opcode)?;
    let after = HotLoop::of(&lean, opcode)?;
    let growth = after.cost() / before.cost();
    println!(
        "hot loop of `{}`: {growth:.2}, {} to {} instructions in a round, and {} to {} elements; \
         the kernel has {} to {} instructions, and {} to {} registers",
        sample.name,
        before.instructions,
        after.instructions,
        before.elements,
        after.elements,
        unchecked.instructions.len(),
        lean.instructions.len(),
        unchecked.registers,
        lean.registers,
    );
    Ok(growth)
}
