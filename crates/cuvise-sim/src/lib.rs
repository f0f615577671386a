//! A simulated CUDA driver, for testing GPU code where there is no GPU.
//!
//! It sits under the driver's C API, so all of cuvise works on it, and it runs PTX in an
//! interpreter. Where hardware is forgiving it is strict: work runs as late as CUDA allows, and
//! bad addresses, undefined values, races, divergent barriers, deadlocks and leaks are
//! [reported](Report).
//!
//! ```
//! use cuvise::Launch;
//! use cuvise_sim::{Kind, Machine};
//!
//! let machine = Machine::new("12.2", "a100")?;
//! let context = machine.driver()?.device(0)?.primary_context()?;
//! let stream = context.stream()?;
//! let saxpy = context.load_ptx(cuvise_sim::SAXPY)?.kernel("saxpy")?;
//! let (x, mut y) = (stream.filled(3, 1.0f32)?, stream.zeroed::<f32>(3)?);
//! // The count is one too many.
//! unsafe { stream.launch(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32))? };
//!
//! assert!(stream.synchronize().is_err());
//! let report = &machine.reports()[0];
//! assert_eq!((report.kind(), report.site().unwrap().thread), (Kind::OutOfBounds, [3, 0, 0]));
//! # Ok::<(), cuvise::Error>(())
//! ```
//!
//! A pass here says nothing about timing or about machine code, and one order of threads runs.

mod access;
mod check;
mod clock;
mod code;
mod config;
mod contents;
mod contract;
mod decode;
mod driver;
mod exec;
mod finding;
mod findings;
mod gpu;
mod hazard;
mod heap;
#[doc(hidden)]
pub mod internal;
mod lanes;
mod launch;
mod machine;
mod memory;
mod number;
mod objects;
mod perform;
mod queue;
mod report;
mod shape;
mod state;
mod tensor;
mod window;
mod work;

pub use machine::{Machine, each_driver};
pub use report::{Kind, Report, Site};

/// NVRTC 13.5's PTX for `saxpy(float a, const float* x, float* y, unsigned n)`, for examples.
pub const SAXPY: &str = include_str!("saxpy.ptx");
