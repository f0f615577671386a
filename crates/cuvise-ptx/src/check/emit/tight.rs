//! A [`TightLoop`], whose tests leave their notes and their stop until it has ended.

use rustc_hash::FxHashMap;

use super::Emitter;
use super::stop::Note;
use crate::check::analysis::Holder;
use crate::check::select::{Ending, Test, TightLoop};
use crate::typed::{Guard, Instruction, Name, Suffix, Type};

/// The tight loop that is being written.
pub(super) struct Inside<'e, 'a> {
    shape: &'e TightLoop,
    kept: Vec<Kept>,
    /// The register for the greatest index so far, if a failed thread runs on.
    greatest: Option<String>,
    /// The loads that give their own index if they are skipped, by statement. That costs nothing, as ptxas
    /// loads into the index's register. They load whole words, so it is a value that they could have given.
    stand_ins: FxHashMap<usize, Name<'a>>,
}

/// What a test leaves from the last round.
struct Kept {
    site: usize,
    note: Note,
    verdict: String,
    value: String,
}

impl<'e, 'f, 'a> Emitter<'e, 'f, 'a> {
    /// No thread that has failed may come here.
    pub(super) fn enter_tight_loop(&mut self, shape: &'e TightLoop) {
        let runs_on = matches!(shape.ending, Ending::RunsOn { .. });
        let greatest = runs_on.then(|| self.compute(32, "mov.b32", &["0"]));
        self.tight =
            Some(Inside { shape, kept: Vec::new(), greatest, stand_ins: FxHashMap::default() });
    }

    fn ending(&self) -> Option<&'e Ending> {
        self.tight.as_ref().map(|inside| &inside.shape.ending)
    }

    fn early_loads(&self) -> &'e [usize] {
        match self.ending() {
            Some(Ending::RunsOn { early_loads }) => early_loads,
            _ => &[],
        }
    }

    /// Whether the statement `at` has been written already, with the loop's test.
    pub(super) fn is_loaded_early(&self, at: usize) -> bool {
        self.early_loads().contains(&at)
    }

    /// Whether the statement `at` will be written with the loop's branch.
    pub(super) fn is_stored_late(&self, at: usize) -> bool {
        matches!(self.ending(), Some(Ending::Leaves { late_store, .. }) if *late_store == Some(at))
    }

    /// What the statement `at` gives if it is skipped, unless that is zeros.
    pub(super) fn stand_in(&self, at: usize) -> Option<Name<'a>> {
        self.tight.as_ref()?.stand_ins.get(&at).copied()
    }

    /// Puts the greatest of `indices`, in this round and those before it, into `%ck_a32`.
    pub(super) fn greatest(&mut self, test: &Test<'f, 'a>, indices: &[Holder<'a>]) {
        for &at in self.early_loads() {
            self.put(self.facts.instruction_at(at).to_string());
        }
        let inside = self.tight.as_mut().expect("only a tight loop has such a test");
        for (index, need) in indices.iter().zip(&test.members) {
            let Instruction { mnemonic, operands, .. } = need.instruction;
            let result = operands[0].register().filter(|it| it.lanes == 1).map(|it| it.ty);
            if [result, mnemonic.get::<Type>()].map(|ty| ty.map(Type::bits)) == [Some(32); 2] {
                inside.stand_ins.insert(need.at, index.name);
            }
        }
        let greatest = inside.greatest.clone().expect("a failed thread runs on");
        for Holder { name, .. } in indices {
            self.put(format!("mov.b32 %ck_a32, {name}; max.u32 {greatest}, {greatest}, %ck_a32;"));
        }
        self.put(format!("mov.b32 %ck_a32, {greatest};"));
    }

    /// Keeps what a report would need, and brings `%ck_ok` up to date.
    pub(super) fn keep_notes(&mut self, site: usize, note: Note, verdict: &str) {
        self.put(match self.stretch {
            None => format!("mov.pred %ck_ok, {verdict};"),
            Some(_) => format!("and.pred %ck_ok, %ck_ok, {verdict};"),
        });
        let bits = note.bits();
        let value = self.compute(bits, &format!("mov.b{bits}"), &[&format!("%ck_a{bits}")]);
        let inside = self.tight.as_mut().expect("only a tight loop keeps notes");
        inside.kept.push(Kept { site, note, verdict: verdict.to_owned(), value });
    }

    /// If `branch` ends a tight loop, puts the branch back and the stop. Gives the code that then leads out.
    pub(super) fn leave_tight_loop(
        &mut self,
        branch: &Instruction<'a>,
        at: usize,
    ) -> Option<String> {
        let Inside { shape, kept, .. } =
            self.tight.take_if(|it| it.shape.statements.end == at + 1)?;
        let goes_out = shape.goes_out();
        let guard = branch.guard.expect("a tight loop ends with a guarded branch");
        let stays = if goes_out { guard.opposite() } else { guard };
        let guard = match shape.ending {
            Ending::RunsOn { .. } => stays.to_string(),
            Ending::Leaves { comparison, late_store } => {
                let guard = self.unless_failed(stays, comparison);
                late_store
                    .into_iter()
                    .for_each(|at| self.instruction(self.facts.instruction_at(at), at));
                guard
            }
        };
        let back = Instruction { guard: None, ..self.facts.instruction_at(shape.back).clone() };
        self.put(format!("{guard} {back}"));

        // ptxas has no register to spare in a loop that it unrolls, so the number is not kept across it.
        if matches!(shape.ending, Ending::RunsOn { .. }) {
            self.number_thread();
        }
        self.stretch = None;
        for Kept { site, note, verdict, value } in kept {
            let bits = note.bits();
            self.put(format!("not.pred %ck_bad, {verdict}; mov.b{bits} %ck_a{bits}, {value};"));
            self.fail(site, note, std::iter::empty());
        }
        self.stop();
        let way_out = goes_out.then(|| Instruction { guard: None, ..branch.clone() }.to_string());
        Some(way_out.unwrap_or_default())
    }

    /// A guard that holds where `guard` and `%ck_ok` do. The `comparison` behind it can take that in for free.
    fn unless_failed(&mut self, guard: Guard<'a>, comparison: Option<usize>) -> String {
        let (negation, join) = if guard.is_negated { ("!", "or") } else { ("", "and") };
        let ok = format!("{negation}%ck_ok");
        let comparison = comparison.map(|at| self.facts.instruction_at(at));
        let both = match comparison.map(|it| (&it.mnemonic.suffixes[..], &it.operands)) {
            Some(([Suffix::Comparison(relation), Suffix::Type(ty)], operands)) => {
                let [left, right] = [1, 2].map(|it| operands[it].to_string());
                self.compute(1, &format!("setp.{relation}.{join}.{ty}"), &[&left, &right, &ok])
            }
            _ => self.compute(1, &format!("{join}.pred"), &[guard.predicate.text, &ok]),
        };
        format!("@{negation}{both}")
    }
}
