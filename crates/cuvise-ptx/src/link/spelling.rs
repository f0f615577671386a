//! Giving each definition a name of its own, and each source file a number of its own.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::respelled;
use super::symbols::{Resolution, Symbols, Unit};
use crate::syntax::{Item, Linkage, Span, Statement, Statements, Token, tokens_in};

pub(super) struct Spellings<'s, 'a> {
    symbols: &'s Symbols<'a>,
    /// For each module, the names that it must spell anew, with the module whose definition each means.
    renamed: Vec<FxHashMap<&'a str, usize>>,
    /// By the module's position and its own number.
    files: FxHashMap<(usize, &'a str), usize>,
}

impl<'s, 'a> Spellings<'s, 'a> {
    pub fn new(symbols: &'s Symbols<'a>) -> Self {
        // For each name, its users in order, each with the module whose declaration it gets.
        let mut users = FxHashMap::<_, Vec<_>>::default();
        for (user, unit) in symbols.units.iter().enumerate() {
            for name in unit.names() {
                let owner = match symbols.bind(user, name) {
                    Resolution::To(definer) => Some(definer),
                    Resolution::Open => None,
                    Resolution::Ambiguous(..) | Resolution::Mismatched(_) => Some(user),
                };
                users.entry(name).or_default().push((user, owner));
            }
        }
        let mut renamed = vec![FxHashMap::default(); symbols.units.len()];
        for (name, users) in users {
            let keeper = keeper(&symbols.units, name, &users);
            for (user, owner) in users {
                if let Some(owner) = owner.filter(|&it| Some(it) != keeper) {
                    renamed[user].insert(name, owner);
                }
            }
        }
        Self { symbols, renamed, files: FxHashMap::default() }
    }

    /// How the module at `user` is to spell `name`, if that changes.
    pub fn of(&self, user: usize, name: &str) -> Option<String> {
        let unit = &self.symbols.units[user];
        let renamed = &self.renamed[user];
        // `g<4>` declares `g0` to `g3`.
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let in_series = || renamed.get(stem).filter(|_| is_series(unit, stem));
        renamed.get(name).or_else(in_series).map(|&owner| respelled(name, owner))
    }

    /// The text at `span`, which is part of `item` of the module at `user`, as the linked module has it.
    pub fn respell(&mut self, user: usize, item: &Item<'a>, span: Span) -> String {
        let unit = &self.symbols.units[user];
        let mnemonics = mnemonics(unit.text, item, &span);
        let mut out = String::new();
        let mut copied = span.start;
        let mut previous = Token::End;
        for (at, token) in tokens_in(unit.text, span.clone()) {
            let change = match (std::mem::replace(&mut previous, token), token) {
                (
                    Token::Directive(".file" | ".loc") | Token::Word("inlined_at"),
                    Token::Number(old),
                ) => {
                    let next = self.files.len() + 1;
                    Some((old, self.files.entry((user, old)).or_insert(next).to_string()))
                }
                // These are the labels of the names of inlined functions.
                (Token::Word("function_name"), Token::Word(label)) => {
                    Some((label, respelled(label, user)))
                }
                (_, Token::Word(label)) if matches!(item, Item::Section { .. }) => {
                    Some((label, respelled(label, user)))
                }
                (_, Token::Word(word)) if !mnemonics.contains(&at) => {
                    // A vector may be named with an element, as in `v.x`.
                    let name = word.split('.').next().unwrap_or(word);
                    let is_registers =
                        unit.text[at + word.len()..].starts_with('<') && !is_series(unit, name);
                    self.of(user, name).filter(|_| !is_registers).map(|new| (name, new))
                }
                _ => None,
            };
            if let Some((old, new)) = change {
                out.extend([&unit.text[copied..at], &new]);
                copied = at + old.len();
            }
        }
        out + &unit.text[copied..span.end]
    }
}

/// The module whose definition keeps `name`, so that the host finds what the driver's linker would give it.
fn keeper(units: &[Unit<'_>], name: &str, users: &[(usize, Option<usize>)]) -> Option<usize> {
    let owners: Vec<_> = users.iter().map(|&(_, owner)| owner).collect::<Option<_>>()?;
    let is_kernel = |&it: &usize| matches!(units[it].item(name), Item::Function(it) if it.is_kernel && it.body.is_some());
    if let Some((_, owner)) = users.iter().find(|(user, _)| is_kernel(user)) {
        return *owner;
    }
    let is_exported = |&it: &usize| {
        units[it]
            .symbol(name)
            .is_some_and(|it| matches!(it.linkage, Linkage::Visible | Linkage::Weak))
    };
    let mut owners = BTreeSet::from_iter(owners);
    if owners.len() > 1 || owners.iter().any(|&it| is_series(&units[it], name)) {
        owners.retain(is_exported);
    }
    owners.first().copied().filter(|_| owners.len() == 1)
}

fn is_series(unit: &Unit<'_>, name: &str) -> bool {
    unit.symbol(name).and_then(|_| unit.variable(name)?.count).is_some()
}

/// Where the instructions in `span` have their mnemonics. A variable may be called `max`.
fn mnemonics(text: &str, item: &Item<'_>, span: &Span) -> FxHashSet<usize> {
    let mut all = FxHashSet::default();
    if let Item::Function(function) = item
        && let Some(body) = function.body.filter(|body| span.contains(body))
    {
        let mut statements = Statements::new(text, body);
        while let Ok(Some(statement)) = statements.read() {
            if let Statement::Instruction(it) = statement {
                all.insert(it.mnemonic.as_ptr().addr() - text.as_ptr().addr());
            }
        }
    }
    all
}
