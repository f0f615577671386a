//! The PTX of one source for one target: checked in and up to date, or else compiled now.

use std::path::{Path, PathBuf};

use super::cargo::ToCargo;
use super::launchers;
use super::nvcc;
use super::signatures::probe;
use super::stamp::{self, Standing};
use super::stamp_format_1::Scan;
use crate::compiler::Traced;
use crate::error::Symptom;
use crate::source::{Options, Source, standard};
use crate::text::read_text;
use crate::{Compiled, Compiler, Component, Error, ErrorKind, Program, Result, Target};

/// One source file, for one target.
pub(super) struct Build<'a> {
    /// The source's path, as the user wrote it.
    pub file: &'a Path,
    /// Where its PTX is checked in.
    pub path: PathBuf,
    pub target: Target,
    /// The options of [`Embed`](super::Embed), which leave out those in the source's first line.
    pub options: &'a [String],
    pub program: Program,
    pub source: Source,
    pub compiler: Compiler,
}

impl Build<'_> {
    /// The checked-in PTX if it is up to date, or else new PTX.
    pub fn ptx(&self, to_cargo: &mut ToCargo) -> Result<String> {
        let text = read_text(&self.path).ok();
        let standing = text.as_deref().map_or(Standing::Missing, |ptx| self.standing(ptx));
        let lines = text.iter().flat_map(|text| text.lines());
        let lines = lines.filter(|line| !line.starts_with(stamp::READS));
        let checked_in: String = lines.flat_map(|line| [line, "\n"]).collect();
        match &standing {
            Standing::Fresh(paths) => {
                to_cargo.paths.extend(paths.iter().cloned());
                return Ok(checked_in);
            }
            Standing::Doubtful(scan) => to_cargo.paths.extend(scan.tried.iter().cloned()),
            _ => {}
        }

        to_cargo.has_compiled = true;
        let made = match self.make() {
            Ok(made) => made,
            Err(error) => {
                // A file may fail without stopping the build, and be mended in a header.
                to_cargo.paths.extend(self.source.options.folders.iter().cloned());
                to_cargo.warn(&self.without_compiler(&standing, error)?);
                return Ok(checked_in);
            }
        };
        let Traced { reads, toolkit, .. } = &made;
        to_cargo.paths.extend(toolkit.path(Component::Nvrtc).map(Path::to_owned));
        to_cargo.paths.extend(reads.iter().flat_map(|reads| reads.0.keys().cloned()));
        to_cargo.must_always_run |= reads.is_err();

        let file = self.path.display();
        let source = self.file.display();
        match &standing {
            Standing::Doubtful(scan) if covers(scan, &made) => return Ok(checked_in),
            Standing::Missing => {}
            _ => to_cargo.warn(&match reads {
                Ok(_) => format!(
                    "{file} is not used, as it may not match {source}; CUVISE_CHECK_IN=1 renews it"
                ),
                Err(why) => format!("{file} is not used, and {source} needs a toolkit: {why}"),
            }),
        }
        to_cargo.warn(&made.compiled.log);
        Ok(made.compiled.ptx)
    }

    /// The warning with which the checked-in PTX may serve, now that compiling has failed with `error`.
    fn without_compiler(&self, standing: &Standing, error: Error) -> Result<String> {
        let file = self.path.display();
        let source = self.file.display();
        let is_unequipped = error.kind() == ErrorKind::NoToolkit;
        let (problem, then) = match standing {
            Standing::Doubtful(_) if is_unequipped || error.has(&Symptom::IncompleteInstall) => {
                return Ok(format!(
                    "the stamp of {file} may not cover every header of {source}; a build with a \
                     toolkit and CUVISE_CHECK_IN=1 gives it one that does"
                ));
            }
            _ if !is_unequipped => return Err(error),
            Standing::Foreign => {
                return Ok(format!(
                    "{file} was made by another tool, so it may not match {source}"
                ));
            }
            Standing::Missing => (
                format!("cannot compile {source}, and it has no {file} beside it"),
                "CUVISE_CHECK_IN=1 then writes the PTX, for builds with no toolkit",
            ),
            Standing::Unknown => (
                format!("{file} may be stale: not all that {source} reads is known"),
                "a build with a toolkit warns of what hides the inputs",
            ),
            _ => (
                format!("{file} is stale: {source}, a header or an option has changed"),
                "then build with CUVISE_CHECK_IN=1 to renew the PTX",
            ),
        };
        let cause = format!("{problem}\n  {}", error.cause());
        let fix = format!("{}; {then}", error.fix());
        Err(Error::new(ErrorKind::NoToolkit, cause, fix).with_source(error))
    }

    /// New PTX with its stamp.
    pub fn stamped(&self) -> Result<String> {
        let Traced { compiled, reads, toolkit } = self.make()?;
        Ok(compiled.ptx + &self.stamp(reads.as_ref().ok(), &toolkit, compiled.release))
    }

    /// Compiles with NVRTC, or with nvcc if the source is not one that NVRTC takes.
    fn make(&self) -> Result<Traced> {
        let by_nvrtc = self.make_with(&|program, source, more| {
            let source = Source { text: format!("{}{more}", source.text), ..source.clone() };
            self.compiler.compile_traced(program, &source)
        });
        let refusal = match by_nvrtc {
            Err(error) if needs_host_compiler(&error, &self.source.options) => error,
            outcome => return outcome,
        };
        let choices = self.compiler.rank(Component::Ptxas);
        let choice = choices.iter().find(|it| it.toolkit.nvcc().is_some()).ok_or(refusal)?;
        self.make_with(&|_, source, more| nvcc::compile(choice, source, more))
    }

    /// PTX with its signatures, and with no trace of where the files lie. `compile` takes some more
    /// text for the source's end.
    fn make_with(
        &self,
        compile: &dyn Fn(&Program, &Source, &str) -> Result<Traced>,
    ) -> Result<Traced> {
        let Traced { compiled, reads, toolkit } = compile(&self.program, &self.source, "")?;
        // The source must not notice, or it could declare other types.
        let is_debug = self.source.options.is_debug();
        let options: &[&str] = if is_debug { &["-w"] } else { &["-w", "-G", "-U__CUDACC_DEBUG__"] };
        let program = self.program.clone().options(options.iter().copied());
        let mut source = Source::read(&program)?;
        // Optimised code has no types in its debug information.
        source.options.remove("dopt");
        let probe = |more: &str| compile(&program, &source, more).ok().map(|it| it.compiled.ptx);

        let mut ptx: String = compiled.ptx.lines().map(without_folder).collect();
        ptx += &probe::comments(&probe, &ptx);
        // An old architecture is the point, so that the PTX runs on the most GPUs.
        let log = compiled.log.lines().filter(|line| !line.contains("rchitectures prior to"));
        let mut log: String = log.flat_map(|line| [line, "\n"]).collect();
        for warning in launchers::missing(&ptx) {
            log += &format!("{}: {warning}\n", self.file.display());
        }
        Ok(Traced { compiled: Compiled { ptx, log, ..compiled }, reads, toolkit })
    }
}

/// Whether the source has host code or includes a header of the host, which nvcc would compile.
fn needs_host_compiler(error: &Error, options: &Options) -> bool {
    let may_be_disguised = options.disguises_host_code() && error.kind() == ErrorKind::InvalidCode;
    let header = error.missing_header();
    error.has(&Symptom::HostCode)
        || header.map_or(may_be_disguised, |(name, _)| standard::is_of_host(name))
}

/// Whether the scan reached each file that the compiler read outside the toolkit.
fn covers(scan: &Scan, Traced { reads, toolkit, .. }: &Traced) -> bool {
    let is_covered = |path: &Path| {
        toolkit.includes.iter().any(|folder| path.starts_with(folder))
            || path.canonicalize().is_ok_and(|real| scan.files.contains(&real))
    };
    reads.as_ref().is_ok_and(|reads| reads.files().all(is_covered))
}

/// A line of PTX with its end, and with only the file's name if it is a `.file`.
fn without_folder(line: &str) -> String {
    match line.split_once('"').filter(|_| line.trim_start().starts_with(".file")) {
        Some((head, path)) => {
            format!("{head}\"{}\n", path.rsplit(['/', '\\']).next().unwrap_or(path))
        }
        None => format!("{line}\n"),
    }
}
