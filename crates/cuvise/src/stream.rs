//! Streams: making them, waiting for them, and sharing them with other libraries.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::handle::{Owned, RawContext};
use crate::order::{Lane, Local, Queue, Sink};
use crate::sys::{CUresult, CUstream, CUstream_flags};
use crate::{ArgList, Context, Error, Result, process};

/// A queue of work on a GPU. Clones share it, and any thread may use it.
///
/// Work on one stream runs in order. Work on different streams may overlap, except that uses of
/// one buffer always keep the order in which the program made them.
///
/// Dropping the last clone waits for the stream's work.
#[doc(alias = "CUstream")]
pub struct Stream(pub(crate) Arc<Lane>);

/// Makes a stream that does not order itself against the legacy default stream.
pub(crate) fn create(context: &Arc<RawContext>, priority: i32) -> Result<Owned<CUstream>> {
    let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
    context.own(
        // SAFETY: the driver clamps the priority.
        |api| unsafe { fetch!(api, cuStreamCreateWithPriority(flags, priority)) },
        // SAFETY: the stream is ours, and the driver lets its work finish.
        |api, raw| unsafe { call!(api, cuStreamDestroy_v2(raw)) },
    )
}

impl Context {
    /// A new stream.
    #[doc(alias = "cuStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(0)
    }

    /// A new stream whose kernels go before those of streams with a higher number. The default is
    /// 0, and a number beyond what the GPU offers is clamped.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn stream_with_priority(&self, priority: i32) -> Result<Stream> {
        self.open(create(&self.0.raw, priority)?)
    }

    /// Uses another library's stream, which cuvise does not destroy. Null is the legacy default
    /// stream.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of this driver that outlives the result and its clones, and must not
    /// be capturing a graph while they live.
    pub unsafe fn borrow_stream(&self, raw: CUstream) -> Result<Stream> {
        const PER_THREAD: usize = 2;
        if raw.addr() == PER_THREAD {
            let cause = "the per-thread default stream is a different stream on each thread";
            return Err(Error::argument(cause, "borrow a stream that was created explicitly"));
        }
        let mut owner = std::ptr::null_mut();
        // SAFETY: the caller vouches for the handle.
        self.0.raw.with(|api| unsafe { call!(api, cuStreamGetCtx(raw, &mut owner)) })?;
        if owner != self.as_raw() {
            return Err(Error::wrong_context("this context"));
        }
        self.open(Owned::borrowed(&self.0.raw, raw))
    }

    fn open(&self, raw: Owned<CUstream>) -> Result<Stream> {
        let settings = *self.0.settings.lock();
        let mut local = Local::default();
        local.cache.set_open(settings.block_cache);
        let queue =
            Queue { raw, context: Arc::clone(&self.0), settings, handles: AtomicUsize::new(1) };
        let stream = Stream(Lane::new(queue, local));
        let globals_written = self.0.globals_written.lock();
        self.0.lanes.lock().push(Arc::clone(&stream.0));
        globals_written.iter().try_for_each(|event| stream.wait_raw(event))?;
        Ok(stream)
    }
}

impl Stream {
    /// A handle to `lane`, unless it is closing.
    pub(crate) fn upgrade(lane: &Arc<Lane>) -> Option<Self> {
        let more = |handles| (handles > 0).then_some(handles + 1);
        lane.queue.handles.fetch_update(Acquire, Relaxed, more).ok().map(|_| Self(Arc::clone(lane)))
    }

    /// Its context.
    pub fn context(&self) -> Context {
        Context(Arc::clone(&self.0.queue.context))
    }

    /// Its priority, after clamping.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        Sink::context(self)
            // SAFETY: the stream is alive.
            .with(|api| unsafe { call!(api, cuStreamGetPriority(self.as_raw(), &mut priority)) })?;
        Ok(priority)
    }

    /// Blocks until the work queued so far has finished. To wait without blocking, `.await` a
    /// reference to the stream.
    #[doc(alias = "cuStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        synchronize(&self.0)
    }

    /// Whether the work queued so far has finished.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_done(&self) -> Result<bool> {
        process::check()?;
        let last = self.0.state.lock().last;
        // SAFETY: the stream is alive.
        match Sink::context(self).with(|api| unsafe { call!(api, cuStreamQuery(self.as_raw())) }) {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_READY) => return Ok(false),
            result => result?,
        }
        self.0.finished(last);
        Ok(true)
    }

    /// Lets another library queue work on this stream that uses the buffers in `uses`.
    ///
    /// The stream is ordered after earlier uses of those buffers, and later uses wait for what
    /// `enqueue` queued, even if it panics. The context is current meanwhile.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        let _current = Sink::context(self).enter()?;
        let _loans = uses.loans();
        // No lock is held in between, so `enqueue` may call cuvise too.
        self.submit(uses.accesses(), |_| Ok(()))?;
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| enqueue(self.as_raw())));
        let recorded = self.submit(uses.accesses(), |_| Ok(())).or_else(|_| self.synchronize());
        match outcome {
            Ok(value) => recorded.map(|()| value),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }

    /// The driver's handle, valid while `self` is. Queue work that uses cuvise's buffers through
    /// [`external`](Self::external).
    #[inline]
    pub fn as_raw(&self) -> CUstream {
        self.0.queue.raw.get()
    }
}

fn synchronize(lane: &Lane) -> Result<()> {
    process::check()?;
    let (last, raw) = (lane.state.lock().last, &lane.queue.raw);
    // SAFETY: the stream is alive.
    raw.context.with(|api| unsafe { call!(api, cuStreamSynchronize(raw.get())) })?;
    lane.finished(last);
    Ok(())
}

/// Finishes a lane's work and gives back what it holds. Buffers may refer to the lane for longer.
fn close(lane: &Arc<Lane>) {
    let is_idle = synchronize(lane).or_else(|_| synchronize(lane)).is_ok();
    lane.queue.context.lanes.lock().retain(|other| !Arc::ptr_eq(other, lane));
    let mut state = lane.state.lock();
    let Local { cache, ring, kept } = std::mem::take(&mut state.local);
    drop(state);
    if !is_idle {
        // The GPU may still be using these.
        std::mem::forget((ring, kept));
    }
    drop(cache);
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        self.0.queue.handles.fetch_add(1, Relaxed);
        Self(Arc::clone(&self.0))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.0.queue.handles.fetch_sub(1, AcqRel) == 1 {
            let lane = Arc::clone(&self.0);
            process::clean_up(move || close(&lane));
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("raw", &self.as_raw()).finish()
    }
}
