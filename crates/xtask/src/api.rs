//! The listing of the public API, in `api/`.

use std::fs;

use anyhow::{Context, Result, bail};

use crate::shell::{cargo, run, workspace};

/// `cuvise-sys` is generated, and `bindings --check` holds it still.
const CRATES: [&str; 6] =
    ["cuvise", "cuvise-cudarc", "cuvise-image", "cuvise-ptx", "cuvise-sim", "cuvise-toolkit"];

/// Losing one of the other automatic traits breaks no program that we know of.
const NOISE: [&str; 4] = ["::Freeze for", "UnwindSafe for", "Unpin for", "StructuralPartialEq"];

pub fn list(check: bool) -> Result<()> {
    run(cargo()
        .args(["doc", "--quiet", "--no-deps", "--all-features", "--target-dir", "target/api"])
        .args(CRATES.map(|name| format!("--package={name}")))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json --deny warnings"))?;
    fs::create_dir_all(workspace().join("api"))?;
    for name in CRATES {
        let json = workspace().join(format!("target/api/doc/{}.json", name.replace('-', "_")));
        let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
        let api = api.context("this Rust may need another release of the public-api crate")?;
        let mut lines: Vec<_> = api.items().map(|item| format!("{item}\n")).collect();
        lines.retain(|line| !NOISE.iter().any(|noise| line.contains(noise)));
        // An implemented trait says which methods there are.
        let mut is_trait = false;
        lines.retain(|line| {
            if !line.starts_with("pub fn") && !line.starts_with("pub type") {
                is_trait = line.starts_with("impl") && line.contains(" for ");
            }
            !(is_trait && line.starts_with("pub fn"))
        });

        let (path, listing) = (workspace().join(format!("api/{name}.txt")), lines.concat());
        if !check {
            fs::write(path, listing)?;
            continue;
        }
        let old = fs::read_to_string(path)?;
        if old != listing {
            old.lines().filter(|line| !listing.contains(line)).for_each(|line| println!("-{line}"));
            listing.lines().filter(|line| !old.contains(line)).for_each(|line| println!("+{line}"));
            bail!("the API of {name} changed; if that is meant, run `cargo xtask api`");
        }
    }
    Ok(())
}
