//! The names that are in scope while a function is decoded.

use rustc_hash::FxHashMap;

use super::{LabelId, Meaning, Register, RegisterId, RegisterPart, Special};

/// The blocks that are open, outermost first, and what is declared outside them all.
pub(super) struct Scopes<'a, 'o> {
    blocks: Vec<Block<'a>>,
    outside: &'o dyn Fn(&str) -> Option<Meaning>,
}

/// What one pair of braces declares.
#[derive(Default)]
pub(super) struct Block<'a> {
    names: FxHashMap<&'a str, Meaning>,
    /// `%r<N>`, by its prefix.
    families: FxHashMap<&'a str, Family>,
}

#[derive(Clone, Copy)]
struct Family {
    /// The member whose number is 0.
    first: Register,
    len: usize,
}

impl<'a> Block<'a> {
    /// A label is in scope in all of its block, even before it stands.
    pub fn declare_label(&mut self, name: &'a str, label: LabelId) {
        self.names.insert(name, Meaning::Label(label));
    }

    fn get(&self, name: &str) -> Option<Meaning> {
        if let Some(&meaning) = self.names.get(name) {
            return Some(meaning);
        }
        // A prefix may itself end in digits, so each place among them is tried.
        let digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (digits..name.len()).find_map(|split| {
            let Family { first, len } = *self.families.get(&name[..split])?;
            let number = name[split..].parse::<usize>().ok().filter(|&number| number < len)?;
            Some(Meaning::Register(Register { id: RegisterId(first.id.0 + number), ..first }))
        })
    }
}

impl<'a, 'o> Scopes<'a, 'o> {
    pub fn new(outside: &'o dyn Fn(&str) -> Option<Meaning>) -> Self {
        Self { blocks: vec![Block::default()], outside }
    }

    pub fn open(&mut self, block: Block<'a>) {
        self.blocks.push(block);
    }

    pub fn close(&mut self) {
        self.blocks.pop();
    }

    pub fn declare(&mut self, name: &'a str, meaning: Meaning) {
        if let Some(block) = self.blocks.last_mut() {
            block.names.insert(name, meaning);
        }
    }

    pub fn declare_family(&mut self, prefix: &'a str, first: Register, len: usize) {
        if let Some(block) = self.blocks.last_mut() {
            block.families.insert(prefix, Family { first, len });
        }
    }

    pub fn meaning(&self, name: &str) -> Meaning {
        let declared = self.declared(name).or_else(|| self.part_of_register(name));
        declared.or_else(|| Special::resolve(name)).unwrap_or(Meaning::Undeclared)
    }

    fn declared(&self, name: &str) -> Option<Meaning> {
        self.blocks.iter().rev().find_map(|block| block.get(name)).or_else(|| (self.outside)(name))
    }

    fn part_of_register(&self, name: &str) -> Option<Meaning> {
        let (whole, suffix) = name.split_once('.')?;
        let Meaning::Register(register) = self.declared(whole)? else { return None };
        let part = Some(RegisterPart::parse(suffix, register.lanes)?);
        Some(Meaning::Register(Register { part, ..register }))
    }
}
