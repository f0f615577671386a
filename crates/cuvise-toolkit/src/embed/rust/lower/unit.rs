//! rustc's module, decoded.

use std::cell::OnceCell;
use std::collections::HashMap;

use cuvise_ptx::Refusal;
use cuvise_ptx::internal::syntax::{self, Function, Item, Variable, type_size};
use cuvise_ptx::internal::typed::{
    Body, Call, Instruction, LabelId, Meaning, Module, Name, Opcode, RegisterId, Statement,
};

use super::fold::{Base, Value};

/// What the name of a kernel's export starts with.
pub const KERNEL: &str = "cuvise_kernel_";

pub struct Unit<'m, 'a> {
    pub text: &'a str,
    /// Those with a body.
    pub functions: Vec<Code<'m, 'a>>,
    positions: HashMap<&'a str, usize>,
    /// By name, with the elements that each starts with.
    variables: HashMap<&'a str, (&'m Variable<'a>, OnceCell<Vec<Value<'a>>>)>,
}

/// One function.
pub struct Code<'m, 'a> {
    pub function: &'m Function<'a>,
    pub body: Body<'a>,
    labels: HashMap<LabelId, usize>,
    /// The statements that write each register.
    pub writers: HashMap<RegisterId, Vec<usize>>,
}

impl<'m, 'a> Unit<'m, 'a> {
    pub fn new(text: &'a str, items: &'m [Item<'a>]) -> Result<Self, Refusal> {
        let module = Module::new(text, items);
        let decode = |function| Ok(Code::new(function, module.body(function)?));
        let functions: Vec<_> = module.functions().map(decode).collect::<Result<_, Refusal>>()?;
        let positions = functions.iter().map(|code| code.function.name).zip(0..).collect();
        let variables = items.iter().filter_map(|item| match item {
            Item::Variable(it) => Some((it.name, (it, OnceCell::new()))),
            _ => None,
        });
        Ok(Self { text, functions, positions, variables: variables.collect() })
    }

    pub fn position_of(&self, function: &str) -> Option<usize> {
        self.positions.get(function).copied()
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &'a str> {
        self.variables.keys().copied()
    }

    /// The value that some bytes of a variable start with.
    pub fn initial(&self, name: &str, offset: i64, bytes: u64) -> Option<Value<'a>> {
        let (variable, elements) = self.variables.get(name)?;
        let offset = u64::try_from(offset).ok().filter(|it| Some(it + bytes) <= variable.size())?;
        let elements = elements.get_or_init(|| match variable.initial_value(self.text) {
            Ok(Some(syntax::Operand::Vector(all))) => {
                all.iter().map(|it| self.element(it)).collect()
            }
            Ok(only) => only.iter().map(|it| self.element(it)).collect(),
            Err(_) => vec![Value::Unknown],
        });
        let size = type_size(variable.ty)?;
        let element = |at: u64| elements.get((at / size) as usize).unwrap_or(&Value::Number(0));
        if bytes == size && offset.is_multiple_of(size) {
            return Some(element(offset).clone());
        }
        let byte = |at: u64| Some(element(at).number()? >> (8 * (at % size)) & 0xff);
        let number =
            (offset..offset + bytes).rev().try_fold(0, |all, at| Some(all << 8 | byte(at)?));
        number.map(Value::Number)
    }

    fn element(&self, operand: &syntax::Operand<'a>) -> Value<'a> {
        match *operand {
            syntax::Operand::Integer(number) => Value::Number(number),
            syntax::Operand::Generic(ref inner) => self.element(inner),
            syntax::Operand::Name(name, offset) => Value::Address(Base::Symbol(name), offset),
            _ => Value::Unknown,
        }
    }

    /// The bytes at a constant address.
    pub fn bytes(&self, start: &Value<'a>, len: u64) -> Option<Vec<u8>> {
        let byte = |at: u64| match *start {
            Value::Address(Base::Symbol(name), offset) => {
                Some(self.initial(name, offset.checked_add_unsigned(at)?, 1)?.number()? as u8)
            }
            _ => None,
        };
        (0..len).map(byte).collect()
    }

    pub fn string(&self, start: &Value<'a>, len: &Value<'a>) -> Option<String> {
        String::from_utf8(self.bytes(start, len.number()?)?).ok()
    }
}

impl<'m, 'a> Code<'m, 'a> {
    fn new(function: &'m Function<'a>, body: Body<'a>) -> Self {
        let mut labels = HashMap::new();
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (at, statement) in body.statements.iter().enumerate() {
            match statement {
                Statement::Label(label) | Statement::Targets { label, .. } => {
                    labels.insert(*label, at);
                }
                Statement::Instruction(instruction) => {
                    for register in instruction.written().into_iter().filter_map(Name::register) {
                        writers.entry(register.id).or_default().push(at);
                    }
                }
                _ => {}
            }
        }
        Self { function, body, labels, writers }
    }

    /// What a message calls it.
    pub fn title(&self) -> String {
        let name = self.function.name;
        format!("`{}`", demangle(name.strip_prefix(KERNEL).unwrap_or(name)))
    }

    pub fn instruction(&self, at: usize) -> Option<&Instruction<'a>> {
        match self.body.statements.get(at)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = (usize, &Instruction<'a>)> {
        (0..self.body.statements.len()).filter_map(|at| Some((at, self.instruction(at)?)))
    }

    pub fn calls(&self) -> impl Iterator<Item = (usize, Call<'_, 'a>)> {
        self.instructions().filter_map(|(at, instruction)| Some((at, instruction.call()?)))
    }

    /// The one instruction that writes a register. LLVM writes only those of a `phi` in several places.
    pub fn definition(&self, name: Name<'a>) -> Option<&Instruction<'a>> {
        match self.writers.get(&name.register()?.id)?[..] {
            [at] => self.instruction(at),
            _ => None,
        }
    }

    /// The statements that a branch can go to.
    pub fn targets(&self, branch: &Instruction<'a>) -> Vec<usize> {
        let place = |name: &Name<'a>| match name.meaning {
            Meaning::Label(label) => self.labels.get(&label).copied(),
            _ => None,
        };
        let all = |at: usize| match &self.body.statements[at] {
            Statement::Targets { targets, .. } => targets.iter().filter_map(place).collect(),
            _ => vec![at],
        };
        branch.read().iter().filter_map(place).flat_map(all).collect()
    }

    /// The statements that can run right after `at`.
    pub fn successors(&self, at: usize) -> Vec<usize> {
        let next = Some(at + 1).filter(|&next| next < self.body.statements.len());
        let Some(instruction) = self.instruction(at) else { return Vec::from_iter(next) };
        let mut all = match instruction.mnemonic.opcode {
            Opcode::Bra | Opcode::BrxIdx => self.targets(instruction),
            Opcode::Exit | Opcode::Ret | Opcode::Trap => Vec::new(),
            _ => return Vec::from_iter(next),
        };
        all.extend(next.filter(|_| instruction.guard.is_some()));
        all
    }
}

/// A symbol as Rust spells it.
pub fn demangle(symbol: &str) -> String {
    // PTX has no dots. LLVM puts `_$_` for one, and rustc a `$` that starts no escape such as `$LT$` or `$u20$`.
    let is_escape = |name: &str| match name.strip_prefix('u') {
        Some(number) => u32::from_str_radix(number, 16).is_ok_and(|it| it >= 0x20),
        None => ["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"].contains(&name),
    };
    let mut dotted = String::new();
    let symbol = symbol.replace("_$_", ".");
    let mut rest = &*symbol;
    while let Some((before, after)) = rest.split_once('$') {
        dotted += before;
        match after.split_once('$').filter(|(name, _)| is_escape(name)) {
            Some((name, after)) => {
                dotted.extend(["$", name, "$"]);
                rest = after;
            }
            None => {
                dotted.push('.');
                rest = after;
            }
        }
    }
    format!("{:#}", rustc_demangle::demangle(&(dotted + rest)))
}
