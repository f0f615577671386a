//! TODO

pub mod dlpack;
pub(crate) mod profile;
