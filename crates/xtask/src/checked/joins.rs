//! Whether checked machine code joins a split warp wherever the unchecked code does.
//!
//! ptxas names the place where the lanes of a branch meet again, with `SSY` or `PBK` before sm_70 and
//! with `BSSY` after. A branch *splits* an instruction if both its ways lead there past no such place.
//! Each instruction is given its own line with `.loc`, which is how the two kernels are compared.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cuvise::ptx::internal::{syntax, typed};

use super::machine_code::{Assembler, Instruction, MachineCode};
use super::{Sample, our_files, samples};
use crate::candle;
use crate::judge::in_parallel;

const QUICK: [Assembler; 3] =
    [Assembler::new("12.9", 61), Assembler::new("12.9", 75), Assembler::new("12.9", 90)];

/// What a whole run adds to those.
const FURTHER: [Assembler; 4] = [
    Assembler::new("11.8", 52),
    Assembler::new("11.8", 70),
    Assembler::new("13.5", 86),
    Assembler::new("13.5", 120),
];

/// A quick run takes one of candle's kernels in so many, of those whose lanes meet.
const QUICK_STRIDE: usize = 8;

/// The instructions that need the lanes of a warp together.
const MEETINGS: [&str; 11] =
    ["BAR", "SHFL", "VOTE", "VOTEU", "MATCH", "REDUX", "HMMA", "IMMA", "DMMA", "LDSM", "STSM"];

const OPENERS: [&str; 4] = ["SSY", "PBK", "PCNT", "BSSY"];
const JUMPS: [&str; 6] = ["BRA", "BRX", "BRXU", "SYNC", "BRK", "CONT"];

/// A branch, and a meeting that both of its ways lead to. Both are lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fork {
    branch: usize,
    meeting: usize,
}

/// How the warp comes to each meeting of one kernel.
#[derive(Default)]
struct Joins {
    joined: BTreeSet<Fork>,
    split: BTreeSet<Fork>,
    /// The lines of all meetings.
    meetings: BTreeSet<usize>,
    /// Those where ptxas has lost track of the warp, and so gathers it with `WARPSYNC`.
    doubted: BTreeSet<usize>,
}

/// A stretch of code whose branches are joined at one place.
struct Region {
    inside: Vec<bool>,
    join: usize,
}

/// What came of comparing one kernel.
#[derive(Default)]
struct Verdict {
    joins: usize,
    losses: Vec<String>,
    /// Whether a strong load of the checks', or a panic, has led ptxas to gather the warp before a meeting.
    is_gathered: bool,
}

pub fn check(quick: bool) -> Result<()> {
    let further = if quick { &[][..] } else { &FURTHER };
    let mut lost = 0;
    for &assembler in QUICK.iter().chain(further) {
        let built_for = match assembler.gpu.number() {
            90.. => 90,
            _ if quick => 89,
            _ => 75,
        };
        let stride = if quick { QUICK_STRIDE } else { 1 };
        let mut all = with_meetings(&candle::files(built_for, quick)?, stride)?;
        all.extend(with_meetings(&our_files()?, 1)?);
        lost += count_losses(all, assembler)?;
    }
    ensure!(lost == 0, "checked kernels have lost joins");
    Ok(())
}

/// The same for the kernels of some files.
pub(super) fn check_files(files: &[PathBuf], assemblers: &[Assembler]) -> Result<()> {
    for &assembler in assemblers {
        ensure!(
            count_losses(with_meetings(files, 1)?, assembler)? == 0,
            "checked kernels have lost joins"
        );
    }
    Ok(())
}

/// Compares each kernel and its lean variant, and prints the outcome.
fn count_losses(mut all: Vec<Sample>, assembler: Assembler) -> Result<usize> {
    let lean = in_parallel(&all, Sample::lean)?;
    all.extend(lean);
    let verdicts = in_parallel(&all, |sample| compare(sample, assembler))?;
    let verdicts: Vec<_> = verdicts.into_iter().flatten().collect();
    let joins: usize = verdicts.iter().map(|verdict| verdict.joins).sum();
    let losses: Vec<_> = verdicts.iter().flat_map(|verdict| verdict.losses.first()).collect();
    println!(
        "ptxas {} for {}: {} kernels, half of them lean, have {joins} joins before a meeting, and {} lose one; \
             {} are gathered after a strong load or a panic; \
             {} more need a newer GPU",
        assembler.release,
        assembler.gpu,
        verdicts.len(),
        losses.len(),
        verdicts.iter().filter(|verdict| verdict.is_gathered).count(),
        all.len() - verdicts.len(),
    );
    losses.iter().for_each(|loss| println!("  {loss}"));
    ensure!(joins > 0, "no join was recognised, so the listing is not understood");
    Ok(losses.len())
}

/// One in `stride` of the kernels that can be checked and whose lanes meet, with their lines marked.
fn with_meetings(files: &[PathBuf], stride: usize) -> Result<Vec<Sample>> {
    let meets = |sample: &Sample| {
        let words = ["bar.", "barrier.", "shfl.", "vote.", "match.", "redux.", "mma.", "ldmatrix."];
        sample.checked.is_ok() && words.iter().any(|word| sample.original.contains(word))
    };
    let marked = |sample: Sample| sample.with_text(&with_lines(&sample.original)?);
    samples(files, 1)?.into_iter().filter(meets).step_by(stride).map(marked).collect()
}

/// Puts before each instruction a `.loc` that gives its line in the PTX.
fn with_lines(ptx: &str) -> Result<String> {
    let parsed = syntax::Module::parse(ptx)?;
    let module = typed::Module::new(ptx, &parsed.items);
    let file = 1 + parsed.items.iter().filter(|it| matches!(it, syntax::Item::File { .. })).count();
    let mut starts = Vec::new();
    for function in module.functions() {
        starts.extend(module.body(function)?.instructions().map(|it| it.span.start));
    }
    starts.sort_unstable();
    let mut text = String::new();
    let mut copied = 0;
    let mut line = 1;
    for start in starts {
        line += ptx[copied..start].matches('\n').count();
        text.extend([&ptx[copied..start], &format!(".loc\t{file} {line} 0\n")]);
        copied = start;
    }
    Ok(format!("{text}{}\n.file {file} \"lines\"\n", &ptx[copied..]))
}

/// `None` if the kernel cannot be fitted to this GPU.
fn compare(sample: &Sample, assembler: Assembler) -> Result<Option<Verdict>> {
    if !assembler.takes(&sample.original)? {
        return Ok(None);
    }
    let (text, plan) = sample.checked.clone()?;
    let before = Joins::of(&assembler.assemble(&sample.original, &sample.name)?);
    // The pass prints `.loc` with a space.
    let after = Joins::of(&assembler.assemble(&text.replace(".loc ", ".loc\t"), &plan.entry)?);

    let place = |line| {
        let Sample { name, variant, file, .. } = sample;
        format!("{name:.60} ({variant:?}), line {line} of {}", file.display())
    };
    // ptxas takes a loop with a strong load for a wait, and gathers the warp after it in place of joining
    // it. The checks add such loads where the kernel does wait, and for an index that can change.
    let strong_loads =
        |ptx: &str| ptx.matches("ld.volatile").count() + ptx.matches("ld.relaxed").count();
    let may_gather = strong_loads(&text) > strong_loads(&sample.original);
    let mut verdict = Verdict::default();
    for fork in before.joined.difference(&before.split) {
        verdict.joins += 1;
        if after.split.contains(fork) && !(may_gather && after.doubted.contains(&fork.meeting)) {
            let place = place(fork.meeting);
            verdict
                .losses
                .push(format!("{place}: the branch of line {} is not joined", fork.branch));
        }
    }
    // A panic with values keeps its branch, which is cheaper in a loop than a stop. Such a kernel has only
    // meetings that gather the warp themselves.
    let has_panics = sample.original.contains("cuvise-panic");
    for &line in before.meetings.difference(&before.doubted).filter(|it| after.doubted.contains(it))
    {
        match may_gather || has_panics {
            true => verdict.is_gathered = true,
            false => {
                verdict.losses.push(format!("{}: the warp is no longer known whole", place(line)))
            }
        }
    }
    Ok(Some(verdict))
}

impl Joins {
    fn of(code: &MachineCode) -> Self {
        let all = code.instructions.iter().enumerate();
        let successors: Vec<_> = (0..code.instructions.len()).map(|at| after(code, at)).collect();
        let region = |(at, _)| {
            let join = code.targets_of(at).next()?;
            Some(Region { inside: reached(&successors, at, &[join]), join })
        };
        let openers = all.clone().filter(|(_, it)| it.is_one_of(&OPENERS));
        let regions: Vec<_> = openers.filter_map(region).collect();
        let meetings: Vec<_> = all.clone().filter(|(_, it)| it.is_one_of(&MEETINGS)).collect();

        let mut joins = Self::default();
        joins.meetings.extend(meetings.iter().map(|(_, it)| it.line));
        for (at, instruction) in all {
            if is_about_convergence(instruction) {
                joins.doubted.insert(instruction.line);
                continue;
            }
            let [one, other] = successors[at][..] else { continue };
            let forks = |walls: &[usize]| {
                let [one, other] = [one, other].map(|way| reached(&successors, way, walls));
                let both = meetings.iter().filter(move |(at, _)| one[*at] && other[*at]);
                both.map(|(_, it)| Fork { branch: instruction.line, meeting: it.line })
            };
            let around = regions.iter().filter(|region| region.inside[at]);
            let walls: Vec<_> = around.map(|region| region.join).collect();
            joins.split.extend(forks(&walls));
            joins.joined.extend(forks(&[]));
        }
        joins
    }
}

fn is_about_convergence(instruction: &Instruction) -> bool {
    instruction.is("WARPSYNC") || ["BRA.DIV", "BRA.CONV"].contains(&&*instruction.opcode)
}

/// The instructions that can run next.
fn after(code: &MachineCode, at: usize) -> Vec<usize> {
    let instruction = &code.instructions[at];
    let is_jump = instruction.is_one_of(&JUMPS);
    // A second condition stands among the operands.
    let has_condition = instruction.guard.is_some()
        || is_about_convergence(instruction)
        || instruction.is("BRA") && instruction.operands.contains(',');
    let goes_on = has_condition || !is_jump && !instruction.is_one_of(&["EXIT", "RET", "BPT"]);
    let next = Some(at + 1).filter(|&next| goes_on && next < code.instructions.len());
    code.targets_of(at).filter(|_| is_jump).chain(next).collect()
}

/// For each instruction, whether a path from `start` comes to it past none of `walls`.
fn reached(successors: &[Vec<usize>], start: usize, walls: &[usize]) -> Vec<bool> {
    let mut found = vec![false; successors.len()];
    let mut pending = vec![start];
    while let Some(at) = pending.pop() {
        if at < found.len() && !walls.contains(&at) && !std::mem::replace(&mut found[at], true) {
            pending.extend(&successors[at]);
        }
    }
    found
}
