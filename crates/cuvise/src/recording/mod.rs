//! The two ways to make a graph: from code that is written for a stream, and from a [`Capture`].

mod capture;
mod record;

pub use self::capture::Capture;
