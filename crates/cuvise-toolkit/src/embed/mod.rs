//! Compiling a folder of kernels from a build script.

mod build;
mod cargo;
mod launcher;
mod nvcc;
mod signature;
mod stamp;
mod stamp_format_1;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, path};

use cuvise_ptx::{Outline, join_builds};

use self::build::Build;
use self::cargo::ToCargo;
use self::signature::Declaration;
use crate::choose::machine::Machine;
use crate::source::Source;
use crate::text::read_text;
use crate::{Arch, Compiler, Emit, Error, ErrorKind, Program, Result, Target, Toolkits};

/// Embeds the PTX of each `.cu` file in a folder, from a `build.rs`.
///
/// ```no_run
/// fn main() -> cuvise_toolkit::Result<()> {
///     cuvise_toolkit::Embed::new("kernels").build()
/// }
/// ```
///
/// Then `include!(concat!(env!("OUT_DIR"), "/kernels.rs"))` declares `SAXPY: &str` for `saxpy.cu`.
/// A file whose first line is like `// options: -rdc=true` is compiled with those.
///
/// `kernels.launchers.rs`, in the same folder, declares a type for each kernel, such as
/// `saxpy::Saxpy`. Its `run` and its unchecked `launch` take the arguments of the C++ signature: a
/// shared view for a `const float*`, and a mutable one for a `float*`. PTX that was checked in by a
/// release with no launchers has no signatures, and its module is empty until it is renewed.
///
/// So that others can build with no toolkit, run `CUVISE_CHECK_IN=1 cargo build` and commit the
/// `.ptx` file that appears beside each source. It is used for as long as the source, its headers
/// and the options stay the same. After that a build compiles anew, or with no toolkit it fails.
///
/// A file with host code in it, which NVRTC refuses, is compiled by nvcc if an install has that.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `build` is called"]
pub struct Embed {
    folder: PathBuf,
    /// Oldest first.
    targets: Vec<Target>,
    options: Vec<String>,
    toolkits: Option<Toolkits>,
}

impl Embed {
    /// The kernels in `folder`, which is relative to the package.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: folder.as_ref().into(),
            targets: vec![Arch::new(60).into()],
            options: Vec::new(),
            toolkits: None,
        }
    }

    /// Sets the oldest GPU to run on. The default is sm_60, or the oldest that the compiler has.
    pub fn arch(self, arch: Arch) -> Self {
        self.archs([arch])
    }

    /// Builds each file for all of these GPUs, so that code behind `__CUDA_ARCH__` is there for the
    /// newer ones. A [`Target`] such as `sm_90a` may be among them.
    ///
    /// ```no_run
    /// use cuvise_toolkit::{Arch, Embed};
    ///
    /// Embed::new("kernels").archs([60, 80, 90].map(Arch::new)).build()?;
    /// # Ok::<(), cuvise_toolkit::Error>(())
    /// ```
    ///
    /// Each constant then holds [all the builds](cuvise_ptx::join_builds). A library takes each
    /// kernel from the best that fits, and `load_ptx` takes the best whole one. The oldest is
    /// checked in as `saxpy.ptx`, and the others under names such as `saxpy.sm_80.ptx`.
    pub fn archs(self, archs: impl IntoIterator<Item = impl Into<Target>>) -> Self {
        let mut targets: Vec<Target> = archs.into_iter().map(Into::into).collect();
        targets.sort_by_key(|target| (target.arch(), target.to_string()));
        targets.dedup();
        Self { targets, ..self }
    }

    /// Adds an option for every file, as [`Program::option`] does.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Chooses among these installs only.
    pub fn toolkits(self, toolkits: Toolkits) -> Self {
        Self { toolkits: Some(toolkits), ..self }
    }

    /// Writes the files in `OUT_DIR` that are named after the folder, and tells Cargo what to watch.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`], with the compiler's log, if a source does not compile. [`NoToolkit`] if a
    /// source has no fresh checked-in PTX and no compiler is installed. [`Io`] if a file cannot be
    /// read or written. [`InvalidArgument`] outside a build script, for an empty list of
    /// architectures, or if two files would give one name.
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`InvalidCode`]: crate::ErrorKind::InvalidCode
    /// [`Io`]: crate::ErrorKind::Io
    /// [`NoToolkit`]: crate::ErrorKind::NoToolkit
    pub fn build(&self) -> Result<()> {
        let Some(out) = env::var_os("OUT_DIR").map(PathBuf::from) else {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "OUT_DIR is not set",
                "call this from build.rs",
            ));
        };
        if env::var_os("CUVISE_CHECK_IN").is_some_and(|value| !value.is_empty() && value != "0") {
            self.check_in()?;
        }
        let mut to_cargo = ToCargo::default();
        let outcome = self.generate(&out, &mut to_cargo);
        println!("cargo::rerun-if-changed={}", self.folder.display());
        print!("{}", to_cargo.lines(&out, &out.join(format!("{}.watched", self.name()))));
        outcome
    }

    /// Compiles every source, and writes its PTX beside it.
    ///
    /// # Errors
    ///
    /// Those of [`build`](Self::build), but it needs no build script, and always needs a compiler.
    pub fn check_in(&self) -> Result<()> {
        for file in self.files()?.values() {
            self.builds(file)?
                .iter()
                .try_for_each(|build| write(&build.path, &build.stamped()?))?;
        }
        Ok(())
    }

    /// What the generated files are named after.
    fn name(&self) -> String {
        let folder = path::absolute(&self.folder).unwrap_or_default();
        folder.file_name().unwrap_or("kernels".as_ref()).display().to_string()
    }

    /// All the builds of one file as one text, the newest first.
    fn ptx(&self, file: &Path, to_cargo: &mut ToCargo) -> Result<String> {
        let mut texts = Vec::new();
        let mut targets = Vec::new();
        for build in self.builds(file)? {
            let text = build.ptx(to_cargo)?;
            // A compiler that lacks a target builds for its nearest, which may be built already.
            let target = Outline::parse(&text).ok().map(|outline| outline.target());
            if let Some(lower) = target.filter(|target| target.arch() < build.target.arch()) {
                let source = file.display();
                let wanted = build.target;
                to_cargo.warn(&format!(
                    "{source} is built for {lower}, as its compiler has no {wanted}"
                ));
            }
            if !targets.contains(&target) {
                targets.push(target);
                texts.push(text);
            }
        }
        Ok(join_builds(texts.iter().rev()))
    }

    fn generate(&self, out: &Path, to_cargo: &mut ToCargo) -> Result<()> {
        let name = self.name();
        let mut constants = String::new();
        let mut launchers = String::new();
        for (constant, path) in self.files()? {
            let copy = out.join(format!("{name}.{constant}.ptx"));
            let ptx = self.ptx(&path, to_cargo)?;
            write(&copy, &ptx)?;
            let file = path.file_name().unwrap_or_default().display();
            launchers +=
                &launcher::module(&file.to_string(), &constant, &Declaration::all_in(&ptx));
            let _ = writeln!(constants, "/// The PTX of `{file}`.\n#[allow(dead_code)]");
            let _ = writeln!(
                constants,
                "pub const {constant}: &str = include_str!({:?});",
                copy.display().to_string()
            );
        }
        write(&out.join(format!("{name}.launchers.rs")), &launchers)?;
        write(&out.join(format!("{name}.rs")), &constants)
    }

    /// The sources, by the name of their constant.
    fn files(&self) -> Result<BTreeMap<String, PathBuf>> {
        if self.targets.is_empty() {
            let cause = "the list of architectures is empty";
            return Err(Error::new(ErrorKind::InvalidArgument, cause, "give `archs` at least one"));
        }
        let unreadable = |error| Error::io("read", &self.folder, error);
        let mut kernels = BTreeMap::new();
        for entry in fs::read_dir(&self.folder).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            if path.extension().is_none_or(|extension| extension != "cu") || stem.starts_with('.') {
                continue;
            }
            let letter =
                |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
            let lead =
                if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "KERNEL_" };
            let constant: String = lead.chars().chain(stem.chars().map(letter)).collect();
            if let Some(other) = kernels.insert(constant.clone(), path.clone()) {
                let cause =
                    format!("{} and {} would both be {constant}", other.display(), path.display());
                return Err(Error::new(ErrorKind::InvalidArgument, cause, "rename one"));
            }
        }
        Ok(kernels)
    }

    /// The builds of one file, the oldest first.
    fn builds<'a>(&'a self, file: &'a Path) -> Result<Vec<Build<'a>>> {
        let text = read_text(file)?;
        let own = text.lines().next().and_then(|line| line.strip_prefix("// options:"));
        let program = Program { is_portable: true, ..Program::file(file) }
            .emit(Emit::Ptx)
            .options(&self.options)
            .options(own.unwrap_or_default().split_whitespace());
        let build = |(position, &target): (usize, &Target)| {
            let extension = if position == 0 { "ptx".into() } else { format!("{target}.ptx") };
            // The compiler chooses among plain targets by itself.
            let by_name = (target != target.arch().into())
                .then(|| target.to_string().replace("sm_", "-arch=compute_"));
            let program = program.clone().options(by_name);
            let compiler = Compiler::new(Machine::ANY_DRIVER, target.arch());
            Ok(Build {
                file,
                path: file.with_extension(extension),
                target,
                options: &self.options,
                source: Source::read(&program)?,
                program,
                compiler: self.toolkits.iter().cloned().fold(compiler, Compiler::toolkits),
            })
        };
        self.targets.iter().enumerate().map(build).collect()
    }
}

/// Replaces a file in one step, unless it would stay the same.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let unfinished = path.with_extension("unfinished");
    let written = fs::write(&unfinished, text).and_then(|()| fs::rename(&unfinished, path));
    written.map_err(|error| Error::io("write", path, error))
}
