//! Telling from a listing which files NVRTC misread or could not reach, and so needs substitutes for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::substitutes::Substitutes;
use super::trace::{Provenance, Step, Trace};
use crate::reads::{Lookup, mention};
use crate::source::shown_name;
use crate::text::read_text;
use crate::tool::code_page::can_spell;
use crate::{Compiled, Result};

impl Trace<'_> {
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
