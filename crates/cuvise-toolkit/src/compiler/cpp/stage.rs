//! Where NVRTC finds each header of a program, with no edit to anyone's text.
//!
//! NVRTC matches a header in memory by the exact spelling of an `#include`, before any file and
//! whoever includes it. So headers that should be found as files are, are written to a scratch
//! folder. The include path then is: the program's headers in memory, the folders of `-I`, our
//! standard headers if they are needed, and the toolkit's folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::scratch::Scratch;
use crate::cache::Key;
use crate::find::Headers;
use crate::source::{Source, spell, standard};
use crate::tool::code_page;
use crate::tool::nvrtc::{Nvrtc, Request};
use crate::{Cache, Toolkit};

/// A folder that cannot exist. NVRTC seeks `#include "x"` beside the includer, which for a plain
/// name in memory would be in the working directory.
const NOWHERE: &str = "/dev/null/cuvise";

pub(super) struct Stage<'a> {
    source: &'a Source,
    toolkit: &'a Toolkit,
    cache: &'a Cache,
    scratch: Option<Scratch>,
    /// What NVRTC gets in memory, by name.
    in_memory: BTreeMap<String, Vec<u8>>,
    /// Our folders that go before the program's own, and those that go after them.
    before: Vec<PathBuf>,
    after: Vec<PathBuf>,
}

/// `text`, with `name` for its `__FILE__`.
pub(super) fn named(name: &str, text: &str) -> String {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("#line 1 \"{name}\"\n{text}")
}

pub(super) fn standard_hash() -> blake3::Hash {
    static HASH: LazyLock<blake3::Hash> = LazyLock::new(|| {
        let texts = standard::all().flat_map(|(name, text)| [name, text]);
        Key::new("standard").with_all(texts).with(standard::WRAPPER.text).finish()
    });
    *HASH
}

impl<'a> Stage<'a> {
    pub fn new(source: &'a Source, toolkit: &'a Toolkit, cache: &'a Cache) -> Self {
        let mut stage = Self {
            source,
            toolkit,
            cache,
            scratch: None,
            in_memory: BTreeMap::new(),
            before: Vec::new(),
            after: Vec::new(),
        };
        for (name, text) in &source.headers {
            stage.add_own(name, &named(name, text));
        }
        if !source.headers.is_empty() {
            stage.before.extend(stage.area("memory"));
        }
        stage
    }

    fn scratch(&mut self) -> Option<&Scratch> {
        if self.scratch.is_none() {
            self.scratch = Scratch::new(self.cache);
        }
        self.scratch.as_ref()
    }

    fn area(&self, name: &str) -> Option<PathBuf> {
        self.scratch.as_ref().map(|scratch| scratch.area(name))
    }

    fn write(&mut self, area: &str, name: &str, text: &str) -> Option<PathBuf> {
        self.scratch()?.write(area, name, text).ok()
    }

    /// Has `name` lead to `text` with no file.
    fn add_in_memory(&mut self, name: &str, text: &str) {
        let home = format!("{NOWHERE}/{}", self.in_memory.len());
        self.in_memory.entry(name.into()).or_insert(format!("#include \"{home}\"\n").into());
        self.in_memory.insert(home, text.into());
    }

    fn add_own(&mut self, name: &str, text: &str) {
        let Some(path) = self.write("memory", name, text) else {
            return self.add_in_memory(name, text);
        };
        // This entry hides a file of the name even from the file beside it. It would also hide
        // `lib/b.h` from `lib/a.h`, if `b.h` were its name.
        let ending = format!("/{name}");
        if !self.source.headers.keys().any(|other| other.ends_with(&ending)) {
            let signpost = format!("#include \"{}\"\n", spell(&path));
            self.in_memory.insert(name.into(), code_page::encode(&signpost));
        }
    }

    /// Adds our standard headers.
    pub fn add_standard(&mut self) {
        for (name, text) in standard::all() {
            let text = named(&format!("cuvise/{name}"), text);
            let home = self.source.options.folders.iter().find(|it| it.join(name).is_file());
            // The `cuda.h` of a toolkit, and the `math.h` beside it in `/usr/include`, are for hosts.
            let is_in_the_way = home.is_some_and(|home| home.join("cuda_runtime_api.h").is_file());
            let is_written = self.write("standard", name, &text).is_some();
            if is_in_the_way || !is_written && home.is_none() {
                self.add_in_memory(name, &text);
            }
        }
        self.after.extend(self.area("standard"));

        let name = standard::WRAPPER.names[0];
        if self.write("wrapper", name, &named("cuvise/cmath", standard::WRAPPER.text)).is_some() {
            self.before.extend(self.area("wrapper"));
        }
    }

    /// How to name one of our standard headers, so that no file of the same name is taken for it.
    pub fn path_of_standard(&self, name: &str) -> String {
        let path = self.area("standard").map(|folder| folder.join(name));
        path.filter(|_| !self.has_in_memory(name)).map_or(name.into(), |path| spell(&path))
    }

    /// Adds the CUDA headers that NVRTC carries inside it. Gives whether that is anything new.
    pub fn add_bundled(&mut self, nvrtc: &Nvrtc<'_>) -> bool {
        if Headers::OF_COMPILER.iter().all(|headers| self.toolkit.has_folder_of(*headers)) {
            return false;
        }
        let Some(folder) = self.scratch().map(|it| it.area("bundled")) else { return false };
        let is_unpacked = std::fs::create_dir_all(&folder).is_ok() && nvrtc.unpack_headers(&folder);
        if is_unpacked {
            self.after.extend([folder.join("cccl"), folder]);
        }
        is_unpacked
    }

    /// The include path.
    pub fn folders(&self) -> Vec<PathBuf> {
        let own = &self.source.options.folders;
        [&self.before[..], own, &self.after, &self.toolkit.includes].concat()
    }

    /// Whether NVRTC has `name` in memory, and so does not search for it.
    pub fn has_in_memory(&self, name: &str) -> bool {
        self.in_memory.contains_key(name)
    }

    /// Whether what is at `path` comes from the program, from us or from NVRTC itself.
    pub fn is_ours(&self, path: &Path) -> bool {
        path.starts_with(NOWHERE) || self.scratch.as_ref().is_some_and(|scratch| scratch.has(path))
    }

    pub fn is_of_toolkit(&self, path: &Path) -> bool {
        self.after.iter().chain(&self.toolkit.includes).any(|folder| path.starts_with(folder))
    }

    /// The name that NVRTC gets for the program. Its folder is where the search for headers starts.
    pub fn program_name(&self) -> String {
        let name = self.source.name.rsplit(['/', '\\']).next().unwrap_or_default();
        self.source.file.as_deref().map_or_else(|| format!("{NOWHERE}/{name}"), spell)
    }

    /// `options` have no path in them, and `with_paths` do.
    pub fn request(&self, options: Vec<String>, mut with_paths: Vec<String>) -> Request {
        with_paths.extend(self.folders().iter().map(|folder| format!("-I{}", folder.display())));
        let with_paths = with_paths.iter().map(|option| code_page::encode(option));
        let headers = self.in_memory.iter().map(|(name, text)| (name.clone().into(), text.clone()));
        Request {
            name: code_page::encode(&self.program_name()),
            text: named(&self.source.name, &self.source.text),
            headers: headers.collect(),
            options: options.into_iter().map(String::into_bytes).chain(with_paths).collect(),
        }
    }
}
