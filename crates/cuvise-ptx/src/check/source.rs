//! The module that kernels are checked in, and what its declarations say.

use rustc_hash::FxHashMap;

use crate::syntax::{Function, Header, Item, Operand, Span, Variable, type_size};
use crate::typed::{ItemId, Module};
use crate::{Refusal, RefusalKind};

pub(super) struct Source<'m, 'a> {
    pub text: &'a str,
    pub items: &'m [Item<'a>],
    pub module: Module<'m, 'a>,
    /// The offset of each line break.
    breaks: Vec<usize>,
    /// Where each name is first declared.
    declared: FxHashMap<&'a str, usize>,
}

impl<'m, 'a> Source<'m, 'a> {
    pub fn new(text: &'a str, items: &'m [Item<'a>]) -> Self {
        let declaration = |item: &Item<'a>| match item {
            Item::Function(function) => Some((function.name, function.at)),
            Item::Variable(variable) => Some((variable.name, variable.at)),
            _ => None,
        };
        Self {
            text,
            items,
            module: Module::new(text, items),
            breaks: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
            declared: items.iter().rev().filter_map(declaration).collect(),
        }
    }

    /// Whether its instructions may say how far their memory order reaches.
    pub fn has_scopes(&self) -> bool {
        Header::parse(self.text).is_ok_and(|header| header.target.arch().number() >= 70)
    }

    pub fn kernel(&self, name: &str) -> Result<&'m Function<'a>, Refusal> {
        let found = self.module.functions().find(|it| it.is_kernel && it.name == name);
        found.ok_or_else(|| self.refuse(0, name, "the module has no such kernel"))
    }

    pub fn declared_at(&self, name: &str) -> Option<usize> {
        self.declared.get(name).copied()
    }

    /// The prototypes and the definition of a kernel, each with its linkage.
    pub fn declarations_of(&self, kernel: &str) -> Vec<Span> {
        let span = |item: &Item<'_>| match item {
            Item::Function(it) if it.name == kernel => Some(it.start..it.end),
            _ => None,
        };
        self.items.iter().filter_map(span).collect()
    }

    pub fn variable(&self, id: ItemId) -> Option<&'m Variable<'a>> {
        match self.module.item(id) {
            Item::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// The bytes of a variable of the module, whose initialiser may give its length.
    pub fn size_of(&self, variable: &Variable<'a>) -> Option<u64> {
        variable.size().or_else(|| {
            let [0, inner @ ..] = &variable.extents[..] else { return None };
            let Operand::Vector(rows) = variable.initial_value(self.text).ok()?? else {
                return None;
            };
            let element = type_size(variable.ty)? * variable.lanes;
            let mut factors = inner.iter().copied().chain([rows.len() as u64]);
            factors.try_fold(element, u64::checked_mul).filter(|&size| size > 0)
        })
    }

    /// The name that a `.file` directive gives a number.
    pub fn file(&self, number: u64) -> Option<&'a str> {
        self.items.iter().find_map(|item| match item {
            Item::File { index, name } if *index == number => Some(name.trim_matches('"')),
            _ => None,
        })
    }

    pub fn line_of(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|&at| at < offset)
    }

    pub fn refuse(&self, offset: usize, construct: &str, reason: &str) -> Refusal {
        refusal(self.line_of(offset), construct, reason)
    }
}

pub(super) fn refusal(line: usize, construct: &str, reason: &str) -> Refusal {
    let cause = format!("`{construct:.80}` cannot be checked: {reason}");
    let fix = "change the kernel, or take it from `Library::kernel` and launch it with `unsafe`";
    Refusal::new(RefusalKind::Uncheckable, cause, fix).on_line(line).about(construct, None)
}
