//! Which real kernels the pass accepts, and whether real assemblers take what it makes of them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use cuvise::Arch;
use cuvise::ptx::{Fitter, Outline};

use super::{Sample, samples};
use crate::judge::{Judge, complaint, in_parallel};
use crate::{candle, corpus, shell};

const ASSEMBLERS: [&str; 2] = ["11.8", "12.9"];

/// A quick run takes one of candle's kernels in so many.
const QUICK_STRIDE: usize = 16;

/// How many of other people's kernels must be accepted.
const GOAL: f64 = 0.98;

/// What a refusal says if the kernel uses no feature that checks are known to lack.
const UNPLANNED: [&str; 3] = ["not understand", "not understood", "is not one of its space"];

enum Fate {
    /// No assembler takes the original.
    Invalid,
    Accepted,
    /// For a feature that checks lack.
    Excluded(String),
    Refused(String),
    /// An assembler takes the original, and not our result.
    Broken(String),
}

pub fn check(folders: &[PathBuf], quick: bool) -> Result<()> {
    let judges = Judge::each(&ASSEMBLERS)?;
    let (arch, stride) = if quick { (89, QUICK_STRIDE) } else { (80, 1) };
    let files = candle::files(arch, quick)?;
    ensure!(sweep("candle", &files, stride, &judges)? == 0, "some of candle's kernels are refused");

    let mut files = corpus::ptx_files(&[shell::workspace().join("tests/data/triton")])?;
    files.retain(|it| !it.ends_with("matmul_by_own_maps.ptx"));
    ensure!(sweep("Triton", &files, 1, &judges)? == 0, "some of Triton's kernels are refused");

    for folder in folders {
        let files = corpus::ptx_files(&[folder])?;
        sweep(&folder.display().to_string(), &files, if quick { 2 } else { 1 }, &judges)?;
    }
    Ok(())
}

/// Gives how many kernels were not accepted, for whatever reason.
pub fn sweep(title: &str, files: &[PathBuf], stride: usize, judges: &[Judge]) -> Result<usize> {
    let samples = samples(files, stride)?;
    let fates = in_parallel(&samples, |sample| match fate_of(sample, judges)? {
        Fate::Accepted => fate_of(&sample.lean()?, &judges[judges.len() - 1..]),
        fate => Ok(fate),
    })?;
    let count = |is_one: fn(&Fate) -> bool| fates.iter().filter(|fate| is_one(fate)).count();
    let accepted = count(|fate| matches!(fate, Fate::Accepted));
    let broken = count(|fate| matches!(fate, Fate::Broken(_)));
    let eligible = accepted + broken + count(|fate| matches!(fate, Fate::Refused(_)));
    println!(
        "{title}: {accepted} of {eligible} kernels are accepted and assemble; {} more use a refused feature, and {} are invalid",
        count(|fate| matches!(fate, Fate::Excluded(_))),
        count(|fate| matches!(fate, Fate::Invalid)),
    );
    for (sample, fate) in samples.iter().zip(&fates) {
        if let Fate::Excluded(why) | Fate::Refused(why) | Fate::Broken(why) = fate {
            println!("  {:.60} in {}: {why}", sample.name, sample.file.display());
        }
    }
    ensure!(broken == 0, "an assembler refuses what the pass has made");
    ensure!(accepted as f64 >= GOAL * eligible as f64, "that is under {}%", GOAL * 100.0);
    Ok(samples.len() - accepted)
}

fn fate_of(sample: &Sample, judges: &[Judge]) -> Result<Fate> {
    let Ok(outline) = Outline::parse(&sample.original) else { return Ok(Fate::Invalid) };
    let gpu = outline.target().arch().max(Arch::new(75));
    let mut fate = Fate::Invalid;
    for judge in judges.iter().filter(|judge| judge.has(gpu)) {
        let assemble = |text: &str| match Fitter::new(judge.release, gpu).fit(text) {
            Ok(fitted) => judge.compile_for(fitted.text().as_bytes(), gpu),
            Err(refusal) => Ok(Err(refusal.cause())),
        };
        let is_valid = || assemble(&sample.original).map(|ruling| ruling.is_ok());
        match &sample.checked {
            Ok((text, _)) => match assemble(text)? {
                Ok(()) => fate = Fate::Accepted,
                Err(log) if is_valid()? => {
                    return Ok(Fate::Broken(format!("{}: {}", judge.name, complaint(&log))));
                }
                Err(_) => {}
            },
            Err(refusal) if is_valid()? => {
                let cause = refusal.cause();
                let is_planned = !UNPLANNED.iter().any(|words| cause.contains(words));
                return Ok(if is_planned { Fate::Excluded(cause) } else { Fate::Refused(cause) });
            }
            Err(_) => {}
        }
    }
    Ok(fate)
}
