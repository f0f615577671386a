//! The PTX interpreter.
//!
//! Each instruction is decoded once into a closure that works on all 32 lanes of a warp. Decoding
//! must consume every modifier, so a form that is not implemented is refused by name when it is
//! reached, and never guessed at.

mod address;
mod builtin;
mod compare;
mod control;
mod convert;
mod copy;
mod decode;
mod float;
mod function;
mod integer;
mod matrix;
mod memory;
mod number;
mod path;
mod program;
mod race;
mod schedule;
mod shared;
mod sync;
mod warp;

pub(crate) use self::program::{Kernel, Placer, Program};
pub(crate) use self::schedule::{Environment, Grid, run};
use crate::report::Kind as Problem;

/// One register, in every lane of a warp.
type Lanes = [u64; 32];

/// The lanes in a mask, lowest first.
fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Why a kernel stopped.
struct Fault {
    problem: Problem,
    lane: usize,
    message: String,
}

type Outcome<T = ()> = Result<T, Box<Fault>>;

#[cold]
fn fault<T>(problem: Problem, lane: usize, message: impl Into<String>) -> Outcome<T> {
    Err(Box::new(Fault { problem, lane, message: message.into() }))
}
