//! Respelling what a header and a compiler do not allow.
//!
//! A [`Level`] is a header and a compiler together: a `.version`, a `.target` and the compiler's
//! release.
//!
//! The feature table says whether a construct is allowed; a rule only knows an older way to say
//! it. A fast skim finds the instructions that may need one, and only the functions that have any
//! are decoded. Every rewrite stays on the line of the original.

mod atomic;
mod bfloat;
mod debug;
mod directive;
mod float;
mod fp8;
mod integer;
mod lower;
mod memory;
mod site;
mod spelling;
mod warp;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use self::site::Surroundings;
use super::feature::{Feature, Level};
use crate::syntax::{self, Module, Replacement, Span, Statement};
use crate::typed::{self, Meaning};
use crate::{Change, Refusal};

/// A construct that the level lacks and that has no older form.
#[derive(Clone, Debug)]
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
    missing: FxHashMap<&'a str, Vec<&'static Feature>>,
    /// The instructions that may use such a feature.
    suspects: Vec<syntax::Instruction<'a>>,
    edits: Vec<Replacement>,
    /// For each construct and rule: where the rule was first applied, and how often.
    tallies: FxHashMap<(&'a str, &'static str), (usize, usize)>,
    drops_debug_info: bool,
    /// Of the instructions in one function, only the first is listed.
    obstacles: Vec<Obstacle>,
}

impl<'a> Rewriter<'a> {
    pub fn new(text: &'a str, level: Level) -> Self {
        Self {
            text,
            level,
            missing: FxHashMap::default(),
            suspects: Vec::new(),
            edits: Vec::new(),
            tallies: FxHashMap::default(),
            drops_debug_info: false,
            obstacles: Vec::new(),
        }
    }

    /// Replaces `span`, keeping its line breaks.
    pub fn replace(&mut self, span: Span, mut with: String) {
        with.extend(self.text[span.clone()].matches('\n'));
        self.edits.push(Replacement { span, with });
    }

    /// Skims one statement of a body.
    #[inline]
    pub fn statement(&mut self, statement: &Statement<'a>) {
        match statement {
            Statement::Instruction(instruction) => {
                let operands = instruction.operands.clone();
                let text = self.text;
                let rows = self.rows(instruction.mnemonic);
                if rows.iter().any(|row| row.may_match_operands(&text[operands.clone()])) {
                    self.suspects.push(instruction.clone());
                }
            }
            Statement::Directive { name, span } => self.directive(name, span.clone()),
            _ => {}
        }
    }

    #[inline]
    fn rows(&mut self, mnemonic: &'a str) -> &[&'static Feature] {
        let level = self.level;
        self.missing.entry(mnemonic).or_insert_with(|| Feature::missing(mnemonic, level))
    }

    /// Does the rest, once every statement has been skimmed. `skimmed` may lack its variables.
    pub fn module(&mut self, skimmed: &Module<'a>) -> Result<(), Refusal> {
        self.items(skimmed);
        self.debug_sections(skimmed);
        let has_doubtful_variables = self.has_doubtful_variables();
        if self.suspects.is_empty() && !has_doubtful_variables {
            return Ok(());
        }
        let whole = Module::parse(self.text)?;
        if has_doubtful_variables {
            self.variables(&whole);
        }
        let module = typed::Module::new(self.text, &whole.items);
        let suspects = std::mem::take(&mut self.suspects);
        let mut rest = &suspects[..];
        for function in module.functions() {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|it| it.span.start < function.end));
            if !own.is_empty() {
                let place = Surroundings { level: self.level, is_in_kernel: function.is_kernel };
                self.function(&module.body(function)?, own, place);
            }
        }
        Ok(())
    }

    fn function(
        &mut self,
        body: &typed::Body<'a>,
        suspects: &[syntax::Instruction<'a>],
        place: Surroundings,
    ) {
        let instructions: Vec<_> = body.instructions().collect();
        let mut first_obstacle = None;
        for suspect in suspects {
            let at = suspect.span.start;
            let found = instructions.binary_search_by_key(&at, |it| it.span.start);
            let obstacle = match found {
                Ok(index) => self.instruction(instructions[index], suspect.mnemonic, place),
                Err(_) => self.undecoded(suspect),
            };
            first_obstacle = first_obstacle.or(obstacle);
        }
        self.obstacles.extend(first_obstacle);
    }

    fn instruction(
        &mut self,
        instruction: &typed::Instruction<'a>,
        mnemonic: &'a str,
        place: Surroundings,
    ) -> Option<Obstacle> {
        let features = Feature::missing_for(instruction, self.level);
        if features.is_empty() {
            return None;
        }
        if let Some(older) = lower::lower(instruction, place) {
            self.apply(mnemonic, older.rule, instruction.span.clone(), older.text);
            return None;
        }
        // A special register says more than the instruction that reads it.
        let mut names = instruction.read().into_iter();
        let special = names.find(|name| matches!(name.meaning, Meaning::Special(..)));
        let special = special.filter(|_| features.iter().all(|row| !row.ignores_operands()));
        let construct = special.map_or(mnemonic, |name| name.text).to_owned();
        Some(Obstacle { construct, features, at: instruction.span.start })
    }

    /// No rule applies to what does not decode, but the table may still know that it is too new.
    fn undecoded(&mut self, suspect: &syntax::Instruction<'a>) -> Option<Obstacle> {
        let operands = &self.text[suspect.operands.clone()];
        let is_certain = |row: &&Feature| {
            row.ignores_operands() || row.word().is_some() && row.may_match_operands(operands)
        };
        let features: Vec<_> =
            self.rows(suspect.mnemonic).iter().copied().filter(is_certain).collect();
        let construct = suspect.mnemonic.to_owned();
        (!features.is_empty()).then_some(Obstacle { construct, features, at: suspect.span.start })
    }

    fn apply(&mut self, construct: &'a str, rule: &'static str, span: Span, older: String) {
        let (_, count) = self.tallies.entry((construct, rule)).or_insert((span.start, 0));
        *count += 1;
        self.replace(span, older);
    }

    fn block(&mut self, construct: &str, features: Vec<&'static Feature>, at: usize) {
        self.obstacles.push(Obstacle { construct: construct.to_owned(), features, at });
    }

    /// What was rewritten, in the order of the text.
    pub fn changes(&self) -> Vec<Change> {
        let mut tallies: Vec<_> = self.tallies.iter().collect();
        tallies.sort_by_key(|(_, (at, _))| *at);
        let mut lines = crate::lines::LineCounter::new(self.text);
        let change = |(&(construct, rule), &(at, count)): (&(&str, _), _)| Change::Rewrote {
            construct: construct.into(),
            rule,
            line: lines.line_of(at),
            count,
        };
        tallies.into_iter().map(change).collect()
    }

    /// The text with the edits made, and the obstacles in its order.
    pub fn finish(mut self) -> (Cow<'a, str>, Vec<Obstacle>) {
        self.obstacles.sort_by_key(|obstacle| obstacle.at);
        if self.edits.is_empty() {
            return (self.text.into(), self.obstacles);
        }
        self.edits.sort_by_key(|edit| edit.span.start);
        let added: usize = self.edits.iter().map(|edit| edit.with.len()).sum();
        // One byte more, so that a caller can add the driver's NUL in place.
        let mut out = String::with_capacity(self.text.len() + added + 1);
        let mut copied = 0;
        for Replacement { span, with } in &self.edits {
            out.push_str(&self.text[copied..span.start]);
            out.push_str(with);
            copied = span.end;
        }
        out.push_str(&self.text[copied..]);
        (out.into(), self.obstacles)
    }
}
