//! Guessing what each register is in every round of a loop, from one trial round. Nothing here is trusted.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Value, Walk};
use crate::check::analysis::{BlockId, Definer, DefinitionId};
use crate::check::prove::logic::{Atom, Interval, Poly};
use crate::check::prove::rules::Number;

/// Through how many definitions each register is followed round a loop.
const MAX_DEFINITIONS: usize = 300;

pub(super) enum Guess {
    /// It is this polynomial of the count of rounds.
    Follows(Poly),
    /// It is `start + scale * atom`, for an atom of its own.
    Free { atom: Atom, start: Poly, scale: i128 },
}

impl Guess {
    /// Whether it only gives a name to the register's bits, as a signed number.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Free { start, scale: 1, .. } if start.as_constant() == Some(0))
    }

    pub fn poly(&self) -> Poly {
        match self {
            Self::Follows(poly) => poly.clone(),
            Self::Free { atom, start, scale } => start + &Poly::from(*atom).map(|it| it * scale),
        }
    }
}

impl Walk<'_, '_, '_> {
    /// `firsts` has the joins of the loop's head, each with its value in the first round.
    pub(super) fn guess_registers(
        &mut self,
        head: BlockId,
        firsts: &[(DefinitionId, Rc<Number>)],
        counter: Atom,
    ) -> Vec<Guess> {
        let context = self.paths[head].context;
        let mut stand_ins = Vec::new();
        for (join, first) in firsts {
            let atom = self.logic.free(Interval::new(0, 1 << (first.bits / 2)));
            let number = self.rules(context).exact(atom.into(), first.bits);
            self.values[*join] = Value::Number(number.into());
            stand_ins.push(atom);
        }
        let ends = self.try_round(head, firsts);

        // Each round adds the same to it.
        let stepped = |(index, end): (usize, &Option<Poly>)| {
            let step = end.as_ref()? - &stand_ins[index].into();
            let is_fixed = self.is_known_before(&step, head);
            let gain = self.logic.product(&counter.into(), &step).filter(|_| is_fixed)?;
            Some(&firsts[index].1.poly + &gain)
        };
        let stepped: Vec<_> = ends.iter().enumerate().map(stepped).collect();

        // It is made from such registers in the round before.
        let before = &Poly::from(counter) - 1;
        let derived = |index: usize| {
            let end = ends[index].as_ref()?;
            let mut poly = end.clone();
            for other in end.atoms().filter_map(|it| stand_ins.binary_search(&it).ok()) {
                poly =
                    poly.with(stand_ins[other], &stepped[other].as_ref()?.with(counter, &before)?)?;
            }
            let is_fixed = self.is_known_before(&poly.with(counter, &1.into())?, head);
            (is_fixed && firsts[index].1.has_bits_of(&poly.with(counter, &Poly::default())?))
                .then_some(poly)
        };
        let found: Vec<_> =
            (0..firsts.len()).map(|it| stepped[it].clone().or_else(|| derived(it))).collect();
        let guess = |(index, poly): (usize, Option<Poly>)| match poly {
            Some(poly) => Guess::Follows(poly),
            None => self.free_register(&firsts[index].1, ends[index].as_ref()),
        };
        found.into_iter().enumerate().map(guess).collect()
    }

    /// An address, such as that of a pipeline's stage, keeps its start and its alignment.
    fn free_register(&mut self, first: &Number, end: Option<&Poly>) -> Guess {
        let atom = self.logic.free(Interval::of_type(first.bits, true));
        let gain =
            end.filter(|_| self.given.locate(&first.poly).is_some()).map(|it| it - &first.poly);
        match gain.map(|it| it.content()).filter(|&it| it > 0) {
            Some(scale) => Guess::Free { atom, start: first.poly.clone(), scale },
            None => Guess::Free { atom, start: Poly::default(), scale: 1 },
        }
    }

    /// What each register would be after one round. The walk has not come to the rest of the loop yet.
    fn try_round(
        &mut self,
        head: BlockId,
        firsts: &[(DefinitionId, Rc<Number>)],
    ) -> Vec<Option<Poly>> {
        let context = self.paths[head].context;
        let last_join = self.joins_of(head).last().map_or(0, |it| it.0);
        let end_of = |(join, _): &(DefinitionId, _)| self.definitions.inputs(*join).last().copied();
        let ends: Vec<_> = firsts.iter().filter_map(end_of).collect();
        let mut needed = BTreeSet::new();
        for &end in &ends {
            let most = needed.len() + MAX_DEFINITIONS;
            let mut pending = vec![end];
            while let Some(id) = pending.pop() {
                if id > last_join && needed.len() < most && needed.insert(id) {
                    pending.extend(self.definitions.inputs(id));
                }
            }
        }
        for &id in &needed {
            self.values[id] = match self.definitions.all[id] {
                Definer::Join(_) => self.if_all_alike(id),
                _ => self.evaluate(id, context),
            };
        }
        let polys = ends.iter().map(|&end| Some(self.values[end].number()?.poly.clone())).collect();
        needed.into_iter().for_each(|id| self.values[id] = Value::Unknown);
        polys
    }

    fn if_all_alike(&self, join: DefinitionId) -> Value {
        let mut values = self
            .definitions
            .inputs(join)
            .iter()
            .filter(|&&it| it != join)
            .map(|&it| &self.values[it]);
        match values.next() {
            Some(first @ Value::Number(one))
                if values
                    .all(|it| matches!(it, Value::Number(other) if other.poly == one.poly)) =>
            {
                first.clone()
            }
            _ => Value::Unknown,
        }
    }
}
