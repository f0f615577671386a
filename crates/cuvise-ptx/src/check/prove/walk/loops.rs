//! What holds at the head of a loop.
//!
//! An atom counts the rounds so far. Much here is guessed, but a guess is used only with a hypothesis as its
//! proviso: that it holds on each way into the loop, and at the end of a round for the next one.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::trial::Guess;
use super::{Basis, Path, Value, Walk};
use crate::check::analysis::{BlockId, Definer, DefinitionId};
use crate::check::prove::logic::{Atom, Condition, Interval, Poly, Term};
use crate::check::prove::rules::Number;
use crate::typed::{Opcode, Operand};

/// How far before the end of a round a constant is looked for, and how large it may be.
const MAX_STEPS_BACK: usize = 8;
const MAX_STAGES: u64 = 64;

/// No invariant is guessed for a loop with more ways round.
const MAX_LATCHES: usize = 8;

/// Any bound on the count of rounds shows that a loop ends, and the numbers of a launch stay below this one.
const MANY_ROUNDS: i128 = 1 << 66;

pub(super) struct Loop {
    head: BlockId,
    counter: Atom,
    registers: Vec<Carried>,
}

/// A register that one round hands to the next.
struct Carried {
    join: DefinitionId,
    first: Rc<Number>,
    guess: Guess,
    /// That the guess is right.
    hypothesis: Condition,
}

/// What an atom of a loop's head becomes on one way there.
#[derive(Clone)]
struct Next {
    poly: Poly,
    proviso: Condition,
}

impl Walk<'_, '_, '_> {
    /// Gives the joins of a loop's head, which have their first values, those of any round.
    pub(super) fn open_loop(&mut self, head: BlockId) {
        let context = self.paths[head].context;
        self.paths[head].equation = None;
        let mut firsts = Vec::new();
        for (join, bits) in self.joins_of(head) {
            match self.values[join].number().filter(|_| self.bases[join] == Basis::Launch) {
                Some(first) => firsts.push((join, first)),
                None => self.values[join] = self.unknown(bits, context),
            }
        }
        let counter = self.logic.free(Interval::NATURAL);
        let guesses = self.guess_registers(head, &firsts, counter);
        let mut registers = Vec::new();
        for ((join, first), guess) in firsts.into_iter().zip(guesses) {
            let hypothesis =
                if guess.is_plain() { Condition::TRUE } else { self.logic.hypothesis() };
            let mut number = self.rules(context).exact(guess.poly(), first.bits);
            number.proviso = hypothesis;
            number.is_wild |= first.is_wild;
            self.values[join] = Value::Number(number.into());
            registers.push(Carried { join, first, guess, hypothesis });
        }
        self.loops.push(Loop { head, counter, registers });
    }

    /// The counter of a loop, and its value, if that is what makes `zero` be 0.
    pub(super) fn rounds_by(&self, zero: &Poly) -> Option<(Atom, Poly)> {
        let lead = zero.lead()?;
        let counter = lead.monomial.lead()?;
        self.loops.binary_search_by_key(&counter, |it| it.counter).ok()?;
        let step = Term { monomial: lead.monomial.rest(), coefficient: -lead.coefficient };
        let (rounds, rest) = (zero - &lead.into()).divide(step);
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

            let count = |poly| Next { poly, proviso: Condition::TRUE };
            let mut counts = vec![count(Poly::default()); ways.entries.len()];
            counts.resize(ways.all().count(), count(&Poly::from(counter) + 1));
            self.bound_counter(counter, &counts, &ways);
            let is_counted = |_: &Poly| &-&Poly::from(counter) + MANY_ROUNDS;
            let mut ends = vec![self.at_each_latch(&counts, &ways, is_counted)];
            for register in &registers {
                let Some(numbers) = self.arrivals(register, &ways) else { continue };
                let is_right = match register.guess {
                    Guess::Follows(_) => {
                        self.is_guess_right(&register.guess, counter, &counts, &numbers, &ways)
                    }
                    Guess::Free { atom, ref start, scale } => {
                        let own = |(number, path): (&Rc<Number>, &Path)| {
                            let mut rules = self.rules(path.context);
                            let start = rules.exact(start.clone(), number.bits);
                            let offset = rules.subtract(number, &start);
                            let Number { poly, proviso, .. } = rules.fit(&offset, true);
                            Next { poly: poly.map(|it| it / scale), proviso }
                        };
                        let values: Vec<_> = numbers.iter().zip(ways.all()).map(own).collect();
                        self.bound_register(atom, register.join, &values, &ways);
                        if register.guess.is_plain() {
                            ends.push(self.is_monotonic(atom, &values, &ways));
                        }
                        self.is_guess_right(&register.guess, atom, &values, &numbers, &ways)
                    }
                };
                self.logic.state(register.hypothesis, is_right);
            }
            ends.push(self.paths[head].is_never_taken);
            self.ends.push((head, self.logic.any(ends)));
        }
    }

    /// That a register falls in each round, or rises in each, which its type allows only so often.
    fn is_monotonic(&mut self, atom: Atom, values: &[Next], ways: &Ways) -> Condition {
        let falls = self.at_each_latch(values, ways, |next| &(&Poly::from(atom) - next) - 1);
        let rises = self.at_each_latch(values, ways, |next| &(next - &atom.into()) - 1);
        self.logic.any([falls, rises])
    }

    /// That what `margin` makes of the next value is at least 0 at the end of each round.
    fn at_each_latch(
        &mut self,
        values: &[Next],
        ways: &Ways,
        margin: impl Fn(&Poly) -> Poly,
    ) -> Condition {
        let latches = values[ways.entries.len()..].iter().zip(&ways.latches);
        let needs: Vec<_> =
            latches.map(|(next, path)| self.on_way(margin(&next.poly), next, path)).collect();
        self.logic.all(needs)
    }

    /// That `margin`, which is made from `next`, is at least 0 for each thread that comes along `path`.
    fn on_way(&mut self, margin: Poly, next: &Next, path: &Path) -> Condition {
        let holds = self.logic.claim(margin, path.context);
        let proviso = self.logic.for_use(next.proviso, path.context);
        let holds = self.logic.all([holds, proviso]);
        self.logic.any([holds, path.is_skipped])
    }

    /// What a register has on each way to its loop's head.
    fn arrivals(&self, register: &Carried, ways: &Ways) -> Option<Vec<Rc<Number>>> {
        let ends = &self.definitions.inputs(register.join)[ways.entries.len()..];
        let firsts = ways.entries.iter().map(|_| Some(Rc::clone(&register.first)));
        firsts.chain(ends.iter().map(|&end| self.values[end].number())).collect()
    }

    /// That a register has the bits of its guess on each way, when `atom` has its next value there.
    fn is_guess_right(
        &mut self,
        guess: &Guess,
        atom: Atom,
        values: &[Next],
        numbers: &[Rc<Number>],
        ways: &Ways,
    ) -> Condition {
        let poly = guess.poly();
        let mut needs = vec![self.is_fixed_but(&poly, atom, ways.head).into()];
        for ((number, next), path) in numbers.iter().zip(values).zip(ways.all()) {
            let is_alike = poly.with(atom, &next.poly).is_some_and(|it| number.has_bits_of(&it));
            let holds = self.logic.all([is_alike.into(), number.proviso, next.proviso]);
            let holds = self.logic.for_use(holds, path.context);
            needs.push(self.logic.any([holds, path.is_skipped]));
        }
        self.logic.all(needs)
    }

    /// Whether no atom of `poly` changes in the loop, but for `atom`.
    fn is_fixed_but(&self, poly: &Poly, atom: Atom, head: BlockId) -> bool {
        poly.atoms().all(|it| it == atom || self.is_known_before(&it.into(), head))
    }

    /// The facts of the branches that close a round, which `atom` or a later one leads.
    fn closing_facts(&self, atom: Atom, ways: &Ways) -> Vec<Poly> {
        let mut all = Vec::new();
        for latch in ways.latches.iter().take(MAX_LATCHES) {
            let branches = self.logic.facts_since(latch.context, self.paths[ways.head].context);
            let telling = branches
                .iter()
                .filter(|it| it.iter().any(|it| it.poly.leading_atom() >= Some(atom)));
            all.extend(telling.take(3).flat_map(|it| it.iter().map(|fact| fact.poly.clone())));
        }
        all
    }

    /// What the last branch of a round has found is likely to hold of the round before the first, too.
    fn bound_counter(&mut self, counter: Atom, values: &[Next], ways: &Ways) {
        let mut limits = self.closing_facts(counter, ways);
        limits.retain(|it| it.leading_atom() == Some(counter) && it.terms()[0].coefficient < 0);
        // In an unrolled loop, the others are the same test a step earlier.
        limits.dedup_by(|later, kept| (&*later - &*kept).is_uniform());
        let before = &Poly::from(counter) - 1;
        for limit in limits.iter().filter_map(|it| it.with(counter, &before)) {
            self.suppose_invariant(counter, limit, values, ways);
        }
    }

    /// It may only rise or only fall, or go round a few stages, or be held by the loop's own test.
    fn bound_register(&mut self, atom: Atom, join: DefinitionId, values: &[Next], ways: &Ways) {
        let own = Poly::from(atom);
        let start = &values[0].poly;
        let end = &values[ways.entries.len()].poly;
        let least = start.as_constant().map_or(0, |it| it.min(0));
        let mut guesses = vec![start - &own, &own - start, &own - least];
        guesses.extend(self.stages_of(join).into_iter().map(|most| &-&own + most));
        for fact in self.closing_facts(atom, ways) {
            guesses.extend([&(&fact + end) - &own, &(&fact - end) + &own]);
        }
        guesses.dedup();
        for guess in guesses {
            self.suppose_invariant(atom, guess, values, ways);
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

    /// Makes it a fact of `atom` that `guess` is at least 0, if its other atoms do not change in the loop.
    fn suppose_invariant(&mut self, atom: Atom, guess: Poly, values: &[Next], ways: &Ways) {
        if ways.latches.len() > MAX_LATCHES || !self.is_fixed_but(&guess, atom, ways.head) {
            return;
        }
        let mut needs = Vec::new();
        for (next, path) in values.iter().zip(ways.all()) {
            let Some(there) = guess.with(atom, &next.poly) else { return };
            needs.push(self.on_way(there, next, path));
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

impl Ways {
    fn all(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().chain(&self.latches)
    }
}
