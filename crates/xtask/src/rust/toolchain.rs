//! Releases of Rust with the target for GPUs.
//!
//! No registry that CI reaches has rustup's build of that target. So `core` is built from its source, with the
//! flags that rustup's has, and put where `rustup target add` would put it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::parts;
use crate::shell::{cargo_of, run};

const TARGET: &str = "nvptx64-nvidia-cuda";

#[derive(Clone, Copy)]
pub struct Toolchain {
    pub version: &'static str,
    /// How its `core` spells symbols. `Embed` must read both kinds, as rustup's may have either.
    mangling: &'static str,
}

/// The first builds the PTX that is checked in.
pub const TOOLCHAINS: [Toolchain; 2] = [
    Toolchain { version: "1.95.0", mangling: "v0" },
    Toolchain { version: "1.96.0", mangling: "v0" },
];

impl Toolchain {
    /// Has `command`, and each Cargo that it starts, use this release.
    pub fn apply(self, command: &mut Command) -> Result<&mut Command> {
        Ok(with_tools_of(&self.root()?, command))
    }

    pub fn cargo(self) -> Result<Command> {
        let mut cargo = cargo_of(self.root()?.join("bin/cargo"));
        self.apply(&mut cargo)?;
        Ok(cargo)
    }

    fn root(self) -> Result<PathBuf> {
        let Self { version, mangling } = self;
        parts::cached(&format!("rust-{version}-nvptx-{mangling}"), |root| {
            let host = format!("rust-std-{}-unknown-linux-gnu", std::env::consts::ARCH);
            let packages = ["rust", "rust-src", &host].map(|name| format!("{name}={version}"));
            run(parts::micromamba(root).arg("--no-deps").args(packages))?;
            self.add_target(root)
        })
    }

    fn add_target(self, root: &Path) -> Result<()> {
        let package = tempfile::tempdir()?;
        let manifest =
            "[package]\nname = \"empty\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n";
        fs::write(package.path().join("Cargo.toml"), manifest)?;
        fs::write(package.path().join("lib.rs"), "#![no_std]")?;
        let flags = [
            "-Zforce-unstable-if-unmarked".into(),
            "-Zunstable-options".into(),
            "-Cembed-bitcode=yes".into(),
            "-Cdebuginfo=1".into(),
            format!("-Csymbol-mangling-version={}", self.mangling),
            format!(
                "--remap-path-prefix={}=/rustc/{}",
                root.join("lib/rustlib/src/rust").display(),
                self.version
            ),
        ];
        run(with_tools_of(root, &mut cargo_of(root.join("bin/cargo")))
            .args([
                "build",
                "--quiet",
                "--release",
                "-Zbuild-std=core",
                "--target-dir=target",
                "--target",
                TARGET,
            ])
            .current_dir(&package)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;

        let libraries = root.join(format!("lib/rustlib/{TARGET}/lib"));
        fs::create_dir_all(&libraries)?;
        for entry in fs::read_dir(package.path().join(format!("target/{TARGET}/release/deps")))? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with("libco") {
                fs::copy(entry.path(), libraries.join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}

/// rustc takes for its root the one that its libraries come from, and rustup has pointed to its own.
fn with_tools_of<'c>(root: &Path, command: &'c mut Command) -> &'c mut Command {
    command.env("CARGO", root.join("bin/cargo")).env("RUSTC", root.join("bin/rustc"));
    command.env_remove("LD_LIBRARY_PATH")
}
