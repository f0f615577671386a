//! Reads PTX, and fits it to a driver and a GPU.
//!
//! A driver refuses PTX from a newer toolkit, even if the code uses nothing new. A [`Fitter`] lowers
//! the header to what the driver takes, and respells the instructions that have an exact older form.
//! `cuvise` does this in every load. Use this crate to do it for another binding, or to learn about a
//! file with no driver at hand.
//!
//! ```
//! use cuvise_ptx::Fitter;
//!
//! let ptx = ".version 9.5\n.target sm_89\n.address_size 64\n";
//! let fitted = Fitter::new("11.5".parse()?, "sm_86".parse()?).fit(ptx)?;
//! assert_eq!(fitted.text(), ".version 7.5\n.target sm_86\n.address_size 64\n");
//! assert_eq!(fitted.changes().len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Promises
//!
//! - Everything here is a pure function of its arguments. There is no `unsafe` and no I/O, and bad
//!   input gives a [`Refusal`], not a panic.
//! - Fitting never approximates. A construct is respelled only when the driver or the GPU lacks it
//!   and an older form means the same.
//! - It never moves a line, so a compiler's messages point into the original file.
//! - It raises a header only if that is of PTX 7.0 or older, as rustc's is, and the file's own instructions
//!   need more.
//!
//! # A tour
//!
//! | To | Use |
//! |---|---|
//! | Fit a file | [`Fitter`], which gives [`Fitted`] text with a list of [`Change`]s |
//! | List a file's kernels and variables | [`Outline`], [`Signature`] |
//! | Ship one source built for several GPUs | [`join_builds`] |
//! | Ask which release, version or GPU goes with which | [`CudaVersion`], [`PtxVersion`], [`Arch`], [`Target`] |

#![forbid(unsafe_code)]

mod change;
mod check;
mod cut;
mod fit;
#[doc(hidden)]
pub mod internal;
mod lines;
mod link;
mod refusal;
mod syntax;
mod target;
mod text;
mod typed;

pub use change::Change;
pub use fit::fitter::{Fitter, Policy};
pub use fit::pass::Fitted;
pub use refusal::{Refusal, RefusalKind};
pub use syntax::outline::Outline;
pub use syntax::signature::{Parameter, Signature};
pub use target::{Arch, CudaVersion, ParseError, PtxVersion, Target};
pub use text::builds::join_builds;

/// The most text that is accepted: 1 GiB.
pub const MAX_TEXT: usize = 1 << 30;

/// How deeply braces and parentheses may nest.
pub const MAX_DEPTH: usize = 256;
