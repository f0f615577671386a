//! How much machine code the checks add, beside the same kernel with none.

use anyhow::{Context, Result, ensure};

use super::machine_code::MachineCode;
use super::{Sample, samples};
use crate::judge::in_parallel;
use crate::{candle, shell};

const RELEASE: &str = "12.9";
const MEDIAN_GOAL: f64 = 1.35;

/// The inner loop of a matrix product.
struct Loop {
    file: &'static str,
    /// The instruction that it is for.
    opcode: &'static str,
    /// By what factor the checks may lengthen it.
    goal: f64,
}

const LOOPS: [Loop; 2] = [
    Loop { file: "kernels/sgemm.ptx", opcode: "FFMA", goal: 1.10 },
    Loop { file: "tests/data/triton/mm_fp16.ptx", opcode: "HMMA", goal: 2.0 },
];

struct Pair {
    name: String,
    unchecked: MachineCode,
    checked: MachineCode,
}

impl Pair {
    fn of(sample: &Sample) -> Result<Self> {
        let (text, plan) = sample.checked.clone()?;
        Ok(Self {
            name: sample.name.clone(),
            unchecked: MachineCode::of(&sample.original, &sample.name, RELEASE)?,
            checked: MachineCode::of(&text, &plan.entry, RELEASE)?,
        })
    }

    fn growth(&self) -> f64 {
        self.checked.instructions.len() as f64 / self.unchecked.instructions.len() as f64
    }

    fn spills_more(&self) -> bool {
        self.checked.spilled_bytes > self.unchecked.spilled_bytes
    }
}

pub fn bench() -> Result<()> {
    println!("ptxas {RELEASE} for sm_90, checked against unchecked");
    let mut misses = Vec::new();
    let mut products = Vec::new();
    for Loop { file, opcode, goal } in LOOPS {
        let pair = Pair::of(&samples(&shell::workspace().join(file), 1)?[0])?;
        let inner = |code: &MachineCode| {
            code.loop_around(opcode).with_context(|| format!("{file} has no loop"))
        };
        let (before, products_before) = inner(&pair.unchecked)?;
        let (after, products_after) = inner(&pair.checked)?;
        // Either may have been unrolled further.
        let growth = (after * products_before) as f64 / (before * products_after) as f64;
        println!(
            "{file}: inner loop {growth:.2} (goal {goal:.2}), {before} to {after} instructions, {} to {} registers",
            pair.unchecked.registers, pair.checked.registers
        );
        misses.extend((growth > goal).then_some(file));
        products.push(pair);
    }

    let files = candle::files(90, false)?;
    let all: Vec<_> = in_parallel(&files, |file| samples(file, 1))?.into_iter().flatten().collect();
    let mut pairs = in_parallel(&all, Pair::of)?;
    pairs.sort_by(|a, b| a.growth().total_cmp(&b.growth()));
    let at = |percent: usize| pairs[(pairs.len() - 1) * percent / 100].growth();
    println!(
        "candle's {} kernels: median {:.3} (goal {MEDIAN_GOAL}), first tenth {:.2}, last tenth {:.2}, most {:.2}",
        pairs.len(),
        at(50),
        at(10),
        at(90),
        at(100)
    );
    misses.extend((at(50) > MEDIAN_GOAL).then_some("candle's median"));

    let spilling: Vec<_> =
        pairs.iter().chain(&products).filter(|pair| pair.spills_more()).collect();
    println!("kernels with new spills: {}", spilling.len());
    for Pair { name, unchecked, checked } in &spilling {
        println!(
            "  {name}: {} to {} bytes, with {} registers",
            unchecked.spilled_bytes, checked.spilled_bytes, checked.registers
        );
    }
    misses.extend((!spilling.is_empty()).then_some("spills"));
    ensure!(misses.is_empty(), "over the goal: {}", misses.join(", "));
    Ok(())
}
