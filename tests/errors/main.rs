//! What a program is told when its machine fails it: a typed error, with the cause and the fix.
//!
//! These tests run on the simulator alone, and may make any of its calls fail.

#![allow(clippy::undocumented_unsafe_blocks)]

mod machines;
mod reported;
mod sources;
