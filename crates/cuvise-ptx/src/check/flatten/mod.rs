//! Printing a kernel anew, as one function with one scope.
//!
//! Calls are inlined, so that an address can be traced through them and a thread can stop anywhere. Those that
//! recurse become branches, with a stack of their own.
//! Every name of a function is replaced, so none can hide another. Promises such as `.uni`,
//! `.noreturn` and `.ptr` are left out. The kernel's own instructions stay on their lines.
//!
//! The result is analysed and checked like any other code. A proof of it stands for the original too, so it
//! must compute the same addresses, and `promises` must know all that it leaves out.

mod call;
mod format;
mod frame;
mod live;
mod names;
mod print;
mod promises;
mod rebase;
mod recursion;

use std::fmt::Write;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::frame::Frame;
use self::names::Names;
pub use self::names::source_name;
use self::rebase::SharedUse;
use self::recursion::Recursion;
use super::allow::{self, Treatment};
use super::source::{Source, Why};
use super::{Cause, Place};
use crate::Refusal;
use crate::lines::Line;
use crate::syntax::{self, Function, Item, Linkage, Space, Span, joined};
use crate::typed::{Body, Cache, Flag, Instruction, Location, Opcode, Position, Statement};

/// What makes the printed kernel a module that can be parsed.
const HEADER: &str = ".version 8.0 .target sm_80 ";

/// Inlining can multiply a kernel's size.
const MAX_INSTRUCTIONS: usize = 300_000;

/// A kernel with no calls.
pub(super) struct Flat {
    /// A module of that kernel alone, which refers to the variables of its source.
    pub text: String,
    /// Declarations that must come before the kernel.
    pub preamble: String,
    /// The declaration of each parameter.
    pub parameters: Vec<String>,
    /// Each attribute that it keeps, with its values.
    pub attributes: Vec<String>,
    /// Where its declarations end and its instructions start.
    pub code_start: usize,
    /// For each variable that was given a new name, its old one.
    pub old_names: FxHashMap<String, String>,
    /// Whether the original has [`promises`] or panics, and so is no kernel for a proved launch.
    pub has_promises: bool,
    /// The most bytes that the original's static shared variables can take, with the gaps between them.
    pub static_shared: u64,
    /// If it recurses, the context's stack size that it was printed for.
    pub stack_size: Option<u32>,
    marks: Vec<Mark>,
}

/// Where the text from some offset on came from.
struct Mark {
    at: usize,
    place: Place,
    /// What a `trap` there stands for.
    cause: Option<Cause>,
    /// If that is a panic, the registers that have its words.
    words: Vec<String>,
}

struct Flattener<'s, 'm, 'a> {
    source: &'s Source<'m, 'a>,
    names: Names<'a>,
    preamble: String,
    code: String,
    /// The line that `code` has got to.
    line: usize,
    marks: Vec<Mark>,
    /// The functions that are being inlined, the kernel first.
    callers: Vec<&'a str>,
    decoded: FxHashMap<&'a str, Rc<Body<'a>>>,
    shared: SharedUse,
    has_promises: bool,
    recursion: Recursion<'m, 'a>,
}

/// `stack_size` is that of the context.
pub(super) fn flatten<'a>(
    source: &Source<'_, 'a>,
    kernel: &Function<'a>,
    stack_size: u32,
) -> Result<Flat, Refusal> {
    let mut shared = SharedUse::Unused;
    let mut recursive = FxHashSet::default();
    // Each time round has learnt more of how to print it.
    loop {
        let mut flattener = Flattener {
            source,
            names: Names::default(),
            preamble: String::new(),
            code: String::new(),
            line: source.line_of(kernel.start).number,
            marks: Vec::new(),
            callers: vec![kernel.name],
            decoded: FxHashMap::default(),
            shared,
            has_promises: shared == SharedUse::Rebased || promises::of_module(source),
            recursion: Recursion::of(recursive.clone(), stack_size),
        };
        let mut frame = flattener.frame(kernel)?;
        let parameters = frame.parameter_declarations(source)?;
        let attributes = attributes(source, kernel)?;
        flattener.start_stack();
        flattener.body(&mut frame)?;
        flattener.go_to_line(kernel.end);
        flattener.recursive_functions()?;
        if !flattener.recursion.found.is_empty() {
            recursive.extend(flattener.recursion.found);
        } else if flattener.shared == SharedUse::FromZero {
            shared = SharedUse::Rebased;
        } else {
            return Ok(flattener.finish(parameters, attributes));
        }
    }
}

fn attributes(source: &Source<'_, '_>, kernel: &Function<'_>) -> Result<Vec<String>, Refusal> {
    let mut kept = Vec::new();
    let mut seen = Vec::new();
    for attribute in &kernel.attributes {
        let refuse = |reason| source.refuse(attribute.span.start, attribute.name, reason);
        if let Treatment::Keep = allow::attribute(attribute).map_err(refuse)? {
            // The proofs would take the first, and a compiler takes the last.
            if seen.contains(&attribute.name) {
                return Err(refuse("the kernel has it twice"));
            }
            seen.push(attribute.name);
            kept.push(format!(" {} {}", attribute.name, joined(&attribute.values)));
        }
    }
    Ok(kept)
}

impl Flat {
    pub fn function(&self) -> Result<Function<'_>, Refusal> {
        match syntax::Module::parse(&self.text)?.items.pop() {
            Some(Item::Function(function)) => Ok(function),
            _ => Err(super::source::refusal(
                Line::at(b"", 0),
                "kernel",
                "cuvise cannot read what it printed",
            )),
        }
    }

    fn mark(&self, span: &Span) -> Option<&Mark> {
        self.marks[..self.marks.partition_point(|mark| mark.at <= span.start)].last()
    }

    pub fn place(&self, span: &Span) -> Place {
        self.mark(span).map(|mark| mark.place.clone()).unwrap_or_default()
    }

    /// What the `trap` at `span` stands for.
    pub fn cause(&self, span: &Span) -> Cause {
        self.mark(span).and_then(|mark| mark.cause.clone()).unwrap_or(Cause::Trap)
    }

    /// The registers with the words of the panic that the `trap` at `span` stands for, if it is one.
    pub fn words_of_panic(&self, span: &Span) -> Option<&[String]> {
        let mark = self.mark(span).filter(|mark| matches!(mark.cause, Some(Cause::Panic(_))))?;
        Some(&mark.words)
    }
}

impl<'a> Flattener<'_, '_, 'a> {
    fn put(&mut self, code: impl AsRef<str>) {
        self.code.extend([" ", code.as_ref()]);
    }

    fn finish(self, parameters: Vec<String>, attributes: Vec<String>) -> Flat {
        let static_shared = self.static_shared();
        let stack_size = self.recursion.stack_size();
        let Self { names, preamble, code, mut marks, has_promises, .. } = self;
        let mut text =
            format!("{HEADER}.entry flat({}){} {{", joined(&parameters), attributes.concat());
        text.push_str(&names.declarations());
        let code_start = text.len();
        marks.iter_mut().for_each(|mark| mark.at += code_start);
        text.extend([&code, " exit; }"]);
        Flat {
            text,
            preamble,
            parameters,
            attributes,
            code_start,
            old_names: names.old,
            has_promises: has_promises || stack_size.is_some(),
            static_shared,
            stack_size,
            marks,
        }
    }

    fn static_shared(&self) -> u64 {
        let own = self.decoded.values().flat_map(|body| &body.variables);
        let all = own.chain(self.source.variables.iter().copied());
        let fixed = all.filter(|it| it.space == Space::Shared && it.linkage != Linkage::Extern);
        let room = fixed.flat_map(|it| [self.source.size_of(it), it.alignment()]);
        room.map(|bytes| bytes.unwrap_or(u64::MAX)).fold(0, u64::saturating_add)
    }

    fn decode(&mut self, function: &Function<'a>) -> Result<Rc<Body<'a>>, Refusal> {
        if let Some(body) = self.decoded.get(function.name) {
            return Ok(Rc::clone(body));
        }
        let body = Rc::new(self.source.module.body(function)?);
        self.has_promises |= promises::of_function(self.source, function, &body);
        self.decoded.insert(function.name, Rc::clone(&body));
        Ok(body)
    }

    fn frame(&mut self, function: &Function<'a>) -> Result<Frame<'a>, Refusal> {
        let body = self.decode(function)?;
        Ok(Frame::new(&mut self.names, function, body))
    }

    fn go_to_line(&mut self, offset: usize) {
        let line = self.source.line_of(offset).number;
        if self.callers.len() == 1 && line > self.line {
            self.code.push_str(&"\n".repeat(line - self.line));
            self.line = line;
        }
    }

    /// Notes where the code that follows came from.
    fn mark(&mut self, frame: &Frame<'a>, span: &Span, cause: Option<Cause>) {
        let place =
            Place { line: self.source.line_of(span.start), sources: frame.location.clone() };
        self.marks.push(Mark { at: self.code.len(), place, cause, words: Vec::new() });
    }

    fn body(&mut self, frame: &mut Frame<'a>) -> Result<(), Refusal> {
        let body = frame.body();
        // These stand right before the instruction that follows, on its line.
        let mut pending = String::new();
        for (index, statement) in body.statements.iter().enumerate() {
            match statement {
                Statement::Instruction(instruction) => {
                    self.go_to_line(instruction.span.start);
                    self.code.push_str(&std::mem::take(&mut pending));
                    self.instruction(frame, instruction, index)?;
                }
                Statement::Label(label) => {
                    let _ = write!(pending, " {}:", frame.label(&mut self.names, *label));
                }
                Statement::Location(location) => {
                    self.locate(frame, *location);
                    let _ = write!(pending, " {location}");
                }
                Statement::Pragma(span)
                    if self.source.text[span.clone()].ends_with("\"nounroll\"") =>
                {
                    pending.push_str(" .pragma \"nounroll\";");
                }
                // The instructions that use a table or a prototype look it up.
                Statement::Pragma(_) | Statement::Targets { .. } | Statement::Prototype { .. } => {}
                Statement::Unknown(span) => {
                    let word = self.source.text[span.clone()].split_whitespace();
                    let word = word.into_iter().find(|word| !word.starts_with('@')).unwrap_or("");
                    return Err(self.source.refuse(
                        span.start,
                        word,
                        "cuvise does not understand it",
                    ));
                }
            }
        }
        self.code.push_str(&pending);
        Ok(())
    }

    fn locate(&self, frame: &mut Frame<'a>, location: Location<'a>) {
        let describe = |&Position { file, line, column }: &Position| {
            let file = self.source.file(file).filter(|_| line > 0)?;
            Some(format!("{file}:{line}:{column}"))
        };
        let own = frame.chains.follow(location).iter().map_while(describe);
        frame.location = own.chain(frame.called_at.iter().cloned()).collect();
    }

    fn instruction(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        index: usize,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let object = |why: Why| {
            source.refuse(instruction.span.start, &instruction.mnemonic.to_string(), why)
        };
        let refuse = |reason: &'static str| object(reason.into());
        if let Treatment::Omit = allow::instruction(instruction).map_err(object)? {
            return Ok(());
        }
        if self.marks.len() >= MAX_INSTRUCTIONS {
            return Err(refuse("with its calls inlined, the kernel has over 300,000 instructions"));
        }
        self.mark(frame, &instruction.span, None);
        let guard = frame.guard(&mut self.names, instruction.guard);
        match (instruction.mnemonic.opcode, &frame.end) {
            (Opcode::Call, _) => return self.call(frame, instruction, index),
            (Opcode::Ret, Some(end)) => self.put(format!("{guard}bra {end};")),
            (Opcode::Ret, None) => self.put(format!("{guard}exit;")),
            (Opcode::Brkpt, _) => self.put(format!("{guard}trap;")),
            (Opcode::BrxIdx, _) => {
                let (index, targets) =
                    frame.branch_table(source, &mut self.names, instruction).map_err(refuse)?;
                let table = self.names.label();
                self.put(format!("{table}: .branchtargets {targets};"));
                self.put(format!("{guard}brx.idx {index}, {table};"));
            }
            _ => {
                let mut plain = instruction.clone();
                match plain.mnemonic.opcode {
                    Opcode::Bra => plain.mnemonic = plain.mnemonic.without(Flag::Uni),
                    Opcode::Ldu => plain.mnemonic.opcode = Opcode::Ld,
                    _ => {}
                }
                // A cache policy is any 64 bits, which the GPU takes on trust.
                if plain.mnemonic.has(Cache::L2CacheHint)
                    && plain.mnemonic.opcode != Opcode::Createpolicy
                    && !plain.operands.is_empty()
                {
                    let policy = promises::policy_of(&plain);
                    plain.mnemonic = plain.mnemonic.without(Cache::L2CacheHint);
                    plain.operands.remove(policy);
                }
                self.shared.note(&plain);
                let code = match self.shared {
                    SharedUse::Rebased => self.rebased(frame, &plain, &guard),
                    _ => frame.instruction(source, &mut self.names, &plain).map(|it| guard + &it),
                };
                self.put(code.map_err(refuse)?);
            }
        }
        Ok(())
    }
}
