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

    /// A launcher takes the right types:
    ///
    /// ```
    /// include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
    /// fn arguments(x: &cuvise::Buffer<f32>, y: &mut cuvise::Buffer<f32>) {
    ///     saxpy::Saxpy::args(2.0, x, y, 3);
    /// }
    /// # fn main() {}
    /// ```
    ///
    /// It takes no other element:
    ///
    /// ```compile_fail
    /// include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
    /// fn arguments(x: &cuvise::Buffer<i32>, y: &mut cuvise::Buffer<f32>) {
    ///     saxpy::Saxpy::args(2.0, x, y, 3);
    /// }
    /// # fn main() {}
    /// ```
    ///
    /// Nor does it take its input and its output the other way round:
    ///
    /// ```compile_fail
    /// include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
    /// fn arguments(x: &cuvise::Buffer<f32>, y: &mut cuvise::Buffer<f32>) {
    ///     saxpy::Saxpy::args(2.0, y, x, 3);
    /// }
    /// # fn main() {}
    /// ```
    struct Launchers;
}
