//! `cuvise new`.
//!
//! A project comes with its PTX checked in, so it runs before any compiler for GPUs is installed.
//! `cargo xtask kernels` renews that here.

use std::fs;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const CRATES: [&str; 4] = ["cuvise", "cuvise-device", "cuvise-sim", "cuvise-toolkit"];

/// Cargo refuses these for a program, or the project has a crate of that name.
const TAKEN: [&str; 8] =
    ["build", "core", "deps", "examples", "incremental", "kernels", "std", "test"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make, whose last part names the program
    name: PathBuf,
    /// A checkout of cuvise, or its git URL [default: the checkout that this program was built in]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    from: Option<String>,
    /// Write the kernel in CUDA C++, and not in Rust
    #[arg(long)]
    cuda: bool,
}

/// What differs between the two languages.
struct Template {
    manifest: &'static str,
    kernels: &'static [(&'static str, &'static str)],
    /// What `Embed` calls the PTX.
    constant: &'static str,
    launch: &'static str,
    /// What it takes to change the kernel.
    needs: &'static str,
}

const RUST: Template = Template {
    manifest: include_str!("rust/Cargo.toml.in"),
    kernels: &[
        ("kernels/src/lib.rs", include_str!("rust/lib.rs.in")),
        ("kernels/Cargo.toml", include_str!("rust/kernels.toml.in")),
        ("kernels/kernels.ptx", include_str!("rust/kernels.ptx")),
    ],
    constant: "KERNELS",
    launch: "kernel.run(&stream, Launch::linear(y.len()), a, &x, &mut y)?;",
    needs: "rustup target add nvptx64-nvidia-cuda",
};

const CUDA: Template = Template {
    manifest: include_str!("cuda/Cargo.toml.in"),
    kernels: &[
        ("kernels/saxpy.cu", include_str!("cuda/saxpy.cu")),
        ("kernels/saxpy.ptx", include_str!("cuda/saxpy.ptx")),
    ],
    constant: "SAXPY",
    launch: "let len = u32::try_from(y.len())?;\n    \
             kernel.run(&stream, Launch::linear(y.len()), a, &x, &mut y, len)?;",
    needs: "pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12",
};

/// Where a project's cuvise comes from.
enum Origin {
    Checkout(PathBuf),
    Git(String),
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let folder = &arguments.name;
    let name = name_of(folder)?;
    let origin = Origin::of(arguments.from.as_deref())?;
    let template = if arguments.cuda { CUDA } else { RUST };

    // Each line is filled in by itself, so that no name or path is taken for a blank.
    let fill = |line: &str| match CRATES.iter().find(|it| line.contains(&format!("SOURCE({it})"))) {
        Some(own) => line.replace(&format!("SOURCE({own})"), &origin.source_of(own)),
        None => line.replace("NAME", name),
    };
    let manifest: String = template.manifest.split_inclusive('\n').map(fill).collect();
    let main = include_str!("main.rs.in")
        .replace("CONSTANT", template.constant)
        .replace("MODULE", &template.constant.to_lowercase())
        .replace("LAUNCH", template.launch);
    let own = [
        ("Cargo.toml", &*manifest),
        ("src/main.rs", &main),
        ("build.rs", include_str!("build.rs.in")),
        (".gitignore", "/target\n/.venv\n"),
    ];

    let is_free = !folder.exists() || fs::read_dir(folder).is_ok_and(|mut it| it.next().is_none());
    ensure!(
        is_free,
        "{} is there already, and is not empty\n  fix: choose another name",
        folder.display()
    );
    for (file, text) in own.iter().chain(template.kernels) {
        let path = folder.join(file);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    writeln!(
        io::stdout(),
        "Made {}. In it, `cargo run` and `cargo test` work now, with a GPU or without.\n\
         Its kernel is in {}. Before you change that, run:\n  {}",
        folder.display(),
        template.kernels[0].0,
        template.needs,
    )?;
    Ok(ExitCode::SUCCESS)
}

fn name_of(folder: &Path) -> Result<&str> {
    let name = folder.file_name().and_then(|it| it.to_str()).unwrap_or_default();
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_');
    ensure!(
        name.starts_with(|it: char| it.is_ascii_alphabetic()) && name.chars().all(is_allowed),
        "`{}` cannot name a program\n  fix: start with a letter, and use only letters, digits, `-` and `_`",
        folder.file_name().unwrap_or(folder.as_os_str()).display()
    );
    let is_taken = TAKEN.iter().chain(&CRATES).any(|it| *it == name.replace('_', "-"));
    ensure!(
        !is_taken,
        "the name `{name}` is taken, by Cargo or by a crate of the project\n  fix: choose another"
    );
    Ok(name)
}

impl Origin {
    fn of(given: Option<&str>) -> Result<Self> {
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
        let checkout = match given {
            Some(url) if url.contains("://") => return Ok(Self::Git(url.into())),
            // Cargo does not take the short form `git@host:path`.
            Some(url) if url.starts_with("git@") => {
                return Ok(Self::Git(format!("ssh://{}", url.replacen(':', "/", 1))));
            }
            Some(path) => {
                Some(path::absolute(path).with_context(|| format!("cannot use `{path}`"))?)
            }
            // Cargo marks its own copy of a git repository, and may delete that at any time.
            None => built_in.filter(|it| !it.join(".cargo-ok").exists()).map(Path::to_owned),
        };
        let is_whole =
            |root: &PathBuf| CRATES.iter().all(|it| root.join("crates").join(it).is_dir());
        match (checkout.filter(is_whole), given) {
            (Some(checkout), _) => Ok(Self::Checkout(checkout)),
            (None, Some(path)) => {
                bail!(
                    "{path} is not a checkout of cuvise\n  fix: give the folder that has `crates`, or a git URL"
                )
            }
            (None, None) => bail!(
                "cuvise is not on crates.io yet\n  fix: give its checkout or git URL with --from"
            ),
        }
    }

    /// What stands between the braces of a dependency. A string of JSON is one of TOML too.
    fn source_of(&self, name: &str) -> String {
        match self {
            Self::Checkout(root) => {
                format!("path = {}", Value::from(root.join("crates").join(name).to_string_lossy()))
            }
            Self::Git(url) => format!("git = {}", Value::from(&**url)),
        }
    }
}
