//! Which definition each name of each module stands for.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Named;
use crate::Refusal;
use crate::syntax::{Header, Item, Linkage, Space, Span, Variable};

/// One module.
pub(super) struct Unit<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub header: Header,
    /// Each with the span of its declaration, which several variables may share.
    pub items: Vec<(Item<'a>, Span)>,
    symbols: FxHashMap<&'a str, Symbol>,
}

/// All that one module says of a name.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    /// The position of the item that defines it, or else of the first that declares it.
    pub item: usize,
    pub linkage: Linkage,
    is_defined: bool,
}

pub(super) struct Symbols<'a> {
    pub units: Vec<Unit<'a>>,
    exports: FxHashMap<&'a str, Exports>,
}

/// The modules that offer one name, by their positions.
#[derive(Default)]
struct Exports {
    strong: Vec<usize>,
    /// The largest, and of those the first for the oldest GPU, which all its users can run.
    weak: Option<usize>,
}

/// What one module's name stands for.
pub(super) enum Resolution {
    /// The definition in the module at this position.
    To(usize),
    /// No module has it. The driver may, as it has `vprintf`.
    Open,
    /// Two modules define it.
    Ambiguous(usize, usize),
    /// This module's definition is of another kind or size.
    Mismatched(usize),
}

impl<'a> Unit<'a> {
    fn read(&(name, text): &Named<'a>) -> Result<Self, Refusal> {
        let header = Header::parse(text)?;
        let mut items = Vec::new();
        header.walk(text, |_| {}, |item, span| items.push((item, span)))?;
        let mut symbols = FxHashMap::<_, Symbol>::default();
        for (position, (item, _)) in items.iter().enumerate() {
            let (name, linkage, is_defined) = match item {
                Item::Function(it) => (it.name, it.linkage, it.body.is_some()),
                Item::Variable(it) => (it.name, it.linkage, it.linkage != Linkage::Extern),
                Item::Alias { name, .. } => {
                    symbols.entry(*name).and_modify(|prototype| prototype.is_defined = true);
                    continue;
                }
                _ => continue,
            };
            if is_defined || !symbols.contains_key(name) {
                symbols.insert(name, Symbol { item: position, linkage, is_defined });
            }
        }
        Ok(Self { name, text, header, items, symbols })
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.symbols.keys().copied()
    }

    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        self.symbols.get(name).copied()
    }

    /// What declares `name`, which must be one of its [`names`](Self::names).
    pub fn item(&self, name: &str) -> &Item<'a> {
        &self.items[self.symbols[name].item].0
    }

    pub fn variable(&self, name: &str) -> Option<&Variable<'a>> {
        match self.item(name) {
            Item::Variable(variable) => Some(variable),
            _ => None,
        }
    }
}

impl<'a> Symbols<'a> {
    pub fn of(modules: &[Named<'a>]) -> Result<Self, Refusal> {
        let units = modules.iter().map(Unit::read).collect::<Result<Vec<_>, _>>()?;
        let mut exports = FxHashMap::<_, Exports>::default();
        for (position, unit) in units.iter().enumerate() {
            for (&name, symbol) in &unit.symbols {
                let Exports { strong, weak } = exports.entry(name).or_default();
                let merit = |unit: &Unit<'_>| {
                    (unit.variable(name).and_then(Variable::size), Reverse(unit.header.target.arch))
                };
                let is_best = weak.is_none_or(|first| merit(&units[first]) < merit(unit));
                match symbol.linkage {
                    Linkage::Visible if symbol.is_defined => strong.push(position),
                    Linkage::Weak if symbol.is_defined && is_best => *weak = Some(position),
                    _ => {}
                }
            }
        }
        Ok(Self { units, exports })
    }

    /// `name` must be one of the names of the module at `user`.
    pub fn bind(&self, user: usize, name: &str) -> Resolution {
        let unit = &self.units[user];
        let symbol = unit.symbols[name];
        if symbol.is_defined && symbol.linkage != Linkage::Weak {
            return Resolution::To(user);
        }
        let Exports { strong, weak } = &self.exports[name];
        // Shared memory that nobody defines is the launch's dynamic shared memory.
        let is_shared = |&unit: &usize| {
            self.units[unit].variable(name).is_some_and(|it| it.space == Space::Shared)
        };
        if is_shared(&user) && !strong.iter().chain(weak).any(is_shared) {
            return Resolution::To(user);
        }
        let definer = match (&strong[..], *weak) {
            (&[only], _) | (&[], Some(only)) => only,
            _ if symbol.is_defined => user,
            (&[one, other, ..], _) => return Resolution::Ambiguous(one, other),
            (&[], None) => return Resolution::Open,
        };
        match agree(unit.item(name), self.units[definer].item(name)) {
            true => Resolution::To(definer),
            false => Resolution::Mismatched(definer),
        }
    }

    /// The other modules that `user` must be linked with for `name`. One copy of a weak function, or of
    /// weak shared memory, is as good as another.
    pub fn needed_for(&self, user: usize, name: &str) -> Vec<usize> {
        let is_weak = |unit: usize| {
            let symbol = self.units[unit].symbols[name];
            symbol.is_defined && symbol.linkage == Linkage::Weak
        };
        let is_state = self.units[user].variable(name).is_some_and(|it| it.space != Space::Shared);
        match self.bind(user, name) {
            Resolution::Ambiguous(one, other) => vec![one, other],
            Resolution::To(other) | Resolution::Mismatched(other)
                if other != user && (is_state || !is_weak(user) || !is_weak(other)) =>
            {
                vec![other]
            }
            _ => Vec::new(),
        }
    }
}

/// Whether code that was compiled for `declared` can use `defined`.
fn agree(declared: &Item<'_>, defined: &Item<'_>) -> bool {
    let same_sizes = |one: &[Variable<'_>], other: &[Variable<'_>]| {
        one.iter().map(Variable::size).eq(other.iter().map(Variable::size))
    };
    match (declared, defined) {
        (Item::Function(one), Item::Function(other)) => {
            one.is_kernel == other.is_kernel
                && same_sizes(&one.parameters, &other.parameters)
                && same_sizes(&one.results, &other.results)
        }
        (Item::Variable(one), Item::Variable(other)) => {
            let suffices =
                |(wanted, has)| wanted == has || one.linkage == Linkage::Weak && wanted < has;
            one.space == other.space && one.size().zip(other.size()).is_none_or(suffices)
        }
        _ => false,
    }
}
