//! The test programs that use `#[test]`, linked as one for `cargo xtask gpu-bundle`.
//!
//! Each is a module here and a crate elsewhere, so it names its own items by `self` and `super`.

#![allow(clippy::duplicate_mod, reason = "several have `host` as a module of their own")]

#[path = "../bridge.rs"]
mod bridge;
#[path = "../candle.rs"]
mod candle;
#[path = "../conformance/main.rs"]
mod conformance;
#[path = "../generated.rs"]
mod generated;
#[allow(clippy::module_inception, reason = "it has a module of that name")]
#[path = "../launchers.rs"]
mod launchers;
#[path = "../poison_model/main.rs"]
mod poison_model;
#[path = "../random_programs.rs"]
mod random_programs;
#[path = "../recorded_programs.rs"]
mod recorded_programs;
#[path = "../rewrites/main.rs"]
mod rewrites;
#[path = "../samples/main.rs"]
mod samples;
#[path = "../simulator/main.rs"]
mod simulator;
