//! Holding the tables of `cuvise-ptx` against real assemblers.

use std::fs;

use anyhow::{Context, Result, ensure};
use cuvise::ptx::{Fitter, Target};
use cuvise::{Arch, Policy, PtxVersion};

use crate::judge::{Judge, in_parallel};
use crate::shell;

/// Where an assembler is no judge. Two releases let a construct through for any GPU before it was
/// published, and one pragma is barred from the relocatable code that these checks compile.
const QUIRKS: [(&str, &str); 3] = [
    ("ptxas 11.7", "ld.shared::cluster"),
    ("ptxas 11.8", ".oob"),
    ("ptxas", "enable_smem_spilling"),
];

fn module(version: PtxVersion, target: &str, sample: &str) -> String {
    let (top, attribute, body) = match sample.split_at(1) {
        ("^", top) => (top, "", String::new()),
        ("@", attribute) if attribute.starts_with('.') => ("", attribute, String::new()),
        _ => ("", "", format!("{sample};")),
    };
    let registers = ".reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %r<8>; .reg .b64 %d<8>;";
    format!(
        ".version {version}\n.target {target}\n.address_size 64\n{top}\n.visible .entry k(.param .u32 p) {attribute} {{ {registers}\n{body}\n}}\n"
    )
}

pub fn check() -> Result<()> {
    let judges = Judge::assemblers()?;
    let mut wrong = in_parallel(&judges, releases)?.concat();

    let features =
        fs::read_to_string(shell::workspace().join("crates/cuvise-ptx/src/features.tsv"))?;
    let rows = features.lines().filter(|row| !row.is_empty() && !row.starts_with('#'));
    let mut samples: Vec<_> = rows
        .map(|row| row.split('\t').collect::<Vec<_>>())
        .map(|row| (row[3].split([' ', ':']).next().unwrap_or_default(), row[4]))
        .collect();
    let rewrites = fs::read_to_string(shell::workspace().join("tests/data/rewrites.txt"))?;
    samples.extend(
        rewrites
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|sample| ("100", sample)),
    );
    let chosen: Vec<_> = judges
        .iter()
        .filter(|judge| {
            ["11.7", "11.8", "12.2", "12.6", "12.9", "13.5"].contains(&&judge.name[6..])
        })
        .collect();
    wrong.extend(
        in_parallel(&samples, |(target, sample)| feature(&chosen, target, sample))?.concat(),
    );

    wrong.iter().for_each(|line| println!("{line}"));
    ensure!(wrong.is_empty(), "the tables are wrong in {} places", wrong.len());
    println!(
        "the tables agree with {} assemblers, and {} constructs with {}",
        judges.len(),
        samples.len(),
        chosen.len()
    );
    Ok(())
}

/// Checks a release's PTX limit, the GPUs it compiles for, and which targets build for each.
fn releases(judge: &Judge) -> Result<Vec<String>> {
    let (limit, mut wrong) = (judge.release.max_ptx(), Vec::new());
    let log = judge
        .compile(module(PtxVersion::new(9, 9), "sm_75", "ret").as_bytes(), "sm_75")?
        .err()
        .unwrap_or_default();
    if PtxVersion::limit_in_log(&log) != Some(limit) {
        wrong.push(format!("{}: the limit is not {limit}: {log}", judge.name));
    }
    let mut expect = |target: Target, gpu: Arch, expected: bool| -> Result<()> {
        let arch = format!("{gpu}{}", if target.to_string().ends_with('a') { "a" } else { "" });
        if judge.compile(module(limit, &target.to_string(), "ret").as_bytes(), &arch)?.is_ok()
            != expected
        {
            wrong.push(format!(
                "{}: {target} for {gpu} should be {}",
                judge.name,
                if expected { "taken" } else { "refused" }
            ));
        }
        Ok(())
    };
    for gpu in Arch::known().filter(|gpu| gpu.as_named_by(judge.release) == *gpu) {
        expect(gpu.into(), gpu, gpu.is_compiled_by(judge.release))?;
        // Whatever the fitter makes of any target must build.
        for name in ["52", "89", "90a", "100f", "101a", "110f", "120a"]
            .into_iter()
            .filter(|_| gpu.is_compiled_by(judge.release) && gpu.number() >= 86)
        {
            let ptx = module(PtxVersion::new(9, 5), &format!("sm_{name}"), "ret");
            let fitted = Fitter::new(judge.release, gpu).fit(&ptx)?;
            let target = cuvise::ptx::Outline::parse(fitted.text())?.target();
            expect(
                if target.builds_for(gpu) && target.arch() > gpu { gpu.into() } else { target },
                gpu,
                true,
            )?;
        }
    }
    Ok(wrong)
}

/// Fits a sample for old and new GPUs. What we fit must assemble, and what we refuse must not.
fn feature(judges: &[&Judge], target: &str, sample: &str) -> Result<Vec<String>> {
    let target: Target = target.parse().context("a row's first target")?;
    let written = if target.arch().number() < 100 && !target.to_string().ends_with('a') {
        Arch::new(100).into()
    } else {
        target
    };
    let (ptx, mut wrong) =
        (module(PtxVersion::new(9, 5), &written.to_string(), sample), Vec::new());
    let is_quirk = |judge: &Judge| {
        QUIRKS.iter().any(|(name, word)| judge.name.starts_with(name) && sample.contains(word))
    };
    for judge in judges.iter().filter(|judge| !is_quirk(judge)) {
        let mut gpus = [61, 75, 80, 89, 90, written.arch().number()].map(Arch::new).to_vec();
        gpus.dedup();
        for gpu in gpus.into_iter().filter(|gpu| gpu.is_compiled_by(judge.release)) {
            let fitter = Fitter::new(judge.release, gpu).policy(Policy::AllowPreVolta);
            let fitted = fitter.fit_anyway(&ptx)?;
            let target = cuvise::ptx::Outline::parse(fitted.text())?.target();
            let arch = if target.arch() == gpu { target } else { gpu.into() };
            match (fitted.doubt(), judge.compile(fitted.text().as_bytes(), &arch.to_string())?) {
                (None, Err(log)) => wrong.push(format!(
                    "{} {gpu}: `{sample}`: {}",
                    judge.name,
                    log.lines().next().unwrap_or_default()
                )),
                (Some(doubt), Ok(())) => wrong.push(format!(
                    "{} {gpu}: `{sample}` assembles, but: {}",
                    judge.name,
                    doubt.cause()
                )),
                _ => {}
            }
        }
    }
    Ok(wrong)
}
