//! Talking to a profiler such as Nsight Systems. With none attached, all of this does nothing.

mod nvtx;

use self::nvtx::Tool;
use crate::{Context, Result, Stream};

/// A named stretch of time on a profiler's timeline, from now until it is dropped. Ranges may overlap,
/// and may end on another thread.
///
/// A profiler attaches itself through the variable `NVTX_INJECTION64_PATH`, so no NVTX library need be
/// installed.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let _range = cuvise::NvtxRange::start("load the weights");
/// let weights = stream.to_device(&[1.0f32; 16])?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
#[doc(alias = "nvtxRangeStart", alias = "nvtxRangePush")]
pub struct NvtxRange {
    /// `None` with no profiler.
    id: Option<u64>,
}

impl NvtxRange {
    /// Starts one.
    pub fn start(name: &str) -> Self {
        Self { id: Tool::attached().and_then(|tool| tool.start_range(name)) }
    }
}

impl Drop for NvtxRange {
    fn drop(&mut self) {
        if let Some(id) = self.id
            && let Some(tool) = Tool::attached()
        {
            tool.end_range(id);
        }
    }
}

/// # Profiling
impl Stream {
    /// Names it on a profiler's timeline, as an [`NvtxRange`] is.
    #[doc(alias = "nvtxNameCuStream")]
    pub fn set_name(&self, name: &str) {
        if let Some(tool) = Tool::attached()
            && let Ok(_current) = self.context().enter()
        {
            // SAFETY: the stream is alive.
            unsafe { tool.name_stream(self.handle(), name) };
        }
    }
}

/// # Profiling
impl Context {
    /// Names it on a profiler's timeline, as an [`NvtxRange`] is.
    #[doc(alias = "nvtxNameCuContext")]
    pub fn set_name(&self, name: &str) {
        if let Some(tool) = Tool::attached()
            && let Ok(_current) = self.enter()
        {
            // SAFETY: the context is alive.
            unsafe { tool.name_context(self.as_raw(), name) };
        }
    }

    /// Has a profiler start collecting, if it was told to wait for that, as by
    /// `nsys profile --capture-range=cudaProfilerApi`.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuProfilerStart")]
    pub fn start_profiler(&self) -> Result<()> {
        // SAFETY: the context is current.
        self.0.raw.with(|api| unsafe { call!(api, cuProfilerStart()) })
    }

    /// Has a profiler stop collecting.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuProfilerStop")]
    pub fn stop_profiler(&self) -> Result<()> {
        // SAFETY: the context is current.
        self.0.raw.with(|api| unsafe { call!(api, cuProfilerStop()) })
    }
}
