//! Whether all lanes of a warp come to an instruction. The same goes for a warpgroup, as a warp of 128 lanes.

use super::{Basis, Value, Walk};
use crate::check::analysis::{Definer, Dependence};
use crate::check::prove::logic::{Atom, AtomKind, Condition, Poly, Term};
use crate::typed::{self, Instruction, Special, Type};

/// What the lanes of a warp may disagree on.
pub struct Divergence {
    dependence: Dependence,
    /// That holds in these launches.
    proviso: Condition,
}

impl Divergence {
    /// That a warp comes whole to `instruction` in `block`, or not at all.
    pub fn spares(&self, instruction: &Instruction<'_>, block: usize) -> Condition {
        let is_guarded = instruction.guard.is_some_and(|it| self.dependence.has(it.predicate));
        if is_guarded || self.dependence.decides_entry(block) {
            Condition::FALSE
        } else {
            self.proviso
        }
    }
}

impl Walk<'_, '_, '_> {
    /// It follows the lane's own numbers through the data, as far as a value that is the same for the warp, such
    /// as `threadIdx.x / 32`. [`Dependence`] then adds all that the branches on them decide.
    pub fn divergence(&mut self, lanes: i128) -> Divergence {
        let all = &self.definitions.all;
        let is_source = |id: &usize| match all[*id] {
            Definer::Instruction { instruction, .. } if reads_lane(instruction) => true,
            _ => self.bases[*id] > Basis::Launch,
        };
        let mut pending: Vec<_> = (0..all.len()).filter(is_source).collect();
        let mut is_seen = vec![false; all.len()];
        let mut sources = Vec::new();
        let mut provisos = Vec::new();
        while let Some(id) = pending.pop() {
            match (&self.values[id], all[id]) {
                _ if std::mem::replace(&mut is_seen[id], true) => continue,
                (Value::Number(number), _) if self.is_of_warp(&number.poly, lanes) => {
                    provisos.push(number.proviso);
                    continue;
                }
                (_, Definer::Instruction { instruction, name, .. })
                    if name.register().is_some_and(|it| it.ty == Type::Pred) =>
                {
                    sources.push(instruction);
                }
                _ => {}
            }
            pending.extend(&self.users[id]);
        }
        let blocks = 0..self.facts.flow.blocks.len();
        let has_table = blocks
            .filter_map(|it| self.facts.last_of(it))
            .any(|it| it.mnemonic.opcode == typed::Opcode::BrxIdx);
        let width = self.given.threads[0].clone();
        provisos.extend([self.logic.is_multiple(&width, lanes), (!has_table).into()]);
        Divergence {
            dependence: Dependence::on(self.facts, sources),
            proviso: self.logic.all(provisos),
        }
    }

    /// Whether all threads of a warp have it alike, in a block whose width is a multiple of `lanes`.
    fn is_of_warp(&self, poly: &Poly, lanes: i128) -> bool {
        poly.atoms().all(|atom| self.given.is_of_warp(atom) || self.is_warp_index(atom, lanes))
    }

    /// Whether it is `(threadIdx.x + lanes * a) / (lanes * b)`.
    fn is_warp_index(&self, atom: Atom, lanes: i128) -> bool {
        let AtomKind::Quotient(dividend, divisor) = self.logic.meaning(atom) else { return false };
        if self.logic.depth(dividend) > 4 {
            return false;
        }
        let width = self.given.threads[0].leading_atom();
        let is_multiple = |term: &Term| {
            term.coefficient % lanes == 0 || term.monomial.atoms().any(|it| Some(it) == width)
        };
        let rest = dividend - &self.given.thread[0];
        self.is_of_warp(dividend, lanes)
            || divisor.as_constant().is_some_and(|it| it % lanes == 0)
                && rest.terms().iter().all(is_multiple)
                && self.is_of_warp(&rest, lanes)
    }
}

fn reads_lane(instruction: &Instruction<'_>) -> bool {
    instruction.read().iter().any(|name| match name.meaning {
        typed::Meaning::Special(Special::Ctaid | Special::Nctaid | Special::Ntid, _) => false,
        typed::Meaning::Special(Special::Tid, Some(1 | 2)) => false,
        typed::Meaning::Special(..) => true,
        _ => false,
    })
}
