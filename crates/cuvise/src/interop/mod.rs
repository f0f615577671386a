//! Working with other programs: tensors through DLPack, and profilers through NVTX.
//!
//! It may use `driver`, `order`, `context`, `memory`, `args` and `stream`.

pub mod dlpack;
pub(crate) mod profile;
