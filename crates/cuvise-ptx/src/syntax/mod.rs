//! The syntax of PTX, and the outline of a module: its kernels, their signatures and its variables.
//!
//! It may use `target` and `text`.
//!
//! Parsing has two depths. [`Module::parse`] reads declarations and only steps over statements,
//! which is what makes fitting fast. Operands and initialisers are parsed on request. Whatever is
//! not recognised is skipped, never refused: the driver may know it.

mod declaration;
mod lexer;
mod module;
mod operand;
pub(crate) mod outline;
pub(crate) mod signature;
mod statement;

pub use declaration::{Linkage, Space, Variable, type_size};
pub(crate) use lexer::{Token, names_in, tokens_in, words_of};
pub use module::{Attribute, Function, Header, Item, Module};
pub use operand::Operand;
pub(crate) use operand::joined;
pub use statement::{Guard, Instruction, Statement, Statements};

/// A range of bytes in the text.
pub type Span = std::ops::Range<usize>;

/// New text for a span.
pub(crate) struct Replacement {
    pub span: Span,
    pub with: String,
}
