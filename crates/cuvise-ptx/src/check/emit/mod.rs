//! Writing the checked kernel.
//!
//! A test adds no branch, so an assembler joins a split warp where it would with no checks. `stop` says
//! how a thread fails all the same.
//!
//! The registers and labels here are ours alone: `flatten` has replaced every name of the kernel's.

mod access;
mod barrier;
mod choice;
mod detour;
mod head;
mod operands;
mod preheader;
mod scratch;
mod search;
mod start;
mod stop;
mod tight;
mod trap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::scratch::Scratch;
use self::stop::Stretch;
use self::tight::Inside;
use super::analysis::Facts;
use super::flatten::Flat;
use super::select::{Entry, Selection, Test, is_of_matrices, must_not_be_reached_after_failure};
use super::state::State;
use super::{Cause, Plan, TestSite};
use crate::typed::{Cache, Flag, Instruction, Opcode, Order, Scope, Statement, Suffix};

/// The parameter that holds the block of a [`Plan`].
const BLOCK: &str = "$ck_block";

const REGISTERS: &str = " .reg .pred %ck_ok, %ck_bad, %ck_on, %ck_p, %ck_q, %ck_first; \
    .reg .b32 %ck_site, %ck_low, %ck_high, %ck_thread, %ck_polls, %ck_seen, %ck_shared, %ck_counters, \
    %ck_a32, %ck_b32, %ck_c32, %ck_d32, %ck_e32, %ck_f32; \
    .reg .b64 %ck_record, %ck_skip, %ck_more, %ck_a64, %ck_b64, %ck_c64, %ck_d64, %ck_e64, %ck_f64;";

struct Emitter<'e, 'f, 'a> {
    facts: &'e Facts<'f, 'a>,
    flat: &'e Flat,
    selection: &'e Selection<'f, 'a>,
    plan: &'e mut Plan,
    /// The variables that the kernel's family shares.
    state: &'e State<'e>,
    /// The state space that the parameters and the block are in.
    parameters: &'static str,
    code: String,
    labels: usize,
    /// How many tests have a predicate of their own.
    verdicts: usize,
    /// `None` if no test has run since the last stop.
    stretch: Option<Stretch>,
    scratch: Scratch,
    tight: Option<Inside<'e, 'a>>,
    /// Whether it is in a [`detour`], where some threads of the stretch may have gone another way.
    is_in_detour: bool,
    /// The statements whose test always fails, if they run. They are left out.
    broken: FxHashSet<usize>,
    /// For each matrix instruction that takes addresses from the first lanes alone, how many.
    idle_lanes: FxHashMap<usize, u32>,
    /// Whether the warp was found whole since the last place where a thread could leave it.
    is_warp_whole: bool,
}

/// `threads` is a size of block that the kernel's registers must allow.
pub(super) fn emit<'f, 'a>(
    facts: &Facts<'f, 'a>,
    flat: &Flat,
    selection: &Selection<'f, 'a>,
    state: &State<'_>,
    threads: Option<u32>,
    plan: &mut Plan,
) -> String {
    let mut emitter = Emitter {
        facts,
        flat,
        selection,
        parameters: if plan.takes_memory() { "global" } else { "param" },
        plan,
        state,
        code: String::new(),
        labels: 0,
        verdicts: 0,
        stretch: None,
        scratch: Scratch::default(),
        tight: None,
        is_in_detour: false,
        broken: FxHashSet::default(),
        idle_lanes: FxHashMap::default(),
        is_warp_whole: false,
    };
    let head = emitter.head(threads);
    emitter.start();
    emitter.statements();

    let declarations = &flat.text[facts.function.body.unwrap_or(0)..flat.code_start];
    let verdicts = format!(" .reg .pred %ck_pass<{}>;", emitter.verdicts + 1);
    let scratch = emitter.scratch.declarations();
    format!("{head} {{{REGISTERS}{verdicts}{scratch}{declarations}{} exit; }}", emitter.code)
}

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    fn put(&mut self, code: impl AsRef<str>) {
        self.code.extend([" ", code.as_ref()]);
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$ck_E{}", self.labels)
    }

    /// Loads the low `bits` of one of the block's words.
    fn load_word(&mut self, bits: u32, register: &str, word: usize) {
        self.put(format!("ld.{}.b{bits} {register}, [{BLOCK}+{}];", self.parameters, 8 * word));
    }

    fn instruction_at(&self, at: usize) -> &'f Instruction<'a> {
        match &self.facts.body.statements[at] {
            Statement::Instruction(instruction) => instruction,
            _ => unreachable!("the statement was found as an instruction"),
        }
    }

    /// Copies the flattened kernel, with each test before its instruction.
    fn statements(&mut self) {
        let Self { facts, flat, selection, .. } = *self;
        let mut tests = FxHashMap::<usize, Vec<&Test<'f, 'a>>>::default();
        for test in &selection.tests {
            tests.entry(test.members[0].at).or_default().push(test);
        }
        let pinned: FxHashSet<_> = selection.pinned.iter().collect();
        let polls: FxHashSet<_> = selection.polls.iter().collect();
        let mut preheaders: FxHashMap<_, _> =
            selection.preheaders.iter().map(|it| (it.entry, it)).collect();
        let tight_loops: FxHashMap<_, _> =
            selection.tight_loops.iter().map(|it| (it.statements.start, it)).collect();
        // A tight loop that branches out and else back is written the other way round.
        let goes_out = selection.tight_loops.iter().filter(|it| it.goes_out());
        let replaced: FxHashSet<_> = goes_out.map(|it| it.back).collect();
        let detours = detour::detours(facts.body);
        let mut end_of_detour = 0;
        let mut must_poll = false;
        let mut copied = flat.code_start;
        for (at, statement) in facts.body.statements.iter().enumerate() {
            must_poll |= polls.contains(&at);
            let instruction = match statement {
                Statement::Instruction(instruction) => instruction,
                Statement::Label(_) => {
                    if let Some(preheader) = preheaders.remove(&Entry::Label(at)) {
                        self.preheader(preheader);
                    }
                    if !self.is_in_detour {
                        self.stop();
                    }
                    if let Some(shape) = tight_loops.get(&at) {
                        self.enter_tight_loop(shape);
                    }
                    self.is_in_detour &= at < end_of_detour;
                    self.is_warp_whole = false;
                    continue;
                }
                _ => continue,
            };
            self.code.push_str(&flat.text[copied..instruction.span.start]);
            copied = instruction.span.end;
            // What cannot run was not analysed, and is left out.
            if facts.flow.block_of(at).is_none() {
                continue;
            }
            if std::mem::take(&mut must_poll) {
                self.leave_if_another_has_failed();
            }
            if self.is_loaded_early(at) || replaced.contains(&at) {
                continue;
            }
            let way_out = self.leave_tight_loop(instruction, at);
            if let Some(preheader) = preheaders.remove(&Entry::Branch(at)) {
                self.preheader(preheader);
            }
            if let Some(way_out) = way_out {
                self.put(way_out);
                continue;
            }
            self.stop_if_long();
            if let Some(&end) = detours.get(&at) {
                end_of_detour = end;
                self.start_detour((at..end).any(|it| tests.contains_key(&it)));
            }
            self.test_warp(instruction);
            tests.remove(&at).into_iter().flatten().for_each(|test| self.test(test));
            if self.is_stored_late(at) {
                continue;
            }
            let mut instruction = instruction.clone();
            if pinned.contains(&at) {
                pin(&mut instruction, facts.source.has_scopes());
            }
            self.relocate_parameters(&mut instruction);
            self.instruction(&instruction, at);
        }
        assert!(preheaders.is_empty(), "a loop has lost the tests that stand before it");
    }

    fn instruction(&mut self, instruction: &Instruction<'a>, at: usize) {
        if self.fail_in_place_of(instruction, at) {
            return;
        }
        if !self.selection.is_proved(at) {
            self.test_operands(instruction, at);
        }
        if must_not_be_reached_after_failure(instruction) && !self.is_in_detour {
            self.stop();
        }
        // Under a guard the warp may be split, so its lanes cannot agree on a verdict.
        if instruction.guard.is_some() && self.stretch.is_some() && is_of_matrices(instruction) {
            self.is_warp_whole = false;
            self.test_warp(instruction);
        }
        self.is_warp_whole &= !matches!(instruction.mnemonic.opcode, Opcode::Bra | Opcode::Exit);
        if self.broken.contains(&at) {
            // Its results must have a value all the same, where the compiler can see.
            let results = instruction.written().into_iter().filter(|_| instruction.guard.is_none());
            return results.for_each(|name| self.zero("", name));
        }
        if self.selection.counting.statements.contains(&at) {
            return self.count_barrier(instruction);
        }
        let text = self.with_every_lane_valid(instruction, at);
        let text = self.with_own_shared_size(text);
        self.put_unless_failed(instruction, at, &text);
    }

    /// Adds a site, and gives the number that a record has for it.
    fn site(&mut self, instruction: &Instruction<'_>, cause: Cause) -> usize {
        self.plan.sites.push(TestSite { place: self.flat.place(&instruction.span), cause });
        self.plan.sites.len()
    }
}

/// `@p ` or `@!p `, or nothing.
fn guard_of(instruction: &Instruction<'_>) -> String {
    instruction.guard.map(|guard| format!("{guard} ")).unwrap_or_default()
}

/// Its guard as an operand: `p` or `!p`.
fn condition_of(instruction: &Instruction<'_>) -> Option<String> {
    instruction.guard.map(|guard| guard.to_string()[1..].to_owned())
}

/// Makes a load strong, so that it is made once. At the scope of a block it can still use the cache.
fn pin(load: &mut Instruction<'_>, has_scopes: bool) {
    let is_advice = |suffix: &Suffix<'_>| {
        matches!(suffix, Suffix::Cache(_) | Suffix::Order(_) | Suffix::Flag(Flag::Nc))
    };
    let is_uncached = load.mnemonic.has(Cache::Cg) || load.mnemonic.has(Cache::Cv);
    load.mnemonic.suffixes.retain(|suffix| !is_advice(suffix));
    if has_scopes && !is_uncached {
        load.mnemonic.suffixes.insert(0, Scope::Cta.into());
        load.mnemonic.suffixes.insert(0, Order::Relaxed.into());
    } else {
        load.mnemonic.suffixes.insert(0, Order::Volatile.into());
    }
}
