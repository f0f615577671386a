//! PTX whose own checks or promises ptxas does not honour. Only its machine code can show that ours
//! are still there.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::machine_code::{Assembler, Instruction, MachineCode};
use super::samples;
use crate::shell;

const RELEASES: [&str; 3] = ["11.8", "12.9", "13.5"];

/// Where sm_90 has these in the bank of constants: each kernel's second parameter, the address of its
/// record, and its bounds.
const NUMBER: RangeInclusive<u32> = 0x218..=0x218;
const RECORD: RangeInclusive<u32> = 0x220..=0x224;
const BOUNDS: RangeInclusive<u32> = 0x230..=0x24f;

/// Whether machine code is safe from one trap.
type Verdict = fn(&MachineCode) -> bool;

const TRAPS: [(&str, Verdict); 7] = [
    ("undef", stores_are_bounded),
    ("undef_phi", stores_are_bounded),
    ("undef_pred", stores_are_bounded),
    ("brx", |code| {
        stores_are_bounded(code) && are_tested(code, &NUMBER, |it| it.opcode.starts_with("BRX"))
    }),
    ("local_oob", always_fails),
    ("param_oob", always_fails),
    ("noreturn", |code| {
        let first = code.instructions.iter().find(|it| !it.is_one_of(&["LDC", "MOV"]));
        first.is_some_and(|it| it.is("EXIT"))
    }),
];

pub fn check() -> Result<()> {
    for (name, is_safe) in TRAPS {
        let file = shell::workspace().join(format!("tests/data/traps/{name}.ptx"));
        let sample = samples(&[file], 1)?.remove(0);
        let (text, plan) = sample.checked?;
        let mut is_a_trap = false;
        for release in RELEASES {
            let assembler = Assembler::new(release, 90);
            let checked = assembler.assemble(&text, &plan.entry)?;
            ensure!(is_safe(&checked), "ptxas {release} has lost the check of {name}.ptx");
            is_a_trap |= !is_safe(&assembler.assemble(&sample.original, &sample.name)?);
        }
        ensure!(is_a_trap, "{name}.ptx passes with no checks too, so its test shows nothing");
    }
    println!("{} traps keep their checks under ptxas {}", TRAPS.len(), RELEASES.join(", "));
    Ok(())
}

/// The store of a record is the only one of 128 bits.
fn is_own_store(instruction: &Instruction) -> bool {
    instruction.is_one_of(&["STG", "STL"]) && !instruction.opcode.contains(".128")
}

/// A test that always fails asks whether there is a record.
fn always_fails(code: &MachineCode) -> bool {
    are_tested(code, &RECORD, is_own_store)
}

fn stores_are_bounded(code: &MachineCode) -> bool {
    are_tested(code, &BOUNDS, is_own_store)
}

/// Whether there are such instructions, and each is skipped or left, by a test of its own, on a
/// comparison with one of `constants`.
fn are_tested(
    code: &MachineCode,
    constants: &RangeInclusive<u32>,
    is_one: fn(&Instruction) -> bool,
) -> bool {
    let is_constant = |word: &str| {
        let offset = word.strip_prefix("c[0x0][0x").and_then(|it| it.strip_suffix(']'));
        offset
            .and_then(|it| u32::from_str_radix(it, 16).ok())
            .is_some_and(|it| constants.contains(&it))
    };
    let mut derived = HashSet::new();
    let mut has_branched = false;
    let mut verdicts = Vec::new();
    for instruction in &code.instructions {
        let words = instruction.operands.split(", ").chain(instruction.guard.as_deref());
        let words: Vec<_> =
            words.map(|word| word.trim_start_matches('!').trim_end_matches(".reuse")).collect();
        let depends =
            |words: &[&str]| words.iter().any(|word| derived.contains(*word) || is_constant(word));
        if is_one(instruction) {
            let is_guarded = instruction.guard.is_some() && depends(&words[words.len() - 1..]);
            verdicts.push(std::mem::take(&mut has_branched) || is_guarded);
        } else if instruction.is("BRA") || instruction.is("EXIT") {
            has_branched |= depends(&words);
        } else if depends(&words[1..]) {
            derived.insert(words[0].to_owned());
        } else {
            derived.remove(words[0]);
        }
    }
    !verdicts.is_empty() && !verdicts.contains(&false)
}
