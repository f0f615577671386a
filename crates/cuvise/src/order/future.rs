//! The future that a host callback wakes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use parking_lot::Mutex;

use super::Position;
use crate::Result;
use crate::driver::callback::Callback;

/// What `.await` on a `&`[`Stream`](crate::Stream) or a `&`[`Event`](crate::Event) waits for.
///
/// It is ready when the work that was queued before it has ended. The driver wakes it, under any
/// executor, and it may be dropped early. Polling it never blocks.
///
/// Its output is what [`Stream::synchronize`](crate::Stream::synchronize) would return.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// # pollster::block_on(async {
/// let _buffer = stream.filled(1024, 1u8)?;
/// (&stream).await?;
/// # Ok::<(), cuvise::Error>(())
/// # })?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    signal: Arc<Mutex<Signal>>,
    /// The operation that will then be known to have finished.
    position: Option<Position>,
    tells_violations: bool,
}

#[derive(Default)]
struct Signal {
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Completion {
    /// `arrange` sees to it that its argument is called when the work has ended.
    pub(crate) fn new(arrange: impl FnOnce(Callback) -> Result<Option<Position>>) -> Self {
        let signal = Arc::new(Mutex::new(Signal::default()));
        let sender = Arc::clone(&signal);
        let position = arrange(Box::new(move |outcome| {
            let mut signal = sender.lock();
            signal.outcome = Some(outcome);
            let waker = signal.waker.take();
            drop(signal);
            waker.into_iter().for_each(Waker::wake);
        }));
        let position = position.unwrap_or_else(|error| {
            signal.lock().outcome = Some(Err(error));
            None
        });
        Self { signal, position, tells_violations: true }
    }

    /// The same, for a wait of cuvise's own, which leaves violations for the program's.
    pub(crate) fn quiet(self) -> Self {
        Self { tells_violations: false, ..self }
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
        if let (Ok(()), Some(position)) = (&outcome, self.position.take()) {
            position.timeline.noticed(position.operation);
            return Poll::Ready(if self.tells_violations { position.tell() } else { Ok(()) });
        }
        Poll::Ready(outcome)
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("outcome", &self.signal.lock().outcome).finish()
    }
}
