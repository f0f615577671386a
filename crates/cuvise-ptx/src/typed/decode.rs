//! From statements as text to a [`Body`].

use rustc_hash::FxHashMap;

use super::scope::{Block, Scopes};
use super::{
    Body, Guard, Instruction, ItemId, LabelId, Location, Meaning, Mnemonic, Name, Operand,
    Register, RegisterId, Statement, Type, VariableId,
};
use crate::Refusal;
use crate::syntax::{self, Function, Item, Space, Span, Statements, Variable};

/// A module whose top-level names are known, so that its functions can be decoded.
#[derive(Debug)]
pub struct Module<'m, 'a> {
    text: &'a str,
    items: &'m [Item<'a>],
    names: FxHashMap<&'a str, Meaning>,
}

impl<'m, 'a> Module<'m, 'a> {
    /// Learns the names of `items`, which were parsed from `text`.
    pub fn new(text: &'a str, items: &'m [Item<'a>]) -> Self {
        let mut names = FxHashMap::default();
        for (index, item) in items.iter().enumerate() {
            let id = ItemId(index);
            match item {
                Item::Variable(variable) => {
                    names.insert(variable.name, Meaning::ModuleVariable(id, variable.space));
                }
                Item::Function(function) if function.body.is_some() => {
                    names.insert(function.name, Meaning::Function(id));
                }
                Item::Function(function) => {
                    names.entry(function.name).or_insert(Meaning::Function(id));
                }
                _ => {}
            }
        }
        for item in items {
            if let Item::Alias { name, of } = item
                && let Some(&meaning) = names.get(of)
            {
                names.insert(name, meaning);
            }
        }
        Self { text, items, names }
    }

    /// The kernels and device functions that have a body.
    pub fn functions(&self) -> impl Iterator<Item = &'m Function<'a>> {
        self.items.iter().filter_map(|item| match item {
            Item::Function(function) if function.body.is_some() => Some(function),
            _ => None,
        })
    }

    /// The declaration that a name resolved to.
    pub fn item(&self, id: ItemId) -> &'m Item<'a> {
        &self.items[id.0]
    }

    /// Decodes one of its functions. One that is only declared has no statements.
    ///
    /// # Errors
    ///
    /// If its text is damaged.
    pub fn body(&self, function: &Function<'a>) -> Result<Body<'a>, Refusal> {
        self.body_in(self.text, function)
    }

    /// What a name means at the top level.
    pub(crate) fn meaning(&self, name: &str) -> Meaning {
        self.names.get(name).copied().unwrap_or(Meaning::Undeclared)
    }

    /// Decodes a function of another text, as if it stood in this module.
    pub(crate) fn body_in<'t>(
        &self,
        text: &'t str,
        function: &Function<'t>,
    ) -> Result<Body<'t>, Refusal> {
        let outside = |name: &str| self.names.get(name).copied();
        let mut decoder = Decoder::new(text, &outside);
        decoder.body.results = function.results.iter().map(|it| decoder.parameter(it)).collect();
        decoder.body.parameters =
            function.parameters.iter().map(|it| decoder.parameter(it)).collect();
        match function.body {
            Some(start) => decoder.block(start),
            None => Ok(decoder.body),
        }
    }
}

/// Decodes statements that end in `}`, as if they stood where `outside` gives the names in scope.
pub(crate) fn decode_block<'a>(
    text: &'a str,
    outside: &dyn Fn(&str) -> Option<Meaning>,
) -> Result<Body<'a>, Refusal> {
    Decoder::new(text, outside).block(0)
}

struct Decoder<'a, 'o> {
    text: &'a str,
    scopes: Scopes<'a, 'o>,
    body: Body<'a>,
}

impl<'a, 'o> Decoder<'a, 'o> {
    fn new(text: &'a str, outside: &'o dyn Fn(&str) -> Option<Meaning>) -> Self {
        Self { text, scopes: Scopes::new(outside), body: Body::default() }
    }

    /// Decodes from just inside an opening brace to the one that closes it.
    fn block(mut self, start: usize) -> Result<Body<'a>, Refusal> {
        let mut reader = Statements::new(self.text, start);
        let mut statements = Vec::new();
        while let Some(statement) = reader.read()? {
            statements.push(statement);
        }
        let mut blocks = labels_by_block(&statements).into_iter();
        self.scopes.open(blocks.next().unwrap_or_default());
        for (position, statement) in statements.into_iter().enumerate() {
            match statement {
                syntax::Statement::Open => self.scopes.open(blocks.next().unwrap_or_default()),
                syntax::Statement::Close => self.scopes.close(),
                syntax::Statement::Label(_) => {
                    self.body.statements.push(Statement::Label(LabelId(position)));
                }
                syntax::Statement::Directive { name, span } => {
                    if self.directive(name, span.clone()).is_none() {
                        self.body.statements.push(Statement::Unknown(span));
                    }
                }
                syntax::Statement::Instruction(written) => {
                    let decoded = self.instruction(&written).map(Statement::Instruction);
                    self.body.statements.push(decoded.unwrap_or(Statement::Unknown(written.span)));
                }
            }
        }
        Ok(self.body)
    }

    fn name(&self, text: &'a str) -> Name<'a> {
        Name { text, meaning: self.scopes.meaning(text) }
    }

    fn instruction(&self, written: &syntax::Instruction<'a>) -> Option<Instruction<'a>> {
        let guard = |syntax::Guard { predicate, is_negated }| Guard {
            predicate: self.name(predicate),
            is_negated,
        };
        let resolve = |operand| Operand::resolve(operand, &|name| self.scopes.meaning(name));
        Some(Instruction {
            guard: written.guard.map(guard),
            mnemonic: Mnemonic::parse(written.mnemonic)?,
            operands: written.parse_operands(self.text).ok()?.into_iter().map(resolve).collect(),
            span: written.span.clone(),
        })
    }

    /// `None` if it is not understood.
    fn directive(&mut self, name: &str, span: Span) -> Option<()> {
        let operands = span.start + name.len()..span.end;
        let statement = match name {
            "" | ".file" => return Some(()),
            ".pragma" => Statement::Pragma(span),
            ".loc" => Statement::Location(Location::parse(&self.text[operands])?),
            ".branchtargets" | ".calltargets" => {
                let names = syntax::names_in(self.text, operands);
                let targets = names.map(|text| self.name(text)).collect();
                Statement::Targets { label: self.take_label()?, targets, span }
            }
            ".callprototype" => {
                let Function { results, parameters, .. } =
                    Function::parse_prototype(self.text, operands.start).ok()?;
                Statement::Prototype { label: self.take_label()?, results, parameters, span }
            }
            _ => return self.declaration(span),
        };
        self.body.statements.push(statement);
        Some(())
    }

    /// Removes the label just before, which names a directive and is no place to branch to.
    fn take_label(&mut self) -> Option<LabelId> {
        let &Statement::Label(label) = self.body.statements.last()? else { return None };
        self.body.statements.pop();
        Some(label)
    }

    fn declaration(&mut self, span: Span) -> Option<()> {
        let variables = Variable::parse_statement(self.text, span).ok()?;
        if variables.is_empty() {
            return None;
        }
        variables.into_iter().try_for_each(|variable| match variable.space {
            Space::Reg => self.declare_register(&variable),
            // `name<N>` is only ever used for registers.
            _ if variable.count.is_some() => None,
            space => {
                self.declare_variable(variable, |id| Meaning::Variable(id, space));
                Some(())
            }
        })
    }

    fn parameter(&mut self, parameter: &Variable<'a>) -> Name<'a> {
        match parameter.space {
            Space::Reg => _ = self.declare_register(parameter),
            _ => self.declare_variable(parameter.clone(), Meaning::Parameter),
        }
        self.name(parameter.name)
    }

    fn declare_variable(
        &mut self,
        variable: Variable<'a>,
        meaning: impl Fn(VariableId) -> Meaning,
    ) {
        self.scopes.declare(variable.name, meaning(VariableId(self.body.variables.len())));
        self.body.variables.push(variable);
    }

    fn declare_register(&mut self, variable: &Variable<'a>) -> Option<()> {
        let register = Register {
            id: RegisterId(self.body.registers),
            ty: Type::parse(variable.ty)?,
            lanes: u8::try_from(variable.lanes).ok()?,
            part: None,
        };
        let len = usize::try_from(variable.count.unwrap_or(1)).ok()?;
        self.body.registers = self.body.registers.checked_add(len)?;
        match variable.count {
            Some(_) => self.scopes.declare_family(variable.name, register, len),
            None => self.scopes.declare(variable.name, Meaning::Register(register)),
        }
        Some(())
    }
}

/// Each block with only its labels declared, in the order in which they open. A label's number is
/// its position among `statements`.
fn labels_by_block<'a>(statements: &[syntax::Statement<'a>]) -> Vec<Block<'a>> {
    let mut blocks = vec![Block::default()];
    let mut enclosing = Vec::new();
    let mut current = 0;
    for (position, statement) in statements.iter().enumerate() {
        match statement {
            syntax::Statement::Open => {
                enclosing.push(current);
                current = blocks.len();
                blocks.push(Block::default());
            }
            syntax::Statement::Close => current = enclosing.pop().unwrap_or(0),
            syntax::Statement::Label(name) => {
                blocks[current].declare_label(name, LabelId(position))
            }
            _ => {}
        }
    }
    blocks
}
