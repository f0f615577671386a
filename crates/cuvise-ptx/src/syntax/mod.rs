//! The syntax of PTX, for cuvise's own crates. It is not a stable interface.
//!
//! Parsing has two depths. [`Module::parse`] reads declarations and only steps over statements,
//! which is what makes fitting fast. Operands and initialisers are parsed on request. Whatever is
//! not recognised is skipped, never refused: the driver may know it.

mod declaration;
mod lexer;
mod module;
mod operand;
mod statement;

pub use declaration::{Linkage, Space, Variable, type_size};
pub(crate) use lexer::{names_in, words_of};
pub use module::{Attribute, Function, Header, Item, Module};
pub use operand::Operand;
pub(crate) use operand::joined;
pub use statement::{Instruction, Statement, Statements};

/// A range of bytes in the text.
pub type Span = std::ops::Range<usize>;
