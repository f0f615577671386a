//! TODO

pub(crate) mod builds;
mod clean;
pub(crate) mod sniff;

pub(crate) use clean::clean;
