//! Compiling with one NVRTC, again and again until nothing that we could add would help.
//!
//! The first attempt is what plain NVRTC would do, so whatever that compiles comes out the same.
//! Each later one adds what the last showed to be lacking: a file in decoded form, our standard
//! headers, the headers inside NVRTC, a header that nvcc implies, or a target for one GPU alone.
//!
//! The attempts end, as no remedy is applied twice, and as between two remedies no arrangement of
//! substitutes is tried twice.

use std::collections::BTreeSet;
use std::fs;
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::aim::{Aim, no_target};
use super::remedy::{self, Ending, Hints, Remedy};
use super::stage::Stage;
use super::substitutes::Substitutes;
use super::trace::Trace;
use super::{failure, scratch};
use crate::compiler::needs_exact_target;
use crate::error::Symptom;
use crate::reads::{Listing, Reads, Untraceable, mention};
use crate::source::{Options, Source, check_depth, standard};
use crate::tool::nvrtc::Nvrtc;
use crate::{Choice, Compiled, Compiler, Emit, ErrorKind, Program, Result};

/// The last attempt's result, and what all the attempts depended on.
pub(super) struct Outcome {
    pub result: Result<Compiled>,
    pub reads: Result<Reads, Untraceable>,
    /// Whether the source uses `__DATE__` or the like.
    pub tells_time: bool,
}

pub(super) struct Attempts<'a> {
    nvrtc: Nvrtc<'a>,
    program: &'a Program,
    source: &'a Source,
    /// The source's, less those that this release lacks.
    options: Options,
    aim: Aim,
    stage: Stage<'a>,
    substitutes: Substitutes,
    /// The remedies that have been applied.
    spent: Vec<Remedy>,
    /// Whether files are still substituted just to keep their folders out of the output.
    hides_folders: bool,
    listing_file: Option<NamedTempFile>,
    /// Where the listing can go if that file does not take it.
    spare_files: Box<dyn Iterator<Item = NamedTempFile> + 'a>,
}

impl<'a> Attempts<'a> {
    pub fn new(
        compiler: &'a Compiler,
        choice: &Choice<'a>,
        program: &'a Program,
        source: &'a Source,
    ) -> Result<Self> {
        let nvrtc = Nvrtc::load(choice.path, choice.toolkit, &source.options)?;
        let mut spare_files = Box::new(scratch::files(&compiler.cache));
        Ok(Self {
            aim: Aim::new(&nvrtc, compiler.machine, program, &source.options)?,
            nvrtc,
            program,
            source,
            options: source.options.clone(),
            hides_folders: program.is_portable,
            listing_file: spare_files.next(),
            stage: Stage::new(source, choice.toolkit, &compiler.cache),
            substitutes: Substitutes::default(),
            spent: Vec::new(),
            spare_files,
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        check_depth(self.source)?;
        let start = SystemTime::now();
        let mut reads = match self.source.options.with_unseen_files() {
            Some(option) => Err(Untraceable::UnseenFiles(option.into())),
            None => Ok(Reads::default()),
        };
        let mut arrangements = BTreeSet::new();
        loop {
            let (result, listing) = self.attempt();
            let Some(listing) = listing else {
                reads = Err(Untraceable::NowhereToWrite);
                if self.remedy(&result, Hints { seeks_standard: true, ..Hints::default() }) {
                    continue;
                }
                let result = self.conclude(result.map_err(failure::with_nowhere_to_write));
                return Ok(Outcome { result, reads, tells_time: false });
            };
            let trace = Trace::new(&listing, self.source, &self.stage, &self.substitutes);
            let portable = result.as_ref().ok().filter(|_| self.hides_folders);
            let substitutes = trace.substitutes(self.program.is_portable, portable)?;
            if let Some(file) = trace.misleading_substitute() {
                if !std::mem::take(&mut self.hides_folders) {
                    return Err(failure::needs_saving_anew(file));
                }
                self.substitutes = Substitutes::default();
                arrangements.clear();
                continue;
            }
            if substitutes.arrangement() != self.substitutes.arrangement() {
                if !arrangements.insert(substitutes.arrangement()) {
                    return Err(failure::unsettled(&self.program.name));
                }
                self.substitutes = substitutes;
                continue;
            }
            reads = match substitutes.edited_since(&self.substitutes) {
                Some(file) => Err(Untraceable::Changed(file.to_owned())),
                None if result.is_ok() && !listing.is_whole => Err(Untraceable::Unlisted),
                None => reads.and_then(|reads| trace.add_to(reads, start)),
            };
            let tells_time = trace.tells_time();
            if !self.remedy(&result, trace.hints()) {
                return Ok(Outcome { result: self.conclude(result), reads, tells_time });
            }
            arrangements.clear();
        }
    }

    /// Runs NVRTC. A disk with no room for the listing does not fail the compile.
    fn attempt(&mut self) -> (Result<Compiled>, Option<Listing>) {
        loop {
            let implied = self.spent.iter().filter_map(|remedy| match remedy {
                Remedy::Include(name) => Some(self.stage.path_of_standard(name)),
                _ => None,
            });
            let first = implied.chain(self.source.options.pre_includes.iter().cloned());
            let mut options = Vec::from_iter(first.map(|name| format!("--pre-include={name}")));
            let file = self.listing_file.as_ref();
            // NVRTC's manual lacks this option. If a release drops it, nothing is cached.
            options.extend(file.map(|file| format!("-Xcudafe=--list={}", file.path().display())));

            let mut request = self.stage.request(self.plain_options(), options);
            request.headers.extend(self.substitutes.headers());
            let result = self.nvrtc.compile(self.program, &request).map_err(|error| {
                let log = error.log().unwrap_or_default();
                let log = log.replace(&self.stage.program_name(), &self.source.name);
                error.with_log(&log)
            });
            let Some(file) = file else { return (result, None) };
            if !result.as_ref().is_err_and(|error| error.has(&Symptom::ListingRefused)) {
                return (result, fs::read(file).ok().map(|bytes| Listing::parse(&bytes)));
            }
            self.listing_file = self.spare_files.next();
        }
    }

    /// The options that have no path in them.
    fn plain_options(&self) -> Vec<String> {
        let mut options = self.aim.options(&self.options);
        if self.spent.contains(&Remedy::Libcudacxx) {
            options.push("-DCUVISE_WITH_LIBCUDACXX".into());
        }
        options
    }

    /// Applies the remedies for an attempt's result. Gives whether the next attempt would differ.
    fn remedy(&mut self, result: &Result<Compiled>, mut hints: Hints) -> bool {
        let ending = match result {
            Ok(compiled) => {
                // Source that asks whether its target is such a one has better code for it, or a trap.
                let is_wanted = hints.tests_target && self.program.emit != Emit::Ptx;
                let is_needed = || needs_exact_target(compiled, self.aim.arch());
                let wants_exact_target = self.aim.exact.is_some() && (is_wanted || is_needed());
                Ending::Compiled { wants_exact_target }
            }
            Err(error) if error.kind() == ErrorKind::InvalidCode => {
                Ending::BadCode(&error.symptoms)
            }
            Err(error) => Ending::Refused(&error.symptoms),
        };
        let texts = self.source.headers.values().chain([&self.source.text]);
        let mut names = texts.flat_map(|text| mention::includes(text));
        hints.may_use_libcudacxx |= names.any(|it| standard::leads_to_libcudacxx(&it.name));

        let mut differs = false;
        for remedy in remedy::next(ending, hints, &self.spent) {
            self.spent.push(remedy);
            differs |= match remedy {
                Remedy::StandardHeaders => {
                    self.stage.add_standard();
                    true
                }
                Remedy::BundledHeaders => self.stage.add_bundled(&self.nvrtc),
                Remedy::ExactTarget => self.aim.make_exact(),
                Remedy::LeaveOut(name) => self.options.remove(name),
                Remedy::Libcudacxx | Remedy::Include(_) => true,
            };
        }
        differs
    }

    /// The last result with our notes in its log, or else the word that another install must try.
    fn conclude(&self, result: Result<Compiled>) -> Result<Compiled> {
        let arch = self.aim.arch();
        let needs_exact = || match &result {
            Ok(compiled) => needs_exact_target(compiled, arch),
            Err(error) => error.has(&Symptom::Assembler) && error.has(&Symptom::ExactInstruction),
        };
        if self.aim.lacks_exact && needs_exact() {
            return Err(no_target(&self.nvrtc, &format!("{arch}a")));
        }
        let mut compiled = result?;
        let lines = self.options.notes.iter().map(String::as_str).chain(compiled.log.lines());
        compiled.log = Vec::from_iter(lines).join("\n");
        Ok(compiled)
    }
}
