//! Holding the tables and the rewrites of `cuvise-ptx` against real assemblers.
//!
//! Thousands of instruction forms are fitted for each assembler and each target that it has. What
//! we call fitted must assemble. What we refuse must not, under the newest assembler at that
//! `.version`. Older ones are no judge of that, as some let a form through before it was published.

mod batch;
mod cccl;
mod forms;
mod releases;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cuvise::ptx::internal::{syntax, typed};
use cuvise::ptx::{Fitter, Target};
use cuvise::{Arch, CudaVersion, Policy, PtxVersion};

use self::batch::{Batch, Depth};
use self::forms::Form;
use crate::judge::{Judge, in_parallel};
use crate::{parts, shell};

/// The assemblers and the targets of a quick run.
const QUICK_RELEASES: [&str; 5] = ["11.2", "11.8", "12.2", "12.9", "13.5"];
const QUICK_TARGETS: [&str; 6] = ["sm_61", "sm_75", "sm_89", "sm_90a", "sm_100a", "sm_120f"];

/// Between them, these targets have every form.
const RICHEST_TARGETS: [&str; 6] =
    ["sm_90a", "sm_100a", "sm_103a", "sm_107a", "sm_110a", "sm_120a"];

/// The targets for the slow checks: those that generate code, and forms that need a module each.
const SLOW_TARGETS: [&str; 4] = ["sm_52", "sm_75", "sm_80", "sm_90"];

const OLD_HEADERS: [(&str, &str); 4] =
    [("3.2", "sm_35"), ("4.1", "sm_52"), ("5.0", "sm_61"), ("6.0", "sm_70")];

/// An assembler, and the header of what it is given.
#[derive(Clone, Copy)]
struct Level<'j> {
    judge: &'j Judge,
    version: PtxVersion,
    target: Target,
}

/// A form that we and an assembler disagree about.
struct Wrong {
    form: String,
    detail: String,
}

pub fn check(quick: bool, extra_forms: Option<&Path>) -> Result<()> {
    let judges = if quick { Judge::each(&QUICK_RELEASES) } else { Judge::assemblers() }?;
    let newest = &judges[judges.len() - 1];
    let with_headers: Vec<_> = judges.iter().filter(|judge| judge.reads_header()).collect();
    let wrong_releases = in_parallel(&with_headers, |judge| releases::check(judge))?.concat();
    ensure!(wrong_releases.is_empty(), "{}", wrong_releases.join("\n"));

    let read = |path| fs::read_to_string(shell::workspace().join(path));
    let samples = forms::parse(&read("tests/data/rewrites.txt")?);
    let ours = valid(newest, forms::parse(&read("crates/xtask/forms.txt")?))?;
    let mut theirs = cccl::forms(&parts::newest_toolkit()?)?;
    if let Some(path) = extra_forms {
        theirs.extend(forms::parse(&fs::read_to_string(path)?));
    }
    let theirs = valid(newest, theirs)?;
    println!("{} forms of our own and {} of others are valid", ours.len(), theirs.len());
    let (solo, forms): (Vec<_>, Vec<_>) = ours.into_iter().chain(theirs).partition(Form::is_solo);

    let levels = levels(&judges, quick)?;
    let try_level = |level: &Level<'_>| -> Result<Vec<Wrong>> {
        let mut wrong = level.compare(&forms, Depth::Parse, newest)?;
        let is_current = level.version == level.judge.release.max_ptx();
        if is_current && SLOW_TARGETS.contains(&&*level.target.to_string()) {
            wrong.extend(level.compare(&samples, Depth::Generate, newest)?);
            for form in solo.chunks(1) {
                wrong.extend(level.compare(form, Depth::Generate, newest)?);
            }
        }
        Ok(wrong)
    };
    let mut wrong: Vec<_> = in_parallel(&levels, try_level)?.into_iter().flatten().collect();
    wrong.extend(undecoded(&forms)?);
    report(wrong)?;
    println!("the tables agree with {} assemblers, under {} headers", judges.len(), levels.len());
    Ok(())
}

/// The forms that the newest assembler takes for some target.
fn valid(newest: &Judge, candidates: Vec<Form>) -> Result<Vec<Form>> {
    let version = newest.release.max_ptx();
    let (solo, forms): (Vec<_>, Vec<_>) = candidates.into_iter().partition(Form::is_solo);
    let refusals = in_parallel(&RICHEST_TARGETS, |target| {
        Batch::new(&forms, version, target.parse()?).refusals(newest, Depth::Parse)
    })?;
    let is_valid = |index: &usize| refusals.iter().any(|refused| !refused.contains_key(index));
    let mut valid: Vec<_> = (0..forms.len()).filter(is_valid).map(|it| forms[it].clone()).collect();
    for form in solo.chunks(1) {
        let refused =
            Batch::new(form, version, "sm_107".parse()?).refusals(newest, Depth::Generate)?;
        ensure!(refused.is_empty(), "`{}` is not valid: {refused:?}", form[0]);
    }
    valid.extend(solo);
    Ok(valid)
}

/// Each assembler at its own version with each of its targets, then the newest at older versions.
fn levels(judges: &[Judge], quick: bool) -> Result<Vec<Level<'_>>> {
    let names = Arch::known().flat_map(|arch| ["", "f", "a"].map(|end| format!("{arch}{end}")));
    let names = names.filter(|name| !quick || QUICK_TARGETS.contains(&&**name));
    let targets = names.map(|name| name.parse()).collect::<Result<Vec<Target>, _>>()?;
    let mut levels = Vec::new();
    let mut add = |judge, version, is_wanted: &dyn Fn(Target) -> bool| {
        let known = targets.iter().filter(|it| it.is_known_to(version) && is_wanted(**it));
        levels.extend(known.map(|&target| Level { judge, version, target }));
    };
    for judge in judges {
        add(judge, judge.release.max_ptx(), &|target| judge.has(target.arch()));
    }
    let newest = &judges[judges.len() - 1];
    let mut versions: Vec<_> = CudaVersion::known().map(CudaVersion::max_ptx).collect();
    versions.splice(..0, [3, 4, 5].map(|minor| PtxVersion::new(6, minor)));
    versions.dedup();
    versions.pop();
    for version in versions.into_iter().filter(|_| !quick) {
        let is_wanted = |target: Target| {
            let name = target.to_string();
            newest.has(target.arch())
                && [&SLOW_TARGETS[..], &RICHEST_TARGETS].concat().contains(&&*name)
        };
        add(newest, version, &is_wanted);
    }
    // rustc writes such headers, and the newest assemblers have no targets for them.
    let oldest =
        judges.iter().find(|judge| judge.reads_header()).context("no assembler reads a header")?;
    for (version, target) in OLD_HEADERS {
        levels.push(Level { judge: oldest, version: version.parse()?, target: target.parse()? });
    }
    Ok(levels)
}

impl Level<'_> {
    fn compare(&self, forms: &[Form], depth: Depth, newest: &Judge) -> Result<Vec<Wrong>> {
        let Self { judge, version, target } = *self;
        let written = Batch::new(forms, version, target);
        let fitter = Fitter::new(judge.release, target.arch()).policy(Policy::AllowPreVolta);
        // A header that was raised would hide what the table says of this one.
        let is_old = OLD_HEADERS.iter().any(|(old, _)| *old == version.to_string());
        let fitter = if is_old { fitter.limit(version) } else { fitter };
        let (fitted, unfit) = written.fit(&fitter)?;
        let describe = |index: usize, what: &str| Wrong {
            form: forms[index].to_string(),
            detail: format!("{} at {version} for {target}: {what}", judge.name),
        };
        let refused = fitted.refusals(judge, depth)?;
        let mut wrong: Vec<_> = refused.iter().map(|(&index, log)| describe(index, log)).collect();
        if judge.release == newest.release && !unfit.is_empty() {
            let refused = written.only(&unfit).refusals(judge, depth)?;
            let taken = unfit.iter().filter(|index| !refused.contains_key(index));
            wrong.extend(taken.map(|&index| describe(index, "it assembles, and we refuse it")));
        }
        Ok(wrong)
    }
}

/// The valid forms that the typed view does not understand, or prints as something else.
fn undecoded(forms: &[Form]) -> Result<Vec<Wrong>> {
    let text = Batch::new(forms, PtxVersion::new(9, 5), "sm_100".parse()?).text();
    let parsed = syntax::Module::parse(&text)?;
    let module = typed::Module::new(&text, &parsed.items);
    let mut wrong = Vec::new();
    for (function, form) in module.functions().zip(forms) {
        let body = module.body(function)?;
        let is_misprinted =
            |it: &typed::Instruction<'_>| !text[it.span.clone()].contains(&it.mnemonic.to_string());
        if body.first_unknown().is_some() || body.instructions().any(is_misprinted) {
            let detail = "the typed view does not know it".to_owned();
            wrong.push(Wrong { form: form.to_string(), detail });
        }
    }
    Ok(wrong)
}

fn report(wrong: Vec<Wrong>) -> Result<()> {
    let mut by_form = BTreeMap::<_, Vec<_>>::new();
    for Wrong { form, detail } in wrong {
        by_form.entry(form).or_default().push(detail);
    }
    for (form, details) in &by_form {
        println!("{form:.160}\t{} times, first {}", details.len(), details[0]);
    }
    ensure!(by_form.is_empty(), "the tables are wrong about {} forms", by_form.len());
    Ok(())
}
