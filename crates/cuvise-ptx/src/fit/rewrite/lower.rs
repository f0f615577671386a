//! Applying rules to one instruction until all that is left is allowed.
//!
//! A rule's output is decoded and checked in turn, so rules compose, and a rewrite is kept only if
//! all of it is allowed.

use super::site::{Rule, Site, Surroundings};
use super::{atomic, bfloat, float, fp8, integer, memory, spelling, warp};
use crate::fit::feature::Feature;
use crate::typed::{Instruction, Name, decode_block};

const RULES: &[&[Rule]] = &[
    spelling::RULES,
    memory::RULES,
    atomic::RULES,
    integer::RULES,
    warp::RULES,
    fp8::RULES,
    float::RULES,
    bfloat::RULES,
];

/// No chain of rules is longer; the bound keeps a mistake in one from recursing for ever.
const MAX_CHAIN: usize = 12;

/// Statements that do what an instruction does.
pub(super) struct Older {
    /// What the first rule of the chain did.
    pub rule: &'static str,
    pub text: String,
}

/// The output of the first rule that is allowed at `place`, or can be brought to be.
pub(super) fn lower(instruction: &Instruction<'_>, place: Surroundings) -> Option<Older> {
    lower_within(instruction, place, MAX_CHAIN)
}

fn lower_within(
    instruction: &Instruction<'_>,
    place: Surroundings,
    budget: usize,
) -> Option<Older> {
    let budget = budget.checked_sub(1)?;
    let site = Site::new(instruction, place);
    let names = [instruction.written(), instruction.read()].concat();
    // The instruction may itself be the output of an earlier fitting.
    let is_free = |prefix: &String| !names.iter().any(|name| name.text.starts_with(prefix));
    let prefix = (0..).map(|number| format!("%cuvise{number}_")).find(is_free)?;
    RULES.iter().copied().flatten().find_map(|&(rule, older_form)| {
        let statements = older_form(&site)?.replace(FRESH, &prefix);
        let statements = lower_all(statements, &names, place, budget)?;
        Some(Older { rule, text: guarded(instruction, statements, &prefix) })
    })
}

/// How a rule's output starts the name of a register or a label of its own. No name in PTX has it.
const FRESH: &str = "%%";

/// Lowers each instruction of a rule's output that needs it. `names` are those of the original.
fn lower_all(
    statements: String,
    names: &[Name<'_>],
    place: Surroundings,
    budget: usize,
) -> Option<String> {
    let block = format!("{statements}}}");
    let outside = |text: &str| names.iter().find(|name| name.text == text).map(|it| it.meaning);
    let body = decode_block(&block, &outside).ok()?;
    let mut out = String::new();
    let mut copied = 0;
    for instruction in body.instructions() {
        if !Feature::missing_for(instruction, place.level).is_empty() {
            out += &statements[copied..instruction.span.start];
            out += &lower_within(instruction, place, budget)?.text;
            copied = instruction.span.end;
        }
    }
    Some(out + &statements[copied..])
}

/// Makes one statement of `statements`, which runs where the guard of `original` holds.
fn guarded(original: &Instruction<'_>, statements: String, prefix: &str) -> String {
    let is_one_instruction = statements.matches(';').count() == 1 && statements.ends_with(';');
    match original.guard {
        _ if statements.is_empty() => statements,
        None if is_one_instruction => statements,
        None => format!("{{ {statements} }}"),
        Some(guard) if is_one_instruction => format!("{guard} {statements}"),
        Some(guard) => {
            format!("{{ {} bra {prefix}skip; {statements} {prefix}skip: }}", guard.opposite())
        }
    }
}
