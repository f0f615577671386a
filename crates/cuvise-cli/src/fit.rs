//! `cuvise fit`.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, ValueEnum};
use cuvise::ptx::{Change, Fitter, Refusal};
use cuvise::{Arch, CudaVersion, Driver, Policy};
use cuvise_image::{EntryKind, Fatbin, Format};
use serde_json::{Value, json};

use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, or a fatbin with PTX in it; `-` is standard input
    file: PathBuf,
    /// The driver's CUDA version (12.2) or its own (535.104) [default: this machine's]
    #[arg(long)]
    driver: Option<CudaVersion>,
    /// The GPU's architecture (sm_86 or 8.6) [default: this machine's first]
    #[arg(long)]
    gpu: Option<Arch>,
    /// How far `.target` may be lowered for an older GPU
    #[arg(long, value_enum, default_value = "default")]
    policy: PolicyName,
    /// Write the PTX here instead of to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Print the outcome as JSON, with the PTX in it unless -o is given
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PolicyName {
    /// With a warning, but not below sm_70
    Default,
    /// Never
    Strict,
    /// Below sm_70 too, where spinlocks can deadlock
    AllowPreVolta,
}

impl Arguments {
    fn machine(&self) -> cuvise::Result<(CudaVersion, Arch)> {
        let driver =
            self.driver.map_or_else(|| Driver::load().map(|driver| driver.version()), Ok)?;
        Ok((
            driver,
            self.gpu.map_or_else(|| Driver::load()?.device(0).map(|device| device.arch()), Ok)?,
        ))
    }
}

/// The input itself, or from a fatbin the best PTX that fits, or failing that the best.
fn ptx_in<'a>(input: &'a [u8], fitter: &Fitter, gpu: Arch) -> Result<Cow<'a, [u8]>> {
    if Format::of(input) != Format::Fatbin {
        return Ok(input.into());
    }
    let fatbin = Fatbin::parse(input)?;
    let texts = fatbin
        .candidates(gpu)
        .into_iter()
        .filter(|entry| entry.kind() == EntryKind::Ptx)
        .map(|entry| entry.contents());
    let mut texts = texts.collect::<Result<Vec<_>, _>>()?;
    if texts.is_empty() {
        bail!(
            "the fatbin has no PTX to fit\n  fix: build it with `-gencode arch=compute_NN,code=compute_NN`"
        );
    }
    Ok(texts.swap_remove(texts.iter().position(|text| fitter.fit(text).is_ok()).unwrap_or(0)))
}

pub fn refusal_json(refusal: &Refusal) -> Value {
    json!({ "line": refusal.line(), "construct": refusal.construct(), "cause": refusal.cause(), "fix": refusal.fix() })
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (driver, gpu) = arguments.machine().unwrap_or_else(|error| {
        let message =
            format!("give --driver and --gpu, as this machine's own are unknown: {error}");
        crate::Command::command()
            .error(clap::error::ErrorKind::MissingRequiredArgument, message)
            .exit()
    });
    let fitter = Fitter::new(driver, gpu).policy(match arguments.policy {
        PolicyName::Default => Policy::Default,
        PolicyName::Strict => Policy::Strict,
        PolicyName::AllowPreVolta => Policy::AllowPreVolta,
    });
    let mut report = json!({ "driver": driver.to_string(), "gpu": gpu.to_string(), "fitted": false, "changes": [], "refusal": null, "ptx": null });
    let outcome = fit(arguments, &fitter, gpu, &mut report);
    if !arguments.json {
        let (name, limit) = (arguments.file.display(), driver.max_ptx());
        return outcome.map(|()| ExitCode::SUCCESS).map_err(|error| match error.is::<Refusal>() {
            true => anyhow::anyhow!(
                "cannot fit {name} to {gpu} on CUDA {driver} (PTX up to {limit})\n  {error}"
            ),
            false => error,
        });
    }
    if let Err(error) = &outcome {
        let other = || json!({ "line": null, "construct": null, "cause": format!("{error:#}"), "fix": null });
        report["refusal"] = error.downcast_ref().map_or_else(other, refusal_json);
    }
    report["fitted"] = outcome.is_ok().into();
    writeln!(io::stdout(), "{report:#}")?;
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn fit(arguments: &Arguments, fitter: &Fitter, gpu: Arch, report: &mut Value) -> Result<()> {
    let input = files::read(&arguments.file)?;
    let ptx = ptx_in(&input, fitter, gpu)?;
    let fitted = fitter.fit(&ptx)?;
    match arguments.output.as_ref().filter(|path| *path != "-") {
        Some(path) => files::write(path, fitted.text().as_bytes())?,
        None if arguments.json => report["ptx"] = fitted.text().into(),
        None => io::stdout().write_all(fitted.text().as_bytes())?,
    }
    let describe =
        |change: &Change| json!({ "message": change.to_string(), "warning": change.is_warning() });
    report["changes"] = fitted.changes().iter().map(describe).collect();
    if !arguments.json {
        for change in fitted.changes() {
            anstream::eprintln!(
                "\x1b[{}m{change}\x1b[0m",
                if change.is_warning() { 33 } else { 0 }
            );
        }
        if fitted.changes().is_empty() {
            eprintln!("it fits as it is");
        }
    }
    Ok(())
}
