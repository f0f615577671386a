//! Decoding one function's body.

use std::sync::Arc;

use cuvise_ptx::Signature;
use cuvise_ptx::syntax::{self, Instruction, Operand, Space, Statement, Statements, Variable};

use super::address::FIRST_PARAM;
use super::control::{self, Flow, Place};
use super::decode::{Builder, Decoded, Decoder, Op, Preset, Reject, Scope, Slot, Symbol};
use super::number::PRED;
use super::program::{Placer, Unit};
use super::{Problem, fault};

pub(super) struct Function {
    pub is_kernel: bool,
    pub code: Vec<Step>,
    /// By number: a label's place in `code`, or a table's labels.
    pub labels: Vec<Vec<usize>>,
    pub slots: usize,
    pub presets: Vec<(Preset, Slot)>,
    pub frame_bytes: u64,
    pub parameters: Vec<Place>,
    pub results: Vec<Place>,
    pub uses: Vec<usize>,
    pub calls_indirectly: bool,
}

/// A decoded instruction.
pub(super) struct Step {
    /// The predicate, and whether it is negated.
    pub guard: Option<(Slot, bool)>,
    pub prelude: Vec<Op>,
    pub flow: Flow,
    pub line: u32,
    pub mnemonic: Box<str>,
    /// The source file and line, from `.loc`.
    pub source: Option<Arc<str>>,
}

impl Function {
    /// `line` is a line number and the offset that it was counted up to.
    pub fn decode<'a>(
        source: &syntax::Function<'a>,
        unit: &mut Unit<'a, '_>,
        placer: &mut dyn Placer,
        line: &mut (u32, usize),
    ) -> Result<Self, String> {
        let text = unit.text;
        let mut reader = Statements::new(text, source.body.unwrap_or(0));
        let statements: Vec<_> = std::iter::from_fn(|| reader.read().ok().flatten()).collect();

        // Labels can be used before they stand, so each scope learns its own first.
        let (mut scopes, mut open, mut labels) = (vec![Scope::default()], vec![0], Vec::new());
        for statement in &statements {
            match statement {
                Statement::Open => {
                    open.push(scopes.len());
                    scopes.push(Scope::default());
                }
                Statement::Close => drop(open.pop()),
                Statement::Label(name) => {
                    scopes[open[open.len() - 1]].labels.insert(name, labels.len());
                    labels.push(Vec::new());
                }
                _ => {}
            }
        }
        let mut scopes = scopes.into_iter();
        let mut module_scope = Scope::default();
        module_scope.symbols = std::mem::take(&mut unit.symbols);
        let mut builder = Builder {
            scopes: [module_scope].into_iter().chain(scopes.next()).collect(),
            ..Builder::default()
        };

        let complain = |unit: &Unit<'_, '_>, at, reject| match reject {
            Reject::Invalid(message) => unit.error(at, &message),
            Reject::Unsupported => {
                unit.error(at, "the simulator does not implement this declaration")
            }
        };
        let (parameters, results) =
            interface(source, &mut builder).map_err(|reject| complain(unit, source.at, reject))?;
        let (mut code, mut position, mut seen_labels, mut calls_indirectly) =
            (Vec::new(), None, 0, false);
        for statement in statements {
            match statement {
                Statement::Open => builder.scopes.extend(scopes.next()),
                Statement::Close => drop(builder.scopes.pop()),
                Statement::Label(_) => {
                    labels[seen_labels] = vec![code.len()];
                    seen_labels += 1;
                }
                Statement::Directive { name: ".loc", span } => {
                    let numbers: Vec<u64> = text[span]
                        .split_whitespace()
                        .filter_map(|word| word.parse().ok())
                        .collect();
                    position = numbers.first_chunk().and_then(|[file, line]| {
                        Some(format!("{}:{line}", unit.files.get(file)?).into())
                    });
                }
                Statement::Directive { name: name @ ".branchtargets", span } if seen_labels > 0 => {
                    let find = |label: &str| {
                        builder
                            .scopes
                            .iter()
                            .rev()
                            .find_map(|scope| scope.labels.get(label.trim()).copied())
                    };
                    let table: Option<_> =
                        text[span.start + name.len()..span.end].split(',').map(find).collect();
                    labels[seen_labels - 1] = table
                        .ok_or_else(|| unit.error(span.start, "Unknown label in a branch table"))?;
                }
                Statement::Directive { name: ".callprototype" | ".calltargets", .. } => {
                    calls_indirectly = true
                }
                Statement::Directive { span, .. } => {
                    for variable in
                        Variable::parse_statement(text, span).map_err(|refusal| refusal.cause())?
                    {
                        if matches!(variable.space, Space::Reg | Space::Local | Space::Param) {
                            builder
                                .declare(&variable)
                                .map_err(|reject| complain(unit, variable.at, reject))?;
                        } else {
                            let symbol =
                                builder.define(variable.name, unit.place(&variable, placer)?);
                            unit.initialise(&variable, symbol, placer)?;
                        }
                    }
                }
                Statement::Instruction(instruction) => {
                    let at = instruction.span.start;
                    *line = (line.0 + text[line.1..at].matches('\n').count() as u32, at);
                    let operands = instruction
                        .parse_operands(text)
                        .map_err(|_| unit.error(at, "Parsing error: syntax error"))?;
                    let mut step = step(&instruction, &operands, &mut builder)
                        .map_err(|reject| complain(unit, at, reject))?;
                    (step.line, step.source) = (line.0, position.clone());
                    code.push(step);
                }
            }
        }
        code.push(Step {
            guard: None,
            prelude: Vec::new(),
            flow: Flow::Return,
            line: line.0,
            mnemonic: "ret".into(),
            source: position,
        });
        unit.symbols = std::mem::take(&mut builder.scopes[0].symbols);

        let Builder { slots, presets, frame_bytes, uses, .. } = builder;
        let presets = presets.into_iter().collect();
        Ok(Self {
            is_kernel: source.is_kernel,
            code,
            labels,
            slots,
            presets,
            frame_bytes,
            parameters,
            results,
            uses,
            calls_indirectly,
        })
    }
}

/// Declares the parameters and results.
fn interface<'a>(
    source: &syntax::Function<'a>,
    builder: &mut Builder<'a>,
) -> Decoded<(Vec<Place>, Vec<Place>)> {
    if source.is_kernel {
        let signature = Signature::of(source);
        for (variable, parameter) in
            source.parameters.iter().zip(signature.parameters().ok_or(Reject::Unsupported)?)
        {
            builder.define(
                variable.name,
                Symbol::Memory(
                    Space::Param,
                    Preset::Constant(FIRST_PARAM + u64::from(parameter.offset())),
                ),
            );
        }
        return Ok(Default::default());
    }
    let mut declare = |variables: &[Variable<'a>]| {
        let places =
            variables.iter().map(|variable| Place::of(builder.declare(variable)?, builder));
        places.collect::<Decoded<Vec<_>>>().map(|places| places.concat())
    };
    Ok((declare(&source.parameters)?, declare(&source.results)?))
}

fn step<'a>(
    instruction: &Instruction<'a>,
    operands: &[Operand<'a>],
    builder: &mut Builder<'a>,
) -> Decoded<Step> {
    let mut words = instruction.mnemonic.split('.').map(str::trim);
    let opcode = words.next().unwrap_or_default();
    let mut d =
        Decoder { builder, opcode, modifiers: words.collect(), operands, prelude: Vec::new() };
    let guard = instruction
        .guard
        .map(|(name, negated)| d.source(&Operand::Name(name, 0), PRED).map(|slot| (slot, negated)))
        .transpose()?;
    let flow = match control::decode(&mut d) {
        Ok(flow) if d.modifiers.is_empty() => flow,
        Err(Reject::Invalid(message))
            if d.modifiers.is_empty() || !message.starts_with("Arguments") =>
        {
            return Err(Reject::Invalid(message));
        }
        _ => {
            let message = format!("the simulator does not implement `{}`", instruction.mnemonic);
            Flow::Next(Box::new(move |cx| {
                fault(Problem::Unsupported, cx.mask.trailing_zeros() as usize, message.clone())
            }))
        }
    };
    Ok(Step {
        guard,
        prelude: d.prelude,
        flow,
        line: 0,
        mnemonic: instruction.mnemonic.into(),
        source: None,
    })
}
