//! Removing the code that no thread reaches or needs, and so all that only it refers to.

use std::collections::{HashMap, HashSet};

use cuvise_ptx::Refusal;
use cuvise_ptx::internal::syntax::{self, Item, Space, Span};
use cuvise_ptx::internal::typed::{
    Flag, Instruction, Meaning, Opcode, Operand, Order, Statement, VariableId,
};

use super::edit::{self, Edits};
use super::unit::Code;

/// Removes the instructions and the variables of one function.
pub fn sweep(code: &Code<'_, '_>, text: &str, edits: &mut Edits) {
    let mut is_reached = vec![false; code.body.statements.len()];
    let mut pending = Vec::from_iter((!is_reached.is_empty()).then_some(0));
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut is_reached[at], true) {
            pending.extend(code.successors(at));
        }
    }

    // A store to the argument of a call is needed only if that call still is.
    let mut stores = HashMap::<VariableId, Vec<usize>>::new();
    for (at, instruction) in code.instructions().filter(|(at, _)| is_reached[*at]) {
        match argument_stored_by(instruction) {
            Some(id) => stores.entry(id).or_default().push(at),
            None => pending.extend((!is_pure(instruction)).then_some(at)),
        }
    }
    let mut is_needed = vec![false; is_reached.len()];
    let mut registers = HashSet::new();
    let mut variables = HashSet::new();
    while let Some(at) = pending.pop() {
        if !is_reached[at] || std::mem::replace(&mut is_needed[at], true) {
            continue;
        }
        for name in code.instruction(at).iter().flat_map(|it| [it.read(), it.written()]).flatten() {
            match name.meaning {
                Meaning::Register(register) if registers.insert(register.id) => {
                    pending.extend(code.writers.get(&register.id).into_iter().flatten());
                }
                Meaning::Variable(id, _) if variables.insert(id) => {
                    pending.extend(stores.get(&id).into_iter().flatten());
                }
                _ => {}
            }
        }
    }

    let statement = |(at, statement): (usize, &Statement<'_>)| match statement {
        Statement::Instruction(it) if !is_needed[at] => Some(it.span.clone()),
        Statement::Prototype { span, .. } | Statement::Pragma(span) if !is_reached[at] => {
            Some(line_at(text, span.start))
        }
        _ => None,
    };
    let own = code.body.variables.iter().enumerate().filter(|(id, variable)| {
        variable.at > code.function.body.unwrap_or(0) && !variables.contains(&VariableId(*id))
    });
    let declarations = own.map(|(_, variable)| line_at(text, variable.at));
    for span in code.body.statements.iter().enumerate().filter_map(statement).chain(declarations) {
        edits.replace(&span, "");
    }
}

fn argument_stored_by(instruction: &Instruction<'_>) -> Option<VariableId> {
    let (Opcode::St, [Operand::Address(to), _]) =
        (instruction.mnemonic.opcode, &instruction.operands[..])
    else {
        return None;
    };
    match to.base?.meaning {
        Meaning::Variable(id, Space::Param) => Some(id),
        _ => None,
    }
}

/// Whether it does nothing but give a result.
fn is_pure(instruction: &Instruction<'_>) -> bool {
    use Opcode::*;
    let mnemonic = &instruction.mnemonic;
    match mnemonic.opcode {
        Ld => mnemonic.get::<Order>().is_none(),
        Add | Sub | Mad => !mnemonic.has(Flag::Cc),
        And | Cvt | Cvta | Div | Mov | Mul | Neg | Not | Or | Selp | Setp | Shl | Shr | Xor => true,
        _ => false,
    }
}

fn line_at(text: &str, at: usize) -> Span {
    text[..at].rfind('\n').unwrap_or(0)..text[at..].find('\n').map_or(text.len(), |end| at + end)
}

/// Removes the functions and the variables that no kernel leads to.
pub fn keep_what_kernels_name(text: &str) -> Result<String, Refusal> {
    let mut spans = HashMap::<_, Vec<_>>::new();
    let mut pending = Vec::new();
    for item in syntax::Module::parse(text)?.items {
        match item {
            Item::Function(function) => {
                pending.extend(function.is_kernel.then_some(function.name));
                let end = function.end
                    + text[function.end..].find(|it| !matches!(it, ';' | '\n' | ' ')).unwrap_or(0);
                spans.entry(function.name).or_default().push(function.start..end);
            }
            Item::Variable(variable) => {
                let line = line_at(text, variable.at);
                spans.entry(variable.name).or_default().push(line.start + 1..line.end);
            }
            _ => {}
        }
    }
    while let Some(name) = pending.pop() {
        pending.extend(
            spans.remove(name).into_iter().flatten().flat_map(|span| names_in(&text[span])),
        );
    }
    Ok(edit::apply(text, spans.into_values().flatten().map(|span| (span, String::new())).collect()))
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '$'))
}

/// Without LLVM's comments, empty lines, unused labels, and the braces of blocks that declare nothing.
pub fn tidy(text: &str) -> String {
    let uses = text.lines().filter(|line| !line.contains(':') || line.contains(".branchtargets"));
    let used = HashSet::<_>::from_iter(uses.flat_map(names_in));

    let mut lines = Vec::new();
    // For each open block, its line and whether it declares anything.
    let mut blocks = Vec::new();
    for line in text.lines() {
        let has_meaning = line.contains("// cuvise-panic");
        let line =
            if has_meaning { line } else { line.split("//").next().unwrap_or(line).trim_end() };
        match line.trim_start() {
            "" => continue,
            "{" if line != "{" => blocks.push((lines.len(), false)),
            "}" if line != "}" => {
                if let Some((start, false)) = blocks.pop() {
                    lines[start] = "";
                    continue;
                }
            }
            label if label.strip_suffix(':').is_some_and(|it| !used.contains(it)) => continue,
            other if other.starts_with('.') => {
                blocks.last_mut().into_iter().for_each(|it| it.1 = true)
            }
            _ => {}
        }
        lines.push(line);
    }
    lines.into_iter().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}
