//! The module that kernels are checked in, and what its declarations say.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::lines::{Line, Lines};
use crate::syntax::{Function, Header, Item, Operand, Span, Variable, names_in, type_size};
use crate::typed::{Instruction, ItemId, Meaning, Module};
use crate::{Refusal, RefusalKind};

pub(super) struct Source<'m, 'a> {
    pub text: &'a str,
    pub items: &'m [Item<'a>],
    pub module: Module<'m, 'a>,
    pub variables: Vec<&'m Variable<'a>>,
    lines: Lines,
    /// The declarations of each name, in order.
    declared: FxHashMap<&'a str, Vec<&'m Item<'a>>>,
    /// The name that each `.file` directive gives its number.
    files: FxHashMap<u64, &'a str>,
    /// How many rows the initial value has, by the place of a variable that does not say.
    rows: RefCell<FxHashMap<usize, u64>>,
    /// Positions among the items.
    addressed: OnceCell<Result<BTreeSet<usize>, Refusal>>,
}

impl<'m, 'a> Source<'m, 'a> {
    pub fn new(text: &'a str, items: &'m [Item<'a>]) -> Self {
        let mut declared = FxHashMap::<_, Vec<_>>::default();
        let mut files = FxHashMap::default();
        for item in items {
            match item {
                Item::Function(Function { name, .. }) | Item::Variable(Variable { name, .. }) => {
                    declared.entry(*name).or_default().push(item);
                }
                Item::File { index, name } => {
                    _ = files.entry(*index).or_insert(name.trim_matches('"'))
                }
                _ => {}
            }
        }
        let module = Module::new(text, items);
        let variables = items.iter().filter_map(|item| match item {
            Item::Variable(variable) => Some(variable),
            _ => None,
        });
        let variables = variables.collect();
        let lines = Lines::new(text);
        Self {
            text,
            items,
            module,
            variables,
            lines,
            declared,
            files,
            rows: RefCell::default(),
            addressed: OnceCell::new(),
        }
    }

    /// The functions whose address is taken, and which have a body and are no kernels.
    pub fn addressed(&self) -> Result<impl Iterator<Item = &'m Function<'a>>, Refusal> {
        let all = self.addressed.get_or_init(|| self.find_addressed());
        Ok(all.as_ref().map_err(Refusal::clone)?.iter().filter_map(|&it| match &self.items[it] {
            Item::Function(it) if it.body.is_some() && !it.is_kernel => Some(it),
            _ => None,
        }))
    }

    fn find_addressed(&self) -> Result<BTreeSet<usize>, Refusal> {
        let position = |meaning| match meaning {
            Meaning::Function(ItemId(position)) => Some(position),
            _ => None,
        };
        let initializers = self.variables.iter().filter_map(|it| it.initializer.clone());
        let named = initializers.flat_map(|span| names_in(self.text, span));
        let mut all: BTreeSet<_> =
            named.filter_map(|it| position(self.module.meaning(it))).collect();
        for function in self.module.functions() {
            let body = self.module.body(function)?;
            let uses = body.instructions().filter(|it| it.call().is_none());
            all.extend(uses.flat_map(Instruction::read).filter_map(|name| position(name.meaning)));
        }
        Ok(all)
    }

    /// Whether its instructions may say how far their memory order reaches.
    pub fn has_scopes(&self) -> bool {
        Header::parse(self.text).is_ok_and(|header| header.target.arch().number() >= 70)
    }

    pub fn kernel(&self, name: &str) -> Result<&'m Function<'a>, Refusal> {
        let found = self.functions_called(name).find(|it| it.is_kernel && it.body.is_some());
        found.ok_or_else(|| self.refuse(0, name, "the module has no such kernel"))
    }

    /// Where `name` is first declared.
    pub fn declared_at(&self, name: &str) -> Option<usize> {
        match self.declared.get(name)?.first()? {
            Item::Function(Function { at, .. }) | Item::Variable(Variable { at, .. }) => Some(*at),
            _ => None,
        }
    }

    /// The prototypes and the definition of a kernel, each with its linkage.
    pub fn declarations_of(&self, kernel: &str) -> Vec<Span> {
        self.functions_called(kernel).map(|it| it.start..it.end).collect()
    }

    fn functions_called(&self, name: &str) -> impl Iterator<Item = &'m Function<'a>> {
        self.declared.get(name).into_iter().flatten().filter_map(|&item| match item {
            Item::Function(function) => Some(function),
            _ => None,
        })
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
            let mut rows = self.rows.borrow_mut();
            let rows = rows.entry(variable.at).or_insert_with(|| {
                match variable.initial_value(self.text) {
                    Ok(Some(Operand::Vector(rows))) => rows.len() as u64,
                    _ => 0,
                }
            });
            let element = type_size(variable.ty)? * variable.lanes;
            let mut factors = inner.iter().copied().chain([*rows]);
            factors.try_fold(element, u64::checked_mul).filter(|&size| size > 0)
        })
    }

    /// The name that a `.file` directive gives a number.
    pub fn file(&self, number: u64) -> Option<&'a str> {
        self.files.get(&number).copied()
    }

    pub fn line_of(&self, offset: usize) -> Line {
        self.lines.locate(offset)
    }

    pub fn refuse(&self, offset: usize, construct: &str, why: impl Into<Why>) -> Refusal {
        refusal(self.line_of(offset), construct, why)
    }
}

/// Why something cannot be checked, and what its author can do instead.
#[derive(Clone, Copy)]
pub(super) struct Why {
    pub reason: &'static str,
    pub way_out: &'static str,
}

impl From<&'static str> for Why {
    fn from(reason: &'static str) -> Self {
        Self { reason, way_out: "change the kernel" }
    }
}

pub(super) fn refusal(line: Line, construct: &str, why: impl Into<Why>) -> Refusal {
    let Why { reason, way_out } = why.into();
    let cause = format!("`{construct:.80}` cannot be checked: {reason}");
    let fix = format!("{way_out}, or take it from `Library::kernel` and launch it with `unsafe`");
    Refusal::new(RefusalKind::Uncheckable, cause, fix).on_line(line).about(construct, None)
}
