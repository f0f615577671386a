//! The `cuvise` program. It exits with 0 on success, 1 if it refuses, and 2 for wrong usage. `exec`
//! becomes the program that it runs.

mod cache;
mod compile;
mod doctor;
mod exec;
mod files;
mod fit;
mod inspect;
mod machine;
mod new;
mod style;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use cuvise::toolkit;
use cuvise_image::ImageError;

use crate::style::ERROR;

/// Start a project, fit programs and GPU code to a CUDA driver, and diagnose a machine.
#[derive(Parser)]
#[command(name = "cuvise", version)]
enum Command {
    /// Start a project with a kernel, its launch and two tests
    New(new::Arguments),
    /// Run any program with its PTX fitted to the driver, or on the simulator
    Exec(exec::Arguments),
    /// Fit PTX to a driver and a GPU; the changes go to standard error
    Fit(fit::Arguments),
    /// Show the kernels in PTX, an image, a program or a library, and how many load where
    Inspect(inspect::Arguments),
    /// Compile CUDA C++ for a driver and a GPU, with the toolkit that suits them
    Compile(compile::Arguments),
    /// Show the driver, the GPUs and the toolkits, try them, and say how to fix any problem
    Doctor(doctor::Arguments),
    /// Show or empty the cache of compiled code
    Cache(cache::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::New(arguments) => new::run(&arguments),
        Command::Exec(arguments) => exec::run(&arguments),
        Command::Fit(arguments) => fit::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Compile(arguments) => compile::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Cache(arguments) => cache::run(&arguments),
    };
    let outcome = outcome.and_then(|code| Ok(io::stdout().flush().map(|()| code)?));
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` may stop early.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        // The message of one of our errors has those of its sources in it.
        let is_ours = |it: &(dyn Error + 'static)| {
            it.is::<cuvise::Error>() || it.is::<toolkit::Error>() || it.is::<ImageError>()
        };
        let depth = error.chain().position(is_ours).map_or(usize::MAX, |it| it + 1);
        let messages: Vec<_> = error.chain().take(depth).map(ToString::to_string).collect();
        remark(format_args!("{ERROR}error:{ERROR:#} {}", messages.join(": ")));
        ExitCode::FAILURE
    })
}

/// Prints a line to standard error. If that is closed or full, the work goes on without it.
fn remark(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}
