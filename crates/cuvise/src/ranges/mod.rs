//! Ranges of addresses, as plain data: which are free, which have a value, and which a launch may reach.
//!
//! It uses no other folder.

mod free;
mod lists;
mod map;
mod span;

pub(crate) use self::free::FreeRanges;
pub(crate) use self::lists::Lists;
pub(crate) use self::map::{RangeMap, overlap};
pub(crate) use self::span::Span;
