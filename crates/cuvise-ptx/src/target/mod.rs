//! TODO

mod arch;
mod version;

pub(crate) use arch::Suffix;
pub use arch::{Arch, Target};
pub use version::{CudaVersion, ParseError, PtxVersion};
