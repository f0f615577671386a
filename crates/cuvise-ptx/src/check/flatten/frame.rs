//! One copy of a function: what its names have become.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::Names;
use super::recursion::Layout;
use crate::Refusal;
use crate::check::source::Source;
use crate::syntax::{Function, Linkage, Space, Variable, joined};
use crate::typed::{
    Address, Body, Chains, Guard, Instruction, LabelId, Meaning, Name, Opcode, Operand, RegisterId,
    StateSpace, Statement, Suffix, Type, VariableId,
};

pub(super) type Printed<T = String> = Result<T, &'static str>;

pub(super) struct Frame<'a> {
    function: Function<'a>,
    body: Rc<Body<'a>>,
    registers: FxHashMap<RegisterId, String>,
    labels: FxHashMap<LabelId, String>,
    homes: FxHashMap<VariableId, Home>,
    /// The arguments and results that are only ever moved as one 64-bit word, as pointers are.
    words: FxHashSet<VariableId>,
    /// Whether it is of a recursive function.
    has_stack: bool,
    /// Where `ret` goes, unless this is the kernel.
    pub end: Option<String>,
    /// The place in the source that the next instruction came from, and the calls that led there.
    pub location: Arc<[String]>,
    /// The same for the call of this function.
    pub called_at: Arc<[String]>,
    pub chains: Chains,
}

/// Where a value that is passed to or from a function is kept.
#[derive(Clone)]
pub(super) enum Home {
    /// A register or a constant, with its bits.
    Register(String, u32),
    /// A variable. The arguments of calls become local ones.
    Memory(String),
}

impl<'a> Frame<'a> {
    pub fn new(names: &mut Names<'a>, function: &Function<'a>, body: Rc<Body<'a>>) -> Self {
        let mut frame = Self {
            function: function.clone(),
            registers: FxHashMap::default(),
            labels: FxHashMap::default(),
            homes: FxHashMap::default(),
            words: words(&body),
            has_stack: false,
            end: (!function.is_kernel).then(|| names.label()),
            location: Arc::default(),
            called_at: Arc::default(),
            chains: Chains::default(),
            body,
        };
        for parameter in frame.body.parameters.iter().filter(|_| function.is_kernel) {
            if let Meaning::Parameter(id) = parameter.meaning {
                frame.homes.insert(id, Home::Memory(names.rename(parameter.text)));
            }
        }
        frame
    }

    pub fn body(&self) -> Rc<Body<'a>> {
        Rc::clone(&self.body)
    }

    /// The kernel's parameters under their new names.
    pub fn parameter_declarations(&self, source: &Source<'_, '_>) -> Result<Vec<String>, Refusal> {
        let declare = |(name, variable): (&Name<'_>, &Variable<'_>)| {
            let Meaning::Parameter(id) = name.meaning else { return None };
            let Home::Memory(name) = self.homes.get(&id)? else { return None };
            if variable.extents.is_empty() && variable.lanes == 1 && variable.align.is_none() {
                return variable.size().map(|_| format!(".param .{} {name}", variable.ty));
            }
            bytes(".param", variable).map(|declare| declare(name))
        };
        let all = self.body.parameters.iter().zip(&self.function.parameters);
        let refusal = |it: &Variable<'_>| source.refuse(it.at, it.name, "its size is not known");
        all.map(|parameter| declare(parameter).ok_or_else(|| refusal(parameter.1))).collect()
    }

    pub fn label(&mut self, names: &mut Names<'a>, label: LabelId) -> String {
        self.labels.entry(label).or_insert_with(|| names.label()).clone()
    }

    /// `@p ` or `@!p `, or nothing.
    pub fn guard(&mut self, names: &mut Names<'a>, guard: Option<Guard<'a>>) -> String {
        let Some(Guard { predicate, is_negated }) = guard else { return String::new() };
        let predicate = self.register(names, predicate).unwrap_or_default();
        format!("@{}{predicate} ", if is_negated { "!" } else { "" })
    }

    fn register(&mut self, names: &mut Names<'a>, name: Name<'a>) -> Option<String> {
        let register = name.register()?;
        let new = || names.vector(register.ty, register.lanes);
        let whole = self.registers.entry(register.id).or_insert_with(new);
        let part = name.text.find('.').map_or("", |dot| &name.text[dot..]);
        Some(format!("{whole}{part}"))
    }

    /// Has a parameter or a result of this function be the caller's own variable.
    pub fn alias(&mut self, name: Name<'a>, to: &str) -> bool {
        match name.meaning {
            Meaning::Parameter(id) if !self.words.contains(&id) => {
                self.homes.insert(id, Home::Memory(to.to_owned()));
                true
            }
            _ => false,
        }
    }

    /// Where an argument or a result of a call is.
    pub fn home(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        operand: &Operand<'a>,
    ) -> Printed<Home> {
        match operand {
            Operand::Name(Name {
                meaning: Meaning::Parameter(id) | Meaning::Variable(id, Space::Param),
                ..
            }) if !self.is_kernel_parameter(*id) => self.variable(source, names, *id),
            Operand::Name(name) => match (name.register(), self.register(names, *name)) {
                (Some(register), Some(text)) if register.lanes == 1 => {
                    Ok(Home::Register(text, register.ty.bits()))
                }
                _ => Err("only variables and plain registers can be passed"),
            },
            Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => {
                Ok(Home::Register(operand.to_string(), 0))
            }
            _ => Err("only variables and plain registers can be passed"),
        }
    }

    /// Puts its local variables, arguments and results in one frame of the stack, each with a register for its
    /// address.
    pub fn move_to_stack(&mut self, names: &mut Names<'a>) -> Printed<Layout> {
        let mut layout = Layout::default();
        for (index, variable) in self.body.variables.iter().enumerate() {
            let id = VariableId(index);
            if matches!(variable.space, Space::Local | Space::Param) && !self.words.contains(&id) {
                let address = names.register(Type::B64);
                self.homes.insert(id, Home::Memory(address.clone()));
                layout.add(address, variable)?;
            }
        }
        self.has_stack = true;
        Ok(layout)
    }

    fn is_on_stack(&self, name: Name<'a>) -> bool {
        self.has_stack && matches!(name.space(), Some(Space::Local | Space::Param))
    }

    fn is_address_on_stack(&self, operand: &Operand<'a>) -> bool {
        matches!(operand, Operand::Address(Address { base: Some(base), .. }) if self.is_on_stack(*base))
    }

    fn is_kernel_parameter(&self, id: VariableId) -> bool {
        self.function.is_kernel && id.0 < self.function.parameters.len()
    }

    fn variable(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        id: VariableId,
    ) -> Printed<Home> {
        if let Some(home) = self.homes.get(&id) {
            return Ok(home.clone());
        }
        let variable = &self.body.variables[id.0];
        let mut declare = |declare: &dyn Fn(&str) -> String| {
            Home::Memory(names.variable_of(self.function.name, id, variable, declare))
        };
        let sized = |space| bytes(space, variable).ok_or("the size of a variable is not known");
        let home = match variable.space {
            Space::Param if self.words.contains(&id) => {
                Home::Register(names.register(Type::B64), 64)
            }
            _ if variable.linkage == Linkage::Extern => {
                return Err("it names an external variable that is declared inside a function");
            }
            Space::Param | Space::Local => declare(&sized(".local")?),
            Space::Shared => declare(&sized(".shared")?),
            Space::Const => {
                let unreadable = "the value of a constant cannot be read";
                let value = variable.initial_value(source.text).map_err(|_| unreadable)?;
                let value = value.ok_or(unreadable)?;
                let extents: String = variable.extents.iter().map(|n| format!("[{n}]")).collect();
                let alignment = variable.alignment().filter(|_| variable.size().is_some());
                let head =
                    format!(".const .align {} .{}", alignment.ok_or(unreadable)?, variable.ty);
                declare(&|name| format!("{head} {name}{extents} = {value}"))
            }
            Space::Global | Space::Reg => {
                return Err("it names a global variable that is declared inside a function");
            }
        };
        self.homes.insert(id, home.clone());
        Ok(home)
    }

    pub fn name(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        name: Name<'a>,
    ) -> Printed {
        match name.meaning {
            Meaning::Register(register) if register.lanes > 4 => Err("a register has over 4 lanes"),
            Meaning::Register(_) => self.register(names, name).ok_or("it is no register"),
            Meaning::Label(label) => Ok(self.label(names, label)),
            Meaning::Parameter(id) | Meaning::Variable(id, _) => {
                let (Home::Register(name, _) | Home::Memory(name)) =
                    self.variable(source, names, id)?;
                Ok(name)
            }
            Meaning::ModuleVariable(id, space) => {
                let variable = source.variable(id).ok_or("it names no variable")?;
                match (space, variable.linkage) {
                    (Space::Shared, Linkage::Extern) => {}
                    (_, Linkage::Extern) => {
                        return Err("it names a variable that no input defines");
                    }
                    (Space::Global | Space::Const | Space::Shared, _)
                        if source.size_of(variable).is_some() && variable.count.is_none() => {}
                    _ => return Err("it names a variable whose size or lifetime is not known"),
                }
                Ok(name.text.to_owned())
            }
            Meaning::Special(..) | Meaning::Function(_) => Ok(name.text.to_owned()),
            Meaning::Undeclared => Err("it names something that is not declared"),
        }
    }

    pub fn operand(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        operand: &Operand<'a>,
    ) -> Printed {
        let mut each = |frame: &mut Self, items: &[Operand<'a>]| -> Printed<Vec<_>> {
            items.iter().map(|item| frame.operand(source, names, item)).collect()
        };
        Ok(match operand {
            Operand::Pair(pair) => each(self, &pair[..])?.join("|"),
            Operand::Vector(items) => format!("{{{}}}", joined(each(self, items)?)),
            Operand::Name(name) => self.name(source, names, *name)?,
            Operand::Offset(name, _) if self.is_on_stack(*name) => {
                return Err("it adds to the name of a recursive function's variable");
            }
            Operand::Offset(name, offset) => {
                format!("{}+{offset}", self.name(source, names, *name)?)
            }
            Operand::Negated(name) => format!("-{}", self.name(source, names, *name)?),
            Operand::Not(name) => format!("!{}", self.name(source, names, *name)?),
            Operand::Address(Address { base: Some(base), offset, coordinates }) => {
                let coordinates = each(self, coordinates)?;
                let place = format!("{}+{offset}", self.name(source, names, *base)?);
                format!("[{}]", joined([place].into_iter().chain(coordinates)))
            }
            Operand::Address(Address { coordinates, .. }) if !coordinates.is_empty() => {
                return Err("its address has coordinates");
            }
            Operand::List(_) | Operand::Unknown(_) => return Err("an operand is not understood"),
            _ => operand.to_string(),
        })
    }

    /// The instruction under the new names, without its guard.
    pub fn instruction(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        instruction: &Instruction<'a>,
    ) -> Printed {
        let mut mnemonic = instruction.mnemonic.clone();
        let mut operands = Vec::new();
        for operand in &instruction.operands {
            operands.push(self.operand(source, names, operand)?);
        }
        // A register of 64 bits has taken the place of each variable on the stack.
        let is_short_move =
            mnemonic.opcode == Opcode::Mov && mnemonic.get().map(Type::bits) == Some(32);
        if is_short_move
            && matches!(instruction.operands[..], [_, Operand::Name(it)] if self.is_on_stack(it))
        {
            return Ok(format!("cvt.u32.u64 {};", joined(operands)));
        }
        if mnemonic.get::<StateSpace>().is_none()
            && instruction.operands.iter().any(|it| self.is_address_on_stack(it))
        {
            mnemonic.suffixes.insert(0, StateSpace::Local.into());
        }
        if let Some(space) = mnemonic.get::<StateSpace>().filter(|it| it.base() == Space::Param) {
            let variable = parameter_of(instruction);
            if variable.is_some_and(|id| self.words.contains(&id) && !self.is_kernel_parameter(id))
            {
                let word = |text: &str| text.trim_start_matches('[').replace("+0]", "");
                return Ok(format!("mov.b64 {}, {};", word(&operands[0]), word(&operands[1])));
            }
            let is_of_kernel =
                variable.map_or(self.function.is_kernel, |id| self.is_kernel_parameter(id));
            if !is_of_kernel && (space == StateSpace::ParamEntry || mnemonic.opcode == Opcode::Cvta)
            {
                return Err("it reaches the kernel's parameters from a function");
            }
            if !is_of_kernel && variable.is_none() && !self.takes_own_address() {
                return Err("it reaches the kernel's parameters from a function");
            }
            let space = if is_of_kernel { StateSpace::Param } else { StateSpace::Local };
            let is_space = |suffix| matches!(suffix, Suffix::Space(_));
            mnemonic = mnemonic.map(|it| Some(if is_space(it) { space.into() } else { it }));
        }
        Ok(match &operands[..] {
            [] => format!("{mnemonic};"),
            _ => format!("{mnemonic} {};", joined(operands)),
        })
    }

    /// Whether the function takes the address of one of its own parameters.
    fn takes_own_address(&self) -> bool {
        self.body
            .instructions()
            .any(|it| it.mnemonic.opcode == Opcode::Mov && parameter_of(it).is_some())
    }

    /// The index and the list of labels of a `brx.idx`.
    pub fn branch_table(
        &mut self,
        source: &Source<'_, 'a>,
        names: &mut Names<'a>,
        instruction: &Instruction<'a>,
    ) -> Printed<(String, String)> {
        let unknown = "its table of targets is not understood";
        let [index, Operand::Name(table)] = &instruction.operands[..] else { return Err(unknown) };
        let mut labels = Vec::new();
        for target in self.targets(*table).ok_or(unknown)? {
            let Meaning::Label(label) = target.meaning else { return Err(unknown) };
            labels.push(self.label(names, label));
        }
        Ok((self.operand(source, names, index)?, joined(labels)))
    }

    /// What the `.branchtargets` or `.calltargets` of this name lists.
    pub fn targets(&self, table: Name<'a>) -> Option<Vec<Name<'a>>> {
        self.body.statements.iter().find_map(|statement| match statement {
            Statement::Targets { label, targets, .. }
                if table.meaning == Meaning::Label(*label) =>
            {
                Some(targets.clone())
            }
            _ => None,
        })
    }
}

/// What declares as many bytes as `variable` has, in `space`, given a name.
fn bytes(space: &str, variable: &Variable<'_>) -> Option<impl Fn(&str) -> String + use<>> {
    let size = variable.size()?;
    let head = format!("{space} .align {} .b8", variable.alignment()?);
    Some(move |name: &str| format!("{head} {name}[{size}]"))
}

fn variable_id(name: Name<'_>) -> Option<VariableId> {
    match name.meaning {
        Meaning::Parameter(id) | Meaning::Variable(id, Space::Param) => Some(id),
        _ => None,
    }
}

/// The variable in the parameter space that an instruction names.
fn parameter_of(instruction: &Instruction<'_>) -> Option<VariableId> {
    instruction.operands.iter().flat_map(Operand::names).find_map(variable_id)
}

/// The variables in the parameter space that could as well be 64-bit registers.
fn words(body: &Body<'_>) -> FxHashSet<VariableId> {
    let is_word =
        |variable: &Variable<'_>| variable.space == Space::Param && variable.size() == Some(8);
    let all = body.variables.iter().enumerate().filter(|(_, variable)| is_word(variable));
    let mut words: FxHashSet<_> = all.map(|(index, _)| VariableId(index)).collect();
    for instruction in body.instructions().filter(|it| it.mnemonic.opcode != Opcode::Call) {
        let is_whole = |operand: &Operand<'_>| match operand {
            Operand::Address(address) => address.offset == 0,
            Operand::Integer(_) | Operand::Double(_) => true,
            _ => operand.register().is_some_and(|it| it.ty.bits() == 64 && it.lanes == 1),
        };
        let mnemonic = &instruction.mnemonic;
        let moves_word = matches!(mnemonic.opcode, Opcode::Ld | Opcode::St)
            && mnemonic.get::<StateSpace>().map(StateSpace::base) == Some(Space::Param)
            && mnemonic.get::<Type>().map(Type::bits) == Some(64)
            && instruction.operands.len() == 2
            && instruction.operands.iter().all(is_whole);
        if !moves_word {
            for id in instruction.operands.iter().flat_map(Operand::names).filter_map(variable_id) {
                words.remove(&id);
            }
        }
    }
    words
}
