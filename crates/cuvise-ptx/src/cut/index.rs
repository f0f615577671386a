//! A module as a list of parts, and the text of some of them.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::reach::References;
use super::state::Sharing;
use crate::fit::Depth;
use crate::syntax::{Header, Item, Space, Span};
use crate::text::LineCounter;
use crate::{Fitted, Fitter, Refusal, Signature, Target};

/// One module, ready to have kernels cut out of it.
pub struct Index<'a> {
    pub(super) text: Cow<'a, str>,
    header: Header,
    pub(super) parts: Vec<Part>,
    /// The last part that declares each name.
    names: FxHashMap<Box<str>, PartId>,
    kernels: Vec<Signature>,
    /// The parts that every cut has.
    common: Vec<PartId>,
    /// The functions whose address is taken anywhere, and the variables that start with one.
    pub(super) callable: OnceLock<Vec<PartId>>,
    pub(super) sharing: OnceLock<Sharing>,
}

/// A position among the parts, which are in the order of the text.
pub(super) type PartId = usize;

/// One top-level declaration or directive.
pub(super) struct Part {
    pub kind: Kind,
    pub span: Span,
    line: usize,
    /// The part before it that declares the same name.
    earlier: Option<PartId>,
    pub references: OnceLock<Box<References>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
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
    /// What every cut needs, or what is not understood.
    Common,
}

/// A kernel that cannot be fitted.
#[derive(Clone, Debug)]
pub struct Unfit<'i> {
    /// Its name.
    pub kernel: &'i str,
    /// The first objection to anything that it reaches.
    pub refusal: Refusal,
}

impl Kind {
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
            // `.loc` refers to these names, and they refer to nothing.
            Item::Section { name: ".debug_str", .. } => (Self::Common, None),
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
        let mut kernels = Vec::new();
        let mut lines = LineCounter::new(&text);
        let add = |item: Item<'_>, span: Span| {
            let (kind, name) = Kind::of(&item);
            // `.global .u32 a, b;` is one part.
            if parts.last().is_none_or(|last| last.span != span) {
                let line = lines.line_of(span.start);
                parts.push(Part { kind, span, line, earlier: None, references: OnceLock::new() });
            }
            let id = parts.len() - 1;
            if let Some(earlier) = name.and_then(|name| names.insert(name.into(), id))
                && earlier != id
            {
                parts[id].earlier = Some(earlier);
            }
            if let (Item::Function(kernel), Kind::Kernel(Some(_))) = (&item, kind) {
                kernels.push(Signature::of(kernel));
            }
        };
        header.walk(&text, |_| {}, add)?;
        let common = (0..parts.len()).filter(|&id| parts[id].kind == Kind::Common).collect();
        let callable = OnceLock::new();
        let sharing = OnceLock::new();
        Ok(Self { text, header, parts, names, kernels, common, callable, sharing })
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
        self.declarations(name).any(|id| matches!(self.parts[id].kind, Kind::Kernel(Some(_))))
    }

    /// The parts that declare or define `name`, last first.
    pub(super) fn declarations(&self, name: &str) -> impl Iterator<Item = PartId> {
        std::iter::successors(self.names.get(name).copied(), |&id| self.parts[id].earlier)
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

    /// The module without what `fitted`, which was made of all of it, has objections to, and without
    /// whatever reaches that. Functions and variables that no kernel uses stay.
    pub fn without_unfit(&self, fitted: &Fitted<'_>) -> String {
        let is_fit = |name: &&str| self.objection_to(name, fitted).is_none();
        let names: Vec<_> = self.names.keys().map(|name| &**name).filter(is_fit).collect();
        self.cut(&names)
    }

    fn text_of(&self, kept: Vec<PartId>) -> String {
        let is_debug_info = |part: &&Part| part.kind == Kind::DebugInfo;
        if kept.len() + self.parts.iter().filter(is_debug_info).count() == self.parts.len() {
            return self.text.to_string();
        }
        let mut out = self.text[..self.header.end].to_owned();
        let mut line = 1 + count_lines(&out);
        for part in kept.into_iter().map(|id| &self.parts[id]) {
            let text = &self.text[part.span.clone()];
            match part.line - line {
                0 => out.push(' '),
                breaks => out.push_str(&"\n".repeat(breaks)),
            }
            out.push_str(text);
            line = part.line + count_lines(text);
        }
        out + "\n"
    }

    /// Fits the whole module, leaving any doubt to the caller and to [`blame`](Self::blame).
    pub fn fit(&self, fitter: &Fitter) -> Result<Fitted<'_>, Refusal> {
        fitter.fit_clean(&self.text, Depth::Everything)
    }

    /// The kernels that `fitted`, which was made of this whole module, has objections to.
    pub fn blame(&self, fitted: &Fitted<'_>) -> Vec<Unfit<'_>> {
        let suspects = if fitted.objections.is_empty() { &[] } else { &self.kernels[..] };
        let unfit = |kernel| {
            let refusal = self.objection_to(kernel, fitted)?.clone();
            Some(Unfit { kernel, refusal })
        };
        suspects.iter().map(Signature::name).filter_map(unfit).collect()
    }

    /// The first objection to anything that `name` reaches.
    fn objection_to<'f>(&self, name: &str, fitted: &'f Fitted<'_>) -> Option<&'f Refusal> {
        let objections = &fitted.objections;
        self.parts_for(&[name]).into_iter().find_map(|id| {
            let span = &self.parts[id].span;
            let next = objections.get(objections.partition_point(|it| it.at < span.start))?;
            span.contains(&next.at).then_some(&next.refusal)
        })
    }
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

impl fmt::Debug for Index<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("target", &self.target())
            .field("kernels", &self.kernels.len())
            .finish_non_exhaustive()
    }
}
