//! Finds the CUDA toolkit that suits a driver and a GPU, and compiles with it.
//!
//! In `build.rs`, `Embed` turns a folder of `.cu` files into constants and typed launchers. At run
//! time, a [`Compiler`] compiles a [`Program`] for the machine that it finds. `cuvise` has all but
//! `Embed` as `cuvise::toolkit`, and `Context::compiler` gives the compiler for a context.
//!
//! ```no_run
//! use cuvise_toolkit::{Compiler, Program};
//!
//! let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?);
//! let program = Program::new("template <class T> __global__ void zero(T* p) { *p = 0; }")
//!     .name_expression("zero<float>");
//! let compiled = compiler.compile(&program)?;
//! assert_eq!(compiled.lowered_name("zero<float>"), Some("_Z4zeroIfEvPT_"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! That needs NVRTC, from a toolkit, a conda environment or a Python wheel. If there is none, the
//! error has the command that installs it.
//!
//! # Promises
//!
//! - Nothing here loads the driver, loads a library from the working directory, or changes the
//!   environment.
//! - [`Toolkits`] only reads folders. A compiler is loaded when the [`Cache`] lacks its output.
//! - The cache gives a result only if the source, the options and every header are as they were.
//!
//! # A tour
//!
//! | To | Use |
//! |---|---|
//! | Compile in `build.rs` | `Embed`, which needs the default feature `embed` |
//! | Compile CUDA C++ | [`Program`], [`Compiler::compile`], [`Compiled`] |
//! | Compile NVVM IR | [`Ir`], [`Compiler::compile_ir`] |
//! | Link, or optimise across files | [`Link`], [`Compiler::link`] |
//! | See what is installed, and what would be used | [`Toolkits`], [`Compiler::choice`] |
//! | Move, limit or clear the cache | [`Cache`] |

// What only `Embed` asks of the other layers is unused without it.
#![cfg_attr(not(feature = "embed"), allow(dead_code, unused_imports))]

// The layers, from the top. Each uses only those after it.
#[cfg(feature = "embed")]
mod embed;

mod compiler;

mod tool;

mod source;

mod reads;

mod cache;

mod choose;

mod find;

mod job;

mod error;
mod text;

pub use cache::{Cache, Usage};
pub use choose::Choice;
pub use compiler::Compiler;
pub use cuvise_ptx::{Arch, CudaVersion, Target};
#[cfg(feature = "embed")]
pub use embed::Embed;
pub use error::{Error, ErrorKind, Result};
pub use find::{Component, Origin, Place, Toolkit, Toolkits};
pub use job::{Compiled, Emit, Ir, Link, Program};
