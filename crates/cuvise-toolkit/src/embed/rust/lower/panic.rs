//! Replacing each way into a panic by the call of a [function that only traps](Panic).
//!
//! A statement is *doomed* if a thread that comes to it does nothing that others can see, and then calls the
//! panic handler. From each place where a thread becomes doomed, the code is traced to that call, through
//! `core`'s functions. What is gathered on the way computes the message's values, and nothing else remains.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use cuvise_ptx::internal::check::{Panic, escape};
use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{
    Call, Flag, Instruction, Intent, Meaning, Memory, Opcode, Operand, Statement,
};

use super::edit::{Edits, Preamble};
use super::fold::{Base, Value};
use super::format::{Piece, Reader};
use super::remainder::Remainders;
use super::trace::Trace;
use super::unit::{Code, Unit};

/// What `cuvise-device`'s handler calls.
const HANDLER: &str = "cuvise_panic";

/// How many ways are followed from one place. Any further way has no message.
const MAX_WAYS: usize = 16;

pub struct Panics<'u, 'm, 'a> {
    unit: &'u Unit<'m, 'a>,
    /// By function, and by statement.
    is_doomed: Vec<Vec<bool>>,
    /// The function and the statement of each call of a function.
    callers: HashMap<&'a str, Vec<(usize, usize)>>,
}

/// Writes the code for the ways from one place.
struct Writer<'w> {
    edits: &'w mut Edits,
    preamble: &'w mut Preamble,
    ways: usize,
    /// Whether a way has ended with no place.
    is_lost: bool,
}

impl<'u, 'm, 'a> Panics<'u, 'm, 'a> {
    pub fn find(unit: &'u Unit<'m, 'a>, remainders: &[Remainders<'a>]) -> Self {
        let mut callers = HashMap::<_, Vec<_>>::new();
        let mut predecessors = Vec::new();
        for (position, code) in unit.functions.iter().enumerate() {
            for (at, call) in code.calls() {
                callers.entry(call.callee.text).or_default().push((position, at));
            }
            let mut own = vec![Vec::new(); code.body.statements.len()];
            for at in 0..own.len() {
                code.successors(at).into_iter().for_each(|next| own[next].push(at));
            }
            predecessors.push(own);
        }

        let mut is_doomed = Vec::from_iter(predecessors.iter().map(|it| vec![false; it.len()]));
        let mut pending = callers.get(HANDLER).cloned().unwrap_or_default();
        while let Some((position, at)) = pending.pop() {
            let code = &unit.functions[position];
            let own = &mut is_doomed[position];
            if std::mem::replace(&mut own[at], true) {
                continue;
            }
            if at == 0 {
                pending.extend(callers.get(code.function.name).into_iter().flatten());
            }
            let follows = |&&before: &&usize| {
                code.successors(before).iter().all(|&next| own[next])
                    && !remainders[position].contains_key(&before)
                    && is_private(unit, code, before)
            };
            pending.extend(
                predecessors[position][at].iter().filter(follows).map(|&it| (position, it)),
            );
        }
        Self { unit, is_doomed, callers }
    }

    /// Leads each thread that becomes doomed in one function to new code at its end.
    pub fn replace(&self, position: usize, edits: &mut Edits, preamble: &mut Preamble) {
        let code = &self.unit.functions[position];
        let is_doomed = &self.is_doomed[position];
        let mut way = |start: usize, edits: &mut Edits| self.way(position, start, edits, preamble);
        // The places that are reached with no instruction of their own to change.
        let mut starts = BTreeSet::from_iter(is_doomed.first().is_some_and(|&it| it).then_some(0));
        for (at, instruction) in code.instructions().filter(|(at, _)| !is_doomed[*at]) {
            let doomed =
                Vec::from_iter(code.successors(at).into_iter().filter(|&it| is_doomed[it]));
            match (instruction.mnemonic.opcode, instruction.guard, &doomed[..]) {
                (_, _, []) => {}
                (Opcode::Bra, Some(guard), &[next]) if next == at + 1 => {
                    let label = way(next, edits);
                    let other = &instruction.operands[0];
                    let branches = format!("{} bra {label};\nbra.uni {other};", guard.opposite());
                    edits.replace(&instruction.span, &branches);
                }
                (Opcode::Bra, Some(guard), &[target]) => {
                    let branch = format!("{guard} bra {};", way(target, edits));
                    edits.replace(&instruction.span, &branch);
                }
                (Opcode::BrxIdx, ..) => starts.extend(doomed),
                (_, _, &[next, ..]) => {
                    let branch = format!("bra.uni {};", way(next, edits));
                    edits.insert(instruction.span.end, &branch);
                }
            }
        }
        let first_instruction =
            |start| (start..is_doomed.len()).find(|&at| code.instruction(at).is_some());
        for at in BTreeSet::from_iter(starts.into_iter().filter_map(first_instruction)) {
            let branch = format!("bra.uni {};", way(at, edits));
            edits.insert(code.instruction(at).map_or(0, |it| it.span.start), &branch);
        }
    }

    /// Appends the code for a thread that becomes doomed at statement `start`, and gives its label.
    fn way(
        &self,
        position: usize,
        start: usize,
        edits: &mut Edits,
        preamble: &mut Preamble,
    ) -> String {
        let code = &self.unit.functions[position];
        let label = edits.label();
        let mut writer = Writer { edits, preamble, ways: 0, is_lost: false };
        let plain = writer.follow(Trace::new(self.unit, code), start);

        // A function with `#[track_caller]` is given its place, which is one of a few constants.
        let mut choices = String::new();
        let mut chosen = String::new();
        let places = if writer.is_lost { self.last_arguments(position) } else { BTreeSet::new() };
        for place in places {
            let mut trace = Trace::new(self.unit, code);
            trace.assume_last_parameter(Value::Address(Base::Symbol(place), 0));
            (writer.ways, writer.is_lost) = (0, false);
            let text = writer.follow(trace, start);
            if let (false, Some(parameter)) = (writer.is_lost, code.body.parameters.last()) {
                let [given, known, is_same] = [64, 64, 1].map(|bits| writer.edits.register(bits));
                let own = writer.edits.label();
                let _ = writeln!(
                    choices,
                    "ld.param.b64 {given}, [{parameter}];\ncvta.global.u64 {known}, {place};\n\
                     setp.eq.u64 {is_same}, {given}, {known};\n@{is_same} bra {own};"
                );
                let _ = write!(chosen, "{own}:\n{text}");
            }
        }
        let _ = write!(edits.appendix, "{label}:\n{choices}{plain}{chosen}");
        label
    }

    /// The variables that a function can be given as its last argument, also by way of its callers' own.
    fn last_arguments(&self, position: usize) -> BTreeSet<&'a str> {
        let mut variables = BTreeSet::new();
        let mut seen = BTreeSet::from([position]);
        let mut pending = vec![position];
        while let Some(callee) = pending.pop() {
            let name = self.unit.functions[callee].function.name;
            for &(caller, at) in self.callers.get(name).into_iter().flatten() {
                let code = &self.unit.functions[caller];
                let Some(call) = code.instruction(at).and_then(Instruction::call) else { continue };
                let last = call.arguments.len().wrapping_sub(1);
                match Trace::up_to(self.unit, code, at).argument(&call, last, 64) {
                    Value::Address(Base::Symbol(variable), 0) => _ = variables.insert(variable),
                    _ => pending.extend(seen.insert(caller).then_some(caller)),
                }
            }
        }
        variables
    }
}

impl Writer<'_> {
    /// The code for a thread at the doomed statement `at`.
    fn follow(&mut self, mut trace: Trace<'_, '_, '_>, mut at: usize) -> String {
        loop {
            let code = trace.code;
            at += 1;
            let Some(instruction) = code.instruction(at - 1) else { continue };
            if let Some(call) = instruction.call() {
                let Some(callee) = trace.unit.position_of(call.callee.text) else {
                    return self.end(trace, Some(&call));
                };
                trace.enter(&call, &trace.unit.functions[callee]);
                at = 0;
                continue;
            }
            let (Opcode::Bra, &[target]) =
                (instruction.mnemonic.opcode, &code.targets(instruction)[..])
            else {
                trace.step(instruction, self.edits);
                continue;
            };
            let is_negated = instruction.guard.is_some_and(|guard| guard.is_negated);
            match instruction.guard.map(|guard| trace.value(&Operand::Name(guard.predicate))) {
                None => at = target,
                Some(Value::Number(truth)) if (truth != 0) != is_negated => at = target,
                Some(Value::Number(_)) => {}
                Some(Value::Register(predicate, _)) if self.ways < MAX_WAYS => {
                    self.ways += 1;
                    let label = self.edits.label();
                    let sign = if is_negated { "!" } else { "" };
                    let before = std::mem::take(&mut trace.text);
                    let passed = self.follow(trace.clone(), at);
                    let taken = self.follow(trace, target);
                    return format!(
                        "{before}@{sign}{predicate} bra {label};\n{passed}{label}:\n{taken}"
                    );
                }
                Some(_) => return self.end(trace, None),
            }
        }
    }

    /// `handler` is its call, if the trace has got that far.
    fn end<'a>(&mut self, mut trace: Trace<'_, '_, 'a>, handler: Option<&Call<'_, 'a>>) -> String {
        let place = handler.and_then(|call| place(&trace, call));
        self.is_lost |= place.is_none();
        let message = handler.map(|call| trace.argument(call, 4, 64));
        let mut reader = Reader { trace: &mut trace, edits: self.edits };
        let pieces = message.and_then(|message| {
            let arguments = reader.word(&message, 0);
            reader.pieces(&arguments)
        });

        let mut message = String::new();
        let mut words = Vec::new();
        let unknown = || vec![Piece::Text("its message is not known".into(), <_>::default())];
        for piece in pieces.unwrap_or_else(unknown) {
            message += &match piece {
                Piece::Text(text, _) => escape(&text),
                Piece::Other(ty) => escape(&format!("<{}>", without_paths(&ty))),
                Piece::Value(hole, value, options) => {
                    let prefix = match hole.style.filter(|_| options.is_alternate()) {
                        Some('x' | 'X') => "0x",
                        Some('b') => "0b",
                        _ => "",
                    };
                    let has_room = words.len() + hole.ty.words() <= Panic::WORDS;
                    match value {
                        Value::Number(bits) => prefix.to_owned() + &escape(&hole.with(bits)),
                        Value::Register(..) if has_room => {
                            words.extend(self.words(&mut trace, value, hole.ty.words()));
                            format!("{prefix}{hole}")
                        }
                        _ => "_".into(),
                    }
                }
            };
        }
        let panic = Panic { place, message: message.into() };
        let declare = |name: &str| panic.function(name, words.len());
        let function = self.preamble.name("panic", &format!("{panic:?}"), declare);
        format!("{}call.uni {function}, ({});\nexit;\n", trace.text, words.join(", "))
    }

    fn words<'a>(
        &mut self,
        trace: &mut Trace<'_, '_, 'a>,
        value: Value<'a>,
        count: usize,
    ) -> Vec<String> {
        let whole = trace.in_register(value, 32 * count as u32, self.edits).unwrap_or_default();
        if count == 1 {
            return vec![whole];
        }
        let [low, high] = [32; 2].map(|bits| self.edits.register(bits));
        trace.put(format_args!("mov.b64 {{{low}, {high}}}, {whole};"));
        vec![low, high]
    }
}

fn place<'a>(trace: &Trace<'_, '_, 'a>, handler: &Call<'_, 'a>) -> Option<String> {
    let [file, len] = [0, 1].map(|index| trace.argument(handler, index, 64));
    let file = trace.unit.string(&file, &len)?.replace('\\', "/");
    let [line, column] = [2, 3].map(|index| trace.argument(handler, index, 32).number());
    // A file outside the workspace has a path of this machine, and is named from its crate's folder on.
    let is_outside = file.starts_with('/') || file.get(1..2) == Some(":");
    let sources = file.rfind("/src/").filter(|_| is_outside);
    let start = sources.and_then(|at| file[..at].rfind('/')).map_or(0, |at| at + 1);
    Some(format!("{}:{}:{}", &file[start..], line?, column?))
}

/// `Option<Vec3>` for `core::option::Option<glam::Vec3>`.
fn without_paths(ty: &str) -> String {
    let is_of_path = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | ':');
    let last = |piece| str::rsplit(piece, "::").next().unwrap_or_default();
    ty.split_inclusive(|letter| !is_of_path(letter)).map(last).collect()
}

/// Whether no other thread can tell if the statement has run.
fn is_private<'a>(unit: &Unit<'_, 'a>, code: &Code<'_, 'a>, at: usize) -> bool {
    let instruction = match &code.body.statements[at] {
        Statement::Instruction(instruction) => instruction,
        other => return !matches!(other, Statement::Unknown(_)),
    };
    match (instruction.mnemonic.opcode, instruction.memory()) {
        (Opcode::Bra, _) => true,
        _ if instruction.guard.is_some() || instruction.mnemonic.has(Flag::Cc) => false,
        (Opcode::Ld | Opcode::St, Memory::Accesses(accesses)) => accesses.iter().all(|access| {
            let Some(base) = access.address.base else { return false };
            match (access.intent, Trace::new(unit, code).value(&Operand::Name(base))) {
                // The result of a call is gone once that has ended.
                (Intent::Read, _) => !matches!(base.meaning, Meaning::Variable(_, Space::Param)),
                (_, address) => matches!(address, Value::Address(Base::Frame(..), _)),
            }
        }),
        (_, Memory::Untouched) => instruction.result_count() > 0,
        _ => false,
    }
}
