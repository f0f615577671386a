//! The instruction or the join whose result each use of a register sees.
//!
//! Unlike [`Values`](super::Values), it keeps apart two instructions that compute the same, says which way
//! into a join brings which result, and does not take a register that was never set for zero.

use std::ops::Range;

use super::history::{History, Point};
use super::joins::Joins;
use super::{BlockId, Facts, Flow, instructions_in};
use crate::typed::{Instruction, Name, Register, RegisterId};

/// Only the join at the head of a loop has inputs that come after it.
pub(in crate::check) type DefinitionId = usize;

#[derive(Clone, Copy)]
pub(in crate::check) enum Definer<'f, 'a> {
    /// The register was never set.
    Nothing,
    /// Its inputs are what it reads, and then the register's old value if that may stay.
    Instruction { instruction: &'f Instruction<'a>, at: usize, name: Name<'a> },
    /// It has an input for each predecessor of its block.
    Join(Register),
}

pub(in crate::check) struct Definitions<'f, 'a> {
    /// In the order of the [walk](Flow::walk).
    pub all: Vec<Definer<'f, 'a>>,
    /// Those of each block, which start with its joins.
    pub by_block: Vec<Range<DefinitionId>>,
    /// For each, a range of `links`.
    inputs: Vec<Range<usize>>,
    links: Vec<DefinitionId>,
    history: History,
}

impl<'f, 'a> Definitions<'f, 'a> {
    const UNSET: DefinitionId = 0;

    /// `None` if the kernel has only [rough joins](super::joins).
    pub fn of(facts: &Facts<'f, 'a>) -> Option<Self> {
        let Facts { body, flow, .. } = facts;
        if facts.values.is_rough {
            return None;
        }
        let joins = Joins::of(body, flow);
        let mut definitions = Self {
            all: vec![Definer::Nothing],
            by_block: vec![0..0; flow.blocks.len()],
            inputs: vec![Range::default()],
            links: Vec::new(),
            history: History::new(flow, joins.is_rough),
        };
        for block in flow.walk() {
            let first = definitions.all.len();
            definitions.history.enter(flow, block);
            let start = Point { block, before: flow.blocks[block].statements.start };
            for holder in &joins.by_block[block] {
                let join = Definer::Join(holder.register);
                definitions.define(flow, holder.register.id, start, join, 0..0);
            }
            for (at, instruction) in instructions_in(body, &flow.blocks[block]) {
                definitions.add(flow, instruction, Point { block, before: at });
            }
            definitions.by_block[block] = first..definitions.all.len();
        }
        (0..flow.blocks.len()).for_each(|block| definitions.connect(flow, block));
        Some(definitions)
    }

    fn add(&mut self, flow: &Flow, instruction: &'f Instruction<'a>, point: Point) {
        let results = instruction.written();
        let start = self.links.len();
        let is_partial = |name: &&Name<'_>| {
            instruction.guard.is_some() || name.register().is_some_and(|it| it.part.is_some())
        };
        let read = if results.is_empty() { Vec::new() } else { instruction.read() };
        for name in read.iter().chain(results.iter().filter(is_partial)) {
            let definition = name.register().map(|it| self.find(flow, it.id, point));
            self.links.extend(definition);
        }
        let after = Point { before: point.before + 1, ..point };
        for name in results {
            let Some(register) = name.register() else { continue };
            let definer = Definer::Instruction { instruction, at: point.before, name };
            self.define(flow, register.id, after, definer, start..self.links.len());
        }
    }

    fn define(
        &mut self,
        flow: &Flow,
        register: RegisterId,
        point: Point,
        definer: Definer<'f, 'a>,
        inputs: Range<usize>,
    ) {
        self.history.define(flow, register, point, self.all.len());
        self.all.push(definer);
        self.inputs.push(inputs);
    }

    /// Gives the joins of a block their inputs.
    fn connect(&mut self, flow: &Flow, block: BlockId) {
        for id in self.by_block[block].clone() {
            let Definer::Join(register) = self.all[id] else { return };
            let start = self.links.len();
            for &block in &flow.blocks[block].predecessors {
                self.links.push(self.find(flow, register.id, Point { block, before: usize::MAX }));
            }
            self.inputs[id] = start..self.links.len();
        }
    }

    fn find(&self, flow: &Flow, register: RegisterId, point: Point) -> DefinitionId {
        self.history.find(flow, register, point).unwrap_or(Self::UNSET)
    }

    pub fn inputs(&self, id: DefinitionId) -> &[DefinitionId] {
        &self.links[self.inputs[id].clone()]
    }

    /// That of a whole register, just before statement `at`.
    pub fn read(&self, flow: &Flow, name: Name<'_>, at: usize) -> Option<DefinitionId> {
        let register = name.register().filter(|it| it.lanes == 1 && it.part.is_none())?;
        Some(self.find(flow, register.id, Point { block: flow.block_of(at)?, before: at }))
    }

    /// For each, those that it is an input of.
    pub fn users(&self) -> Vec<Vec<DefinitionId>> {
        let mut users = vec![Vec::new(); self.all.len()];
        for id in 0..self.all.len() {
            self.inputs(id).iter().for_each(|&input| users[input].push(id));
        }
        users
    }
}
