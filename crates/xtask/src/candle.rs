//! Production kernels: those of the candle project, built from the registry as its own build script
//! builds them. They stay in the cache of parts, and none is committed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use cuvise::Arch;
use cuvise::ptx::Fitter;
use cuvise::ptx::internal::cut::Builds;

use crate::judge::{Judge, complaint, in_parallel};
use crate::shell::{cargo, run};
use crate::{corpus, optimised, parts};

const VERSION: &str = "0.11.1";

const MODULES: [&str; 11] = [
    "affine",
    "binary",
    "cast",
    "conv",
    "fill",
    "indexing",
    "quantized",
    "reduce",
    "sort",
    "ternary",
    "unary",
];
const ARCHS: [u16; 3] = [89, 90, 120];

/// What `tests/outside/candle.rs` and `benches/library.rs` read.
const TESTED_MODULES: [&str; 8] =
    ["affine", "binary", "cast", "conv", "indexing", "quantized", "reduce", "unary"];
const TESTED_ARCHS: [u16; 2] = [89, 90];

/// A quick run judges one kernel in so many.
const QUICK_STRIDE: usize = 12;

/// Each driver and GPU, of which at least [`GOAL`] of the kernels must load.
const MACHINES: [(&str, u16); 2] = [("11.8", 89), ("12.2", 75)];
const GOAL: f64 = 0.98;

/// The PTX of one module for one GPU.
struct Built {
    arch: u16,
    path: PathBuf,
}

enum Fate {
    Loads,
    /// We refuse it, for this construct.
    Unfit(String),
    /// We fitted it, and the assembler has this against it.
    Refused(String),
}

/// Where the PTX is kept.
fn folder() -> Result<PathBuf> {
    Ok(parts::root()?.join(format!("candle-kernels-{VERSION}")))
}

fn build(modules: &[&str], archs: &[u16]) -> Result<Vec<Built>> {
    let folder = folder()?;
    let built =
        |(module, arch)| Built { arch, path: folder.join(format!("{module}.sm_{arch}.ptx")) };
    let all: Vec<_> =
        archs.iter().flat_map(|&arch| modules.iter().map(move |it| (*it, arch))).collect();
    let missing: Vec<_> = all.iter().copied().filter(|&it| !built(it).path.exists()).collect();
    if !missing.is_empty() {
        let sources = parts::crate_source("candle-kernels", VERSION)?.join("src");
        let nvcc = parts::newest_toolkit()?.join("bin/nvcc");
        fs::create_dir_all(&folder)?;
        in_parallel(&missing, |&(module, arch)| {
            let path = built((module, arch)).path;
            let partial = path.with_extension("partial");
            run(Command::new(&nvcc)
                .current_dir(&sources)
                .args(["--ptx", "--expt-relaxed-constexpr", "-std=c++17", "-O3", "-w", "-I."])
                .args([format!("-arch=sm_{arch}"), format!("{module}.cu"), "-o".into()])
                .arg(&partial))?;
            Ok(fs::rename(partial, path)?)
        })?;
    }
    Ok(all.into_iter().map(built).collect())
}

/// The files of every module for one GPU. A quick run has those that are built anyway.
pub fn files(arch: u16, quick: bool) -> Result<Vec<PathBuf>> {
    let modules = if quick { &TESTED_MODULES[..] } else { &MODULES };
    Ok(build(modules, &[arch])?.into_iter().map(|built| built.path).collect())
}

/// Puts what the tests and the benchmark read into `folder`.
pub fn copy_for_tests(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for Built { path, .. } in build(&TESTED_MODULES, &TESTED_ARCHS)? {
        fs::copy(&path, folder.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

pub fn check(quick: bool) -> Result<()> {
    let modules = if quick { &TESTED_MODULES[..] } else { &MODULES };
    let stride = if quick { QUICK_STRIDE } else { 1 };
    let built = build(modules, if quick { &TESTED_ARCHS } else { &ARCHS })?;
    // The typed view must know all that a compiler has emitted.
    for Built { path, .. } in &built {
        let text = fs::read_to_string(path)?;
        let unknown = corpus::undecoded(&text)?.first().copied();
        ensure!(unknown.is_none(), "{}: {unknown:?} is not decoded", path.display());
    }
    for (release, gpu) in MACHINES {
        let judge = Judge::ptxas(release)?;
        let mut fates = BTreeMap::<u16, Vec<_>>::new();
        for module in &built {
            fates.entry(module.arch).or_default().extend(fates_of(module, &judge, gpu, stride)?);
        }
        for (arch, fates) in fates {
            report(&format!("built for sm_{arch}, on sm_{gpu} by {}", judge.name), &fates)?;
        }
    }

    run(cargo()
        .args(["test", "--features=toolkits", "--test=candle", "--", "--show-output"])
        .env("CANDLE_PTX", folder()?)
        .env("CUVISE_PTXAS", parts::ptxas("12.9")?)
        .env("CANDLE_MODULES", modules.join(" "))
        .env("CANDLE_STRIDE", stride.to_string()))
}

pub fn bench() -> Result<()> {
    build(&["binary", "quantized"], &[89])?;
    run(Command::new(optimised::benchmark("library")?)
        .env("CANDLE_PTX", folder()?)
        .env("DRIVER_JIT", parts::driver(parts::DRIVERS[0].0)?))
}

/// Cuts out and fits kernels as a library does, and has each judged by itself.
fn fates_of(module: &Built, judge: &Judge, gpu: u16, stride: usize) -> Result<Vec<(String, Fate)>> {
    let gpu = Arch::new(gpu);
    let builds = Builds::new([fs::read(&module.path)?])?;
    let index = &builds.all()[0];
    let kernels: Vec<_> = index.kernel_names().step_by(stride).collect();
    in_parallel(&kernels, |&kernel| {
        let family = index.family(kernel);
        ensure!(family == [kernel], "`{kernel}` is tied to {family:?}");
        let fate = match Fitter::new(judge.release, gpu).fit(&index.cut(&family)) {
            Ok(fitted) => match judge.compile_for(fitted.text().as_bytes(), gpu)? {
                Ok(()) => Fate::Loads,
                Err(log) => Fate::Refused(complaint(&log).to_owned()),
            },
            Err(refusal) => Fate::Unfit(refusal.cause()),
        };
        Ok((kernel.to_owned(), fate))
    })
}

fn report(title: &str, fates: &[(String, Fate)]) -> Result<()> {
    let loading = fates.iter().filter(|(_, fate)| matches!(fate, Fate::Loads)).count();
    println!("{title}: {loading} of {} kernels load", fates.len());
    for (kernel, fate) in fates {
        match fate {
            Fate::Loads => {}
            Fate::Unfit(cause) => println!("  {kernel}: {cause}"),
            Fate::Refused(log) => anyhow::bail!("we fitted `{kernel}`, and it is refused: {log}"),
        }
    }
    ensure!(loading as f64 >= GOAL * fates.len() as f64, "that is under {}%", GOAL * 100.0);
    Ok(())
}
