//! Holding the tables of versions and targets against a real assembler.

use anyhow::Result;
use cuvise::ptx::{Fitter, Target};
use cuvise::{Arch, PtxVersion};

use crate::judge::Judge;

fn module(version: PtxVersion, target: &str) -> String {
    format!(
        ".version {version}\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}\n"
    )
}

/// Checks a release's PTX limit, the GPUs it compiles for, and which targets build for each.
pub fn check(judge: &Judge) -> Result<Vec<String>> {
    let limit = judge.release.max_ptx();
    let mut wrong = Vec::new();
    let too_new = module(PtxVersion::new(9, 9), "sm_75");
    let log = judge.compile(too_new.as_bytes(), "sm_75")?.err().unwrap_or_default();
    if !log.contains(&format!("current version is '{limit}'")) {
        wrong.push(format!("{}: the limit is not {limit}: {log}", judge.name));
    }
    let mut expect = |target: Target, gpu: Arch, expected: bool| -> Result<()> {
        let arch = format!("{gpu}{}", if target.to_string().ends_with('a') { "a" } else { "" });
        if judge.compile(module(limit, &target.to_string()).as_bytes(), &arch)?.is_ok() != expected
        {
            let fate = if expected { "taken" } else { "refused" };
            wrong.push(format!("{}: {target} for {gpu} should be {fate}", judge.name));
        }
        Ok(())
    };
    for gpu in Arch::known().filter(|gpu| gpu.as_named_by(judge.release) == *gpu) {
        expect(gpu.into(), gpu, gpu.is_compiled_by(judge.release))?;
        if !gpu.is_compiled_by(judge.release) || gpu.number() < 86 {
            continue;
        }
        // Whatever the fitter makes of any target must build.
        for name in ["52", "89", "90a", "100f", "101a", "110f", "120a"] {
            let ptx = module(PtxVersion::new(9, 5), &format!("sm_{name}"));
            let fitted = Fitter::new(judge.release, gpu).fit(&ptx)?;
            let target = cuvise::ptx::Outline::parse(fitted.text())?.target();
            let is_renamed = target.builds_for(gpu) && target.arch() > gpu;
            expect(if is_renamed { gpu.into() } else { target }, gpu, true)?;
        }
    }
    Ok(wrong)
}
