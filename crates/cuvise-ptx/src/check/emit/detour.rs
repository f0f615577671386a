//! Short conditional code that a thread which has failed can pass through, as it cannot wait there.
//!
//! A stretch goes on across it with no stop. So an assembler can still turn `if (i < n) v = x[i]` into a
//! predicated load, and have several of those in flight.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::check::select::needs_stop;
use crate::typed::{Body, Instruction, LabelId, Meaning, Opcode, Operand, Statement};

const MAX_STATEMENTS: usize = 256;

/// Where a label is, and the least range that holds all the statements which name it.
#[derive(Default)]
struct Label {
    at: usize,
    uses: Option<Range<usize>>,
}

impl Label {
    fn is_named_outside(&self, range: Range<usize>) -> bool {
        self.uses.as_ref().is_some_and(|uses| uses.start < range.start || uses.end > range.end)
    }
}

/// Each detour's first statement, which is a branch, and its last, which is a label.
pub(super) fn detours(body: &Body<'_>) -> FxHashMap<usize, usize> {
    let labels = labels(body);
    let mut all = FxHashMap::default();
    let mut at = 0;
    while at < body.statements.len() {
        let end = end_of(body, &labels, at);
        all.extend(end.map(|end| (at, end)));
        at = end.unwrap_or(at) + 1;
    }
    all
}

fn labels(body: &Body<'_>) -> FxHashMap<LabelId, Label> {
    let mut labels = FxHashMap::<LabelId, Label>::default();
    for (at, statement) in body.statements.iter().enumerate() {
        let named = match statement {
            Statement::Label(label) => {
                labels.entry(*label).or_default().at = at;
                continue;
            }
            Statement::Instruction(instruction) => Vec::from_iter(target(instruction)),
            Statement::Targets { targets, .. } => {
                targets.iter().filter_map(|it| label(it.meaning)).collect()
            }
            _ => continue,
        };
        for label in named {
            labels.entry(label).or_default().uses.get_or_insert(at..at).end = at + 1;
        }
    }
    labels
}

fn label(meaning: Meaning) -> Option<LabelId> {
    match meaning {
        Meaning::Label(label) => Some(label),
        _ => None,
    }
}

fn target(instruction: &Instruction<'_>) -> Option<LabelId> {
    match (instruction.mnemonic.opcode, &instruction.operands[..]) {
        (Opcode::Bra, [Operand::Name(name)]) => label(name.meaning),
        _ => None,
    }
}

/// A detour is entered at its start alone, and all its branches go forward to a label of its own.
fn end_of(body: &Body<'_>, labels: &FxHashMap<LabelId, Label>, start: usize) -> Option<usize> {
    let mut end = start;
    for (at, statement) in body.statements.iter().enumerate().skip(start).take(MAX_STATEMENTS) {
        let breaks_it = match statement {
            Statement::Instruction(it) => needs_stop(it),
            Statement::Label(label) => labels[label].is_named_outside(start..at),
            _ => false,
        };
        if let Statement::Instruction(it) = statement
            && let Some(label) = target(it)
        {
            end = end.max(Some(labels[&label].at).filter(|&to| to > at)?);
        } else if at == start || breaks_it {
            return None;
        }
        if at == end {
            end += 1 + body.statements[at + 1..].iter().position(is_code)?;
            // No stop can stand between two labels, so one that follows must be the detour's too.
            if let Statement::Instruction(next) = &body.statements[end] {
                // Before the kernel's end, a stop would have lanes join that could have left.
                let only_ends = next.mnemonic.opcode == Opcode::Exit && next.guard.is_none();
                return (!only_ends).then_some(at);
            }
        }
    }
    None
}

fn is_code(statement: &Statement<'_>) -> bool {
    matches!(statement, Statement::Instruction(_) | Statement::Label(_))
}
