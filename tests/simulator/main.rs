//! What the simulator computes and what it finds in kernels. With `--features gpu`, the tests of
//! instructions and of correct kernels run on the GPU, which then judges what the simulator is held to.
//!
//! A test here is a function in its module's `TESTS`. `#[test]` has no effect.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;
#[path = "../host/trials.rs"]
mod trials;

mod asynchronous;
mod cores;
mod generated;
mod idle;
mod instructions;
mod limits;
mod mistakes;
mod recycling;
mod samples;
mod tensor_cores;
mod triton;

use std::process::ExitCode;

use cuvise::{Context, Kernel};

fn kernel(context: &Context, ptx: &str, name: &str) -> Kernel {
    context.load_ptx(ptx).unwrap().kernel(name).unwrap()
}

pub(crate) fn main() -> ExitCode {
    trials::run(&[
        asynchronous::TESTS,
        cores::TESTS,
        generated::TESTS,
        idle::TESTS,
        instructions::TESTS,
        limits::TESTS,
        mistakes::TESTS,
        recycling::TESTS,
        samples::TESTS,
        tensor_cores::TESTS,
        triton::TESTS,
    ])
}
