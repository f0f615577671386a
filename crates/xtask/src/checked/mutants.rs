//! Taking each kind of check out of the pass in turn, to show that the seeded launches need it.
//!
//! A copy of the workspace is built once, with a switch for every kind patched into it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, output, run, workspace};

/// Each file of the pass, what it says, and what to say in its place. `off!("x")` holds for mutant `x`.
const PATCHES: [(&str, &str, &str); 10] = [
    (
        "emit/access.rs",
        "let condition = self.condition(first);",
        r#"let is_off = match (&test.bounds, first.target) {
            (Bounds::Searched, _) => off!("pointers from memory"),
            (Bounds::Either(_), _) => off!("a choice of arguments"),
            (Bounds::Below(Quantity::Extremes { .. }, _), _) => off!("extremes"),
            (Bounds::Below(Quantity::Index(..), _), Target::Argument(_)) => off!("indices of arguments"),
            (_, Target::Argument(_)) => off!("offsets from arguments"),
            (_, Target::Variable(_, storage)) => match storage.space {
                Space::Shared if storage.bytes.is_none() => off!("dynamic shared memory"),
                Space::Shared => off!("shared variables"),
                Space::Local => off!("local variables"),
                Space::Const => off!("constants"),
                Space::Param => off!("parameters"),
                _ => off!("global variables"),
            },
            _ => false,
        };
        if is_off {
            return;
        }
        let condition = self.condition(first);"#,
    ),
    (
        "emit/access.rs",
        "= test.alignment {",
        r#"= test.alignment.filter(|_| !off!("alignment on the GPU")) {"#,
    ),
    (
        "emit/search.rs",
        "need.intent != Intent::Read",
        r#"need.intent != Intent::Read && !off!("rights in the table")"#,
    ),
    (
        "emit/mod.rs",
        "if self.fail_in_place_of(",
        r#"if !off!("traps and assertions") && self.fail_in_place_of("#,
    ),
    ("emit/mod.rs", "polls.contains(&at)", r#"polls.contains(&at) && !off!("loops that wait")"#),
    (
        "emit/mod.rs",
        "statements.contains(&at)",
        r#"statements.contains(&at) && !off!("barriers with a count")"#,
    ),
    ("emit/operands.rs", "BrxIdx => {", r#"BrxIdx if !off!("branch tables") => {"#),
    (
        "plan.rs",
        "address & self.misalignment != 0",
        r#"address & self.misalignment != 0 && !off!("alignment on the host")"#,
    ),
    ("plan.rs", "if self.writes {", r#"if self.writes && !off!("rights of arguments") {"#),
    (
        "mod.rs",
        "mod allow;",
        r#"macro_rules! off { ($name:expr) => { std::env::var("MUTANT").is_ok_and(|it| it == $name) }; }
        mod allow;"#,
    ),
];

const PASS: &str = "crates/cuvise-ptx/src/check";

fn patched(text: &str, old: &str, new: &str) -> Result<String> {
    ensure!(text.matches(old).count() == 1, "the pass no longer says `{old}` once");
    Ok(text.replace(old, new))
}

fn copy_workspace(to: &Path) -> Result<()> {
    let listing = output(
        Command::new("git")
            .args(["ls-files", "-co", "--exclude-standard"])
            .current_dir(workspace()),
    )?;
    for file in listing.lines().filter(|file| workspace().join(file).exists()) {
        let copy = to.join(file);
        fs::create_dir_all(copy.parent().context("a file has no folder")?)?;
        fs::copy(workspace().join(file), copy)?;
    }
    Ok(())
}

pub fn mutants() -> Result<()> {
    let copy = tempfile::tempdir()?;
    copy_workspace(copy.path())?;
    for (file, old, new) in PATCHES {
        let path = copy.path().join(PASS).join(file);
        fs::write(&path, patched(&fs::read_to_string(&path)?, old, new)?)?;
    }
    let launches = || {
        let mut command = cargo();
        command.args(["test", "--quiet", "--test=checked", "seeded"]).current_dir(&copy);
        command.env("CARGO_TARGET_DIR", workspace().join("target/mutants"));
        command
    };
    run(&mut launches())?;

    let names = PATCHES.iter().flat_map(|(.., new)| new.split("off!(\"").skip(1));
    let mut survivors = Vec::new();
    for name in names.filter_map(|rest| rest.split('"').next()) {
        let outcome = launches().env("MUTANT", name).output()?;
        let is_noticed = String::from_utf8_lossy(&outcome.stdout).contains("with checks: ");
        println!(
            "without the checks of {name}: {}",
            if is_noticed { "the launches fail" } else { "NOT NOTICED" }
        );
        survivors.extend((!is_noticed).then_some(name));
    }
    ensure!(survivors.is_empty(), "the launches do not need: {}", survivors.join(", "));
    Ok(())
}

#[test]
fn each_patch_still_applies() {
    for (file, old, new) in PATCHES {
        patched(&fs::read_to_string(workspace().join(PASS).join(file)).unwrap(), old, new).unwrap();
    }
}
