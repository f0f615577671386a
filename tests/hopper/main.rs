//! Checked launches of kernels that use Hopper's instructions, clusters, the grid's barrier or recursion. They run on
//! the simulator, or with `--features gpu` on the GPU.
//!
//! A test here is a function in its module's `TESTS`. `#[test]` has no effect.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;
#[path = "../host/trials.rs"]
mod trials;

mod faults;
mod launches;
mod masks;
mod products;
mod proofs;
mod triton;
mod unusual;

use std::process::ExitCode;

use cuvise::{ErrorKind, Result};

use self::host::Host;

const FAMILIES: &str = include_str!("kernels/families.ptx");
const CALLS: &str = include_str!("kernels/calls.ptx");

fn host(arch: u16) -> Host {
    Host::new(&format!("driver=13.5,gpu=sm_{arch}"))
}

#[track_caller]
fn assert_error<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("no error that says `{words}`") };
    assert!(error.kind() == kind && error.to_string().contains(words), "not `{words}`: {error}");
}

pub(crate) fn main() -> ExitCode {
    trials::run(&[
        faults::TESTS,
        launches::TESTS,
        masks::TESTS,
        proofs::TESTS,
        triton::TESTS,
        unusual::TESTS,
    ])
}
