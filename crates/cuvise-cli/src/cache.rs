//! `cuvise cache`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use cuvise::toolkit::Cache;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the figures as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete every entry, and the libraries that `exec` has unpacked
    Clear,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let cache = Cache::default();
    if let Some(Action::Clear) = arguments.action {
        cache.clear()?;
        crate::exec::remove_libraries(&cache)?;
    }
    let text = if arguments.json { format!("{:#}", to_json(&cache)) } else { describe(&cache) };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}

pub fn describe(cache: &Cache) -> String {
    let Some(folder) = cache.folder() else { return "off".into() };
    let usage = cache.usage();
    let mebibytes = |bytes| bytes as f64 / f64::from(1 << 20);
    let entries =
        format!("{} {}", usage.entries(), if usage.entries() == 1 { "entry" } else { "entries" });
    format!(
        "{}: {entries}, {:.1} of {} MiB",
        folder.display(),
        mebibytes(usage.bytes()),
        mebibytes(cache.limit())
    )
}

pub fn to_json(cache: &Cache) -> Value {
    let folder = cache.folder().map(|folder| folder.to_string_lossy());
    let usage = cache.usage();
    json!({ "folder": folder, "entries": usage.entries(), "bytes": usage.bytes(), "limit": cache.limit() })
}
