//! CUDA releases, PTX versions and GPUs, and which goes with which. Each is one table.
//!
//! It uses no other folder.

mod arch;
mod version;

pub(crate) use arch::Specificity;
pub use arch::{Arch, Target};
pub use version::{CudaVersion, ParseError, PtxVersion};
