//! The findings as text and as JSON.

use std::fmt::{Display, Write};

use cuvise::Device;
use cuvise::toolkit::{Cache, Place, Toolkit};
use serde_json::{Map, Value, json};

use super::{Findings, Problem, Trial};
use crate::cache;
use crate::style::{BAD, HEADING, WARNING};

/// How many installs are listed without `--verbose`.
const SHORT_LIST: usize = 4;

pub(super) fn text(findings: &Findings, verbose: bool) -> String {
    let Findings { driver, gpus, toolkits, version, arch, compiler, trials, problems } = findings;
    let mut text = String::new();
    let mut row = |label: &str, value: &dyn Display| {
        let value = value.to_string().replace("\n  ", "\n         ");
        let _ = writeln!(text, "{HEADING}{label:8}{HEADING:#} {value}");
    };
    row("driver", driver.as_ref().map_or(&"none" as &dyn Display, |driver| driver));
    for same in gpus.chunk_by(|one, other| !verbose && one.name().ok() == other.name().ok()) {
        let gpu = &same[0];
        let count = if same.len() > 1 { format!("{} x ", same.len()) } else { String::new() };
        let name = gpu.name().unwrap_or_default();
        let memory = gpu.total_memory().unwrap_or_default().div_ceil(1 << 30);
        let description = format!("{count}{name} ({}, {memory} GiB)", gpu.arch());
        row(&format!("GPU {}", gpu.ordinal()), &description);
    }

    let count = toolkits.iter().count();
    let listed = if verbose { usize::MAX } else { SHORT_LIST };
    for toolkit in toolkits.iter().take(listed) {
        row("toolkit", toolkit);
        if verbose {
            toolkit
                .components()
                .for_each(|(name, path)| row("", &format!("{name:9} {}", path.display())));
        } else {
            let names = Vec::from_iter(toolkit.components().map(|(name, _)| name.to_string()));
            row("", &names.join(" "));
        }
    }
    match count {
        0 => row("toolkit", &"none"),
        _ if count > listed => {
            row("", &format!("and {} more, which --verbose lists", count - listed))
        }
        _ => {}
    }
    for place in toolkits.places().iter().filter(|_| verbose) {
        let result = if place.has_toolkit() { "found" } else { "nothing" };
        row("tried", &format!("{} ({}): {result}", place.path().display(), place.origin()));
    }
    if let Ok(choice) = compiler.choice() {
        row("chosen", choice.toolkit());
        row("", &format!("for {arch} on driver {version}: {}", choice.reason()));
    }
    row("cache", &cache::describe(&Cache::default()));
    for Trial { name, outcome } in trials {
        match outcome {
            Some(done) => row("trial", &format!("{name}: {done}")),
            None => row("trial", &format!("{name}: {BAD}failed{BAD:#}")),
        }
    }
    for Problem { cause, fix } in problems {
        row("problem", &format!("{cause}\n  {WARNING}fix:{WARNING:#} {fix}"));
    }
    if problems.is_empty() {
        row("problem", &"none");
    }
    text
}

pub(super) fn json(findings: &Findings) -> Value {
    let Findings { driver, gpus, toolkits, version, arch, compiler, trials, problems } = findings;
    let gpu = |gpu: &Device| {
        json!({
            "name": gpu.name().ok(),
            "arch": gpu.arch().to_string(),
            "memory": gpu.total_memory().ok(),
        })
    };
    let place = |place: &Place| {
        json!({
            "origin": place.origin().to_string(),
            "path": place.path().to_string_lossy(),
            "found": place.has_toolkit(),
        })
    };
    let trial = |trial: &Trial| json!({ "name": trial.name, "passed": trial.outcome.is_some() });
    let problem = |problem: &Problem| json!({ "cause": problem.cause, "fix": problem.fix });
    json!({
        "driver": driver.as_ref().map(|driver| json!({
            "path": driver.origin(),
            "version": driver.version().to_string(),
            "max_ptx": driver.max_ptx().to_string(),
            "gpus": Vec::from_iter(gpus.iter().map(gpu)),
        })),
        "toolkits": Vec::from_iter(toolkits.iter().map(toolkit)),
        "choice": compiler.choice().ok().map(|choice| json!({
            "driver": version.to_string(),
            "gpu": arch.to_string(),
            "toolkit": toolkit(choice.toolkit()),
            "reason": choice.reason(),
        })),
        "places": Vec::from_iter(toolkits.places().iter().map(place)),
        "cache": cache::to_json(&Cache::default()),
        "trials": Vec::from_iter(trials.iter().map(trial)),
        "problems": Vec::from_iter(problems.iter().map(problem)),
    })
}

fn toolkit(toolkit: &Toolkit) -> Value {
    let components =
        toolkit.components().map(|(name, path)| (name.to_string(), path.to_string_lossy().into()));
    json!({
        "origin": toolkit.origin().to_string(),
        "root": toolkit.root().to_string_lossy(),
        "release": toolkit.release().map(|release| release.to_string()),
        "components": Map::from_iter(components),
    })
}
