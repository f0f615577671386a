//! Streams. Every method of [`Stream`] is in this module, and only it sees inside one.
//!
//! This file makes streams and waits for them. The others each queue work of one kind, through
//! [`Enqueue`] or the timeline's own methods.
//!
//! The stream that [`Context::record`] gives its closure hands its work to a [`Recorder`] instead.

mod allocate;
mod copy;
mod download;
mod external;
mod globals;
mod launch;
mod replay;
mod run;
mod signal;
mod supply;
mod transfer;
mod upload;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

pub use self::external::loans;
use crate::enqueue::Enqueue;
use crate::graph::Recorder;
use crate::handle::{Owned, RawContext, Shared};
use crate::memory::Region;
use crate::memory::allocation::{Access, Allocation, Home, admit, note_eager};
use crate::order::{State, Timeline, create_stream};
use crate::release::Manner;
use crate::staging::Staging;
use crate::sys::{CUresult, CUstream};
use crate::{Context, Kernel, Result, Settings, process};

/// A queue of work on a GPU. Clones share it, and any thread may use it.
///
/// Work on one stream runs in order. Work on different streams may overlap, except that uses of one
/// buffer always keep the order in which the program made them. Most methods only queue their work,
/// and return before it has run.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// let producer = context.stream()?;
/// let consumer = context.stream()?;
/// let buffer = producer.filled(2, 7u8)?;
/// assert_eq!(consumer.to_host(&buffer)?, [7, 7]); // waits for the other stream's fill
/// # Ok::<(), cuvise::Error>(())
/// ```
///
/// | To | Call |
/// |---|---|
/// | Make a buffer | [`to_device`](Self::to_device), [`zeroed`](Self::zeroed), [`filled`](Self::filled) |
/// | Change one | [`upload`](Self::upload), [`fill`](Self::fill), [`copy`](Self::copy), [`copy_2d`](Self::copy_2d) |
/// | Read one | [`to_host`](Self::to_host), [`download`](Self::download), [`to_host_async`](Self::to_host_async) |
/// | Run a kernel | [`run`](Self::run), or with no checks [`launch`](Self::launch) |
/// | Run a graph | [`replay`](Self::replay) |
/// | Wait | [`synchronize`](Self::synchronize), [`is_done`](Self::is_done), [`callback`](Self::callback), or `.await` on a reference |
/// | Mark a point | [`event`](Self::event), [`timed_event`](Self::timed_event), [`wait`](Self::wait) |
/// | Reach a module's variable | [`write_global`](Self::write_global), [`read_global`](Self::read_global) |
/// | Let another library in | [`external`](Self::external), [`adopt`](Self::adopt) |
///
/// Dropping the last clone waits for the stream's work.
///
/// The stream inside [`Context::record`] puts its work into a graph, and does not run it.
#[derive(Clone)]
#[doc(alias = "CUstream")]
pub struct Stream(ManuallyDrop<Arc<StreamCore>>);

struct StreamCore {
    timeline: Arc<Timeline>,
    /// Owned by the recorder if there is one, and otherwise by the timeline, until `close`.
    raw: Shared<CUstream>,
    /// A copy of the one in `context`, which saves each launch a load.
    raw_context: Arc<RawContext>,
    /// The address in `raw_context`, or 0 if there is a recorder. One comparison then shows both that
    /// a kernel is of this context and that it is to run now.
    running_context: usize,
    /// If there is one, the timeline is closed and the cache and the staging are empty.
    recorder: Option<Arc<Recorder>>,
    is_borrowed: bool,
    settings: Settings,
    cache: Arc<Home>,
    staging: Arc<Staging>,
    context: Context,
}

/// # Making streams
impl Context {
    /// A new stream. A context's first also pins the memory that transfers pass through.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// let stream = context.stream()?;
    /// assert_eq!(stream.context(), context);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only the [general errors].
    ///
    /// [general errors]: crate::Error#general-errors
    #[doc(alias = "cuStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(0)
    }

    /// A new stream whose kernels go before those of streams with a higher number. The default is
    /// 0, and a number beyond what the GPU offers is clamped.
    ///
    /// # Errors
    ///
    /// Only the [general errors].
    ///
    /// [general errors]: crate::Error#general-errors
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn stream_with_priority(&self, priority: i32) -> Result<Stream> {
        process::check()?;
        self.0.notice_reset();
        Stream::open(self, create_stream(&self.0.raw, priority)?, false)
    }
}

/// # Waiting and asking
impl Stream {
    fn open(context: &Context, stream: Owned<CUstream>, is_borrowed: bool) -> Result<Self> {
        let settings = context.0.settings();
        let staging = context.0.staging(&settings)?;
        let raw = Shared(stream.get());
        let timeline = context.0.timelines.add(stream, settings.sleeping_waits)?;
        let watcher = context.0.raw.api.witness.map(|_| Allocation::note_turn as _);
        let cache = Home::new(Arc::clone(&timeline), settings.block_cache, watcher);
        context.0.caches.add(&cache);
        let core = StreamCore {
            timeline,
            raw,
            raw_context: Arc::clone(&context.0.raw),
            running_context: Arc::as_ptr(&context.0.raw).addr(),
            recorder: None,
            is_borrowed,
            settings,
            cache,
            staging,
            context: context.clone(),
        };
        Ok(Self(ManuallyDrop::new(Arc::new(core))))
    }

    /// A stream whose work goes to `recorder`.
    pub(crate) fn recording(context: &Context, recorder: &Arc<Recorder>) -> Self {
        let timeline = Timeline::closed();
        let core = StreamCore {
            cache: Home::new(Arc::clone(&timeline), false, None),
            timeline,
            raw: Shared(recorder.as_raw()),
            raw_context: Arc::clone(&context.0.raw),
            running_context: 0,
            recorder: Some(Arc::clone(recorder)),
            is_borrowed: false,
            settings: context.0.settings(),
            staging: Arc::default(),
            context: context.clone(),
        };
        Self(ManuallyDrop::new(Arc::new(core)))
    }

    /// Fails on a stream that records, as no graph can hold `what`.
    #[inline]
    pub(crate) fn refuse_to_record(&self, what: &str) -> Result<()> {
        self.0.recorder.as_ref().map_or(Ok(()), |recorder| Err(recorder.refuse(what)))
    }

    /// Its context.
    pub fn context(&self) -> Context {
        self.0.context.clone()
    }

    /// Its priority, after clamping.
    ///
    /// # Errors
    ///
    /// Only the [general errors].
    ///
    /// [general errors]: crate::Error#general-errors
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        self.raw_context()
            // SAFETY: the stream is alive.
            .with(|api| unsafe { call!(api, cuStreamGetPriority(self.as_raw(), &mut priority)) })?;
        Ok(priority)
    }

    /// Blocks until the work queued so far has finished. To wait without blocking, `.await` a
    /// reference to the stream.
    ///
    /// A download waits by itself, so this is for timing, and for learning of a violation early.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let _buffer = stream.filled(1024, 1u8)?;
    /// stream.synchronize()?;
    /// assert!(stream.is_done()?);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Violation`] if a checked kernel has failed, and no earlier wait has said so. [`Fault`] if an
    /// unchecked one has faulted. [`InvalidState`] on the stream of [`record`](Context::record).
    ///
    /// [`Fault`]: crate::ErrorKind::Fault
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`Violation`]: crate::ErrorKind::Violation
    #[doc(alias = "cuStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.0.timeline.collect_violations(self.drain()?)
    }

    /// Waits like [`synchronize`](Self::synchronize), and leaves violations for another wait. Gives
    /// the last operation.
    pub(crate) fn drain(&self) -> Result<u64> {
        process::check()?;
        self.refuse_to_record("a wait")?;
        let last = self.0.timeline.latest();
        // Callers free host memory after an error, so a lack of events must not end the wait.
        let has_slept = self.0.settings.sleeping_waits && self.0.timeline.wait_for_end().is_ok();
        if !has_slept {
            self.raw_context()
                // SAFETY: the stream is alive.
                .with(|api| unsafe { call!(api, cuStreamSynchronize(self.as_raw())) })?;
        }
        self.0.timeline.finished(last);
        self.raw_context().releaser.catch_up();
        Ok(last)
    }

    /// Whether the work queued so far has finished. It does not block.
    ///
    /// # Errors
    ///
    /// Those of [`synchronize`](Self::synchronize). A violation comes only once the work has
    /// finished.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_done(&self) -> Result<bool> {
        process::check()?;
        self.refuse_to_record("`is_done`")?;
        let last = self.0.timeline.latest_soon();
        // SAFETY: the stream is alive.
        match self.raw_context().with(|api| unsafe { call!(api, cuStreamQuery(self.as_raw())) }) {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_READY) => return Ok(false),
            result => result?,
        }
        let last = last.unwrap_or(0);
        self.0.timeline.noticed(last);
        self.0.timeline.collect_violations(last).map(|()| true)
    }

    /// The driver's handle, valid while `self` is. Queue work that uses cuvise's buffers through
    /// [`external`](Self::external).
    #[inline]
    pub fn as_raw(&self) -> CUstream {
        self.0.raw.get()
    }

    /// For what must refer to the stream's work without keeping the stream open.
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }

    #[inline(always)]
    fn admit(&self) -> impl Fn(&Access<'_>) -> Result<bool> {
        |access| {
            let is_ours = admit(&self.0.context, access)?;
            let is_free = access.resource.loans.admit(self.0.timeline.id(), access)?;
            Ok(is_ours && is_free)
        }
    }

    /// Queues one operation that is to run now. The context must be current.
    #[inline(always)]
    fn operate<T>(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        note_eager(accesses);
        self.0.timeline.submit(accesses, self.admit(), enqueue)
    }

    /// Like [`submit`](Enqueue::submit) on a stream that does not record, and gives the operation's
    /// number.
    #[inline(always)]
    fn submit_numbered(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<u64> {
        let _current = self.0.raw_context.enter()?;
        self.operate(
            accesses,
            #[inline(always)]
            |state| enqueue(self.as_raw()).map(|()| state.operation()),
        )
    }
}

impl Enqueue for Stream {
    #[inline(always)]
    fn raw_context(&self) -> &Arc<RawContext> {
        &self.0.raw_context
    }

    #[inline(always)]
    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        match &self.0.recorder {
            None => self.submit_numbered(accesses, enqueue).map(drop),
            Some(recorder) => recorder.submit(accesses, enqueue),
        }
    }

    #[inline]
    fn expect_launch(&self, kernel: &Kernel) -> Result<()> {
        self.0.recorder.as_ref().map_or(Ok(()), |recorder| recorder.expect_launch(kernel))
    }

    #[inline]
    fn expect_overwrite(&self, region: Region<'_>) {
        if let Some(recorder) = &self.0.recorder {
            recorder.expect_overwrite(region);
        }
    }
}

impl StreamCore {
    fn close(self) {
        self.context.0.notice_reset();
        // First, so that its blocks are still freed in stream order.
        self.cache.close();
        self.context.0.caches.remove(&self.cache);
        self.context.0.timelines.close(&self.timeline);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let Some(core) = Arc::into_inner(unsafe { ManuallyDrop::take(&mut self.0) }) else {
            return;
        };
        let is_default_stream = core.raw.get().addr() <= 1;
        if core.is_borrowed && !is_default_stream && process::is_in_callback() {
            core.timeline.abandon();
        }
        let releaser = Arc::clone(&core.raw_context.releaser);
        releaser.run(Manner::Blocking, || core.close());
        releaser.catch_up();
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("raw", &self.as_raw()).finish()
    }
}
