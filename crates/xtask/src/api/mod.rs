//! The listing of the public API in `api/`.

mod reference;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::shell::{cargo, run, workspace};

/// `cuvise-sys` is generated, and `bindings --check` holds it still.
const CRATES: [&str; 8] = [
    "cuvise",
    "cuvise-cudarc",
    "cuvise-device",
    "cuvise-exec",
    "cuvise-image",
    "cuvise-ptx",
    "cuvise-sim",
    "cuvise-toolkit",
];

/// Losing one of the other automatic traits breaks no program that we know of.
const NOISE: [&str; 4] = ["::Freeze for", "UnwindSafe for", "Unpin for", "StructuralPartialEq"];

/// Writes the listing. With `check`, it only compares.
pub fn list(check: bool) -> Result<()> {
    run(cargo()
        .args(["doc", "--quiet", "--no-deps", "--all-features", "--target-dir", "target/api"])
        .args(CRATES.map(|name| format!("--package={name}")))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json --deny warnings"))?;
    reference::check_hidden()?;
    for name in CRATES {
        let json = workspace().join(format!("target/api/doc/{}.json", name.replace('-', "_")));
        reference::check_examples(&json)?;
        let listing = listing_of(&json)?;
        let current = workspace().join(format!("api/{name}.txt"));
        if check {
            compare(name, &fs::read_to_string(current)?, &listing)?;
        } else {
            fs::write(current, listing)?;
        }
    }
    Ok(())
}

fn listing_of(json: &Path) -> Result<String> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.context("this Rust may need another release of the public-api crate")?;
    let mut lines: Vec<_> = api.items().map(|item| format!("{item}\n")).collect();
    lines.retain(|line| !NOISE.iter().any(|noise| line.contains(noise)));
    // An implemented trait says which methods there are.
    let mut is_in_trait_impl = false;
    lines.retain(|line| {
        let is_method = line.starts_with("pub fn") && !is_free_function(line);
        if !is_method && !line.starts_with("pub type") {
            is_in_trait_impl = line.starts_with("impl") && line.contains(" for ");
        }
        !(is_in_trait_impl && is_method)
    });
    Ok(lines.concat())
}

/// Whether the line declares a function whose path has modules of ours and no type.
fn is_free_function(line: &str) -> bool {
    let path = line.split(['(', '<']).next().unwrap_or(line);
    path.starts_with("pub fn cuvise") && !path.contains(char::is_uppercase)
}

fn compare(name: &str, old: &str, new: &str) -> Result<()> {
    if old == new {
        return Ok(());
    }
    old.lines().filter(|line| !new.contains(line)).for_each(|line| println!("-{line}"));
    new.lines().filter(|line| !old.contains(line)).for_each(|line| println!("+{line}"));
    bail!("the API of {name} changed; if that is meant, run `cargo xtask api`")
}
