//! Compiling a folder of kernels from a build script.
//!
//! It may use `job`, `find`, `choose`, `cache`, `reads`, `source`, `tool` and `compiler`.
//!
//! `files` finds the sources. `build` gets the PTX of each, from a compiler or from a checked-in file
//! whose `stamp` matches. `signatures` keeps the C++ types in that PTX, `launchers` turns them into
//! Rust, and `cargo` tells Cargo what to watch. `rust` does the first three jobs for a crate of kernels.

mod build;
mod cargo;
mod files;
mod launchers;
mod nvcc;
mod rust;
mod signatures;
mod stamp;
mod stamp_format_1;

use std::collections::BTreeSet;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, path};

use cuvise_ptx::{Outline, join_builds};

use self::build::Build;
use self::cargo::ToCargo;
use self::files::{Files, Role};
use self::launchers::Launchers;
use self::rust::Crate;
use self::rust::declaration::Kernel;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::choose::machine::Machine;
use crate::find::real;
use crate::source::Source;
use crate::text::read_text;
use crate::{Arch, Compiler, Emit, Error, ErrorKind, Program, Result, Target, Toolkits};

/// Each `Embed` that this build script has built, with the folder that it wrote in.
static BUILT: Mutex<Vec<(PathBuf, Embed)>> = Mutex::new(Vec::new());

/// Embeds a folder of kernels, from a `build.rs`: each `.cu` and `.ptx` file in it and in its subfolders, or a
/// [crate of kernels in Rust](#kernels-in-rust).
///
/// ```no_run
/// fn main() -> cuvise_toolkit::Result<()> {
///     cuvise_toolkit::Embed::new("kernels").build()
/// }
/// ```
///
/// Then `include!(concat!(env!("OUT_DIR"), "/kernels.rs"))` declares `SAXPY: &str` for `saxpy.cu`,
/// and `AUDIO_MIX` for `audio/mix.cu`. A file whose first line is like `// options: -rdc=true` is
/// compiled with those.
///
/// `kernels.launchers.rs`, in the same folder, declares a type for each kernel, such as
/// `saxpy::Saxpy`. Its `run` and its unchecked `launch` take the arguments of the C++ signature: a
/// shared view for a `const float*`, and a mutable one for a `float*`. Each struct and enum that a
/// kernel takes gets a Rust type with the same fields and layout. A parameter that cannot be typed,
/// such as a union, gets a warning.
///
/// So that others can build with no toolkit, run `CUVISE_CHECK_IN=1 cargo build` and commit the
/// `.ptx` file that appears beside each source. It is used for as long as the source, its headers
/// and the options stay the same. After that a build compiles anew, or with no toolkit it fails.
///
/// A file with host code in it, which NVRTC refuses, is compiled by nvcc if an install has that.
///
/// # Kernels in Rust
///
/// A folder whose `Cargo.toml` depends on `cuvise-device` is built by Cargo, for GPUs from sm_70 on. That needs
/// `rustup target add nvptx64-nvidia-cuda`, unless its PTX is checked in and up to date. The folder names the one
/// constant and the one module: `KERNELS` and `kernels::Saxpy`. A launcher passes the length of each slice.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `build` is called"]
pub struct Embed {
    folder: PathBuf,
    name: Option<String>,
    excluded: Vec<PathBuf>,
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
            name: None,
            excluded: Vec::new(),
            targets: vec![Arch::new(60).into()],
            options: Vec::new(),
            toolkits: None,
        }
    }

    /// Sets the oldest GPU to run on. The default is sm_60, or the oldest that the compiler has. It has no effect
    /// on a crate of kernels.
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

    /// Adds an option for every file, as [`Program::option`] does. For a crate of kernels, it is one of rustc's.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Names the generated files, in place of the folder: `video` gives `video.rs`. Two folders with
    /// one last name need this.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Leaves out a file or a subfolder. The path is relative to the folder of kernels.
    pub fn exclude(mut self, path: impl AsRef<Path>) -> Self {
        self.excluded.push(real(&self.folder.join(path)));
        self
    }

    /// Chooses among these installs only.
    pub fn toolkits(self, toolkits: Toolkits) -> Self {
        Self { toolkits: Some(toolkits), ..self }
    }

    /// Writes the files in `OUT_DIR` that are named after the folder, and tells Cargo what to watch.
    ///
    /// Only a `.cu` file in the folder itself has to build. Any other that does not is left out with a
    /// warning, or with none if a source includes it.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`], with the compiler's log, if a source does not compile. [`NoToolkit`] if a
    /// source has no fresh checked-in PTX and no compiler is installed, or Rust lacks its target. [`Io`] if a file cannot be
    /// read or written. [`InvalidArgument`] outside a build script, for an empty list of
    /// architectures, or if two files or two folders would give one name.
    pub fn build(&self) -> Result<()> {
        let unset = || Error::invalid_argument("OUT_DIR is not set", "call this from build.rs");
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(unset)?);
        let name = self.name();
        let embed = self.claim(&out)?;
        let checks_in =
            env::var_os("CUVISE_CHECK_IN").is_some_and(|it| !it.is_empty() && it != "0");
        let mut to_cargo = ToCargo::default();
        let outcome = if rust::is_of_kernels(&self.folder) {
            embed.generate_for_crate(&out, checks_in, &mut to_cargo)
        } else {
            if checks_in {
                // `generate` meets the same files, and warns of them.
                embed.renew()?;
            }
            println!("cargo::rerun-if-changed={}", self.folder.display());
            embed.generate(&out, &mut to_cargo)
        };
        print!("{}", to_cargo.lines(&out, &out.join(format!("{name}.watched"))));
        outcome
    }

    /// Compiles every source, and writes its PTX beside it. Warnings go to standard error.
    ///
    /// # Errors
    ///
    /// Those of [`build`](Self::build), but it needs no build script, and always needs a compiler.
    pub fn check_in(&self) -> Result<()> {
        self.renew()?.iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(())
    }

    /// Checks in the PTX of each source. Gives a warning for each file that is left out.
    fn renew(&self) -> Result<Vec<String>> {
        if rust::is_of_kernels(&self.folder) {
            let scratch =
                tempfile::tempdir().map_err(|it| Error::io("write", &env::temp_dir(), it))?;
            let kernels = Crate::read(&self.folder, &self.options)?;
            let mut to_cargo = ToCargo::default();
            write(&kernels.path, &kernels.stamped(scratch.path(), &mut to_cargo)?)?;
            return Ok(to_cargo.warnings);
        }
        let Files { by_constant, mut warnings } = self.files()?;
        for (role, file) in by_constant.values().filter(|(role, _)| *role != Role::Ptx) {
            let renew = |build: &Build<'_>| write(&build.path, &build.stamped()?);
            match self.builds(file).and_then(|builds| builds.iter().try_for_each(renew)) {
                Err(error) if *role == Role::Further && error.kind() != ErrorKind::NoToolkit => {
                    warnings.push(format!("{} is not checked in: {error}", file.display()));
                }
                outcome => outcome?,
            }
        }
        Ok(warnings)
    }

    /// What the generated files are named after.
    fn name(&self) -> String {
        let folder = path::absolute(&self.folder).unwrap_or_default();
        let of_folder = || folder.file_name().unwrap_or("kernels".as_ref()).display().to_string();
        self.name.clone().unwrap_or_else(of_folder)
    }

    /// Takes our files' names in `out`. Gives `self` without the subfolders that others have built.
    fn claim(&self, out: &Path) -> Result<Self> {
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        let mut embed = self.clone();
        embed.excluded.push(real(out));
        let name = self.name();
        for (_, other) in built.iter().filter(|(folder, _)| folder == out) {
            let folder = real(&other.folder);
            let is_same = folder == real(&self.folder)
                && (&other.targets, &other.options) == (&self.targets, &self.options);
            // Some file systems do not tell upper case from lower.
            if other.name().to_lowercase() == name.to_lowercase() && !is_same {
                let [one, two] = [other, self].map(|it| it.folder.display());
                let cause = format!("{one} and {two} would both be written to {name}.rs");
                let fix = "give one another name, as in `Embed::new(folder).named(\"other\")`";
                return Err(Error::invalid_argument(cause, fix));
            }
            embed.excluded.push(folder);
        }
        built.push((out.to_owned(), self.clone()));
        Ok(embed)
    }

    /// All the builds of one file as one text, the newest first.
    fn ptx(&self, file: &Path, role: Role, to_cargo: &mut ToCargo) -> Result<String> {
        if role == Role::Ptx {
            let ptx = read_text(file)?;
            Outline::parse(&ptx)
                .map_err(|it| Error::invalid_code(it.cause(), it.fix()).with_source(it))?;
            return Ok(ptx);
        }
        let mut texts = Vec::new();
        let mut targets = Vec::new();
        for build in self.builds(file)? {
            let text = build.ptx(to_cargo)?;
            // A compiler that lacks a target builds for its nearest, which may be built already.
            let target = Outline::parse(&text).ok().map(|outline| outline.target());
            if let Some(lower) = target.filter(|target| target.arch() < build.target.arch()) {
                let why = format!("as its compiler has no {}", build.target);
                to_cargo.warn(&format!("{} is built for {lower}, {why}", file.display()));
            }
            if !targets.contains(&target) {
                targets.push(target);
                texts.push(text);
            }
        }
        Ok(join_builds(texts.iter().rev()))
    }

    fn generate(&self, out: &Path, to_cargo: &mut ToCargo) -> Result<()> {
        let Files { by_constant, warnings } = self.files()?;
        warnings.iter().for_each(|warning| to_cargo.warn(warning));
        let mut constants = String::new();
        let mut launchers = Launchers::default();
        let mut failures = Vec::new();
        for (constant, (role, path)) in &by_constant {
            let ptx = match self.ptx(path, *role, to_cargo) {
                Ok(ptx) => ptx,
                Err(error) if *role == Role::Main => return Err(error),
                Err(error) => {
                    failures.push((path, error));
                    continue;
                }
            };
            let file = path.strip_prefix(&self.folder).unwrap_or(path).display().to_string();
            for warning in launchers.add(&file, constant, &ptx) {
                to_cargo.warn(&format!("{}: {warning}", path.display()));
            }
            constants += &self.constant(out, constant, &file, &ptx)?;
        }
        let mut included = BTreeSet::new();
        included.extend(to_cargo.paths.iter().filter(|_| !failures.is_empty()).map(|it| real(it)));
        for (path, error) in failures.iter().filter(|(path, _)| !included.contains(&real(path))) {
            let why = format!("{error}, or `Embed::exclude` the file");
            to_cargo.warn(&format!("{} is not embedded: {why}", path.display()));
        }
        self.write_sources(out, &constants, &launchers)
    }

    fn generate_for_crate(
        &self,
        out: &Path,
        checks_in: bool,
        to_cargo: &mut ToCargo,
    ) -> Result<()> {
        let name = self.name();
        let scratch = out.join(format!("{name}.target"));
        let kernels = Crate::read(&self.folder, &self.options)?;
        if checks_in {
            write(&kernels.path, &kernels.stamped(&scratch, to_cargo)?)?;
        }
        let ptx = kernels.ptx(&scratch, to_cargo)?;
        let declared =
            Kernel::all_in(&ptx).filter(|_| Outline::parse(&ptx).is_ok()).ok_or_else(|| {
                let cause = format!("{} is damaged", kernels.path.display());
                Error::invalid_code(cause, "restore it, or build with CUVISE_CHECK_IN=1")
            })?;
        let folder = self.folder.display().to_string();
        if declared.is_empty() {
            to_cargo.warn(&format!("no function in {folder} has `#[kernel]`"));
        }
        let constant = files::constant(name.as_ref());
        let mut launchers = Launchers::default();
        launchers.add_crate(&folder, &constant, &declared);
        self.write_sources(out, &self.constant(out, &constant, &folder, &ptx)?, &launchers)
    }

    /// Copies the PTX of `source` to `out`, and gives the declaration of its constant.
    fn constant(&self, out: &Path, constant: &str, source: &str, ptx: &str) -> Result<String> {
        let copy = out.join(format!("{}.{constant}.ptx", self.name()));
        write(&copy, ptx)?;
        Ok(format!(
            "#[doc = {:?}]\n#[allow(dead_code)]\npub const {constant}: &str = include_str!({:?});\n",
            format!("The PTX of `{}`.", source.replace(char::is_control, " ")),
            copy.display().to_string()
        ))
    }

    fn write_sources(&self, out: &Path, constants: &str, launchers: &Launchers) -> Result<()> {
        let name = self.name();
        write(&out.join(format!("{name}.launchers.rs")), &launchers.text)?;
        write(&out.join(format!("{name}.rs")), constants)
    }

    fn files(&self) -> Result<Files> {
        if self.targets.is_empty() {
            let cause = "the list of architectures is empty";
            return Err(Error::invalid_argument(cause, "give `archs` at least one"));
        }
        Files::below(&self.folder, &self.excluded, &self.targets[1..])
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
    // `make_in` leaves the permissions to the user's mask, as a checked-in file needs.
    let create = |path: &Path| fs::File::create_new(path);
    let file = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), create);
    let written = file.and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        Ok(file.persist(path)?)
    });
    written.map(drop).map_err(|error| Error::io("write", path, error))
}
