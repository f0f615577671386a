//! What holds at the head of a loop.
//!
//! An atom counts the rounds so far. Much here is guessed, but a guess is used only with a hypothesis as its
//! proviso: that it holds on each way into the loop, and at the end of a round for the next one.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Basis, Path, Value, Walk};
use crate::check::analysis::{BlockId, Definer, DefinitionId};
use crate::check::prove::logic::{Atom, Condition, Context, Interval, Poly, Term};
use crate::check::prove::rules::Number;
use crate::typed::{Opcode, Operand};

/// Through how many definitions a register is followed round a loop.
const MAX_DEFINITIONS: usize = 300;

/// How far before the end of a round a constant is looked for, and how large it may be.
const MAX_STEPS_BACK: usize = 8;
const MAX_STAGES: u64 = 64;

pub(super) struct Loop {
    head: BlockId,
    counter: Atom,
    registers: Vec<Carried>,
}

/// A register that one round hands to the next.
struct Carried {
    join: DefinitionId,
    first: Rc<Number>,
    form: Form,
}

enum Form {
    /// It seems to be this polynomial of the count of rounds.
    Stepped { poly: Poly, hypothesis: Condition },
    /// It is this atom, as a signed number.
    Free(Atom),
}

impl Walk<'_, '_, '_> {
    /// Gives the joins of a loop's head, which have their first values, those of any round.
    pub(super) fn open_loop(&mut self, head: BlockId) {
        let context = self.paths[head].context;
        self.paths[head].rounds = None;
        let mut firsts = Vec::new();
        for (join, bits) in self.joins_of(head) {
            match self.values[join].clone() {
                Value::Number(first) if self.bases[join] == Basis::Launch => {
                    firsts.push((join, first))
                }
                _ => self.values[join] = self.unknown(bits, context),
            }
        }
        let counter = self.logic.free(Interval::NATURAL);
        let guesses = self.guess_steps(head, &firsts, counter);
        let mut registers = Vec::new();
        for ((join, first), guess) in firsts.into_iter().zip(guesses) {
            let (poly, proviso, form) = match guess {
                Some(poly) => {
                    let hypothesis = self.logic.hypothesis();
                    (poly.clone(), hypothesis, Form::Stepped { poly, hypothesis })
                }
                None => {
                    let atom = self.logic.free(Interval::of_type(first.bits, true));
                    (atom.into(), Condition::TRUE, Form::Free(atom))
                }
            };
            let mut number = self.rules(context).exact(poly, first.bits);
            number.proviso = proviso;
            number.is_wild |= first.is_wild;
            self.values[join] = Value::Number(number.into());
            registers.push(Carried { join, first, form });
        }
        self.loops.push(Loop { head, counter, registers });
    }

    /// For each register, a polynomial of `counter`, if a trial round adds the same to it each time, or makes it
    /// from such registers.
    fn guess_steps(
        &mut self,
        head: BlockId,
        firsts: &[(DefinitionId, Rc<Number>)],
        counter: Atom,
    ) -> Vec<Option<Poly>> {
        let context = self.paths[head].context;
        let mut stand_ins = Vec::new();
        for (join, first) in firsts {
            let atom = self.logic.free(Interval::new(0, 1 << (first.bits / 2)));
            self.values[*join] =
                Value::Number(self.rules(context).exact(atom.into(), first.bits).into());
            stand_ins.push(atom);
        }
        let ends: Vec<_> = firsts.iter().map(|(join, _)| self.try_round(head, *join)).collect();

        let stepped = |(index, end): (usize, &Option<Poly>)| {
            let step = end.as_ref()? - &stand_ins[index].into();
            let is_fixed = self.is_known_before(&step, head);
            let gain = self.logic.product(&counter.into(), &step).filter(|_| is_fixed)?;
            Some(&firsts[index].1.poly + &gain)
        };
        let own: Vec<_> = ends.iter().enumerate().map(stepped).collect();
        let before = &Poly::from(counter) - 1;
        let derived = |index: usize| {
            let mut poly = ends[index].clone()?;
            for other in ends[index]
                .iter()
                .flat_map(Poly::atoms)
                .filter_map(|it| stand_ins.binary_search(&it).ok())
            {
                poly =
                    poly.with(stand_ins[other], &own[other].as_ref()?.with(counter, &before)?)?;
            }
            let (_, first) = &firsts[index];
            let start = poly.with(counter, &Poly::default())?;
            let is_fixed = self.is_known_before(&poly.with(counter, &1.into())?, head);
            (is_fixed && have_same_bits(&start, &first.poly, first.bits)).then_some(poly)
        };
        (0..firsts.len()).map(|index| own[index].clone().or_else(|| derived(index))).collect()
    }

    /// What a register would be after one round. The walk has not come to the rest of the loop yet.
    fn try_round(&mut self, head: BlockId, join: DefinitionId) -> Option<Poly> {
        let context = self.paths[head].context;
        let end = *self.definitions.inputs(join).last()?;
        let last_join = self.joins_of(head).last()?.0;
        let mut needed = BTreeSet::new();
        let mut pending = vec![end];
        while let Some(id) = pending.pop() {
            if id > last_join && needed.len() < MAX_DEFINITIONS && needed.insert(id) {
                pending.extend(self.definitions.inputs(id));
            }
        }
        for &id in &needed {
            self.values[id] = match self.definitions.all[id] {
                Definer::Join(_) => self.if_all_alike(id),
                _ => self.evaluate(id, context),
            };
        }
        let value = self.values[end].clone();
        needed.into_iter().for_each(|id| self.values[id] = Value::Unknown);
        let Value::Number(number) = value else { return None };
        Some(number.poly.clone())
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

    /// The count of a loop's earlier rounds, if the branch from `earlier` to `context` is an equation for it.
    pub(super) fn rounds_at(&self, context: Context, earlier: Context) -> Option<(Atom, Poly)> {
        let facts = self.logic.facts_since(context, earlier).pop()?;
        let [one, other] = &facts[..] else { return None };
        let lead = one.poly.lead().filter(|_| one.poly == -&other.poly)?;
        let counter = lead.monomial.lead()?;
        self.loops.binary_search_by_key(&counter, |it| it.counter).ok()?;
        let step = Term { monomial: lead.monomial.rest(), coefficient: -lead.coefficient };
        let (rounds, rest) = (&one.poly - &lead.into()).divide(step);
        rest.terms().is_empty().then_some((counter, rounds))
    }

    /// States each hypothesis, and gives the atoms of each loop their facts.
    pub(super) fn close_loops(&mut self) {
        for Loop { head, counter, registers } in std::mem::take(&mut self.loops) {
            let entries = self.entries(head).paths;
            let latches = &self.facts.flow.blocks[head].predecessors[entries.len()..];
            let latches: Vec<_> =
                latches.iter().map(|&it| self.edges[&(it, head)].clone()).collect();
            let ways = Ways { entries, latches, head };
            let next = &Poly::from(counter) + 1;
            for Carried { join, first, form } in registers {
                let inputs = &self.definitions.inputs(join)[ways.entries.len()..];
                let end = |&input: &DefinitionId| match &self.values[input] {
                    Value::Number(number) => Some(Rc::clone(number)),
                    _ => None,
                };
                let Some(ends) = inputs.iter().map(end).collect::<Option<Vec<_>>>() else {
                    continue;
                };
                match form {
                    Form::Stepped { poly, hypothesis } => {
                        let start = poly.with(counter, &Poly::default());
                        let is_right = |guess: &Option<Poly>, number: &Number| {
                            guess
                                .as_ref()
                                .is_some_and(|it| have_same_bits(it, &number.poly, number.bits))
                        };
                        let later = poly.with(counter, &next);
                        if is_right(&start, &first) && ends.iter().all(|it| is_right(&later, it)) {
                            let mut needs = vec![first.proviso];
                            for (end, latch) in ends.iter().zip(&ways.latches) {
                                needs.push(self.logic.any([end.proviso, latch.is_skipped]));
                            }
                            let needs = self.logic.all(needs);
                            self.logic.state(hypothesis, needs);
                        }
                    }
                    Form::Free(atom) => self.bound_register(atom, join, &first, &ends, &ways),
                }
            }
            self.bound_counter(counter, &ways);
        }
    }

    /// The facts of the branches that close a round, which `atom` or a later one leads.
    fn closing_facts(&self, atom: Atom, ways: &Ways) -> Vec<Poly> {
        let mut all = Vec::new();
        for latch in &ways.latches {
            let branches = self.logic.facts_since(latch.context, self.paths[ways.head].context);
            let telling = branches
                .iter()
                .filter(|it| it.iter().any(|it| it.poly.leading_atom() >= Some(atom)));
            all.extend(telling.take(3).flat_map(|it| it.iter().map(|fact| fact.poly.clone())));
        }
        all
    }

    /// What the last branch of a round has found is likely to hold of the round before the first, too.
    fn bound_counter(&mut self, counter: Atom, ways: &Ways) {
        let count = Poly::from(counter);
        let is_limit = |fact: &Poly| {
            fact.leading_atom() == Some(counter)
                && fact.terms()[0].coefficient < 0
                && fact
                    .with(counter, &1.into())
                    .is_some_and(|it| self.is_known_before(&it, ways.head))
        };
        let mut limits = self.closing_facts(counter, ways);
        limits.retain(is_limit);
        // In an unrolled loop, the others are the same test a step earlier.
        limits.dedup_by(|later, kept| (&*later - &*kept).is_uniform());
        let start = (Poly::default(), Condition::TRUE);
        let next = (&count + 1, Condition::TRUE);
        for limit in limits.iter().filter_map(|it| it.with(counter, &(&count - 1))) {
            let firsts = vec![start.clone(); ways.entries.len()];
            self.suppose_invariant(
                counter,
                limit,
                &[firsts, vec![next.clone(); ways.latches.len()]].concat(),
                ways,
            );
        }
    }

    fn bound_register(
        &mut self,
        atom: Atom,
        join: DefinitionId,
        first: &Number,
        ends: &[Rc<Number>],
        ways: &Ways,
    ) {
        let numbers =
            std::iter::repeat_n(first, ways.entries.len()).chain(ends.iter().map(|it| &**it));
        let mut values = Vec::new();
        for (number, path) in numbers.zip(ways.entries.iter().chain(&ways.latches)) {
            let whole = self.rules(path.context).fit(number, true);
            values.push((whole.poly, whole.proviso));
        }
        let own = Poly::from(atom);
        let start = &values[0].0;
        let end = &values[ways.entries.len()].0;

        // It may only rise or only fall, or go round a few stages, or be held by the loop's own test.
        let least = start.as_constant().map_or(0, |it| it.min(0));
        let mut guesses = vec![&own - start, start - &own, &own - least];
        guesses.extend(self.stages_of(join).into_iter().map(|most| &-&own + most));
        for fact in self.closing_facts(atom, ways) {
            guesses.extend([&(&fact + end) - &own, &(&fact - end) + &own]);
        }
        guesses.dedup();
        for guess in guesses {
            if guess.with(atom, &1.into()).is_some_and(|it| self.is_known_before(&it, ways.head)) {
                self.suppose_invariant(atom, guess, &values, ways);
            }
        }
    }

    /// Small numbers that a register may stay within, as it is compared with them on its way round.
    fn stages_of(&self, join: DefinitionId) -> BTreeSet<i128> {
        let mut found = BTreeSet::from([1]);
        let mut pending = Vec::from_iter(self.definitions.inputs(join).last().copied());
        for _ in 0..MAX_STEPS_BACK {
            let Some(id) = pending.pop() else { break };
            pending.extend(self.definitions.inputs(id).iter().filter(|&&it| it > join));
            if let Definer::Instruction { instruction, .. } = self.definitions.all[id]
                && let (Opcode::Setp | Opcode::And, [.., Operand::Integer(limit @ 2..MAX_STAGES)]) =
                    (instruction.mnemonic.opcode, &instruction.operands[..])
            {
                found.extend([i128::from(*limit) - 1, i128::from(*limit)]);
            }
        }
        found
    }

    /// Makes it a fact of `atom` that `guess` is at least 0. The other atoms of that do not change in the loop.
    /// `values` are what the atom becomes on each way to the loop's head, with their provisos.
    fn suppose_invariant(
        &mut self,
        atom: Atom,
        guess: Poly,
        values: &[(Poly, Condition)],
        ways: &Ways,
    ) {
        let mut needs = Vec::new();
        for ((value, proviso), path) in values.iter().zip(ways.entries.iter().chain(&ways.latches))
        {
            let Some(there) = guess.with(atom, value) else { return };
            let holds = self.logic.claim(there, path.context);
            let holds = self.logic.all([holds, *proviso]);
            needs.push(self.logic.any([holds, path.is_skipped]));
        }
        let needs = self.logic.all(needs);
        let hypothesis = self.logic.hypothesis();
        self.logic.state(hypothesis, needs);
        self.logic.characterise(atom, guess, hypothesis);
    }
}

/// The ways to the head of a loop.
struct Ways {
    head: BlockId,
    entries: Vec<Path>,
    /// Those from the end of a round.
    latches: Vec<Path>,
}

fn have_same_bits(a: &Poly, b: &Poly, bits: u32) -> bool {
    (a - b).terms().iter().all(|term| term.coefficient.trailing_zeros() >= bits)
}
