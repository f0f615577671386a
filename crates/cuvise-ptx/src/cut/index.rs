//! A module as a list of parts, and the text of some of them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::strings::Strings;
use crate::lines::{self, Excerpts, InputFile, LineCounter, input_at};
use crate::link::{self, Linked, Named, Origins};
use crate::syntax::{Header, Item, Space, Span};
use crate::{Refusal, Signature, Target};

/// One module, ready to have kernels cut out of it.
pub struct Index<'a> {
    pub(super) text: Cow<'a, str>,
    header: Header,
    pub(super) parts: Vec<Part>,
    /// For each name, the position of its last declaration.
    names: FxHashMap<Box<str>, usize>,
    declarations: Vec<Declaration>,
    /// Whether anything is declared like `g<4>`, which stands for `g0` to `g3`.
    has_numbered_names: bool,
    kernels: Vec<Signature>,
    /// The parts that every cut has.
    common: Vec<PartId>,
    /// How many parts are debug information.
    debug_parts: usize,
    /// Where the text of each input starts, if it is linked from several or cut from such a text.
    inputs: Vec<(usize, InputFile)>,
    /// `None` unless it has just been linked.
    origins: Option<Origins>,
    /// The functions whose address is taken anywhere, and the variables that start with one.
    pub(super) callable: OnceLock<Vec<PartId>>,
    pub(super) sharing: OnceLock<Sharing>,
    pub(super) strings: OnceLock<Strings>,
}

/// A position among the parts, which are in the order of the text.
pub(super) type PartId = usize;

/// One top-level declaration or directive.
pub(super) struct Part {
    pub kind: PartKind,
    pub span: Span,
    line: usize,
    pub references: OnceLock<Box<References>>,
}

/// What one part refers to.
#[derive(Default)]
pub(super) struct References {
    /// The parts that declare any name in it.
    pub parts: BTreeSet<PartId>,
    /// The device functions among those that it names without calling them.
    pub addresses_taken: BTreeSet<PartId>,
    pub calls_indirectly: bool,
    /// Whether it is a function with a `.global` or `.const` variable of its own.
    pub declares_state: bool,
    /// Whether any of those is `.global`.
    pub declares_global: bool,
    /// The names that it declares itself, if it is state or has some.
    pub own_names: Vec<Box<str>>,
}

/// Who uses what, in one module.
#[derive(Default)]
pub(super) struct Sharing {
    /// The variables that nothing can change, by the names that the module gives them.
    pub literals: BTreeSet<String>,
    /// The variables that each part may change, or whose address it gives away.
    pub changes: BTreeMap<PartId, BTreeSet<String>>,
    /// The variables and constants whose address some part gives away.
    pub escaped: BTreeSet<String>,
    /// The kernels that use each piece of state, literals included.
    pub users: BTreeMap<String, Vec<String>>,
}

/// One name of a part. A function may have a prototype, an alias and a body.
struct Declaration {
    part: PartId,
    /// The position of the declaration of the same name before it.
    earlier: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PartKind {
    /// A kernel, and where its body starts if this part defines it.
    Kernel(Option<usize>),
    /// The same for a device function.
    Function(Option<usize>),
    /// Variables that outlive a launch.
    State,
    /// Variables that each block or thread has for itself.
    Scratch,
    Alias,
    /// Debug information that describes every function and variable.
    DebugInfo,
    /// The names of inlined functions, which `.loc` refers to. They refer to nothing.
    Strings,
    /// What every cut needs, or what is not understood.
    Common,
}

impl PartKind {
    /// The kind of an item, and the name that it declares.
    fn of<'a>(item: &Item<'a>) -> (Self, Option<&'a str>) {
        match item {
            Item::Function(it) if it.is_kernel => (Self::Kernel(it.body), Some(it.name)),
            Item::Function(it) => (Self::Function(it.body), Some(it.name)),
            Item::Variable(it) if matches!(it.space, Space::Global | Space::Const) => {
                (Self::State, Some(it.name))
            }
            Item::Variable(it) => (Self::Scratch, Some(it.name)),
            Item::Alias { name, .. } => (Self::Alias, Some(name)),
            Item::Section { name: ".debug_str", .. } => (Self::Strings, None),
            Item::Section { name, .. } if name.starts_with(".debug_") => (Self::DebugInfo, None),
            _ => (Self::Common, None),
        }
    }
}

impl<'a> Index<'a> {
    pub(crate) fn of_clean(text: Cow<'a, str>) -> Result<Self, Refusal> {
        let header = Header::parse(&text)?;
        let mut parts = Vec::<Part>::new();
        let mut names = FxHashMap::default();
        let mut declarations = Vec::new();
        let mut has_numbered_names = false;
        let mut kernels = Vec::new();
        let mut lines = LineCounter::new(&text);
        let add = |item: Item<'_>, span: Span| {
            let (kind, name) = PartKind::of(&item);
            // `.global .u32 a, b;` is one part.
            if parts.last().is_none_or(|last| last.span != span) {
                let line = lines.line_of(span.start);
                parts.push(Part { kind, span, line, references: OnceLock::new() });
            }
            if let Some(name) = name {
                let earlier = names.insert(name.into(), declarations.len());
                declarations.push(Declaration { part: parts.len() - 1, earlier });
            }
            match item {
                Item::Function(it) if it.is_kernel && it.body.is_some() => {
                    kernels.push(it.signature());
                }
                Item::Variable(it) => has_numbered_names |= it.count.is_some(),
                _ => {}
            }
        };
        header.walk(&text, |_| {}, add)?;
        let is_common =
            |&id: &PartId| matches!(parts[id].kind, PartKind::Common | PartKind::Strings);
        let common = (0..parts.len()).filter(is_common).collect();
        let debug_parts = parts.iter().filter(|part| part.kind == PartKind::DebugInfo).count();
        Ok(Self {
            inputs: lines::inputs(text.as_bytes()).collect(),
            origins: None,
            text,
            header,
            parts,
            names,
            declarations,
            has_numbered_names,
            kernels,
            common,
            debug_parts,
            callable: OnceLock::new(),
            sharing: OnceLock::new(),
            strings: OnceLock::new(),
        })
    }

    /// One module of a [group](link::groups).
    ///
    /// # Errors
    ///
    /// If a text is damaged.
    pub fn linking(modules: &[Named<'_>]) -> Result<Self, Refusal> {
        let Linked { text, origins } = link::link(modules)?;
        Ok(Self { origins: Some(origins), ..Self::of_clean(text.into())? })
    }

    /// Why a name that these kernels reach could not be linked.
    pub fn conflict(&self, kernels: &[&str]) -> Option<&Refusal> {
        let conflicts = &self.origins.as_ref().filter(|it| !it.conflicts.is_empty())?.conflicts;
        let reached = self.parts_for(kernels);
        let is_reached =
            |name| self.declarations(name).any(|id| reached.binary_search(&id).is_ok());
        conflicts.iter().find(|(name, _)| is_reached(name)).map(|(_, refusal)| refusal)
    }

    /// The whole module, cleaned.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What it was built for.
    pub fn target(&self) -> Target {
        self.header.target
    }

    /// Its kernels, in the order of the text.
    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// The names of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().map(Signature::name)
    }

    /// Whether it defines a kernel of this name.
    pub fn has_kernel(&self, name: &str) -> bool {
        self.declarations(name).any(|id| matches!(self.parts[id].kind, PartKind::Kernel(Some(_))))
    }

    /// The parts that declare or define `name`, last first.
    pub(super) fn declarations(&self, name: &str) -> impl Iterator<Item = PartId> {
        let last = self.names.get(name).copied().or_else(|| self.numbered_declaration(name));
        let all = std::iter::successors(last, |&position| self.declarations[position].earlier);
        all.map(|position| self.declarations[position].part)
    }

    fn numbered_declaration(&self, name: &str) -> Option<usize> {
        if !self.has_numbered_names {
            return None;
        }
        let digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let found =
            (digits..name.len()).find_map(|split| self.names.get(&name[..split]).copied())?;
        let kind = self.parts[self.declarations[found].part].kind;
        matches!(kind, PartKind::State | PartKind::Scratch).then_some(found)
    }

    /// The parts that a module of these kernels has, in the order of the text.
    pub(super) fn parts_for(&self, kernels: &[&str]) -> Vec<PartId> {
        let roots = kernels.iter().flat_map(|kernel| self.declarations(kernel));
        self.reach(roots.chain(self.common.iter().copied()).collect())
    }

    /// A module of these kernels and what they reach. Names that it lacks are ignored.
    ///
    /// Debug information other than line numbers is kept only if nothing is left out.
    pub fn cut(&self, kernels: &[&str]) -> String {
        self.text_of(self.parts_for(kernels))
    }

    fn text_of(&self, mut kept: Vec<PartId>) -> String {
        let header = match &self.origins {
            Some(origins) => self.narrow_to_inputs_used(origins, &mut kept),
            None if kept.len() + self.debug_parts == self.parts.len() => {
                return self.text.to_string();
            }
            None => self.text[..self.header.end].to_owned(),
        };
        let mut out = Excerpts::after(header);
        for part in kept.iter().map(|&id| &self.parts[id]) {
            let strings = (part.kind == PartKind::Strings).then(|| self.strings_for(part, &kept));
            let strings = strings.flatten();
            let text = strings.as_deref().unwrap_or(&self.text[part.span.clone()]);
            out.push(input_at(&self.inputs, part.span.start), part.line, text);
        }
        out.finish()
    }

    /// Drops the directives of the inputs that give `kept` no code or data, and gives a header for the others.
    /// A kernel is then not held to the target of an input that it makes no use of.
    fn narrow_to_inputs_used(&self, origins: &Origins, kept: &mut Vec<PartId>) -> String {
        let input =
            |&id: &PartId| Some(input_at(&self.inputs, self.parts[id].span.start)?.position);
        let is_common =
            |&id: &PartId| matches!(self.parts[id].kind, PartKind::Common | PartKind::Strings);
        let is_prototype = |&id: &PartId| self.parts[id].kind == PartKind::Function(None);
        let used: BTreeSet<_> = kept
            .iter()
            .filter(|id| !is_common(id) && !is_prototype(id))
            .filter_map(input)
            .collect();
        kept.retain(|id| !is_common(id) || input(id).is_none_or(|it| used.contains(&it)));
        link::header(used.iter().filter_map(|&it| origins.dialects.get(it).copied()))
    }

    /// Every name that it declares.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(|name| &**name)
    }

    /// The device functions that no kernel reaches, sorted by name.
    pub(crate) fn uncalled(&self) -> Vec<&str> {
        let reached = self.parts_for(&self.kernel_names().collect::<Vec<_>>());
        let is_uncalled = |id: PartId| {
            matches!(self.parts[id].kind, PartKind::Function(Some(_)))
                && reached.binary_search(&id).is_err()
        };
        let mut names: Vec<_> = self.names().collect();
        names.retain(|name| self.declarations(name).any(is_uncalled));
        names.sort_unstable();
        names
    }

    /// The text that `name` reaches, in order.
    pub(crate) fn spans_for(&self, name: &str) -> impl Iterator<Item = &Span> {
        self.parts_for(&[name]).into_iter().map(|id| &self.parts[id].span)
    }
}

impl fmt::Debug for Index<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("target", &self.target())
            .field("kernels", &self.kernels.len())
            .finish_non_exhaustive()
    }
}
