//! PTX as text: parse it, and fit it to a driver and a GPU.
//!
//! Everything here is a pure function of its arguments. Fitting never raises `.version`, never
//! moves a line, and never approximates: a construct is respelled only when the driver or GPU
//! lacks it and an older form means the same.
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

#![forbid(unsafe_code)]

mod builds;
mod change;
mod check;
mod cut;
mod encoding;
mod feature;
mod fit;
mod fitter;
#[doc(hidden)]
pub mod internal;
mod lines;
mod objection;
mod outline;
mod pass;
mod refusal;
mod retarget;
mod rewrite;
mod signature;
mod sniff;
mod syntax;
mod target;
mod text;
mod typed;
mod version;

pub use builds::join_builds;
pub use change::Change;
pub use fitter::{Fitter, Policy};
pub use outline::Outline;
pub use pass::Fitted;
pub use refusal::{Refusal, RefusalKind};
pub use signature::{Parameter, Signature};
pub use target::{Arch, Target};
pub use version::{CudaVersion, ParseError, PtxVersion};

/// The most text that is accepted: 1 GiB.
pub const MAX_TEXT: usize = 1 << 30;

/// How deeply braces and parentheses may nest.
pub const MAX_DEPTH: usize = 256;
