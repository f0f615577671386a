//! Inlining calls.

use super::frame::{Frame, Home};
use super::{Flattener, Mark};
use crate::Refusal;
use crate::check::{Cause, Panic, Place, allow};
use crate::syntax::{Function, Item, Variable};
use crate::typed::{Call, Guard, Instruction, Meaning, Name, Operand, Statement, Type};

/// How deeply calls may nest.
const MAX_DEPTH: usize = 64;

pub(super) const MISMATCH: &str = "the call does not match its declaration";

impl<'m, 'a> Flattener<'_, 'm, 'a> {
    /// `index` is the call's place among the statements of `frame`.
    pub(super) fn call(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        index: usize,
    ) -> Result<(), Refusal> {
        let at = instruction.span.start;
        let unknown = || self.source.refuse(at, "call", "its operands are not understood");
        let call = instruction.call().ok_or_else(unknown)?;
        let after = self.names.label();
        if instruction.guard.is_some() {
            let skips = frame.guard(&mut self.names, instruction.guard.map(Guard::opposite));
            self.put(format!("{skips}bra {after};"));
        }
        let Some(callee) = self.function_of(call.callee) else {
            self.call_indirectly(frame, instruction, &call, index, &after)?;
            self.put(format!("{after}:"));
            return Ok(());
        };
        let panic = callee.body.and_then(|at| Panic::of_function(&self.source.text[at..]));
        match (callee.name, panic) {
            (_, Some(panic)) => self.panic(frame, instruction, &call, panic)?,
            _ if callee.body.is_some() => self.enter(frame, instruction, index, callee)?,
            ("vprintf", _) => self.print(frame, instruction, &call, index)?,
            ("__assertfail", _) => {
                let cause = Cause::Assertion(self.assertion(&frame.body(), &call, index));
                self.mark(frame, &instruction.span, Some(cause));
                self.put("trap;");
            }
            (name, _) => return Err(self.source.refuse(at, name, allow::missing_function(name))),
        }
        if instruction.guard.is_some() {
            self.put(format!("{after}:"));
        }
        Ok(())
    }

    /// Puts a `trap` for a call that stands for `panic`.
    fn panic(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        call: &Call<'_, 'a>,
        panic: Panic,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let at = instruction.span.start;
        let word = |argument| match frame.home(source, &mut self.names, argument) {
            Ok(Home::Register(word, 32)) => Ok(word),
            _ => Err(source.refuse(at, call.callee.text, "a panic takes registers of 32 bits")),
        };
        let words = call.arguments.iter().take(Panic::WORDS).map(word).collect::<Result<_, _>>()?;
        let place =
            Place { line: source.line_of(at), sources: panic.place.iter().cloned().collect() };
        let cause = Some(Cause::Panic(panic));
        self.marks.push(Mark { at: self.code.len(), place, cause, words });
        // A proved launch is to lose the branches that lead here, which the original has.
        self.has_promises = true;
        self.put("trap;");
        Ok(())
    }

    fn function_of(&self, name: Name<'a>) -> Option<&'m Function<'a>> {
        let Meaning::Function(id) = name.meaning else { return None };
        match self.source.module.item(id) {
            Item::Function(function) => Some(function),
            _ => None,
        }
    }

    /// Compares the address with that of each function that it could be.
    fn call_indirectly(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        call: &Call<'_, 'a>,
        index: usize,
        after: &str,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let refuse = |reason| source.refuse(instruction.span.start, "call", reason);
        let address = frame.name(source, &mut self.names, call.callee).map_err(refuse)?;
        let known = self.names.register(Type::B64);
        let differs = self.names.register(Type::Pred);
        for callee in self.candidates(frame, call)? {
            let next = self.names.label();
            self.put(format!("mov.u64 {known}, {};", callee.name));
            self.put(format!("setp.ne.u64 {differs}, {address}, {known}; @{differs} bra {next};"));
            self.enter(frame, instruction, index, callee)?;
            self.put(format!("bra {after}; {next}:"));
        }
        self.mark(frame, &instruction.span, Some(Cause::Call));
        self.put("trap;");
        Ok(())
    }

    /// The functions whose address is taken and whose signature suits the call.
    fn candidates(
        &self,
        frame: &Frame<'a>,
        call: &Call<'_, 'a>,
    ) -> Result<Vec<&'m Function<'a>>, Refusal> {
        let body = frame.body();
        let prototype = body.statements.iter().find_map(|statement| match statement {
            Statement::Prototype { label, results, parameters, .. }
                if call.candidates.is_some_and(|it| it.meaning == Meaning::Label(*label)) =>
            {
                Some((results, parameters))
            }
            _ => None,
        });
        let alike = |ours: &[Variable<'_>], theirs: &[Variable<'_>]| {
            ours.iter().map(Variable::size).eq(theirs.iter().map(Variable::size))
        };
        let suits = |function: &&Function<'a>| {
            function.parameters.len() == call.arguments.len()
                && function.results.len() == call.results.len()
                && prototype.is_none_or(|(results, parameters)| {
                    alike(results, &function.results) && alike(parameters, &function.parameters)
                })
        };
        Ok(self.source.addressed()?.filter(suits).collect())
    }

    /// Puts the call `instruction`, which is statement `index`, as one of `callee`.
    fn enter(
        &mut self,
        caller: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        index: usize,
        callee: &'m Function<'a>,
    ) -> Result<(), Refusal> {
        let suits = |call: &Call<'_, 'a>| {
            !callee.is_kernel
                && callee.parameters.len() == call.arguments.len()
                && callee.results.len() == call.results.len()
        };
        let Some(call) = instruction.call().filter(suits) else {
            return Err(self.source.refuse(instruction.span.start, callee.name, MISMATCH));
        };
        if self.recursion.has(callee.name) {
            return self.call_recursively(caller, instruction, &call, index, callee);
        }
        match self.callers.iter().position(|&it| it == callee.name) {
            Some(start) => {
                self.recursion.found.extend(&self.callers[start..]);
                Ok(())
            }
            None if self.recursion.found.contains(callee.name) => Ok(()),
            None => self.inline(caller, instruction, &call, callee),
        }
    }

    fn inline(
        &mut self,
        caller: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        call: &Call<'_, 'a>,
        callee: &Function<'a>,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let refuse = |reason| source.refuse(instruction.span.start, callee.name, reason);
        if self.callers.len() > MAX_DEPTH {
            return Err(refuse("its calls nest more than 64 deep"));
        }

        // The function is given the caller's variables themselves, so each must be its own.
        let variables = call.arguments.iter().chain(call.results).flat_map(Operand::names);
        let variables: Vec<_> = variables.filter(|name| name.space().is_some()).collect();
        if (1..variables.len()).any(|at| variables[..at].contains(&variables[at])) {
            return Err(refuse("the call passes one variable twice"));
        }

        let mut frame = self.frame(callee)?;
        frame.called_at = caller.location.clone();
        frame.location = caller.location.clone();
        let body = frame.body();
        let mut bind = |actual: &Operand<'a>, formal: &Name<'a>, variable: &Variable<'a>| {
            let actual = caller.home(source, &mut self.names, actual)?;
            if matches!(&actual, Home::Memory(name) if frame.alias(*formal, name)) {
                return Ok(None);
            }
            let formal = frame.home(source, &mut self.names, &Operand::Name(*formal))?;
            Ok(Some(Binding { actual, formal, bytes: variable.size().unwrap_or(0) }))
        };
        let mut bind_all = |actual: &'_ [Operand<'a>], formal: &[_], variables: &[_]| {
            let mut all = Vec::new();
            for (index, actual) in actual.iter().enumerate() {
                all.extend(bind(actual, &formal[index], &variables[index]).map_err(refuse)?);
            }
            Ok::<_, Refusal>(all)
        };
        let arguments = bind_all(call.arguments, &body.parameters, &callee.parameters)?;
        let results = bind_all(call.results, &body.results, &callee.results)?;

        for Binding { actual, formal, bytes } in &arguments {
            self.put(copy(actual, formal, *bytes).map_err(refuse)?);
        }
        self.callers.push(callee.name);
        self.body(&mut frame)?;
        self.callers.pop();
        self.mark(caller, &instruction.span, None);
        self.put(format!("{}:", frame.end.unwrap_or_default()));
        for Binding { actual, formal, bytes } in &results {
            self.put(copy(formal, actual, *bytes).map_err(refuse)?);
        }
        Ok(())
    }
}

/// An argument or a result that must be copied between the caller and the function.
struct Binding {
    actual: Home,
    formal: Home,
    bytes: u64,
}

pub(super) fn copy(from: &Home, to: &Home, bytes: u64) -> Result<String, &'static str> {
    let bits = 8 * bytes;
    // A decimal number is printed as a double, which only an instruction for floats will narrow.
    let is_double = matches!(from, Home::Register(text, _) if text.starts_with("0d"));
    let ty = format!("{}{bits}", if is_double { 'f' } else { 'b' });
    match (from, to) {
        (Home::Register(from, _), Home::Register(to, 1)) => Ok(format!("mov.pred {to}, {from};")),
        _ if !matches!(bits, 8 | 16 | 32 | 64) => Err("a register is passed for a struct"),
        (Home::Register(from, _), Home::Register(to, 8)) => Ok(format!("cvt.u8.u8 {to}, {from};")),
        (Home::Register(from, _), Home::Register(to, _)) => Ok(format!("mov.{ty} {to}, {from};")),
        (Home::Register(from, _), Home::Memory(to)) => Ok(format!("st.local.{ty} [{to}], {from};")),
        (Home::Memory(from), Home::Register(to, _)) => {
            Ok(format!("ld.local.b{bits} {to}, [{from}];"))
        }
        (Home::Memory(_), Home::Memory(_)) => Err(MISMATCH),
    }
}
