//! PTX with its words as enums and its names resolved.
//!
//! It may use `syntax`.
//!
//! [`Module::new`] learns the top-level names, and [`Module::body`] decodes one function. Nothing
//! is decided by how a name is spelled: `%r1` is a predicate if its declaration says so.
//!
//! What is not understood is kept, and marked: [`Statement::Unknown`], [`Suffix::Unknown`],
//! [`Operand::Unknown`] and [`Meaning::Undeclared`]. A pass that must understand all it sees asks
//! [`Body::first_unknown`]. Decoding does not check types, so invalid PTX may decode.
//!
//! Each statement has its span in the text, so that an edit can leave every line where it was.
//!
//! ```
//! use cuvise_ptx::internal::syntax;
//! use cuvise_ptx::internal::typed::{Extent, Memory, Module, Opcode};
//!
//! let text = ".version 8.0 .target sm_80 .entry k() {
//!     .reg .b64 %a; .reg .f32 %x<2>;
//!     ld.global.v2.f32 {%x0, %x1}, [%a+8];
//! }";
//! let parsed = syntax::Module::parse(text)?;
//! let module = Module::new(text, &parsed.items);
//! let body = module.body(module.functions().next().unwrap())?;
//!
//! let load = body.instructions().next().unwrap();
//! assert_eq!(load.mnemonic.opcode, Opcode::Ld);
//! assert_eq!(load.written().len(), 2);
//! let Memory::Accesses(accesses) = load.memory() else { unreachable!() };
//! assert_eq!(accesses[0].address.offset, 8);
//! assert_eq!(accesses[0].extent, Extent::Bytes(8));
//! # Ok::<(), cuvise_ptx::Refusal>(())
//! ```

#[macro_use]
mod keywords;

mod body;
mod decode;
mod instruction;
mod location;
mod memory;
mod mnemonic;
mod modifier;
mod name;
mod opcode;
mod operand;
mod scope;
mod ty;

pub use body::{Body, Statement};
pub use decode::Module;
pub(crate) use decode::decode_block;
pub use instruction::{Call, Guard, Instruction};
pub use location::{Chains, InlinedCall, Location, Position};
pub use memory::{Access, Edges, Extent, Intent, Memory};
pub use mnemonic::{Mnemonic, Shape, Suffix};
pub use modifier::{
    Cache, Comparison, Flag, Operation, Order, Qualifier, Rounding, Scope, StateSpace,
};
pub use name::{
    ItemId, LabelId, Meaning, Name, Register, RegisterId, RegisterPart, Special, VariableId,
};
pub use opcode::Opcode;
pub use operand::{Address, Operand};
pub use ty::Type;
