//! Making a graph from code that is written for a stream.

use super::graph::{Graph, Recorder, Recording};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::{Context, Error, Result, Stream};

/// # Recording a graph
impl Context {
    /// Makes a graph of what `forward` queues on the stream that it is given, and returns the graph
    /// with the closure's result. Nothing runs until a [replay](Stream::replay).
    ///
    /// ```
    /// use cuvise::{Buffer, CheckedKernel, Launch, Result, Stream};
    ///
    /// fn forward(stream: &Stream, saxpy: &CheckedKernel, x: &Buffer<f32>) -> Result<Buffer<f32>> {
    ///     let mut y = stream.to_device(&[10.0, 20.0])?;
    ///     stream.run(saxpy, Launch::linear(2), (2.0f32, x, &mut y, 2u32))?;
    ///     Ok(y)
    /// }
    ///
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
    /// let mut x = stream.zeroed(2)?;
    /// let (graph, y) = context.record(|stream| forward(stream, &saxpy, &x))?;
    /// for value in [1.0, 2.0] {
    ///     stream.fill(&mut x, value)?;
    ///     stream.replay(&graph)?;
    ///     assert_eq!(stream.to_host(&y)?, [10.0 + 2.0 * value, 20.0 + 2.0 * value]);
    /// }
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// The closure may make ordinary buffers, upload, copy, fill, launch, and let other libraries in
    /// through [`Stream::external`]. Each replay does all of that again, with the numbers and the host
    /// data of the recording. So keep what changes in buffers that were made before. The closure's
    /// Rust code does not run again: to carry a state from one replay to the next, write or
    /// [`copy`](Stream::copy) it into such a buffer, as `self.state = next` would happen only once.
    ///
    /// The graph owns the memory of the buffers that are made here, and a dropped one makes room for
    /// later ones. Those that are still alive afterwards hold zeros, and then each replay's results.
    /// They may outlive the graph. A replay [poisons](crate::Buffer::clear_poison) what the same work would
    /// directly, and the graph's own buffers start each replay sound.
    ///
    /// # Errors
    ///
    /// That of the closure. In it, whatever else the stream is asked for, such as a wait or a download,
    /// fails with [`InvalidState`]. So does a clone of the stream once the closure has ended.
    ///
    /// [`InvalidState`] too if any thread meanwhile uses another stream on a buffer or a variable that
    /// the graph writes, or to compute what the graph reads, since replays would not repeat that. An
    /// input may be filled or uploaded there, before its first use. [`InvalidArgument`] if the closure
    /// uses only other streams.
    #[doc(alias = "cuStreamBeginCapture")]
    pub fn record<T, E: From<Error>>(
        &self,
        forward: impl FnOnce(&Stream) -> Result<T, E>,
    ) -> Result<(Graph, T), E> {
        let (recording, output) = record(self, forward)?;
        Ok((Graph::new(self, recording)?, output))
    }
}

impl Graph {
    /// Records the graph again, as [`Context::record`] does, to change its arguments or buffers. If the
    /// same operations come in the same order, that is much cheaper than a new graph. From sm_90 on,
    /// a graph with a cluster launch or another library's work is always built anew.
    ///
    /// Replays already queued are not affected. Later ones write the buffers that this call returns,
    /// and the earlier outputs keep what they have.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let (mut graph, _) = context.record(|stream| stream.filled(2, 1u8))?;
    /// let sevens = graph.rerecord(|stream| stream.filled(2, 7u8))?;
    /// stream.replay(&graph)?;
    /// assert_eq!(stream.to_host(&sevens)?, [7, 7]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Context::record`]. The graph then stays as it was.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn rerecord<T, E: From<Error>>(
        &mut self,
        forward: impl FnOnce(&Stream) -> Result<T, E>,
    ) -> Result<T, E> {
        let (recording, output) = record(&self.context, forward)?;
        self.replace(recording)?;
        Ok(output)
    }
}

pub(super) fn record<T, E: From<Error>>(
    context: &Context,
    forward: impl FnOnce(&Stream) -> Result<T, E>,
) -> Result<(Recording, T), E> {
    Recorder::run(context, |recorder| forward(&Stream::recording(recorder)))
}
