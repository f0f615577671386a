//! Changes to the text of a module.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use cuvise_ptx::internal::syntax::Span;

use super::unit::Code;

/// The changes to one function.
pub struct Edits {
    replacements: Vec<(Span, String)>,
    /// Just inside the opening brace, and at the closing one.
    inside: Span,
    /// What the names of its new registers start with. Each pass has its own.
    stem: char,
    /// How many registers of each width it has gained.
    registers: BTreeMap<u32, usize>,
    labels: usize,
    /// Code for the function's end.
    pub appendix: String,
}

/// Declarations for the top of the module.
#[derive(Default)]
pub struct Preamble {
    pub text: String,
    names: HashMap<String, String>,
}

impl Edits {
    pub fn new(code: &Code<'_, '_>, stem: char) -> Self {
        Self {
            replacements: Vec::new(),
            inside: code.function.body.unwrap_or(0)..code.function.end - 1,
            stem,
            registers: BTreeMap::new(),
            labels: 0,
            appendix: String::new(),
        }
    }

    /// Each line of `with` is one statement.
    pub fn replace(&mut self, span: &Span, with: &str) {
        self.replacements.push((span.clone(), with.trim_end().replace('\n', "\n\t")));
    }

    pub fn insert(&mut self, at: usize, code: &str) {
        self.replace(&(at..at), &format!("\n{code}"));
    }

    /// A new register. One of 1 bit is a predicate.
    pub fn register(&mut self, bits: u32) -> String {
        let count = self.registers.entry(bits).or_default();
        *count += 1;
        format!("%{}{bits}_{}", self.stem, *count - 1)
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("$way{}", self.labels)
    }

    pub fn finish(mut self) -> Vec<(Span, String)> {
        let mut declarations = String::new();
        for (bits, count) in self.registers {
            let ty = if bits == 1 { "pred".into() } else { format!("b{bits}") };
            let _ = write!(declarations, "\n\t.reg .{ty} %{}{bits}_<{count}>;", self.stem);
        }
        let indent =
            |line: &str| format!("{}{line}\n", if line.ends_with(':') { "" } else { "\t" });
        let Span { start, end } = self.inside;
        self.replacements.push((start..start, declarations));
        self.replacements.push((end..end, self.appendix.lines().map(indent).collect()));
        self.replacements
    }
}

impl Preamble {
    /// The name of what `key` stands for. The first time, `declare` is given a new one that starts with `stem`.
    pub fn name(&mut self, stem: &str, key: &str, declare: impl FnOnce(&str) -> String) -> String {
        let number = self.names.len();
        let name = self.names.entry(format!("{stem} {key}")).or_insert_with(|| {
            let name = format!("${stem}{number}");
            self.text += &declare(&name);
            name
        });
        name.clone()
    }

    /// Adds a line, unless it has that.
    pub fn declare(&mut self, line: &str) {
        self.name("", line, |_| format!("{line}\n"));
    }
}

/// No two of the spans may overlap.
pub fn apply(text: &str, mut replacements: Vec<(Span, String)>) -> String {
    replacements.sort_by_key(|(span, _)| (span.start, span.end));
    let mut out = String::new();
    let mut copied = 0;
    for (span, with) in &replacements {
        out.extend([&text[copied..span.start], with]);
        copied = span.end;
    }
    out + &text[copied..]
}
