//! Measuring the fitter against real compilers, over folders of PTX.
//!
//! Each file is fitted for its own GPU and for older ones. The run fails if a judge refuses what we
//! fitted, or takes what we refused. It also fails if a file does not decode, or a kernel that is cut
//! out of it does not assemble.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cuvise::ptx::internal::cut::Builds;
use cuvise::ptx::internal::{syntax, typed};
use cuvise::ptx::{Fitter, Outline};
use cuvise::{Arch, Policy};

use crate::judge::{Judge, complaint, in_parallel};
use crate::parts;

/// The assemblers of a quick run.
const QUICK_RELEASES: [&str; 4] = ["11.2", "11.8", "12.2", "12.9"];

#[derive(Default)]
struct Verdict {
    passes_as_it_is: bool,
    passes_fitted: bool,
    refused: Option<String>,
    disagreement: Option<String>,
}

/// Every PTX file below the folders.
pub fn ptx_files(folders: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in folders {
        for entry in fs::read_dir(folder)? {
            match entry?.path() {
                path if path.is_dir() => files.extend(ptx_files(&[path])?),
                path if path.extension().is_some_and(|it| it == "ptx") => files.push(path),
                _ => {}
            }
        }
    }
    Ok(files)
}

/// The first statement of each function that the typed view does not know.
pub fn undecoded(ptx: &str) -> Result<Vec<&str>> {
    let parsed = syntax::Module::parse(ptx)?;
    let module = typed::Module::new(ptx, &parsed.items);
    let mut statements = Vec::new();
    for function in module.functions() {
        statements.extend(module.body(function)?.first_unknown().map(|span| &ptx[span]));
    }
    Ok(statements)
}

fn try_one(judge: &Judge, ptx: &[u8], gpu: Arch) -> Result<Verdict> {
    let fitter = Fitter::new(judge.release, gpu).policy(Policy::AllowPreVolta);
    let mut seen = BTreeMap::<Vec<u8>, Result<(), String>>::new();
    let mut ask = |text: &[u8]| -> Result<_> {
        if !seen.contains_key(text) {
            seen.insert(text.to_vec(), judge.compile_for(text, gpu)?);
        }
        Ok(seen[text].clone())
    };
    let mut verdict = Verdict { passes_as_it_is: ask(ptx)?.is_ok(), ..Verdict::default() };
    match fitter.fit(ptx) {
        Ok(fitted) => {
            verdict.disagreement = ask(fitted.text().as_bytes())?.err();
            verdict.passes_fitted = verdict.disagreement.is_none();
        }
        Err(refusal) => {
            let is_explained = refusal.line().is_some() && refusal.construct().is_some();
            let passes_anyway = match fitter.fit_anyway(ptx) {
                Ok(doubted) => ask(doubted.text().as_bytes())?.is_ok(),
                Err(_) => false,
            };
            let is_wrong = verdict.passes_as_it_is || passes_anyway || !is_explained;
            verdict.disagreement = is_wrong.then(|| format!("wrongly refused: {refusal}"));
            verdict.refused = refusal
                .construct()
                .map(|construct| construct.split_inclusive('.').take(3).collect());
        }
    }
    Ok(verdict)
}

/// What is wrong with a valid file's parts: each must decode, and each kernel assemble once cut out.
fn check_parts(references: &[Judge], ptx: &[u8], gpu: Arch, quick: bool) -> Result<Vec<String>> {
    let builds = Builds::new([ptx])?;
    let index = &builds.all()[0];
    let unknown = undecoded(index.text())?.into_iter();
    let mut problems: Vec<_> = unknown.map(|text| format!("`{text}` is not decoded")).collect();
    for kernel in index.kernel_names().take(if quick { 2 } else { usize::MAX }) {
        let cut = index.cut(&index.family(kernel));
        let mut complaints = Vec::new();
        for judge in references {
            let fitted = Fitter::new(judge.release, gpu).fit_anyway(&cut)?;
            match judge.compile_for(fitted.text().as_bytes(), gpu)? {
                Ok(()) => break,
                Err(log) => complaints.push(complaint(&log).to_owned()),
            }
        }
        if complaints.len() == references.len() {
            problems.push(format!("the cut of `{kernel}`: {}", complaints[0]));
        }
    }
    Ok(problems)
}

/// A file that a real assembler takes.
struct Sample {
    path: PathBuf,
    ptx: Vec<u8>,
    gpu: Arch,
}

pub fn sweep(folders: &[PathBuf], quick: bool) -> Result<()> {
    // A file counts only if the newest assembler, or the oldest for ancient PTX, takes it.
    let references = [Judge::ptxas("13.5")?, Judge::ptxas("11.8")?];
    let samples = samples_in(folders, &references)?;

    let problems = in_parallel(&samples, |Sample { path, ptx, gpu }| {
        let problems = check_parts(&references, ptx, *gpu, quick)?.into_iter();
        Ok(problems.map(|problem| format!("{}: {problem}", path.display())).collect::<Vec<_>>())
    })?;
    let problems = problems.concat();
    ensure!(problems.is_empty(), "{}", problems.join("\n"));

    let mut judges = if quick { Judge::each(&QUICK_RELEASES) } else { Judge::assemblers() }?;
    for driver in &parts::DRIVERS[..if quick { 1 } else { 3 }] {
        judges.push(Judge::jit(*driver)?);
    }
    println!("{:<18} {:>6} {:>9} {:>7} {:>8}", "judge", "cases", "as it is", "fitted", "refused");
    let mut refused = BTreeMap::<String, usize>::new();
    let mut disagreements = 0;
    for judge in &judges {
        for verdict in try_all(judge, &samples)? {
            disagreements += usize::from(verdict.disagreement.is_some());
            if let Some(construct) = verdict.refused {
                *refused.entry(construct).or_default() += 1;
            }
        }
    }
    refused.iter().for_each(|(construct, count)| println!("refused {count:>4} times: {construct}"));
    ensure!(disagreements == 0, "the fitter and the judges disagree {disagreements} times");
    Ok(())
}

fn samples_in(folders: &[PathBuf], [newest, oldest]: &[Judge; 2]) -> Result<Vec<Sample>> {
    let mut paths = ptx_files(folders)?;
    paths.sort();
    let samples = in_parallel(&paths, |path| {
        let ptx = fs::read(path)?;
        let gpu = Outline::parse(&ptx)
            .map_or(Arch::new(90), |outline| outline.target().arch().max(Arch::new(75)));
        let is_valid =
            newest.compile_for(&ptx, gpu)?.is_ok() || oldest.compile_for(&ptx, gpu)?.is_ok();
        Ok(is_valid.then_some(Sample { path: path.clone(), ptx, gpu }))
    })?;
    let samples: Vec<_> = samples.into_iter().flatten().collect();
    ensure!(!samples.is_empty(), "no valid PTX was found");
    println!("{} valid files of {}", samples.len(), paths.len());
    Ok(samples)
}

/// Fits each sample for one judge, and prints that judge's row of the table.
fn try_all(judge: &Judge, samples: &[Sample]) -> Result<Vec<Verdict>> {
    let mut cases = Vec::new();
    for sample in samples {
        // The file's own GPU, or the nearest that this release knows; and two older ones.
        let nearest = Arch::known().rfind(|&gpu| gpu <= sample.gpu && judge.has(gpu));
        let nearest = nearest.unwrap_or(sample.gpu);
        let older = [80, 75].map(Arch::new).into_iter().filter(|&gpu| gpu < nearest);
        cases.extend(older.chain([nearest]).map(|gpu| (sample, gpu)));
    }
    let verdicts = in_parallel(&cases, |&(sample, gpu)| try_one(judge, &sample.ptx, gpu))?;
    let as_is = verdicts.iter().filter(|verdict| verdict.passes_as_it_is).count();
    let fitted = verdicts.iter().filter(|verdict| verdict.passes_fitted).count();
    let refused = verdicts.iter().filter(|verdict| verdict.refused.is_some()).count();
    println!("{:<18} {:>6} {as_is:>9} {fitted:>7} {refused:>8}", judge.name, cases.len());
    for ((sample, gpu), verdict) in cases.iter().zip(&verdicts) {
        if let Some(log) = &verdict.disagreement {
            println!("  {} on {gpu}: {}", sample.path.display(), complaint(log));
        }
    }
    Ok(verdicts)
}
