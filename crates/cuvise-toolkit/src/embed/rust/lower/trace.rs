//! Running a stretch of code as far as its values are constant.
//!
//! What is not constant stays in registers, and the trace gathers the instructions that compute it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use cuvise_ptx::internal::cut::is_constant_of_rustc;
use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{
    Call, Instruction, Meaning, Name, Opcode, Operand, RegisterId, StateSpace, Statement, Type,
    VariableId,
};

use super::edit::Edits;
use super::fold::{Base, Value, extend, fold, is_signed};
use super::unit::{Code, Unit};

/// Through how many instructions before the trace a constant is followed.
const MAX_DEFINITIONS: usize = 8;

/// How the name of each of `cuvise-device`'s imports begins.
const OURS: &str = "cuvise_";

#[derive(Clone)]
pub struct Trace<'u, 'm, 'a> {
    pub unit: &'u Unit<'m, 'a>,
    /// The function that it has started in, and the one that it is in.
    root: &'u Code<'m, 'a>,
    pub code: &'u Code<'m, 'a>,
    depth: usize,
    /// Whether the stretch itself still runs, ahead of what is gathered.
    stays: bool,
    registers: HashMap<RegisterId, Value<'a>>,
    /// The caller's variable for each parameter.
    parameters: HashMap<VariableId, Base<'a>>,
    /// What has been stored, by its offset, with its bytes.
    memory: HashMap<Base<'a>, BTreeMap<i64, (u64, Value<'a>)>>,
    /// The instructions that it has gathered.
    pub text: String,
}

impl<'u, 'm, 'a> Trace<'u, 'm, 'a> {
    /// For a stretch of `code` that the gathered instructions are to replace.
    pub fn new(unit: &'u Unit<'m, 'a>, code: &'u Code<'m, 'a>) -> Self {
        Self {
            unit,
            root: code,
            code,
            depth: 0,
            stays: false,
            registers: HashMap::new(),
            parameters: HashMap::new(),
            memory: HashMap::new(),
            text: String::new(),
        }
    }

    /// What is known at statement `at`, from the straight code before it. That code stays.
    pub fn up_to(unit: &'u Unit<'m, 'a>, code: &'u Code<'m, 'a>, at: usize) -> Self {
        let mut trace = Self { stays: true, ..Self::new(unit, code) };
        // Its registers get constants or keep their own names, so nothing that this gathers is used.
        let mut unused = Edits::new(code, 'u');
        for instruction in straight_before(code, at) {
            if trace.may_write_anywhere(instruction) {
                trace.memory.clear();
            }
            trace.step(instruction, &mut unused);
        }
        trace.text.clear();
        trace
    }

    /// Whether it may change one of the function's own variables, and the trace cannot tell which.
    fn may_write_anywhere(&self, instruction: &Instruction<'a>) -> bool {
        match (instruction.call(), instruction.mnemonic.opcode, &instruction.operands[..]) {
            (Some(call), ..) => !call.callee.text.starts_with(OURS),
            (_, Opcode::St, [Operand::Address(to), _]) => {
                !matches!(to.base.map(|it| self.value_of_name(it)), Some(Value::Address(..)))
            }
            (_, opcode, _) => matches!(opcode, Opcode::Atom | Opcode::Red),
        }
    }

    /// Takes the function's last parameter to be `value`.
    pub fn assume_last_parameter(&mut self, value: Value<'a>) {
        if let Some(&name) = self.root.body.parameters.last() {
            self.store(&self.value_of_name(name), 8, value);
        }
    }

    pub fn value(&self, operand: &Operand<'a>) -> Value<'a> {
        self.operand(operand, &|name| self.value_of_name(name))
    }

    fn operand(&self, operand: &Operand<'a>, of_name: &dyn Fn(Name<'a>) -> Value<'a>) -> Value<'a> {
        match *operand {
            Operand::Integer(number) => Value::Number(number),
            Operand::Single(bits) => Value::Number(bits.into()),
            Operand::Double(number) => Value::Number(number.to_bits()),
            Operand::Name(name) => of_name(name),
            _ => Value::Unknown,
        }
    }

    fn value_of_name(&self, name: Name<'a>) -> Value<'a> {
        let own = |id| Base::Frame(self.depth, id);
        match name.meaning {
            Meaning::Register(register) => match self.registers.get(&register.id) {
                Some(value) => value.clone(),
                None if self.depth == 0 => self.given(name, MAX_DEFINITIONS),
                None => Value::Unknown,
            },
            Meaning::ModuleVariable(..) | Meaning::Function(_) => {
                Value::Address(Base::Symbol(name.text), 0)
            }
            Meaning::Parameter(id) | Meaning::Variable(id, _) => {
                Value::Address(self.parameters.get(&id).copied().unwrap_or(own(id)), 0)
            }
            _ => Value::Unknown,
        }
    }

    /// What a name of the first function had when the trace began.
    fn given(&self, name: Name<'a>, steps: usize) -> Value<'a> {
        let Some(register) = name.register() else { return self.value_of_name(name) };
        let definition = self.root.definition(name);
        let constant = definition.filter(|_| steps > 0).and_then(|it| match &it.operands[..] {
            [Operand::Name(_), Operand::Address(from)] => {
                let parameter =
                    from.base.filter(|it| matches!(it.meaning, Meaning::Parameter(_)))?;
                self.stored(&self.value_of_name(parameter), 8).filter(Value::is_constant)
            }
            _ => fold(it, |operand| self.operand(operand, &|name| self.given(name, steps - 1))),
        });
        match constant {
            Some(constant) => constant,
            // By the time that the gathered code runs, it may have been written again.
            None if self.stays && definition.is_none() => Value::Unknown,
            None => Value::Register(name.text.into(), register.ty.bits()),
        }
    }

    /// The value that is passed as a call's argument of `bits`.
    pub fn argument(&self, call: &Call<'_, 'a>, index: usize, bits: u32) -> Value<'a> {
        let place = call.arguments.get(index).map(|it| self.value(it));
        match place.and_then(|it| self.stored(&it, (bits / 8).into())) {
            Some(Value::Number(number)) if bits < 64 => Value::Number(number % (1 << bits)),
            value => value.unwrap_or(Value::Unknown),
        }
    }

    /// Goes into a function that never returns.
    pub fn enter(&mut self, call: &Call<'_, 'a>, callee: &'u Code<'m, 'a>) {
        let pair = |(formal, actual): (&Name<'a>, _)| match (formal.meaning, self.value(actual)) {
            (Meaning::Parameter(id), Value::Address(base, 0)) => Some((id, base)),
            _ => None,
        };
        self.parameters =
            callee.body.parameters.iter().zip(call.arguments).filter_map(pair).collect();
        self.registers.clear();
        self.code = callee;
        self.depth += 1;
    }

    /// Runs an instruction that is no branch and no call.
    pub fn step(&mut self, instruction: &Instruction<'a>, edits: &mut Edits) {
        let ty = instruction.mnemonic.get().unwrap_or(Type::B8);
        let bytes = u64::from(ty.bits() / 8);
        match (instruction.mnemonic.opcode, &instruction.operands[..]) {
            (Opcode::St, [Operand::Address(to), values]) => {
                let start = to.base.map_or(Value::Unknown, |it| self.value_of_name(it));
                let Value::Address(base, offset) = start else { return };
                for (lane, value) in (0..).zip(lanes(values)) {
                    let at = offset + to.offset + (lane * bytes).cast_signed();
                    self.store(&Value::Address(base, at), bytes, self.value(value));
                }
            }
            (Opcode::Ld, [results, Operand::Address(from)]) => {
                let start = from.base.map_or(Value::Unknown, |it| self.value_of_name(it));
                let is_own = matches!(start, Value::Address(Base::Frame(..), _));
                if !is_own && instruction.mnemonic.has(StateSpace::Local) {
                    return self.set_all(instruction, |_| Value::Unknown);
                }
                for (lane, result) in (0..).zip(lanes(results)) {
                    let Operand::Name(name) = *result else { continue };
                    let Some(register) = name.register() else { continue };
                    let offset = from.offset + (lane * bytes).cast_signed();
                    let loaded = self.load(&start, offset, ty.bits(), edits);
                    let value = self.convert(loaded, ty, register.ty.bits(), edits);
                    self.set(name, value);
                }
            }
            _ => match fold(instruction, |operand| self.value(operand)) {
                Some(value) => self.set_all(instruction, |_| value.clone()),
                None => self.gather(instruction, edits),
            },
        }
    }

    fn set(&mut self, name: Name<'a>, value: Value<'a>) {
        let Some(register) = name.register() else { return };
        let value = match self.stays && !value.is_constant() {
            true => self.given(name, 0),
            false => value,
        };
        self.registers.insert(register.id, value);
    }

    fn set_all(&mut self, instruction: &Instruction<'a>, mut value: impl FnMut(u32) -> Value<'a>) {
        for name in instruction.written() {
            self.set(name, value(name.register().map_or(0, |it| it.ty.bits())));
        }
    }

    /// Copies an instruction, with registers of its own.
    fn gather(&mut self, instruction: &Instruction<'a>, edits: &mut Edits) {
        let (results, sources) = instruction.operands.split_at(instruction.result_count());
        let sources: Option<Vec<_>> = sources.iter().map(|it| self.spell(it, edits)).collect();
        let Some(sources) = sources else { return self.set_all(instruction, |_| Value::Unknown) };
        self.set_all(instruction, |bits| Value::Register(edits.register(bits), bits));
        let results = Vec::from_iter(results.iter().filter_map(|it| self.spell(it, edits)));
        self.put(format_args!(
            "{} {};",
            instruction.mnemonic,
            [results, sources].concat().join(", ")
        ));
    }

    fn spell(&mut self, operand: &Operand<'a>, edits: &mut Edits) -> Option<String> {
        match operand {
            Operand::Vector(all) => {
                let all: Option<Vec<_>> = all.iter().map(|it| self.spell(it, edits)).collect();
                Some(format!("{{{}}}", all?.join(", ")))
            }
            Operand::Name(name) => {
                self.in_register(self.value_of_name(*name), name.register()?.ty.bits(), edits)
            }
            _ => operand.names().is_empty().then(|| operand.to_string()),
        }
    }

    /// A register of `bits` that has `value`. A wider value loses its high bits.
    pub fn in_register(
        &mut self,
        value: Value<'a>,
        bits: u32,
        edits: &mut Edits,
    ) -> Option<String> {
        let (mnemonic, source) = match value {
            Value::Register(name, own) if own == bits => return Some(name),
            Value::Register(name, own) => (format!("cvt.u{bits}.u{own}"), name),
            Value::Number(number) if bits == 1 => ("setp.ne.u32".into(), format!("{number}, 0")),
            Value::Number(number) => (format!("mov.b{bits}"), number.to_string()),
            Value::Address(Base::Symbol(name), offset) => {
                let start = self.compute("mov.b64", 64, name, edits);
                ("add.s64".into(), format!("{start}, {offset}"))
            }
            Value::Address(Base::Frame(..), _) | Value::Unknown => return None,
        };
        Some(self.compute(&mnemonic, bits, &source, edits))
    }

    /// Gathers an instruction, and gives the register of `bits` for its result.
    pub fn compute(
        &mut self,
        mnemonic: &str,
        bits: u32,
        sources: &str,
        edits: &mut Edits,
    ) -> String {
        let result = edits.register(bits);
        self.put(format_args!("{mnemonic} {result}, {sources};"));
        result
    }

    pub fn put(&mut self, statement: impl std::fmt::Display) {
        let _ = writeln!(self.text, "{statement}");
    }

    /// The low bits of `value` as a `ty`, in `bits`.
    pub fn convert(
        &mut self,
        value: Value<'a>,
        ty: Type,
        bits: u32,
        edits: &mut Edits,
    ) -> Value<'a> {
        match value {
            Value::Number(number) => Value::Number(extend(number, ty)),
            Value::Register(name, own) if (own, ty.bits()) != (bits, bits) => {
                let sign = if is_signed(ty) { 's' } else { 'u' };
                let mnemonic = format!("cvt.{sign}{bits}.{sign}{}", ty.bits());
                Value::Register(self.compute(&mnemonic, bits, &name, edits), bits)
            }
            other => other,
        }
    }

    fn store(&mut self, address: &Value<'a>, bytes: u64, value: Value<'a>) {
        let &Value::Address(base @ Base::Frame(..), start) = address else { return };
        let cells = self.memory.entry(base).or_default();
        let end = start + bytes.cast_signed();
        for (at, (size, old)) in cells.range_mut(start - 15..end) {
            if at + size.cast_signed() > start {
                *old = Value::Unknown;
            }
        }
        cells.insert(start, (bytes, value));
    }

    /// What the trace has stored in just those bytes, or in their low ones.
    fn stored(&self, address: &Value<'a>, bytes: u64) -> Option<Value<'a>> {
        let Value::Address(base, start) = address else { return None };
        let (size, value) = self.memory.get(base)?.get(start)?;
        (*size >= bytes).then(|| value.clone())
    }

    /// The `bits` at `offset` from `start`, in the low bits of the result.
    pub fn load(
        &mut self,
        start: &Value<'a>,
        offset: i64,
        bits: u32,
        edits: &mut Edits,
    ) -> Value<'a> {
        let bytes = u64::from(bits / 8);
        let (space, base, offset) = match *start {
            Value::Address(Base::Symbol(name), own) if is_constant_of_rustc(name) => {
                return self.unit.initial(name, own + offset, bytes).unwrap_or(Value::Unknown);
            }
            Value::Address(Base::Symbol(name), own) => (".global", name, own + offset),
            Value::Address(base @ Base::Frame(depth, id), own) => {
                let offset = own + offset;
                match self.written(base, offset, bytes, edits) {
                    Some(Value::Unknown) if self.stays => {}
                    Some(value) => return value,
                    None if depth > 0 => return Value::Unknown,
                    None => {}
                }
                let variable = &self.root.body.variables[id.0];
                let is_argument =
                    variable.space == Space::Param && id.0 >= self.root.body.parameters.len();
                if is_argument {
                    return Value::Unknown;
                }
                let space = if variable.space == Space::Param { ".param" } else { ".local" };
                (space, variable.name, offset)
            }
            Value::Register(ref name, 64) => ("", &**name, offset),
            _ => return Value::Unknown,
        };
        let width = bits.max(16);
        let place = format!("[{base}+{offset}]");
        Value::Register(self.compute(&format!("ld{space}.b{bits}"), width, &place, edits), width)
    }

    /// `None` if the trace has stored none of those bytes.
    fn written(
        &mut self,
        base: Base<'a>,
        start: i64,
        bytes: u64,
        edits: &mut Edits,
    ) -> Option<Value<'a>> {
        let end = start + bytes.cast_signed();
        let (&at, (size, value)) = self.memory.get(&base)?.range(..end).next_back()?;
        let own_end = at + size.cast_signed();
        let shift = 8 * (start - at);
        Some(match value.clone() {
            _ if own_end <= start => return None,
            _ if at > start || own_end < end => Value::Unknown,
            value if shift == 0 => value,
            Value::Number(number) => Value::Number(number >> shift),
            Value::Register(name, bits) => {
                let sources = format!("{name}, {shift}");
                Value::Register(self.compute(&format!("shr.b{bits}"), bits, &sources, edits), bits)
            }
            _ => Value::Unknown,
        })
    }
}

/// The instructions from the last label up to statement `at`.
pub fn straight_before<'c, 'a>(
    code: &'c Code<'_, 'a>,
    at: usize,
) -> impl Iterator<Item = &'c Instruction<'a>> {
    let before = &code.body.statements[..at];
    let start = before.iter().rposition(|it| matches!(it, Statement::Label(_))).unwrap_or(0);
    (start..at).filter_map(|at| code.instruction(at))
}

/// The items of a vector, or the one operand.
pub fn lanes<'o, 'a>(operand: &'o Operand<'a>) -> &'o [Operand<'a>] {
    match operand {
        Operand::Vector(all) => all,
        only => std::slice::from_ref(only),
    }
}
