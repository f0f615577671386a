//! Host callbacks, and the futures that they wake.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use parking_lot::Mutex;

use crate::api::Api;
use crate::order::{Lane, Sink};
use crate::sys::{CUresult, CUstream};
use crate::{Event, Result, Stream, process, stream};

type Callback = Box<dyn FnOnce(CUresult) + Send>;

/// Queues `callback`. Unlike `cuLaunchHostFunc`, this call runs it after a fault too.
///
/// # Safety
///
/// `stream` must be alive, with its context current.
unsafe fn add_callback(
    api: &Arc<Api>,
    stream: CUstream,
    callback: impl FnOnce(Result<()>) + Send + 'static,
) -> Result<(), (crate::Error, Callback)> {
    unsafe extern "C" fn run(_: CUstream, status: CUresult, data: *mut c_void) {
        // SAFETY: `data` is the box made below, and the driver calls this once.
        let callback = unsafe { Box::from_raw(data.cast::<Callback>()) };
        // A panic has been reported by its hook. Its payload could panic again if dropped.
        process::as_callback(|| {
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| callback(status))))
        });
    }
    let reporter = Arc::clone(api);
    let callback: Callback = Box::new(move |status| match status {
        CUresult::CUDA_SUCCESS => callback(Ok(())),
        code => callback(Err(reporter.failure("cuStreamAddCallback", code))),
    });
    let data = Box::into_raw(Box::new(callback));
    // SAFETY: the caller vouches for the stream. If the call fails, the box is still ours.
    unsafe {
        call!(api, cuStreamAddCallback(stream, Some(run), data.cast(), 0))
            .map_err(|error| (error, *Box::from_raw(data)))
    }
}

impl Stream {
    /// Runs `callback` on a thread of the driver once the work queued so far has finished or
    /// faulted. Later work on this stream waits for it to return.
    ///
    /// Inside it, cuvise calls fail and must not be waited for; dropping cuvise values is fine. A
    /// panic ends the callback and nothing else.
    #[doc(alias = "cuStreamAddCallback", alias = "cuLaunchHostFunc")]
    pub fn callback(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        // What a refused callback holds must not be dropped under the stream's lock.
        let mut callback = Some(callback);
        let mut refused = None;
        self.submit(&[], |raw| {
            let Some(callback) = callback.take() else { return Ok(()) };
            // SAFETY: `submit` gives a live stream with its context current.
            unsafe { add_callback(&Sink::context(self).api, raw, callback) }.map_err(
                |(error, callback)| {
                    refused = Some(callback);
                    error
                },
            )
        })
    }
}

/// The end of the work that was queued when it was made: what `.await` on a `&`[`Stream`] or a
/// `&`[`Event`] waits for. The driver wakes it, under any executor, and it may be dropped early.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    signal: Arc<Mutex<Signal>>,
    /// The operation that will then be known to have finished.
    progress: Option<(Arc<Lane>, u64)>,
}

#[derive(Default)]
struct Signal {
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Completion {
    fn new(
        queue: impl FnOnce(Box<dyn FnOnce(Result<()>) + Send>) -> Result<Option<(Arc<Lane>, u64)>>,
    ) -> Self {
        let signal = Arc::new(Mutex::new(Signal::default()));
        let sender = Arc::clone(&signal);
        let progress = queue(Box::new(move |outcome| {
            let mut signal = sender.lock();
            signal.outcome = Some(outcome);
            let waker = signal.waker.take();
            drop(signal);
            waker.into_iter().for_each(Waker::wake);
        }));
        let progress = progress.unwrap_or_else(|error| {
            signal.lock().outcome = Some(Err(error));
            None
        });
        Self { signal, progress }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        let mut signal = self.signal.lock();
        let Some(outcome) = signal.outcome.clone() else {
            let _previous = signal.waker.replace(context.waker().clone());
            drop(signal);
            return Poll::Pending;
        };
        drop(signal);
        if let (Ok(()), Some((lane, operation))) = (&outcome, self.progress.take()) {
            // A waker may poll from inside the callback.
            process::clean_up(move || lane.finished(operation));
        }
        Poll::Ready(outcome)
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(|wake| {
            process::check()?;
            let last = self.0.state.lock().last;
            self.callback(wake).map(|()| Some((Arc::clone(&self.0), last)))
        })
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        // A stream of its own waits for the event, so that no other work is held up.
        Completion::new(|wake| {
            let context = &self.raw.context;
            let helper = stream::create(context, 0)?;
            // The context must outlive the callback, or that would never run.
            let keep = Arc::clone(context);
            let wake = move |outcome| {
                wake(outcome);
                drop(keep);
            };
            // SAFETY: both handles are alive, and `with` makes their context current.
            context.with(|api| unsafe {
                call!(api, cuStreamWaitEvent(helper.get(), self.as_raw(), 0))?;
                add_callback(&context.api, helper.get(), wake).map_err(|(error, _)| error)
            })?;
            Ok(None)
        })
    }
}

impl std::fmt::Debug for Completion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Completion").field("outcome", &self.signal.lock().outcome).finish()
    }
}
