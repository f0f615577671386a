//! Files that NVRTC is handed in memory, as it would misread them on disk.
//!
//! It takes no byte-order mark, UTF-16 or Latin-1, on Linux no backslash in a name, and on Windows
//! no name outside the code page. Which files
//! a program reads is learnt from a compile, so such a program is compiled again.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::stage::named;
use crate::find::real;
use crate::reads::Lookup;
use crate::source::spell;
use crate::tool::code_page;

#[derive(Clone, Default)]
pub(super) struct Substitutes {
    /// By the real path, so that `#pragma once` holds however a file is reached.
    files: BTreeMap<PathBuf, Substitute>,
    /// Where each spelling that reaches such a file leads, each time that it is included. From
    /// some folders it may lead nowhere.
    routes: BTreeMap<String, Vec<Option<PathBuf>>>,
}

#[derive(Clone)]
pub(super) struct Substitute {
    pub path: PathBuf,
    /// Its text, with its name.
    text: String,
}

impl Substitutes {
    /// Has NVRTC get `text` for the file at `path`, with `shown` for its `__FILE__`.
    pub fn set(&mut self, path: &Path, shown: &str, text: &str) {
        let new = Substitute { path: path.to_owned(), text: named(shown, text) };
        let known = self.files.entry(real(path)).or_insert_with(|| new.clone());
        // The first spelling of its path stays its name.
        if known.path == new.path {
            *known = new;
        }
    }

    /// The file that NVRTC knows by `name`.
    pub fn file(&self, name: &str) -> Option<&Substitute> {
        self.files.values().find(|file| code_page::spellable(&spell(&file.path)) == name)
    }

    /// A hash of which files there are and of the routes to them, whatever their text.
    pub fn arrangement(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (Vec::from_iter(self.files.keys()), &self.routes).hash(&mut hasher);
        hasher.finish()
    }

    /// A file whose text differs from that in `earlier`, which has the same arrangement.
    pub fn edited_since(&self, earlier: &Self) -> Option<&Path> {
        let mut pairs = self.files.values().zip(earlier.files.values());
        pairs.find(|(now, then)| now.text != then.text).map(|(now, _)| now.path.as_path())
    }

    pub fn is_route(&self, name: &str) -> bool {
        self.routes.contains_key(name)
    }

    /// The first file that `name` is routed to.
    pub fn first_target(&self, name: &str) -> Option<&PathBuf> {
        self.routes.get(name)?.iter().flatten().next()
    }

    /// Routes each lookup that ends at one of the files. `followed` has the lookups that took a
    /// route in the last compile, in their order.
    pub fn route<'a>(
        &mut self,
        lookups: impl Iterator<Item = &'a Lookup>,
        followed: impl Iterator<Item = &'a Lookup>,
        folders: &[PathBuf],
    ) {
        if self.files.is_empty() {
            return;
        }
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for lookup in followed {
            routes.entry(lookup.name.clone()).or_default().push(lookup.find(folders));
        }
        self.routes.extend(routes);
        for lookup in lookups {
            let found = lookup.find(folders).filter(|path| self.files.contains_key(&real(path)));
            if let Some(path) = found.filter(|_| self.file(&lookup.name).is_none()) {
                self.routes.entry(lookup.name.clone()).or_insert(vec![Some(path)]);
            }
        }
    }

    /// The name and the text of each header that NVRTC needs for all this.
    pub fn headers(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let file = |it: &Substitute| (code_page::encode(&spell(&it.path)), it.text.clone().into());
        let routes = self.routes.iter().enumerate().map(|(number, (name, targets))| {
            (name.clone().into(), code_page::encode(&self.signpost(number, name, targets)))
        });
        self.files.values().map(file).chain(routes)
    }

    /// A header that includes the first target the first time, and so on. One spelling, such as
    /// `"config.h"`, can mean another file in each folder.
    fn signpost(&self, number: usize, name: &str, targets: &[Option<PathBuf>]) -> String {
        let include = |path: &Option<PathBuf>| {
            let Some(path) = path else {
                return format!("#error cannot open source file \"{name}\"\n");
            };
            let path = self.files.get(&real(path)).map_or(path, |file| &file.path);
            format!("#include \"{}\"\n", spell(path))
        };
        let Some(last) = targets.last() else { return String::new() };
        let turns = targets.iter().rposition(|target| target != last).map_or(0, |at| at + 1);
        let mut text = String::from("#if 0\n");
        for (turn, target) in targets[..turns].iter().enumerate() {
            let mark = format!("CUVISE_ROUTE_{number}_{turn}");
            text += &format!("#elif !defined({mark})\n#define {mark}\n{}", include(target));
        }
        text + "#else\n" + &include(last) + "#endif\n"
    }
}
