//! A decoded function.

use super::{Instruction, LabelId, Location, Meaning, Name};
use crate::syntax::{Span, Variable};

/// The inside of one function. Its nested blocks are flattened, as their names are resolved.
#[derive(Clone, Debug, Default)]
pub struct Body<'a> {
    /// What each of the function's inputs is: a parameter or a register.
    pub parameters: Vec<Name<'a>>,
    /// The same for what it returns.
    pub results: Vec<Name<'a>>,
    /// The declaration of each parameter and variable that is not a register.
    pub variables: Vec<Variable<'a>>,
    /// How many registers it declares.
    pub registers: usize,
    /// Everything but the declarations, in the order of the text.
    pub statements: Vec<Statement<'a>>,
}

/// One step of a [`Body`].
#[derive(Clone, Debug)]
pub enum Statement<'a> {
    /// Something that a thread does.
    Instruction(Instruction<'a>),
    /// A place that a branch can go to.
    Label(LabelId),
    /// `.branchtargets` or `.calltargets`: where an indirect branch or call may go.
    #[allow(missing_docs)]
    Targets { label: LabelId, targets: Vec<Name<'a>>, span: Span },
    /// `.callprototype`: the signature of an indirect call.
    #[allow(missing_docs)]
    Prototype {
        label: LabelId,
        results: Vec<Variable<'a>>,
        parameters: Vec<Variable<'a>>,
        span: Span,
    },
    /// `.loc`: where the instructions that follow came from.
    Location(Location<'a>),
    /// `.pragma`, without its semicolon.
    Pragma(Span),
    /// An instruction or a directive that is not understood.
    Unknown(Span),
}

impl<'a> Body<'a> {
    /// The instructions whose opcode is known.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }

    /// Where the first statement is that has anything in it that is not understood.
    pub fn first_unknown(&self) -> Option<Span> {
        let is_undeclared = |name: &Name<'_>| name.meaning == Meaning::Undeclared;
        self.statements.iter().find_map(|statement| match statement {
            Statement::Instruction(instruction) if !instruction.is_known() => {
                Some(instruction.span.clone())
            }
            Statement::Targets { targets, span, .. } if targets.iter().any(is_undeclared) => {
                Some(span.clone())
            }
            Statement::Unknown(span) => Some(span.clone()),
            _ => None,
        })
    }
}
