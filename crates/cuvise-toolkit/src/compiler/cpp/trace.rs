//! What the listing of one attempt means: which files the compiler read, where it searched, and
//! which it misread or could not reach, and so needs substitutes for.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::remedy::Hints;
use super::stage::Stage;
use super::substitutes::Substitutes;
use crate::reads::mention::{self, Probes};
use crate::reads::{Listing, Lookup, Reads, State, Untraceable, Visit, is_unchanged};
use crate::source::{Source, shown_name, standard};
use crate::text::read_text;
use crate::tool::code_page::can_spell;
use crate::{Compiled, Result};

/// How the macros start that tell a target such as `sm_90a` or `sm_100f` from the plain one.
const TARGET_MACROS: [&str; 3] =
    ["__CUDA_ARCH_FEAT_", "__CUDA_ARCH_SPECIFIC__", "__CUDA_ARCH_FAMILY_SPECIFIC__"];

pub(super) struct Trace<'a> {
    stage: &'a Stage<'a>,
    substitutes: &'a Substitutes,
    folders: Vec<PathBuf>,
    /// One for each visit of the listing.
    steps: Vec<Step<'a>>,
    /// The lookups of `__has_include` in the user's own text.
    own_probes: Vec<Lookup>,
    /// Those of every `__has_include`.
    probes: Vec<Lookup>,
    /// A line that probes for a header whose name we cannot tell.
    hidden_probe: Option<String>,
}

struct Step<'a> {
    visit: &'a Visit,
    provenance: Provenance,
    lookups: Vec<Lookup>,
}

/// Where the text of a visit came from.
enum Provenance {
    /// The program, its headers in memory, our headers or NVRTC's. The key of the job covers these.
    Given,
    /// It only leads elsewhere, or is built into the compiler.
    Plumbing,
    /// A header on disk, as it is now.
    File { path: PathBuf, state: State, text: Option<String> },
}

impl<'a> Trace<'a> {
    pub fn new(
        listing: &'a Listing,
        source: &Source,
        stage: &'a Stage<'a>,
        substitutes: &'a Substitutes,
    ) -> Self {
        let mut trace = Self {
            stage,
            substitutes,
            folders: stage.folders(),
            steps: Vec::new(),
            own_probes: Vec::new(),
            probes: Vec::new(),
            hidden_probe: None,
        };
        let definitions = source.options.definitions();
        let visits = listing.visits.iter().filter(|visit| !visit.is_built_in());
        let texts = visits.flat_map(|visit| [&*visit.active, &*visit.expanded]);
        let probes = Probes::new(texts.chain([&*definitions]));

        for (index, visit) in listing.visits.iter().enumerate() {
            let provenance =
                if index == 0 { Provenance::Given } else { trace.provenance_of(visit) };
            let file = match &provenance {
                Provenance::File { path, .. } => Some(path.as_path()),
                _ => source.file.as_deref().filter(|_| index == 0),
            };
            let lookups = match provenance {
                Provenance::Plumbing => Vec::new(),
                _ => trace.lookups_in(visit, file.and_then(Path::parent), &probes),
            };
            trace.steps.push(Step { visit, provenance, lookups });
        }

        let in_macros = probes.in_macros.into_iter().filter(|mention| !mention.is_quoted);
        let in_macros = Vec::from_iter(in_macros.map(|mention| Lookup::new(mention, None)));
        trace.probes.extend(in_macros.iter().cloned());
        let first = source.options.pre_includes.iter().filter(|name| !stage.has_in_memory(name));
        let of_program = &mut trace.steps[0].lookups;
        of_program.extend(first.map(|name| Lookup::pre_included(name)));
        of_program.extend(in_macros);
        trace
    }

    /// The searches on disk that a visit to a file in `folder` made. Its probes are noted too.
    fn lookups_in(
        &mut self,
        visit: &Visit,
        folder: Option<&Path>,
        probes: &Probes<'_>,
    ) -> Vec<Lookup> {
        let mut probed = probes.in_text(&visit.active).unwrap_or_else(|line| {
            self.hidden_probe = Some(line.trim().into());
            Vec::new()
        });
        // A macro that probes in quotes may be used in any of the files.
        probed.extend(probes.in_macros.iter().filter(|mention| mention.is_quoted).cloned());
        let probed = Vec::from_iter(probed.into_iter().map(|mention| Lookup::new(mention, folder)));
        if !self.stage.is_of_toolkit(visit.name.as_ref()) {
            self.own_probes.extend(probed.iter().cloned());
        }
        self.probes.extend(probed.iter().cloned());

        let included = mention::includes(&visit.active).chain(mention::includes(&visit.expanded));
        let all = included.map(|mention| Lookup::new(mention, folder)).chain(probed);
        all.filter(|lookup| !self.stage.has_in_memory(&lookup.name)).collect()
    }

    fn provenance_of(&self, visit: &Visit) -> Provenance {
        let name = &visit.name;
        let path = match self.substitutes.file(name) {
            Some(substitute) => substitute.path.clone(),
            None if visit.is_built_in() || self.substitutes.is_route(name) => {
                return Provenance::Plumbing;
            }
            None if self.stage.has_in_memory(name) || self.stage.is_ours(name.as_ref()) => {
                return Provenance::Given;
            }
            // Only a pre-included header can have a relative path.
            None => env::current_dir().unwrap_or_default().join(name),
        };
        let (state, text) = State::read(&path);
        Provenance::File { path, state, text }
    }

    fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.steps.iter().flat_map(|step| &step.lookups)
    }

    /// Adds all that this attempt depended on, or says why that cannot be known.
    pub fn add_to(&self, mut reads: Reads, start: SystemTime) -> Result<Reads, Untraceable> {
        if let Some(line) = &self.hidden_probe {
            return Err(Untraceable::HiddenProbe(line.clone()));
        }
        let changed = |path: &Path| Err(Untraceable::Changed(path.to_owned()));
        let mut entered = BTreeSet::new();
        for step in &self.steps {
            let Provenance::File { path, state, .. } = &step.provenance else { continue };
            let earlier = reads.0.insert(path.clone(), state.clone());
            if earlier.is_some_and(|earlier| earlier.essence() != state.essence()) {
                return changed(path);
            }
            entered.insert(path);
        }
        let mut tried = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for lookup in self.lookups().filter(|lookup| seen.insert(*lookup)) {
            for path in lookup.candidates(&self.folders) {
                if !self.stage.is_ours(&path) && !reads.add(&path, &lookup.name, start) {
                    return changed(&path);
                }
                tried.insert(path);
            }
        }
        // A header that was probed for, and deleted since, leaves a trace only in its folder.
        let mut probed = self.own_probes.iter().flat_map(|lookup| lookup.candidates(&self.folders));
        if let Some(path) =
            probed.find(|path| !self.stage.is_ours(path) && !is_unchanged(path, start))
        {
            return changed(&path);
        }
        // A file that no lookup explains shows that the compiler searches in a way unknown to us.
        let is_explained = |path: &PathBuf| {
            let mut namesakes = tried.iter().filter(|it| it.file_name() == path.file_name());
            tried.contains(path)
                || namesakes.any(|it| it.canonicalize().ok() == path.canonicalize().ok())
        };
        match entered.into_iter().find(|path| !is_explained(path)) {
            Some(path) => Err(Untraceable::Unexplained(path.clone())),
            None => Ok(reads),
        }
    }

    pub fn tells_time(&self) -> bool {
        let mut steps = self.steps.iter().filter(|step| !step.visit.is_built_in());
        steps.any(|step| mention::tells_time(&step.visit.active))
    }

    pub fn hints(&self) -> Hints {
        let is_own = |step: &&Step<'_>| {
            !step.visit.is_built_in() && !self.stage.is_of_toolkit(step.visit.name.as_ref())
        };
        let tests_target =
            |step: &Step<'_>| TARGET_MACROS.iter().any(|it| step.visit.active.contains(it));
        let whole_texts = self.steps.iter().filter_map(|step| match &step.provenance {
            Provenance::File { text, .. } => text.as_deref(),
            _ => None,
        });
        let mut ahead = whole_texts.flat_map(mention::includes);
        let is_of_libcudacxx =
            |step: &Step<'_>| step.visit.name.replace('\\', "/").contains("cuda/std/");
        Hints {
            may_use_libcudacxx: ahead.any(|it| standard::leads_to_libcudacxx(&it.name)),
            uses_libcudacxx: self.steps.iter().any(is_of_libcudacxx),
            seeks_standard: self.lookups().any(|lookup| standard::has(&lookup.name)),
            tests_target: self.steps.iter().filter(is_own).any(tests_target),
        }
    }

    /// What the next attempt has to be given in memory. If that is what this one was given, the
    /// compiler saw each file as it is now. `output` is what may show a file's folder.
    pub fn substitutes(&self, is_portable: bool, output: Option<&Compiled>) -> Result<Substitutes> {
        let mut next = self.substitutes.clone();
        for Step { visit, provenance, .. } in &self.steps {
            let Provenance::File { path, text, .. } = provenance else { continue };
            let Some(text) = text else {
                // This says why it is no text, unless it has gone since.
                path.is_file().then(|| read_text(path)).transpose()?;
                continue;
            };
            let is_substituted = self.substitutes.file(&visit.name).is_some();
            if is_substituted || !visit.saw(text) || output.is_some_and(|it| has_name_of(it, path))
            {
                next.set(path, &shown_name(path, is_portable), text);
            }
        }
        // NVRTC stops at the first file that it cannot reach, so what that includes is added too.
        let mut pending = Vec::from_iter(self.lookups().cloned());
        let mut seen = BTreeSet::new();
        while let Some(lookup) = pending.pop() {
            let Some(path) = self.out_of_reach(&lookup).filter(|_| seen.insert(lookup)) else {
                continue;
            };
            let Ok(text) = read_text(&path) else { continue };
            next.set(&path, &shown_name(&path, is_portable), &text);
            pending.extend(mention::includes(&text).map(|it| Lookup::new(it, path.parent())));
        }
        let routed = self.steps.iter().filter(|step| self.substitutes.is_route(&step.visit.name));
        let followed = routed.filter_map(|Step { visit, .. }| {
            self.steps[visit.includer].lookups.iter().find(|lookup| lookup.name == visit.name)
        });
        next.route(self.lookups().chain(&seen), followed, &self.folders);
        Ok(next)
    }

    /// A file whose substitute misled the compiler. A route is found from every folder, so it makes
    /// `__has_include` true where it should not be, and `#include_next` cannot get past it.
    pub fn misleading_substitute(&self) -> Option<&Path> {
        let is_routed = |lookup: &&Lookup| self.substitutes.is_route(&lookup.name);
        let probed = self.probes.iter().filter(is_routed);
        let wrongly_true = probed.filter(|lookup| lookup.find(&self.folders).is_none());
        let stuck = self.lookups().filter(|lookup| lookup.is_next).filter(is_routed);
        let lookup = stuck.chain(wrongly_true).next()?;
        self.substitutes.first_target(&lookup.name).map(PathBuf::as_path)
    }

    /// The file that a lookup should find, if NVRTC cannot open it by that name.
    fn out_of_reach(&self, lookup: &Lookup) -> Option<PathBuf> {
        let is_odd =
            if cfg!(windows) { !lookup.name.is_ascii() } else { lookup.name.contains('\\') };
        let mut folders = lookup.beside.iter().chain(&self.folders);
        if !is_odd && folders.all(|folder| can_spell(folder)) {
            return None;
        }
        lookup.find(&self.folders).filter(|path| is_odd || !can_spell(path))
    }
}

/// Whether the PTX has a string with the name of this file in it, as `assert` leaves.
fn has_name_of(compiled: &Compiled, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    compiled.ptx.contains(&Vec::from_iter(name.iter().map(u8::to_string)).join(", "))
}
