//! A [`CalmLoop`], and its [`Paced`] stretches.

use super::Emitter;
use crate::check::analysis::instructions_in;
use crate::check::family::is_of_warpgroup;
use crate::check::select::{CalmLoop, Entry, Paced};

impl<'e, 'f, 'a> Emitter<'e, 'f, 'a> {
    /// Has the warpgroup meet, and counts the rounds for which each stretch needs no test.
    pub(super) fn enter_calm_loop(&mut self, calm: &'e CalmLoop<'a>) {
        let facts = self.facts;
        let mut code =
            calm.blocks.iter().flat_map(|&id| instructions_in(facts.body, &facts.flow.blocks[id]));
        let (_, product) = code.find(|(_, it)| is_of_warpgroup(it)).expect("each round has one");
        let enter = |it: &mut Self| {
            it.meet(product);
            for paced in &calm.stretches {
                let rounds = paced.addresses.iter().fold("-1".to_owned(), |fewest, address| {
                    let own = it.count_right_rounds(address);
                    it.compute(32, "min.u32", &[&own, &fewest])
                });
                let rounds = it.compute(32, "redux.sync.min.u32", &[&rounds, "-1"]);
                it.paced.insert(paced.statements.start, (paced, rounds));
            }
        };
        self.stop();
        match calm.entry {
            Entry::Label(_) => enter(self),
            Entry::Branch(at) => self.under_guard(facts.instruction_at(at), enter),
        }
    }

    /// Puts a stretch twice: as it is, and aside with its tests.
    pub(super) fn pace(&mut self, paced: &Paced<'a>, rounds: &str) {
        let facts = self.facts;
        let block = &facts.flow.blocks[facts.flow.block_of(paced.statements.start).unwrap_or(0)];
        let code =
            || instructions_in(facts.body, block).filter(|(at, _)| paced.statements.contains(at));
        let [tested, after] = [(); 2].map(|()| self.label());
        self.stop();
        self.put(format!("setp.eq.u32 %ck_p, {rounds}, 0; @%ck_p bra {tested};"));
        self.put(format!("sub.u32 {rounds}, {rounds}, 1;"));
        for (at, instruction) in code() {
            self.put(self.adapted(instruction, at).to_string());
        }
        self.put(format!("{after}:"));
        self.aside(&tested, |it| {
            code().for_each(|(at, instruction)| it.with_tests(instruction, at));
            it.stop();
            it.put(format!("bra {after};"));
        });
    }

    /// Notes that a thread can leave here, or waits for one that can.
    pub(super) fn note_departure(&mut self) {
        self.is_warp_whole = false;
        self.is_warpgroup_whole = false;
        self.disturbed.extend(self.calm_loop);
    }
}
