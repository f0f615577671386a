//! From the bytes of a file, as someone saved it, to the clean text of each build in it.
//!
//! It may use `target`.

pub(crate) mod builds;
mod clean;
mod rustc;
pub(crate) mod sniff;

pub(crate) use clean::clean;
