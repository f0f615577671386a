//! The kernels that the examples, tests and benchmarks share, as NVRTC 13.5 compiled them.

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
