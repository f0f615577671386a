//! Writing the checked kernel.
//!
//! A test that fails notes its site, and branches to the report at the kernel's end.
//! So the thread never makes the access, and the rest of the kernel needs no change.
//!
//! The registers and labels here are ours alone: `flatten` has replaced every name of the kernel's.

mod access;
mod choice;
mod operands;
mod report;
mod search;
mod start;

use std::collections::BTreeSet;
use std::fmt::Display;

use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::Facts;
use super::flatten::Flat;
use super::select::{Selection, Test};
use super::{Cause, Plan, Site, mailbox};
use crate::syntax::joined;
use crate::typed::{Flag, Instruction, Opcode, Order, Statement, Suffix};

/// The parameter that holds the block of a [`Plan`].
const BLOCK: &str = "$ck_block";

const REGISTERS: &str = " .reg .pred %ck_bad, %ck_on, %ck_p, %ck_q, %ck_first; \
    .reg .b32 %ck_site, %ck_low, %ck_high, %ck_polls, %ck_a32, %ck_b32, %ck_c32, %ck_d32, %ck_e32, %ck_f32; \
    .reg .b64 %ck_extent, %ck_start, %ck_more, %ck_a64, %ck_b64, %ck_c64, %ck_d64, \
    %ck_e64, %ck_f64, %ck_g64, %ck_near_start, %ck_near_extent;";

/// These keep the value that a test has compared, for the report.
const NOTE_SHORT: &str = "mov.b32 %ck_low, %ck_a32;";
const NOTE_LONG: &str = "mov.b64 {%ck_low, %ck_high}, %ck_a64;";

/// The size of a limit with its extent, in the block.
const LIMIT_BYTES: usize = 16;

struct Emitter<'e, 'f, 'a> {
    facts: &'e Facts<'f, 'a>,
    flat: &'e Flat,
    selection: &'e Selection<'f, 'a>,
    plan: &'e mut Plan,
    /// The variables that the kernel's family shares.
    state: &'e BTreeSet<&'e str>,
    code: String,
    labels: usize,
    /// How many tests have a predicate of their own, for a thread that carries on.
    verdicts: usize,
    /// For each statement, the predicates that say that it must be skipped.
    skips: FxHashMap<usize, Vec<String>>,
    /// The statements whose test always fails, if they run. They are left out.
    broken: FxHashSet<usize>,
    /// For each matrix instruction that takes addresses from the first lanes alone, how many.
    idle_lanes: FxHashMap<usize, u32>,
    /// Whether the warp was found whole since the last place where a thread could leave it.
    is_warp_whole: bool,
}

pub(super) fn emit<'f, 'a>(
    facts: &Facts<'f, 'a>,
    flat: &Flat,
    selection: &Selection<'f, 'a>,
    state: &BTreeSet<&str>,
    plan: &mut Plan,
) -> String {
    let block = format!(".param .align 16 .b8 {BLOCK}[{}]", 8 * plan.words());
    let parameters = joined(flat.parameters.iter().chain([&block]));
    let head =
        format!("{}.visible .entry {}({parameters}){}", flat.preamble, plan.entry, flat.attributes);
    let mut emitter = Emitter {
        facts,
        flat,
        selection,
        plan,
        state,
        code: String::new(),
        labels: 0,
        verdicts: 0,
        skips: FxHashMap::default(),
        broken: FxHashSet::default(),
        idle_lanes: FxHashMap::default(),
        is_warp_whole: false,
    };
    emitter.start();
    emitter.statements();
    emitter.report();

    let declarations = &flat.text[facts.function.body.unwrap_or(0)..flat.code_start];
    let verdicts = format!(" .reg .pred %ck_skip<{}>;", emitter.verdicts + 1);
    format!("{head} {{{REGISTERS}{verdicts}{declarations}{} }}", emitter.code)
}

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    fn put(&mut self, code: impl AsRef<str>) {
        self.code.extend([" ", code.as_ref()]);
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$ck_E{}", self.labels)
    }

    /// Copies the flattened kernel, with each test before its instruction.
    fn statements(&mut self) {
        let Self { facts, flat, selection, .. } = *self;
        let mut tests = FxHashMap::<usize, Vec<&Test<'f, 'a>>>::default();
        for test in &selection.tests {
            tests.entry(test.members[0].at).or_default().push(test);
        }
        let pinned: FxHashSet<_> = selection.pinned.iter().collect();
        let mut copied = flat.code_start;
        for (at, statement) in facts.body.statements.iter().enumerate() {
            let Statement::Instruction(instruction) = statement else {
                self.is_warp_whole &= !matches!(statement, Statement::Label(_));
                continue;
            };
            self.code.push_str(&flat.text[copied..instruction.span.start]);
            copied = instruction.span.end;
            // What cannot run was not analysed, and is left out.
            if facts.flow.block_of(at).is_some() {
                if selection.polls.contains(&at) {
                    self.poll();
                }
                tests.remove(&at).into_iter().flatten().for_each(|test| self.test(test));
                let mut instruction = instruction.clone();
                if pinned.contains(&at) {
                    pin(&mut instruction);
                }
                self.instruction(&instruction, at);
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction<'a>, at: usize) {
        use Opcode::{Bra, Exit, Trap};
        let guard = instruction.guard.map(|guard| format!("{guard} ")).unwrap_or_default();
        match instruction.mnemonic.opcode {
            Trap => {
                let site = self.site(instruction, self.flat.cause(&instruction.span), 0);
                return self.stop(&guard, site, "");
            }
            Exit if self.selection.carries_on => return self.put(format!("{guard}bra $ck_end;")),
            Bra | Exit => self.is_warp_whole = false,
            _ => self.test_operands(instruction, at),
        }
        let text = self.with_every_lane_valid(instruction, at);
        match self.skips.remove(&at) {
            Some(skips) => self.skippable(
                instruction,
                if self.broken.contains(&at) { "" } else { &text },
                &skips,
            ),
            // Its results must have a value all the same, where the compiler can see.
            None if self.broken.contains(&at) && instruction.guard.is_none() => {
                instruction.written().into_iter().for_each(|name| self.zero(name));
            }
            None if self.broken.contains(&at) => {}
            None => self.put(text),
        }
    }

    /// Adds a site, and gives its code. `limit` is the position of the limit that it tests.
    fn site(&mut self, instruction: &Instruction<'_>, cause: Cause, limit: usize) -> usize {
        self.plan.sites.push(Site { place: self.flat.place(&instruction.span), cause });
        (self.plan.sites.len() << mailbox::SITE_SHIFT) | (limit * LIMIT_BYTES)
    }

    /// Runs `note`, and under `guard` has the thread report `site` and stop. Noting it in any case
    /// takes less code than a stub for each site would.
    fn stop(&mut self, guard: &str, site: impl Display, note: &str) {
        self.put(format!("{note} mov.u32 %ck_site, {site}; {guard}bra $ck_report;"));
        self.is_warp_whole = false;
    }

    /// An access by a thread that carries on after a failure. If it is skipped, it loads zeros.
    fn skippable(&mut self, instruction: &Instruction<'_>, access: &str, skips: &[String]) {
        self.put(format!("or.pred %ck_p, {}, {};", skips[0], skips[skips.len() - 1]));
        if instruction.mnemonic.has(Flag::Aligned) {
            let guard = instruction.guard.map(|guard| format!("{guard} ")).unwrap_or_default();
            self.put(format!("{guard}vote.sync.any.pred %ck_p, %ck_p, -1;"));
        }
        let [skipped, after] = [(); 2].map(|()| self.label());
        self.put(format!("@%ck_p bra {skipped}; {access} bra {after}; {skipped}:"));
        for name in instruction.written() {
            self.zero(name);
        }
        self.put(format!("{after}:"));
    }
}

/// Makes a load volatile, which takes no advice for the caches.
fn pin(load: &mut Instruction<'_>) {
    let is_advice = |suffix: &Suffix<'_>| {
        matches!(suffix, Suffix::Cache(_) | Suffix::Order(_) | Suffix::Flag(Flag::Nc))
    };
    load.mnemonic.suffixes.retain(|suffix| !is_advice(suffix));
    load.mnemonic.suffixes.insert(0, Order::Volatile.into());
}
