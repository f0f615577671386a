//! The names that are in scope while a function is decoded.

use rustc_hash::FxHashMap;

use super::{Meaning, Register, RegisterId, RegisterPart, Special};

/// The blocks that are open, outermost first, and what is declared outside them all.
pub(super) struct Scopes<'a, 'o> {
    pub blocks: Vec<Block<'a>>,
    outside: &'o dyn Fn(&str) -> Option<Meaning>,
}

/// What one pair of braces declares.
#[derive(Default)]
pub(super) struct Block<'a> {
    pub names: FxHashMap<&'a str, Meaning>,
    /// `%r<N>` by its prefix: the member whose number is 0, and N.
    pub families: FxHashMap<&'a str, (Register, usize)>,
}

impl Block<'_> {
    fn get(&self, name: &str) -> Option<Meaning> {
        if let Some(&meaning) = self.names.get(name) {
            return Some(meaning);
        }
        // A prefix may itself end in digits, so each place among them is tried.
        let digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (digits..name.len()).find_map(|split| {
            let (first, len) = *self.families.get(&name[..split])?;
            let number = name[split..].parse::<usize>().ok().filter(|&number| number < len)?;
            Some(Meaning::Register(Register { id: RegisterId(first.id.0 + number), ..first }))
        })
    }
}

impl<'a, 'o> Scopes<'a, 'o> {
    pub fn new(outside: &'o dyn Fn(&str) -> Option<Meaning>) -> Self {
        Self { blocks: vec![Block::default()], outside }
    }

    pub fn innermost(&mut self) -> &mut Block<'a> {
        self.blocks.last_mut().expect("the block of the parameters never closes")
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
