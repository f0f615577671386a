//! The kernels that the examples, tests and benchmarks share, as NVRTC 13.5 compiled them.

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// The manual's programs are tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../docs/cudarc.md")]
    struct Cudarc;
}
