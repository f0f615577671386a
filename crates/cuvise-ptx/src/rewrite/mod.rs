//! Respelling what a lowered header no longer allows.
//!
//! The feature table says whether a construct is allowed; a rule only knows an older way to say
//! it. A rule's output is checked in turn, so rules compose, and a rewrite is kept only if all of
//! it is allowed. Every rewrite stays on the line of the original.

mod bfloat;
mod directive;
mod float;
mod integer;
mod memory;
mod site;
mod spelling;

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use self::site::Site;
use crate::Change;
use crate::feature::{Feature, Level};
use crate::syntax::{Instruction, Span, Statement, Statements};

/// What a rule does, and the function that gives the older form where the rule applies.
type Rule = (&'static str, fn(&Site<'_>) -> Option<String>);

const RULES: &[&[Rule]] =
    &[spelling::RULES, memory::RULES, integer::RULES, float::RULES, bfloat::RULES];

/// No chain of rules is longer; the bound keeps a mistake in one from recursing for ever.
const MAX_CHAIN: usize = 6;

/// The first construct that the level lacks and that has no older form.
pub(crate) struct Obstacle {
    pub construct: String,
    pub features: Vec<&'static Feature>,
    pub at: usize,
}

/// Collects the edits that bring a text to a level.
pub(crate) struct Rewriter<'a> {
    text: &'a str,
    level: Level,
    /// Per mnemonic, the features that it may use and the level lacks. Most lists are empty.
    suspects: HashMap<&'a str, Vec<&'static Feature>, BuildHasherDefault<WordHasher>>,
    edits: Vec<(Span, String)>,
    /// Per construct and rule: the first offset, and a count.
    applied: HashMap<(&'a str, &'static str), (usize, usize)>,
    obstacle: Option<Obstacle>,
}

impl<'a> Rewriter<'a> {
    pub fn new(text: &'a str, level: Level) -> Self {
        let (suspects, edits, applied) = Default::default();
        Self { text, level, suspects, edits, applied, obstacle: None }
    }

    /// Replaces `span`, keeping its line breaks.
    pub fn replace(&mut self, span: Span, mut with: String) {
        with.extend(self.text[span.clone()].matches('\n'));
        self.edits.push((span, with));
    }

    #[inline]
    pub fn statement(&mut self, statement: &Statement<'a>) {
        match statement {
            Statement::Instruction(instruction) => {
                let features = self.missing(instruction.mnemonic, instruction.operands.clone());
                if !features.is_empty() {
                    self.instruction(instruction, features);
                }
            }
            Statement::Directive { name, span } => self.directive(name, span.clone()),
            _ => {}
        }
    }

    #[inline]
    fn missing(&mut self, mnemonic: &'a str, operands: Span) -> Vec<&'static Feature> {
        if self.suspects.get(mnemonic).is_some_and(Vec::is_empty) {
            return Vec::new();
        }
        let level = self.level;
        let suspects =
            self.suspects.entry(mnemonic).or_insert_with(|| Feature::missing(mnemonic, level));
        suspects
            .iter()
            .copied()
            .filter(|row| row.matches_operands(&self.text[operands.clone()]))
            .collect()
    }

    fn instruction(&mut self, instruction: &Instruction<'a>, features: Vec<&'static Feature>) {
        match lower(self.text, instruction, self.level, 0) {
            Some((rule, older)) => {
                self.apply(instruction.mnemonic, rule, instruction.span.clone(), older)
            }
            None => {
                // For a special register the operand says more than the instruction.
                let operands = &self.text[instruction.operands.clone()];
                let register = operands
                    .rsplit(',')
                    .next()
                    .filter(|_| instruction.mnemonic.starts_with("mov."));
                let register =
                    register.map(str::trim).filter(|name| name.starts_with('%') && name.len() > 8);
                self.block(
                    register.unwrap_or(instruction.mnemonic),
                    features,
                    instruction.span.start,
                );
            }
        }
    }

    fn apply(&mut self, construct: &'a str, rule: &'static str, span: Span, older: String) {
        self.applied.entry((construct, rule)).or_insert((span.start, 0)).1 += 1;
        self.replace(span, older);
    }

    fn block(&mut self, construct: &str, features: Vec<&'static Feature>, at: usize) {
        if self.obstacle.as_ref().is_none_or(|first| at < first.at) {
            self.obstacle = Some(Obstacle { construct: construct.to_owned(), features, at });
        }
    }

    /// The edited text, if there were edits, and the first obstacle.
    pub fn finish(mut self, changes: &mut Vec<Change>) -> (Option<String>, Option<Obstacle>) {
        let mut applied: Vec<_> = self.applied.into_iter().collect();
        applied.sort_by_key(|&(_, (at, _))| at);
        let (mut line, mut counted) = (1, 0);
        for ((construct, rule), (at, count)) in applied {
            line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[counted..at]).count();
            counted = at;
            changes.push(Change::Rewrote { construct: construct.to_owned(), rule, line, count });
        }
        if self.edits.is_empty() {
            return (None, self.obstacle);
        }

        self.edits.sort_by_key(|(span, _)| span.start);
        let added: usize = self.edits.iter().map(|(_, with)| with.len()).sum();
        // One byte more, so that a caller can add the driver's NUL in place.
        let mut out = String::with_capacity(self.text.len() + added + 1);
        let mut copied = 0;
        for (span, with) in &self.edits {
            out.push_str(&self.text[copied..span.start]);
            out.push_str(with);
            copied = span.end;
        }
        out.push_str(&self.text[copied..]);
        (Some(out), self.obstacle)
    }
}

/// The first rule whose output `level` allows, or can be brought to allow, and that output.
fn lower(
    text: &str,
    instruction: &Instruction<'_>,
    level: Level,
    chain: usize,
) -> Option<(&'static str, String)> {
    let site = Site::new(text, instruction, level).filter(|_| chain < MAX_CHAIN)?;
    RULES.iter().copied().flatten().find_map(|(name, rule)| {
        let older = rule(&site)?.replace("%$", &format!("%cuvise{chain}_"));
        let older = lower_all(&older, level, chain + 1)?;
        let is_one_instruction = older.matches(';').count() == 1;
        Some((
            *name,
            match instruction.guard {
                _ if older.is_empty() => older,
                None if is_one_instruction => older,
                None => format!("{{ {older} }}"),
                Some((guard, negated)) if is_one_instruction => {
                    format!("@{}{guard} {older}", if negated { "!" } else { "" })
                }
                Some((guard, negated)) => {
                    let (not, label) =
                        (if negated { "" } else { "!" }, format!("$cuvise{chain}_skip"));
                    format!("{{ @{not}{guard} bra {label}; {older} {label}: }}")
                }
            },
        ))
    })
}

/// Lowers every instruction of a rule's output that needs it.
fn lower_all(statements: &str, level: Level, chain: usize) -> Option<String> {
    let text = format!("{statements}}}");
    let mut reader = Statements::new(&text, 0);
    let (mut out, mut copied) = (String::new(), 0);
    while let Some(statement) = reader.read().ok()? {
        let Statement::Instruction(instruction) = statement else { continue };
        let operands = &text[instruction.operands.clone()];
        if Feature::missing(instruction.mnemonic, level)
            .iter()
            .any(|row| row.matches_operands(operands))
        {
            out += &text[copied..instruction.span.start];
            out += &lower(&text, &instruction, level, chain)?.1;
            copied = instruction.span.end;
        }
    }
    Some(out + statements.get(copied..)?)
}

/// A multiplicative hash. SipHash would take longer than all the rest of reading a statement.
#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    /// Strings end with a marker byte, which tells nothing.
    fn write_u8(&mut self, _: u8) {}

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, tail) = bytes.as_chunks();
        let tail = match bytes.last_chunk() {
            Some(&last) => u64::from_le_bytes(last),
            None => tail.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        for word in words.iter().map(|&word| u64::from_le_bytes(word)).chain([tail]) {
            self.0 = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
