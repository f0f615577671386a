//! Seeded random programs, each against a model in plain Rust: of streams, of graphs and of poison.
//!
//! They use only the public API, on the simulator or, with `--features gpu`, on the GPU.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;

mod graphs;
mod poison;
mod streams;
