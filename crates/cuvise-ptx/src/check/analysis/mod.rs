//! What is known about the values of a flattened kernel.
//!
//! | File | Finds | If it were wrong |
//! |---|---|---|
//! | `flow`, `dominators` | Blocks, and those that every path to one goes through | An access could escape |
//! | `values`, `joins`, `history`, `meaning` | The one definition behind each use of a register | The same |
//! | `definitions` | The same for each instruction apart, as the prover needs it | The same |
//! | `number` | Sums, upper bounds and alignments | The same |
//! | `induction`, `formula` | What each round of a loop adds to an address, and to the counter that ends it | The same |
//! | `influence` | The loads that addresses depend on | The same, with a compiler that loads twice |
//! | `dependence`, `control` | All that some results can change, through data or branches | A faulty kernel could loop for ever |
//! | `loops` | Loops, and the ways out of them | The same |
//! | `origin` | The argument or variable that an address came from | A right access would be reported |

mod control;
mod definitions;
mod dependence;
mod dominators;
mod flow;
mod formula;
mod history;
mod induction;
mod influence;
mod joins;
mod loops;
mod meaning;
mod number;
mod origin;
#[cfg(test)]
mod tests;
mod values;

pub(super) use self::control::Control;
pub(super) use self::definitions::{Definer, DefinitionId, Definitions};
pub(super) use self::dependence::Dependence;
pub(super) use self::flow::{Block, BlockId, Flow, table_of};
pub(super) use self::formula::Formula;
pub(super) use self::induction::{Counter, Induction, Relation, Stride, Walk, Widening};
pub(super) use self::influence::Influence;
pub(super) use self::loops::{Loops, SimpleLoop};
pub(super) use self::number::{Numbers, Sum, Term};
pub(super) use self::origin::{Origins, Parameters, Root};
pub(super) use self::values::{Holder, Value, ValueId, Values, mask};
use super::Field;
use super::family::reaches_cluster;
use super::source::Source;
use crate::syntax::{Function, Linkage, Space};
use crate::typed::{Body, Instruction, Meaning, Name, Operand, Statement};

/// A kernel, and all that is known about it.
pub(super) struct Facts<'f, 'a> {
    pub source: &'f Source<'f, 'a>,
    pub function: &'f Function<'a>,
    pub body: &'f Body<'a>,
    pub flow: Flow,
    pub values: Values<'a>,
    pub numbers: Numbers,
    pub origins: Origins,
    /// Whether any address can be one in another block of the cluster.
    pub reaches_cluster: bool,
}

/// A variable, or a parameter of the kernel, as something to access.
#[derive(Clone, Copy, Debug)]
pub(super) struct Storage<'a> {
    pub name: &'a str,
    pub space: Space,
    /// `None` for dynamic shared memory.
    pub bytes: Option<u64>,
    pub alignment: u64,
}

impl<'f, 'a> Facts<'f, 'a> {
    pub fn of(source: &'f Source<'f, 'a>, function: &'f Function<'a>, body: &'f Body<'a>) -> Self {
        let flow = Flow::of(body);
        let values = Values::of(function, body, &flow);
        let origins = Origins::of(body, &flow, &values);
        let alignment = |name| storage(source, body, name).map_or(1, |it| it.alignment);
        let numbers = Numbers::of(&values, &origins, alignment);
        let reaches_cluster = body.instructions().any(reaches_cluster);
        Self { source, function, body, flow, values, numbers, origins, reaches_cluster }
    }

    /// The instructions that can run, each with its position among the statements.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, &'f Instruction<'a>)> {
        self.flow.blocks.iter().flat_map(|block| instructions_in(self.body, block))
    }

    /// The statement `at`, which must be an instruction.
    pub fn instruction_at(&self, at: usize) -> &'f Instruction<'a> {
        match &self.body.statements[at] {
            Statement::Instruction(instruction) => instruction,
            _ => unreachable!("the statement was found as an instruction"),
        }
    }

    /// The fields of structs that it uses as pointers.
    pub fn pointer_fields(&self) -> impl Iterator<Item = Field> {
        let all = (self.function.parameters.len()..).zip(&self.values.fields);
        all.filter(|(index, _)| self.origins.is_pointer(*index)).map(|(_, field)| *field)
    }

    /// The number that a [`Plan`](super::Plan) has for the pointer that is [`Value::Parameter`] of
    /// this index.
    pub fn pointer_number(&self, index: usize) -> usize {
        let parameters = self.function.parameters.len();
        index.min(parameters)
            + (parameters..index).filter(|&it| self.origins.is_pointer(it)).count()
    }

    /// The value of an operand of the statement `at`, if that is always the same.
    pub fn constant(&self, operand: &Operand<'a>, at: usize) -> Option<u64> {
        match *operand {
            Operand::Integer(value) => Some(value),
            Operand::Name(name) => match self.values.all[self.values.read(&self.flow, name, at)?] {
                Value::Constant(value) => Some(value),
                _ => None,
            },
            _ => None,
        }
    }

    /// The most that an operand of the statement `at` can be, as an unsigned number.
    pub fn greatest(&self, operand: &Operand<'a>, at: usize) -> Option<u64> {
        match *operand {
            Operand::Integer(value) => Some(value),
            Operand::Name(name) => {
                Some(self.numbers.greatest(self.values.read(&self.flow, name, at)?))
            }
            _ => None,
        }
    }

    /// The instruction that a block ends with.
    pub fn last_of(&self, block: BlockId) -> Option<&'f Instruction<'a>> {
        match self.body.statements[self.flow.blocks[block].statements.clone()].last()? {
            Statement::Instruction(last) => Some(last),
            _ => None,
        }
    }

    pub fn storage(&self, name: Name<'a>) -> Option<Storage<'a>> {
        storage(self.source, self.body, name)
    }
}

pub(super) fn instructions_in<'b, 'a>(
    body: &'b Body<'a>,
    block: &flow::Block,
) -> impl Iterator<Item = (usize, &'b Instruction<'a>)> + use<'b, 'a> {
    block.statements.clone().filter_map(|at| match &body.statements[at] {
        Statement::Instruction(instruction) => Some((at, instruction)),
        _ => None,
    })
}

fn storage<'a>(source: &Source<'_, 'a>, body: &Body<'a>, name: Name<'a>) -> Option<Storage<'a>> {
    let variable = match name.meaning {
        Meaning::Parameter(id) | Meaning::Variable(id, _) => &body.variables[id.0],
        Meaning::ModuleVariable(id, _) => source.variable(id)?,
        _ => return None,
    };
    let bytes = match (variable.space, variable.linkage) {
        (Space::Shared, Linkage::Extern) => None,
        (_, Linkage::Extern) => return None,
        _ => Some(source.size_of(variable)?),
    };
    // A compiler does not give a parameter more alignment than its arguments' place has.
    let most = if variable.space == Space::Param { 16 } else { u64::MAX };
    let alignment = variable.alignment()?.min(most);
    Some(Storage { name: variable.name, space: variable.space, bytes, alignment })
}
