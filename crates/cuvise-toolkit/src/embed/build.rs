//! The PTX of one source for one target: checked in and up to date, or else compiled now.

use std::path::{Path, PathBuf};

use super::cargo::ToCargo;
use super::launchers;
use super::nvcc;
use super::signatures::probe;
use super::stamp::{self, Stamps, Verdict};
use super::stamp_format_1::{self, Scan};
use crate::cache::Key;
use crate::compiler::Traced;
use crate::error::Symptom;
use crate::source::{Options, Source, standard};
use crate::text::read_text;
use crate::{Compiler, Component, Error, ErrorKind, Program, Result, Target};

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

/// What is known of the PTX that is checked in.
enum Standing {
    Missing,
    /// It has no stamp.
    Foreign,
    Fresh(Vec<PathBuf>),
    /// Its stamp of format 1 matches, and may not cover all that the compiler reads.
    Doubtful(Scan),
    /// Its stamp says that what it was made from is not known.
    Unknown,
    Stale,
}

/// New PTX.
struct Made {
    /// With its signatures, and with no trace of where the files lie.
    ptx: String,
    log: String,
    traced: Traced,
}

impl Build<'_> {
    fn stamps(&self) -> Stamps<'_> {
        let key = Key::new("embed").with(self.target.to_string()).with_all(self.options);
        Stamps { source: &self.source, key }
    }

    fn standing(&self, ptx: &str) -> Standing {
        let hash_after =
            |lead| ptx.lines().rev().find_map(|line| line.trim_end().strip_prefix(lead));
        if let Some(hash) = hash_after(stamp::STAMP) {
            return match self.stamps().judge(ptx, hash, || self.compiler.installs()) {
                Verdict::Fresh(paths) => Standing::Fresh(paths),
                Verdict::Stale => Standing::Stale,
                Verdict::Unknown => Standing::Unknown,
            };
        }
        let Some(hash) = hash_after(stamp_format_1::STAMP) else { return Standing::Foreign };
        let matches = |scan: &Scan| scan.hash(self.target, self.options).to_hex() == *hash;
        match Scan::of(&self.source).filter(matches) {
            Some(scan) if scan.may_miss => Standing::Doubtful(scan),
            Some(scan) => Standing::Fresh(scan.tried),
            None => Standing::Stale,
        }
    }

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
                return self.without_compiler(&standing, error, to_cargo).map(|()| checked_in);
            }
        };
        let Traced { reads, toolkit, .. } = &made.traced;
        to_cargo.paths.extend(toolkit.path(Component::Nvrtc).map(Path::to_owned));
        to_cargo.paths.extend(reads.iter().flat_map(|reads| reads.0.keys().cloned()));
        to_cargo.must_always_run |= reads.is_err();

        let file = self.path.display();
        let source = self.file.display();
        match &standing {
            Standing::Doubtful(scan) if covers(scan, &made.traced) => return Ok(checked_in),
            Standing::Missing => {}
            _ => to_cargo.warn(&match reads {
                Ok(_) => format!(
                    "{file} is not used, as it may not match {source}; CUVISE_CHECK_IN=1 renews it"
                ),
                Err(why) => format!("{file} is not used, and {source} needs a toolkit: {why}"),
            }),
        }
        to_cargo.warn(&made.log);
        Ok(made.ptx)
    }

    /// Whether the checked-in PTX may serve, now that compiling has failed with `error`.
    fn without_compiler(
        &self,
        standing: &Standing,
        error: Error,
        to_cargo: &mut ToCargo,
    ) -> Result<()> {
        let file = self.path.display();
        let source = self.file.display();
        let is_unequipped = error.kind() == ErrorKind::NoToolkit;
        let problem = match standing {
            Standing::Doubtful(_) if is_unequipped || error.has(&Symptom::IncompleteInstall) => {
                to_cargo.warn(&format!(
                    "the stamp of {file} may not cover every header of {source}; a build with a \
                     toolkit and CUVISE_CHECK_IN=1 gives it one that does"
                ));
                return Ok(());
            }
            _ if !is_unequipped => return Err(error),
            Standing::Foreign => {
                to_cargo.warn(&format!(
                    "{file} was made by another tool, so it may not match {source}"
                ));
                return Ok(());
            }
            Standing::Missing => format!("cannot compile {source}, and it has no {file} beside it"),
            Standing::Unknown => {
                format!("{file} may be stale: not all that {source} reads is known")
            }
            _ => format!("{file} is stale: {source}, a header or an option has changed"),
        };
        let cause = error.cause();
        let then = match standing {
            Standing::Unknown => "a build with a toolkit warns of what hides the inputs",
            Standing::Missing => {
                "CUVISE_CHECK_IN=1 then writes the PTX, for builds with no toolkit"
            }
            _ => "then build with CUVISE_CHECK_IN=1 to renew the PTX",
        };
        let fix = format!("{}; {then}", error.fix());
        Err(Error::new(ErrorKind::NoToolkit, format!("{problem}\n  {cause}"), fix)
            .with_source(error))
    }

    /// New PTX with its stamp.
    pub fn stamped(&self) -> Result<String> {
        let Made { ptx, traced: Traced { compiled, reads, toolkit }, .. } = self.make()?;
        Ok(ptx + &self.stamps().write(reads.as_ref().ok(), &toolkit, compiled.release))
    }

    /// Compiles with NVRTC, or with nvcc if the source is not one that NVRTC takes.
    fn make(&self) -> Result<Made> {
        let refusal = match self.compiler.compile_traced(&self.program, &self.source) {
            Ok(traced) => {
                return self.finish(traced, &|program, source, more| {
                    let source =
                        Source { text: format!("{}{more}", source.text), ..source.clone() };
                    self.compiler.compile_traced(program, &source)
                });
            }
            Err(error) if needs_host_compiler(&error, &self.source.options) => error,
            Err(error) => return Err(error),
        };
        let choices = self.compiler.rank(Component::Ptxas);
        let Some(choice) = choices.iter().find(|choice| choice.toolkit.nvcc().is_some()) else {
            return Err(refusal);
        };
        let traced = nvcc::compile(choice, &self.source, "")?;
        self.finish(traced, &|_, source, more| nvcc::compile(choice, source, more))
    }

    /// `compile` is the compiler that gave `traced`. It takes some more text for the source's end.
    fn finish(
        &self,
        traced: Traced,
        compile: &dyn Fn(&Program, &Source, &str) -> Result<Traced>,
    ) -> Result<Made> {
        // The source must not notice, or it could declare other types.
        let is_debug = self.source.options.is_debug();
        let options: &[&str] = if is_debug { &["-w"] } else { &["-w", "-G", "-U__CUDACC_DEBUG__"] };
        let program = self.program.clone().options(options.iter().copied());
        let mut source = Source::read(&program)?;
        // Optimised code has no types in its debug information.
        source.options.remove("dopt");
        let probe = |more: &str| compile(&program, &source, more).ok().map(|it| it.compiled.ptx);

        let mut ptx: String = traced.compiled.ptx.lines().map(without_folder).collect();
        ptx += &probe::comments(&probe, &ptx);
        // An old architecture is the point, so that the PTX runs on the most GPUs.
        let log =
            traced.compiled.log.lines().filter(|line| !line.contains("rchitectures prior to"));
        let mut log: String = log.flat_map(|line| [line, "\n"]).collect();
        log.extend(
            launchers::missing(&ptx).iter().map(|it| format!("{}: {it}\n", self.file.display())),
        );
        Ok(Made { ptx, log, traced })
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
