//! Releases of Rust with the target for GPUs.
//!
//! No registry that CI reaches has rustup's build of that target. So `core` is built from its source, with the
//! flags that rustup's has, and put where `rustup target add` would put it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::parts;
use crate::shell::{cargo_of, run};

pub const TARGET: &str = "nvptx64-nvidia-cuda";

/// Each also has this, so that a project can be cross-compiled.
pub const OTHER_HOST: &str = "x86_64-pc-windows-msvc";

#[derive(Clone, Copy)]
pub struct Toolchain {
    pub version: &'static str,
    /// How the `core` of that release spells its symbols.
    mangling: &'static str,
}

/// The first builds the PTX that is checked in, and the last is the oldest that cuvise takes.
pub const TOOLCHAINS: [Toolchain; 3] = [
    Toolchain { version: "1.95.0", mangling: "v0" },
    Toolchain { version: "1.96.0", mangling: "v0" },
    Toolchain { version: "1.93.0", mangling: "legacy" },
];

impl Toolchain {
    pub fn has_old_symbols(self) -> bool {
        self.mangling == "legacy"
    }

    /// Has `command`, and each Cargo that it starts, use this release.
    pub fn apply(self, command: &mut Command) -> Result<&mut Command> {
        Ok(with_tools_of(&self.root()?, command))
    }

    pub fn rustc(self) -> Result<Command> {
        let mut rustc = Command::new(self.root()?.join("bin/rustc"));
        self.apply(&mut rustc)?;
        Ok(rustc)
    }

    pub fn cargo(self) -> Result<Command> {
        let bin = self.root()?.join("bin");
        let mut cargo = cargo_of(bin.join("cargo"));
        // Cargo looks in its home for `cargo-clippy` first, unless that is in the path.
        let others = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([bin].into_iter().chain(env::split_paths(&others)))?;
        self.apply(&mut cargo)?.env("PATH", path);
        Ok(cargo)
    }

    /// The same Cargo, on a machine that lacks the target.
    pub fn bare(self) -> Result<Command> {
        let mut cargo = self.cargo()?;
        cargo.env("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS", "--sysroot=nothing");
        Ok(cargo)
    }

    fn root(self) -> Result<PathBuf> {
        let version = self.version;
        parts::cached(&format!("rust-{version}-for-gpus"), |root| {
            let hosts = [&format!("{}-unknown-linux-gnu", env::consts::ARCH), OTHER_HOST];
            let packages = ["rust".into(), "rust-src".into()].into_iter();
            let packages = packages.chain(hosts.map(|host| format!("rust-std-{host}")));
            run(parts::micromamba(root)
                .arg("--no-deps")
                .args(packages.map(|it| format!("{it}={version}"))))?;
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
