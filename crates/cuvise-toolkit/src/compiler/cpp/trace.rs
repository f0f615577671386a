//! What the listing of one attempt means: which files the compiler read, and where it searched.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::remedy::Hints;
use super::stage::Stage;
use super::substitutes::Substitutes;
use crate::reads::mention::{self, Probes};
use crate::reads::{Listing, Lookup, Reads, State, Untraceable, Visit, is_unchanged};
use crate::source::{Source, standard};

/// How the macros start that tell a target such as `sm_90a` or `sm_100f` from the plain one.
const TARGET_MACROS: [&str; 3] =
    ["__CUDA_ARCH_FEAT_", "__CUDA_ARCH_SPECIFIC__", "__CUDA_ARCH_FAMILY_SPECIFIC__"];

pub(super) struct Trace<'a> {
    stage: &'a Stage<'a>,
    pub substitutes: &'a Substitutes,
    pub folders: Vec<PathBuf>,
    /// One for each visit of the listing.
    pub steps: Vec<Step<'a>>,
    /// The lookups of `__has_include` in the user's own text.
    own_probes: Vec<Lookup>,
    /// Those of every `__has_include`.
    pub probes: Vec<Lookup>,
    /// A line that probes for a header whose name we cannot tell.
    hidden_probe: Option<String>,
}

pub(super) struct Step<'a> {
    pub visit: &'a Visit,
    pub provenance: Provenance,
    pub lookups: Vec<Lookup>,
}

/// Where the text of a visit came from.
pub(super) enum Provenance {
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
        let folders = stage.folders();
        let mut trace = Self {
            stage,
            substitutes,
            folders,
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

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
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
}
