//! `cuvise fit`.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use cuvise::ptx::{Change, Fitter, Refusal};
use cuvise::{Arch, Policy};
use cuvise_image::{EntryKind, Fatbin, Format};
use serde_json::{Value, json};

use crate::files;
use crate::machine::Machine;

#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, or a fatbin with PTX in it; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    machine: Machine,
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

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum PolicyName {
    /// With a warning, but not below sm_70
    Default,
    /// Never
    Strict,
    /// Below sm_70 too, where spinlocks can deadlock
    AllowPreVolta,
}

impl From<PolicyName> for Policy {
    fn from(name: PolicyName) -> Self {
        match name {
            PolicyName::Default => Self::Default,
            PolicyName::Strict => Self::Strict,
            PolicyName::AllowPreVolta => Self::AllowPreVolta,
        }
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
    let (driver, gpu) = arguments.machine.resolve();
    let fitter = Fitter::new(driver, gpu).policy(arguments.policy.into());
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
        print_changes(fitted.changes());
        if fitted.changes().is_empty() {
            eprintln!("it fits as it is");
        }
    }
    Ok(())
}

pub fn print_changes(changes: &[Change]) {
    for change in changes {
        anstream::eprintln!("\x1b[{}m{change}\x1b[0m", if change.is_warning() { 33 } else { 0 });
    }
}
