//! Decoding one function's body.

use std::sync::Arc;

use cuvise_ptx::internal::syntax::{self, Space, Span, Variable, type_size};
use cuvise_ptx::internal::typed::{
    Body, Chains, Instruction, LabelId, Meaning, Mnemonic, Name, Position, Statement,
};
use rustc_hash::FxHashMap;

use super::decoder::{Decoded, Decoder, Reject, Surroundings};
use super::instruction;
use super::operand::unknown;
use super::slots::Slots;
use super::unit::{Storage, Symbol, Unit};
use super::words::Words;
use crate::code::{Action, Function, Guard, Passed, Place, Step};
use crate::gpu::window::FIRST_PARAM;

const MAX_LOCAL_VARIABLE: u64 = 1 << 20;

struct Builder<'a, 'p> {
    surroundings: Surroundings<'a>,
    places: &'p mut Vec<Place>,
    steps: Vec<Step>,
    /// The step that each label stands before.
    labels: FxHashMap<LabelId, usize>,
    chains: Chains,
    /// Those of the latest `.loc`.
    sources: Arc<[String]>,
}

/// Its instructions are added to `places`. An error is a line for the log.
pub(super) fn decode<'a>(
    source: &syntax::Function<'a>,
    body: &Body<'a>,
    unit: &Unit<'a>,
    storage: &mut Storage<'a, '_>,
    places: &mut Vec<Place>,
) -> Result<Function, String> {
    let (variables, frame_bytes) = lay_out(source, body, unit, storage)?;
    let surroundings = Surroundings {
        unit,
        slots: Slots::new(body),
        variables,
        tables: branch_tables(body, unit)?,
        uses: Vec::new(),
        used_bytes: None,
        words: Words::of(body),
    };
    let mut builder = Builder {
        surroundings,
        places,
        steps: Vec::new(),
        labels: Default::default(),
        chains: Chains::default(),
        sources: Arc::default(),
    };
    let mut interface = |names: &[Name<'a>]| {
        let names = if source.is_kernel { &[] } else { names };
        builder.passed(names).map_err(|_| unit.error(source.at, UNSUPPORTED_DECLARATION))
    };
    let parameters = interface(&body.parameters)?;
    let results = interface(&body.results)?;

    for statement in &body.statements {
        builder.statement(statement)?;
        builder.surroundings.slots.advance();
    }
    builder.push(source.end.saturating_sub(1), "ret", None, vec![Action::Return]);
    builder.resolve_labels();

    let calls_indirectly =
        body.instructions().filter_map(Instruction::call).any(|call| call.candidates.is_some());
    let Surroundings { slots, uses, .. } = builder.surroundings;
    Ok(Function {
        is_kernel: source.is_kernel,
        steps: builder.steps,
        slots: slots.count(),
        presets: slots.presets(),
        frame_bytes,
        parameters,
        results,
        uses,
        calls_indirectly,
    })
}

const UNSUPPORTED_DECLARATION: &str = "the simulator does not implement this declaration";

/// Places each of the function's variables, and gives the size of its frame.
fn lay_out<'a>(
    source: &syntax::Function<'a>,
    body: &Body<'a>,
    unit: &Unit<'a>,
    storage: &mut Storage<'a, '_>,
) -> Result<(Vec<Symbol>, u64), String> {
    let mut symbols = Vec::new();
    if source.is_kernel {
        let signature = source.signature();
        let parameters =
            signature.parameters().ok_or_else(|| unit.error(source.at, UNSUPPORTED_DECLARATION))?;
        let address = |offset| FIRST_PARAM + u64::from(offset);
        symbols.extend(parameters.iter().map(|it| Symbol::Fixed(address(it.offset()))));
    }
    let mut frame_bytes = 0;
    for variable in body.variables.iter().skip(symbols.len()) {
        let symbol = match variable.space {
            Space::Local | Space::Param => in_frame(variable, &mut frame_bytes)
                .map_err(|message| unit.error(variable.at, &message))?,
            _ => unit.place(variable, storage)?,
        };
        unit.initialise(variable, symbol, storage.placer)?;
        symbols.push(symbol);
    }
    Ok((symbols, frame_bytes))
}

fn in_frame(variable: &Variable<'_>, frame_bytes: &mut u64) -> Result<Symbol, String> {
    type_size(variable.ty).ok_or_else(|| format!("Unknown type of '{}'", variable.name))?;
    let size = variable.size().unwrap_or(0);
    let alignment = variable.alignment().unwrap_or(1).max(1);
    if size.max(alignment) > MAX_LOCAL_VARIABLE {
        return Err(format!("'{}' is too large for local memory", variable.name));
    }
    let offset = frame_bytes.next_multiple_of(alignment);
    *frame_bytes = offset + size;
    Ok(Symbol::Frame { space: variable.space, offset, size: size as usize })
}

fn branch_tables(
    body: &Body<'_>,
    unit: &Unit<'_>,
) -> Result<FxHashMap<LabelId, Vec<LabelId>>, String> {
    let mut tables = FxHashMap::default();
    for statement in &body.statements {
        let Statement::Targets { label, targets, span } = statement else { continue };
        let mut labels = Vec::new();
        for target in targets {
            match target.meaning {
                Meaning::Label(label) => labels.push(label),
                Meaning::Function(_) => {}
                _ => return Err(unit.error(span.start, "Unknown label in a branch table")),
            }
        }
        tables.insert(*label, labels);
    }
    Ok(tables)
}

impl<'a> Builder<'a, '_> {
    fn passed(&mut self, names: &[Name<'a>]) -> Decoded<Vec<Passed>> {
        let each: Decoded<Vec<_>> = names.iter().map(|&it| self.surroundings.passed(it)).collect();
        Ok(each?.concat())
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<(), String> {
        let unit = self.surroundings.unit;
        match statement {
            Statement::Instruction(instruction) => {
                let at = instruction.span.start;
                self.instruction(instruction).map_err(|message| unit.error(at, &message))?;
                self.surroundings.used_bytes = None;
            }
            Statement::Label(label) => _ = self.labels.insert(*label, self.steps.len()),
            Statement::Location(location) => {
                let named =
                    |at: &Position| Some(format!("{}:{}", unit.files.get(&at.file)?, at.line));
                self.sources = self.chains.follow(*location).iter().map_while(named).collect();
            }
            Statement::Pragma(span) => {
                self.surroundings.used_bytes = used_bytes(&unit.text[span.clone()]);
            }
            Statement::Targets { .. } | Statement::Prototype { .. } => {}
            Statement::Unknown(span) => return Err(not_understood(unit, span)),
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) -> Result<(), String> {
        let opcode = instruction.mnemonic.opcode;
        let mut decoder = Decoder {
            function: &mut self.surroundings,
            opcode,
            suffixes: instruction.mnemonic.suffixes.clone(),
            operands: &instruction.operands,
            actions: Vec::new(),
        };
        let complaint = |reject| match reject {
            Reject::Invalid(message) => message,
            _ => format!("Arguments mismatch for instruction '{opcode}'"),
        };
        let guard = guard(instruction, &mut decoder).map_err(complaint)?;
        let before = std::mem::take(&mut decoder.actions);
        let outcome = instruction::decode(&mut decoder);
        let is_understood = decoder.suffixes.is_empty();
        let actions = match outcome {
            Ok(()) if is_understood => decoder.actions,
            Err(reject @ Reject::Invalid(_)) => return Err(complaint(reject)),
            Err(reject @ Reject::Mismatch) if is_understood => return Err(complaint(reject)),
            _ => vec![Action::Unsupported],
        };
        let mnemonic = instruction.mnemonic.to_string();
        self.push(instruction.span.start, &mnemonic, None, before);
        self.push(instruction.span.start, &mnemonic, guard, actions);
        Ok(())
    }

    fn push(&mut self, at: usize, mnemonic: &str, guard: Option<Guard>, actions: Vec<Action>) {
        if actions.is_empty() {
            return;
        }
        let place = self.places.len() as u32;
        let line = self.surroundings.unit.line(at);
        self.places.push(Place {
            line,
            mnemonic: mnemonic.into(),
            sources: Arc::clone(&self.sources),
        });
        self.steps.extend(actions.into_iter().map(|action| Step { guard, action, place }));
    }

    /// Until now a jump has named its label. The name of a table or a prototype leads to the end.
    fn resolve_labels(&mut self) {
        let end = self.steps.len() - 1;
        let resolve = |target: &mut usize| {
            *target = self.labels.get(&LabelId(*target)).copied().unwrap_or(end);
        };
        for step in &mut self.steps {
            match &mut step.action {
                Action::Jump(target) => resolve(target),
                Action::Select { targets, .. } => targets.iter_mut().for_each(resolve),
                _ => {}
            }
        }
    }
}

/// An instruction that changes its own guard is guarded by a copy, so that all its steps agree.
fn guard<'a>(instruction: &Instruction<'a>, d: &mut Decoder<'a, '_>) -> Decoded<Option<Guard>> {
    let Some(guard) = instruction.guard else { return Ok(None) };
    if guard.predicate.meaning == Meaning::Undeclared {
        return Err(unknown(guard.predicate));
    }
    let mut predicate = d.named(guard.predicate, 0)?;
    if instruction.written().contains(&guard.predicate) {
        predicate = d.derived([predicate], |[value]| value);
    }
    Ok(Some(Guard { predicate, is_negated: guard.is_negated }))
}

/// The mask of `.pragma "used_bytes_mask 4095"`.
fn used_bytes(pragma: &str) -> Option<u32> {
    let mask = pragma.split_once("used_bytes_mask")?.1.trim_matches([' ', '"']);
    match mask.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => mask.parse().ok(),
    }
}

fn not_understood(unit: &Unit<'_>, span: &Span) -> String {
    let mut words = unit.text[span.clone()].split_whitespace();
    let first = words.find(|word| !word.starts_with('@')).unwrap_or_default().trim_end_matches(';');
    let message = match first.split('.').next() {
        Some(opcode) if !opcode.is_empty() && Mnemonic::parse(first).is_none() => {
            format!("Not a name of any known instruction: '{opcode}'")
        }
        _ => format!("Parsing error near '{first}': syntax error"),
    };
    unit.error(span.start, &message)
}
