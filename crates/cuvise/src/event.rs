//! Events: points in a stream's work.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::handle::{Owned, RawContext};
use crate::order::Sink;
use crate::sys::{CUevent, CUevent_flags, CUresult};
use crate::{Error, Result, Stream};

/// A point in a stream's work. Buffers need no events; these are for timing, and for ordering
/// that no buffer implies.
#[doc(alias = "CUevent")]
pub struct Event {
    pub(crate) raw: Owned<CUevent>,
    pub(crate) is_timed: bool,
}

pub(crate) fn create(context: &Arc<RawContext>, flags: u32) -> Result<Owned<CUevent>> {
    // SAFETY: the driver checks the flags.
    context.own(|api| unsafe { fetch!(api, cuEventCreate(flags)) }, destroy)
}

pub(crate) fn destroy(api: &crate::api::Api, raw: CUevent) -> Result<()> {
    // SAFETY: `Owned` calls this once, and the driver lets pending waits finish.
    unsafe { call!(api, cuEventDestroy_v2(raw)) }
}

pub(crate) fn synchronize(event: &Owned<CUevent>) -> Result<()> {
    // SAFETY: the event is alive.
    event.context.with(|api| unsafe { call!(api, cuEventSynchronize(event.get())) })
}

pub(crate) fn is_done(event: &Owned<CUevent>) -> Result<bool> {
    // SAFETY: the event is alive.
    match event.context.with(|api| unsafe { call!(api, cuEventQuery(event.get())) }) {
        Err(error) if error.is(CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
        result => result.map(|()| true),
    }
}

impl Stream {
    /// An event that completes when the work queued so far has.
    #[doc(alias = "cuEventRecord")]
    pub fn event(&self) -> Result<Event> {
        self.event_with(CUevent_flags::CU_EVENT_DISABLE_TIMING.0)
    }

    /// Like [`event`](Self::event), and also takes the time, for [`Event::elapsed_since`].
    pub fn timed_event(&self) -> Result<Event> {
        self.event_with(CUevent_flags::CU_EVENT_DEFAULT.0)
    }

    pub(crate) fn event_with(&self, flags: u32) -> Result<Event> {
        let raw = create(Sink::context(self), flags)?;
        self.record_raw(&raw)?;
        Ok(Event { raw, is_timed: flags & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0 })
    }

    /// Makes later work on this stream wait for `event`, which may be of another GPU.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        if !Arc::ptr_eq(&Sink::context(self).api, &event.raw.context.api) {
            return Err(Error::wrong_context("the event"));
        }
        self.wait_raw(&event.raw)
    }

    pub(crate) fn record_raw(&self, event: &Owned<CUevent>) -> Result<()> {
        // SAFETY: both handles are alive, and the driver checks that they share a context.
        self.submit(&[], |raw| unsafe {
            call!(&event.context.api, cuEventRecord(event.get(), raw))
        })
    }

    pub(crate) fn wait_raw(&self, event: &Owned<CUevent>) -> Result<()> {
        // SAFETY: both handles are alive, and of one driver.
        self.submit(&[], |raw| unsafe {
            call!(&event.context.api, cuStreamWaitEvent(raw, event.get(), 0))
        })
    }
}

impl Event {
    /// Blocks until the event has completed. To wait without blocking, `.await` a reference to it.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        synchronize(&self.raw)
    }

    /// Whether the event has completed.
    #[doc(alias = "cuEventQuery")]
    pub fn is_done(&self) -> Result<bool> {
        is_done(&self.raw)
    }

    /// Waits for both events, and gives the GPU's time from `start` to this one, or zero if this
    /// one came first.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        if !(self.is_timed && start.is_timed && Arc::ptr_eq(&self.raw.context, &start.raw.context))
        {
            let cause = "elapsed time needs two timed events of one context";
            return Err(Error::argument(cause, "make both with `Stream::timed_event`"));
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are alive.
        let milliseconds = self.raw.context.with(|api| unsafe {
            fetch!(api, cuEventElapsedTime(start.as_raw(), self.as_raw()))
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    /// The driver's handle, valid while `self` is.
    pub fn as_raw(&self) -> CUevent {
        self.raw.get()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("raw", &self.as_raw()).finish()
    }
}
