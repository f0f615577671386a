//! The work that a stream and a graph capture both take: launches, copies and fills.

pub(crate) mod copy;
pub(crate) mod fill;
pub(crate) mod grants;
pub(crate) mod launch;
pub(crate) mod run;
mod target;

pub(crate) use self::target::Enqueue;
