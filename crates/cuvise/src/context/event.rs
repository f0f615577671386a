//! Events: points in a stream's work.

use std::fmt;
use std::time::Duration;

#[cfg(doc)]
use crate::ErrorKind::*;
use crate::order::{Position, RawEvent};
use crate::sys::CUevent;
use crate::{Completion, Context, Error, Result};

/// A point in a stream's work. Buffers need no events; these are for timing, and for ordering
/// that no buffer implies.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let start = stream.timed_event()?;
/// let _buffer = stream.filled(1 << 20, 1.0f32)?;
/// let end = stream.timed_event()?;
/// println!("the fill took {:?}", end.elapsed_since(&start)?);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[doc(alias = "CUevent")]
pub struct Event {
    pub(crate) raw: RawEvent,
    pub(crate) is_timed: bool,
    /// Where it was recorded. `None` for another process's.
    pub(crate) position: Option<Position>,
    pub(crate) context: Context,
}

impl Event {
    /// Blocks until the event has completed. To wait without blocking, `.await` a reference to it.
    ///
    /// # Errors
    ///
    /// [`Violation`] if a checked kernel before the event has failed, and no error has said so
    /// yet.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.raw.synchronize()?;
        if let Some(position) = &self.position {
            position.timeline.finished(position.operation);
        }
        self.raw.context().releaser.catch_up();
        self.position.as_ref().map_or(Ok(()), Position::tell)
    }

    /// Whether the event has completed. It does not block.
    ///
    /// # Errors
    ///
    /// Once it has completed, those of [`synchronize`](Self::synchronize).
    #[doc(alias = "cuEventQuery")]
    pub fn is_done(&self) -> Result<bool> {
        let is_done = self.raw.is_done()?;
        if is_done && let Some(position) = &self.position {
            position.timeline.noticed(position.operation);
            position.tell()?;
        }
        Ok(is_done)
    }

    /// Waits for both events, and gives the GPU's time from `start` to this one, or zero if this
    /// one came first.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] unless both are [timed events](crate::Stream::timed_event) of one context,
    /// and those of [`synchronize`](Self::synchronize).
    #[doc(alias = "cuEventElapsedTime")]
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        if !(self.is_timed && start.is_timed && self.context == start.context) {
            let cause = "elapsed time needs two timed events of one context";
            return Err(Error::argument(cause, "make both with `Stream::timed_event`"));
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are alive.
        let milliseconds = self.raw.context().with(|api| unsafe {
            fetch!(api, cuEventElapsedTime(start.as_raw(), self.as_raw()))
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    /// The driver's handle, valid while `self` is.
    pub fn as_raw(&self) -> CUevent {
        self.raw.get()
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(|wake| {
            if self.raw.is_done()? {
                wake(Ok(()));
            } else {
                self.context.0.watchers.watch(&self.raw, self.position.as_ref(), wake)?;
            }
            Ok(self.position.clone())
        })
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("raw", &self.as_raw()).finish()
    }
}
