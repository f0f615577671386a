//! `cuvise fit`.

mod select;

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use cuvise::ptx::{Change, Refusal};
use cuvise::{Arch, CudaVersion, Policy};
use serde_json::{Value, json};

use self::select::{LeftOut, Module, Outcome, Request};
use crate::files;
use crate::machine::Machine;
use crate::remark;
use crate::style::WARNING;

#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, or a fatbin, object, archive, program or shared library with PTX in it; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    machine: Machine,
    /// How far `.target` may be lowered for an older GPU
    #[arg(long, value_enum, default_value = "default")]
    policy: PolicyName,
    /// Keep only this kernel and what it reaches; may be repeated
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Leave out, and list, the kernels that cannot be fitted or checked
    #[arg(long)]
    skip_unfit: bool,
    /// Put in the checks that `Library::checked` does. Each kernel gains a parameter
    #[arg(long)]
    checked: bool,
    /// Write the PTX here instead of to standard output. Several modules need a folder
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

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (driver, gpu) = arguments.machine.resolve();
    let request = Request {
        driver,
        gpu,
        policy: arguments.policy.into(),
        kernels: &arguments.kernel,
        skips_unfit: arguments.skip_unfit,
        is_checked: arguments.checked,
    };
    let output = arguments.output.as_deref().filter(|path| *path != "-");
    let outcome = files::read(&arguments.file).and_then(|input| {
        let outcome = request.fit(&arguments.file.display().to_string(), &input)?;
        output.iter().try_for_each(|path| save(&outcome.modules, &arguments.file, path))?;
        Ok(outcome)
    });
    if arguments.json {
        writeln!(io::stdout(), "{:#}", to_json(driver, gpu, &outcome, output.is_none()))?;
        return Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let outcome = outcome.map_err(|error| match error.is::<Refusal>() {
        true => anyhow::anyhow!(
            "cannot fit {} to {gpu} on CUDA {driver} (PTX up to {})\n  {error}",
            arguments.file.display(),
            driver.max_ptx()
        ),
        false => error,
    })?;
    if output.is_none() {
        io::stdout().write_all(only(&outcome.modules)?.text.as_bytes())?;
    }
    print(&outcome);
    Ok(ExitCode::SUCCESS)
}

fn only(modules: &[Module]) -> Result<&Module> {
    match modules {
        [only] => Ok(only),
        _ => bail!(
            "the input has {} modules of PTX, and a PTX file holds one\n  fix: give -o a folder, \
             as in `-o fitted/`, or choose one module's kernels with --kernel",
            modules.len()
        ),
    }
}

/// Writes one file, or in a folder one for each module, numbered from 1.
fn save(modules: &[Module], input: &Path, path: &Path) -> Result<()> {
    if !path.is_dir() && !path.to_string_lossy().ends_with(std::path::is_separator) {
        return files::write(path, only(modules)?.text.as_bytes());
    }
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
    let stem = input.file_stem().filter(|_| input != "-").unwrap_or("module".as_ref()).display();
    modules.iter().zip(1..).try_for_each(|(module, number)| {
        files::write(&path.join(format!("{stem}.{number}.ptx")), module.text.as_bytes())
    })
}

fn print(outcome: &Outcome) {
    outcome.passed_over.iter().for_each(warn);
    for module in &outcome.modules {
        if let Some(source) = &module.source {
            remark(format_args!("from {source}:"));
        }
        print_changes(&module.changes);
        if module.changes.is_empty() {
            let what = if module.is_cut { "what is kept" } else { "it" };
            remark(format_args!("{what} fits as it is"));
        }
    }
    for LeftOut { name, is_kernel, cause, .. } in &outcome.left_out {
        let kind = if *is_kernel { "" } else { "the function " };
        warn(format_args!("left out {kind}`{name}`: {cause}"));
    }
}

fn warn(text: impl Display) {
    remark(format_args!("{WARNING}{text}{WARNING:#}"));
}

fn to_json(driver: CudaVersion, gpu: Arch, outcome: &Result<Outcome>, has_text: bool) -> Value {
    let mut report = json!({
        "driver": driver.to_string(),
        "gpu": gpu.to_string(),
        "fitted": outcome.is_ok(),
        "changes": [],
        "refusal": null,
        "ptx": null,
        "modules": [],
        "left_out": [],
        "passed_over": [],
    });
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(error) => {
            let refusal = error.downcast_ref::<Refusal>();
            let cause = refusal.map_or_else(|| format!("{error:#}"), Refusal::cause);
            report["refusal"] = refusal_json(&cause, refusal);
            return report;
        }
    };
    let change = |it: &Change| json!({ "message": it.to_string(), "warning": it.is_warning() });
    report["changes"] = outcome.modules.iter().flat_map(|it| &it.changes).map(change).collect();
    report["passed_over"] = outcome.passed_over.clone().into();
    let left_out = |it: &LeftOut| {
        let kind = if it.is_kernel { "kernel" } else { "function" };
        json!({ kind: it.name, "refusal": refusal_json(&it.cause, it.refusal.as_ref()) })
    };
    report["left_out"] = outcome.left_out.iter().map(left_out).collect();
    let text = |module: &Module| Value::from(has_text.then_some(&module.text[..]));
    match &outcome.modules[..] {
        [only] => report["ptx"] = text(only),
        several => {
            let describe = |it: &Module| json!({ "source": it.source, "ptx": text(it) });
            report["modules"] = several.iter().map(describe).collect();
        }
    }
    report
}

fn refusal_json(cause: &str, refusal: Option<&Refusal>) -> Value {
    json!({
        "line": refusal.map(Refusal::line),
        "construct": refusal.map(Refusal::construct),
        "cause": cause,
        "fix": refusal.map(Refusal::fix),
    })
}

pub fn print_changes(changes: &[Change]) {
    for change in changes {
        if change.is_warning() { warn(change) } else { remark(change) }
    }
}
