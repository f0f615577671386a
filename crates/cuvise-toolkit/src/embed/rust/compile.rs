//! Having Cargo build a crate for the GPU, from inside another build.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use super::package::{MANIFEST, Package};
use crate::error::Symptom;
use crate::text::read_text;
use crate::{Error, ErrorKind, Result};

const TARGET: &str = "nvptx64-nvidia-cuda";

/// One module with all of `core` that it needs, whatever the program's own profile is.
const PROFILE: [&str; 9] = [
    "inherits='release'",
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
];

const FLAGS: [&str; 3] = [
    // The symbol of a function that prints a value then has the value's type.
    "-Csymbol-mangling-version=v0",
    // Two calls that became one would pass a choice of constants, and `lower` needs each one.
    "-Cllvm-args=--force-attribute=nomerge",
    // LLVM would convert 128 bits to a float in a library, and stops as this target has none.
    "-Cllvm-args=--expand-fp-convert-bits=64",
];

/// How the variables begin that describe the outer build.
const OF_OUTER_BUILD: [&str; 5] =
    ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "CLIPPY_"];

/// What an error names if the code needs more than `core`.
const OF_STD: [&str; 7] = ["std", "alloc", "Vec", "vec", "Box", "String", "format"];

pub struct Built {
    pub ptx: String,
    /// The compiler's warnings.
    pub log: String,
    /// All that it was built from, but for the crates of registries and of git.
    pub files: BTreeSet<PathBuf>,
    /// The variables that `env!` has read.
    pub variables: BTreeSet<String>,
}

/// `scratch` is a folder for Cargo alone, as the outer build has locked its own.
pub fn compile(package: &Package, options: &[String], scratch: &Path) -> Result<Built> {
    let products = |extension: &str| {
        let is_meant = |path: &PathBuf| path.extension().is_some_and(|it| it == extension);
        Vec::from_iter(files_below(&scratch.join(TARGET)).into_iter().filter(is_meant))
    };
    let is_own = |path: &&PathBuf| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = stem.split('-').next().unwrap_or_default();
        name == package.crate_name || name.strip_prefix("lib") == Some(&package.crate_name)
    };
    // The assembly has a hash in its name. With no library there, Cargo makes both again, and there is one.
    for old in [products("s"), products("a")].concat().iter().filter(is_own) {
        fs::remove_file(old).map_err(|error| Error::io("remove", old, error))?;
    }

    let flags = FLAGS.into_iter().chain(options.iter().map(String::as_str)).map(toml_string);
    let mut command = cargo("rustc", &package.folder.join(MANIFEST));
    command.args([
        "--quiet",
        "--lib",
        "--crate-type=staticlib",
        "--profile=cuvise",
        "--target",
        TARGET,
    ]);
    command.args(PROFILE.map(|setting| format!("--config=profile.cuvise.{setting}")));
    command
        .arg(format!("--config=target.{TARGET}.rustflags=[{}]", Vec::from_iter(flags).join(",")));
    command.env("CARGO_TARGET_DIR", scratch).env("CARGO_BUILD_BUILD_DIR", scratch);
    let output = output_of(command.args(["--", "--emit=asm"]), &package.folder)?;

    let assembly =
        products("s").iter().find(is_own).cloned().unwrap_or_else(|| scratch.join("*.s"));
    let summary = scratch.join(format!("{TARGET}/cuvise/lib{}.d", package.crate_name));
    let mut variables = BTreeSet::new();
    for listing in products("d") {
        let text = read_text(&listing)?;
        let names =
            text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
        // Cargo sets those itself, from the manifest.
        variables.extend(
            names.filter(|it| !it.starts_with("CARGO") && *it != "OUT_DIR").map(str::to_owned),
        );
    }
    let mut files = listed_in(&read_text(&summary)?);
    files.retain(|file| !file.starts_with(scratch));
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    Ok(Built { ptx: read_text(&assembly)?, log, files, variables })
}

/// Cargo with nothing of the outer build's: not its target's flags, nor clippy, nor rust-analyzer's wrapper.
pub fn cargo(subcommand: &str, manifest: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars_os() {
        if OF_OUTER_BUILD.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        {
            command.env_remove(name);
        }
    }
    command.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
    command.args([subcommand, "--color=never", "--manifest-path"]).arg(manifest);
    command
}

/// What a command printed, if it has succeeded for the crate in `folder`.
pub fn output_of(command: &mut Command, folder: &Path) -> Result<Output> {
    let output = command
        .output()
        .map_err(|error| Error::io("run", command.get_program().as_ref(), error))?;
    if output.status.success() {
        return Ok(output);
    }
    let log = String::from_utf8_lossy(&output.stderr);
    let cause = format!("cannot build the kernels in {}", folder.display());
    if log.contains("error[E0463]: can't find crate for `core`") {
        let cause = format!("{cause}, as Rust's target for GPUs is not installed");
        return Err(Error::new(
            ErrorKind::NoToolkit,
            cause,
            format!("run `rustup target add {TARGET}`"),
        ));
    }
    let fix = if OF_STD.iter().any(|name| log.contains(&format!("`{name}`"))) {
        "a kernel has only `core`, and cannot allocate: use `#![no_std]`, `core::` and arrays, and turn \
         off the feature `std` of each dependency"
    } else if log.contains("unsupported library call") {
        "look for a float that is cast to `i128` or `u128`, which LLVM cannot do on a GPU, and cast it to 64 bits"
    } else {
        "correct the errors above"
    };
    Err(Error::invalid_code(cause, fix).with_log(&log).with_symptom(Symptom::FromCargo))
}

fn toml_string(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' | '\0'..' ' | '\x7f' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

/// The files that a rule of `make` depends on. A build script may have named a whole folder.
fn listed_in(rule: &str) -> BTreeSet<PathBuf> {
    let rule = rule.lines().next().unwrap_or_default().replace("\\ ", "\0");
    let paths = rule.split(' ').skip(1).map(|path| PathBuf::from(path.replace('\0', " ")));
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.file_type().is_ok_and(|it| it.is_dir()) {
        true => files_below(&entry.path()),
        false => vec![entry.path()],
    };
    entries.flat_map(below).collect()
}
