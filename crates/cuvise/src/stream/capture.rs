//! Making a graph from work that is written for the purpose.

use std::cell::Cell;
use std::fmt;

use super::graph::{Graph, Recording};
use super::record;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::sys::CUstream;
use crate::{
    ArgList, Args, CheckedKernel, Context, Error, Kernel, Launch, Pod, Rectangle, Result, Stream,
    View, ViewMut,
};

/// A graph being recorded by [`Context::capture`]. It offers only what is legal in one; nothing runs
/// yet.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let mut from = stream.zeroed::<u8>(2)?;
/// let mut to = stream.zeroed(2)?;
/// let graph = context.capture(|graph| {
///     graph.fill(&mut from, 3)?;
///     graph.copy(&from, &mut to)
/// })?;
/// stream.replay(&graph)?;
/// assert_eq!(stream.to_host(&to)?, [3, 3]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct Capture {
    stream: Stream,
    /// Whether it was asked to record anything, even work of no size.
    is_used: Cell<bool>,
}

/// # Capturing a graph
impl Context {
    /// Records what `record` does with the [`Capture`], in order. To make a graph of code that is
    /// written for a [`Stream`], or that allocates, use [`record`](Self::record).
    ///
    /// # Errors
    ///
    /// Those of [`record`](Self::record), whose rule for work on ordinary streams holds here too.
    /// [`InvalidArgument`] if the closure does not use the `Capture` at all.
    pub fn capture(&self, record: impl FnOnce(&Capture) -> Result<()>) -> Result<Graph> {
        Graph::new(self, Capture::record(self, record)?)
    }
}

impl Graph {
    /// Like [`rerecord`](Self::rerecord), with a closure such as [`Context::capture`] takes.
    ///
    /// # Errors
    ///
    /// Those of [`Context::capture`]. The graph then stays as it was.
    pub fn update(&mut self, record: impl FnOnce(&Capture) -> Result<()>) -> Result<()> {
        self.replace(Capture::record(&self.context, record)?)
    }
}

impl Capture {
    fn record(context: &Context, record: impl FnOnce(&Self) -> Result<()>) -> Result<Recording> {
        let (recording, ()) = record::record(context, |stream| {
            let capture = Self { stream: stream.clone(), is_used: Cell::new(false) };
            record(&capture)?;
            if capture.is_used.get() {
                return Ok(());
            }
            let fix = "queue the work on the closure's argument, not on a stream; or use `Context::record`";
            Err(Error::argument("the capture recorded nothing", fix))
        })?;
        Ok(recording)
    }

    fn used(&self) -> &Stream {
        self.is_used.set(true);
        &self.stream
    }

    /// Records a launch, with the values that its arguments have now.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::launch`].
    ///
    /// # Safety
    ///
    /// The contract of [`Stream::launch`] must hold at every replay,
    /// whatever the buffers hold then.
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, args: impl Args) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe { self.used().launch(kernel, launch, args) }
    }

    /// Records a [`Stream::run`], with the values that its arguments have now.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::run`].
    pub fn run(&self, kernel: &CheckedKernel, launch: Launch, args: impl Args) -> Result<()> {
        self.used().run(kernel, launch, args)
    }

    /// Records a [`Stream::copy`]. For another GPU's buffers, it needs
    /// [peer access](Context::enable_peer_access).
    ///
    /// # Errors
    ///
    /// Those of [`Stream::copy`], and [`WrongContext`] for a buffer that this GPU cannot reach.
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.used().copy(from, to)
    }

    /// Records a [`Stream::copy_2d`].
    ///
    /// # Errors
    ///
    /// Those of [`Stream::copy_2d`].
    pub fn copy_2d<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        self.used().copy_2d(from, to, shape)
    }

    /// Records a [`Stream::fill`].
    ///
    /// # Errors
    ///
    /// Those of [`Stream::fill`].
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        self.used().fill(to, value)
    }

    /// Records what another library queues on the capturing stream, as
    /// [`Stream::external`] would run it.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a buffer of another context.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        self.used().external(uses, enqueue)
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").finish_non_exhaustive()
    }
}
