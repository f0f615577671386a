//! TODO

pub(crate) mod checked;
pub(crate) mod kernel;
pub(crate) mod library;
pub(crate) mod linker;
pub(crate) mod module;
