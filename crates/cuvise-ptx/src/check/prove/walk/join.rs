//! Where ways meet: at a label, in a `selp`, and in an instruction with a guard.

use std::rc::Rc;

use super::predicate::{Predicate, PredicateId};
use super::{Basis, Path, Value, Walk};
use crate::check::analysis::{BlockId, Control, Definer, DefinitionId};
use crate::check::prove::logic::{Case, Choice, Condition, Context, Interval, Poly, Term, gcd};
use crate::check::prove::rules::Number;

/// A join of more ways gives an unknown value.
const MAX_WAYS: usize = 16;

/// Some ways to one place.
pub(super) struct Meeting {
    pub paths: Vec<Path>,
    /// What all of them know.
    common: Context,
    choice: Option<Choice>,
    block: Option<BlockId>,
}

impl Walk<'_, '_, '_> {
    /// The ways into a block, but for those that come round a loop.
    pub(super) fn entries(&self, block: BlockId) -> Meeting {
        let own = &self.facts.flow.blocks[block];
        let earlier = own.predecessors.iter().filter(|&&it| it < block);
        Meeting {
            paths: earlier.map(|&it| self.edges[&(it, block)].clone()).collect(),
            common: self.paths[own.dominator].context,
            choice: None,
            block: Some(block),
        }
    }

    /// The joins of a block that matter, with their widths.
    pub(super) fn joins_of(&self, block: BlockId) -> Vec<(DefinitionId, u32)> {
        let joins = self.definitions.by_block[block].clone().map_while(|id| {
            let Definer::Join(register) = self.definitions.all[id] else { return None };
            Some((id, register.ty.bits()))
        });
        joins.filter(|&(id, _)| self.is_wanted[id]).collect()
    }

    /// Sets the path to a block, and gives its joins the values that they have on the way in.
    pub(super) fn enter(&mut self, block: BlockId, control: &Control<'_>) {
        let mut meeting = self.entries(block);
        let dominator = self.facts.flow.blocks[block].dominator;
        self.paths[block] = match &meeting.paths[..] {
            [only] => only.clone(),
            _ if control.meeting_point(dominator) == Some(block) => {
                Path { equation: None, ..self.paths[dominator].clone() }
            }
            paths => Path {
                context: meeting.common,
                is_skipped: self.logic.all(paths.iter().map(|it| it.is_skipped)),
                is_never_taken: self.logic.all(paths.iter().map(|it| it.is_never_taken)),
                equation: None,
            },
        };
        for (id, bits) in self.joins_of(block) {
            // A block's predecessors are in order, so those of a loop come last.
            let inputs = self.definitions.inputs(id).iter().take(meeting.paths.len());
            let values: Vec<_> = inputs.map(|&input| self.values[input].clone()).collect();
            self.values[id] = match self.bases[id] == Basis::Unset && bits > 1 {
                true => self.unknown(bits, meeting.common),
                false => self.join(&mut meeting, &values, bits),
            };
        }
    }

    /// The first value where `predicate` holds, and the second elsewhere.
    pub(super) fn select(
        &mut self,
        predicate: PredicateId,
        values: [Value; 2],
        bits: u32,
        context: Context,
    ) -> Value {
        let never = Condition::FALSE;
        let here = Path { context, is_skipped: never, is_never_taken: never, equation: None };
        let mut meeting = Meeting {
            paths: [true, false].map(|truth| self.branch(predicate, truth, here.clone())).into(),
            common: context,
            choice: None,
            block: None,
        };
        // Two uses of a predicate that is not understood need not be of the same one.
        let key = Some((predicate, context)).filter(|_| meeting.paths[0].context != context);
        meeting.choice = key.and_then(|key| self.choices.get(&key).copied());
        let value = self.join(&mut meeting, &values, bits);
        self.choices.extend(key.zip(meeting.choice));
        value
    }

    fn join(&mut self, meeting: &mut Meeting, values: &[Value], bits: u32) -> Value {
        if let [only] = values {
            return only.clone();
        }
        if values.len() > MAX_WAYS {
            return self.unknown(bits, meeting.common);
        }
        if bits == 1 {
            let ways = meeting.paths.iter().cloned().zip(values.iter().map(Value::predicate));
            let joined = Predicate::Joined(ways.collect(), meeting.common);
            return Value::Predicate(self.predicates.add(joined));
        }
        match values.iter().map(Value::number).collect::<Option<Vec<_>>>() {
            Some(numbers) => Value::Number(self.join_numbers(meeting, &numbers, bits).into()),
            None => self.unknown(bits, meeting.common),
        }
    }

    fn join_numbers(&mut self, meeting: &mut Meeting, numbers: &[Rc<Number>], bits: u32) -> Number {
        let is_same = numbers.iter().all(|it| it.poly == numbers[0].poly);
        let guess = if is_same { None } else { self.guess(meeting, numbers) };
        let mut provisos = Vec::new();
        for (number, path) in numbers.iter().zip(&meeting.paths) {
            let gaps = guess.iter().flat_map(|guess| [guess - &number.poly, &number.poly - guess]);
            let mut needs: Vec<_> = gaps.map(|gap| self.logic.claim(gap, path.context)).collect();
            needs.push(self.logic.for_use(number.proviso, path.context));
            let needs = self.logic.all(needs);
            provisos.push(self.logic.any([needs, path.is_skipped]));
        }
        let poly = match guess {
            Some(guess) => guess,
            None if is_same => numbers[0].poly.clone(),
            None => self.choose(meeting, numbers),
        };
        let interval =
            numbers.iter().map(|it| it.interval).fold(numbers[0].interval, Interval::hull);
        let joined = self.rules(meeting.common).result(poly, bits, interval, &[]);
        Number {
            ones: joined.ones & numbers.iter().fold(0, |all, it| all | it.ones),
            proviso: self.logic.all(provisos),
            is_wild: numbers.iter().any(|it| it.is_wild),
            ..joined
        }
    }

    /// A new atom stands for what they do not have in common.
    fn choose(&mut self, meeting: &mut Meeting, numbers: &[Rc<Number>]) -> Poly {
        let case = |it: &Path| Case { context: it.context, is_skipped: it.is_skipped };
        let cases = || meeting.paths.iter().map(case).collect();
        let choice = meeting.choice.unwrap_or_else(|| self.logic.choice(meeting.common, cases()));
        meeting.choice = Some(choice);

        let is_start = |term: &Term| {
            let own = Poly::from(*term);
            (term.monomial.is_uniform() || self.given.locate(&own).is_some())
                && numbers.iter().all(|it| it.poly.terms().contains(term))
        };
        let (start, _) = numbers[0].poly.partition(is_start);
        let rests: Vec<_> = numbers.iter().map(|it| &it.poly - &start).collect();
        let scale = rests.iter().map(Poly::content).fold(0, gcd).max(1);
        let atom =
            self.logic.chosen(choice, rests.iter().map(|it| it.map(|it| it / scale)).collect());
        &start + &Term { monomial: atom.into(), coefficient: scale }.into()
    }

    /// What a number seems to be on all the ways. A compiler that unrolls a loop makes the odd rounds apart,
    /// and the number then counts those.
    fn guess(&self, meeting: &Meeting, numbers: &[Rc<Number>]) -> Option<Poly> {
        let block = meeting.block?;
        let ways = meeting.paths.iter().zip(numbers);
        let ways: Vec<_> =
            ways.filter_map(|(path, it)| Some((&**path.equation.as_ref()?, &it.poly))).collect();

        // They are a loop of their own, and the other ways go past it.
        let after_loop = ways.iter().find_map(|&(zero, value)| {
            let (counter, last) = self.rounds_by(&zero.poly)?;
            let before = value.with(counter, &Poly::from(-1))?;
            let is_likely = numbers.iter().all(|it| it.poly == *value || it.poly == before);
            value.with(counter, &last).filter(|_| is_likely)
        });
        // Or each has a way out, for one value of their count.
        let after_copies = || {
            let &(count, first) = ways.first().filter(|_| numbers.len() == ways.len() + 1)?;
            let (gap, second) = match (ways.get(1), count.interval) {
                (Some(&(next, second)), _) => ((&count.poly - &next.poly).as_constant()?, second),
                (None, Interval { least, most }) if most - least == 1 => {
                    (least + most, &numbers.iter().find(|it| it.poly != *first)?.poly)
                }
                (None, _) => return None,
            };
            let step = (second - first).map(|it| it * gap.signum());
            let is_step = |it: &Rc<Number>| {
                (-4..=4)
                    .any(|times| &it.poly - first == step.map(|coefficient| coefficient * times))
            };
            let is_likely = gap.abs() == 1 && step.is_uniform() && numbers.iter().all(is_step);
            Some(first + &step.times(&count.poly).filter(|_| is_likely)?)
        };
        after_loop.or_else(after_copies).filter(|it| self.is_known_before(it, block))
    }
}
