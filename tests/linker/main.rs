//! What the JIT linker hands to the driver: fitted PTX, the older forms of instructions, and the
//! kernels of a library.
//!
//! These tests may choose their simulated driver and GPU, and count its calls. With `--features gpu`,
//! `rewrites` and `fp8` run on the GPU.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;

mod fitting;
mod fp8;
mod libraries;
mod parallel_loads;
mod rewrites;
